//! One try of a delivery: what came back, and the row of the log made from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::{
    diagnosis::{Cause, ErrorLabel, Failure},
    id::{AttemptId, SpaceSeq, WebhookSeq},
    request::{Purpose, Request},
    secret::MASK,
    target::{Target, mask},
    telegram::Refusal,
    time::Timestamp,
};

/// How much of a response's body is kept.
pub const EXCERPT_BYTES: usize = 512;
/// What a receiver answers when it, and not one event, is in trouble.
pub const OVERLOAD_STATUSES: [u16; 4] = [429, 502, 503, 504];
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
const DETAIL_BYTES: usize = 4096;
const KEPT_HEADERS: usize = 32;
const HEADER_NAME_BYTES: usize = 64;
const HEADER_VALUE_BYTES: usize = 256;

words! {
    pub enum Trigger {
        First = "first",
        Retry = "retry",
        Probe = "probe",
        Replay = "replay",
        Test = "test",
    }
}

words! {
    pub enum AttemptStatus {
        Success = "success",
        Failed = "failed",
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderLines,
    pub excerpt: Vec<u8>,
    pub certificate_expires_at: Option<Timestamp>,
}

/// Milliseconds spent in each phase. A reused connection skips the first three.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Timings {
    pub dns_ms: u32,
    pub connect_ms: u32,
    pub tls_ms: u32,
    pub wait_ms: u32,
}

/// What the network did with a request.
#[derive(Debug)]
pub struct Exchange {
    pub result: Result<Response, Failure>,
    /// From the start of DNS to the response's headers.
    pub duration: Duration,
    pub timings: Timings,
}

/// Headers as `name: value` lines, which is cheap to build and to store.
#[derive(Clone, Debug, Default)]
pub struct HeaderLines(pub String);

impl HeaderLines {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(": "))
    }

    pub fn get(&self, wanted: &str) -> Option<&str> {
        self.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for HeaderLines {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(headers: I) -> Self {
        let mut lines = String::with_capacity(256);
        for (name, value) in headers {
            lines.extend([name.as_ref(), ": ", value.as_ref(), "\n"]);
        }
        Self(lines)
    }
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub space: SpaceSeq,
    pub webhook: WebhookSeq,
    pub trigger: Trigger,
    pub sent_at: Timestamp,
    pub duration_ms: u32,
    pub url: String,
    pub request_headers: HeaderLines,
    pub status_code: Option<u16>,
    pub response: Option<String>,
    pub failure: Option<Box<Diagnosis>>,
    /// How long the receiver asked to be left alone. It is not logged.
    pub retry_after: Duration,
    /// It goes to the webhook's health, and is not logged.
    pub certificate_expires_at: Option<Timestamp>,
}

/// What is kept of failed attempts only.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub failure: Failure,
    pub response_headers: HeaderLines,
    pub timings: Timings,
}

impl Attempt {
    /// Judges an exchange by the webhook's policy, and keeps none of the webhook's secrets.
    pub fn new(
        request: &Request,
        trigger: Trigger,
        sent_at: Timestamp,
        exchange: Exchange,
    ) -> Self {
        let (webhook, response) = (request.webhook, exchange.result.as_ref().ok());
        let refusal =
            response.filter(|_| request.purpose == Purpose::Telegram).and_then(Refusal::of);
        let failure = match (&exchange.result, &refusal) {
            (_, Some(refusal)) => Some(refusal.failure()),
            (Ok(response), _) if webhook.policy.accepts(response.status) => None,
            (Ok(Response { status: 401, .. }), _) if webhook.oauth2.is_some() => {
                Some(Failure::new(
                    Cause::TokenRejected,
                    "The receiver answered 401 Unauthorized to the OAuth2 token.",
                ))
            }
            (Ok(response), _) => Some(Failure::of_response(response, &request.target)),
            (Err(failure), _) => Some(failure.clone()),
        };
        let asked_to_wait =
            response.filter(|it| failure.is_some() && matches!(it.status, 429 | 503));
        let retry_after = refusal.and_then(|it| it.retry_after()).or_else(|| {
            parse_retry_after(
                asked_to_wait?.headers.get("retry-after")?.trim(),
                sent_at + exchange.duration,
            )
        });
        let redact = request.redactor();
        let diagnose = |failure: Failure| Diagnosis {
            failure: Failure::new(failure.cause, redact(&failure.detail, DETAIL_BYTES)),
            response_headers: response
                .map(|it| kept_headers(it, &request.target, &redact))
                .unwrap_or_default(),
            timings: exchange.timings,
        };
        Self {
            id: AttemptId::generate(sent_at),
            space: webhook.space,
            webhook: webhook.seq,
            trigger,
            sent_at,
            duration_ms: exchange.duration.as_millis() as u32,
            url: request.masked_url(),
            request_headers: request.masked_headers().collect(),
            status_code: response.map(|response| response.status),
            response: response.map(|it| redact(&String::from_utf8_lossy(&it.excerpt), usize::MAX)),
            retry_after: retry_after.unwrap_or_default().min(MAX_RETRY_AFTER),
            certificate_expires_at: response.and_then(|it| it.certificate_expires_at),
            failure: failure.map(diagnose).map(Box::new),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.failure.is_none()
    }

    pub fn label(&self) -> ErrorLabel {
        self.failure.as_ref().map_or(ErrorLabel::Ok, |it| it.failure.cause.label())
    }

    pub fn ended_at(&self) -> Timestamp {
        self.sent_at + Duration::from_millis(u64::from(self.duration_ms) + 1)
    }

    /// Whether the receiver as a whole seems to be in trouble, rather than this one event.
    pub fn met_overload(&self) -> bool {
        !self.succeeded() && is_overload(self.status_code)
    }
}

pub(crate) fn is_overload(status_code: Option<u16>) -> bool {
    status_code.is_none_or(|code| OVERLOAD_STATUSES.contains(&code))
}

fn parse_retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(text.parse().unwrap_or(u64::MAX)));
    }
    Some(Timestamp::from(httpdate::parse_http_date(text).ok()?).since(now))
}

/// A bounded copy of a response's headers, without what could be a secret.
fn kept_headers(
    response: &Response,
    target: &Target,
    redact: impl Fn(&str, usize) -> String,
) -> HeaderLines {
    let location = response.headers.get("location").and_then(|it| target.resolve(it)).map(mask);
    let keep = |(name, value)| {
        let value = match str::to_ascii_lowercase(name).as_str() {
            "set-cookie" => MASK,
            "location" => location.as_ref().map_or("", Url::as_str),
            _ => value,
        };
        (redact(name, HEADER_NAME_BYTES), redact(value, HEADER_VALUE_BYTES))
    };
    response.headers.iter().take(KEPT_HEADERS).map(keep).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{destination::Destination, event::BodyFormat, profile::Profiles, webhook::Webhook};

    proptest! {
        #[test]
        fn any_retry_after_is_read_or_ignored(
            text in "[-+ ]?[0-9]{0,22}.?|(Sat|Fri|.), [0-3][0-9] (Jan|Dec) [129][09][0-9]{2} [0-2]0:00:[0-6]0 GMT",
        ) {
            let wait = parse_retry_after(&text, Timestamp(0));
            prop_assert!(wait.is_none() || text.ends_with("GMT") || !text.contains(['-', '+', ' ']));
        }
    }

    fn failed_attempt(webhook: Value, headers: HeaderLines, body: &str) -> Attempt {
        let (now, profiles) = (Timestamp(0), Profiles::new(&[].into(), "standard").unwrap());
        let fields = serde_json::from_str(&webhook.to_string()).unwrap();
        let webhook = Webhook::create(WebhookSeq(1), SpaceSeq(1), fields, &profiles, now).unwrap();
        let event = r#"{"id": "e", "name": "a", "api_version": "1", "data": 1,
            "created_at": "2027-01-02T00:00:00Z"}"#;
        let event = serde_json::from_str(event).unwrap();
        let api = "https://telegram.test".parse().unwrap();
        let (request, _) = match &webhook.destination {
            Destination::Url(url) => Request::signed(&webhook, url, &event, BodyFormat::Data, now),
            Destination::Telegram(chat) => {
                Request::to_telegram(&webhook, chat, &api, &event, false)
            }
        };
        let response =
            Response { status: 500, headers, excerpt: body.into(), certificate_expires_at: None };
        let exchange = Exchange {
            result: Ok(response),
            duration: Duration::ZERO,
            timings: Timings::default(),
        };
        Attempt::new(&request, Trigger::First, now, exchange)
    }

    #[test]
    fn a_token_in_the_path_is_not_logged() {
        let zapier = json!({"url": "https://zap.test/catch/123456/abcdef/"});
        let attempt = failed_attempt(zapier, HeaderLines::default(), "no /catch/123456/abcdef/");
        assert_eq!(attempt.url, "https://zap.test/catch/***/***/");
        assert_eq!(attempt.response.unwrap(), "no /catch/***/");

        let telegram = json!({"telegram": {"bot_token": "123456:AbC-dEf", "chat_id": 5}});
        let attempt = failed_attempt(telegram, HeaderLines::default(), "no bot123456%3AAbC-dEf");
        assert_eq!(attempt.url, "https://telegram.test/bot***/sendMessage");
        assert_eq!(attempt.response.unwrap(), "no bot***");
    }

    #[test]
    fn few_headers_are_kept_and_no_part_of_a_secret() {
        let secret = |n| format!("secret-{n:02}-{}", "x".repeat(4000));
        let secrets: Value = (0..32).map(|n| (format!("X-{n}"), secret(n))).collect();
        let first = [
            ("Location".into(), "/hooks/catch/123456/abcdef/?a=b".into()),
            ("Set-Cookie".into(), "a=b".into()),
            (secret(1), format!("{}{}", "-".repeat(252), secret(2))),
        ];
        let rest = (0..253).map(|n| (format!("{n:-<99}"), "y".repeat(300)));
        let webhook = json!({"url": "https://shop.test/", "headers": secrets});
        let attempt = failed_attempt(webhook, first.into_iter().chain(rest).collect(), "");
        let kept = attempt.failure.unwrap().response_headers;
        let kept: Vec<_> = kept.iter().collect();
        assert_eq!(kept.len(), 32);
        assert_eq!(kept[0], ("Location", "https://shop.test/hooks/catch/***/***/?a=***"));
        assert_eq!(kept[1], ("Set-Cookie", "***"));
        assert_eq!(kept[2], ("***", &*format!("{}***", "-".repeat(252))));
        assert_eq!((kept[31].0.len(), kept[31].1.len()), (64, 256));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2027-01-02T10:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("120", Some(120)),
            ("Sat, 02 Jan 2027 10:05:00 GMT", Some(300)),
            ("Sat, 02 Jan 2027 09:00:00 GMT", Some(0)),
            ("Sun, 02 Jan 2028 10:00:00 GMT", Some(365 * 24 * 3600)),
            ("99999999999999999999", Some(u64::MAX)),
            ("-1", None),
            ("", None),
        ] {
            assert_eq!(parse_retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
