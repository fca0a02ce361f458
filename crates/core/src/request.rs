//! The HTTP request of one attempt. Each maker returns the body apart, so that it need not outlive
//! its sending, and uses the webhook as it is now, so that correcting it fixes retries too.

use std::{borrow::Cow, cell::LazyCell, sync::Arc, time::Duration};

use url::Url;

use crate::{
    event::{BodyFormat, Event},
    oauth::{AuthMethod, OAuth2},
    secret::{MASK, MIN_REDACTED_BYTES, Redactor, Secret},
    signature::Message,
    target::{Target, mask},
    telegram::Telegram,
    time::Timestamp,
    tls::TlsSettings,
    webhook::Webhook,
};

const TOKEN_TIME: Duration = Duration::from_secs(10);
const USER_AGENT: &str = concat!("Surehook/", env!("CARGO_PKG_VERSION"));

struct Header<'a> {
    name: &'a str,
    value: Cow<'a, str>,
    secret: bool,
}

fn public<'a>(name: &'a str, value: impl Into<Cow<'a, str>>) -> Header<'a> {
    Header { name, value: value.into(), secret: false }
}

fn secret<'a>(name: &'a str, value: impl Into<Cow<'a, str>>) -> Header<'a> {
    Header { secret: true, ..public(name, value) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Delivery,
    /// The operator chose this address, so the guard against tenants' URLs does not apply.
    Telegram,
    /// The whole of the reply is needed, and not only its start.
    Token,
}

pub struct Request<'a> {
    pub webhook: &'a Webhook,
    pub target: Cow<'a, Target>,
    pub purpose: Purpose,
    headers: Vec<Header<'a>>,
    token: Option<Secret>,
}

impl<'a> Request<'a> {
    pub fn signed(
        webhook: &'a Webhook,
        url: &'a Target,
        event: &Event,
        format: BodyFormat,
        now: Timestamp,
    ) -> (Self, String) {
        let body = event.body(format);
        let (id, name) = (event.id.as_str(), event.name.as_str());
        let message = Message { id, name, timestamp: &now.unix_seconds().to_string(), body: &body };
        let scheme = webhook.policy.signature.scheme();

        let mut headers = Vec::with_capacity(8);
        for (name, value) in [("Content-Type", "application/json"), ("User-Agent", USER_AGENT)] {
            if webhook.headers.get(name).is_none() && !scheme.sets_header(name) {
                headers.push(public(name, value));
            }
        }
        headers.push(public("webhook-id", id.to_owned()));
        let signature = scheme.sign(&message, webhook.keys.live(now));
        headers.extend(signature.map(|(name, value)| public(name, value)));
        headers.extend(webhook.headers.iter().map(|(name, value)| secret(name, value.as_str())));
        headers.extend(url.credentials().map(|it| secret("Authorization", format!("Basic {it}"))));
        (
            Self {
                webhook,
                target: Cow::Borrowed(url),
                purpose: Purpose::Delivery,
                headers,
                token: None,
            },
            body,
        )
    }

    pub fn to_telegram(
        webhook: &'a Webhook,
        chat: &Telegram,
        api: &Url,
        event: &Event,
        is_test: bool,
    ) -> (Self, String) {
        let headers =
            vec![public("Content-Type", "application/json"), public("User-Agent", USER_AGENT)];
        let target = Cow::Owned(chat.target(api));
        (
            Self { webhook, target, purpose: Purpose::Telegram, headers, token: None },
            chat.body(event, is_test),
        )
    }

    pub fn for_token(webhook: &'a Webhook, oauth: &'a OAuth2) -> (Self, String) {
        let mut headers = vec![
            public("Content-Type", "application/x-www-form-urlencoded"),
            public("Accept", "application/json"),
            public("User-Agent", USER_AGENT),
        ];
        if oauth.auth_method == AuthMethod::Basic {
            headers.push(secret("Authorization", format!("Basic {}", oauth.credentials())));
        }
        let target = Cow::Borrowed(&oauth.token_url);
        (Self { webhook, target, purpose: Purpose::Token, headers, token: None }, oauth.form())
    }

    pub fn mark_as_test(&mut self) {
        self.headers.push(public("webhook-test", "true"));
    }

    pub fn authorize(&mut self, token: Secret) {
        self.headers.push(secret("Authorization", format!("Bearer {}", token.expose())));
        self.token = Some(token);
    }

    pub fn tls(&self) -> Option<&Arc<TlsSettings>> {
        self.webhook.tls.as_ref()
    }

    pub fn timeout(&self) -> Duration {
        match self.purpose {
            Purpose::Token => self.webhook.policy.timeout.duration().min(TOKEN_TIME),
            _ => self.webhook.policy.timeout.duration(),
        }
    }

    /// A function that masks every secret in text from the receiver, which may echo the request, and
    /// cuts the text to a number of bytes.
    pub(crate) fn redactor(&self) -> impl Fn(&str, usize) -> String {
        let token = self.token.iter().map(|it| it.expose().to_owned());
        let redactor = LazyCell::new(|| Redactor::new(self.webhook.secrets().chain(token)));
        move |text, max_bytes| match self.webhook.destination.telegram() {
            Some(chat) => redactor.redact(&chat.redact(text), max_bytes),
            // Most replies are this short, and the secrets are not collected for them.
            None if text.len() < MIN_REDACTED_BYTES.min(max_bytes) => text.into(),
            None => redactor.redact(text, max_bytes),
        }
    }

    /// For the log.
    pub fn masked_url(&self) -> String {
        let mut url = self.target.url().clone();
        if let Some(chat) = self.webhook.destination.telegram() {
            url.set_path(&chat.redact(url.path()));
        }
        mask(url).into()
    }

    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|header| (header.name, &*header.value))
    }

    pub fn masked_headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers
            .iter()
            .map(|header| (header.name, if header.secret { MASK } else { &*header.value }))
    }
}
