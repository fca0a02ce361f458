//! Creating and editing a webhook.

use std::collections::BTreeSet;

use maud::html;
use serde_json::{Value, json};
use surehook_core::{
    access::Permission, event::BodyFormat, headers::CustomHeaders, invalid::Invalid,
    policy::Ordering, signature::Preset, webhook::WebhookFields,
};
use surehook_engine::WebhookView;

use super::{
    Page,
    webhook::{self, joined},
    webhook_keys,
};
use crate::{
    dashboard::{
        form::{Fields, checked, list, options, post},
        layout,
        visit::{Params, Visit},
    },
    problem::Problem,
};

/// Policy fields that are typed: name, label and help. Blank leaves them to the profile.
const TYPED: [(&str, &str, &str); 8] = [
    ("timeout", "Timeout", "Up to 60s."),
    ("success_codes", "Success codes", "Such as 2xx, or 200, 202."),
    ("retry_schedule", "Retry schedule", "The wait before each retry."),
    ("max_retries", "Most retries", "Repeats the last wait if need be."),
    ("retry_window", "Retry window", "No retry starts after this."),
    ("disable_after", "Disable after failing for", "A duration, or never."),
    ("max_concurrency", "Requests at once", ""),
    ("rate_limit", "Requests a second", ""),
];
const CHOSEN: [&str; 3] = ["signature", "body", "ordering"];
const MAIN: [&str; 7] = ["space", "url", "name", "events", "headers", "alert_emails", "profile"];

/// A JSON value as people type it.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => joined(&items.iter().map(as_text).collect::<Vec<_>>()),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn values_of(webhook: &WebhookView) -> Params {
    let (view, overrides) = (json!(webhook), json!(webhook.overrides));
    let main = MAIN.iter().map(|name| (name.to_string(), as_text(&view[name])));
    let policy = overrides.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::Null if name == "disable_after" => (name.clone(), "never".into()),
        value => (name.clone(), as_text(value)),
    });
    let headers: String =
        webhook.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    Params(main.chain(policy).filter(|(_, text)| !text.is_empty()).collect())
        .with("headers", headers)
}

/// Made from text, so that the order of the lines and any repeated name reach the checks.
fn headers_from(text: &str) -> Result<CustomHeaders, Problem> {
    let entry = |line: &str| {
        line.split_once(':').map(|(name, value)| format!("{}:{}", json!(name), json!(value)))
    };
    let entries: Option<Vec<_>> =
        text.lines().filter(|line| !line.trim().is_empty()).map(entry).collect();
    let entries = entries
        .ok_or_else(|| Invalid::new("headers", "each line must be a name, a colon and a value"))?;
    let fields: WebhookFields = crate::extract::parse_json(
        format!(r#"{{"headers":{{{}}}}}"#, entries.join(",")).as_bytes(),
    )?;
    Ok(fields.headers.flatten().unwrap_or_default())
}

/// Only what differs from what the form showed, so that changes made elsewhere meanwhile stay.
fn fields_from(form: &Params) -> Result<WebhookFields, Problem> {
    let shown = Params::parse(form.get("shown").unwrap_or_default().as_bytes());
    let differs = |name: &str| {
        !form.get(name).unwrap_or_default().lines().eq(shown.get(name).unwrap_or_default().lines())
    };
    // A new schedule would otherwise reset the number of retries that the form shows.
    let is_given = |name: &str| differs(name) || name == "max_retries" && differs("retry_schedule");
    let names = MAIN
        .into_iter()
        .chain(CHOSEN)
        .chain(TYPED.map(|it| it.0))
        .filter(|name| *name != "headers");
    let value = |name: &str| match (name, form.get(name)) {
        ("url", None) => json!(""),
        ("events", None) => json!(["*"]),
        (_, None) => Value::Null,
        ("events" | "alert_emails" | "success_codes" | "retry_schedule", Some(text)) => {
            json!(list(text))
        }
        ("max_retries" | "max_concurrency" | "rate_limit" | "signature", Some(text)) => {
            text.parse().unwrap_or(json!(text))
        }
        (_, Some(text)) => json!(text),
    };
    let given = names.filter(|name| is_given(name));
    let fields: WebhookFields = checked(given.map(|name| (name, value(name))).collect())?;
    let headers =
        is_given("headers").then(|| headers_from(form.get("headers").unwrap_or_default()));
    Ok(WebhookFields { headers: headers.transpose()?.map(Some), ..fields })
}

fn render(
    visit: &Visit,
    webhook: Option<&WebhookView>,
    values: &Params,
    problem: Option<&Problem>,
) -> Page {
    visit.caller.require(Permission::Manage)?;
    let profiles = &visit.engine.config().profiles;
    let (profile, defaults) =
        profiles.get(values.get("profile")).or_else(|_| profiles.get(None))?;
    let (values, defaults) =
        (values.clone().with("profile", values.get("profile").unwrap_or(profile)), json!(defaults));
    let fields = Fields { values: &values, problem };
    let from_profile = |name: &str, words: &[&str]| {
        let custom = values
            .get(name)
            .filter(|it| it.starts_with('{'))
            .map(|it| (it.into(), "Its own format".into()));
        [options("As the profile says", words, |word| word), custom.into_iter().collect()].concat()
    };
    // A webhook keeps a profile that the settings have dropped.
    let names: BTreeSet<_> = profiles.names().chain(webhook.map(|it| &*it.profile)).collect();
    let policy_names = [&CHOSEN[..], &TYPED.map(|it| it.0)].concat();
    let form = html! {
        input type="hidden" name="shown" value=[values.get("shown")];
        div.card.narrow.stack {
            (fields
                .other_error(
                    &[
                        &MAIN[usize::from(
                            webhook.is_some() || visit.own_space.is_some(),
                        )..],
                        &policy_names,
                    ]
                        .concat(),
                ))
            @if webhook.is_none() && visit.own_space.is_none() {
                (fields
                    .text(
                        "space",
                        "Space",
                        "default",
                        "The customer whose events it gets.",
                    ))
            }
            (fields
                .text(
                    "url",
                    "URL",
                    "https://example.com/webhooks",
                    "Events are posted here. Retries and replays go to the current URL.",
                ))
            (fields.text("name", "Name", "Order service", "Optional."))
            (fields
                .text(
                    "events",
                    "Events",
                    "*",
                    "Names or families, such as payment.*, refund.created. Blank means all.",
                ))
            (fields
                .lines(
                    "headers",
                    "Custom headers",
                    "X-API-Key: …",
                    "One a line. Values are stored encrypted, and shown as ***.",
                ))
            (fields
                .text(
                    "alert_emails",
                    "Alert e-mails",
                    "ops@example.com",
                    "Up to five addresses to tell when it fails.",
                ))
            (fields
                .choice(
                    "profile",
                    "Profile",
                    options("", names, |name| name),
                    "The defaults for the signature, retries and limits.",
                ))
            details open[policy_names.iter().any(|name| values.get(name).is_some())] {
                summary { "Signature, retries and limits" }
                div.pair {
                    (fields
                        .choice(
                            "signature",
                            "Signature",
                            from_profile(
                                "signature",
                                &Preset::ALL
                                    .iter()
                                    .map(|it| it.as_str())
                                    .collect::<Vec<_>>(),
                            ),
                            "",
                        ))
                    (fields
                        .choice(
                            "body",
                            "Body",
                            from_profile(
                                "body",
                                &[BodyFormat::Envelope.as_str(), BodyFormat::Data.as_str()],
                            ),
                            "",
                        ))
                    (fields
                        .choice(
                            "ordering",
                            "Ordering",
                            from_profile(
                                "ordering",
                                &[Ordering::None.as_str(), Ordering::Object.as_str()],
                            ),
                            "",
                        ))
                    @for (name, label, help) in TYPED {
                        (fields.text(name, label, &as_text(&defaults[name]), help))
                    }
                }
            }
            div.actions {
                button.primary {
                    @if webhook.is_some() { "Save" } @else { "Create webhook" }
                }
                a   .button
                    href=({
                        visit
                            .scope()
                            .link(
                                &webhook
                                    .map_or(
                                        "webhooks".into(),
                                        |it| format!("webhooks/{}", it.id),
                                    ),
                            )
                    })
                { "Cancel" }
            }
        }
    };
    let page = layout::page(
        visit,
        if webhook.is_some() { "Edit webhook" } else { "Add webhook" },
        html! {},
        post(visit, &visit.here(), form),
    );
    Ok(match problem {
        Some(problem) => layout::refused(problem, page),
        None => page,
    })
}

pub async fn blank(visit: &Visit) -> Page {
    render(visit, None, &visit.scope(), None)
}

pub async fn filled(visit: &Visit) -> Page {
    let webhook = visit.engine.masked_webhook(&visit.caller, &visit.id()?)?;
    let values = values_of(&webhook);
    render(visit, Some(&webhook), &values.clone().with("shown", values.encode()), None)
}

pub async fn create(visit: &Visit) -> Page {
    let created =
        async { Ok(visit.engine.create_webhook(&visit.caller, fields_from(&visit.form)?).await?) };
    saved(visit, None, created.await).await
}

pub async fn update(visit: &Visit) -> Page {
    let old = visit.engine.masked_webhook(&visit.caller, &visit.id()?)?;
    let updated = async {
        Ok(visit
            .engine
            .update_webhook(&visit.caller, old.id.clone(), fields_from(&visit.form)?)
            .await?)
    };
    saved(visit, Some(&old), updated.await).await
}

async fn saved(
    visit: &Visit,
    old: Option<&WebhookView>,
    result: Result<WebhookView, Problem>,
) -> Page {
    match result {
        // A change of scheme can bring a new secret, which the receiver needs at once.
        Ok(WebhookView { id, secret: Some(secret), .. }) if old.is_some() => {
            let note = html! {
                p.notice.warn { "This signature needed a new secret. Give it to the receiver." }
                (webhook_keys::shown(secret.expose()))
            };
            webhook::render(visit, &id, Some(note)).await
        }
        Ok(webhook) => webhook::return_to(visit, &webhook.id, "saved"),
        Err(problem) => render(visit, old, &visit.form, Some(&problem)),
    }
}
