//! Surehook's use cases, and one small task for each background duty.

mod caller;
mod dispatch;
mod duties;
mod error;
mod health;
mod metrics;
mod offline;
mod start;
mod usecases;

use std::{sync::Arc, time::Duration};

use surehook_core::{fair_share::Resource, profile::Profiles, scheduler::Capacity, text::Line};
use surehook_mail::Mailer;
use surehook_sender::Sender;
pub use surehook_store::now;
use surehook_store::{Notices, Store};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::{
    caller::Caller,
    error::{Error, Result},
    health::Health,
    offline::add_admin_key_offline,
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
    pub retention: Duration,
    /// How long trouble lasts before anyone is told.
    pub alert_after: Duration,
    /// Where people reach this server. It ends with a slash.
    pub public_url: Url,
    /// The platform's own sign-in, which alerts link to if it is set.
    pub portal_login_url: Option<Url>,
    pub telegram_api_url: Url,
    /// Accept events, but send nothing and remove nothing.
    pub hold: bool,
}

pub struct Engine {
    store: Store,
    sender: Sender,
    mailer: Option<Mailer>,
    metrics: metrics::Metrics,
    config: Arc<Config>,
    heartbeat: health::Heartbeat,
    test_sends: TestSends,
    filter_trials: Resource,
    session_owners: SessionOwners,
    dispatcher: dispatch::Handle,
    tokens: dispatch::Tokens,
    /// Wakes the runner when a job is made through this node.
    new_bulk_job: Notify,
    stop: CancellationToken,
}

impl Engine {
    pub fn new(
        store: Store,
        sender: Sender,
        mailer: Option<Mailer>,
        config: Config,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (test_sends, dispatcher, tokens, new_bulk_job, metrics) = Default::default();
        let (config, heartbeat) = (config.into(), health::Heartbeat::new());
        Arc::new(Self {
            store,
            sender,
            mailer,
            metrics,
            config,
            heartbeat,
            test_sends,
            session_owners: SessionOwners::default(),
            filter_trials: Resource::new("filter trials", 3).at_most(1),
            dispatcher,
            tokens,
            new_bulk_job,
            stop,
        })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs the duties until the stop, and then until attempts in flight are recorded. Fails, after
    /// asking for the stop itself, if the store can no longer be used.
    pub async fn run(self: Arc<Self>, notices: Notices) -> surehook_store::Result<()> {
        let (dispatched, ..) = tokio::join!(
            dispatch::run(self.clone(), notices),
            duties::run(&self),
            self.stop.run_until_cancelled(self.store.signal_feeds()),
        );
        self.test_sends.finish().await;
        dispatched
    }
}
