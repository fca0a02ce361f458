use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    access::Permission,
    id::WebhookId,
    query::{Page, Paging},
    signature::Rotation,
    webhook::WebhookFields,
};
use surehook_engine::{
    AttemptView, Config, FilterResults, FilterTrial, InSpace, TestEvent, WebhookSecret, WebhookView,
};
use utoipa_axum::routes;

use super::{Routes, Service, events::event_limit};
use crate::{
    extract::{Auth, Body, BodyRules, ById, Listing, Query, merge},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_webhook, list_webhooks))
        .routes(routes!(get_webhook, update_webhook, delete_webhook))
        .routes(routes!(get_secret))
        .routes(routes!(rotate_secret))
        .routes(routes!(send_test))
        .routes(routes!(try_filter))
}

impl BodyRules for WebhookFields {
    const NEEDS: Permission = Permission::Manage;
}

impl BodyRules for Rotation {
    const NEEDS: Permission = Permission::Manage;
}

impl BodyRules for FilterTrial {
    const NEEDS: Permission = Permission::Read;
}

impl BodyRules for TestEvent {
    const NEEDS: Permission = Permission::Manage;

    fn limit(config: &Config) -> (usize, String) {
        event_limit(config)
    }
}

/// Create a webhook
///
/// Only `url`, or else `telegram`, is required. The reply holds the `secret` or `public_key` to verify with.
#[utoipa::path(post, path = "/api/v1/webhooks", tag = "webhooks", params(InSpace),
    request_body = WebhookFields, responses((status = CREATED, body = WebhookView)))]
async fn create_webhook(
    State(engine): Service,
    Auth(caller): Auth,
    Query(query): Query<InSpace>,
    Body(mut fields, _): Body<WebhookFields>,
) -> Result<(StatusCode, Json<WebhookView>)> {
    merge(&mut fields.space, &query.space, "space")?;
    Ok((StatusCode::CREATED, Json(engine.create_webhook(&caller, fields).await?)))
}

/// List webhooks
#[utoipa::path(get, path = "/api/v1/webhooks", tag = "webhooks", params(InSpace, Paging),
    responses((status = OK, body = Page<WebhookView>)))]
async fn list_webhooks(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<InSpace>,
) -> Result<Json<Page<WebhookView>>> {
    Ok(Json(engine.webhooks(&caller, query, paging)?))
}

/// Get a webhook
#[utoipa::path(get, path = "/api/v1/webhooks/{id}", tag = "webhooks",
    params(("id" = String, Path)), responses((status = OK, body = WebhookView)))]
async fn get_webhook(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
) -> Result<Json<WebhookView>> {
    Ok(Json(engine.webhook(&caller, id).await?))
}

/// Change a webhook
///
/// Retries and replays go to the new URL with the new headers and secret.
#[utoipa::path(patch, path = "/api/v1/webhooks/{id}", tag = "webhooks",
    params(("id" = String, Path)), request_body = WebhookFields,
    responses((status = OK, body = WebhookView)))]
async fn update_webhook(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
    Body(fields, _): Body<WebhookFields>,
) -> Result<Json<WebhookView>> {
    Ok(Json(engine.update_webhook(&caller, id, fields).await?))
}

/// Delete a webhook
///
/// Its open deliveries end, and its log stays readable.
#[utoipa::path(delete, path = "/api/v1/webhooks/{id}", tag = "webhooks",
    params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_webhook(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
) -> Result<StatusCode> {
    engine.delete_webhook(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a webhook's secret or public key
#[utoipa::path(get, path = "/api/v1/webhooks/{id}/secret", tag = "webhooks",
    params(("id" = String, Path)), responses((status = OK, body = WebhookSecret)))]
async fn get_secret(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
) -> Result<Json<WebhookSecret>> {
    Ok(Json(engine.webhook_secret(&caller, id).await?))
}

/// Rotate a webhook's secret or private key
#[utoipa::path(post, path = "/api/v1/webhooks/{id}/secret/rotate", tag = "webhooks",
    params(("id" = String, Path)), request_body = Option<Rotation>,
    responses((status = OK, body = WebhookSecret)))]
async fn rotate_secret(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
    Body(rotation, _): Body<Rotation>,
) -> Result<Json<WebhookSecret>> {
    Ok(Json(engine.rotate_secret(&caller, id, rotation).await?))
}

/// Send a test now
///
/// Answers with the attempt, whether it succeeded or not. A test is never retried.
#[utoipa::path(post, path = "/api/v1/webhooks/{id}/test", tag = "webhooks",
    params(("id" = String, Path)), request_body = Option<TestEvent>,
    responses((status = OK, body = AttemptView)))]
async fn send_test(
    State(engine): Service,
    ById(caller, id): ById<WebhookId>,
    Body(test, _share): Body<TestEvent>,
) -> Result<Json<AttemptView>> {
    Ok(Json(engine.send_test(&caller, &id, test).await?))
}

/// Try a filter on recent events
///
/// Shows the latest 25 with these names, among the latest 200. Nothing is saved or sent.
#[utoipa::path(post, path = "/api/v1/filters/try", tag = "webhooks", params(InSpace),
    request_body = FilterTrial, responses((status = OK, body = FilterResults)))]
async fn try_filter(
    State(engine): Service,
    Auth(caller): Auth,
    Query(query): Query<InSpace>,
    Body(mut trial, _): Body<FilterTrial>,
) -> Result<Json<FilterResults>> {
    merge(&mut trial.space, &query.space, "space")?;
    Ok(Json(engine.try_filter(&caller, trial).await?))
}
