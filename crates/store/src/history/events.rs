//! Finding and loading events.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::value::RawValue;
use surehook_core::{
    event::{Data, Event, EventName, EventObject},
    id::{DeliveryId, EventId, EventSeq, EventUuid, SpaceId, SpaceSeq, WebhookSeq},
    query::{Cursor, Feed, Page, Paging},
    scheduler::Job,
    text::Line,
    webhook::Skip,
};

use super::{
    Filter, History,
    search::{Direction, Search},
};
use crate::{
    Error, Result,
    event_key::EventKey,
    head::Head,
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
    /// Webhooks with a higher sequence number were created after it.
    pub catalog_version: i64,
    pub is_erased: bool,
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
        "SELECT e.seq, s.id, e.version, e.bytes, {SUMMARY_COLUMNS},
                e.object_type, e.api_version, e.created_at, e.data
         FROM events e JOIN spaces s ON s.seq = e.space AND s.document IS NOT NULL
         WHERE e.seq IN rarray(?1)"
    );
    let mut records = db.all(&sql, &[Value::List(seqs)], |row| {
        let (seq, space, catalog_version) = (row.take()?, row.take()?, row.take()?);
        let is_erased = row.take::<u32>()? == 0;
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
        Ok(EventRecord { seq, space, catalog_version, is_erased, event })
    })?;
    records.sort_unstable_by_key(|record| std::cmp::Reverse(record.seq));
    Ok(records)
}

pub fn of_jobs(db: &mut Db, jobs: &[Job]) -> Result<HashMap<DeliveryId, Arc<Event>>> {
    let sql = "SELECT id, event FROM deliveries WHERE seq IN rarray(?1) AND bytes > 0";
    let seqs = Value::list(jobs.iter().map(|job| job.delivery.0));
    let wanted: Vec<(DeliveryId, i64)> =
        db.all(sql, &[seqs], |row| Ok((row.take()?, row.take()?)))?;
    let events =
        load(db, wanted.iter().map(|it| it.1).collect())?.into_iter().filter(|it| !it.is_erased);
    let events: HashMap<_, _> = events.map(|it| (it.seq.0, Arc::new(it.event))).collect();
    Ok(wanted.into_iter().filter_map(|(id, seq)| Some((id, events.get(&seq)?.clone()))).collect())
}

/// Keeps as many from the front as fit in a page, and returns whether any were dropped.
pub fn cut_to_page(db: &mut Db, seqs: &mut Vec<i64>) -> Result<bool> {
    let sql = "SELECT seq, bytes FROM events WHERE seq IN rarray(?1)";
    let sizes = db.all(sql, &[Value::List(seqs.clone())], |row| Ok((row.take()?, row.take()?)))?;
    let (sizes, count, mut total) = (HashMap::<i64, usize>::from_iter(sizes), seqs.len(), 0);
    seqs.retain(|seq| {
        let fits = total < PAGE_BYTES;
        total += sizes.get(seq).unwrap_or(&0);
        fits
    });
    Ok(seqs.len() < count)
}

pub fn list(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Page<EventRecord>> {
    let Page { items: mut seqs, mut next_cursor } = search(db, filter)?.page(db, paging)?;
    if cut_to_page(db, &mut seqs)? {
        next_cursor = seqs.last().copied().map(Cursor::at);
    }
    Ok(Page { items: load(db, seqs)?, next_cursor })
}

/// Events after the cursor, oldest first, or `None` if the cursor cannot be carried on from.
///
/// Numbers are handed out in commit order, so everything up to the head is visible and nothing
/// can appear behind the cursor later.
pub fn feed(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Option<Feed<EventRecord>>> {
    let after = paging.cursor.map_or(0, |cursor| cursor.seq);
    let last = Head::read(db)?.last_event;
    if after > last {
        return Ok(None);
    }
    let mut seqs =
        search(db, filter)?.run(db, after + 1..last + 1, Direction::OldestFirst, paging.limit())?;
    let is_full = cut_to_page(db, &mut seqs)? || seqs.len() == paging.limit();
    let seq = seqs.last().copied().filter(|_| is_full).unwrap_or(last);
    let events = load(db, seqs)?.into_iter().rev().collect();
    // Checked last, so that a purge during the reads cannot leave a silent gap.
    let sql = "SELECT purged, purges FROM spaces WHERE seq = ?1";
    let (purged, purges): (i64, i64) =
        db.one(sql, &values![filter.space], |row| Ok((row.take()?, row.take()?)))?;
    let has_gap = paging.cursor.is_some_and(|it| purged > it.seq && it.purges != Some(purges));
    let next_cursor = Cursor { seq, purges: (purged > seq).then_some(purges) };
    Ok((!has_gap).then_some(Feed { items: events, next_cursor }))
}

/// The recorded reasons why an event got no delivery at a webhook.
pub fn skips(db: &mut Db, event: EventSeq) -> Result<Vec<(WebhookSeq, Skip)>> {
    let sql = "SELECT webhook, reason FROM skips WHERE event = ?1";
    db.all(sql, &values![event], |row| Ok((row.take()?, row.take()?)))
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
        let sql = "SELECT seq FROM events WHERE seq = ?1 AND space = coalesce(?2, space)";
        let seq = History::Events.find(db, &uuid.0)?;
        found.extend(db.column::<EventSeq>(sql, &values![seq, space])?);
    }
    Ok(found)
}

pub(super) fn of_object(db: &mut Db, id: &Line, space: Option<SpaceSeq>) -> Result<Vec<EventSeq>> {
    let filter = Filter { space, object_id: Some(id.clone()), ..Filter::default() };
    Ok(search(db, &filter)?
        .run(db, 0..i64::MAX, Direction::OldestFirst, i32::MAX as usize)?
        .into_iter()
        .map(EventSeq)
        .collect())
}
