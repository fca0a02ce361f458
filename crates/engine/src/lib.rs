//! Surehook's use cases, and one small task for each background duty.

mod caller;
mod dispatch;
mod error;
mod health;
mod start;
mod sweeper;
mod usecases;

use std::sync::Arc;

use surehook_core::{profile::Profiles, scheduler::Capacity, text::Line};
use surehook_sender::Sender;
pub use surehook_store::now;
use surehook_store::{Notices, Store};
use tokio_util::sync::CancellationToken;

pub use self::{
    caller::Caller,
    error::{Error, Result},
    health::Health,
    usecases::*,
};

#[derive(Clone, Debug)]
pub struct Config {
    pub profiles: Profiles,
    pub api_version: Line,
    /// The addresses that receivers are told to allow.
    pub egress_ips: Vec<String>,
    pub max_event_bytes: usize,
    pub max_webhooks_per_space: usize,
    pub capacity: Capacity,
}

pub struct Engine {
    store: Store,
    sender: Sender,
    config: Arc<Config>,
    heartbeat: health::Heartbeat,
    test_sends: TestSends,
}

impl Engine {
    pub fn new(store: Store, sender: Sender, config: Config) -> Arc<Self> {
        let (heartbeat, test_sends) = (health::Heartbeat::new(), TestSends::default());
        Arc::new(Self { store, sender, config: config.into(), heartbeat, test_sends })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs the duties until `stop`, and then until attempts in flight are recorded.
    pub async fn run(self: Arc<Self>, notices: Notices, stop: CancellationToken) {
        tokio::join!(
            dispatch::run(self.clone(), notices, stop.clone()),
            stop.run_until_cancelled(sweeper::run(&self)),
        );
        self.test_sends.finish().await;
    }
}
