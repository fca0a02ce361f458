//! Bulk replay and recover: a count first, and then a progress bar.

use maud::{Markup, html};
use surehook_core::{
    bulk::{BulkKind, BulkState},
    delivery::DeliveryState,
    query::DeliveryQuery,
};
use surehook_engine::{BulkView, NewReplay, Recovery};

use super::{Page, back};
use crate::dashboard::{
    form::{Fields, action, options},
    layout,
    visit::{Params, Visit},
    widgets::*,
};

pub fn link(visit: &Visit, filters: &Params) -> Markup {
    html! {
        @if visit.may_manage() {
            a.button href=(filters.link("replays")) { "Bulk replay…" }
        }
    }
}

/// A webhook implies its space.
fn filters(visit: &Visit) -> Params {
    let webhook = visit
        .query
        .get("webhook")
        .and_then(|id| visit.engine.masked_webhook(&visit.caller, &id.parse().ok()?).ok());
    let mut filters = visit.query.fields_of::<DeliveryQuery>();
    filters.0.extend(visit.query.only(&["include_cancelled"]).0);
    match webhook.filter(|_| filters.get("space").is_none()) {
        Some(webhook) => filters.with("space", webhook.space),
        None => filters,
    }
}

pub async fn ask_to_replay(visit: &Visit) -> Page {
    let filters = filters(visit);
    if visit.own_space.is_none() && filters.get("space").is_none() {
        let next = html! {
            p { "A bulk replay covers one space. Filter by a space or a webhook first." }
            a.button href=(filters.link("deliveries")) { "Back to the deliveries" }
        };
        return Ok(layout::page(visit, "Bulk replay", html! {}, empty("Choose a space", next)));
    }
    let counted = visit
        .engine
        .replay_in_bulk(&visit.caller, NewReplay { dry_run: true, ..filters.typed()? })
        .await?;
    let states = options("", DeliveryState::ALL.iter().rev(), words);
    let cancelled =
        [("false", "Leave out"), ("true", "Send too")].map(|(a, b)| (a.into(), b.into()));
    let fields = Fields { values: &filters, problem: None };
    let explanation = html! {
        p {
            "This takes deliveries by their present state, creation time and last label. "
            "Each gets a fresh retry schedule and window."
        }
        form.filters action="./replays" data-recount {
            @for (name, value) in filters.clone().without(&["state", "include_cancelled"]).0 {
                input type="hidden" name=(name) value=(value);
            }
            (fields.choice("state", "State", states, ""))
            (fields.choice("include_cancelled", "Cancelled deliveries", cancelled, ""))
            button { "Count again" }
        }
    };
    Ok(layout::page(
        visit,
        "Bulk replay",
        html! {},
        confirmation(visit, &counted, explanation, &filters.link("replays")),
    ))
}

pub async fn replay(visit: &Visit) -> Page {
    started(visit, visit.engine.replay_in_bulk(&visit.caller, filters(visit).typed()?).await?)
}

pub async fn ask_to_recover(visit: &Visit) -> Page {
    let recovery = Recovery { dry_run: true, ..visit.query.only(&["since"]).typed()? };
    let counted = visit.engine.recover(&visit.caller, visit.webhook_id()?, recovery).await?;
    let values = counted
        .filter
        .from
        .into_iter()
        .fold(visit.scope(), |values, since| values.with("since", since));
    let explanation = html! {
        p {
            "Recover makes the webhook active, and sends what failed, what is waiting for a \
             retry, and what it missed while disabled. Nothing that succeeded is sent again."
        }
        @if let Some(older @ 1..) = counted.older {
            p.notice.warn {
                "This leaves out " (number(older)) " from before the latest incident. "
                "Choose an earlier time to send those too."
            }
        }
        form.filters action={ "./" (visit.path) } {
            (Fields { values: &values, problem: None }.moment("since", "Since", ""))
            button { "Count again" }
        }
    };
    Ok(layout::page(
        visit,
        "Recover",
        html! {},
        confirmation(visit, &counted, explanation, &values.link(&visit.path)),
    ))
}

pub async fn recover(visit: &Visit) -> Page {
    let recovery = visit.query.only(&["since"]).typed()?;
    started(visit, visit.engine.recover(&visit.caller, visit.webhook_id()?, recovery).await?)
}

fn started(visit: &Visit, job: BulkView) -> Page {
    Ok(visit.redirect(&visit.scope().link(&format!("replays/{}", or_none(job.id)))))
}

fn selection(visit: &Visit, job: &BulkView) -> Markup {
    let filter = &job.filter;
    known_facts([
        ("Space", Some(plain(&job.space))),
        ("Webhook", filter.webhook.as_ref().map(|id| webhook_link(visit, id))),
        ("State", filter.state.map(state)),
        ("Cancelled", job.include_cancelled.then(|| plain("Sent too"))),
        ("Label", filter.error_label.map(label)),
        ("Event", filter.event.as_ref().map(plain)),
        ("Object", filter.object_id.as_ref().map(plain)),
        ("From", filter.from.map(time)),
        ("To", filter.to.map(time)),
    ])
}

fn confirmation(visit: &Visit, counted: &BulkView, explanation: Markup, target: &str) -> Markup {
    html! {
        section.card.narrow.stack {
            h2 {
                (number(counted.count))
                @if counted.count == 1 { " delivery" } @else { " deliveries" }
                " to send again"
            }
            (selection(visit, counted))
            (explanation)
            @if counted.count > 0 || counted.kind == BulkKind::Recover {
                (action(visit, target, &format!("{} now", words(counted.kind)), "primary"))
            }
        }
    }
}

pub async fn progress(visit: &Visit) -> Page {
    let job = visit.engine.bulk_job(&visit.caller, visit.id()?).await?;
    let (tone, total) = match job.state {
        Some(BulkState::Done) => (Tone::Good, job.reopened),
        Some(BulkState::Running) => (Tone::Waiting, job.count),
        _ => (Tone::Idle, job.count),
    };
    let deliveries =
        job.filter.webhook.iter().fold(visit.scope(), |filters, id| filters.with("webhook", id));
    let content = html! {
        section #progress.card.narrow.stack data-live="often" {
            div.heading {
                h2 { (number(job.reopened)) " of " (number(total)) " sent again" }
                (badge(tone, words(or_none(job.state))))
            }
            progress
                max=(total.max(1))
                value=(if total == 0 { 1 } else { job.reopened })
                aria-label="Progress" {}
            @if job.state == Some(BulkState::Done) && job.reopened < job.count {
                p.notice {
                    "Another " (number(job.count - job.reopened)) " had succeeded meanwhile, or did "
                    "not pass the webhook's filter."
                }
            }
            (selection(visit, &job))
            div.actions {
                a.button href=(deliveries.link("deliveries")) { "See the deliveries" }
                @if job.state == Some(BulkState::Running) && visit.may_manage() {
                    (action(visit, &format!("./{}/cancel", visit.path), "Stop", ""))
                }
            }
        }
    };
    Ok(layout::page(
        visit,
        if job.kind == BulkKind::Recover { "Recover" } else { "Bulk replay" },
        html! {},
        content,
    ))
}

pub async fn cancel(visit: &Visit) -> Page {
    visit.engine.cancel_bulk_job(&visit.caller, visit.id()?).await?;
    back(visit, "cancelled")
}
