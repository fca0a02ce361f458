use axum::{Json, extract::State};
use surehook_core::{
    id::AttemptId,
    query::{Page, Paging},
};
use surehook_engine::{AttemptQuery, AttemptView};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, ById, Listing},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_attempts)).routes(routes!(get_attempt))
}

/// List attempts
#[utoipa::path(get, path = "/api/v1/webhook-logs", tag = "log", params(AttemptQuery, Paging),
    responses((status = OK, body = Page<AttemptView>)))]
async fn list_attempts(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<AttemptQuery>,
) -> Result<Json<Page<AttemptView>>> {
    Ok(Json(engine.attempts(&caller, query, paging).await?))
}

/// Get an attempt, with its payload and headers
#[utoipa::path(get, path = "/api/v1/webhook-logs/{id}", tag = "log", params(("id" = String, Path)),
    responses((status = OK, body = AttemptView)))]
async fn get_attempt(
    State(engine): Service,
    ById(caller, id): ById<AttemptId>,
) -> Result<Json<AttemptView>> {
    Ok(Json(engine.logged_attempt(&caller, id).await?))
}
