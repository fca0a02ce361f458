//! The pages, and the forms that they post.

mod audit;
mod deliveries;
mod event_types;
mod export;
mod filters;
mod history;
mod keys;
mod list_with_form;
mod replays;
mod sign_in;
mod spaces;
mod statistics;
mod timeline;
mod webhook;
mod webhook_fields;
mod webhook_form;
mod webhook_keys;
mod webhook_values;

use axum::{
    Router,
    response::Response,
    routing::{get, post},
};

use super::visit::Visit;
use crate::{App, problem::Problem};

type Page = Result<Response, Problem>;

/// Makes a handler of a function from a visit to a page, with errors as pages too.
macro_rules! page {
    ($function:path) => {
        async |visit: Visit| visit.finish($function(&visit).await)
    };
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/login", get(sign_in::show).post(sign_in::with_key))
        .route("/logout", post(page!(sign_in::out)))
        .route("/", get(page!(statistics::overview)))
        .route("/statistics", get(page!(statistics::show)))
        .route("/webhooks", get(page!(webhook::list)))
        .route("/new-webhook", get(page!(webhook_form::blank)).post(page!(webhook_form::create)))
        .route("/webhooks/{id}", get(page!(webhook::show)))
        .route(
            "/webhooks/{id}/edit",
            get(page!(webhook_form::filled)).post(page!(webhook_form::update)),
        )
        .route("/webhooks/{id}/pause", post(page!(webhook::pause)))
        .route("/webhooks/{id}/resume", post(page!(webhook::resume)))
        .route("/webhooks/{id}/test", post(page!(webhook::test)))
        .route("/webhooks/{id}/delete", post(page!(webhook::delete)))
        .route("/webhooks/{id}/secret", post(page!(webhook_keys::reveal)))
        .route("/webhooks/{id}/rotate", post(page!(webhook_keys::rotate)))
        .route(
            "/webhooks/{id}/recover",
            get(page!(replays::ask_to_recover)).post(page!(replays::recover)),
        )
        .route("/deliveries", get(page!(deliveries::list)))
        .route("/deliveries/{id}/replay", post(page!(deliveries::replay)))
        .route("/deliveries/{id}/cancel", post(page!(deliveries::cancel)))
        .route("/events/{id}/resend", post(page!(deliveries::resend)))
        .route("/history", get(page!(history::list)))
        .route("/history/{id}/retest", post(page!(history::retest)))
        .route("/history.csv", get(page!(export::history)))
        .route("/replays", get(page!(replays::ask_to_replay)).post(page!(replays::replay)))
        .route("/replays/{id}", get(page!(replays::progress)))
        .route("/replays/{id}/cancel", post(page!(replays::cancel)))
        .route("/spaces", get(page!(spaces::show)).post(page!(spaces::create)))
        .route("/spaces/{id}/portal-link", post(page!(spaces::portal_link)))
        .route("/keys", get(page!(keys::show)).post(page!(keys::create)))
        .route("/keys/{id}/revoke", post(page!(keys::revoke)))
        .route("/event-types", get(page!(event_types::show)).post(page!(event_types::save)))
        .route("/event-types/delete", post(page!(event_types::delete)))
        .route("/audit", get(page!(audit::show)))
}

/// Returns to the page that a form was on, with a word of what was done.
fn back(visit: &Visit, done: &str) -> Page {
    let page = visit.form.get("back").unwrap_or("./");
    Ok(visit.redirect(&format!("{page}{}done={done}", if page.contains('?') { '&' } else { '?' })))
}
