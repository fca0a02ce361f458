//! Bulk replay and recover: stored jobs that reopen deliveries a chunk at a time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    delivery::{Delivery, DeliveryState, FailureReason},
    id::{BulkId, SpaceSeq, WebhookSeq},
    query::DeliveryQuery,
    time::Timestamp,
    webhook::Webhook,
};

words! {
    pub enum BulkKind {
        Replay = "replay",
        Recover = "recover",
    }
}

words! {
    pub enum BulkState {
        Running = "running",
        /// Everything is reopened, and goes on as ordinary deliveries do.
        Done = "done",
        Cancelled = "cancelled",
    }
}

/// A job's progress at one webhook. Each goes at its own pace, so a slow one holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub webhook: WebhookSeq,
    pub stage: Stage,
}

/// What is being worked through, and the last sequence number done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Deliveries(i64),
    /// Events that got no delivery because the webhook was disabled.
    Missed(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bulk {
    #[serde(skip)]
    pub seq: i64,
    #[serde(skip)]
    pub space: SpaceSeq,
    pub id: BulkId,
    pub kind: BulkKind,
    /// Its `state` is `None` in a recover, which takes both `failed` and `scheduled`.
    pub selection: DeliveryQuery,
    #[serde(default)]
    pub include_cancelled: bool,
    /// The job covers nothing newer than these.
    pub last_delivery: i64,
    pub last_event: i64,
    /// The parts that are not finished.
    pub parts: Vec<Part>,
    pub state: BulkState,
    /// How many matched when it was asked for.
    pub count: u64,
    pub reopened: u64,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl Bulk {
    /// Checked again as each delivery is reopened, since it may have succeeded meanwhile.
    pub fn covers(&self, delivery: &Delivery) -> bool {
        let progress = &delivery.progress;
        let is_in_state = match self.selection.state {
            Some(state) => progress.state == state,
            None => matches!(progress.state, DeliveryState::Failed | DeliveryState::Scheduled),
        };
        let is_cancelled = progress.failure_reason == Some(FailureReason::Cancelled);
        // A replay leaves out deliveries that have ended since it was asked for.
        is_in_state
            && (self.include_cancelled || !is_cancelled)
            && !delivery.is_erased()
            && (self.kind == BulkKind::Recover || progress.ended_at <= Some(self.created_at))
    }

    /// Moves `part` on to the `next` stage, or finishes it.
    pub fn advance(&mut self, part: Part, next: Option<Stage>, now: Timestamp) {
        self.parts.retain(|other| *other != part);
        self.parts.extend(next.map(|stage| Part { stage, ..part }));
        if self.parts.is_empty() {
            self.end(BulkState::Done, now);
        }
    }

    pub fn end(&mut self, state: BulkState, now: Timestamp) {
        if self.state == BulkState::Running {
            (self.state, self.ended_at) = (state, Some(now));
            self.parts.clear();
        }
    }
}

/// How many deliveries to reopen at once, and the length of the webhook's queue below which to do
/// it. A live event then waits behind about a second of replays, or a slow receiver's round.
#[derive(Clone, Copy)]
pub struct Pace {
    pub chunk: usize,
    /// `None` if the job does not wait.
    pub low_water: Option<usize>,
}

impl Pace {
    /// `last` is the size of the chunk before, and how long ago it was reopened.
    pub fn of(webhook: &Webhook, last: Option<(usize, Duration)>) -> Self {
        const LARGEST: usize = 1000;
        // Nothing is sent until the job has put every event in its object's order.
        if webhook.is_held_for_order {
            return Self { chunk: LARGEST / 4, low_water: None };
        }
        let a_second =
            |count: usize, took: Duration| (count as f64 / took.as_secs_f64()).ceil() as usize;
        let rate = webhook.policy.rate_limit.map_or(LARGEST, |rate| a_second(1, rate.interval()));
        let round = rate.min(webhook.policy.max_concurrency as usize);
        // Doubling at most, since the first chunks go into an empty queue and prove nothing.
        let fitting = last.map_or(0, |(size, took)| a_second(size, took).min(2 * size));
        let chunk = fitting.max(round).min(rate).min(LARGEST);
        // What is in flight counts as queued, and must not keep the job waiting.
        Self { chunk, low_water: Some(round + chunk / 2) }
    }
}
