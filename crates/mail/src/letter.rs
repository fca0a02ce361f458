//! What an alert says, as text and as HTML, for someone reading it on a phone.

use maud::{DOCTYPE, html};
use surehook_core::alert::{Alert, AlertKind};
use url::Url;

pub struct Letter<'a> {
    pub subject: String,
    colour: &'static str,
    summary: String,
    /// What to do.
    action: Option<String>,
    facts: Vec<(&'static str, String)>,
    link: &'a Url,
}

fn deliveries(count: u64) -> String {
    format!("{count} {}", if count == 1 { "delivery" } else { "deliveries" })
}

impl<'a> Letter<'a> {
    pub fn new(alert: &Alert, link: &'a Url) -> Self {
        const RED: &str = "#b42318";
        let host = Url::parse(&alert.url).ok().and_then(|url| url.host_str().map(String::from));
        let name = alert
            .webhook_name
            .as_ref()
            .map(ToString::to_string)
            .or(host)
            .unwrap_or(alert.url.clone());
        let since = alert.since.readable();
        let recover = "open the webhook and press Recover to send what was given up.";
        let fix = alert.fix.as_deref().unwrap_or("Check why the webhook is not being sent to.");
        let (subject, colour, summary, action) = match alert.kind {
            AlertKind::Failing => (
                format!("Webhook failing: {name}"),
                RED,
                format!("Every attempt has failed since {since}."),
                Some(fix.into()),
            ),
            AlertKind::Disabled => (
                format!("Webhook disabled: {name}"),
                RED,
                format!(
                    "It has failed since {since}, so nothing more is sent to it. New events are \
                     kept."
                ),
                Some(format!("{fix} Then {recover}")),
            ),
            AlertKind::Recovered => (
                format!("Webhook recovered: {name}"),
                "#067647",
                format!("It accepts events again, after failing since {since}."),
                (alert.failed > 0).then(|| format!("Some events never arrived: {recover}")),
            ),
            AlertKind::DeliveriesFailed => (
                format!(
                    "{} {}: {name}",
                    deliveries(alert.failed + alert.struggling),
                    if alert.struggling == 0 { "failed" } else { "failing" }
                ),
                "#b54708",
                "Some events have not reached this webhook.".into(),
                Some(format!("{fix} Then {recover}")),
            ),
        };
        let counted = |count| (count > 0).then(|| deliveries(count));
        let error = match (alert.error_label, alert.detail.clone()) {
            (Some(label), detail) => Some(format!("{label}. {}", detail.unwrap_or_default())),
            (None, detail) => detail,
        };
        let objects: Vec<_> = alert.object_ids.iter().map(|id| id.as_str()).collect();
        let facts = [
            (if alert.kind == AlertKind::Recovered { "The error was" } else { "Error" }, error),
            ("Waiting", Some(deliveries(alert.waiting))),
            ("First to be given up", alert.first_given_up_at.map(|time| time.readable())),
            ("Given up", counted(alert.failed)),
            ("Failing for an hour", counted(alert.struggling)),
            ("Objects affected", (!objects.is_empty()).then(|| objects.join(", "))),
            ("URL", Some(alert.url.clone())),
            ("Space", Some(alert.space.to_string())),
            ("Webhook", Some(alert.webhook.to_string())),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Self { subject, colour, summary, action, facts, link }
    }

    pub fn text(&self) -> String {
        let Self { subject, summary, link, .. } = self;
        let action = self.action.as_ref().map(|action| format!("What to do: {action}\n\n"));
        let facts: String =
            self.facts.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        format!(
            "{subject}\n{summary}\n\n{}{facts}\nOpen the webhook: {link}\n",
            action.unwrap_or_default()
        )
    }

    /// Styles are inline, as mail programs drop style sheets.
    pub fn html(&self) -> String {
        let page = "margin:0;padding:16px;background:#f4f5f7;color:#1a1f2b;font:16px/1.5 \
                    system-ui,sans-serif";
        let card = format!(
            "max-width:520px;margin:auto;padding:20px;background:#fff;border-radius:8px;\
             border-top:4px solid {};overflow-wrap:anywhere",
            self.colour
        );
        let button = "display:block;padding:12px;background:#1a1f2b;color:#fff;border-radius:6px;\
                      text-align:center;text-decoration:none;font-weight:600";
        let markup = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width";
                }
                body style=(page) {
                    div style=(card) {
                        h1 style="margin:0;font-size:20px" { (self.subject) }
                        p style="margin:4px 0 16px" { (self.summary) }
                        @if let Some(action) = &self.action {
                            p style="padding:12px;background:#f4f5f7;border-radius:6px" {
                                strong { "What to do" }
                                br;
                                (action)
                            }
                        }
                        a href=(self.link) style=(button) { "Open the webhook" }
                        @for (name, value) in &self.facts {
                            p style="margin:12px 0 0" {
                                span style="font-size:13px;color:#5b6472" { (name) }
                                br;
                                (value)
                            }
                        }
                    }
                }
            }
        };
        markup.into_string()
    }
}
