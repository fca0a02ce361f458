//! Small parts that pages share.

use std::{fmt::Display, time::Duration};

use maud::{Markup, html};
use surehook_core::{
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    findings::Finding,
    health::HealthState,
    id::{SpaceId, WebhookId},
    query::Cursor,
    time::Timestamp,
    webhook::WebhookStatus,
};
use surehook_engine::{Figures, WebhookView};

use super::visit::Visit;

/// Stands where there is no value.
pub const NONE: &str = "–";

/// Each has a sign as well as a colour.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Bad,
    Waiting,
    Idle,
}

pub fn badge(tone: Tone, text: impl Display) -> Markup {
    let (class, sign) = match tone {
        Tone::Good => ("good", "✓"),
        Tone::Bad => ("bad", "✕"),
        Tone::Waiting => ("warn", "↻"),
        Tone::Idle => ("idle", "○"),
    };
    html! {
        span.badge.(class) {
            span aria-hidden="true" { (sign) }
            (text.to_string())
        }
    }
}

pub fn state(state: DeliveryState) -> Markup {
    let tone = match state {
        DeliveryState::Pending => Tone::Idle,
        DeliveryState::Scheduled => Tone::Waiting,
        DeliveryState::Success => Tone::Good,
        DeliveryState::Failed => Tone::Bad,
    };
    badge(tone, words(state))
}

pub fn label(label: ErrorLabel) -> Markup {
    badge(if label == ErrorLabel::Ok { Tone::Good } else { Tone::Bad }, label)
}

pub fn health(webhook: &WebhookView) -> Markup {
    match (webhook.status, webhook.health) {
        (WebhookStatus::Active, HealthState::Healthy) => badge(Tone::Good, "Healthy"),
        (WebhookStatus::Active, HealthState::Failing) => badge(Tone::Waiting, "Failing"),
        (WebhookStatus::Active, HealthState::Down) => badge(Tone::Bad, "Down"),
        (status, _) => badge(Tone::Idle, words(status)),
    }
}

/// `retries_exhausted` as `Retries exhausted`.
pub fn words(word: impl Display) -> String {
    capitalised(&word.to_string().replace('_', " "))
}

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn sentence(text: &str) -> String {
    capitalised(text.trim_end_matches('.')) + "."
}

pub fn or_none(value: Option<impl Display>) -> String {
    value.map_or(NONE.into(), |value| value.to_string())
}

/// The script shows it in the viewer's zone.
pub fn time(time: impl Into<Option<Timestamp>>) -> Markup {
    html! {
        @if let Some(time) = time.into() {
            time datetime=(time) { (time.readable()) }
        } @else { (NONE) }
    }
}

pub fn number(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

pub fn millis(millis: impl Into<Option<u32>>) -> String {
    or_none(millis.into().map(|millis| format!("{} ms", number(millis.into()))))
}

pub fn rate(figures: &Figures) -> String {
    or_none(figures.success_rate.map(|rate| format!("{} %", (rate * 10.0).floor() / 10.0)))
}

pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

pub fn tile(name: &str, value: impl Display, note: &str) -> Markup {
    html! {
        div.card.tile {
            small { (name) }
            strong { (value.to_string()) }
            small { (note) }
        }
    }
}

pub fn empty(title: &str, next: Markup) -> Markup {
    html! {
        div.card.empty {
            h2 { (title) }
            (next)
        }
    }
}

/// A table whose rows become cards on a phone. The first cell of a row links to its detail.
pub fn table(columns: &[&str], rows: impl IntoIterator<Item = (bool, Vec<Markup>)>) -> Markup {
    html! {
        div.card.scroll {
            table {
                thead {
                    tr {
                        @for column in columns {
                            th scope="col" { (column) }
                        }
                    }
                }
                tbody {
                    @for (is_open, cells) in rows {
                        tr.open[is_open] {
                            @for (column, cell) in columns.iter().zip(cells) {
                                td data-column=(column) {
                                    div { (cell) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn pager(visit: &Visit, next: Option<Cursor>) -> Markup {
    let first = visit.query.clone().without(&["cursor", "open", "done"]);
    html! {
        nav.actions.pager aria-label="More rows" {
            @if visit.query.get("cursor").is_some() {
                a.button href=(first.link(&visit.path)) { "Newest" }
            }
            @if let Some(cursor) = next {
                a.button href=(first.with("cursor", cursor).link(&visit.path)) { "Older" }
            }
        }
    }
}

pub fn facts(facts: impl IntoIterator<Item = (&'static str, Markup)>) -> Markup {
    html! {
        dl {
            @for (name, value) in facts {
                dt { (name) }
                dd { (value) }
            }
        }
    }
}

/// A list of those facts that are known.
pub fn known_facts(all: impl IntoIterator<Item = (&'static str, Option<Markup>)>) -> Markup {
    facts(all.into_iter().filter_map(|(name, value)| Some((name, value?))))
}

pub fn plain(value: impl Display) -> Markup {
    html! { (value.to_string()) }
}

pub fn code(value: impl Display) -> Markup {
    html! { code { (value.to_string()) } }
}

pub fn copy_button(label: &str, text: &str) -> Markup {
    html! { button.small type="button" data-copy=(text) { (label) } }
}

pub fn findings(visit: &Visit, findings: &[Finding]) -> Markup {
    html! {
        @for finding in findings {
            div.notice.warn {
                strong { (finding.detail) }
                " "
                (finding.advice)
                @if let Some(id) = &finding.webhook { " " (webhook_link(visit, id)) }
            }
        }
    }
}

pub fn destination(webhook: &WebhookView) -> String {
    or_none(
        webhook
            .url
            .as_ref()
            .map(ToString::to_string)
            .or(webhook.telegram.as_ref().map(|it| it.place())),
    )
}

pub fn webhook_name(webhook: &WebhookView) -> String {
    let place = || match &webhook.url {
        Some(url) => [url.authority(), url.url().path().trim_end_matches('/')].concat(),
        None => destination(webhook),
    };
    webhook.name.as_ref().map_or_else(place, ToString::to_string)
}

/// Whether the visitor could have something sent again to this webhook.
pub fn can_send_to(visit: &Visit, id: &WebhookId) -> bool {
    let webhook = visit.engine.masked_webhook(&visit.caller, id);
    visit.may_manage() && webhook.is_ok_and(|it| it.status != WebhookStatus::Disabled)
}

/// With its space, where the page covers several.
pub fn webhook_cell(visit: &Visit, id: &WebhookId, space: &SpaceId) -> Markup {
    html! {
        (webhook_link(visit, id))
        @if visit.shows_several_spaces() { small { (space) } }
    }
}

/// One that has been deleted shows as its id.
pub fn webhook_link(visit: &Visit, id: &WebhookId) -> Markup {
    match visit.engine.masked_webhook(&visit.caller, id) {
        Ok(webhook) => {
            html! {
                a href=(visit.scope().link(&format!("webhooks/{id}"))) { (webhook_name(&webhook)) }
            }
        }
        Err(_) => html! { (id) },
    }
}
