//! The little that queries need from a database, so that each is written once.
//!
//! Statements number their parameters `?1`, `?2`, and test a list with `IN rarray(?1)`.
//! `FROM rarray(?1) AS value` gives a row for each item.

pub mod postgres;
pub mod sqlite;
mod value;

use std::time::Duration;

use tokio::sync::oneshot;

pub use self::value::{Cells, Column, FromCell, Row, Value};
use crate::{Error, Result};

/// Converts each expression to a [`Value`].
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Column::into_value($value)),*] };
}
pub(crate) use values;

/// Is given each row, and the index of the parameters that found it.
pub type EachRow<'a> = &'a mut dyn FnMut(usize, &mut Row) -> Result<()>;

/// Rows for a bulk write, as one run of values.
pub type Cellwise<'a, 'v> = &'a mut dyn Iterator<Item = Value<'v>>;

/// Statements that change the schema.
pub struct Script {
    /// With SQLite's names for the types.
    pub common: &'static str,
    /// What only PostgreSQL needs, after that.
    pub postgres: &'static str,
}

pub trait Connection: Send {
    /// Runs a query once for each set of parameters.
    fn query_each(&mut self, sql: &str, params: &[&[Value]], each: EachRow) -> Result<()>;

    /// May be put off until the next query or commit, which then reports its failure.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()>;

    /// `conflict` is empty, or an `ON CONFLICT` clause.
    fn insert_values(
        &mut self,
        table: &str,
        columns: &str,
        conflict: &str,
        values: Cellwise,
    ) -> Result<()>;

    /// Each row is its `seq`, and then a value for each of `columns`.
    fn update_values(&mut self, table: &str, columns: &str, values: Cellwise) -> Result<()>;

    /// Starts the one transaction that may write.
    fn begin(&mut self) -> Result<()>;

    /// Returns once the transaction is on disk.
    fn commit(&mut self) -> Result<()>;

    fn rollback(&mut self);

    /// Whether the connection has been made anew since this was last asked.
    fn has_reconnected(&mut self) -> bool {
        false
    }

    /// The bytes that the database can still grow by, if it is ours to watch.
    fn free_bytes(&mut self) -> Option<u64> {
        None
    }

    /// Asks that the log keep no copy of what this transaction deletes, beyond about `within`. The
    /// answer comes once it keeps none. `None` if the log is not ours to empty.
    fn scrub_log(&mut self, _within: Duration) -> Option<oneshot::Receiver<()>> {
        None
    }

    /// Does that, between transactions, if it is time to. Returns whether it is still to be done.
    fn tend_log(&mut self) -> bool {
        false
    }

    /// An expression for the time that every node goes by, in milliseconds since the Unix epoch.
    fn clock_sql(&self) -> &'static str;

    /// Within a transaction, tells whether a store is there, and makes room for one if not.
    fn has_tables(&mut self) -> Result<bool>;

    /// Within a transaction, which then has no time limit.
    fn run_script(&mut self, script: &Script) -> Result<()>;
}

pub type Db = dyn Connection;

impl Db {
    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.query_each(sql, &[params], &mut |_, row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The rows for each set of parameters, in one round trip.
    pub fn all_for_each<'v, T, const N: usize>(
        &mut self,
        sql: &str,
        params: impl IntoIterator<Item = [Value<'v>; N]>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let params: Vec<_> = params.into_iter().collect();
        let mut rows: Vec<_> = params.iter().map(|_| Vec::new()).collect();
        if !params.is_empty() {
            let params: Vec<_> = params.iter().map(|it| &it[..]).collect();
            self.query_each(sql, &params, &mut |index, row| {
                read(row).map(|it| rows[index].push(it))
            })?;
        }
        Ok(rows)
    }

    /// The first column of each row.
    pub fn column<T: FromCell>(&mut self, sql: &str, params: &[Value]) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.take())
    }

    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<T> {
        self.all(sql, params, read)?.pop().ok_or_else(|| Error::fault(format!("no row for: {sql}")))
    }

    pub fn insert<'v, R: IntoIterator<Item = Value<'v>>>(
        &mut self,
        table: &str,
        columns: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        self.upsert(table, columns, "", rows)
    }

    pub fn upsert<'v, R: IntoIterator<Item = Value<'v>>>(
        &mut self,
        table: &str,
        columns: &str,
        conflict: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        let mut values = rows.into_iter().flatten().peekable();
        if values.peek().is_some() {
            self.insert_values(table, columns, conflict, &mut values)
        } else {
            Ok(())
        }
    }

    pub fn update<'v, R: IntoIterator<Item = Value<'v>>>(
        &mut self,
        table: &str,
        columns: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        let mut values = rows.into_iter().flatten().peekable();
        if values.peek().is_some() {
            self.update_values(table, columns, &mut values)
        } else {
            Ok(())
        }
    }
}
