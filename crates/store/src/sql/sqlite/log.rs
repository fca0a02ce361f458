//! Keeps the write-ahead log short and free of deleted data, while holding up commits as little as it can.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{Connection, ffi};
use tokio::sync::oneshot;

use super::BUSY_TIME;
use crate::{Error, Result};

/// Rare checkpoints write each hot page once instead of once every few commits.
const CHECKPOINT_PAGES: i64 = 16_000;
/// Checkpoints can reset the log only between reads. Past this size, the writer waits for that.
const LONG_LOG_BYTES: u64 = 128 << 20;
/// Every commit waits as long as it does, so it is patient only if the log grows on and on.
const SHORT_WAIT: Duration = Duration::from_millis(10);
const LONG_WAIT: Duration = Duration::from_millis(500);
/// After emptying the log, or failing to, the writer works this many times as long before it tries
/// again.
const REST_FACTOR: u32 = 50;

pub struct Log {
    pub path: PathBuf,
    /// When it is to be emptied, and who waits for that.
    empty_at: Option<Instant>,
    waiters: Vec<oneshot::Sender<()>>,
    rested_at: Instant,
    commits: u64,
    has_grown: bool,
    checkpointing: Arc<Mutex<()>>,
    /// Tells the checkpointer of commits, and ends it when dropped.
    checkpointer: SyncSender<()>,
    /// How much of the log had been copied when a reader last outlasted the wait for it.
    stuck_at: Option<i64>,
}

impl Log {
    pub fn of(database: &Path) -> Result<Self> {
        let checkpointing = Arc::<Mutex<()>>::default();
        let mut log = Self {
            path: format!("{}-wal", database.display()).into(),
            empty_at: None,
            waiters: Vec::new(),
            rested_at: Instant::now(),
            commits: 0,
            has_grown: false,
            checkpointer: checkpoint_in_background(database, checkpointing.clone())?,
            checkpointing,
            stuck_at: None,
        };
        // The last process may have died between a deletion and its scrub.
        if log.bytes() > 0 {
            log.scrub(Duration::from_secs(2));
        }
        Ok(log)
    }

    fn bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |it| it.len())
    }

    pub fn scrub(&mut self, within: Duration) -> oneshot::Receiver<()> {
        let (at, (waiter, done)) = (Instant::now() + within, oneshot::channel());
        self.empty_at = Some(self.empty_at.map_or(at, |earlier| earlier.min(at)));
        self.waiters.retain(|it| !it.is_closed());
        self.waiters.push(waiter);
        done
    }

    pub fn must_be_emptied(&self) -> bool {
        self.empty_at.is_some()
    }

    pub fn committed(&mut self) {
        (self.commits, self.has_grown) = (self.commits + 1, true);
        let _ = self.checkpointer.try_send(());
        if self.commits.is_multiple_of(16) && self.bytes() > LONG_LOG_BYTES {
            self.scrub(Duration::ZERO);
        }
    }

    /// Call it between transactions.
    pub fn tend(&mut self, writer: &Connection) -> Result<()> {
        if std::mem::take(&mut self.has_grown)
            && checkpoint(writer, "NOOP")?.pages >= CHECKPOINT_PAGES
        {
            checkpoint(writer, "PASSIVE")?;
        }
        let (started, checkpointing) = (Instant::now(), self.checkpointing.clone());
        if self.empty_at.is_none_or(|at| started < at.max(self.rested_at)) {
            return Ok(());
        }
        // SQLite does not wait for another checkpoint, and would skip this one.
        let Some(_turn) = checkpointing.try_lock_for(SHORT_WAIT) else { return Ok(()) };
        let result = self.empty(writer);
        let rest = (started.elapsed() * REST_FACTOR).min(Duration::from_secs(5));
        self.rested_at = Instant::now() + if result.is_ok() { rest } else { rest.max(LONG_WAIT) };
        result
    }

    fn empty(&mut self, writer: &Connection) -> Result<()> {
        // A long read, such as a backup, must not hold up one commit after another.
        if self.stuck_at.is_some() {
            let Checkpoint { pages, copied, .. } = checkpoint(writer, "PASSIVE")?;
            if self.stuck_at == Some(copied) && copied < pages {
                return Ok(());
            }
        }
        writer.busy_timeout(if self.bytes() > 4 * LONG_LOG_BYTES {
            LONG_WAIT
        } else {
            SHORT_WAIT
        })?;
        let emptied = checkpoint(writer, "TRUNCATE");
        writer.busy_timeout(BUSY_TIME)?;
        let Checkpoint { was_blocked, copied, .. } = emptied?;
        self.stuck_at = was_blocked.then_some(copied);
        if !was_blocked {
            self.empty_at = None;
            self.waiters.drain(..).for_each(|waiter| _ = waiter.send(()));
        }
        Ok(())
    }
}

struct Checkpoint {
    was_blocked: bool,
    /// The log's length, and how much of it is now in the database.
    pages: i64,
    copied: i64,
}

/// A system may forget the pages of a failed fsync, and SQLite does not write them again. Only the
/// log is then sure to hold them, and only a new start replays all of it.
fn checkpoint(connection: &Connection, mode: &str) -> rusqlite::Result<Checkpoint> {
    let mut statement = connection.prepare_cached(&format!("PRAGMA wal_checkpoint({mode})"))?;
    let result = statement.query_row([], |row| {
        Ok(Checkpoint { was_blocked: row.get(0)?, pages: row.get(1)?, copied: row.get(2)? })
    });
    result.inspect_err(|error| {
        if error.sqlite_error().is_some_and(|it| it.extended_code.get() == ffi::SQLITE_IOERR_FSYNC) {
            tracing::error!(%error, "the disk failed an fsync; stopping, so that a restart repairs it");
            std::process::exit(1);
        }
    })
}

/// Copies the log to the database as it grows, so that the writer's own checkpoint, which holds up
/// every commit, has little left to do.
fn checkpoint_in_background(path: &Path, turn: Arc<Mutex<()>>) -> Result<SyncSender<()>> {
    let (connection, (sender, commits)) = (Connection::open(path)?, sync_channel(1));
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    let run = move || {
        let mut is_nearly_due = false;
        for () in commits {
            thread::sleep(Duration::from_millis(if is_nearly_due { 10 } else { 100 }));
            let _turn = turn.lock();
            match checkpoint(&connection, "PASSIVE") {
                Ok(Checkpoint { pages, .. }) => is_nearly_due = pages >= CHECKPOINT_PAGES * 3 / 4,
                Err(error) => tracing::debug!(%error, "could not checkpoint"),
            }
        }
    };
    thread::Builder::new().name("checkpointer".into()).spawn(run).map_err(Error::fault)?;
    Ok(sender)
}
