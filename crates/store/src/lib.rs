//! What is kept, and how. The database is the only queue: memory holds a window on it that can be
//! lost at any time.

mod alerts;
mod audit;
mod bulk;
mod catalog;
mod cipher;
mod clearing;
mod clock;
pub mod copy;
mod delivery;
mod document;
mod error;
mod event_key;
mod fan_out;
mod feed_signal;
mod head;
mod history;
mod lease;
mod mail;
mod migrations;
mod order;
mod publishing;
mod queue;
mod readers;
mod retention;
mod sessions;
mod setup;
pub mod snapshot;
mod sql;
mod steps;
mod summaries;
#[cfg(test)]
mod tests;
mod transaction;
mod writer;

use std::{path::PathBuf, sync::Arc, thread, time::Instant};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use surehook_core::{
    attempt::Attempt,
    fair_share::{Owner, Resource},
    ownership::Epoch,
    scheduler::{Job, Refill},
    secret::Secret,
};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::{
    alerts::{Queue, Trouble},
    bulk::BulkStep,
    catalog::Catalog,
    clock::now,
    error::{Error, Result},
    event_key::KeyField,
    history::{
        Filter,
        attempts::AttemptRecord,
        deliveries::DeliveryRecord,
        events::{EventRecord, EventSummary},
    },
    mail::Mail,
    queue::Scrub,
    summaries::Scope,
    transaction::Transaction,
    writer::{
        Notice, Queued,
        publish::{Answer, Precondition, Publication, Receipt, Refusal, RefusalReason},
        record::Recorded,
    },
};
use self::{
    cipher::Cipher,
    feed_signal::FeedSignals,
    head::Head,
    readers::Readers,
    sql::{
        Db,
        postgres::{Endpoint, Postgres},
        sqlite::Sqlite,
    },
    writer::{Writer, inbox::Inbox, record::Outcome},
};

/// The memory of requests that wait for the writer, and what a change other than a publish counts as.
const WRITE_QUEUE_BYTES: usize = 128 << 20;
const CHANGE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub enum Location {
    Embedded(PathBuf),
    /// A URL. Any number of nodes may share it.
    Postgres(Secret),
}

#[derive(Clone)]
pub struct Config {
    pub location: Location,
    /// The embedded store refuses new events with less free disk than this.
    pub min_free_bytes: u64,
    pub encryption_key: Secret,
    /// If the store was written with this key, it is changed over to the new one.
    pub previous_encryption_key: Option<Secret>,
    /// Whether a database without a store gets a new one.
    pub may_create: bool,
}

/// What the store shares with its writer.
struct Shared {
    catalog: RwLock<Catalog>,
    cipher: Cipher,
    inbox: Inbox,
    has_peers: bool,
    min_free_bytes: u64,
    last_event: watch::Sender<i64>,
}

pub struct Store {
    shared: Arc<Shared>,
    readers: Readers,
    /// Apart from the other readers, so that a slow list never delays a delivery.
    payload_reader: Readers,
    /// For background work, so that it and the API cannot crowd each other out.
    duty_reader: Readers,
    /// Leases have a connection of their own, so that no load can make this node look dead.
    lease_keeper: Readers,
    write_queue: Resource,
    filter_threads: Resource,
    feed_signals: FeedSignals,
    /// When the latest refresh began, and how it went.
    refreshed: tokio::sync::Mutex<(Instant, Result<()>)>,
    step_size: Mutex<steps::StepSize>,
    writer: Option<thread::JoinHandle<()>>,
}

pub type Notices = mpsc::UnboundedReceiver<Notice>;

impl Store {
    pub async fn open(config: Config) -> Result<(Self, Notices)> {
        let opened = tokio::task::spawn_blocking(move || Self::open_blocking(&config));
        opened.await.map_err(Error::fault)?
    }

    fn open_blocking(config: &Config) -> Result<(Self, Notices)> {
        let has_peers = matches!(config.location, Location::Postgres(_));
        let connect: Box<dyn Fn(bool) -> Result<Box<Db>>> = match &config.location {
            Location::Embedded(path) => {
                Box::new(|writes| Ok(Box::new(Sqlite::open(path, writes)?)))
            }
            Location::Postgres(url) => {
                let endpoint = Arc::new(Endpoint::parse(url.expose())?);
                Box::new(move |_| Ok(Box::new(Postgres::open(endpoint.clone())?)))
            }
        };
        let (mut db, cipher) = (connect(true)?, Cipher::new(&config.encryption_key));
        setup::prepare(&mut *db, &cipher, config)?;

        let shared = Arc::new(Shared {
            catalog: RwLock::default(),
            cipher,
            inbox: Inbox::default(),
            has_peers,
            min_free_bytes: config.min_free_bytes,
            last_event: Default::default(),
        });
        let (sender, notices) = mpsc::unbounded_channel();
        let writer = Writer::new(db, shared.clone(), sender)?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let store = Self {
            shared,
            readers: Readers::open(4, || connect(false))?,
            payload_reader: Readers::open(1, || connect(false))?,
            duty_reader: Readers::open(2, || connect(false))?,
            lease_keeper: Readers::open(has_peers.into(), || connect(true))?,
            write_queue: Resource::new("writes that wait", WRITE_QUEUE_BYTES),
            filter_threads: Resource::new("filter threads", cores.clamp(4, 8)),
            feed_signals: FeedSignals::default(),
            refreshed: (Instant::now(), Ok(())).into(),
            step_size: Mutex::new(steps::StepSize::new(Instant::now())),
            writer: Some(
                thread::Builder::new()
                    .name("writer".into())
                    .spawn(|| writer.run())
                    .map_err(Error::fault)?,
            ),
        };
        Ok((store, notices))
    }

    /// The writer waits while this is held, so hold it briefly and never twice.
    pub fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.shared.catalog.read()
    }

    /// Whether other nodes may share this store.
    pub fn has_peers(&self) -> bool {
        self.shared.has_peers
    }

    /// Makes the catalog show every change that any node had committed before this call. Callers
    /// that wait together share one query, so a flood of requests takes one connection.
    pub async fn refresh(&self) -> Result<()> {
        if !self.has_peers() {
            return Ok(());
        }
        let (asked_at, mut latest) = (Instant::now(), self.refreshed.lock().await);
        if latest.0 <= asked_at {
            *latest = (Instant::now(), self.read_changes().await);
        }
        latest.1.clone()
    }

    async fn read_changes(&self) -> Result<()> {
        if self.readers.read(Head::read).await?.version != self.catalog().version {
            self.on_writer(Owner::Server, Writer::refresh).await??;
        }
        Ok(())
    }

    /// Asks for the work of these slots: a [`Notice::Scanned`], the webhooks that have work
    /// waiting, and from then on what other nodes add.
    pub fn scan(&self, slots: Vec<i64>, version: u64) {
        let task = Box::new(move |writer: &mut Writer| writer.scan(slots, version));
        let _ = self.shared.inbox.add(|it| it.tasks.push(Owner::Server, task));
    }

    /// Keeps trying until the result commits, which a [`Notice::Committed`] then reports.
    pub fn record(&self, job: Job, attempt: Attempt, epoch: Option<Epoch>) {
        let outcome = Outcome { job, attempt, epoch, maybe_stored: false };
        let _ = self.shared.inbox.add(|it| it.outcomes.push(outcome.attempt.space.into(), outcome));
    }

    /// Is answered by a [`Notice::Refilled`].
    pub fn refill(&self, refill: Refill) {
        let _ = self.shared.inbox.add(|it| it.refills.push(refill.space.into(), refill));
    }

    /// Runs `change` with nothing else writing, and commits unless it fails.
    pub async fn change<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        owner: Owner,
        change: impl FnOnce(&mut Transaction) -> std::result::Result<T, E> + Send + 'static,
    ) -> std::result::Result<T, E> {
        let permit = self.write_queue.try_take(owner, CHANGE_BYTES).map_err(Error::from)?;
        let change = move |tx: &mut Transaction| {
            let _permit = permit;
            change(tx)
        };
        self.transact(owner, change).await
    }

    /// The same for work that has been admitted already, or is the server's own.
    async fn transact<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        owner: Owner,
        change: impl FnOnce(&mut Transaction) -> std::result::Result<T, E> + Send + 'static,
    ) -> std::result::Result<T, E> {
        self.on_writer(owner, |writer| writer.transact(change)).await?
    }

    pub async fn check(&self) -> Result<()> {
        let permit = self.write_queue.try_take(Owner::Anonymous, CHANGE_BYTES)?;
        let check = move |writer: &mut Writer| {
            let _permit = permit;
            writer.check()
        };
        self.on_writer(Owner::Anonymous, check).await?
    }

    async fn on_writer<T: Send + 'static>(
        &self,
        owner: Owner,
        task: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let task = Box::new(|writer: &mut Writer| drop(reply.send(task(writer))));
        self.shared.inbox.add(|it| it.tasks.push(owner, task))?;
        result.await.map_err(|_| Error::stopped())
    }
}

impl Drop for Store {
    /// Writes what is still queued.
    fn drop(&mut self) {
        self.shared.inbox.close();
        self.writer.take().map(thread::JoinHandle::join);
    }
}
