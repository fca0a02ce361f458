//! Removes what has outlived its retention, in small steps.
//! A reader finds each step's rows, so that the writer spends its time only on deleting.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use surehook_core::{id::SpaceSeq, summary::Hour, time::Timestamp};

use crate::{
    Result, Store, Transaction,
    history::{BLOCK_BITS, History, SLICE_BITS},
    sql::{Column, Db, Value, values},
    steps::MOST_ROWS,
};

/// Time for someone to put right a clock that has jumped ahead.
const LONGEST_DOUBT: Duration = Duration::from_hours(24);
const KEYS_KEPT: Duration = Duration::from_hours(24);
const SUMMARIES_KEPT: Duration = Duration::from_hours(90 * 24);
const AUDIT_KEPT: Duration = Duration::from_hours(400 * 24);

/// The size of the event `e`, as a step counts it.
pub const EVENT_ROWS: &str = "1 + (SELECT count(*) FROM deliveries WHERE event = e.seq)";

/// Of the events in ?1, those in which nothing is open, still to come, queued for replay, newer
/// than ?2 or missing from the statistics.
const EXPIRED: &str = "FROM events e
    WHERE seq IN rarray(?1) AND created_at + 0 < ?2
      AND NOT EXISTS (
          SELECT 1 FROM bulk_jobs
          WHERE ended_at IS NULL AND space = e.space AND last_event >= e.seq
      )
      AND NOT EXISTS (SELECT 1 FROM fan_outs WHERE space = e.space AND seq <= e.seq)
      AND NOT EXISTS (
          SELECT 1 FROM deliveries d WHERE event = e.seq AND (
              due_at IS NOT NULL OR ended_at >= ?2
              OR EXISTS (SELECT 1 FROM replay_requests
                         WHERE webhook = d.webhook AND delivery = d.seq)
              OR (SELECT max(seq + 0) FROM attempts WHERE delivery = d.seq)
                 > (SELECT summarised FROM head)
          )
      )
    ORDER BY seq";

fn expired(
    db: &mut Db,
    events: Vec<i64>,
    cutoff: Timestamp,
) -> Result<Vec<(i64, SpaceSeq, usize)>> {
    let sql = format!("SELECT seq, space, {EVENT_ROWS} {EXPIRED}");
    db.all(&sql, &[Value::List(events), cutoff.into_value()], |row| {
        Ok((row.take()?, row.take()?, row.take()?))
    })
}

pub fn delete_events(db: &mut Db, events: Vec<i64>) -> Result<()> {
    let events = [Value::List(events)];
    [
        "DELETE FROM attempts
         WHERE delivery IN (SELECT seq FROM deliveries WHERE event IN rarray(?1))",
        "DELETE FROM deliveries WHERE event IN rarray(?1)",
        "DELETE FROM skips WHERE event IN rarray(?1)",
        "DELETE FROM events WHERE seq IN rarray(?1)",
    ]
    .iter()
    .try_for_each(|sql| db.execute(sql, &events))
}

fn purge_step(tx: &mut Transaction, events: Vec<i64>, cutoff: Timestamp) -> Result<()> {
    // Something may have been replayed since the reader looked.
    let events = expired(tx.db, events, cutoff)?;
    let newest: BTreeMap<_, _> = events.iter().map(|(seq, space, _)| (space.0, *seq)).collect();
    let sql = "SELECT seq, purged, purges + 1 FROM spaces WHERE seq IN rarray(?1)";
    let marks = tx.db.all(sql, &[Value::list(newest.keys().copied())], |row| {
        let space: i64 = row.take()?;
        Ok(values![space, newest[&space].max(row.take()?), row.take::<i64>()?])
    })?;
    tx.db.update("spaces", "purged, purges", marks)?;
    delete_events(tx.db, events.into_iter().map(|(seq, ..)| seq).collect())
}

impl Store {
    /// One pass over everything. Returns the time that it spent on old events that must stay.
    pub async fn purge(&self, retention: Duration) -> Result<Duration> {
        let Some(now) = self.trusted_now(LONGEST_DOUBT).await? else { return Ok(Duration::ZERO) };
        let (cutoff, mut wasted) = (now - retention, Duration::ZERO);
        let slices = self
            .duty_reader
            .read(move |db| History::Events.slices(db, 0..i64::MAX, None, Some(cutoff)));
        for slice in slices.await? {
            let (started, all) =
                (Instant::now(), (slice << SLICE_BITS..(slice + 1) << SLICE_BITS).collect());
            let found = self.duty_reader.read(move |db| expired(db, all, cutoff)).await?;
            wasted += if found.is_empty() { started.elapsed() } else { Duration::ZERO };
            let events = found.into_iter().map(|(seq, _, rows)| (seq, rows)).collect();
            self.in_steps(events, move |tx, events| purge_step(tx, events, cutoff)).await?;
        }
        self.purge_keys(now, now - retention.max(KEYS_KEPT)).await?;
        self.purge_the_rest(now, retention).await?;
        self.purge_slices(cutoff).await.map(|()| wasted)
    }

    async fn purge_keys(&self, now: Timestamp, cutoff: Timestamp) -> Result<()> {
        let sql = "SELECT seq, created_at, (SELECT seq FROM events WHERE seq = k.seq / 2) AS event
                   FROM event_keys k WHERE seq > ?1 ORDER BY seq LIMIT ?2";
        let mut after = 0;
        loop {
            let read = move |db: &mut Db| {
                db.all(sql, &values![after, MOST_ROWS], |row| {
                    Ok((row.take()?, row.take()?, row.maybe()?))
                })
            };
            let mut keys: Vec<(i64, Timestamp, Option<i64>)> = self.duty_reader.read(read).await?;
            // Keys from a clock that was ahead must not end the search.
            keys.retain(|(_, created_at, _)| *created_at < cutoff || *created_at > now + KEYS_KEPT);
            let Some((last, ..)) = keys.last() else { return Ok(()) };
            after = *last;
            let unused = keys
                .iter()
                .filter(|(_, created_at, event)| *created_at < cutoff && event.is_none());
            self.delete("event_keys", "seq", &unused.map(|it| it.0).collect::<Vec<_>>()).await?;
        }
    }

    async fn purge_the_rest(&self, now: Timestamp, retention: Duration) -> Result<()> {
        let cutoff = |kept: Duration| (now - retention.max(kept)).0;
        self.delete_where("attempts", "delivery IS NULL AND sent_at < ?1", cutoff(Duration::ZERO))
            .await?;
        self.delete_where("bulk_jobs", "ended_at < ?1", cutoff(KEYS_KEPT)).await?;
        self.delete_where("audit", "created_at < ?1", cutoff(AUDIT_KEPT)).await?;

        let oldest = Hour::of(Timestamp(cutoff(SUMMARIES_KEPT)));
        let sql = "SELECT hour FROM summaries WHERE hour < ?1 ORDER BY hour LIMIT 1";
        let hour = self.duty_reader.read(move |db| db.column(sql, &values![oldest])).await?;
        self.delete("summaries", "hour", &hour).await
    }

    /// Forgets the slices and blocks that have no rows left.
    async fn purge_slices(&self, cutoff: Timestamp) -> Result<()> {
        for table in History::ALL.map(History::table) {
            let sql = format!(
                "SELECT slice FROM slices
                 WHERE history = ?1 AND coalesce(latest, 0) < ?2 AND NOT EXISTS (
                     SELECT 1 FROM {table}
                     WHERE seq >= slice << {SLICE_BITS} AND seq < (slice + 1) << {SLICE_BITS}
                 )"
            );
            let params = values![table, cutoff];
            let empty: Vec<i64> = self.duty_reader.read(move |db| db.column(&sql, &params)).await?;
            let blocks: BTreeSet<_> = empty.iter().map(|slice| slice >> BLOCK_BITS).collect();
            self.delete("slices", &format!("history = '{table}' AND slice"), &empty).await?;
            for block in blocks {
                let (first, next) = (block << BLOCK_BITS, (block + 1) << BLOCK_BITS);
                let unused = format!(
                    "history = '{table}' AND NOT EXISTS (
                         SELECT 1 FROM slices
                         WHERE history = '{table}' AND slice >= {first} AND slice < {next}
                     ) AND block"
                );
                self.delete("blocks", &unused, &[block]).await?;
            }
        }
        Ok(())
    }
}
