//! Keeps the write-ahead log short, while holding up commits as little as it can.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, ffi};

use super::BUSY_TIME;
use crate::{Error, Result};

/// Rare checkpoints write each hot page once instead of once every few commits.
const CHECKPOINT_PAGES: i64 = 16_000;
/// Checkpoints can reset the log only between reads. Past this size, the writer waits for that.
const MAX_LOG_BYTES: u64 = 128 << 20;

pub struct Log {
    pub path: PathBuf,
    /// Set when it holds something that has been erased.
    pub must_empty: bool,
    commits: u64,
    checkpointing: Arc<Mutex<()>>,
    /// Tells the checkpointer of commits, and ends it when dropped.
    checkpointer: SyncSender<()>,
    /// How much of the log had been copied when a reader last outlasted the wait for it.
    stuck_at: Option<i64>,
}

impl Log {
    pub fn of(database: &Path) -> Result<Self> {
        let checkpointing = Arc::<Mutex<()>>::default();
        Ok(Self {
            path: format!("{}-wal", database.display()).into(),
            must_empty: false,
            commits: 0,
            checkpointer: checkpoint_in_background(database, checkpointing.clone())?,
            checkpointing,
            stuck_at: None,
        })
    }

    /// Call it after each commit.
    pub fn tend(&mut self, writer: &Connection) -> Result<()> {
        self.commits += 1;
        let _ = self.checkpointer.try_send(());
        if checkpoint(writer, "NOOP")?.pages >= CHECKPOINT_PAGES {
            checkpoint(writer, "PASSIVE")?;
        }
        let is_long = || self.path.metadata().is_ok_and(|it| it.len() > MAX_LOG_BYTES);
        if self.must_empty || self.commits.is_multiple_of(16) && is_long() {
            // SQLite does not wait for another checkpoint, and would skip this one.
            let _turn = self.checkpointing.lock();
            writer.execute_batch("PRAGMA secure_delete = FAST")?;
            // A long read, such as a backup, must not hold up one commit after another.
            if self.stuck_at.is_some()
                && self.stuck_at == Some(checkpoint(writer, "PASSIVE")?.copied)
            {
                return Ok(());
            }
            writer.busy_timeout(Duration::from_millis(500))?;
            let emptied = checkpoint(writer, "TRUNCATE");
            writer.busy_timeout(BUSY_TIME)?;
            let Checkpoint { was_blocked, copied, .. } = emptied?;
            self.must_empty &= was_blocked;
            self.stuck_at = was_blocked.then_some(copied);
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
