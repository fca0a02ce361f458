//! The list of webhooks, and one webhook's page.

use maud::{Markup, html};
use surehook_core::{
    attempt::AttemptStatus,
    health::HealthState,
    id::WebhookId,
    query::Paging,
    webhook::{WebhookFields, WebhookStatus},
};
use surehook_engine::{AttemptQuery, TestEvent, WebhookView};

use super::{Page, filters, timeline, webhook_keys};
use crate::dashboard::{form::action, layout, visit::Visit, widgets::*};

pub fn joined<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

fn add_button(visit: &Visit) -> Markup {
    html! {
        @if visit.may_manage() {
            a.button.primary href=(visit.scope().link("new-webhook")) { "Add webhook" }
        }
    }
}

pub fn none_yet(visit: &Visit) -> Markup {
    empty(
        "No webhooks yet",
        html! {
            p { "A webhook is a URL that events are delivered to. Add one, and send it a test." }
            (add_button(visit))
        },
    )
}

pub async fn list(visit: &Visit) -> Page {
    let page =
        visit.engine.webhooks(&visit.caller, visit.scope().typed()?, filters::paging(visit)?)?;
    let rows = page.items.iter().map(|it| {
        let cells = vec![
            html! { (webhook_link(visit, &it.id)) small { (it.url) } },
            health(it),
            html! { (it.space) },
            html! { code { (joined(&it.events.0)) } },
            html! { (it.profile) },
            time(it.created_at),
        ];
        (false, cells)
    });
    let content = html! {
        @if visit.own_space.is_none() { (filters::bar(visit, html! {})) }
        div #list.stack data-live {
            @if page.items.is_empty() { (none_yet(visit)) } @else {
                (table(
                    &["Webhook", "Health", "Space", "Events", "Profile", "Created"],
                    rows,
                ))
            }
            (pager(visit, page.next_cursor))
        }
    };
    Ok(layout::page(visit, "Webhooks", add_button(visit), content))
}

pub async fn show(visit: &Visit) -> Page {
    render(visit, &visit.id()?, None).await
}

/// `secret` is shown in place of the button that reveals it.
pub async fn render(visit: &Visit, id: &WebhookId, secret: Option<Markup>) -> Page {
    let visit = &visit.showing(&format!("webhooks/{id}"));
    let (engine, caller) = (&visit.engine, &visit.caller);
    let standing = engine
        .overview(caller, None, Some(id))
        .await?
        .webhooks
        .pop()
        .ok_or_else(crate::problem::Problem::no_route)?;
    let (it, own) = (&standing.webhook, visit.scope().with("webhook", id));
    let query = AttemptQuery { webhook: Some(id.clone()), ..AttemptQuery::default() };
    let attempts = engine.attempts(caller, query, Paging::first(4)).await?.items;
    let target = |verb: &str| visit.scope().link(&format!("webhooks/{id}/{verb}"));
    let actions = html! {
        @if visit.may_manage() {
            (action(visit, &target("test"), "Send test", "primary"))
            a.button href=(target("edit")) { "Edit" }
            @if it.status == WebhookStatus::Active { (action(visit, &target("pause"), "Pause", "")) } @else {
                (action(visit, &target("resume"), "Resume", ""))
            }
            a.button href=(target("recover")) { "Recover…" }
        }
    };
    let live = html! {
        @for warning in &it.warnings {
            p.notice { (sentence(warning)) }
        }
        @if it.health != HealthState::Healthy {
            p.notice.bad {
                strong { (words(it.health)) " since " (time(it.health_since)) ". " }
                (attempts
                    .iter()
                    .find(|it| it.status == AttemptStatus::Failed)
                    .and_then(|it| it.fix.as_deref())
                    .unwrap_or_default())
            }
        }
        div.tiles {
            div.card.tile {
                small { "Health" }
                strong { (health(it)) }
                small { "Since " (time(it.health_since)) }
            }
            (tile("Success rate", rate(&standing.last_day), "Last 24 hours"))
            (tile(
                "P95 response time",
                millis(standing.last_day.p95_duration_ms),
                "Last 24 hours",
            ))
            (tile("Waiting", number(standing.waiting), "Open deliveries"))
        }
    };
    let content = html! {
        div #standing.stack data-live { (live) }
        div.pair {
            div.stack {
                section.card.stack {
                    h2 { "Settings" }
                    (settings(it))
                }
                section #latest.card.stack data-live {
                    div.heading {
                        h2 { "Latest attempts" }
                        span {
                            a href=(own.link("history")) { "History" }
                            " · "
                            a href=(own.link("statistics")) { "Statistics" }
                        }
                    }
                    @if attempts.is_empty() {
                        p.muted { "None yet. Send a test to check that it works." }
                    }
                    ol.timeline {
                        @for attempt in &attempts {
                            li { (timeline::entry(attempt)) }
                        }
                    }
                }
            }
            div.stack {
                (webhook_keys::card(visit, it, secret))
                @if visit.may_manage() {
                    (action(visit, &target("delete"), "Delete this webhook", "danger"))
                }
            }
        }
    };
    Ok(layout::page(visit, &webhook_name(it), actions, content))
}

fn settings(it: &WebhookView) -> Markup {
    let (policy, text) = (&it.policy, |text: String| {
        html! {
            @if text.is_empty() { (NONE) } @else { (text) }
        }
    });
    let rate_limit =
        policy.rate_limit.map(|rate| format!(", {} a second", serde_json::json!(rate)));
    facts([
        (
            "URL",
            html! {
                code { (it.url) }
            },
        ),
        (
            "Id",
            html! {
                code { (it.id) }
            },
        ),
        (
            "Space",
            html! {
                (it.space)
            },
        ),
        (
            "Events",
            html! {
                code { (joined(&it.events.0)) }
            },
        ),
        ("Headers", text(joined(&it.headers.iter().map(|(name, _)| name).collect::<Vec<_>>()))),
        ("Alert e-mails", text(joined(&it.alert_emails.0))),
        (
            "Profile",
            html! {
                (it.profile)
            },
        ),
        (
            "Retries",
            html! {
                (policy.max_retries)
                " within "
                (policy.retry_window)
                ", after "
                (text(joined(&policy.retry_schedule)))
            },
        ),
        (
            "Limits",
            html! {
                (policy.timeout)
                " timeout, "
                (policy.max_concurrency)
                " at once"
                (rate_limit.unwrap_or_default())
            },
        ),
        (
            "Ordering",
            html! {
                (words(policy.ordering))
            },
        ),
    ])
}

pub fn return_to(visit: &Visit, id: &WebhookId, done: &str) -> Page {
    Ok(visit.redirect(&visit.scope().with("done", done).link(&format!("webhooks/{id}"))))
}

async fn set_status(visit: &Visit, status: WebhookStatus) -> Page {
    let fields = WebhookFields { status: Some(status), ..WebhookFields::default() };
    return_to(
        visit,
        &visit.engine.update_webhook(&visit.caller, visit.id()?, fields).await?.id,
        status.as_str(),
    )
}

pub async fn pause(visit: &Visit) -> Page {
    set_status(visit, WebhookStatus::Paused).await
}

pub async fn resume(visit: &Visit) -> Page {
    set_status(visit, WebhookStatus::Active).await
}

pub async fn test(visit: &Visit) -> Page {
    let attempt = visit.engine.send_test(&visit.caller, &visit.id()?, TestEvent::default()).await?;
    Ok(visit.redirect(
        &visit.scope().with("webhook", attempt.webhook).with("open", attempt.id).link("history"),
    ))
}

pub async fn delete(visit: &Visit) -> Page {
    visit.engine.delete_webhook(&visit.caller, visit.id()?).await?;
    Ok(visit.redirect(&visit.scope().with("done", "deleted").link("webhooks")))
}
