//! A webhook as the text in its form, and back. A field's name is its path in the API.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use surehook_core::{headers::CustomHeaders, invalid::Invalid, webhook::WebhookFields};
use surehook_engine::WebhookView;

use super::webhook::joined;
use crate::{
    dashboard::{
        form::{checked, list},
        visit::Params,
    },
    problem::Problem,
};

pub const MAIN: [&str; 9] =
    ["space", "url", "name", "uid", "events", "filter", "headers", "alert_emails", "profile"];
pub const TELEGRAM: [&str; 4] =
    ["telegram.bot_token", "telegram.chat_id", "telegram.message_thread_id", "telegram.template"];
pub const OAUTH2: [&str; 6] = [
    "oauth2.token_url",
    "oauth2.client_id",
    "oauth2.client_secret",
    "oauth2.scope",
    "oauth2.audience",
    "oauth2.auth_method",
];
pub const TLS: [&str; 3] = ["tls.client_certificate", "tls.client_key", "tls.ca_certificate"];
/// Blank leaves each of these to the profile.
pub const POLICY: [&str; 11] = [
    "signature",
    "body",
    "ordering",
    "timeout",
    "success_codes",
    "retry_schedule",
    "max_retries",
    "retry_window",
    "disable_after",
    "max_concurrency",
    "rate_limit",
];
/// Starts the name of each checkbox for an event type.
pub const PICKED: &str = "event:";

/// A JSON value as people type it.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Array(items) => joined(&items.iter().map(as_text).collect::<Vec<_>>()),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub fn values_of(webhook: &WebhookView) -> Params {
    // Metadata may hold JSON that no tree can, and the form does not show it.
    let view = json!(WebhookView { metadata: Default::default(), ..webhook.clone() });
    let own = [&MAIN[..], &TELEGRAM, &OAUTH2, &TLS].concat().into_iter();
    let own =
        own.map(|name| (name.into(), as_text(name.split('.').fold(&view, |it, step| &it[step]))));
    let overrides = json!(webhook.overrides);
    let policy = overrides.as_object().into_iter().flatten().map(|(name, value)| match value {
        Value::Null if name == "disable_after" => (name.clone(), "never".into()),
        value => (name.clone(), as_text(value)),
    });
    let headers: String =
        webhook.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    Params(own.chain(policy).filter(|(_, text)| !text.is_empty()).collect())
        .with("headers", headers)
}

/// The form with its checkboxes joined to the names that were typed.
pub fn submitted(form: &Params) -> Params {
    let picked = form.0.keys().filter_map(|name| name.strip_prefix(PICKED));
    let names: Vec<_> = picked.chain(list(form.get("events").unwrap_or_default())).collect();
    let mut values = form.clone().without(&["events"]);
    values.0.retain(|name, _| !name.starts_with(PICKED));
    if names.is_empty() { values } else { values.with("events", names.join(", ")) }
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

fn value_of(form: &Params, name: &str) -> Value {
    match (name, form.get(name)) {
        ("events", None) => json!(["*"]),
        (_, None) => Value::Null,
        ("events" | "alert_emails" | "success_codes" | "retry_schedule", Some(text)) => {
            json!(list(text))
        }
        (
            "max_retries"
            | "max_concurrency"
            | "rate_limit"
            | "signature"
            | "telegram.message_thread_id",
            Some(text),
        ) => text.parse().unwrap_or(json!(text)),
        (_, Some(text)) => json!(text),
    }
}

/// Only what differs from what the form showed, so that changes made elsewhere meanwhile stay.
pub fn fields_from(form: &Params) -> Result<WebhookFields, Problem> {
    let shown = Params::parse(form.get("shown").unwrap_or_default().as_bytes());
    let names_in = |values: &Params| {
        BTreeSet::from_iter(
            list(values.get("events").unwrap_or("*")).into_iter().map(str::to_lowercase),
        )
    };
    let differs = |name: &str| match name {
        "events" => names_in(form) != names_in(&shown),
        _ => !form
            .get(name)
            .unwrap_or_default()
            .lines()
            .eq(shown.get(name).unwrap_or_default().lines()),
    };
    // A new schedule would otherwise reset the number of retries that the form shows.
    let is_given =
        |name: &&str| differs(name) || *name == "max_retries" && differs("retry_schedule");
    let names = MAIN.into_iter().chain(POLICY).filter(|name| *name != "headers").filter(is_given);
    let mut fields: Value = names.map(|name| (name, value_of(form, name))).collect();
    for (group, names) in [("telegram", &TELEGRAM[..]), ("oauth2", &OAUTH2), ("tls", &TLS)] {
        let is_blank =
            names.iter().all(|name| form.get(name).is_none() || name.ends_with("auth_method"));
        for name in names.iter().copied().filter(is_given) {
            match is_blank {
                true => fields[group] = Value::Null,
                false => fields[group][&name[group.len() + 1..]] = value_of(form, name),
            }
        }
    }
    let has_chat = TELEGRAM.iter().any(|name| form.get(name).is_some());
    match (form.get("url").is_some(), has_chat) {
        (true, true) => Err(Invalid::new("url", "must be blank for a Telegram chat").into()),
        (false, false) => Err(Invalid::new("url", "must not be empty").into()),
        _ => {
            let headers =
                differs("headers").then(|| headers_from(form.get("headers").unwrap_or_default()));
            Ok(WebhookFields { headers: headers.transpose()?.map(Some), ..checked(fields)? })
        }
    }
}
