use axum::{Json, extract::State, http::StatusCode};
use surehook_core::{
    id::DeliveryId,
    query::{DeliveryQuery, Page, Paging},
};
use surehook_engine::DeliveryView;
use utoipa_axum::routes;

use super::{Routes, Service};
use crate::{
    extract::{Auth, ById, Listing},
    problem::Result,
};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(get_delivery))
        .routes(routes!(replay_delivery))
        .routes(routes!(cancel_delivery))
}

/// List deliveries
#[utoipa::path(get, path = "/api/v1/deliveries", tag = "deliveries", params(DeliveryQuery, Paging),
    responses((status = OK, body = Page<DeliveryView>)))]
async fn list_deliveries(
    State(engine): Service,
    Auth(caller): Auth,
    Listing(query, paging): Listing<DeliveryQuery>,
) -> Result<Json<Page<DeliveryView>>> {
    Ok(Json(engine.deliveries(&caller, query, paging).await?))
}

/// Get a delivery
#[utoipa::path(get, path = "/api/v1/deliveries/{id}", tag = "deliveries",
    params(("id" = String, Path)), responses((status = OK, body = DeliveryView)))]
async fn get_delivery(
    State(engine): Service,
    ById(caller, id): ById<DeliveryId>,
) -> Result<Json<DeliveryView>> {
    Ok(Json(engine.delivery(&caller, id).await?))
}

/// Replay a delivery
///
/// Stores a request for one attempt now, in any state. A failure leaves the state and the
/// remaining retries as they were.
#[utoipa::path(post, path = "/api/v1/deliveries/{id}/replay", tag = "deliveries",
    params(("id" = String, Path)), responses((status = ACCEPTED, body = DeliveryView)))]
async fn replay_delivery(
    State(engine): Service,
    ById(caller, id): ById<DeliveryId>,
) -> Result<(StatusCode, Json<DeliveryView>)> {
    Ok((StatusCode::ACCEPTED, Json(engine.replay(&caller, id).await?)))
}

/// Cancel a delivery
///
/// Nothing more is tried. An attempt that is already in flight may still succeed.
#[utoipa::path(post, path = "/api/v1/deliveries/{id}/cancel", tag = "deliveries",
    params(("id" = String, Path)), responses((status = ACCEPTED, body = DeliveryView)))]
async fn cancel_delivery(
    State(engine): Service,
    ById(caller, id): ById<DeliveryId>,
) -> Result<(StatusCode, Json<DeliveryView>)> {
    Ok((StatusCode::ACCEPTED, Json(engine.cancel(&caller, id).await?)))
}
