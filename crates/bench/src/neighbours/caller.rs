//! Calls the API with one key, and opens connections as they are needed.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;

use crate::client::Client;

/// How long a client waits after a refusal.
pub const PAUSE: Duration = Duration::from_millis(100);

/// `None` if the connection failed.
pub type Outcome = Option<StatusCode>;

pub fn is_success(outcome: Outcome) -> bool {
    outcome.is_some_and(|status| status.is_success())
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    path: String,
    pub body: Bytes,
}

impl Call {
    pub fn get(path: &str) -> Self {
        Self { method: Method::GET, path: format!("/api/v1/{path}"), body: Bytes::new() }
    }

    pub fn delete(path: &str) -> Self {
        Self { method: Method::DELETE, ..Self::get(path) }
    }

    pub fn post(path: &str, body: impl ToString) -> Self {
        Self { method: Method::POST, body: body.to_string().into(), ..Self::get(path) }
    }
}

/// Its calls have no time limit of their own.
#[derive(Clone)]
pub struct Caller {
    address: SocketAddr,
    pub key: Arc<str>,
    idle: Arc<Mutex<Vec<Client>>>,
}

impl Caller {
    pub fn new(address: SocketAddr, key: &str) -> Self {
        Self { address, key: key.into(), idle: Arc::default() }
    }

    pub async fn call(self, call: Call) -> Outcome {
        self.exchange(&call).await.ok().map(|(status, _)| status)
    }

    /// For setting up: repeats the call for as long as the server says that it is busy.
    pub async fn insist(&self, call: &Call) -> anyhow::Result<Value> {
        loop {
            let (status, reply) = self.exchange(call).await.with_context(|| call.path.clone())?;
            if !matches!(status.as_u16(), 429 | 503) {
                let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
                ensure!(status.is_success(), "{} answered {status}: {reply}", call.path);
                return Ok(reply);
            }
            sleep(PAUSE).await;
        }
    }

    async fn exchange(&self, call: &Call) -> anyhow::Result<(StatusCode, Bytes)> {
        let mut client = self.connection().await?;
        let reply = client.send(call.method.clone(), &call.path, None, call.body.clone()).await?;
        self.idle.lock().push(client);
        Ok(reply)
    }

    async fn connection(&self) -> anyhow::Result<Client> {
        let take_idle = || self.idle.lock().pop();
        while let Some(mut client) = take_idle() {
            if client.is_open().await {
                return Ok(client);
            }
        }
        Client::connect(self.address, &self.key).await
    }
}
