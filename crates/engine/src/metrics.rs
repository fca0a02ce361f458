//! Prometheus metrics. No label holds a space or webhook, so their number is fixed.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use surehook_core::{
    access::Permission, attempt::Attempt, diagnosis::ErrorLabel, health::HealthState,
    webhook::WebhookStatus,
};
use surehook_sender::OwnFault;
use surehook_store::Queue;

use crate::{Caller, Engine, Error, Result, now};

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    accepted: Counter,
    attempts: Family<Label, Counter>,
    attempt_seconds: Histogram,
    commit_seconds: Histogram,
    put_off: Counter,
    warned_at: Mutex<Option<Instant>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let attempts = Family::<Label, Counter>::default();
        // A series that starts at zero shows its first rise.
        ErrorLabel::ALL
            .iter()
            .for_each(|label| drop(attempts.get_or_create(&[("label", label.as_str())])));
        Self {
            accepted: Counter::default(),
            put_off: Counter::default(),
            warned_at: Mutex::default(),
            attempts,
            attempt_seconds: Histogram::new(exponential_buckets(0.004, 2.0, 15)),
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 15)),
        }
    }
}

impl Metrics {
    pub fn attempted(&self, attempt: &Attempt) {
        self.attempts.get_or_create(&[("label", attempt.label().as_str())]).inc();
        self.attempt_seconds.observe(f64::from(attempt.duration_ms) / 1000.0);
    }

    /// It is logged only now and then, as every lane may meet the same fault.
    pub fn put_off(&self, fault: &OwnFault) {
        self.put_off.inc();
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
            *warned_at = Some(Instant::now());
            tracing::warn!(%fault, "attempts are being put off");
        }
    }

    pub fn committed(&self, events: u64, took: Duration) {
        self.accepted.inc_by(events);
        self.commit_seconds.observe(took.as_secs_f64());
    }
}

impl Engine {
    /// In the OpenMetrics text format.
    pub async fn metrics(&self, caller: &Caller) -> Result<String> {
        caller.require(Permission::Read)?;
        if caller.is_confined() {
            return Err(Error::Forbidden("metrics need a key that is not tied to a space".into()));
        }
        let Metrics { accepted, attempts, attempt_seconds, commit_seconds, put_off, .. } =
            &self.metrics;
        let mut registry = Registry::with_prefix("surehook");
        registry.register("events_accepted", "New events that this node stored", accepted.clone());
        registry.register(
            "attempts",
            "Attempts that this node made, without tests",
            attempts.clone(),
        );
        registry.register(
            "attempt_duration_seconds",
            "From DNS to the response's headers",
            attempt_seconds.clone(),
        );
        registry.register(
            "commit_duration_seconds",
            "The time that a batch took to write",
            commit_seconds.clone(),
        );

        registry.register(
            "attempts_put_off",
            "Attempts that waited for a fault on this side",
            put_off.clone(),
        );

        // The counters are still worth having while the store is away.
        let queues = self.store.queues(caller.owner(), None).await.ok();
        let catalog = self.store.catalog();
        let is_active = |queue: &&Queue| {
            catalog.webhook(queue.webhook).is_some_and(|it| it.status == WebhookStatus::Active)
        };
        let with_health = |state| {
            catalog
                .troubled_webhooks()
                .filter(|it| it.health.state == state && it.is_enabled())
                .count() as f64
        };
        let mut gauge =
            |name, help, value: f64| registry.register(name, help, ConstGauge::new(value));
        gauge(
            "webhooks_failing",
            "Webhooks whose health is failing",
            with_health(HealthState::Failing),
        );
        gauge("webhooks_down", "Webhooks whose health is down", with_health(HealthState::Down));
        if let Some(queues) = queues {
            let oldest =
                queues.iter().filter(is_active).map(|queue| now().since(queue.first_due_at)).max();
            gauge(
                "backlog",
                "Open deliveries on all nodes",
                queues.iter().map(|it| it.length).sum::<u64>() as f64,
            );
            gauge(
                "oldest_due_age_seconds",
                "How long the oldest due delivery to an active webhook has waited",
                oldest.unwrap_or_default().as_secs_f64(),
            );
        }
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a string cannot fail");
        Ok(text)
    }
}
