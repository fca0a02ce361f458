//! The figures in an alert, and in the backlog's metrics.

use surehook_core::{
    alert::DIGEST_INTERVAL,
    attempt::AttemptStatus,
    delivery::{Delivery, DeliveryState},
    diagnosis::Failure,
    fair_share::Owner,
    health::HealthState,
    id::WebhookSeq,
    query::Paging,
    text::Line,
    time::Timestamp,
    webhook::Webhook,
};

use crate::{
    Filter, Result, Store,
    delivery::{self, NOT_CANCELLED},
    history::{attempts, deliveries, search::Direction},
    sql::{Db, Value, values},
};

const OBJECTS_NAMED: usize = 20;

#[derive(Debug)]
pub struct Trouble {
    pub last_failure: Option<Failure>,
    /// Why the filter failed, if that is why any of the failed deliveries did.
    pub filter_error: Option<Line>,
    pub waiting: u64,
    /// The open deliveries that are due first.
    pub next_due: Vec<Delivery>,
    pub failed: u64,
    pub struggling: u64,
    pub object_ids: Vec<Line>,
}

/// One webhook's open deliveries.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub webhook: WebhookSeq,
    pub length: u64,
    pub first_due_at: Timestamp,
}

fn queues(db: &mut Db, webhooks: Option<Vec<i64>>) -> Result<Vec<Queue>> {
    let only = if webhooks.is_some() { "AND webhook IN rarray(?1)" } else { "" };
    let sql = format!(
        "SELECT webhook, count(*), min(due_at) FROM deliveries WHERE due_at IS NOT NULL {only} \
         GROUP BY webhook"
    );
    db.all(&sql, webhooks.map(Value::List).as_slice(), |row| {
        Ok(Queue {
            webhook: row.take()?,
            length: row.take::<i64>()? as u64,
            first_due_at: row.take()?,
        })
    })
}

/// Counts what has come to be in trouble after `since`, up to `now`.
fn trouble(db: &mut Db, webhook: &Webhook, since: Timestamp, now: Timestamp) -> Result<Trouble> {
    let here = Filter {
        space: Some(webhook.space),
        webhook: Some(webhook.id.clone()),
        ..Filter::default()
    };
    let failed = Filter { state: Some(DeliveryState::Failed), ..here.clone() };
    let (from, to) = (Some(since - DIGEST_INTERVAL), Some(now - DIGEST_INTERVAL));
    let struggling = Filter { state: Some(DeliveryState::Scheduled), from, to, ..here.clone() };
    let (mut counts, mut named) = (Vec::new(), Vec::new());
    for filter in [&failed, &struggling] {
        let search = |db: &mut Db| {
            let mut search = deliveries::search(db, filter)?;
            search.and_always(NOT_CANCELLED);
            search.and("(ended_at IS NULL OR ended_at > ?)", Some(since));
            Result::Ok(search)
        };
        counts.push(search(db)?.count(db, 0..i64::MAX)?);
        named.extend(search(db)?.run(db, 0..i64::MAX, Direction::OldestFirst, OBJECTS_NAMED)?);
    }
    let sql = "SELECT filter_error FROM deliveries
               WHERE seq IN rarray(?1) AND failure_reason = 'filter_error'";
    let filter_error = db.column(sql, &[Value::List(named.clone())])?.pop();
    let clause = "webhook = ?1 AND due_at IS NOT NULL ORDER BY due_at LIMIT 1000";
    let next_due = delivery::select(db, clause, &values![webhook.seq])?;
    if named.is_empty() && webhook.health.state != HealthState::Healthy {
        named.extend(next_due.iter().take(OBJECTS_NAMED).map(|it| it.seq.0));
    }
    let sql = "SELECT DISTINCT object_id FROM events
               WHERE seq IN (SELECT event FROM deliveries WHERE seq IN rarray(?1))
                 AND object_id || '' <> ''
               ORDER BY object_id";
    let last = attempts::list(
        db,
        &Filter { status: Some(AttemptStatus::Failed), ..here },
        Paging::first(1),
    )?
    .items
    .pop();
    Ok(Trouble {
        last_failure: last.and_then(|it| it.attempt.failure).map(|it| it.failure),
        waiting: queues(db, Some(vec![webhook.seq.0]))?.pop().map_or(0, |queue| queue.length),
        filter_error,
        next_due,
        failed: counts[0],
        struggling: counts[1],
        object_ids: db.column(sql, &[Value::List(named)])?,
    })
}

impl Store {
    pub async fn trouble(
        &self,
        webhook: std::sync::Arc<Webhook>,
        since: Timestamp,
        now: Timestamp,
    ) -> Result<Trouble> {
        self.duty_reader.read_for(webhook.space, move |db| trouble(db, &webhook, since, now)).await
    }

    /// Of these webhooks, or of all. Those with nothing open are left out.
    pub async fn queues(
        &self,
        owner: Owner,
        webhooks: Option<Vec<WebhookSeq>>,
    ) -> Result<Vec<Queue>> {
        self.readers
            .read_for(owner, |db| {
                queues(db, webhooks.map(|all| all.iter().map(|it| it.0).collect()))
            })
            .await
    }
}
