//! Logs attempts, and moves their deliveries on.

use std::collections::BTreeMap;

use surehook_core::{
    attempt::Attempt,
    delivery::Delivery,
    health::Watch,
    id::{AttemptId, DeliverySeq},
    ownership::Epoch,
    scheduler::Job,
    time::Timestamp,
};

use super::{
    Queued,
    watch::{self, Watches},
};
use crate::{
    Result, Transaction, delivery,
    head::next,
    order,
    sql::{Column, Value, values},
};

const COLUMNS: &str = "seq, id, delivery, number, space, webhook, trigger, sent_at, duration_ms, \
    error_label, status_code, url, request_headers, cause, response, detail, response_headers, \
    timings, test_payload";

pub struct Outcome {
    pub job: Job,
    pub attempt: Attempt,
    /// The epoch that the job started in, if the store has several nodes.
    pub epoch: Option<Epoch>,
    /// A commit that seemed to fail may have gone through, and must not be applied twice.
    pub maybe_stored: bool,
}

/// A result that has committed.
#[derive(Debug)]
pub struct Recorded {
    pub job: Job,
    /// When the delivery is next due, if it is still open.
    pub due_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct Stored {
    pub recorded: Vec<Recorded>,
    /// For the writer to keep, once this has committed.
    pub watches: Watches,
}

pub fn store(tx: &mut Transaction, outcomes: &[Outcome], earlier: &Watches) -> Result<Stored> {
    if outcomes.is_empty() {
        return Ok(Stored::default());
    }
    let (mut rows, mut replays) = (Vec::with_capacity(outcomes.len()), Vec::new());
    let mut watches = Watches::default();
    let newest_epoch = outcomes.iter().filter_map(|it| it.epoch).max();
    let mut deliveries = load_unless_fenced(tx, outcomes, newest_epoch)?;
    let applies =
        |it: &Outcome, delivery: &Delivery| it.epoch == newest_epoch && it.job.id == delivery.id;
    for outcome @ Outcome { job, attempt, maybe_stored, .. } in outcomes {
        let delivery = deliveries.get_mut(&job.delivery).filter(|it| applies(outcome, it));
        let Some(delivery) = delivery else { continue };
        if !(*maybe_stored && is_stored(tx, job.delivery, &attempt.id)?) {
            match tx.catalog.webhook(job.webhook) {
                Some(webhook) => {
                    let watch = watches.entry(job.webhook).or_insert_with(|| {
                        Watch::resume(earlier.get(&job.webhook), webhook.health)
                    });
                    watch.record(webhook, delivery, job, attempt, fastrand::f64());
                }
                None => delivery.progress.record(job, attempt, None, false, 0.0),
            }
            let seq = next(&mut tx.head.last_attempt);
            rows.push(row(seq, attempt, Some(delivery), None));
            replays.extend(job.replay.map(|it| it.0));
        }
    }
    tx.db.insert("attempts", COLUMNS, rows)?;
    delivery::save_progress(tx.db, deliveries.values())?;
    if !replays.is_empty() {
        let sql = "DELETE FROM replay_requests WHERE seq IN rarray(?1)";
        tx.db.execute(sql, &[Value::List(replays)])?;
    }
    let promoted = order::promote(tx.db, deliveries.values(), tx.now)?;
    tx.queued.extend(promoted.iter().map(|it| Queued { job: it.job(None), event: None }));
    watch::act(tx, &watches)?;

    // A result that was not taken leaves its work on disk, so the lane must look again.
    let recorded = |outcome: &Outcome| {
        let delivery = deliveries.get(&outcome.job.delivery).filter(|it| applies(outcome, it));
        Recorded {
            job: outcome.job,
            due_at: delivery.map_or(Some(tx.now), |it| it.progress.due_at),
        }
    };
    Ok(Stored { recorded: outcomes.iter().map(recorded).collect(), watches })
}

/// The fence: finds nothing if the node's newest epoch has ended. Its older ones have by then.
fn load_unless_fenced(
    tx: &mut Transaction,
    outcomes: &[Outcome],
    newest_epoch: Option<Epoch>,
) -> Result<BTreeMap<DeliverySeq, Delivery>> {
    let seqs = Value::list(outcomes.iter().map(|it| it.job.delivery.0));
    let deliveries = match newest_epoch {
        Some(Epoch(epoch)) => {
            let clause = "seq IN rarray(?1) AND EXISTS (SELECT 1 FROM leases WHERE epoch = ?2)";
            delivery::select(tx.db, clause, &[seqs, epoch.into_value()])?
        }
        None => delivery::select(tx.db, "seq IN rarray(?1)", &[seqs])?,
    };
    Ok(deliveries.into_iter().map(|it| (it.seq, it)).collect())
}

fn is_stored(tx: &mut Transaction, delivery: DeliverySeq, id: &AttemptId) -> Result<bool> {
    let sql = "SELECT seq FROM attempts WHERE delivery = ?1 AND id = ?2";
    Ok(!tx.db.column::<i64>(sql, &values![delivery, id])?.is_empty())
}

impl Transaction<'_> {
    pub fn record_test(&mut self, attempt: &Attempt, payload: &str) -> Result<()> {
        let seq = next(&mut self.head.last_attempt);
        self.db.insert("attempts", COLUMNS, [row(seq, attempt, None, Some(payload))])
    }
}

fn row<'a>(
    seq: i64,
    attempt: &'a Attempt,
    delivery: Option<&Delivery>,
    test_payload: Option<&'a str>,
) -> [Value<'a>; 19] {
    // The event may have been erased while this was in flight, and a response may echo it.
    let is_erased = delivery.is_some_and(Delivery::is_erased);
    let diagnosis = attempt.failure.as_deref();
    values![
        seq,
        &attempt.id,
        delivery.map(|it| it.seq),
        delivery.map_or(1, |it| it.progress.attempt_count),
        attempt.space,
        attempt.webhook,
        attempt.trigger,
        attempt.sent_at,
        attempt.duration_ms,
        attempt.label(),
        attempt.status_code,
        &*attempt.url,
        &*attempt.request_headers.0,
        diagnosis.map(|it| it.failure.cause),
        attempt.response.as_deref().map(str::as_bytes).filter(|_| !is_erased),
        diagnosis.map(|it| it.failure.detail.as_bytes()).filter(|_| !is_erased),
        diagnosis.map(|it| it.response_headers.0.as_bytes()).filter(|_| !is_erased),
        diagnosis.and_then(|it| serde_json::to_vec(&it.timings).ok()),
        test_payload.map(str::as_bytes),
    ]
}
