//! Reads the queue, for lanes that have more on disk than in memory.

use surehook_core::{
    id::WebhookSeq,
    scheduler::{Backlog, Refill},
    time::Timestamp,
};

use crate::{
    Result,
    delivery::{self, COLUMNS},
    sql::{Db, values},
};

/// How far from the end of the queue untried deliveries are looked for.
const NEWEST_SEARCHED: usize = 1024;

/// The head of each lane's work. The cost depends on the limit and not on the backlog.
pub fn read(db: &mut Db, refills: &[Refill], now: Timestamp) -> Result<Vec<Backlog>> {
    let sql = format!(
        "SELECT * FROM (
             SELECT {COLUMNS}, replay FROM deliveries JOIN (
                 SELECT seq AS replay, delivery FROM replay_requests
                 WHERE webhook = ?1 ORDER BY seq LIMIT ?2
             ) AS requests ON delivery = seq ORDER BY replay
         ) AS replays
         UNION ALL SELECT * FROM (
             SELECT {COLUMNS}, CAST(NULL AS BIGINT) FROM deliveries
             WHERE webhook = ?1 AND due_at <= ?4 ORDER BY due_at, seq LIMIT ?3
         ) AS due
         UNION ALL SELECT * FROM (
             SELECT {COLUMNS}, CAST(NULL AS BIGINT) FROM deliveries
             WHERE webhook = ?1 AND due_at > ?4 AND due_at < ?5 AND ?3 > 0
             ORDER BY due_at, seq LIMIT 1
         ) AS later"
    );
    let params = |refill: &Refill| {
        let deliveries = if refill.replays_only { 0 } else { refill.limit + 1 };
        values![refill.webhook, refill.limit + 1, deliveries, now, Timestamp::NEVER]
    };
    let jobs = db.all_for_each(&sql, refills.iter().map(params), |row| {
        let (delivery, replay) = (delivery::read(row)?, row.maybe()?);
        let due_at = delivery.progress.due_at.filter(|_| replay.is_none()).unwrap_or(now);
        Ok((delivery.job(replay), due_at))
    })?;
    let mut backlogs: Vec<_> =
        jobs.into_iter().zip(refills).map(|(jobs, it)| Backlog::of(jobs, it.limit, now)).collect();
    add_newest(db, refills, &mut backlogs, now).map(|()| backlogs)
}

fn add_newest(
    db: &mut Db,
    refills: &[Refill],
    backlogs: &mut [Backlog],
    now: Timestamp,
) -> Result<()> {
    let sql = format!(
        "SELECT * FROM (
             SELECT {COLUMNS} FROM deliveries WHERE webhook = ?1 AND due_at <= ?2
             ORDER BY due_at DESC, seq DESC LIMIT {NEWEST_SEARCHED}
         ) AS last WHERE attempt_count = 0 LIMIT ?3"
    );
    let asks = |refill: &&Refill| refill.newest > 0 && !refill.replays_only;
    let params = refills.iter().filter(asks).map(|it| values![it.webhook, now, it.newest]);
    let found = db.all_for_each(&sql, params, |row| Ok(delivery::read(row)?.job(None)))?;
    let asking = refills.iter().zip(backlogs).filter(|(refill, _)| asks(refill));
    asking.zip(found).for_each(|((_, backlog), jobs)| backlog.newest = jobs);
    Ok(())
}

/// Skips from one webhook to the next in the index, so a long backlog costs one step.
pub fn webhooks_with_work(db: &mut Db) -> Result<Vec<WebhookSeq>> {
    db.column(
        "WITH RECURSIVE found (webhook) AS (
             SELECT min(webhook) FROM deliveries WHERE due_at IS NOT NULL
             UNION ALL
             SELECT (SELECT min(webhook) FROM deliveries
                     WHERE due_at IS NOT NULL AND webhook > found.webhook)
             FROM found WHERE found.webhook IS NOT NULL
         )
         SELECT webhook FROM found WHERE webhook IS NOT NULL
         UNION SELECT webhook FROM replay_requests",
        &[],
    )
}
