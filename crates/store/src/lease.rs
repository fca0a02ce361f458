//! Slot leases, on PostgreSQL and by its clock.
//!
//! A renewal is sent whole and decided in the database, so a node that freezes cannot leave one
//! half done. It does not wait for the write lock.

use surehook_core::{
    id::WebhookSeq,
    ownership::{Epoch, LEASE, Lease, Renewal, SLOTS, Share},
};

use crate::{
    Result, Store,
    clock::{SMALLEST_JUMP, now, uptime},
    sql::{
        Column, Db, Value,
        postgres::{LOCK_FAMILY, WRITE_LOCK},
        values,
    },
};

const EXPIRY: &str = "clock_timestamp() + ?1 * interval '1 millisecond'";

impl Store {
    /// `None` if the node's epoch has ended, and it must join again.
    pub async fn renew(&self, renewal: Renewal) -> Result<Option<Lease>> {
        self.lease_keeper.read(move |db| renew(db, &renewal)).await
    }

    pub async fn leave(&self, epoch: Epoch) -> Result<()> {
        self.lease_keeper.read(move |db| leave(db, epoch)).await
    }

    /// How many nodes hold a lease.
    pub async fn running_nodes(&self) -> Result<usize> {
        let sql = "SELECT count(*) FROM leases WHERE expires_at > clock_timestamp()";
        match self.has_peers() {
            true => self.readers.read(|db| db.one(sql, &[], |row| row.take())).await,
            false => Ok(0),
        }
    }
}

/// Whether a running node already goes by the database's present time.
pub fn any_node_is_in_time(db: &mut Db) -> Result<bool> {
    let sql = "SELECT count(*) FROM leases
               WHERE abs(node_time - extract(epoch FROM clock_timestamp()) * 1000) < ?1";
    db.one(sql, &values![SMALLEST_JUMP.as_millis() as i64], |row| row.take())
}

fn take_turn(db: &mut Db) -> Result<()> {
    db.execute(&format!("SELECT pg_advisory_xact_lock({LOCK_FAMILY}, {})", WRITE_LOCK + 1), &[])
}

fn renew(db: &mut Db, renewal: &Renewal) -> Result<Option<Lease>> {
    let lease_ms = LEASE.as_millis() as i64;
    let epoch = match renewal.epoch {
        Some(Epoch(epoch)) => epoch,
        None => {
            let join = format!("INSERT INTO leases (expires_at) VALUES ({EXPIRY}) RETURNING epoch");
            db.one(&join, &values![lease_ms], |row| row.take())?
        }
    };
    let holdovers = Value::list(renewal.holdovers.iter().map(|it| it.0));
    // A node that starts after a jump has the new time, but has moved no deliveries.
    let node_time = if uptime() > LEASE { now() } else { Default::default() };
    take_turn(db)?;
    db.execute(
        &format!(
            "UPDATE leases SET expires_at = {EXPIRY}, leaving = ?3 = 1, holdovers = ?4,
                               node_time = ?5
             WHERE epoch = ?2"
        ),
        &[
            lease_ms.into_value(),
            epoch.into_value(),
            renewal.leaving.into_value(),
            holdovers,
            node_time.into_value(),
        ],
    )?;
    // Or a dead node would keep its slots for as long as the clock has gone back.
    let cap = format!("UPDATE leases SET expires_at = {EXPIRY} WHERE expires_at > {EXPIRY}");
    db.execute(&cap, &values![lease_ms])?;
    if renewal.may_evict {
        db.execute("DELETE FROM leases WHERE expires_at < clock_timestamp()", &[])?;
    }
    free_frozen_write_lock(db)?;
    db.execute(
        "UPDATE slots SET owner = NULL WHERE owner = ?1 AND slot <> ALL(?2)",
        &[epoch.into_value(), Value::List(renewal.slots.clone())],
    )?;
    let fair_count = format!(
        "SELECT CASE WHEN me.leaving THEN 0 ELSE (
             SELECT ({SLOTS} + count(*) - 1) / count(*) FROM leases WHERE NOT leaving
         ) END FROM leases me WHERE epoch = ?1"
    );
    db.execute(
        &format!(
            "WITH free AS MATERIALIZED (
                 SELECT slot FROM slots WHERE owner IS NULL ORDER BY slot
                 LIMIT greatest(0, ({fair_count}) - (SELECT count(*) FROM slots WHERE owner = ?1))
             )
             UPDATE slots SET owner = ?1 WHERE slot IN (SELECT slot FROM free)"
        ),
        &values![epoch],
    )?;
    let sql = format!(
        "SELECT ({fair_count}), NULL::bigint, NULL::bigint
         UNION ALL SELECT NULL, slot, NULL FROM slots WHERE owner = ?1
         UNION ALL SELECT NULL, NULL, unnest(holdovers) FROM leases WHERE epoch <> ?1"
    );
    let rows: Vec<(Option<usize>, Option<i64>, Option<WebhookSeq>)> =
        db.all(&sql, &values![epoch], |row| Ok((row.maybe()?, row.maybe()?, row.maybe()?)))?;
    let share = Share {
        slots: rows.iter().filter_map(|row| row.1).collect(),
        held_elsewhere: rows.iter().filter_map(|row| row.2).collect(),
    };
    Ok(rows.iter().find_map(|row| row.0).map(|fair_count| Lease {
        epoch: Epoch(epoch),
        share,
        fair_count,
    }))
}

/// The idle-in-transaction timeout misses a node that froze halfway through sending a statement
/// or reading its result.
fn free_frozen_write_lock(db: &mut Db) -> Result<()> {
    let sql = format!(
        "WITH holder AS MATERIALIZED (
             SELECT pid FROM pg_locks
             WHERE locktype = 'advisory' AND classid = {LOCK_FAMILY}
               AND objid = {WRITE_LOCK} AND granted
         )
         SELECT pg_terminate_backend(activity.pid)
         FROM holder, pg_stat_get_activity(holder.pid) activity
         WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '3 seconds'"
    );
    db.execute(&sql, &[])
}

fn leave(db: &mut Db, Epoch(epoch): Epoch) -> Result<()> {
    take_turn(db)?;
    db.column::<i64>("DELETE FROM leases WHERE epoch = ?1 RETURNING epoch", &values![epoch])
        .map(drop)
}
