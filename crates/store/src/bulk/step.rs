//! One step of a bulk job at one webhook. A reader finds a chunk, and the writer reopens it only if
//! the job is still where the reader saw it, so a crash or a second node repeats nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use surehook_core::{
    bulk::{Bulk, BulkState, Pace, Part, Stage},
    delivery::Delivery,
    event::EventName,
    filter::{self, Verdict},
    id::{EventSeq, SpaceSeq, WebhookSeq},
    policy::Ordering,
    routing::{Route, Routes},
    text::Line,
    webhook::{Skip, Webhook},
};

use super::{select, selection};
use crate::{
    Result, Store, Transaction, delivery, fan_out,
    history::events,
    now, order,
    sql::{Db, Value, values},
};

const DISABLED_PATIENCE: Duration = Duration::from_hours(24);

pub enum BulkStep {
    /// It has worked through this many.
    Advanced(usize),
    /// The webhook is disabled, or still has enough to do.
    Waiting,
    /// The job has nothing more for this webhook.
    Finished,
}

/// The next deliveries or missed events of a part.
struct Chunk {
    job: i64,
    part: Part,
    seqs: Vec<i64>,
    next: Option<Stage>,
    /// The events that are sent only if the webhook's filter wants them now.
    to_filter: Vec<i64>,
}

enum Found {
    Chunk(Chunk),
    Nothing(BulkStep),
}

type Verdicts = BTreeMap<EventSeq, (EventName, Verdict)>;

fn running_part(db: &mut Db, job: i64, webhook: WebhookSeq) -> Result<Option<(Bulk, Part)>> {
    let job = select(db, "seq = ?1", &values![job])?.pop();
    Ok(job.and_then(|job| {
        job.parts.iter().find(|it| it.webhook == webhook).copied().map(|it| (job, it))
    }))
}

fn has_enough_to_do(db: &mut Db, webhook: WebhookSeq, pace: Pace) -> Result<bool> {
    let Some(low_water) = pace.low_water else { return Ok(false) };
    let sql = "SELECT seq FROM deliveries WHERE webhook = ?1 AND due_at <= ?2
               ORDER BY due_at LIMIT 1 OFFSET ?3";
    Ok(!db.column::<i64>(sql, &values![webhook, now(), low_water - 1])?.is_empty())
}

fn next_chunk(db: &mut Db, job: i64, webhook: &Webhook, pace: Pace) -> Result<Found> {
    if has_enough_to_do(db, webhook.seq, pace)? {
        return Ok(Found::Nothing(BulkStep::Waiting));
    }
    let Some((job, part)) = running_part(db, job, webhook.seq)? else {
        return Ok(Found::Nothing(BulkStep::Finished));
    };
    // The job would pass over events whose skips have not been written yet.
    if fan_out::is_pending(db, job.space, job.last_event)? {
        return Ok(Found::Nothing(BulkStep::Waiting));
    }
    let (seqs, next) = selection::next(db, &job, part, pace.chunk)?;
    let sql = "SELECT event FROM deliveries WHERE seq IN rarray(?1) AND filter_error IS NOT NULL";
    let to_filter = match part.stage {
        Stage::Deliveries(_) => db.column(sql, &[Value::List(seqs.clone())])?,
        Stage::Missed(_) if webhook.filter.is_some() => seqs.clone(),
        Stage::Missed(_) => Vec::new(),
    };
    Ok(Found::Chunk(Chunk { job: job.seq, part, seqs, next, to_filter }))
}

impl Store {
    /// `last` is as for [`Pace::of`].
    pub async fn advance_bulk_job(
        &self,
        space: SpaceSeq,
        job: i64,
        webhook: WebhookSeq,
        last: Option<(usize, Duration)>,
    ) -> Result<BulkStep> {
        let found = self.catalog().webhook(webhook).cloned();
        let webhook = match found {
            Some(it) if it.is_enabled() && !it.is_unreadable => it,
            Some(it) if !is_abandoned(&it) => return Ok(BulkStep::Waiting),
            _ => return self.transact(space.into(), move |tx| tx.give_up_part(job, webhook)).await,
        };
        let (pace, same) = (Pace::of(&webhook, last), webhook.clone());
        let find = move |db: &mut Db| next_chunk(db, job, &same, pace);
        let mut chunk = match self.duty_reader.read_for(space, find).await? {
            Found::Chunk(chunk) => chunk,
            Found::Nothing(step) => return Ok(step),
        };
        let verdicts = self.run_filter(&webhook, std::mem::take(&mut chunk.to_filter)).await?;
        self.transact(space.into(), move |tx| tx.reopen_chunk(&webhook, chunk, verdicts)).await
    }

    async fn run_filter(&self, webhook: &Arc<Webhook>, mut seqs: Vec<i64>) -> Result<Verdicts> {
        let mut verdicts = Verdicts::new();
        while !seqs.is_empty() {
            let read = move |db: &mut Db| {
                let mut page = seqs.clone();
                events::cut_to_page(db, &mut page)?;
                Ok((seqs.split_off(page.len()), events::load(db, page)?))
            };
            let records;
            (seqs, records) = self.duty_reader.read_for(webhook.space, read).await?;
            for record in records {
                let filter = webhook.filter.clone();
                let judge = move || {
                    let verdict = filter::judge(filter.as_slice(), &record.event).pop();
                    (record.seq, (record.event.name, verdict.unwrap_or(Ok(true))))
                };
                verdicts.extend([self.compute(webhook.space.into(), judge).await?]);
            }
        }
        Ok(verdicts)
    }
}

/// A job that waited for ever would keep its space's events from retention for ever.
fn is_abandoned(webhook: &Webhook) -> bool {
    !webhook.is_enabled() && now() > webhook.updated_at + DISABLED_PATIENCE
}

impl Transaction<'_> {
    /// For a webhook that is deleted, or has been disabled for long.
    fn give_up_part(&mut self, job: i64, webhook: WebhookSeq) -> Result<BulkStep> {
        let Some((mut job, part)) = running_part(self.db, job, webhook)? else {
            return Ok(BulkStep::Finished);
        };
        match self.catalog.webhook(webhook) {
            Some(it) if !is_abandoned(it) => return Ok(BulkStep::Waiting),
            Some(_) if job.parts == [part] => job.end(BulkState::Cancelled, self.now),
            _ => job.advance(part, None, self.now),
        }
        self.save_bulk_job(&job).map(|()| BulkStep::Finished)
    }

    /// `seen` is the webhook as it was when the chunk was found and filtered.
    fn reopen_chunk(
        &mut self,
        seen: &Webhook,
        chunk: Chunk,
        verdicts: Verdicts,
    ) -> Result<BulkStep> {
        let Some((mut job, part)) = running_part(self.db, chunk.job, seen.seq)? else {
            return Ok(BulkStep::Finished);
        };
        let is_unchanged = |it: &&Arc<Webhook>| it.is_enabled() && it.filter == seen.filter;
        let webhook = self.catalog.webhook(seen.seq).filter(is_unchanged);
        let Some(webhook) = webhook.filter(|_| part == chunk.part) else {
            return Ok(BulkStep::Waiting);
        };
        let size = chunk.seqs.len();
        job.reopened += match part.stage {
            Stage::Deliveries(_) => self.reopen(&job, webhook, chunk.seqs, &verdicts)?,
            Stage::Missed(_) => self.deliver_missed(webhook, chunk.seqs, verdicts)?,
        } as u64;
        job.advance(part, chunk.next, self.now);
        self.save_bulk_job(&job).map(|()| BulkStep::Advanced(size))
    }

    fn reopen(
        &mut self,
        job: &Bulk,
        webhook: &Webhook,
        seqs: Vec<i64>,
        verdicts: &Verdicts,
    ) -> Result<usize> {
        let is_wanted = |it: &Delivery| {
            let verdict = verdicts.get(&it.event);
            verdict.is_some_and(|(name, it)| webhook.events.matches(name) && *it == Ok(true))
        };
        let mut deliveries = delivery::select(self.db, "seq IN rarray(?1)", &[Value::List(seqs)])?;
        deliveries.retain(|it| job.covers(it) && (!it.needs_filtering() || is_wanted(it)));
        // A delivery that now passes the filter is as good as new. That includes the format of its
        // body, which the stand-in for a damaged webhook could not know.
        let filtered =
            deliveries.iter().filter(|it| it.needs_filtering() && it.progress.attempt_count == 0);
        let cleared = filtered.map(|it| values![it.seq, webhook.policy.body, None::<&Line>]);
        self.db.update("deliveries", "body, filter_error", cleared)?;
        deliveries.iter_mut().for_each(|it| it.progress.reopen(&webhook.policy, self.now));
        if webhook.policy.ordering == Ordering::Object {
            let sql = "SELECT seq, object_id FROM events WHERE seq IN rarray(?1)";
            let events = Value::list(deliveries.iter().map(|it| it.event.0));
            let objects = self.db.all(sql, &[events], |row| Ok((row.take()?, row.maybe()?)))?;
            let mut objects = BTreeMap::<EventSeq, Option<Line>>::from_iter(objects);
            for delivery in &mut deliveries {
                delivery.progress.order_key = objects.remove(&delivery.event).flatten();
            }
        }
        order::join(self, &mut deliveries)?;
        delivery::save_progress(self.db, deliveries.iter())?;
        self.touch(webhook.seq).map(|()| deliveries.len())
    }

    fn deliver_missed(
        &mut self,
        webhook: &Webhook,
        events: Vec<i64>,
        mut verdicts: Verdicts,
    ) -> Result<usize> {
        // A resend since the reader looked has taken the event's skip away.
        let sql = "DELETE FROM skips WHERE event IN rarray(?1) AND webhook = ?2 RETURNING event";
        let missed =
            self.db.column(sql, &[Value::List(events), Value::Int(Some(webhook.seq.0))])?;
        let route = |event: EventSeq| {
            let route = match verdicts.remove(&event).map_or(Ok(true), |it| it.1) {
                Ok(true) => Route::Deliver,
                Ok(false) => Route::Skip(Skip::Filtered),
                Err(reason) => Route::FilterError(reason),
            };
            (event, Routes::only(webhook.seq, route))
        };
        self.fan_out_stored(missed.into_iter().map(route).collect(), true)
    }
}
