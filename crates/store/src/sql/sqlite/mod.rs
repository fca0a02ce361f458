//! The embedded database.

mod log;

use std::{path::Path, rc::Rc, time::Duration};

use rusqlite::{ErrorCode, Statement, types};
use tokio::sync::oneshot;

use self::log::Log;
use super::{Cells, Cellwise, Connection, EachRow, Row, Script, Value};
use crate::{Error, Result};

/// `synchronous = FULL` makes each commit wait for fsync, which is the promise behind a 202.
/// SQLite's own checkpoints are off, since they hide their errors. `secure_delete` overwrites
/// whatever is deleted.
const WRITER_SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA journal_size_limit = 100000000;
    PRAGMA cache_size = -16000;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
";
/// The read opens the log's file now, while a descriptor is sure to be free.
const READER_SETTINGS: &str = "
    PRAGMA query_only = ON;
    PRAGMA temp_store = MEMORY;
    SELECT format FROM head;
";

const BUSY_TIME: Duration = Duration::from_secs(5);

pub struct Sqlite {
    connection: rusqlite::Connection,
    /// Only the writer has it.
    log: Option<Log>,
}

impl Sqlite {
    pub fn open(path: &Path, writes: bool) -> Result<Self> {
        let connection = rusqlite::Connection::open(path)?;
        connection.busy_timeout(BUSY_TIME)?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(if writes { WRITER_SETTINGS } else { READER_SETTINGS })?;
        rusqlite::vtab::array::load_module(&connection)?;
        Ok(Self { connection, log: writes.then(|| Log::of(path)).transpose()? })
    }

    fn for_each_row(&self, sql: &str, values: Cellwise) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let width = statement.parameter_count();
        for (column, value) in (1..=width).cycle().zip(values) {
            bind(&mut statement, column, &value)?;
            if column == width {
                statement.raw_execute()?;
            }
        }
        Ok(())
    }
}

fn bind(statement: &mut Statement, index: usize, value: &Value) -> rusqlite::Result<()> {
    match value {
        Value::Int(number) => statement.raw_bind_parameter(index, number),
        Value::Text(text) => statement.raw_bind_parameter(index, text),
        Value::Blob(bytes) => statement.raw_bind_parameter(index, bytes.as_deref()),
        Value::List(items) => {
            let items: Vec<_> = items.iter().copied().map(types::Value::Integer).collect();
            statement.raw_bind_parameter(index, Rc::new(items))
        }
        Value::TextList(items) => {
            let items: Vec<_> = items.iter().map(|it| types::Value::Text(it.to_string())).collect();
            statement.raw_bind_parameter(index, Rc::new(items))
        }
    }
}

impl Connection for Sqlite {
    fn query_each(&mut self, sql: &str, params: &[&[Value]], each: EachRow) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for (index, params) in params.iter().enumerate() {
            (1..).zip(*params).try_for_each(|(slot, value)| bind(&mut statement, slot, value))?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                each(index, &mut Row::new(row))?;
            }
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.query_each(sql, &[params], &mut |_, _| Ok(()))
    }

    // `OR FAIL` spares SQLite a journal for each statement. Any failure rolls back the whole
    // transaction anyway.
    fn insert_values(
        &mut self,
        table: &str,
        columns: &str,
        conflict: &str,
        values: Cellwise,
    ) -> Result<()> {
        let slots = vec!["?"; columns.split(',').count()].join(",");
        self.for_each_row(
            &format!("INSERT OR FAIL INTO {table} ({columns}) VALUES ({slots}) {conflict}"),
            values,
        )
    }

    fn update_values(&mut self, table: &str, columns: &str, values: Cellwise) -> Result<()> {
        let settings = columns.split(',').zip(2..).map(|(name, slot)| format!("{name} = ?{slot}"));
        let settings = settings.collect::<Vec<_>>().join(",");
        self.for_each_row(&format!("UPDATE OR FAIL {table} SET {settings} WHERE seq = ?1"), values)
    }

    fn begin(&mut self) -> Result<()> {
        self.execute("BEGIN IMMEDIATE", &[])
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[])?;
        self.log.iter_mut().for_each(Log::committed);
        self.tend_log();
        Ok(())
    }

    /// Pages that retention has freed count too, up to the room that is really left for the log.
    fn free_bytes(&mut self) -> Option<u64> {
        let disk = rustix::fs::statvfs(&self.log.as_ref()?.path).ok()?;
        let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        let inside: i64 = self.connection.query_row(sql, [], |row| row.get(0)).ok()?;
        let outside = disk.f_bavail * disk.f_frsize;
        Some(outside + outside.min(inside as u64))
    }

    fn scrub_log(&mut self, within: Duration) -> Option<oneshot::Receiver<()>> {
        self.log.as_mut().map(|log| log.scrub(within))
    }

    fn tend_log(&mut self) -> bool {
        let Some(log) = &mut self.log else { return false };
        if let Err(error) = log.tend(&self.connection) {
            tracing::warn!(%error, "could not empty the write-ahead log");
        }
        log.must_be_emptied()
    }

    fn clock_sql(&self) -> &'static str {
        "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)"
    }

    fn rollback(&mut self) {
        // After some errors SQLite has already rolled back.
        if !self.connection.is_autocommit()
            && let Err(error) = self.execute("ROLLBACK", &[])
        {
            tracing::error!(%error, "could not roll back");
        }
    }

    fn has_tables(&mut self) -> Result<bool> {
        Ok(self.connection.table_exists(None::<&str>, "head")?)
    }

    fn run_script(&mut self, script: &Script) -> Result<()> {
        Ok(self.connection.execute_batch(script.common)?)
    }
}

impl Cells for rusqlite::Row<'_> {
    fn int(&self, index: usize) -> Result<Option<i64>> {
        self.get_ref(index)?.as_i64_or_null().map_err(Error::fault)
    }

    fn text(&self, index: usize) -> Result<Option<&str>> {
        self.get_ref(index)?.as_str_or_null().map_err(Error::fault)
    }

    fn blob(&self, index: usize) -> Result<Option<&[u8]>> {
        self.get_ref(index)?.as_blob_or_null().map_err(Error::fault)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(
                DatabaseBusy
                | DatabaseLocked
                | OutOfMemory
                | ReadOnly
                | SystemIoFailure
                | DiskFull
                | CannotOpen
                | FileLockingProtocolFailed,
            ) => Self::Unavailable(error.to_string()),
            _ => Self::fault(error),
        }
    }
}
