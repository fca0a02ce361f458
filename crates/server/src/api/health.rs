use axum::{Json, extract::State, http::StatusCode};
use surehook_engine::Health;
use utoipa_axum::routes;

use super::{Routes, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(live))
}

/// Whether the store answers and the dispatcher makes progress
#[utoipa::path(get, path = "/health", tag = "health", security(()),
    responses((status = OK, body = Health), (status = SERVICE_UNAVAILABLE, body = Health)))]
async fn health(State(engine): Service) -> (StatusCode, Json<Health>) {
    let health = engine.health().await;
    (if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(health))
}

/// Whether the process is up
#[utoipa::path(get, path = "/health/live", tag = "health", security(()), responses((status = OK)))]
async fn live() {}
