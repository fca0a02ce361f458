//! Ordered delivery. The order lives on disk: of an object's open deliveries to one webhook only
//! the oldest has a due time, so a long line behind it costs the scheduler nothing.

use std::collections::BTreeSet;

use surehook_core::{delivery::Delivery, id::WebhookSeq, text::Line, time::Timestamp};

use crate::{
    Result,
    delivery::{self, COLUMNS},
    sql::{Db, values},
};

pub type OrderKey<'a> = (WebhookSeq, &'a Line);

/// The oldest open delivery of each key that has one.
pub fn heads(db: &mut Db, keys: &BTreeSet<OrderKey>) -> Result<Vec<Delivery>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM deliveries
         WHERE webhook = ?1 AND order_key = ?2 AND due_at IS NOT NULL ORDER BY seq LIMIT 1"
    );
    let params = keys.iter().map(|(webhook, key)| values![*webhook, *key]);
    Ok(db.all_for_each(&sql, params, delivery::read)?.into_iter().flatten().collect())
}

/// Makes due, and returns, whatever was waiting for those of `changed` that have ended.
pub fn promote<'a>(
    db: &mut Db,
    changed: impl Iterator<Item = &'a Delivery>,
    now: Timestamp,
) -> Result<Vec<Delivery>> {
    let ended = changed.filter(|it| !it.progress.is_open());
    let keys = ended.filter_map(|it| Some((it.webhook, it.progress.order_key.as_ref()?))).collect();
    let mut next = heads(db, &keys)?;
    next.retain(|it| it.progress.is_blocked());
    next.iter_mut().for_each(|it| it.progress.unblock(now));
    delivery::save_progress(db, next.iter())?;
    Ok(next)
}
