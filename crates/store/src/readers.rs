//! A small pool of connections beside the writer's.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use surehook_core::fair_share::{Owner, Resource};
use tokio::time::sleep;

use crate::{Error, Result, error::catch_panic, sql::Db};

/// Requests must not pile up behind a database that has gone silent.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Readers {
    idle: Arc<Mutex<Vec<Box<Db>>>>,
    turns: Resource,
}

impl Readers {
    /// Opens them all now, so that reading never depends on a descriptor being free.
    pub fn open(count: usize, connect: impl Fn() -> Result<Box<Db>>) -> Result<Self> {
        let idle = (0..count).map(|_| connect()).collect::<Result<_>>()?;
        Ok(Self { idle: Arc::new(Mutex::new(idle)), turns: Resource::new("database reads", count) })
    }

    /// For the server's own work.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let result = self.read_for(Owner::Server, read).await;
        result.map_err(|error| match error {
            Error::Exhausted(_) => Error::Unavailable("all its connections are busy".into()),
            other => other,
        })
    }

    pub async fn read_for<T: Send + 'static>(
        &self,
        owner: impl Into<Owner>,
        read: impl FnOnce(&mut Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.turns.take_before(owner.into(), 1, sleep(PATIENCE)).await?;
        let idle = self.idle.clone();
        let task = tokio::task::spawn_blocking(move || {
            let mut db = idle.lock().pop().expect("each permit has a connection");
            let result = catch_panic(|| read(&mut *db));
            idle.lock().push(db);
            drop(permit);
            result
        });
        task.await.map_err(Error::fault)?
    }
}
