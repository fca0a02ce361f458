use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, Serialize};
use surehook_core::{
    access::Permission,
    event::NewEvent,
    id::EventId,
    invalid::{Invalid, require},
    query::{Feed, Page, Paging},
    text::Line,
};
use surehook_engine::{
    Config, EventDetail, EventQuery, EventView, FeedQuery, InSpace, Published, Resend,
};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, Query, QuickAuth, merge},
    problem::{Problem, Result},
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(publish, list_events))
        .routes(routes!(publish_batch))
        .routes(routes!(get_event))
        .routes(routes!(resend_event))
        .routes(routes!(read_feed))
        .routes(routes!(erase_event))
}

/// The engine checks the size of `data` exactly. This leaves room for the fields round it.
pub fn event_limit(config: &Config) -> (usize, String) {
    let limit = config.max_event_bytes;
    (limit + (32 << 10), format!("{limit} bytes for an event"))
}

impl BodyRules for Resend {
    const NEEDS: Permission = Permission::Manage;
}

impl BodyRules for NewEvent {
    const NEEDS: Permission = Permission::Publish;

    fn limit(config: &Config) -> (usize, String) {
        event_limit(config)
    }
}

impl BodyRules for Batch {
    const NEEDS: Permission = Permission::Publish;

    fn limit(_: &Config) -> (usize, String) {
        (16 << 20, "16 MiB for a batch".into())
    }
}

struct IdempotencyKey(Option<Line>);

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let text =
            parts.headers.get("idempotency-key").map(|value| str::from_utf8(value.as_bytes()));
        let key = text.map(|text| text.map_err(|_| "must be UTF-8".to_owned())?.parse());
        Ok(Self(key.transpose().map_err(|why| Invalid::new("Idempotency-Key", why))?))
    }
}

/// Publish an event
///
/// A 202 means that the event and all its deliveries are on disk.
#[utoipa::path(post, path = "/api/v1/events", tag = "events", request_body = NewEvent,
    params(InSpace, ("Idempotency-Key" = Option<String>, Header, nullable = false)),
    responses((status = ACCEPTED, body = Published)))]
async fn publish(
    State(engine): Service,
    QuickAuth(caller): QuickAuth,
    Query(query): Query<InSpace>,
    IdempotencyKey(key): IdempotencyKey,
    Body(mut event, share): Body<NewEvent>,
) -> Result<(StatusCode, Json<Published>)> {
    merge(&mut event.space, &query.space, "space")?;
    merge(&mut event.idempotency_key, &key, "idempotency_key")?;
    // The writer's queue charges the event's space from here on, whichever key has sent it.
    drop(share);
    Ok((StatusCode::ACCEPTED, Json(engine.publish(&caller, event).await?)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    #[schema(min_items = 1, max_items = 1000)]
    events: Vec<NewEvent>,
}

#[derive(Serialize, ToSchema)]
struct PublishedBatch {
    /// In the order of the events.
    items: Vec<Published>,
    /// How many of them were recognised by their key or id, and not stored again.
    repeats: usize,
}

/// Publish up to 1,000 events
///
/// All are stored, or none. The query's `space` applies to events that name none.
#[utoipa::path(post, path = "/api/v1/events/batch", tag = "events", params(InSpace),
    request_body = Batch, responses((status = ACCEPTED, body = PublishedBatch)))]
async fn publish_batch(
    State(engine): Service,
    QuickAuth(caller): QuickAuth,
    Query(query): Query<InSpace>,
    IdempotencyKey(key): IdempotencyKey,
    Body(Batch { mut events }, share): Body<Batch>,
) -> Result<(StatusCode, Json<PublishedBatch>)> {
    require(!events.is_empty(), "events", "must not be empty")?;
    require(events.len() <= 1000, "events", "is over the limit of 1000 events for a batch")?;
    require(
        key.is_none(),
        "Idempotency-Key",
        "does not apply to a batch; give each event an idempotency_key",
    )?;
    for event in events.iter_mut().filter(|event| event.space.is_none()) {
        event.space.clone_from(&query.space);
    }
    drop(share);
    let items = engine.publish_batch(&caller, events).await?;
    let repeats = items.iter().filter(|it| it.is_repeat).count();
    Ok((StatusCode::ACCEPTED, Json(PublishedBatch { items, repeats })))
}

/// List events
///
/// A page ends early once its events' data reaches 8 MiB.
#[utoipa::path(get, path = "/api/v1/events", tag = "events", params(EventQuery, Paging),
    responses((status = OK, body = Page<EventView>)))]
async fn list_events(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<EventQuery>,
) -> Result<Json<Page<EventView>>> {
    Ok(Json(engine.events(&caller, query, paging).await?))
}

/// Follow a space's events
///
/// Oldest first, and none is ever skipped. With `wait`, it answers as soon as there is one.
#[utoipa::path(get, path = "/api/v1/events/feed", tag = "events", params(FeedQuery, Paging),
    responses((status = OK, body = Feed<EventView>)))]
async fn read_feed(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<FeedQuery>,
) -> Result<Json<Feed<EventView>>> {
    Ok(Json(engine.feed(&caller, query, paging).await?))
}

/// Get an event, with its outcome at each webhook
#[utoipa::path(get, path = "/api/v1/events/{id}", tag = "events",
    params(("id" = String, Path), InSpace), responses((status = OK, body = EventDetail)))]
async fn get_event(
    State(engine): Service,
    ById(caller, id): ById<EventId>,
) -> Result<Json<EventDetail>> {
    Ok(Json(engine.event(&caller, id).await?))
}

/// Send an event again
///
/// Replays it to each webhook that had it, or to the one named, which need not have had it.
#[utoipa::path(post, path = "/api/v1/events/{id}/resend", tag = "events",
    params(("id" = String, Path), InSpace), request_body = Option<Resend>,
    responses((status = ACCEPTED, body = Published)))]
async fn resend_event(
    State(engine): Service,
    ById(caller, id): ById<EventId>,
    Body(resend, _): Body<Resend>,
) -> Result<(StatusCode, Json<Published>)> {
    Ok((StatusCode::ACCEPTED, Json(engine.resend(&caller, id, resend).await?)))
}

/// Erase an event's data
///
/// Wipes the payload and receivers' responses, cancels open deliveries, and keeps the rest.
#[utoipa::path(delete, path = "/api/v1/events/{id}/data", tag = "events",
    params(("id" = String, Path), InSpace), responses((status = NO_CONTENT)))]
async fn erase_event(
    State(engine): Service,
    ById(caller, id): ById<EventId>,
) -> Result<StatusCode> {
    engine.erase(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
