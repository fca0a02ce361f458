use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    access::Permission,
    event::EventName,
    event_type::{EventType, EventTypeFields},
    query::{Page, Paging},
};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, NoFilter},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_event_type, list_event_types)).routes(routes!(
        get_event_type,
        update_event_type,
        delete_event_type
    ))
}

impl BodyRules for EventTypeFields {
    const NEEDS: Permission = Permission::Administer;
}

/// Add an event type to the catalogue
///
/// Names that are not in it can be published all the same.
#[utoipa::path(post, path = "/api/v1/event-types", tag = "event_types",
    request_body = EventTypeFields, responses((status = CREATED, body = EventType)))]
async fn create_event_type(
    State(engine): Service,
    Auth(caller): Auth,
    Body(fields, _): Body<EventTypeFields>,
) -> Result<(StatusCode, Json<EventType>)> {
    Ok((StatusCode::CREATED, Json(engine.create_event_type(&caller, fields).await?)))
}

/// List event types
#[utoipa::path(get, path = "/api/v1/event-types", tag = "event_types", params(Paging),
    responses((status = OK, body = Page<EventType>)))]
async fn list_event_types(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(NoFilter {}, paging): Listing<NoFilter>,
) -> Result<Json<Page<Arc<EventType>>>> {
    Ok(Json(engine.event_types(&caller, paging)?))
}

/// Get an event type
#[utoipa::path(get, path = "/api/v1/event-types/{name}", tag = "event_types",
    params(("name" = String, Path)), responses((status = OK, body = EventType)))]
async fn get_event_type(
    State(engine): Service,
    ById(caller, name): ById<EventName>,
) -> Result<Json<Arc<EventType>>> {
    Ok(Json(engine.event_type(&caller, &name)?))
}

/// Change an event type
#[utoipa::path(patch, path = "/api/v1/event-types/{name}", tag = "event_types",
    params(("name" = String, Path)), request_body = EventTypeFields,
    responses((status = OK, body = EventType)))]
async fn update_event_type(
    State(engine): Service,
    ById(caller, name): ById<EventName>,
    Body(fields, _): Body<EventTypeFields>,
) -> Result<Json<EventType>> {
    Ok(Json(engine.update_event_type(&caller, name, fields).await?))
}

/// Delete an event type
#[utoipa::path(delete, path = "/api/v1/event-types/{name}", tag = "event_types",
    params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_event_type(
    State(engine): Service,
    ById(caller, name): ById<EventName>,
) -> Result<StatusCode> {
    engine.delete_event_type(&caller, name).await?;
    Ok(StatusCode::NO_CONTENT)
}
