//! Rows of the `deliveries` table.

use surehook_core::{
    attempt::Trigger,
    delivery::{DeliveryState, Progress},
    event::BodyFormat,
    id::{DeliveryId, DeliverySeq, EventSeq, ReplaySeq, SpaceSeq, WebhookSeq},
    scheduler::Job,
    time::Timestamp,
};

use crate::{
    Result,
    sql::{Db, Row, Value, values},
};

macro_rules! progress_columns {
    () => {
        "state, failure_reason, attempt_count, tries, generation, due_at, window_ends_at, \
         ended_at, error_label, status_code"
    };
}

pub const COLUMNS: &str =
    concat!("seq, id, event, space, webhook, body, bytes, created_at, ", progress_columns!());

#[derive(Clone, Debug)]
pub struct Delivery {
    pub seq: DeliverySeq,
    pub id: DeliveryId,
    pub event: EventSeq,
    pub space: SpaceSeq,
    pub webhook: WebhookSeq,
    pub body: BodyFormat,
    pub bytes: u32,
    pub created_at: Timestamp,
    pub progress: Progress,
}

impl Delivery {
    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            seq: row.take()?,
            id: row.take()?,
            event: row.take()?,
            space: row.take()?,
            webhook: row.take()?,
            body: row.take()?,
            bytes: row.take()?,
            created_at: row.take()?,
            progress: Progress {
                state: row.take()?,
                failure_reason: row.maybe()?,
                attempt_count: row.take()?,
                tries: row.take()?,
                generation: row.take()?,
                due_at: row.maybe()?,
                window_ends_at: row.take()?,
                ended_at: row.maybe()?,
                error_label: row.maybe()?,
                status_code: row.maybe()?,
            },
        })
    }

    /// `clause` is what follows `WHERE`.
    pub(crate) fn select(db: &mut Db, clause: &str, params: &[Value]) -> Result<Vec<Self>> {
        db.all(&format!("SELECT {COLUMNS} FROM deliveries WHERE {clause}"), params, Self::read)
    }

    pub(crate) fn insert<'a>(
        db: &mut Db,
        deliveries: impl Iterator<Item = &'a Self>,
    ) -> Result<()> {
        let row = |it: &'a Self| {
            values![
                it.seq,
                &it.id,
                it.event,
                it.space,
                it.webhook,
                it.body,
                it.bytes,
                it.created_at
            ]
            .into_iter()
            .chain(progress_values(&it.progress))
        };
        db.insert("deliveries", COLUMNS, deliveries.map(row))
    }

    pub(crate) fn save_progress<'a>(
        db: &mut Db,
        deliveries: impl Iterator<Item = &'a Self>,
    ) -> Result<()> {
        let row = |it: &Self| values![it.seq].into_iter().chain(progress_values(&it.progress));
        db.update("deliveries", progress_columns!(), deliveries.map(row))
    }

    /// The next automatic attempt, or the one that `replay` asks for.
    pub(crate) fn job(&self, replay: Option<ReplaySeq>) -> Job {
        Job {
            delivery: self.seq,
            replay,
            webhook: self.webhook,
            event: self.event,
            trigger: match (replay, self.progress.state) {
                (Some(_), _) => Trigger::Replay,
                (None, DeliveryState::Pending) => Trigger::First,
                (None, _) => Trigger::Retry,
            },
            body: self.body,
            bytes: self.bytes,
            generation: self.progress.generation,
            window_ends_at: self.progress.window_ends_at,
        }
    }
}

fn progress_values(it: &Progress) -> [Value<'static>; 10] {
    values![
        it.state,
        it.failure_reason,
        it.attempt_count,
        it.tries,
        it.generation,
        it.due_at,
        it.window_ends_at,
        it.ended_at,
        it.error_label,
        it.status_code,
    ]
}
