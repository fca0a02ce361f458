//! The sections of a webhook's form.

use maud::{Markup, html};
use serde_json::Value;
use surehook_core::{
    event::BodyFormat, oauth::AuthMethod, policy::Ordering, query::Paging, signature::Preset,
};
use surehook_engine::FilterResult;

use super::webhook_values::{OAUTH2, PICKED, POLICY, TELEGRAM, TLS, as_text};
use crate::{
    dashboard::{
        form::{Fields, list, options},
        visit::Visit,
        widgets::{Tone, badge, table, time},
    },
    problem::Problem,
};

/// It is folded away while all of its fields are blank.
fn section(fields: &Fields, title: &str, names: &[&str], content: Markup) -> Markup {
    html! {
        details open[names.iter().any(|name| fields.values.get(name).is_some())] {
            summary { (title) }
            div.pair { (content) }
        }
    }
}

/// A checkbox for each event type in the catalogue, and a text field for the rest.
pub fn events(visit: &Visit, fields: &Fields) -> Result<Markup, Problem> {
    let mut types = visit.engine.event_types(&visit.caller, Paging::first(1000))?.items;
    types.sort_by(|a, b| a.name.cmp(&b.name));
    let is_listed =
        |name: &&str| types.iter().any(|it| it.name.as_str().eq_ignore_ascii_case(name));
    // Left in the field, a lone `*` would make every box that is ticked mean nothing.
    let names = fields.values.get("events").filter(|names| *names != "*").unwrap_or_default();
    let (picked, typed): (Vec<_>, Vec<_>) = list(names).into_iter().partition(is_listed);
    let rest = fields.values.clone().with("events", typed.join(", "));
    let (label, help) = match types.is_empty() {
        true => {
            ("Events", "Names or families, such as payment.*, refund.created. Blank means all.")
        }
        false => (
            "Other events",
            "Names or families, such as payment.*. With none here or above, it gets all.",
        ),
    };
    Ok(html! {
        @if !types.is_empty() {
            fieldset.picker {
                legend { "Events" }
                @for it in &types {
                    @let is_picked = picked.iter().any(|name| it.name.as_str().eq_ignore_ascii_case(name));
                    label {
                        input type="checkbox" name={ (PICKED) (it.name) } checked[is_picked];
                        span { code { (it.name) } " " small { (it.description.as_deref().unwrap_or_default()) } }
                    }
                }
            }
        }
        (Fields { values: &rest, problem: fields.problem }.text("events", label, "*", help))
    })
}

pub fn filter(fields: &Fields, tried: Option<&[FilterResult]>) -> Markup {
    let help = "Optional, in CEL. An event is sent only if this is true for it.";
    let row = |it: &FilterResult| {
        let outcome = match (&it.filter_error, it.delivered) {
            (Some(why), _) => {
                html! { (badge(Tone::Bad, "Not sent, as the filter fails")) p.muted { (why) } }
            }
            (None, true) => badge(Tone::Good, "Sent"),
            (None, false) => badge(Tone::Idle, "Filtered out"),
        };
        let about = it.object_id.as_ref().map_or(it.event.as_str(), |id| id.as_str());
        (false, vec![html! { (it.name) small { (about) } }, outcome, time(it.created_at)])
    };
    html! {
        (fields.lines("filter", "Filter", r#"data.amount >= 100000 && data.currency == "VND""#, help))
        div { button.small name="try" value="1" { "Try it on recent events" } }
        @match tried {
            Some([]) => p.muted { "There are no recent events with these names." },
            Some(results) => (table(&["Event", "Would be", "Published"], results.iter().map(row))),
            None => {}
        }
    }
}

pub fn telegram(fields: &Fields) -> Markup {
    let [token, chat, thread, template] = TELEGRAM;
    let content = html! {
        (fields.secret(token, "Bot token", "From @BotFather. It is never shown again."))
        (fields.text(chat, "Chat id", "-1001234567890", "Or @ and a channel's name."))
        (fields.text(thread, "Topic id", "", "Optional, for a forum."))
        (fields.lines(template, "Message", "{name}: {data.amount}", "Blank lists every field."))
    };
    section(fields, "Post to a Telegram chat, in place of a URL", &TELEGRAM, content)
}

pub fn oauth2(fields: &Fields) -> Markup {
    let [url, id, secret, scope, audience, method] = OAUTH2;
    let content = html! {
        (fields.text(url, "Token URL", "https://example.com/oauth/token", ""))
        (fields.text(id, "Client id", "", ""))
        (fields.secret(secret, "Client secret", "It is never shown again."))
        (fields.text(scope, "Scope", "", "Optional."))
        (fields.text(audience, "Audience", "", "Optional."))
        (fields.choice(method, "Send the secret as", options("", AuthMethod::ALL, |it| it), ""))
    };
    section(fields, "OAuth2 client credentials", &OAUTH2[..5], content)
}

pub fn tls(fields: &Fields) -> Markup {
    let ([certificate, key, authority], example) = (TLS, "-----BEGIN CERTIFICATE-----");
    let content = html! {
        (fields.lines(certificate, "Client certificate", example, "With any intermediates."))
        (fields.lines(key, "Client key", "-----BEGIN PRIVATE KEY-----", "It is never shown again."))
        (fields.lines(authority, "Private authority", example, "Trusted for this webhook alone."))
    };
    section(fields, "Mutual TLS and private authorities", &TLS, content)
}

/// `defaults` is the profile's policy.
pub fn policy(fields: &Fields, defaults: &Value) -> Markup {
    const INHERITED: &str = "As the profile says";
    let typed = |name, label, help| fields.text(name, label, &as_text(&defaults[name]), help);
    let presets: Vec<_> = Preset::ALL.iter().map(|it| it.as_str()).collect();
    let signature_help = format!("{}, or a description of your own in JSON.", presets.join(", "));
    let content = html! {
        (typed("signature", "Signature", &signature_help))
        (fields.choice("body", "Body", options(INHERITED, BodyFormat::ALL, |it| it), ""))
        (fields.choice("ordering", "Ordering", options(INHERITED, Ordering::ALL, |it| it), ""))
        (typed("timeout", "Timeout", "Up to 60s."))
        (typed("success_codes", "Success codes", "Such as 2xx, or 200, 202."))
        (typed("retry_schedule", "Retry schedule", "The wait before each retry."))
        (typed("max_retries", "Most retries", "Repeats the last wait if need be."))
        (typed("retry_window", "Retry window", "No retry starts after this."))
        (typed("disable_after", "Disable after failing for", "A duration, or never."))
        (typed("max_concurrency", "Requests at once", ""))
        (typed("rate_limit", "Requests a second", ""))
    };
    section(fields, "Signature, retries and limits", &POLICY, content)
}
