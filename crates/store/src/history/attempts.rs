//! Finding and loading rows of the log.

use surehook_core::{
    attempt::{Attempt, AttemptStatus, Diagnosis, HeaderLines},
    diagnosis::Failure,
    id::{AttemptId, DeliveryId, SpaceId, WebhookId},
    query::{Cursor, Feed, Page, Paging},
};

use super::{
    Filter, History,
    events::{self, EventSummary, SUMMARY_COLUMNS},
    search::{Direction, Search},
};
use crate::{
    Error, Result,
    head::Head,
    sql::{Column, Db, Row, Value, values},
};

#[derive(Debug)]
pub struct AttemptRecord {
    pub attempt: Attempt,
    pub number: u32,
    pub space: SpaceId,
    pub webhook: WebhookId,
    /// A test has no delivery and no event.
    pub delivery: Option<DeliveryId>,
    pub event: Option<EventSummary>,
}

fn load(db: &mut Db, condition: &str, params: &[Value]) -> Result<Vec<AttemptRecord>> {
    let sql = format!(
        "SELECT a.id, a.space, a.webhook, a.trigger, a.sent_at, a.duration_ms, a.url,
                a.request_headers, a.status_code, a.response,
                a.cause, a.detail, a.response_headers, a.timings,
                a.number, s.id, w.id, d.id, {SUMMARY_COLUMNS}
         FROM attempts a
         JOIN spaces s ON s.seq = a.space AND s.document IS NOT NULL
         JOIN webhooks w ON w.seq = a.webhook
         LEFT JOIN deliveries d ON d.seq = a.delivery
         LEFT JOIN events e ON e.seq = d.event
         WHERE {condition} ORDER BY a.seq DESC"
    );
    db.all(&sql, params, |row| {
        let attempt = Attempt {
            id: row.take()?,
            space: row.take()?,
            webhook: row.take()?,
            trigger: row.take()?,
            sent_at: row.take()?,
            duration_ms: row.take()?,
            url: row.take()?,
            request_headers: HeaderLines(row.take()?),
            status_code: row.maybe()?,
            response: row.maybe_text_bytes()?,
            failure: read_diagnosis(row)?,
            certificate_expires_at: None,
            retry_after: Default::default(),
        };
        Ok(AttemptRecord {
            attempt,
            number: row.take()?,
            space: row.take()?,
            webhook: row.take()?,
            delivery: row.maybe()?,
            event: EventSummary::read(row)?,
        })
    })
}

fn read_diagnosis(row: &mut Row) -> Result<Option<Box<Diagnosis>>> {
    let cause = row.maybe()?;
    let mut text = || row.maybe_text_bytes().map(Option::unwrap_or_default);
    let (detail, headers, timings) = (text()?, text()?, text()?);
    let Some(cause) = cause else { return Ok(None) };
    Ok(Some(Box::new(Diagnosis {
        failure: Failure::new(cause, detail),
        response_headers: HeaderLines(headers),
        timings: serde_json::from_str(&timings).map_err(Error::fault)?,
    })))
}

/// An attempt, and the body that it sent.
pub fn get(db: &mut Db, id: &AttemptId) -> Result<Option<(AttemptRecord, Option<String>)>> {
    let seq = History::Attempts.find(db, &id.0)?;
    let Some(record) = load(db, "a.seq = ?1", &values![seq])?.pop() else { return Ok(None) };
    let sql = "SELECT a.test_payload, d.event, d.body
               FROM attempts a LEFT JOIN deliveries d ON d.seq = a.delivery WHERE a.seq = ?1";
    let source = db
        .all(sql, &values![seq], |row| Ok((row.maybe_text_bytes()?, row.maybe()?, row.maybe()?)))?;
    let payload = match source.into_iter().next() {
        Some((_, Some(event), Some(format))) => events::load(db, vec![event])?
            .pop()
            .filter(|it| !it.is_erased)
            .map(|it| it.event.body(format)),
        other => other.and_then(|(test_payload, ..)| test_payload),
    };
    Ok(Some((record, payload)))
}

pub fn list(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Page<AttemptRecord>> {
    let Page { items, next_cursor } = search(db, filter)?.page(db, paging)?;
    Ok(Page { items: load(db, "a.seq IN rarray(?1)", &[Value::List(items)])?, next_cursor })
}

/// Attempts after the cursor, in the order in which they were logged.
pub fn feed(db: &mut Db, filter: &Filter, paging: Paging) -> Result<Feed<AttemptRecord>> {
    let (after, last) = (paging.cursor.map_or(0, |it| it.seq), Head::read(db)?.last_attempt);
    let range = after.min(last) + 1..last + 1;
    let seqs = search(db, filter)?.run(db, range, Direction::OldestFirst, paging.limit())?;
    let next_cursor = Cursor::at(seqs.get(paging.limit() - 1).copied().unwrap_or(last));
    let mut items = load(db, "a.seq IN rarray(?1)", &[Value::List(seqs)])?;
    items.reverse();
    Ok(Feed { items, next_cursor })
}

fn search<'a>(db: &mut Db, filter: &'a Filter) -> Result<Search<'a>> {
    let mut search = Search::new(db, History::Attempts, filter)?;
    search.narrow_to_events(
        db,
        "delivery IN (SELECT seq FROM deliveries WHERE event IN rarray(?))",
    )?;
    if let Some(id) = &filter.delivery {
        search.narrow("delivery = ?", History::Deliveries.find(db, &id.0)?.into_value());
    }
    match filter.status {
        Some(AttemptStatus::Success) => search.and_always("error_label = 'OK'"),
        Some(AttemptStatus::Failed) => search.and_always("error_label <> 'OK'"),
        None => {}
    }
    Ok(search)
}
