//! Rows of the `deliveries` table.

use surehook_core::delivery::{Delivery, Progress};

use crate::{
    Result,
    sql::{Db, Row, Value, values},
};

macro_rules! progress_columns {
    () => {
        "state, failure_reason, attempt_count, tries, generation, due_at, window_ends_at, \
         ended_at, error_label, status_code, order_key, was_spared"
    };
}

pub const NOT_CANCELLED: &str = "coalesce(failure_reason, '') <> 'cancelled'";
pub const COLUMNS: &str = concat!(
    "seq, id, event, space, webhook, body, bytes, created_at, filter_error, ",
    progress_columns!()
);

pub fn read(row: &mut Row) -> Result<Delivery> {
    Ok(Delivery {
        seq: row.take()?,
        id: row.take()?,
        event: row.take()?,
        space: row.take()?,
        webhook: row.take()?,
        body: row.take()?,
        bytes: row.take()?,
        created_at: row.take()?,
        filter_error: row.maybe()?,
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
            order_key: row.maybe()?,
            was_spared: row.take()?,
        },
    })
}

/// `clause` is what follows `WHERE`.
pub fn select(db: &mut Db, clause: &str, params: &[Value]) -> Result<Vec<Delivery>> {
    db.all(&format!("SELECT {COLUMNS} FROM deliveries WHERE {clause}"), params, read)
}

pub fn insert<'a>(db: &mut Db, deliveries: impl Iterator<Item = &'a Delivery>) -> Result<()> {
    let row = |it: &'a Delivery| {
        values![
            it.seq,
            &it.id,
            it.event,
            it.space,
            it.webhook,
            it.body,
            it.bytes,
            it.created_at,
            it.filter_error.as_ref()
        ]
        .into_iter()
        .chain(progress_values(&it.progress))
    };
    db.insert("deliveries", COLUMNS, deliveries.map(row))
}

pub fn save_progress<'a>(
    db: &mut Db,
    deliveries: impl Iterator<Item = &'a Delivery>,
) -> Result<()> {
    let row = |it: &'a Delivery| values![it.seq].into_iter().chain(progress_values(&it.progress));
    db.update("deliveries", progress_columns!(), deliveries.map(row))
}

fn progress_values(it: &Progress) -> [Value<'_>; 12] {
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
        it.order_key.as_ref(),
        it.was_spared,
    ]
}
