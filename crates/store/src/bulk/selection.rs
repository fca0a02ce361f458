//! Finds the deliveries and missed events that a bulk job covers.

use surehook_core::{
    bulk::{Bulk, BulkKind, Part, Stage},
    id::WebhookSeq,
    time::Timestamp,
    webhook::Skip,
};

use crate::{
    Filter, Result, delivery, fan_out,
    head::Head,
    history::{
        History, deliveries,
        search::{Direction, Search},
    },
    sql::{Db, Value, values},
};

const MISSED: &str = "FROM skips
    WHERE event > ?1 AND event <= ?2 AND webhook = ?3 AND reason = ?4
      AND (SELECT created_at BETWEEN ?5 AND ?6 AND bytes > 0 FROM events WHERE seq = skips.event)";

fn missed_params<'a>(job: &Bulk, webhook: WebhookSeq, after: i64) -> [Value<'a>; 6] {
    let (from, to) =
        (job.selection.from.unwrap_or_default(), job.selection.to.unwrap_or(Timestamp::NEVER));
    values![after, job.last_event, webhook, Skip::Disabled, from, to]
}

fn first_missed(db: &mut Db, job: &Bulk) -> Result<i64> {
    Ok(History::Events.first_from(db, job.selection.from)? - 1)
}

fn filter_of(job: &Bulk) -> Filter {
    // Each part names its webhook by number.
    Filter { webhook: None, ..Filter::of_deliveries(Some(job.space), job.selection.clone()) }
}

fn search<'a>(db: &mut Db, job: &Bulk, filter: &'a Filter, part: Part) -> Result<Search<'a>> {
    let mut search = deliveries::search(db, filter)?;
    search.and("webhook = ?", Some(part.webhook));
    search.and_always("bytes > 0");
    if filter.state.is_none() {
        search.and_always("state <> 'success' AND state IN ('failed', 'scheduled')");
    }
    if !job.include_cancelled {
        search.and_always(delivery::NOT_CANCELLED);
    }
    Ok(search)
}

/// Sets what the job covers: everything that matches now.
pub fn survey(db: &mut Db, mut job: Bulk) -> Result<Bulk> {
    let (head, filter) = (Head::read(db)?, filter_of(&job));
    (job.last_delivery, job.last_event) = (head.last_delivery, head.last_event);
    // The skips and failed deliveries of an unfinished fan-out cannot be counted yet.
    let is_fanning_out = fan_out::is_pending(db, job.space, job.last_event)?;
    for part in std::mem::take(&mut job.parts) {
        let mut count = search(db, &job, &filter, part)?.count(db, 0..job.last_delivery + 1)?;
        if job.kind == BulkKind::Recover {
            let params = missed_params(&job, part.webhook, first_missed(db, &job)?);
            count += db
                .one(&format!("SELECT count(*) {MISSED}"), &params, |row| row.take::<i64>())?
                as u64;
        }
        job.count += count;
        job.parts.extend((count > 0 || is_fanning_out).then_some(part));
    }
    Ok(job)
}

/// Up to `size` of the part's deliveries or missed events, and the stage that follows them.
pub fn next(db: &mut Db, job: &Bulk, part: Part, size: usize) -> Result<(Vec<i64>, Option<Stage>)> {
    let filter = filter_of(job);
    let seqs = match part.stage {
        Stage::Deliveries(after) => {
            let range = after + 1..job.last_delivery + 1;
            search(db, job, &filter, part)?.run(db, range, Direction::OldestFirst, size)?
        }
        Stage::Missed(after) => {
            let sql = format!("SELECT event {MISSED} ORDER BY event LIMIT {size}");
            db.column(&sql, &missed_params(job, part.webhook, after))?
        }
    };
    let next = match (part.stage, seqs.get(size - 1)) {
        (Stage::Deliveries(_), Some(last)) => Some(Stage::Deliveries(*last)),
        (Stage::Missed(_), Some(last)) => Some(Stage::Missed(*last)),
        (Stage::Deliveries(_), None) if job.kind == BulkKind::Recover => {
            Some(Stage::Missed(first_missed(db, job)?))
        }
        (_, None) => None,
    };
    Ok((seqs, next))
}
