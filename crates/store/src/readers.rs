//! A small pool of connections beside the writer's.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

use crate::{Error, Result, sql::Db};

/// Requests must not pile up behind a database that has gone silent.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Readers {
    idle: Arc<Mutex<Vec<Box<Db>>>>,
    permits: Arc<Semaphore>,
}

impl Readers {
    /// Opens them all now, so that reading never depends on a descriptor being free.
    pub fn open(count: usize, connect: impl Fn() -> Result<Box<Db>>) -> Result<Self> {
        let idle = (0..count).map(|_| connect()).collect::<Result<_>>()?;
        Ok(Self { idle: Arc::new(Mutex::new(idle)), permits: Semaphore::new(count).into() })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = timeout(PATIENCE, self.permits.clone().acquire_owned()).await;
        let permit = permit
            .map_err(|_| Error::Unavailable("all its connections are busy".into()))?
            .map_err(Error::fault)?;
        let idle = self.idle.clone();
        let task = tokio::task::spawn_blocking(move || {
            let mut db = idle.lock().pop().expect("each permit has a connection");
            let result = read(&mut *db);
            idle.lock().push(db);
            drop(permit);
            result
        });
        task.await.map_err(Error::fault)?
    }
}
