use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    access::Permission,
    id::SpaceId,
    query::{Page, Paging},
    space::SpaceFields,
};
use surehook_engine::{NewPortalLink, PortalLink, SpaceView};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, NoFilter},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_space, list_spaces))
        .routes(routes!(get_space, update_space, delete_space))
        .routes(routes!(create_portal_link, revoke_portal_links))
}

impl BodyRules for SpaceFields {
    const NEEDS: Permission = Permission::Administer;
}

impl BodyRules for NewPortalLink {
    const NEEDS: Permission = Permission::Manage;
}

/// Create a space
#[utoipa::path(post, path = "/api/v1/spaces", tag = "spaces", request_body = SpaceFields,
    responses((status = CREATED, body = SpaceView)))]
async fn create_space(
    State(engine): Service,
    Auth(caller): Auth,
    Body(fields, _): Body<SpaceFields>,
) -> Result<(StatusCode, Json<SpaceView>)> {
    Ok((StatusCode::CREATED, Json(engine.create_space(&caller, fields).await?)))
}

/// List spaces
#[utoipa::path(get, path = "/api/v1/spaces", tag = "spaces", params(Paging),
    responses((status = OK, body = Page<SpaceView>)))]
async fn list_spaces(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(NoFilter {}, paging): Listing<NoFilter>,
) -> Result<Json<Page<SpaceView>>> {
    Ok(Json(engine.spaces(&caller, paging)?))
}

/// Get a space
#[utoipa::path(get, path = "/api/v1/spaces/{id}", tag = "spaces", params(("id" = String, Path)),
    responses((status = OK, body = SpaceView)))]
async fn get_space(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
) -> Result<Json<SpaceView>> {
    Ok(Json(engine.space(&caller, &id)?))
}

/// Change a space
#[utoipa::path(patch, path = "/api/v1/spaces/{id}", tag = "spaces", params(("id" = String, Path)),
    request_body = SpaceFields, responses((status = OK, body = SpaceView)))]
async fn update_space(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
    Body(fields, _): Body<SpaceFields>,
) -> Result<Json<SpaceView>> {
    Ok(Json(engine.update_space(&caller, id, fields).await?))
}

/// Delete a space, with all its data
#[utoipa::path(delete, path = "/api/v1/spaces/{id}", tag = "spaces", params(("id" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn delete_space(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
) -> Result<StatusCode> {
    engine.delete_space(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Create a portal link
///
/// A short-lived link that signs a customer in to their own space's dashboard.
#[utoipa::path(post, path = "/api/v1/spaces/{id}/portal-link", tag = "spaces",
    params(("id" = String, Path)), request_body = Option<NewPortalLink>,
    responses((status = CREATED, body = PortalLink)))]
async fn create_portal_link(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
    Body(new, _): Body<NewPortalLink>,
) -> Result<(StatusCode, Json<PortalLink>)> {
    Ok((StatusCode::CREATED, Json(engine.create_portal_link(&caller, id, new).await?)))
}

/// Revoke a space's portal links, and sign its users out
#[utoipa::path(delete, path = "/api/v1/spaces/{id}/portal-link", tag = "spaces",
    params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_portal_links(
    State(engine): Service,
    ById(caller, id): ById<SpaceId>,
) -> Result<StatusCode> {
    engine.revoke_portal_links(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
