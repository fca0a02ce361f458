//! Delivery history: one row for each attempt, tests and replays too.

use maud::{Markup, html};
use serde::Deserialize;
use surehook_core::{
    attempt::AttemptStatus,
    event::{Data, EventName},
    id::AttemptId,
};
use surehook_engine::{AttemptQuery, AttemptView, TestEvent};

use super::{Page, back, filters, timeline};
use crate::{
    dashboard::{
        form::{Fields, action, options},
        layout, payload,
        visit::Visit,
        widgets::*,
    },
    problem::Problem,
};

pub async fn list(visit: &Visit) -> Page {
    let chosen = filters::chosen::<AttemptQuery>(visit).await?;
    let page =
        visit.engine.attempts(&visit.caller, chosen.typed()?, filters::paging(visit)?).await?;
    let rows = page.items.iter().map(|it| {
        let excerpt: String = it.response.iter().flat_map(|text| text.chars().take(60)).collect();
        let cells = vec![
            timeline::opener(
                visit,
                it.id,
                html! { (time(it.sent_at)) small { (words(it.trigger)) } },
            ),
            label(it.error_label),
            html! { (name(it)) small { @if let Some(id) = &it.object_id { (id) } } },
            resend(visit, it, "small"),
            html! { (or_none(it.status_code)) },
            html! { (millis(it.duration_ms)) },
            webhook_cell(visit, &it.webhook, &it.space),
            html! { code.muted { (excerpt) } },
        ];
        (timeline::is_open(visit, it.id), cells)
    });
    let columns =
        ["Sent at", "Label", "Payload", "Action", "HTTP code", "Duration", "Webhook", "Response"];
    let list = html! {
        @if page.items.is_empty() { (filters::nothing(visit, "attempts")) } @else {
            (table(&columns, rows))
        }
        (pager(visit, page.next_cursor))
    };
    let sheet = match visit.query.get("open").and_then(|id| id.parse().ok()) {
        Some(id) => Some(sheet(visit, id).await?),
        None => None,
    };
    let statuses = Fields { values: &visit.query, problem: None }.choice(
        "status",
        "Result",
        options("Any", AttemptStatus::ALL, words),
        "",
    );
    let state = chosen.get("status").unwrap_or("failed");
    let actions = html! {
        a.button href=(chosen.link("history.csv")) download { "Export CSV" }
        (super::replays::link(visit, &chosen.clone().without(&["status"]).with("state", state)))
    };
    let content = html! {
        (filters::history_bar(visit, statuses)?)
        (timeline::beside(visit, list, sheet))
    };
    Ok(layout::page(visit, "Delivery history", actions, content))
}

fn name(attempt: &AttemptView) -> &str {
    attempt.event_name.as_ref().map_or("Test", |name| name.as_str())
}

fn resend(visit: &Visit, attempt: &AttemptView, class: &str) -> Markup {
    let target = match attempt.delivery {
        Some(delivery) => format!("./deliveries/{delivery}/replay"),
        None => format!("./history/{}/retest", attempt.id),
    };
    html! {
        @if can_send_to(visit, &attempt.webhook) && attempt.status == AttemptStatus::Failed {
            (action(visit, &target, "Resend", class))
        }
    }
}

async fn sheet(visit: &Visit, id: AttemptId) -> Result<(Markup, Markup), Problem> {
    let it = visit.engine.logged_attempt(&visit.caller, id).await?;
    let content = html! {
        (facts([
            ("Webhook", webhook_link(visit, &it.webhook)),
            ("URL", html! { code { (it.url) } }),
        ]))
        (timeline::fix(&it))
        div.actions {
            (resend(visit, &it, "primary"))
            @if let Some(delivery) = it.delivery {
                a.button href=(visit.scope().with("open", delivery).link("deliveries")) {
                    "Open its delivery"
                }
            }
        }
        ol.timeline {
            li { (timeline::entry(&it)) }
        }
        (payload::request(&it))
    };
    Ok((plain(name(&it)), content))
}

#[derive(Deserialize)]
struct Envelope {
    event: Heading,
    data: Data,
}

#[derive(Deserialize)]
struct Heading {
    name: EventName,
}

/// A test has no delivery to replay, so its webhook gets the same test anew.
pub async fn retest(visit: &Visit) -> Page {
    let earlier = visit.engine.logged_attempt(&visit.caller, visit.id()?).await?;
    let in_envelope =
        earlier.payload.as_ref().and_then(|it| serde_json::from_str(it.as_str()).ok());
    let test = match in_envelope {
        Some(Envelope { event, data }) => TestEvent { name: Some(event.name), data: Some(data) },
        None => TestEvent { name: None, data: earlier.payload },
    };
    visit.engine.send_test(&visit.caller, &earlier.webhook, test).await?;
    back(visit, "resent")
}
