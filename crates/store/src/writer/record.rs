//! Logs attempts, and moves their deliveries on.

use std::collections::BTreeMap;

use surehook_core::{
    attempt::Attempt,
    delivery::Delivery,
    id::{AttemptId, DeliverySeq},
    scheduler::Job,
    time::Timestamp,
};

use crate::{
    Result, Transaction, delivery,
    head::next,
    sql::{Value, values},
};

const COLUMNS: &str = "seq, id, delivery, number, space, webhook, trigger, sent_at, duration_ms, \
    error_label, status_code, url, request_headers, cause, response, detail, response_headers, \
    timings, test_payload";

pub struct Outcome {
    pub job: Job,
    pub attempt: Attempt,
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

pub fn store(tx: &mut Transaction, outcomes: &[Outcome]) -> Result<Vec<Recorded>> {
    if outcomes.is_empty() {
        return Ok(Vec::new());
    }
    let seqs = Value::list(outcomes.iter().map(|it| it.job.delivery.0));
    let deliveries = delivery::select(tx.db, "seq IN rarray(?1)", &[seqs])?;
    let mut deliveries: BTreeMap<_, _> = deliveries.into_iter().map(|it| (it.seq, it)).collect();

    let mut rows = Vec::with_capacity(outcomes.len());
    for Outcome { job, attempt, maybe_stored } in outcomes {
        let Some(Delivery { progress, .. }) = deliveries.get_mut(&job.delivery) else { continue };
        if !(*maybe_stored && is_stored(tx, &attempt.id)?) {
            let webhook = tx.catalog.webhook(job.webhook).map(|webhook| &**webhook);
            progress.record(attempt, job.generation, webhook, fastrand::f64());
            let seq = next(&mut tx.head.last_attempt);
            rows.push(row(seq, attempt, Some(job.delivery), progress.attempt_count, None));
        }
    }
    tx.db.insert("attempts", COLUMNS, rows)?;
    delivery::save_progress(tx.db, deliveries.values())?;

    let replays: Vec<_> = outcomes.iter().filter_map(|it| Some(it.job.replay?.0)).collect();
    if !replays.is_empty() {
        let sql = "DELETE FROM replay_requests WHERE seq IN rarray(?1)";
        tx.db.execute(sql, &[Value::List(replays)])?;
    }
    let due_at = |job: &Job| deliveries.get(&job.delivery)?.progress.due_at;
    Ok(outcomes.iter().map(|it| Recorded { job: it.job, due_at: due_at(&it.job) }).collect())
}

fn is_stored(tx: &mut Transaction, id: &AttemptId) -> Result<bool> {
    Ok(!tx.db.column::<i64>("SELECT seq FROM attempts WHERE id = ?1", &values![id])?.is_empty())
}

impl Transaction<'_> {
    pub fn record_test(&mut self, attempt: &Attempt, payload: &str) -> Result<()> {
        let seq = next(&mut self.head.last_attempt);
        self.db.insert("attempts", COLUMNS, [row(seq, attempt, None, 1, Some(payload))])
    }
}

fn row<'a>(
    seq: i64,
    attempt: &'a Attempt,
    delivery: Option<DeliverySeq>,
    number: u32,
    test_payload: Option<&'a str>,
) -> [Value<'a>; 19] {
    let diagnosis = attempt.failure.as_deref();
    values![
        seq,
        &attempt.id,
        delivery,
        number,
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
        attempt.response.as_deref().map(str::as_bytes),
        diagnosis.map(|it| it.failure.detail.as_bytes()),
        diagnosis.map(|it| it.response_headers.0.as_bytes()),
        diagnosis.and_then(|it| serde_json::to_vec(&it.timings).ok()),
        test_payload.map(str::as_bytes),
    ]
}
