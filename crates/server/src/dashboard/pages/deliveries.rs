//! Event Deliveries: one row for each event on its way to a webhook.

use maud::{Markup, html};
use surehook_core::{
    delivery::{DeliveryState, FailureReason, WaitingFor},
    id::DeliveryId,
    query::{DeliveryQuery, Paging},
    webhook::Skip,
};
use surehook_engine::{AttemptQuery, DeliveryView, Error, EventQuery, InSpace, Resend};

use super::{Page, back, filters, timeline};
use crate::{
    dashboard::{
        form::{Fields, action, options},
        layout, payload,
        visit::{Params, Visit},
        widgets::*,
    },
    problem::Problem,
};

pub async fn list(visit: &Visit) -> Page {
    let chosen = filters::chosen::<DeliveryQuery>(visit).await?;
    let page =
        visit.engine.deliveries(&visit.caller, chosen.typed()?, filters::paging(visit)?).await?;
    let rows = page.items.iter().map(|it| {
        let about = it.object_id.as_ref().map_or(it.event.as_str(), |id| id.as_str());
        let trouble = it.error_label.filter(|_| it.state != DeliveryState::Success);
        let trouble = if is_cancelled(it) { Some(plain("Cancelled")) } else { trouble.map(plain) };
        let cells = vec![
            timeline::opener(visit, it.id, html! { (it.event_name) small { (about) } }),
            html! { (state(it.state)) @if let Some(label) = trouble { small { (label) } } },
            webhook_cell(visit, &it.webhook, &it.space),
            html! { (it.attempt_count) },
            next_attempt(it),
            time(it.retry_window_ends_at),
            time(it.created_at),
        ];
        (timeline::is_open(visit, it.id), cells)
    });
    let columns = [
        "Event",
        "State",
        "Webhook",
        "Attempts",
        "Next attempt",
        "Retry Window Ends At",
        "Created",
    ];
    let list = html! {
        (undelivered(visit, chosen.typed()?).await?)
        @if page.items.is_empty() { (filters::nothing(visit, "deliveries")) } @else {
            (table(&columns, rows))
        }
        (pager(visit, page.next_cursor))
    };
    let sheet = match visit.query.get("open").and_then(|id| id.parse().ok()) {
        Some(id) => Some(sheet(visit, id).await?),
        None => None,
    };
    let states = Fields { values: &visit.query, problem: None }.choice(
        "state",
        "State",
        options("Any", DeliveryState::ALL, words),
        "",
    );
    let content = html! {
        (filters::history_bar(visit, states)?)
        (timeline::beside(visit, list, sheet))
    };
    Ok(layout::page(visit, "Event Deliveries", super::replays::link(visit, &chosen), content))
}

fn is_cancelled(delivery: &DeliveryView) -> bool {
    delivery.failure_reason == Some(FailureReason::Cancelled)
}

/// A success is open while a bulk replay sends it again.
fn can_be_cancelled(delivery: &DeliveryView) -> bool {
    let is_open = delivery.next_attempt_at.is_some() || delivery.waiting_for.is_some();
    is_open || delivery.state == DeliveryState::Failed && !is_cancelled(delivery)
}

fn next_attempt(delivery: &DeliveryView) -> Markup {
    match (delivery.waiting_for, delivery.next_attempt_at) {
        (Some(WaitingFor::RetryDelay), at) => time(at),
        (Some(reason), _) => plain(words(reason)),
        (None, Some(_)) => plain("Sending"),
        (None, None) => plain(NONE),
    }
}

/// For a search, the events that never had a delivery at some webhook, and why.
async fn undelivered(
    visit: &Visit,
    DeliveryQuery { space, event, object_id, .. }: DeliveryQuery,
) -> Result<Markup, Problem> {
    let mut events: Vec<_> = event.into_iter().map(|id| (space.clone(), id)).collect();
    if object_id.is_some() {
        let query = EventQuery { space, object_id, ..EventQuery::default() };
        let found = visit.engine.events(&visit.caller, query, Paging::first(5)).await?.items;
        events.extend(found.into_iter().map(|it| (Some(it.space), it.event.id)));
    }
    let mut notes = Vec::new();
    for (space, id) in events {
        let caller = visit.engine.confine(visit.caller.clone(), space.as_ref())?;
        let detail = match visit.engine.event(&caller, id.clone()).await {
            Ok(detail) => detail,
            Err(Error::NotFound(_)) => continue,
            Err(error) => {
                return Ok(html! { p.notice { (sentence(&error.to_string())) } });
            }
        };
        for (outcome, reason) in detail.outcomes.iter().filter_map(|it| Some((it, it.reason?))) {
            let why = match reason {
                Skip::NotSubscribed => "it was not subscribed to this event",
                Skip::NotChosen => "the publisher addressed it to other webhooks",
                Skip::Filtered => "its filter left it out",
                Skip::Disabled => "it was disabled",
                Skip::CreatedLater => "it was created later",
            };
            let resend = Params::default()
                .with("space", &detail.event.space)
                .with("webhook", &outcome.webhook)
                .link(&format!("events/{id}/resend"));
            notes.push(html! {
                div.notice.heading {
                    span {
                        strong { (detail.event.event.name) }
                        " was not sent to "
                        (webhook_link(visit, &outcome.webhook))
                        ": "
                        (why)
                        "."
                    }
                    @if can_send_to(visit, &outcome.webhook) {
                        (action(visit, &resend, "Send it", "small"))
                    } @else if visit.may_manage() {
                        a.button.small href={ "./webhooks/" (outcome.webhook) "/recover" } {
                            "Recover…"
                        }
                    }
                }
            });
        }
    }
    Ok(html! { @for note in notes.iter().take(10) { (note) } })
}

async fn sheet(visit: &Visit, id: DeliveryId) -> Result<(Markup, Markup), Problem> {
    let (engine, caller) = (&visit.engine, &visit.caller);
    let it = engine.delivery(caller, id).await?;
    let attempts = engine
        .attempts(
            caller,
            AttemptQuery { delivery: Some(id), ..AttemptQuery::default() },
            Paging::first(30),
        )
        .await?
        .items;
    let request = match attempts.first() {
        Some(latest) => payload::request(&engine.logged_attempt(caller, latest.id).await?),
        None => {
            let event = engine
                .event(&engine.confine(caller.clone(), Some(&it.space))?, it.event.clone())
                .await?;
            html! {
                h3 { "Data" }
                (payload::json(event.event.event.data.as_str()))
            }
        }
    };
    let waiting = it.waiting_for.map(|reason| match reason {
        WaitingFor::RetryDelay => "The delay before its next retry",
        WaitingFor::ReceiverDown => "The receiver to come back. No retries are being spent",
        WaitingFor::RateLimit => "Its turn under the rate limit",
        WaitingFor::Concurrency => "A free connection to the receiver",
        WaitingFor::EarlierEvent => "An earlier event about the same object",
        WaitingFor::Paused => "The webhook to be resumed",
    });
    let filter_note = |why| plain(format!("Failed when the event was published: {why}"));
    let known = [
        ("Waiting for", waiting.map(plain)),
        ("Given up", it.failure_reason.map(words).map(plain)),
        ("Next attempt", it.next_attempt_at.map(|_| next_attempt(&it))),
        ("Window ends", Some(time(it.retry_window_ends_at))),
        ("Webhook", Some(webhook_link(visit, &it.webhook))),
        ("Filter", it.filter_error.as_ref().map(filter_note)),
        ("Object", it.object_id.as_ref().map(code)),
        ("Event", Some(code(&it.event))),
    ];
    let content = html! {
        (known_facts(known))
        @if let Some(latest) = attempts.first().filter(|_| it.state != DeliveryState::Success) {
            (timeline::fix(latest))
        }
        @if it.failure_reason == Some(FailureReason::FilterError) {
            p.notice.warn {
                "Replay sends this event whatever the filter says. To send only what the filter \
                 wants, correct it and recover the webhook."
            }
        }
        div.actions {
            @if can_send_to(visit, &it.webhook) {
                (action(visit, &format!("./deliveries/{id}/replay"), "Replay", "primary"))
            }
            @if visit.may_manage() && can_be_cancelled(&it) {
                (action(visit, &format!("./deliveries/{id}/cancel"), "Cancel delivery", ""))
            }
        }
        h3 { "Attempts" }
        @if attempts.is_empty() {
            p.muted { "None yet." }
        }
        ol.timeline {
            @for attempt in &attempts {
                li { (timeline::entry(attempt)) }
            }
        }
        (request)
    };
    Ok((html! { (it.event_name) " " (state(it.state)) }, content))
}

pub async fn replay(visit: &Visit) -> Page {
    visit.engine.replay(&visit.caller, visit.id()?).await?;
    back(visit, "resent")
}

pub async fn cancel(visit: &Visit) -> Page {
    visit.engine.cancel(&visit.caller, visit.id()?).await?;
    back(visit, "cancelled")
}

pub async fn resend(visit: &Visit) -> Page {
    let caller = visit
        .engine
        .confine(visit.caller.clone(), visit.scope().typed::<InSpace>()?.space.as_ref())?;
    visit
        .engine
        .resend(&caller, visit.id()?, visit.query.only(&["webhook"]).typed::<Resend>()?)
        .await?;
    back(visit, "resent")
}
