//! What is kept, and how. The database is the only queue: memory holds a window on it that can be
//! lost at any time.

mod alerts;
mod audit;
mod bulk;
mod catalog;
mod cipher;
mod clearing;
pub mod copy;
mod delivery;
mod error;
mod event_key;
mod head;
mod history;
mod lease;
mod mail;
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
mod transaction;
mod writer;

use std::{
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Instant, SystemTime},
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use surehook_core::{
    attempt::Attempt,
    ownership::Epoch,
    scheduler::{Job, Refill},
    secret::Secret,
    time::Timestamp,
};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::{
    alerts::{Queue, Trouble},
    catalog::Catalog,
    error::{Error, Result},
    event_key::KeyField,
    history::{
        Filter,
        attempts::AttemptRecord,
        deliveries::DeliveryRecord,
        events::{EventRecord, EventSummary},
    },
    mail::Mail,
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
    head::Head,
    readers::Readers,
    sql::{
        Db,
        postgres::{Endpoint, Postgres},
        sqlite::Sqlite,
    },
    writer::{Writer, inbox::Inbox, record::Outcome},
};

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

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
        let readers = Readers::open(4, || connect(false))?;
        let payload_reader = Readers::open(1, || connect(false))?;
        let duty_reader = Readers::open(2, || connect(false))?;
        let lease_keeper = Readers::open(has_peers.into(), || connect(true))?;
        let thread = thread::Builder::new().name("writer".into()).spawn(|| writer.run());
        let writer = Some(thread.map_err(Error::fault)?);
        let step_size = Mutex::new(steps::StepSize::new(Instant::now()));
        let store =
            Self { shared, readers, payload_reader, duty_reader, lease_keeper, step_size, writer };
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

    /// Makes the catalog show every change that any node had committed before this call.
    pub async fn refresh(&self) -> Result<()> {
        if self.has_peers()
            && self.readers.read(Head::read).await?.version != self.catalog().version
        {
            self.on_writer(Writer::refresh).await??;
        }
        Ok(())
    }

    /// Asks for the work of these slots: a [`Notice::Scanned`], the webhooks that have work
    /// waiting, and from then on what other nodes add.
    pub fn scan(&self, slots: Vec<i64>, version: u64) {
        let task = Box::new(move |writer: &mut Writer| writer.scan(slots, version));
        self.shared.inbox.add_bounded(|work| work.tasks.push_back(task));
    }

    /// Keeps trying until the result commits, which a [`Notice::Committed`] then reports.
    pub fn record(&self, job: Job, attempt: Attempt, epoch: Option<Epoch>) {
        let outcome = Outcome { job, attempt, epoch, maybe_stored: false };
        self.shared.inbox.add_bounded(|work| work.outcomes.push(outcome));
    }

    /// Is answered by a [`Notice::Refilled`].
    pub fn refill(&self, refill: Refill) {
        self.shared.inbox.add_bounded(|work| work.refills.push_back(refill));
    }

    /// Runs `change` with nothing else writing, and commits unless it fails.
    pub async fn change<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        change: impl FnOnce(&mut Transaction) -> std::result::Result<T, E> + Send + 'static,
    ) -> std::result::Result<T, E> {
        self.on_writer(|writer| writer.transact(change)).await?
    }

    pub async fn check(&self) -> Result<()> {
        self.on_writer(Writer::check).await?
    }

    async fn on_writer<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        self.shared.inbox.add_task(Box::new(|writer| drop(reply.send(task(writer)))))?;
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
