//! The life cycle of one event on its way to one webhook.

use std::{hash::BuildHasher, time::Duration};

use foldhash::quality::FixedState;

use crate::{
    attempt::{Attempt, Trigger, is_overload},
    diagnosis::ErrorLabel,
    event::BodyFormat,
    health::HealthState,
    id::{DeliveryId, DeliverySeq, EventSeq, ReplaySeq, SpaceSeq, WebhookSeq},
    policy::Policy,
    scheduler::Job,
    text::Line,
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
        FilterError = "filter_error",
    }
}

words! {
    /// Why an open delivery is not being sent. Waiting uses up no retry.
    pub enum WaitingFor {
        RetryDelay = "retry_delay",
        ReceiverDown = "receiver_down",
        RateLimit = "rate_limit",
        Concurrency = "concurrency",
        EarlierEvent = "earlier_event",
        Paused = "paused",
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
    /// Why the webhook's filter could not tell whether it wants the event.
    pub filter_error: Option<Line>,
    pub progress: Progress,
}

impl Delivery {
    /// A delivery that is due at once, and stands outside any order.
    pub fn new(
        seq: DeliverySeq,
        event: EventSeq,
        bytes: u32,
        webhook: &Webhook,
        now: Timestamp,
    ) -> Self {
        Self {
            seq,
            id: DeliveryId::generate(now),
            event,
            space: webhook.space,
            webhook: webhook.seq,
            body: webhook.policy.body,
            bytes,
            created_at: now,
            filter_error: None,
            progress: Progress::new(&webhook.policy, now),
        }
    }

    /// The same delivery, failed before it is sent, because the filter failed for this reason.
    pub fn with_filter_error(mut self, reason: Line) -> Self {
        self.progress.fail(FailureReason::FilterError, self.created_at);
        Self { filter_error: Some(reason), ..self }
    }

    /// Whether a bulk job must ask the webhook's filter before it sends this.
    pub fn needs_filtering(&self) -> bool {
        self.filter_error.is_some() && self.progress.state == DeliveryState::Failed
    }

    /// No JSON is empty, so a size of zero marks an event whose data has been erased.
    pub fn is_erased(&self) -> bool {
        self.bytes == 0
    }

    /// `is_sending` is whether its attempt is under way.
    pub fn waiting_for(
        &self,
        webhook: &Webhook,
        is_sending: bool,
        now: Timestamp,
    ) -> Option<WaitingFor> {
        let due_at = self.progress.due_at.filter(|_| !is_sending)?;
        let reasons = [
            (webhook.status == WebhookStatus::Paused, WaitingFor::Paused),
            (self.progress.is_blocked() || webhook.is_held_for_order, WaitingFor::EarlierEvent),
            (due_at > now, WaitingFor::RetryDelay),
            (webhook.health.state == HealthState::Down, WaitingFor::ReceiverDown),
            (webhook.policy.rate_limit.is_some(), WaitingFor::RateLimit),
        ];
        Some(
            reasons
                .into_iter()
                .find(|(holds, _)| *holds)
                .map_or(WaitingFor::Concurrency, |it| it.1),
        )
    }

    /// The next automatic attempt, or the one that `replay` asks for.
    pub fn job(&self, replay: Option<ReplaySeq>) -> Job {
        Job {
            delivery: self.seq,
            id: self.id,
            replay,
            webhook: self.webhook,
            trigger: match (replay, self.progress.state) {
                (Some(_), _) => Trigger::Replay,
                (None, DeliveryState::Pending) if self.progress.generation == 0 => Trigger::First,
                // It has been reopened.
                (None, DeliveryState::Pending) => Trigger::Replay,
                (None, DeliveryState::Success) if self.progress.tries == 0 => Trigger::Replay,
                (None, _) => Trigger::Retry,
            },
            body: self.body,
            bytes: self.bytes,
            generation: self.progress.generation,
            window_ends_at: self.progress.window_ends_at,
            // A replay of one delivery ignores ordering.
            order_key: (self.progress.order_key.as_ref().filter(|_| replay.is_none()))
                .map(|key| FixedState::default().hash_one(key)),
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
    /// Whether an outage has spared it a try since it was last opened.
    pub was_spared: bool,
    /// Rises on ending and reopening, so that a failure that was in flight then changes nothing.
    pub generation: u32,
    /// When the next automatic attempt may start. Set exactly while the delivery is open, and
    /// `NEVER` while it waits for an earlier event. A success is open while a bulk replay sends it
    /// again.
    pub due_at: Option<Timestamp>,
    pub window_ends_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The label of the last attempt.
    pub error_label: Option<ErrorLabel>,
    pub status_code: Option<u16>,
    /// Of the open deliveries with one key at one webhook, only the oldest is ever due.
    pub order_key: Option<Line>,
}

impl Progress {
    pub fn new(policy: &Policy, now: Timestamp) -> Self {
        Self {
            state: DeliveryState::Pending,
            failure_reason: None,
            attempt_count: 0,
            tries: 0,
            was_spared: false,
            generation: 0,
            due_at: Some(now),
            window_ends_at: now + policy.retry_window.duration(),
            ended_at: None,
            error_label: None,
            status_code: None,
            order_key: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.due_at.is_some()
    }

    pub fn retries_used(&self) -> u32 {
        self.tries.saturating_sub(1)
    }

    /// When it will be given up if every attempt fails, unless an outage holds it.
    pub fn given_up_at(&self, policy: &Policy) -> Timestamp {
        let delays = (self.tries..).map_while(|used| policy.retry_delay(used));
        let last_try = self.due_at.map(|due_at| delays.fold(due_at, |time, delay| time + delay));
        last_try.unwrap_or(Timestamp::NEVER).min(self.window_ends_at)
    }

    pub fn is_blocked(&self) -> bool {
        self.due_at == Some(Timestamp::NEVER)
    }

    /// Waits for the delivery of an earlier event about the same object.
    pub fn block(&mut self) {
        self.due_at = Some(Timestamp::NEVER);
    }

    /// The delivery before it has ended.
    pub fn unblock(&mut self, now: Timestamp) {
        self.due_at = Some(now);
    }

    /// Takes in an attempt. `webhook` is `None` once deleted, and `jitter` is a random number from
    /// 0 to 1.
    pub fn record(
        &mut self,
        job: &Job,
        attempt: &Attempt,
        webhook: Option<&Webhook>,
        is_down: bool,
        jitter: f64,
    ) {
        self.attempt_count += 1;
        let on_schedule = job.replay.is_none() && job.generation == self.generation;
        if self.state != DeliveryState::Success {
            (self.error_label, self.status_code) = (Some(attempt.label()), attempt.status_code);
        } else if !self.is_open() {
            return;
        }
        let is_free = is_down || job.trigger == Trigger::Probe;
        self.tries += u32::from(on_schedule && !is_free);
        self.was_spared |= on_schedule && is_free;
        let now = attempt.ended_at();
        // A success counts however late it is: the receiver has the event, and a record that
        // said otherwise would have someone send a payment twice.
        if attempt.succeeded() {
            self.end(DeliveryState::Success, None, now);
        } else if on_schedule {
            // Due now is the back of the queue, which is how deliveries take turns to probe.
            match if is_free { Ok(now) } else { self.next_retry(attempt, webhook, jitter) } {
                Ok(due_at) => self.schedule(due_at),
                Err(reason) => self.fail(reason, now),
            }
        }
    }

    fn schedule(&mut self, due_at: Timestamp) {
        if self.state == DeliveryState::Pending {
            self.state = DeliveryState::Scheduled;
        }
        // An earlier event may have been reopened while this one was in flight.
        if !self.is_blocked() {
            self.due_at = Some(due_at);
        }
    }

    /// Its receiver has turned out to be down. If that is why it is waiting out a delay, it gets
    /// that try back and joins the backlog, which drains when the outage ends.
    ///
    /// One that has been spared before does not. It may be an event that the receiver cannot take,
    /// and would otherwise never use up its retries. Returns whether it has joined.
    pub fn join_outage(&mut self, now: Timestamp) -> bool {
        let is_delayed = self.state == DeliveryState::Scheduled && self.due_at > Some(now);
        let joins = is_delayed && is_overload(self.status_code) && !self.was_spared;
        if joins {
            (self.tries, self.was_spared) = (self.tries.saturating_sub(1), true);
            self.due_at = Some(now);
        }
        joins
    }

    /// Starts again with a fresh schedule and window. One that had ended leaves its order, and a
    /// success stays a success.
    pub fn reopen(&mut self, policy: &Policy, now: Timestamp) {
        let fresh = Self::new(policy, now);
        let is_success = self.state == DeliveryState::Success;
        *self = Self {
            state: if is_success { self.state } else { fresh.state },
            ended_at: self.ended_at.filter(|_| is_success),
            attempt_count: self.attempt_count,
            generation: self.generation + 1,
            due_at: if self.is_blocked() { self.due_at } else { fresh.due_at },
            error_label: self.error_label,
            status_code: self.status_code,
            order_key: self.order_key.clone().filter(|_| self.is_open()),
            ..fresh
        };
    }

    fn next_retry(
        &self,
        attempt: &Attempt,
        webhook: Option<&Webhook>,
        jitter: f64,
    ) -> Result<Timestamp, FailureReason> {
        let webhook = webhook.ok_or(FailureReason::WebhookDeleted)?;
        if !webhook.is_enabled() {
            return Err(FailureReason::WebhookDisabled);
        }
        let delay = webhook.policy.retry_delay(self.retries_used());
        let delay: Duration = delay.ok_or(FailureReason::RetriesExhausted)?;
        let due_at =
            attempt.ended_at() + delay.mul_f64(1.0 + jitter / 10.0).max(attempt.retry_after);
        (due_at < self.window_ends_at).then_some(due_at).ok_or(FailureReason::WindowExpired)
    }

    /// Gives up on an open delivery. One that has ended stays as it is.
    pub fn fail(&mut self, reason: FailureReason, now: Timestamp) {
        if self.is_open() {
            self.end(DeliveryState::Failed, Some(reason), now);
        }
    }

    /// Also marks one that has failed, which a recover then leaves out.
    pub fn cancel(&mut self, now: Timestamp) {
        self.fail(FailureReason::Cancelled, now);
        self.failure_reason = self.failure_reason.and(Some(FailureReason::Cancelled));
    }

    fn end(&mut self, state: DeliveryState, reason: Option<FailureReason>, now: Timestamp) {
        if self.state != DeliveryState::Success {
            (self.state, self.failure_reason, self.ended_at) = (state, reason, Some(now));
        }
        self.generation += 1;
        self.due_at = None;
    }
}
