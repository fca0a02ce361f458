//! One connection, driven on the thread that uses it.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Client;

use super::{Endpoint, statement::Statement};
use crate::{Error, Result};

pub type Rows = Vec<tokio_postgres::Row>;

pub struct Session {
    client: Client,
    driver: Driver,
}

impl Session {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let driver = Driver(Some(runtime.map_err(|error| Error::Unavailable(error.to_string()))?));
        Ok(Self { client: driver.wait(endpoint.connect_time(), endpoint.connect())?, driver })
    }

    /// Sends them all before waiting for the first answer.
    pub fn run(&self, statements: &[Statement], limit: Duration) -> Result<Vec<Rows>> {
        let answers = join_all(statements.iter().map(|it| it.run(&self.client)));
        self.driver.wait(limit, async { answers.await.into_iter().collect() })
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }
}

/// It is `None` only while dropping.
struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = self.0.as_ref().expect("set until dropped");
        let result = runtime.block_on(async { tokio::time::timeout(limit, work).await });
        result.map_err(|_| Error::Unavailable("the database does not answer".into()))?
    }
}

impl Drop for Driver {
    /// A plain drop would panic inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
