//! Stored bulk jobs: replays and recovers.

mod selection;
mod step;

use std::collections::BTreeSet;

use surehook_core::{
    bulk::{Bulk, Part},
    fair_share::{Exhausted, Owner},
    id::{BulkId, SpaceSeq, WebhookSeq},
    policy::Ordering,
    query::{Page, Paging},
};

pub use self::step::BulkStep;
use crate::{
    Result, Store, Transaction,
    document::{self, to_document},
    head::next,
    sql::{Db, Row, Value, values},
};

const MOST_RUNNING_IN_A_SPACE: usize = 1000;

fn select(db: &mut Db, clause: &str, params: &[Value]) -> Result<Vec<Bulk>> {
    let read = |row: &mut Row| {
        let (seq, space, document): (_, _, Vec<u8>) = (row.take()?, row.take()?, row.take()?);
        Ok(document::read("bulk_jobs", seq, &document).map(|job| Bulk { seq, space, ..job }))
    };
    let sql = format!("SELECT seq, space, document FROM bulk_jobs WHERE {clause}");
    Ok(db.all(&sql, params, read)?.into_iter().flatten().collect())
}

impl Store {
    /// Counts what a new job would cover, and stores nothing.
    pub async fn survey(&self, job: Bulk) -> Result<Bulk> {
        self.readers.read_for(job.space, |db| selection::survey(db, job)).await
    }

    pub async fn bulk_job(&self, owner: Owner, id: BulkId) -> Result<Option<Bulk>> {
        self.readers
            .read_for(owner, move |db| Ok(select(db, "id = ?1", &values![&id])?.pop()))
            .await
    }

    pub async fn bulk_jobs(&self, space: Option<SpaceSeq>, paging: Paging) -> Result<Page<Bulk>> {
        let read = move |db: &mut Db| {
            let in_space = if space.is_some() { "space = ?1" } else { "?1 IS NULL" };
            let clause = format!("{in_space} AND seq < ?2 ORDER BY seq DESC LIMIT ?3");
            let jobs = select(db, &clause, &values![space, paging.before(), paging.limit() + 1])?;
            Ok(Page::of(jobs.into_iter().map(|job| (job.seq, job)), paging))
        };
        self.readers.read_for(space, read).await
    }

    /// The number and the space of each.
    pub async fn running_bulk_jobs(&self) -> Result<Vec<(i64, SpaceSeq)>> {
        let sql = "SELECT seq, space FROM bulk_jobs WHERE ended_at IS NULL";
        self.duty_reader.read(|db| db.all(sql, &[], |row| Ok((row.take()?, row.take()?)))).await
    }

    /// Oldest first. A job whose row is damaged is ended, or it would hold its webhooks for ever.
    pub async fn load_bulk_jobs(&self, mut seqs: BTreeSet<i64>) -> Result<Vec<Bulk>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let params = [Value::list(seqs.iter().copied())];
        let read = move |db: &mut Db| select(db, "seq IN rarray(?1) ORDER BY seq", &params);
        let jobs = self.duty_reader.read(read).await?;
        jobs.iter().for_each(|job| _ = seqs.remove(&job.seq));
        for damaged in seqs {
            let end = move |tx: &mut Transaction| {
                tx.db.update("bulk_jobs", "ended_at", [values![damaged, tx.now]])?;
                tx.release_holds(damaged, &[])
            };
            self.transact(Owner::Server, end).await?;
        }
        Ok(jobs)
    }
}

impl Transaction<'_> {
    pub fn bulk_job(&mut self, id: BulkId) -> Result<Option<Bulk>> {
        Ok(select(self.db, "id = ?1", &values![&id])?.pop())
    }

    /// Has the job cover everything up to this commit.
    pub fn extend_to_now(&self, job: &mut Bulk) {
        (job.last_delivery, job.last_event) = (self.head.last_delivery, self.head.last_event);
    }

    /// Sending to its ordered webhooks waits from now until it has reopened all their deliveries.
    /// A newer event could otherwise overtake one that the job has not reached.
    pub fn add_bulk_job(&mut self, job: &mut Bulk) -> Result<()> {
        let sql = "SELECT count(*) FROM bulk_jobs WHERE ended_at IS NULL AND space = ?1";
        if self.db.one(sql, &values![job.space], |row| row.take::<usize>())?
            >= MOST_RUNNING_IN_A_SPACE
        {
            return Err(Exhausted::OwnShare("running bulk jobs").into());
        }
        job.seq = next(&mut self.head.last_other);
        let row =
            values![job.seq, &job.id, job.space, job.ended_at, to_document(job)?, job.last_event];
        self.db.insert("bulk_jobs", "seq, id, space, ended_at, document, last_event", [row])?;
        let webhooks = job.parts.iter().filter_map(|part| self.catalog.webhook(part.webhook));
        for webhook in webhooks.filter(|it| it.policy.ordering == Ordering::Object) {
            self.db.insert("bulk_holds", "webhook, job", [values![webhook.seq, job.seq]])?;
            self.touch(webhook.seq)?;
        }
        Ok(())
    }

    pub fn save_bulk_job(&mut self, job: &Bulk) -> Result<()> {
        let row = values![job.seq, job.ended_at, to_document(job)?];
        self.db.update("bulk_jobs", "ended_at, document", [row])?;
        self.release_holds(job.seq, &job.parts)
    }

    fn release_holds(&mut self, job: i64, unfinished: &[Part]) -> Result<()> {
        let sql = "DELETE FROM bulk_holds WHERE job = ?1 AND NOT (webhook IN rarray(?2))
                   RETURNING webhook";
        let params = [Value::Int(Some(job)), Value::list(unfinished.iter().map(|it| it.webhook.0))];
        self.db.column::<WebhookSeq>(sql, &params)?.into_iter().try_for_each(|it| self.touch(it))
    }
}
