//! Surehook's use cases, and one small task for each background duty.

mod bulk_runner;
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
use tokio::sync::Notify;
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
    dispatcher: dispatch::Handle,
    /// Wakes the runner when a job is made through this node.
    new_bulk_job: Notify,
    stop: CancellationToken,
}

impl Engine {
    pub fn new(store: Store, sender: Sender, config: Config, stop: CancellationToken) -> Arc<Self> {
        let (test_sends, dispatcher, new_bulk_job) = Default::default();
        let (config, heartbeat) = (config.into(), health::Heartbeat::new());
        Arc::new(Self {
            store,
            sender,
            config,
            heartbeat,
            test_sends,
            dispatcher,
            new_bulk_job,
            stop,
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs the duties until the stop, and then until attempts in flight are recorded.
    pub async fn run(self: Arc<Self>, notices: Notices) {
        let duties = async { tokio::join!(sweeper::run(&self), bulk_runner::run(&self)) };
        tokio::join!(dispatch::run(self.clone(), notices), self.stop.run_until_cancelled(duties));
        self.test_sends.finish().await;
    }
}
