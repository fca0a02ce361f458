//! How a receiver is doing, judged from its attempts as they are recorded.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    attempt::Attempt,
    delivery::{Delivery, DeliveryState},
    id::DeliverySeq,
    scheduler::Job,
    time::Timestamp,
    webhook::Webhook,
};

const FAILING_AFTER: u32 = 3;
const DOWN_AFTER: u32 = 20;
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

    /// Notes that events from `start` on may have been missed.
    pub fn note_incident(&mut self, start: Timestamp, now: Timestamp) {
        self.incident = Some(Stretch::extend(self.incident, start, now));
    }

    /// A fresh start for a webhook that was disabled. Its incident lasted until now.
    pub fn reactivated(self, now: Timestamp) -> Self {
        Self { incident: self.incident.map(|it| Stretch { last: now, ..it }), ..Self::new(now) }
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
    oldest_failed: Option<Timestamp>,
    overloads: u32,
    overloaded: Vec<DeliverySeq>,
}

impl Watch {
    pub fn new(health: Health) -> Self {
        Self {
            health,
            failures: 0,
            failing: health.failing,
            oldest_failed: None,
            overloads: 0,
            overloaded: Vec::new(),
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
        if attempt.succeeded() {
            self.health.change_to(HealthState::Healthy, now);
            *self = Self::new(Health { failing: None, ..self.health });
        } else {
            self.count_failure(webhook, delivery, attempt);
        }
        let was_open = delivery.progress.is_open();
        let is_down = self.health.state == HealthState::Down;
        delivery.progress.record(job, attempt, Some(webhook), is_down, jitter);
        if was_open && delivery.progress.state == DeliveryState::Failed {
            self.health.note_incident(delivery.created_at, now);
        }
    }

    fn count_failure(&mut self, webhook: &Webhook, delivery: &Delivery, attempt: &Attempt) {
        let now = attempt.ended_at();
        self.failures += 1;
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

    /// Whether it has failed every day for `disable_after`, with no success.
    pub fn calls_for_disabling(&self, webhook: &Webhook, now: Timestamp) -> bool {
        let (Some(failing), Some(limit)) = (self.failing, webhook.policy.disable_after) else {
            return false;
        };
        now.since(failing.start) >= limit.duration()
    }
}
