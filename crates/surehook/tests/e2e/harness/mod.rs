//! A server, the peers round it, and ways to wait.

mod api;
mod browser;
mod clock;
mod command;
mod dns;
mod link;
mod load;
mod postgres;
mod receiver;
mod server;
mod smtp;
mod trace;
mod visitor;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::{
    api::{Api, Reply},
    browser::Browser,
    clock::Clock,
    command::{Run, free_address, python},
    dns::Dns,
    link::Link,
    load::Publishers,
    postgres::Postgres,
    receiver::{Answer, Gate, Received, Receiver, closed_port},
    server::{ADMIN_KEY, Server, Setup},
    smtp::{Mood, Smtp},
    trace::{KillPoint, Trace},
    visitor::Visitor,
};

/// The limit on a wait. It only ends a test that would never pass.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Polls until `check` gives a value.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(started.elapsed() < LONGEST_WAIT, "gave up waiting for {what}");
        tokio::time::sleep(
            (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        )
        .await;
    }
}

/// Waits for a future, for no longer than [`eventually`] polls.
pub async fn in_the_end<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(LONGEST_WAIT, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For what can only be waited for by the clock, such as the end of an overlap.
pub async fn until_past(time: &Value) {
    eventually("a time to pass", async || (jiff::Timestamp::now() > timestamp(time)).then_some(()))
        .await;
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn timestamp(value: &Value) -> jiff::Timestamp {
    text(value).parse().unwrap()
}

pub fn seconds_between(earlier: &Value, later: &Value) -> f64 {
    timestamp(later).duration_since(timestamp(earlier)).as_secs_f64()
}

/// One field of each item.
pub fn each(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// Checks the fields that `expected` names, and no others.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(field), Some(value), "{field} in {actual:#}");
    }
}
