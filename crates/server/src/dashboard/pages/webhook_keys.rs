//! A webhook's secret, and how to verify requests with it.

use maud::{Markup, html};
use surehook_core::signature::{Rotation, Signature};
use surehook_engine::{WebhookSecret, WebhookView};

use super::{Page, webhook};
use crate::dashboard::{form::action, payload, visit::Visit, widgets::*};

/// Each has a section for each preset, under a line `== name`.
const SNIPPETS: [(&str, &str); 3] = [
    ("Node.js", include_str!("../snippets/node.txt")),
    ("Python", include_str!("../snippets/python.txt")),
    ("PHP", include_str!("../snippets/php.txt")),
];

pub fn shown(text: &str) -> Markup {
    html! {
        div.secret {
            pre { (text) }
            (copy_button("Copy", text))
        }
    }
}

pub fn card(visit: &Visit, it: &WebhookView, secret: Option<Markup>) -> Markup {
    let target = |verb: &str| visit.scope().link(&format!("webhooks/{}/{verb}", it.id));
    html! {
        section.card.stack {
            h2 { "Signature" }
            @if let Some(key) = it.public_key.as_ref().filter(|_| secret.is_none()) { (shown(key)) }
            @if let Some(secret) = &secret { (secret) }
            @if visit.may_manage() {
                div.actions {
                    @if secret.is_none() && it.public_key.is_none() {
                        (action(visit, &target("secret"), "Reveal secret", ""))
                    }
                    (action(visit, &target("rotate"), "Rotate the key", "danger"))
                }
            }
            @match &it.policy.signature {
                Signature::Preset(preset) => {
                    p.muted {
                        "Requests are signed with "
                        code { (preset) }
                        ". Verify the raw body before you parse it:"
                    }
                    div {
                        @for (index, (language, all)) in SNIPPETS.iter().enumerate() {
                            @let snippet = all
                                .split("\n== ")
                                .find_map(|section| section.strip_prefix(preset.as_str()))
                                .unwrap_or_default()
                                .trim();
                            details name="language" open[index == 0] {
                                summary { (language) }
                                pre data-language=(language) tabindex="0" { (snippet) }
                                (copy_button("Copy", snippet))
                            }
                        }
                    }
                }
                Signature::Custom(scheme) => {
                    (payload::json(&serde_json::json!(scheme).to_string()))
                }
            }
        }
    }
}

fn keys(WebhookSecret { newest, previous }: WebhookSecret) -> Option<Markup> {
    let key = newest.secret.as_ref().map(|it| it.expose()).or(newest.public_key.as_deref())?;
    Some(html! {
        (shown(key))
        @for old in previous {
            small { "An earlier key also signs until " (time(old.expires_at)) "." }
        }
    })
}

pub async fn reveal(visit: &Visit) -> Page {
    let secret = visit.engine.webhook_secret(&visit.caller, visit.webhook_id()?).await?;
    webhook::render(visit, &visit.webhook_id()?, keys(secret)).await
}

pub async fn rotate(visit: &Visit) -> Page {
    visit.engine.rotate_secret(&visit.caller, visit.webhook_id()?, Rotation::default()).await?;
    webhook::return_to(visit, &visit.webhook_id()?, "rotated")
}
