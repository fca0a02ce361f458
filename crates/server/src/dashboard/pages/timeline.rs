//! The detail sheet beside a list, and the attempts in it.

use maud::{Markup, html};
use surehook_engine::AttemptView;

use crate::dashboard::{visit::Visit, widgets::*};

/// The link that opens a row's sheet.
pub fn opener(visit: &Visit, id: impl ToString, content: Markup) -> Markup {
    let (id, query) = (id.to_string(), visit.query.clone().without(&["done"]));
    html! {
        a.row id={ "row-" (id) } href=(query.with("open", &id).link(&visit.path)) data-sheet {
            (content)
        }
    }
}

pub fn is_open(visit: &Visit, id: impl ToString) -> bool {
    visit.query.get("open") == Some(&id.to_string())
}

/// A list, and beside it the sheet's title and content if one is open.
pub fn beside(visit: &Visit, list: Markup, sheet: Option<(Markup, Markup)>) -> Markup {
    let close = visit.query.clone().without(&["open", "done"]).link(&visit.path);
    html! {
        div.split {
            div #list.stack data-live { (list) }
            aside #sheet.card data-live tabindex="-1" aria-label="Details" {
                @if let Some((title, content)) = sheet {
                    div.heading {
                        h2 { (title) }
                        a #close.button.quiet href=(close) data-sheet aria-label="Close" { "✕" }
                    }
                    (content)
                }
            }
        }
    }
}

pub fn fix(attempt: &AttemptView) -> Markup {
    html! {
        @if let Some(fix) = &attempt.fix {
            p.notice.warn {
                strong { "How to fix it" }
                br;
                (fix)
            }
        }
    }
}

/// What came of one attempt.
pub fn entry(attempt: &AttemptView) -> Markup {
    html! {
        div.heading {
            span {
                (label(attempt.error_label))
                " "
                @if let Some(status) = attempt.status_code {
                    strong { (status) }
                }
            }
            small { (time(attempt.sent_at)) }
        }
        small {
            "Attempt "
            (attempt.number)
            " · "
            (attempt.trigger)
            " · "
            (millis(attempt.duration_ms))
            @if let Some(cause) = attempt.cause {
                " · "
                code { (cause) }
            }
        }
        @if let Some(detail) = &attempt.detail {
            p { (detail) }
        }
        @if let Some(it) = attempt.timings {
            small {
                "DNS "
                (millis(it.dns_ms))
                " · connect "
                (millis(it.connect_ms))
                " · TLS "
                (millis(it.tls_ms))
                " · wait "
                (millis(it.wait_ms))
            }
        }
        @if let Some(response) = attempt.response.as_ref().filter(|it| !it.is_empty()) {
            pre aria-label="Response" { (response) }
        }
    }
}
