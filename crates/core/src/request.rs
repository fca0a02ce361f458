//! The HTTP request of one attempt.

use std::borrow::Cow;

use crate::{
    event::{BodyFormat, Event},
    secret::MASK,
    signature::Message,
    time::Timestamp,
    webhook::Webhook,
};

const USER_AGENT: &str = concat!("Surehook/", env!("CARGO_PKG_VERSION"));

struct Header<'a> {
    name: &'a str,
    value: Cow<'a, str>,
    secret: bool,
}

pub struct Request<'a> {
    headers: Vec<Header<'a>>,
}

impl<'a> Request<'a> {
    /// Returns the body apart, so that it need not outlive its sending.
    ///
    /// Uses the webhook as it is now, so that a corrected URL, header or secret fixes retries too.
    pub fn new(
        webhook: &'a Webhook,
        event: &Event,
        format: BodyFormat,
        now: Timestamp,
    ) -> (Self, String) {
        let body = event.body(format);
        let (id, name) = (event.id.as_str(), event.name.as_str());
        let message = Message { id, name, timestamp: &now.unix_seconds().to_string(), body: &body };
        let scheme = webhook.policy.signature.scheme();
        let public = |name, value| Header { name, value, secret: false };
        let secret = |name, value| Header { name, value, secret: true };

        let mut headers = Vec::with_capacity(8);
        for (name, value) in [("Content-Type", "application/json"), ("User-Agent", USER_AGENT)] {
            if webhook.headers.get(name).is_none() && !scheme.sets_header(name) {
                headers.push(public(name, value.into()));
            }
        }
        headers.push(public("webhook-id", id.to_owned().into()));
        let signature = scheme.sign(&message, webhook.keys.live(now));
        headers.extend(signature.map(|(name, value)| public(name, value.into())));
        headers.extend(
            webhook.headers.iter().map(|(name, value)| secret(name, value.as_str().into())),
        );
        if let Some(credentials) = webhook.url.credentials() {
            headers.push(secret("Authorization", format!("Basic {credentials}").into()));
        }
        (Self { headers }, body)
    }

    pub fn mark_as_test(&mut self) {
        self.headers.push(Header { name: "webhook-test", value: "true".into(), secret: false });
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
