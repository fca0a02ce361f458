//! The life cycle of one event on its way to one webhook.

use std::time::Duration;

use crate::{
    attempt::{Attempt, Trigger},
    diagnosis::ErrorLabel,
    event::BodyFormat,
    id::{DeliveryId, DeliverySeq, EventSeq, ReplaySeq, SpaceSeq, WebhookSeq},
    policy::Policy,
    scheduler::Job,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

words! {
    pub enum DeliveryState {
        /// No automatic attempt has finished yet.
        Pending = "pending",
        /// The last attempt failed and another will follow.
        Scheduled = "scheduled",
        Success = "success",
        /// Nothing more is tried automatically.
        Failed = "failed",
    }
}

words! {
    pub enum FailureReason {
        RetriesExhausted = "retries_exhausted",
        WindowExpired = "window_expired",
        Cancelled = "cancelled",
        WebhookDisabled = "webhook_disabled",
        WebhookDeleted = "webhook_deleted",
    }
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub seq: DeliverySeq,
    pub id: DeliveryId,
    pub event: EventSeq,
    pub space: SpaceSeq,
    pub webhook: WebhookSeq,
    pub body: BodyFormat,
    pub bytes: u32,
    pub created_at: Timestamp,
    pub progress: Progress,
}

impl Delivery {
    /// The next automatic attempt, or the one that `replay` asks for.
    pub fn job(&self, replay: Option<ReplaySeq>) -> Job {
        Job {
            delivery: self.seq,
            replay,
            webhook: self.webhook,
            event: self.event,
            trigger: match (replay, self.progress.state) {
                (Some(_), _) => Trigger::Replay,
                (None, DeliveryState::Pending) => Trigger::First,
                (None, _) => Trigger::Retry,
            },
            body: self.body,
            bytes: self.bytes,
            generation: self.progress.generation,
            window_ends_at: self.progress.window_ends_at,
        }
    }
}

/// The part of a delivery that changes. Only the methods here change it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub state: DeliveryState,
    pub failure_reason: Option<FailureReason>,
    /// Every attempt, replays included.
    pub attempt_count: u32,
    /// The attempts that the schedule has paid for: the first, and then retries.
    pub tries: u32,
    /// Rises when the delivery ends, so that a failure that was in flight then changes nothing.
    pub generation: u32,
    /// When the next automatic attempt may start. Set exactly while the delivery is open.
    pub due_at: Option<Timestamp>,
    pub window_ends_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The label of the last attempt.
    pub error_label: Option<ErrorLabel>,
    pub status_code: Option<u16>,
}

impl Progress {
    pub fn new(policy: &Policy, now: Timestamp) -> Self {
        Self {
            state: DeliveryState::Pending,
            failure_reason: None,
            attempt_count: 0,
            tries: 0,
            generation: 0,
            due_at: Some(now),
            window_ends_at: now + policy.retry_window.duration(),
            ended_at: None,
            error_label: None,
            status_code: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.due_at.is_some()
    }

    pub fn retries_used(&self) -> u32 {
        self.tries.saturating_sub(1)
    }

    /// Takes in an attempt that started in `generation`. `webhook` is `None` once deleted, and
    /// `jitter` is a random number from 0 to 1.
    pub fn record(
        &mut self,
        attempt: &Attempt,
        generation: u32,
        webhook: Option<&Webhook>,
        jitter: f64,
    ) {
        self.attempt_count += 1;
        if self.state == DeliveryState::Success {
            return;
        }
        self.error_label = Some(attempt.label());
        self.status_code = attempt.status_code;
        let on_schedule = attempt.trigger != Trigger::Replay && generation == self.generation;
        self.tries += u32::from(on_schedule);
        let now = attempt.ended_at();
        // A success counts however late it is: the receiver has the event, and a record that
        // said otherwise would have someone send a payment twice.
        if attempt.succeeded() {
            self.end(DeliveryState::Success, None, now);
        } else if on_schedule {
            match self.next_retry(attempt, webhook, jitter) {
                Ok(due_at) => (self.state, self.due_at) = (DeliveryState::Scheduled, Some(due_at)),
                Err(reason) => self.fail(reason, now),
            }
        }
    }

    fn next_retry(
        &self,
        attempt: &Attempt,
        webhook: Option<&Webhook>,
        jitter: f64,
    ) -> Result<Timestamp, FailureReason> {
        let webhook = webhook.ok_or(FailureReason::WebhookDeleted)?;
        if webhook.status == WebhookStatus::Disabled {
            return Err(FailureReason::WebhookDisabled);
        }
        let delay = webhook.policy.retry_delay(self.retries_used());
        let delay: Duration = delay.ok_or(FailureReason::RetriesExhausted)?;
        let due_at =
            attempt.ended_at() + delay.mul_f64(1.0 + jitter / 10.0).max(attempt.retry_after());
        (due_at < self.window_ends_at).then_some(due_at).ok_or(FailureReason::WindowExpired)
    }

    /// Gives up on an open delivery. One that has ended stays as it is.
    pub fn fail(&mut self, reason: FailureReason, now: Timestamp) {
        if self.is_open() {
            self.end(DeliveryState::Failed, Some(reason), now);
        }
    }

    fn end(&mut self, state: DeliveryState, reason: Option<FailureReason>, now: Timestamp) {
        self.state = state;
        self.failure_reason = reason;
        self.generation += 1;
        self.due_at = None;
        self.ended_at = Some(now);
    }
}
