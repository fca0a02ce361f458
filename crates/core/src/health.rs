//! How a receiver is doing, judged from its attempts as they are recorded.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    alert::{Alerts, DIGEST_INTERVAL},
    attempt::Attempt,
    delivery::{Delivery, DeliveryState},
    id::DeliverySeq,
    scheduler::Job,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

const FAILING_AFTER: u32 = 3;
pub(crate) const DOWN_AFTER: u32 = 20;
/// One event that crashes a receiver is not an outage.
const DOWN_DELIVERIES: usize = 3;
const DAY: Duration = Duration::from_hours(24);

words! {
    #[derive(Default)]
    pub enum HealthState {
        #[default]
        Healthy = "healthy",
        /// Three attempts in a row have failed.
        Failing = "failing",
        /// Its deliveries wait, and take turns to probe it.
        Down = "down",
    }
}

/// What is stored. It changes rarely, and is written only then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub state: HealthState,
    pub since: Timestamp,
    failing: Option<Stretch>,
    incident: Option<Stretch>,
    pub alerts: Alerts,
    /// Set while the receiver's certificate is near its end: that end, and when it was seen.
    expiring: Option<(Timestamp, Timestamp)>,
}

/// A time of trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stretch {
    start: Timestamp,
    /// Kept to the hour, so that a long stretch is not written on every attempt.
    last: Timestamp,
}

impl Stretch {
    /// `earlier` carried on to `now`, or a new stretch if a day has passed without trouble. The
    /// extra hours allow for the jitter on a daily retry.
    fn extend(earlier: Option<Self>, start: Timestamp, now: Timestamp) -> Self {
        match earlier.filter(|it| now.since(it.last) < DAY + Duration::from_hours(4)) {
            Some(it) if now.since(it.last) < Duration::from_hours(1) => {
                Self { start: it.start.min(start), ..it }
            }
            Some(it) => Self { start: it.start.min(start), last: now },
            None => Self { start, last: now },
        }
    }
}

impl Health {
    pub fn new(now: Timestamp) -> Self {
        Self { since: now, ..Self::default() }
    }

    /// No event that the latest incident kept from the receiver is older than this.
    pub fn incident_start(&self) -> Option<Timestamp> {
        self.incident.map(|it| it.start)
    }

    /// When the first of the failures since the last success happened, unless it is healthy.
    pub fn failing_since(&self) -> Option<Timestamp> {
        self.failing.map(|it| it.start)
    }

    pub fn certificate_expiring_at(&self) -> Option<Timestamp> {
        self.expiring.map(|(at, _)| at)
    }

    /// Whether an alert or a finding may come of it.
    pub fn needs_attention(&self) -> bool {
        self.state != HealthState::Healthy || !self.alerts.is_quiet() || self.expiring.is_some()
    }

    /// Better news waits a little, or servers with different certificates behind one name would
    /// cause a write on every attempt.
    fn note_certificate(&mut self, expires_at: Option<Timestamp>, now: Timestamp) {
        let expiring = expires_at.filter(|at| *at < now + 14 * DAY);
        let is_news = match self.expiring {
            Some((known, _)) if expiring.is_some_and(|at| at <= known) => expiring < Some(known),
            Some((_, seen_at)) => now.since(seen_at) > Duration::from_secs(2),
            None => true,
        };
        if is_news {
            self.expiring = expiring.map(|at| (at, now));
        }
    }

    /// The webhook has been switched off, and `oldest` is the first event that this costs it.
    pub fn note_disabling(&mut self, oldest: Timestamp, now: Timestamp) {
        // An event takes its time before it commits, so a later one may bear an earlier time.
        self.note_incident(oldest - Duration::from_mins(5), now);
    }

    /// A delivery that was created at `created_at` has failed for good.
    pub fn note_given_up(&mut self, created_at: Timestamp, now: Timestamp) {
        self.note_incident(created_at, now);
        self.alerts.delivery_in_trouble(now);
    }

    /// Notes that events from `start` on may have been missed.
    fn note_incident(&mut self, start: Timestamp, now: Timestamp) {
        self.incident = Some(Stretch::extend(self.incident, start, now));
    }

    /// A fresh start for a webhook that was disabled. Its incident lasted until now.
    pub fn reactivated(mut self, now: Timestamp) -> Self {
        self.alerts.reactivated();
        Self {
            incident: self.incident.map(|it| Stretch { last: now, ..it }),
            failing: None,
            state: HealthState::Healthy,
            since: now,
            ..self
        }
    }

    pub fn change_to(&mut self, state: HealthState, now: Timestamp) {
        if self.state != state {
            (self.state, self.since) = (state, now);
        }
    }
}

/// A webhook's health, with the counts behind it. The counts live in memory only.
#[derive(Clone, Debug)]
pub struct Watch {
    pub health: Health,
    failures: u32,
    failing: Option<Stretch>,
    last_failed_at: Timestamp,
    oldest_failed: Option<Timestamp>,
    overloads: u32,
    overloaded: Vec<DeliverySeq>,
}

impl Watch {
    fn new(health: Health) -> Self {
        Self {
            health,
            failures: 0,
            failing: health.failing,
            last_failed_at: Timestamp::default(),
            oldest_failed: None,
            overloads: 0,
            overloaded: Vec::new(),
        }
    }

    /// The counts so far are void if the webhook's state has been changed elsewhere.
    pub fn resume(earlier: Option<&Self>, health: Health) -> Self {
        match earlier
            .filter(|it| (it.health.state, it.health.since) == (health.state, health.since))
        {
            Some(earlier) => Self { health, ..earlier.clone() },
            None => Self::new(health),
        }
    }

    /// Whether a new watch on the same health would do as well.
    pub fn is_blank(&self) -> bool {
        self.failures == 0
    }

    /// Applies an attempt to its receiver's health, and then to its delivery. `jitter` is a random
    /// number from 0 to 1.
    pub fn record(
        &mut self,
        webhook: &Webhook,
        delivery: &mut Delivery,
        job: &Job,
        attempt: &Attempt,
        jitter: f64,
    ) {
        let now = attempt.ended_at();
        if attempt.status_code.is_some() {
            self.health.note_certificate(attempt.certificate_expires_at, now);
        }
        if attempt.succeeded() {
            self.health.alerts.succeeded();
            self.health.change_to(HealthState::Healthy, now);
            *self = Self::new(Health { failing: None, ..self.health });
        } else {
            self.count_failure(webhook, delivery, attempt);
        }
        let was_open = delivery.progress.is_open();
        let is_down = self.health.state == HealthState::Down;
        delivery.progress.record(job, attempt, Some(webhook), is_down, jitter);
        if was_open && delivery.progress.state == DeliveryState::Failed {
            self.health.note_given_up(delivery.created_at, now);
        }
        let an_hour_in = delivery.created_at + DIGEST_INTERVAL;
        let next = delivery
            .progress
            .due_at
            .filter(|_| delivery.progress.state == DeliveryState::Scheduled);
        if now < an_hour_in && next > Some(an_hour_in) {
            self.health.alerts.delivery_in_trouble(an_hour_in);
        }
    }

    fn count_failure(&mut self, webhook: &Webhook, delivery: &Delivery, attempt: &Attempt) {
        let now = attempt.ended_at();
        self.failures += 1;
        self.last_failed_at = now;
        self.failing = Some(Stretch::extend(self.failing, now, now));
        let oldest = *self.oldest_failed.insert(
            self.oldest_failed.map_or(delivery.created_at, |it| it.min(delivery.created_at)),
        );
        if attempt.met_overload() {
            self.overloads += 1;
            if self.overloaded.len() < DOWN_DELIVERIES && !self.overloaded.contains(&delivery.seq) {
                self.overloaded.push(delivery.seq);
            }
        } else {
            self.overloads = 0;
            self.overloaded.clear();
        }

        let stays_down = self.health.state == HealthState::Down && attempt.met_overload();
        let goes_down = self.overloads >= DOWN_AFTER && self.overloaded.len() == DOWN_DELIVERIES;
        let state = match self.health.state {
            _ if webhook.policy.probe_when_down && (stays_down || goes_down) => HealthState::Down,
            HealthState::Healthy if self.failures < FAILING_AFTER => return,
            _ => HealthState::Failing,
        };
        self.health.change_to(state, now);
        self.health.failing = self.failing;
        self.health.note_incident(oldest, now);
    }

    /// The webhook, disabled, if it has failed every day for `disable_after` with no success.
    pub fn disable(&self, webhook: &Webhook, now: Timestamp) -> Option<Webhook> {
        let since = self.failing.filter(|_| webhook.is_enabled())?.start;
        // Not by `now`, which a jump of the clock may have moved since the failure.
        (self.last_failed_at.since(since) >= webhook.policy.disable_after?.duration()).then(|| {
            let mut health = self.health;
            health.alerts.disabled(since);
            Webhook { health, ..webhook.clone() }.with_status(WebhookStatus::Disabled, now)
        })
    }
}
