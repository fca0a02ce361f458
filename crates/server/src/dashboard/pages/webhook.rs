//! The list of webhooks, and one webhook's page.

use std::collections::BTreeSet;

use maud::{Markup, html};
use surehook_core::{
    attempt::AttemptStatus,
    health::HealthState,
    id::WebhookId,
    query::Paging,
    webhook::{WebhookFields, WebhookStatus},
};
use surehook_engine::{AttemptQuery, WebhookView};

use super::{Page, filters, timeline, webhook_keys};
use crate::{
    dashboard::{
        form::{action, post},
        layout,
        visit::Visit,
        widgets::*,
    },
    problem::Problem,
};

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
            html! { (webhook_link(visit, &it.id)) small { (destination(it)) } },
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
                (table(&["Webhook", "Health", "Space", "Events", "Profile", "Created"], rows))
            }
            (pager(visit, page.next_cursor))
        }
    };
    Ok(layout::page(visit, "Webhooks", add_button(visit), content))
}

pub async fn show(visit: &Visit) -> Page {
    render(visit, &visit.webhook_id()?, None).await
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
        .ok_or_else(Problem::no_route)?;
    let (it, own) = (&standing.webhook, visit.scope().with("webhook", id));
    let query = AttemptQuery { webhook: Some(id.clone()), ..AttemptQuery::default() };
    let attempts = engine.attempts(caller, query, Paging::first(4)).await?.items;
    let target = |verb: &str| visit.scope().link(&format!("webhooks/{id}/{verb}"));
    let is_active = it.status == WebhookStatus::Active;
    let last_failure = attempts.iter().find(|it| it.status == AttemptStatus::Failed);
    let actions = html! {
        @if visit.may_manage() {
            (test_form(visit, it, &target("test"))?)
            a.button href=(target("edit")) { "Edit" }
            @if is_active { (action(visit, &target("pause"), "Pause", "")) } @else {
                (action(visit, &target("resume"), "Resume", ""))
            }
            a.button href=(target("recover")) { "Recover…" }
        }
    };
    let live = html! {
        @for warning in &it.warnings {
            p.notice { (sentence(warning)) }
        }
        @if it.status == WebhookStatus::Disabled {
            p.notice.warn {
                "Nothing is sent to it. Resume sends new events only, and Recover also sends what \
                 it has missed."
            }
        }
        @if it.health != HealthState::Healthy {
            p.notice.bad {
                strong { (words(it.health)) " since " (time(it.health_since)) ". " }
                (last_failure.and_then(|it| it.fix.as_deref()).unwrap_or_default())
            }
        }
        div.tiles {
            div.card.tile {
                small { "Health" }
                strong { (health(it)) }
                @if is_active { small { "Since " (time(it.health_since)) } }
            }
            (tile("Success rate", rate(&standing.last_day), "Last 24 hours"))
            (tile("P95 response time", millis(standing.last_day.p95_duration_ms), "Last 24 hours"))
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
                    @if let Some(latest) = attempts.first().filter(|_| it.health == HealthState::Healthy) {
                        (timeline::fix(latest))
                    }
                    ol.timeline {
                        @for attempt in &attempts {
                            li { (timeline::entry(attempt)) }
                        }
                    }
                }
            }
            div.stack {
                @if let Some(chat) = &it.telegram {
                    section.card.stack {
                        h2 { "Message" }
                        @if let Some(template) = &chat.template { pre { (template) } } @else {
                            p.muted { "The event's name, and a line for each field of its data." }
                        }
                    }
                } @else { (webhook_keys::card(visit, it, secret)) }
                @if visit.may_manage() {
                    (action(visit, &target("delete"), "Delete this webhook", "danger"))
                }
            }
        }
    };
    Ok(layout::page(visit, &webhook_name(it), actions, content))
}

fn settings(it: &WebhookView) -> Markup {
    let (policy, listed) =
        (&it.policy, |text: String| Some(plain(or_none(Some(text).filter(|it| !it.is_empty())))));
    let rate_limit =
        policy.rate_limit.map(|rate| format!(", {} a second", serde_json::json!(rate)));
    let limits = format!(
        "{} timeout, {} at once{}",
        policy.timeout,
        policy.max_concurrency,
        rate_limit.unwrap_or_default()
    );
    let retries = format!(
        "{} within {}, after {}",
        policy.max_retries,
        policy.retry_window,
        joined(&policy.retry_schedule)
    );
    let tls = it.tls.as_ref().map(|tls| {
        let parts = [
            tls.client_certificate.as_ref().and(Some("Client certificate")),
            tls.ca_certificate.as_ref().and(Some("Private authority")),
        ];
        plain(joined(&parts.into_iter().flatten().collect::<Vec<_>>()))
    });
    known_facts([
        (if it.url.is_some() { "URL" } else { "Posts to" }, Some(code(destination(it)))),
        ("Id", Some(code(&it.id))),
        ("UID", it.uid.as_ref().map(code)),
        ("Space", Some(plain(&it.space))),
        ("Events", Some(code(joined(&it.events.0)))),
        ("Filter", it.filter.as_ref().map(code)),
        ("OAuth2", it.oauth2.as_ref().map(|it| code(&it.token_url))),
        ("TLS", tls),
        ("Headers", listed(joined(&it.headers.iter().map(|(name, _)| name).collect::<Vec<_>>()))),
        ("Alert e-mails", listed(joined(&it.alert_emails.0))),
        ("Profile", Some(plain(&it.profile))),
        ("Retries", Some(plain(retries))),
        ("Limits", Some(plain(limits))),
        ("Ordering", Some(plain(words(policy.ordering)))),
    ])
}

/// Offers those event types of the catalogue that the webhook is subscribed to.
fn test_form(visit: &Visit, it: &WebhookView, target: &str) -> Result<Markup, Problem> {
    let types = visit.engine.event_types(&visit.caller, Paging::first(1000))?.items;
    let names: BTreeSet<_> =
        types.iter().map(|it| &it.name).filter(|name| it.events.matches(name)).collect();
    let controls = html! {
        div.joined {
            @if !names.is_empty() {
                select name="name" aria-label="Event to test with" {
                    option value="" { "surehook.test" }
                    @for name in names { option { (name) } }
                }
            }
            button.primary { "Send test" }
        }
    };
    Ok(post(visit, target, controls))
}

pub fn return_to(visit: &Visit, id: &WebhookId, done: &str) -> Page {
    Ok(visit.redirect(&visit.scope().with("done", done).link(&format!("webhooks/{id}"))))
}

async fn set_status(visit: &Visit, status: WebhookStatus) -> Page {
    let fields = WebhookFields { status: Some(status), ..WebhookFields::default() };
    return_to(
        visit,
        &visit.engine.update_webhook(&visit.caller, visit.webhook_id()?, fields).await?.id,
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
    let test = visit.form.only(&["name"]).typed()?;
    let attempt = visit.engine.send_test(&visit.caller, &visit.webhook_id()?, test).await?;
    Ok(visit.redirect(
        &visit.scope().with("webhook", attempt.webhook).with("open", attempt.id).link("history"),
    ))
}

pub async fn delete(visit: &Visit) -> Page {
    visit.engine.delete_webhook(&visit.caller, visit.webhook_id()?).await?;
    Ok(visit.redirect(&visit.scope().with("done", "deleted").link("webhooks")))
}
