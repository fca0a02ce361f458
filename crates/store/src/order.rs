//! Ordered delivery. The order lives on disk: of an object's open deliveries to one webhook only
//! that of the oldest event has a due time, so a long line behind it costs the scheduler nothing.

use std::collections::{BTreeMap, BTreeSet};

use surehook_core::{delivery::Delivery, id::WebhookSeq, text::Line, time::Timestamp};

use crate::{
    Result, Transaction,
    delivery::{self, COLUMNS},
    sql::{Column, Db, Value},
};

type OrderKey = (WebhookSeq, Line);

fn key_of(delivery: &Delivery) -> Option<OrderKey> {
    Some((delivery.webhook, delivery.progress.order_key.clone()?))
}

/// The first open delivery of each key that has one.
fn heads(db: &mut Db, keys: &BTreeSet<OrderKey>) -> Result<Vec<Delivery>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM deliveries WHERE seq IN (
             SELECT (SELECT seq FROM deliveries
                     WHERE webhook = ?1 AND order_key = value AND due_at IS NOT NULL
                     ORDER BY event LIMIT 1)
             FROM rarray(?2) AS value
         )"
    );
    // One statement for each webhook, as PostgreSQL plans each anew while every space waits.
    let mut by_webhook = BTreeMap::<_, Vec<_>>::new();
    keys.iter()
        .for_each(|(webhook, key)| by_webhook.entry(*webhook).or_default().push(key.as_str()));
    let params = by_webhook.into_iter().map(|(it, keys)| [it.into_value(), Value::TextList(keys)]);
    Ok(db.all_for_each(&sql, params, delivery::read)?.into_iter().flatten().collect())
}

/// Gives new or reopened deliveries their places, before the caller stores them. Each waits behind
/// any of an earlier event, and one of a later event that was at the head now waits too.
pub fn join(tx: &mut Transaction, deliveries: &mut [Delivery]) -> Result<()> {
    let mut heads = heads(tx.db, &deliveries.iter().filter_map(key_of).collect())?;
    let mut first_events = BTreeMap::new();
    for (key, event) in deliveries.iter().chain(&heads).flat_map(|it| Some((key_of(it)?, it.event)))
    {
        let first = first_events.entry(key).or_insert(event);
        *first = event.min(*first);
    }
    let is_behind = |it: &Delivery| key_of(it).is_some_and(|key| first_events[&key] < it.event);
    heads.retain(is_behind);
    deliveries
        .iter_mut()
        .chain(&mut heads)
        .filter(|it| is_behind(it))
        .for_each(|it| it.progress.block());
    delivery::save_progress(tx.db, heads.iter())?;
    tx.touch_webhooks_of(&heads)
}

/// Makes due, and returns, whatever was waiting for those of `changed` that have ended.
pub fn promote<'a>(
    db: &mut Db,
    changed: impl Iterator<Item = &'a Delivery>,
    now: Timestamp,
) -> Result<Vec<Delivery>> {
    let keys = changed.filter(|it| !it.progress.is_open()).filter_map(key_of).collect();
    let mut next = heads(db, &keys)?;
    next.retain(|it| it.progress.is_blocked());
    next.iter_mut().for_each(|it| it.progress.unblock(now));
    delivery::save_progress(db, next.iter())?;
    Ok(next)
}
