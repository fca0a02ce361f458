//! Stored bulk jobs. A chunk is found by a reader, and reopened by the writer only if the job is
//! still where the reader saw it, so a crash or a second node repeats nothing.

use std::time::Duration;

use surehook_core::{
    bulk::{Bulk, BulkKind, BulkState, Pace, Part, Stage},
    id::{BulkId, SpaceSeq, WebhookSeq},
    query::{Page, Paging},
    time::Timestamp,
    webhook::Skip,
};

use crate::{
    Filter, Result, Store, Transaction, delivery,
    head::{Head, next},
    history::{
        History, deliveries,
        search::{Direction, Search},
    },
    now,
    sql::{Db, Row, Value, values},
    transaction::to_document,
};

/// The next deliveries or missed events of a part.
#[derive(Debug)]
pub struct Chunk {
    part: Part,
    seqs: Vec<i64>,
    next: Option<Stage>,
}

const DISABLED_PATIENCE: Duration = Duration::from_hours(24);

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

fn search<'a>(db: &mut Db, filter: &'a Filter, webhook: WebhookSeq) -> Result<Search<'a>> {
    let mut search = deliveries::search(db, filter)?;
    search.and("webhook = ?", Some(webhook));
    search.and_always("bytes > 0");
    if filter.state.is_none() {
        search.and_always("state <> 'success' AND state IN ('failed', 'scheduled')");
        search.and_always(delivery::NOT_CANCELLED);
    }
    Ok(search)
}

/// Sets what the job covers: everything that matches now.
fn survey(db: &mut Db, mut job: Bulk) -> Result<Bulk> {
    let (head, filter) = (Head::read(db)?, filter_of(&job));
    (job.last_delivery, job.last_event) = (head.last_delivery, head.last_event);
    for part in std::mem::take(&mut job.parts) {
        let webhook = WebhookSeq(part.webhook);
        let mut count = search(db, &filter, webhook)?.count(db, 0..job.last_delivery + 1)?;
        if job.kind == BulkKind::Recover {
            let params = missed_params(&job, webhook, first_missed(db, &job)?);
            count += db
                .one(&format!("SELECT count(*) {MISSED}"), &params, |row| row.take::<i64>())?
                as u64;
        }
        job.count += count;
        job.parts.extend((count > 0).then_some(part));
    }
    Ok(job)
}

/// `None` while the webhook still has enough to do.
fn next_chunk(db: &mut Db, job: &Bulk, part: Part, pace: Pace) -> Result<Option<Chunk>> {
    let Pace { chunk: size, low_water } = pace;
    let webhook = WebhookSeq(part.webhook);
    let sql = "SELECT seq FROM deliveries WHERE webhook = ?1 AND due_at <= ?2
               ORDER BY due_at LIMIT 1 OFFSET ?3";
    if !db.column::<i64>(sql, &values![webhook, now(), low_water - 1])?.is_empty() {
        return Ok(None);
    }
    let filter = filter_of(job);
    let seqs = match part.stage {
        Stage::Deliveries(after) => {
            let range = after + 1..job.last_delivery + 1;
            search(db, &filter, webhook)?.run(db, range, Direction::OldestFirst, size)?
        }
        Stage::Missed(after) => {
            let sql = format!("SELECT event {MISSED} ORDER BY event LIMIT {size}");
            db.column(&sql, &missed_params(job, webhook, after))?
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
    Ok(Some(Chunk { part, seqs, next }))
}

fn select(db: &mut Db, clause: &str, params: &[Value]) -> Result<Vec<Bulk>> {
    let read = |row: &mut Row| Ok(Bulk { seq: row.take()?, space: row.take()?, ..row.json()? });
    db.all(&format!("SELECT seq, space, document FROM bulk_jobs WHERE {clause}"), params, read)
}

impl Store {
    /// Counts what a new job would cover, and stores nothing.
    pub async fn survey(&self, job: Bulk) -> Result<Bulk> {
        self.readers.read(|db| survey(db, job)).await
    }

    pub async fn bulk_job(&self, id: BulkId) -> Result<Option<Bulk>> {
        self.readers.read(move |db| Ok(select(db, "id = ?1", &values![&id])?.pop())).await
    }

    pub async fn bulk_jobs(&self, space: Option<SpaceSeq>, paging: Paging) -> Result<Page<Bulk>> {
        let read = move |db: &mut Db| {
            let in_space = if space.is_some() { "space = ?1" } else { "?1 IS NULL" };
            let clause = format!("{in_space} AND seq < ?2 ORDER BY seq DESC LIMIT ?3");
            let jobs = select(db, &clause, &values![space, paging.before(), paging.limit() + 1])?;
            Ok(Page::of(jobs.into_iter().map(|job| (job.seq, job)), paging))
        };
        self.readers.read(read).await
    }

    pub async fn running_bulk_jobs(&self) -> Result<Vec<Bulk>> {
        self.duty_reader.read(|db| select(db, "ended_at IS NULL", &[])).await
    }

    /// Takes a step with this part of the job if it is time to, and returns the size of its chunk.
    /// `last` is as for [`Pace::of`].
    pub async fn advance_bulk_job(
        &self,
        job: &Bulk,
        part: Part,
        last: Option<(usize, Duration)>,
    ) -> Result<Option<usize>> {
        let webhook = self.catalog().webhook(WebhookSeq(part.webhook)).cloned();
        let chunk = match webhook {
            Some(webhook) if webhook.is_enabled() => {
                let (job, pace) = (job.clone(), Pace::of(&webhook, last));
                self.duty_reader.read(move |db| next_chunk(db, &job, part, pace)).await?
            }
            Some(_) => return self.cancel_if_abandoned(job).await.map(|()| None),
            None => Some(Chunk { part, seqs: Vec::new(), next: None }),
        };
        let Some(chunk) = chunk else { return Ok(None) };
        let (id, size) = (job.id, chunk.seqs.len());
        self.change(move |tx| tx.reopen_chunk(id, chunk)).await.map(|()| Some(size))
    }

    /// A job that waited for ever would keep its space's events from retention for ever.
    async fn cancel_if_abandoned(&self, job: &Bulk) -> Result<()> {
        let is_long_disabled = |part: &Part| {
            let (catalog, webhook) = (self.catalog(), WebhookSeq(part.webhook));
            catalog
                .webhook(webhook)
                .is_some_and(|it| !it.is_enabled() && now() > it.updated_at + DISABLED_PATIENCE)
        };
        if !job.parts.iter().all(is_long_disabled) {
            return Ok(());
        }
        let id = job.id;
        let cancel = move |tx: &mut Transaction| {
            let Some(mut job) = tx.bulk_job(id)? else { return Ok(()) };
            job.end(BulkState::Cancelled, tx.now);
            tx.save_bulk_job(&mut job)
        };
        self.change(cancel).await
    }
}

impl Transaction<'_> {
    pub fn bulk_job(&mut self, id: BulkId) -> Result<Option<Bulk>> {
        Ok(select(self.db, "id = ?1", &values![&id])?.pop())
    }

    pub fn save_bulk_job(&mut self, job: &mut Bulk) -> Result<()> {
        if job.seq == 0 {
            job.seq = next(&mut self.head.last_other);
        }
        self.db.execute(
            "INSERT INTO bulk_jobs (seq, id, space, ended_at, document, last_event)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (seq) DO UPDATE SET ended_at = ?4, document = ?5",
            &values![job.seq, &job.id, job.space, job.ended_at, to_document(job)?, job.last_event],
        )
    }

    fn reopen_chunk(&mut self, id: BulkId, Chunk { part, seqs, next }: Chunk) -> Result<()> {
        let is_current = |job: &Bulk| job.state == BulkState::Running && job.parts.contains(&part);
        let Some(mut job) = self.bulk_job(id)?.filter(is_current) else { return Ok(()) };
        let webhook = self.catalog.webhook(WebhookSeq(part.webhook));
        job.reopened += match (webhook, part.stage) {
            (None, _) => 0,
            (Some(webhook), _) if !webhook.is_enabled() => return Ok(()),
            (Some(webhook), Stage::Missed(_)) => self.deliver_late(webhook, seqs)?,
            (Some(webhook), Stage::Deliveries(_)) => {
                let mut deliveries =
                    delivery::select(self.db, "seq IN rarray(?1)", &[Value::List(seqs)])?;
                deliveries.retain(|it| job.covers(it));
                deliveries.iter_mut().for_each(|it| it.progress.reopen(&webhook.policy, self.now));
                delivery::save_progress(self.db, deliveries.iter())?;
                self.touch(webhook.seq)?;
                deliveries.len()
            }
        } as u64;
        job.advance(part, webhook.and(next), self.now);
        self.save_bulk_job(&mut job)
    }
}
