//! A server for one scenario, and the steps that set up its noisy side.

use anyhow::Context;
use axum::{Router, http::HeaderMap};
use bytes::Bytes;
use hyper::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    caller::{Call, Caller},
    noise::Noise,
};
use crate::system::{KEY, System};

/// The noisy space's id.
pub const NOISY: &str = "noisy";

pub struct Scene {
    pub noise: Noise,
    pub system: System,
    /// Has the key for all spaces.
    pub platform: Caller,
    /// Printed under the scenario's row.
    pub notes: Vec<String>,
}

impl Scene {
    pub fn new(system: System) -> Self {
        let platform = Caller::new(system.address(), KEY);
        Self { noise: Noise::default(), system, platform, notes: Vec::new() }
    }

    pub async fn add_space(&self, id: &str) -> anyhow::Result<()> {
        self.platform.insist(&Call::post("spaces", json!({"id": id}))).await.map(drop)
    }

    /// Adds the noisy space. Its webhooks have these fields, and a receiver that answers 200.
    pub async fn add_noisy(&mut self, webhooks: usize, mut fields: Value) -> anyhow::Result<()> {
        self.add_space(NOISY).await?;
        fields["url"] = self.add_receiver(StatusCode::OK, HeaderMap::new()).await?.into();
        for _ in 0..webhooks {
            self.add_webhook(NOISY, fields.clone()).await?;
        }
        Ok(())
    }

    pub async fn add_webhook(&self, space: &str, mut fields: Value) -> anyhow::Result<()> {
        fields["space"] = space.into();
        self.platform.insist(&Call::post("webhooks", fields)).await.map(drop)
    }

    pub async fn add_key(&self, space: &str, role: &str) -> anyhow::Result<Caller> {
        let call = Call::post("keys", json!({"space": space, "role": role}));
        let reply = self.platform.insist(&call).await?;
        Ok(Caller::new(self.system.address(), reply["key"].as_str().context("no key came")?))
    }

    /// Returns the URL of a receiver that gives every request this answer.
    pub async fn add_receiver(
        &mut self,
        status: StatusCode,
        headers: HeaderMap,
    ) -> anyhow::Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let router = Router::new().fallback(move |_: Bytes| async move { (status, headers) });
        self.noise.spawn(async { drop(axum::serve(listener, router).await) });
        Ok(url)
    }

    /// Publishes with the platform's key, and waits whenever the server is busy.
    pub async fn fill(&self, times: usize, publish: &Call) -> anyhow::Result<()> {
        for _ in 0..times {
            self.platform.insist(publish).await?;
        }
        Ok(())
    }
}
