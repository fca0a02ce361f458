//! The filter bar. Its state is all in the URL, so any view can be shared.

use maud::{Markup, html};
use surehook_core::{diagnosis::ErrorLabel, query::Paging};
use surehook_engine::Error;
use utoipa::IntoParams;

use crate::{
    dashboard::{
        form::{Fields, options},
        visit::{Params, Visit},
        widgets::{empty, webhook_name},
    },
    problem::Problem,
};

/// The API's filters for this list. The search box takes an event's id or an object's.
pub async fn chosen<Query: IntoParams>(visit: &Visit) -> Result<Params, Problem> {
    let filters = visit.query.fields_of::<Query>();
    let Some(text) = visit.query.get("q") else { return Ok(filters) };
    let is_event = match text.parse() {
        Ok(id) => !matches!(visit.engine.event(&visit.caller, id).await, Err(Error::NotFound(_))),
        Err(_) => false,
    };
    Ok(filters.with(if is_event { "event" } else { "object_id" }, text))
}

pub fn paging(visit: &Visit) -> Result<Paging, Problem> {
    visit.query.only(&["cursor"]).typed()
}

pub fn bar(visit: &Visit, controls: Markup) -> Markup {
    let fields = Fields { values: &visit.query, problem: None };
    html! {
        form.filters role="search" action={ "./" (visit.path) } {
            @if visit.own_space.is_none() { (fields.text("space", "Space", "All", "")) }
            (controls)
            button { "Apply" }
        }
    }
}

/// For the lists of deliveries and attempts.
pub fn history_bar(visit: &Visit, own: Markup) -> Result<Markup, Problem> {
    let fields = Fields { values: &visit.query, problem: None };
    let controls = html! {
        div.wide { (fields.text("q", "Search", "Event or object id", "")) }
        (webhook(visit, &fields)?)
        (own)
        (fields.choice("error_label", "Label", options("Any", ErrorLabel::ALL, |label| label), ""))
        (fields.moment("from", "From", ""))
        (fields.moment("to", "To", ""))
    };
    Ok(bar(visit, controls))
}

/// Offers the newest hundred, and whichever is chosen.
pub fn webhook(visit: &Visit, fields: &Fields) -> Result<Markup, Problem> {
    let mut webhooks =
        visit.engine.webhooks(&visit.caller, visit.scope().typed()?, Paging::first(100))?.items;
    let chosen =
        visit.query.get("webhook").filter(|id| webhooks.iter().all(|it| it.id.as_str() != *id));
    webhooks.sort_by_cached_key(webhook_name);
    let named = webhooks.iter().map(|it| (it.id.to_string(), webhook_name(it)));
    Ok(fields.choice(
        "webhook",
        "Webhook",
        options("All", chosen, |id| id).into_iter().chain(named),
        "",
    ))
}

pub fn nothing(visit: &Visit, what: &str) -> Markup {
    if visit.query.clone().without(&["space", "done", "open"]).0.is_empty() {
        let next = html! {
            p { "They appear here as soon as an event is published to a webhook." }
            a.button href=(visit.scope().link("webhooks")) { "Go to the webhooks" }
        };
        return empty(&format!("No {what} yet"), next);
    }
    empty(
        &format!("No {what} match"),
        html! {
            a.button href=(visit.scope().link(&visit.path)) { "Clear the filters" }
        },
    )
}
