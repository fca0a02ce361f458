//! Finding and loading events.

use serde_json::value::RawValue;
use surehook_core::{
    event::{Data, Event, EventName, EventObject},
    id::{EventId, EventSeq, EventUuid, SpaceId, SpaceSeq},
    query::{Cursor, Page, Paging},
    text::Line,
};

use super::{Filter, History, search::Search};
use crate::{
    Error, Result,
    event_key::EventKey,
    sql::{Db, Row, Value, values},
};

/// A page of events ends early once its data reaches this size.
const PAGE_BYTES: usize = 8 << 20;

/// The columns of an [`EventSummary`], from `events` joined as `e`.
pub(super) const SUMMARY_COLUMNS: &str = "e.given_id, e.id, e.name, e.object_id";

#[derive(Debug)]
pub struct EventRecord {
    pub seq: EventSeq,
    pub space: SpaceId,
    pub event: Event,
}

/// What deliveries and attempts show of their event.
#[derive(Debug)]
pub struct EventSummary {
    pub id: EventId,
    pub name: EventName,
    pub object_id: Option<Line>,
}

impl EventSummary {
    pub(super) fn read(row: &mut Row) -> Result<Option<Self>> {
        let given_id: Option<EventId> = row.maybe()?;
        let (uuid, name, object_id) = (row.maybe::<EventUuid>()?, row.maybe()?, row.maybe()?);
        Ok(given_id.or(uuid.map(EventId::from)).zip(name).map(|(id, name)| Self {
            id,
            name,
            object_id,
        }))
    }
}

/// Newest first.
pub fn load(db: &mut Db, seqs: Vec<i64>) -> Result<Vec<EventRecord>> {
    let sql = format!(
        "SELECT e.seq, s.id, {SUMMARY_COLUMNS}, e.object_type, e.api_version, e.created_at, e.data
         FROM events e JOIN spaces s ON s.seq = e.space WHERE e.seq IN rarray(?1)"
    );
    let mut records = db.all(&sql, &[Value::List(seqs)], |row| {
        let (seq, space) = (row.take()?, row.take()?);
        let summary = EventSummary::read(row)?.ok_or_else(|| Error::fault("an event has no id"))?;
        let event = Event {
            id: summary.id,
            name: summary.name,
            object: summary.object_id.zip(row.maybe()?).map(|(id, kind)| EventObject { id, kind }),
            api_version: row.take()?,
            created_at: row.take()?,
            data: Data(
                RawValue::from_string(row.maybe_text_bytes()?.unwrap_or_default())
                    .map_err(Error::fault)?,
            ),
        };
        Ok(EventRecord { seq, space, event })
    })?;
    records.sort_unstable_by_key(|record| std::cmp::Reverse(record.seq));
    Ok(records)
}

pub fn list(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Page<EventRecord>> {
    let Page { items: mut seqs, mut next_cursor } = search(db, filter)?.page(db, paging)?;
    let sql = "SELECT bytes FROM events WHERE seq IN rarray(?1) ORDER BY seq DESC";
    let mut total = 0;
    let is_last = |bytes| {
        total += bytes;
        total >= PAGE_BYTES
    };
    let sizes: Vec<usize> = db.column(sql, &[Value::List(seqs.clone())])?;
    if let Some(last) = sizes.into_iter().position(is_last).filter(|last| last + 1 < seqs.len()) {
        seqs.truncate(last + 1);
        next_cursor = Some(Cursor(seqs[last]));
    }
    Ok(Page { items: load(db, seqs)?, next_cursor })
}

fn search<'a>(db: &mut Db, filter: &'a Filter) -> Result<Search<'a>> {
    let mut search = Search::new(db, History::Events, filter)?;
    search.and("lower(name) = lower(?)", filter.name.as_ref());
    search.and("object_id = ?", filter.object_id.as_ref());
    Ok(search)
}

/// Several spaces may each have an event with the same caller's id.
pub fn with_id(db: &mut Db, id: &EventId, space: Option<SpaceSeq>) -> Result<Vec<EventSeq>> {
    let mut found = EventKey::events_with_id(db, id, space)?;
    if let Ok(uuid) = id.as_str().parse::<EventUuid>() {
        let sql = "SELECT seq FROM events WHERE id = ?1 AND space = coalesce(?2, space)";
        found.extend(db.column::<EventSeq>(sql, &values![&uuid, space])?);
    }
    Ok(found)
}

pub(super) fn of_object(db: &mut Db, id: &Line, space: Option<SpaceSeq>) -> Result<Vec<EventSeq>> {
    let filter = Filter { space, object_id: Some(id.clone()), ..Filter::default() };
    Ok(search(db, &filter)?
        .run(db, i64::MAX, i32::MAX as usize)?
        .into_iter()
        .map(EventSeq)
        .collect())
}
