use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    access::Permission,
    id::KeyId,
    query::{Page, Paging},
};
use surehook_engine::{InSpace, KeyView, NewKey};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, Query, merge},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_key, list_keys)).routes(routes!(get_key, revoke_key))
}

impl BodyRules for NewKey {
    const NEEDS: Permission = Permission::Administer;
}

/// Create an API key
///
/// The reply holds the key, which is never shown again.
#[utoipa::path(post, path = "/api/v1/keys", tag = "keys", params(InSpace), request_body = NewKey,
    responses((status = CREATED, body = KeyView)))]
async fn create_key(
    State(engine): Service,
    Auth(caller): Auth,
    Query(query): Query<InSpace>,
    Body(mut new, _): Body<NewKey>,
) -> Result<(StatusCode, Json<KeyView>)> {
    merge(&mut new.space, &query.space, "space")?;
    Ok((StatusCode::CREATED, Json(engine.create_key(&caller, new).await?)))
}

/// List API keys
#[utoipa::path(get, path = "/api/v1/keys", tag = "keys", params(InSpace, Paging),
    responses((status = OK, body = Page<KeyView>)))]
async fn list_keys(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<InSpace>,
) -> Result<Json<Page<KeyView>>> {
    Ok(Json(engine.keys(&caller, query, paging)?))
}

/// Get an API key
#[utoipa::path(get, path = "/api/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = OK, body = KeyView)))]
async fn get_key(State(engine): Service, ById(caller, id): ById<KeyId>) -> Result<Json<KeyView>> {
    Ok(Json(engine.key(&caller, id)?))
}

/// Revoke an API key
#[utoipa::path(delete, path = "/api/v1/keys/{id}", tag = "keys", params(("id" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn revoke_key(State(engine): Service, ById(caller, id): ById<KeyId>) -> Result<StatusCode> {
    engine.revoke_key(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
