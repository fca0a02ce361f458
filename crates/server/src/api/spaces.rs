use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    id::SpaceId,
    query::{Page, Paging},
    space::{Space, SpaceFields},
};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyLimit, ById, Listing, NoFilter},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_space, list_spaces))
        .routes(routes!(get_space, update_space))
}

impl BodyLimit for SpaceFields {}

/// Create a space
#[utoipa::path(post, path = "/api/v1/spaces", tag = "spaces", request_body = SpaceFields,
    responses((status = CREATED, body = Space)))]
async fn create_space(
    State(engine): Service,
    Auth(caller): Auth,
    Body(fields, _): Body<SpaceFields>,
) -> Result<(StatusCode, Json<Space>)> {
    Ok((StatusCode::CREATED, Json(engine.create_space(&caller, fields).await?)))
}

/// List spaces
#[utoipa::path(get, path = "/api/v1/spaces", tag = "spaces", params(Paging),
    responses((status = OK, body = Page<Space>)))]
async fn list_spaces(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(NoFilter {}, paging): Listing<NoFilter>,
) -> Result<Json<Page<Space>>> {
    Ok(Json(engine.spaces(&caller, paging)?))
}

/// Get a space
#[utoipa::path(get, path = "/api/v1/spaces/{id}", tag = "spaces", params(("id" = String, Path)),
    responses((status = OK, body = Space)))]
async fn get_space(State(engine): Service, ById(caller, id): ById<SpaceId>) -> Result<Json<Space>> {
    Ok(Json(engine.space(&caller, &id)?))
}

/// Change a space
#[utoipa::path(patch, path = "/api/v1/spaces/{id}", tag = "spaces", params(("id" = String, Path)),
    request_body = SpaceFields, responses((status = OK, body = Space)))]
async fn update_space(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
    Body(fields, _): Body<SpaceFields>,
) -> Result<Json<Space>> {
    Ok(Json(engine.update_space(&caller, id, fields).await?))
}
