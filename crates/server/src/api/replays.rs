use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    access::Permission,
    id::{BulkId, WebhookId},
    query::{Page, Paging},
};
use surehook_engine::{BulkView, InSpace, NewReplay, Recovery};
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, Query, merge},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_replay, list_replays))
        .routes(routes!(get_replay, cancel_replay))
        .routes(routes!(recover_webhook))
}

impl BodyRules for NewReplay {
    const NEEDS: Permission = Permission::Manage;
}

impl BodyRules for Recovery {
    const NEEDS: Permission = Permission::Manage;
}

fn counted_or_started(job: BulkView) -> (StatusCode, Json<BulkView>) {
    (if job.id.is_some() { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(job))
}

/// Replay deliveries in bulk
///
/// Reopens the deliveries that match now, with a fresh schedule and window, as a stored job.
/// Cancelled ones are left out unless `include_cancelled` is true, and a success stays a success.
#[utoipa::path(post, path = "/api/v1/replays", tag = "replays", params(InSpace),
    request_body = NewReplay,
    responses((status = ACCEPTED, body = BulkView), (status = OK, body = BulkView)))]
async fn create_replay(
    State(engine): Service,
    Auth(caller): Auth,
    Query(query): Query<InSpace>,
    Body(mut new, _): Body<NewReplay>,
) -> Result<(StatusCode, Json<BulkView>)> {
    merge(&mut new.space, &query.space, "space")?;
    Ok(counted_or_started(engine.replay_in_bulk(&caller, new).await?))
}

/// Recover a webhook after an incident
///
/// Reactivates it, and sends what failed, what is scheduled and what it missed while disabled. It
/// never resends a success. The job is listed under `/replays`.
#[utoipa::path(post, path = "/api/v1/webhooks/{id}/recover", tag = "replays",
    params(("id" = String, Path)), request_body = Option<Recovery>,
    responses((status = ACCEPTED, body = BulkView), (status = OK, body = BulkView)))]
async fn recover_webhook(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
    Body(recovery, _): Body<Recovery>,
) -> Result<(StatusCode, Json<BulkView>)> {
    Ok(counted_or_started(engine.recover(&caller, id, recovery).await?))
}

/// List bulk replays and recovers
#[utoipa::path(get, path = "/api/v1/replays", tag = "replays", params(InSpace, Paging),
    responses((status = OK, body = Page<BulkView>)))]
async fn list_replays(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<InSpace>,
) -> Result<Json<Page<BulkView>>> {
    Ok(Json(engine.bulk_jobs(&caller, query, paging).await?))
}

/// Get a job's progress
#[utoipa::path(get, path = "/api/v1/replays/{id}", tag = "replays", params(("id" = String, Path)),
    responses((status = OK, body = BulkView)))]
async fn get_replay(
    State(engine): Service,
    ById(caller, id): ById<BulkId>,
) -> Result<Json<BulkView>> {
    Ok(Json(engine.bulk_job(&caller, id).await?))
}

/// Cancel a job
///
/// What it has reopened stays open.
#[utoipa::path(delete, path = "/api/v1/replays/{id}", tag = "replays",
    params(("id" = String, Path)), responses((status = OK, body = BulkView)))]
async fn cancel_replay(
    State(engine): Service,
    ById(caller, id): ById<BulkId>,
) -> Result<Json<BulkView>> {
    Ok(Json(engine.cancel_bulk_job(&caller, id).await?))
}
