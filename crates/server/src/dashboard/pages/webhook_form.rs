//! Creating and editing a webhook.

use std::collections::BTreeSet;

use maud::html;
use serde_json::json;
use surehook_core::access::Permission;
use surehook_engine::{FilterResult, WebhookView};

use super::{
    Page, webhook, webhook_fields as sections, webhook_keys,
    webhook_values::{MAIN, OAUTH2, POLICY, TELEGRAM, TLS, fields_from, submitted, values_of},
};
use crate::{
    dashboard::{
        form::{Fields, checked, list, options, post},
        layout,
        visit::{Params, Visit},
    },
    problem::Problem,
};

/// What has come of sending the form: the events that its filter was tried on, or its problem.
type Outcome = Result<Option<Vec<FilterResult>>, Problem>;

fn render(visit: &Visit, webhook: Option<&WebhookView>, values: &Params, outcome: Outcome) -> Page {
    visit.caller.require(Permission::Manage)?;
    let profiles = &visit.engine.config().profiles;
    let (profile, defaults) =
        profiles.get(values.get("profile")).or_else(|_| profiles.get(None))?;
    let values = values.clone().with("profile", values.get("profile").unwrap_or(profile));
    let fields = Fields { values: &values, problem: outcome.as_ref().err() };
    // A webhook keeps a profile that the settings have dropped.
    let profiles: BTreeSet<_> = profiles.names().chain(webhook.map(|it| &*it.profile)).collect();
    let asks_for_space = webhook.is_none() && visit.own_space.is_none();
    let shown = [&MAIN[usize::from(!asks_for_space)..], &TELEGRAM, &OAUTH2, &TLS, &POLICY].concat();
    let (title, verb, back) = match webhook {
        Some(it) => ("Edit webhook", "Save", format!("webhooks/{}", it.id)),
        None => ("Add webhook", "Create webhook", "webhooks".into()),
    };
    let url_help = "Events are posted here. Retries and replays go to the current URL.";
    let uid_help = "Optional. Your own id for it, to use in the API. It is unique in the space.";
    let headers_help = "One a line. Values are stored encrypted, and shown as ***.";
    let emails_help = "Up to five addresses to tell when it fails.";
    let profile_help = "The defaults for the signature, retries and limits.";
    let form = html! {
        input type="hidden" name="shown" value=[values.get("shown")];
        // Enter presses a form's first button, which must be one that saves.
        button hidden {}
        div.card.narrow.stack {
            (fields.other_error(&shown))
            @if asks_for_space {
                (fields.text("space", "Space", "default", "The customer whose events it gets."))
            }
            (fields.text("url", "URL", "https://example.com/webhooks", url_help))
            (sections::telegram(&fields))
            (fields.text("name", "Name", "Order service", "Optional."))
            (fields.text("uid", "UID", "orders", uid_help))
            (sections::events(visit, &fields)?)
            (sections::filter(&fields, outcome.as_ref().ok().and_then(Option::as_deref)))
            (fields.lines("headers", "Custom headers", "X-API-Key: …", headers_help))
            (fields.text("alert_emails", "Alert e-mails", "ops@example.com", emails_help))
            (fields.choice("profile", "Profile", options("", profiles, |name| name), profile_help))
            (sections::policy(&fields, &json!(defaults)))
            (sections::oauth2(&fields))
            (sections::tls(&fields))
            div.actions {
                button.primary { (verb) }
                a.button href=(visit.scope().link(&back)) { "Cancel" }
            }
        }
    };
    let page = layout::page(visit, title, html! {}, post(visit, &visit.here(), form));
    Ok(match &outcome {
        Err(problem) => layout::refused(problem, page),
        Ok(_) => page,
    })
}

pub async fn blank(visit: &Visit) -> Page {
    render(visit, None, &visit.scope(), Ok(None))
}

pub async fn filled(visit: &Visit) -> Page {
    let webhook = visit.engine.masked_webhook(&visit.caller, &visit.webhook_id()?)?;
    let values = values_of(&webhook);
    render(visit, Some(&webhook), &values.clone().with("shown", values.encode()), Ok(None))
}

pub async fn create(visit: &Visit) -> Page {
    submit(visit, None).await
}

pub async fn update(visit: &Visit) -> Page {
    submit(visit, Some(&visit.engine.masked_webhook(&visit.caller, &visit.webhook_id()?)?)).await
}

async fn submit(visit: &Visit, old: Option<&WebhookView>) -> Page {
    let (engine, caller, form) = (&visit.engine, &visit.caller, submitted(&visit.form));
    if form.get("try").is_some() {
        let space = old.map(|it| it.space.as_str()).or(form.get("space"));
        let (filter, events) = (form.get("filter").unwrap_or("true"), form.get("events").map(list));
        let trial = checked(json!({"filter": filter, "events": events, "space": space}));
        let tried = async { Ok(Some(engine.try_filter(caller, trial?).await?.items)) };
        return render(visit, old, &form, tried.await);
    }
    let saved = async {
        Ok(match old {
            Some(old) => engine.update_webhook(caller, old.id.clone(), fields_from(&form)?).await?,
            None => engine.create_webhook(caller, fields_from(&form)?).await?,
        })
    };
    match saved.await {
        // A change of scheme can bring a new secret, which the receiver needs at once.
        Ok(WebhookView { id, secret: Some(secret), .. }) if old.is_some() => {
            let note = html! {
                p.notice.warn { "This signature needed a new secret. Give it to the receiver." }
                (webhook_keys::shown(secret.expose()))
            };
            webhook::render(visit, &id, Some(note)).await
        }
        Ok(webhook) => webhook::return_to(visit, &webhook.id, "saved"),
        Err(problem) => render(visit, old, &form, Err(problem)),
    }
}
