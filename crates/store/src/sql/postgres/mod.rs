//! PostgreSQL, behind the same blocking interface as SQLite.
//!
//! Statements whose results are not needed yet travel with the next one that is, so a batch costs
//! few round trips. Nothing outlives a transaction (no prepared statements, `LISTEN` or session
//! settings), so it works behind a pooler in transaction mode.

mod endpoint;
mod session;
mod statement;
mod tls;

use std::{sync::Arc, time::Duration};

pub use self::endpoint::Endpoint;
use self::{
    session::{Rows, Session},
    statement::Statement,
};
use super::{Cells, Cellwise, Connection, EachRow, Row, Script, Value};
use crate::{Error, Result};

/// Every query here has an index made for it. Statistics lag behind tables that grow this fast, so
/// the planner is kept from trying anything else.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL search_path = surehook;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off;
    SET LOCAL jit = off;
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL statement_timeout = '14s';
    SET LOCAL idle_in_transaction_session_timeout = '5s';
";

/// The two keys of our advisory locks spell "sure" and name the lock.
pub const LOCK_FAMILY: i32 = 0x7375_7265;
pub const WRITE_LOCK: i32 = 1;

/// A database that is set not to wait for its disk would break the promise behind a 202.
const INSIST_ON_FSYNC: &str = "SELECT set_config('synchronous_commit', 'on', true)
                               WHERE current_setting('synchronous_commit') = 'off'";

/// Longer than the server's own limit, so it ends only the wait for a server that has gone silent.
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// A migration may have to index a large table.
const MIGRATION_TIME: Duration = Duration::from_hours(24);

pub struct Postgres {
    endpoint: Arc<Endpoint>,
    session: Option<Session>,
    unsent: Vec<Statement>,
    in_transaction: bool,
    is_migrating: bool,
    has_reconnected: bool,
}

impl Postgres {
    /// Connects now, while a descriptor is sure to be free, and again after any break.
    pub fn open(endpoint: Arc<Endpoint>) -> Result<Self> {
        let session = Some(Session::open(&endpoint)?);
        Ok(Self {
            endpoint,
            session,
            unsent: Vec::new(),
            in_transaction: false,
            is_migrating: false,
            has_reconnected: false,
        })
    }

    /// Sends what was put off and then `queries`, in one round trip. Outside a transaction, they
    /// get one of their own.
    fn run(&mut self, queries: Vec<Statement>) -> Result<Vec<Rows>> {
        let mut statements = std::mem::take(&mut self.unsent);
        if !self.in_transaction {
            statements.insert(0, Statement::script(BEGIN));
        }
        let wanted = statements.len()..statements.len() + queries.len();
        statements.extend(queries);
        if !self.in_transaction {
            statements.push(Statement::script("COMMIT"));
        }
        Ok(self.send(&statements)?.drain(wanted).collect())
    }

    /// Dropping a broken session closes its socket, which frees any lock that it holds.
    fn send(&mut self, statements: &[Statement]) -> Result<Vec<Rows>> {
        // The rest of a transaction must never run on a connection that lacks its start.
        let may_connect = statements[0].is(BEGIN);
        let (session, is_fresh) = match self.session.take() {
            Some(session) => (session, false),
            None if may_connect => (Session::open(&self.endpoint)?, true),
            None => return Err(Error::Unavailable("the connection broke".into())),
        };
        self.has_reconnected |= is_fresh;
        let is_slow = self.in_transaction && self.is_migrating;
        let result = session.run(statements, if is_slow { MIGRATION_TIME } else { ANSWER_TIME });
        match result {
            Ok(_) | Err(Error::Fault(_)) => self.session = Some(session),
            // A connection that broke while it was idle is no outage.
            Err(_) if may_connect && !is_fresh && session.is_closed() => {
                return self.send(statements);
            }
            Err(_) => {}
        }
        result
    }

    fn defer(&mut self, statement: Statement) -> Result<()> {
        self.unsent.push(statement);
        Ok(())
    }
}

impl Connection for Postgres {
    fn query_each(&mut self, sql: &str, params: &[&[Value]], each: EachRow) -> Result<()> {
        let results =
            self.run(params.iter().map(|params| Statement::new(sql, params)).collect())?;
        for (index, rows) in results.iter().enumerate() {
            rows.iter().try_for_each(|row| each(index, &mut Row::new(row)))?;
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<()> {
        self.defer(Statement::new(sql, params))
    }

    fn insert_values(
        &mut self,
        table: &str,
        columns: &str,
        conflict: &str,
        values: Cellwise,
    ) -> Result<()> {
        let insert = |rows: &str| format!("INSERT INTO {table} ({columns}) {rows} {conflict}");
        self.defer(Statement::bulk(columns.split(',').count(), values, insert))
    }

    fn update_values(&mut self, table: &str, columns: &str, values: Cellwise) -> Result<()> {
        let new: Vec<_> = columns.split(',').map(|name| format!("new.{}", name.trim())).collect();
        let update = |rows: &str| {
            format!(
                "UPDATE {table} SET ({columns}) = ROW({}) FROM ({rows}) AS new (seq, {columns})
                 WHERE {table}.seq = new.seq",
                new.join(", ")
            )
        };
        self.defer(Statement::bulk(new.len() + 1, values, update))
    }

    fn begin(&mut self) -> Result<()> {
        (self.in_transaction, self.is_migrating) = (true, false);
        let lock =
            format!("{INSIST_ON_FSYNC}; SELECT pg_advisory_xact_lock({LOCK_FAMILY}, {WRITE_LOCK})");
        self.unsent = vec![Statement::script(BEGIN), Statement::script(&lock)];
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.run(vec![Statement::script("COMMIT")])?;
        self.in_transaction = false;
        Ok(())
    }

    fn rollback(&mut self) {
        self.unsent.clear();
        if std::mem::take(&mut self.in_transaction)
            && self.send(&[Statement::script("ROLLBACK")]).is_err()
        {
            self.session = None;
        }
    }

    fn has_reconnected(&mut self) -> bool {
        std::mem::take(&mut self.has_reconnected)
    }

    fn clock_sql(&self) -> &'static str {
        "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
    }

    fn has_tables(&mut self) -> Result<bool> {
        let sql = "SELECT count(DISTINCT n.oid), count(c.oid) FROM pg_namespace n
                   LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'head'
                   WHERE n.nspname = 'surehook'";
        let (has_schema, has_tables): (bool, bool) =
            (self as &mut super::Db).one(sql, &[], |row| Ok((row.take()?, row.take()?)))?;
        // Creating one takes a right that the owner of a schema made for us need not have.
        if !has_schema {
            self.defer(Statement::script("CREATE SCHEMA surehook"))?;
        }
        Ok(has_tables)
    }

    fn run_script(&mut self, script: &Script) -> Result<()> {
        self.is_migrating = true;
        let common = script.common.replace("INTEGER", "BIGINT").replace("BLOB", "BYTEA");
        let scripts = ["SET LOCAL statement_timeout = 0", &common, script.postgres];
        scripts.into_iter().try_for_each(|sql| self.defer(Statement::script(sql)))
    }
}

impl Cells for tokio_postgres::Row {
    fn int(&self, index: usize) -> Result<Option<i64>> {
        self.try_get(index).map_err(Error::fault)
    }

    fn text(&self, index: usize) -> Result<Option<&str>> {
        self.try_get(index).map_err(Error::fault)
    }

    fn blob(&self, index: usize) -> Result<Option<&[u8]>> {
        self.try_get(index).map_err(Error::fault)
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            return Self::Unavailable(format!("{error}{}", cause.unwrap_or_default()));
        };
        // These classes are about the statement or its data. The others are about the server's state.
        match &refusal.code().code()[..2] {
            "0A" | "21" | "22" | "23" | "42" | "54" | "P0" | "XX" => Self::fault(refusal.message()),
            _ => Self::Unavailable(refusal.message().into()),
        }
    }
}
