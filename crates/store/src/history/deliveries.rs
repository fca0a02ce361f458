//! Finding and loading deliveries.

use surehook_core::{
    delivery::{Delivery, DeliveryState},
    id::{DeliveryId, EventSeq, SpaceId, WebhookId},
    query::{Page, Paging},
};

use super::{
    Filter, History,
    events::{EventSummary, SUMMARY_COLUMNS},
    search::Search,
};
use crate::{
    Error, Result,
    delivery::{self, COLUMNS},
    sql::{Db, Value, values},
};

#[derive(Debug)]
pub struct DeliveryRecord {
    pub delivery: Delivery,
    pub space: SpaceId,
    pub webhook: WebhookId,
    pub event: EventSummary,
}

fn load(db: &mut Db, condition: &str, params: &[Value]) -> Result<Vec<DeliveryRecord>> {
    let sql = format!(
        "SELECT d.*, s.id, w.id, {SUMMARY_COLUMNS}
         FROM (SELECT {COLUMNS} FROM deliveries WHERE {condition}) d
         JOIN spaces s ON s.seq = d.space AND s.document IS NOT NULL
         JOIN webhooks w ON w.seq = d.webhook
         JOIN events e ON e.seq = d.event
         ORDER BY d.seq DESC"
    );
    db.all(&sql, params, |row| {
        Ok(DeliveryRecord {
            delivery: delivery::read(row)?,
            space: row.take()?,
            webhook: row.take()?,
            event: EventSummary::read(row)?
                .ok_or_else(|| Error::fault("a delivery has no event"))?,
        })
    })
}

pub fn get(db: &mut Db, id: &DeliveryId) -> Result<Option<DeliveryRecord>> {
    let seq = History::Deliveries.find(db, &id.0)?;
    Ok(load(db, "seq = ?1", &values![seq])?.pop())
}

pub fn of_event(db: &mut Db, event: EventSeq) -> Result<Vec<DeliveryRecord>> {
    load(db, "event = ?1", &values![event])
}

pub fn list(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Page<DeliveryRecord>> {
    let Page { items, next_cursor } = search(db, filter)?.page(db, paging)?;
    Ok(Page { items: load(db, "seq IN rarray(?1)", &[Value::List(items)])?, next_cursor })
}

pub fn search<'a>(db: &mut Db, filter: &'a Filter) -> Result<Search<'a>> {
    let mut search = Search::new(db, History::Deliveries, filter)?;
    search.narrow_to_events(db, "event IN rarray(?)")?;
    search.and("state = ?", filter.state);
    if filter.state.is_some_and(|state| state != DeliveryState::Success) {
        search.and_always("state <> 'success'");
    }
    Ok(search)
}
