//! What the scheduler deals in.

use std::time::Duration;

use crate::{
    attempt::{Attempt, Trigger},
    event::BodyFormat,
    id::{DeliveryId, DeliverySeq, ReplaySeq, SpaceSeq, WebhookSeq},
    time::Timestamp,
};

/// Both clocks. Due times are stored on the wall clock, but timers run on the monotonic one.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Timestamp,
    pub uptime: Duration,
}

impl Now {
    pub(super) fn uptime_at(self, time: Timestamp) -> Duration {
        self.uptime + time.since(self.wall)
    }
}

/// A delivery's automatic attempt, or one request to replay it.
pub type JobKey = (DeliverySeq, Option<ReplaySeq>);

/// One attempt to make. It names its payload and does not hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub delivery: DeliverySeq,
    /// Numbers are used again after a database has gone back in time. This tells the rows apart.
    pub id: DeliveryId,
    pub replay: Option<ReplaySeq>,
    pub webhook: WebhookSeq,
    pub trigger: Trigger,
    pub body: BodyFormat,
    /// The size of the event's data.
    pub bytes: u32,
    pub generation: u32,
    pub window_ends_at: Timestamp,
    /// A hash of the object whose order it keeps. No two jobs with one key are sent at once.
    pub order_key: Option<u64>,
}

impl Job {
    pub fn key(&self) -> JobKey {
        (self.delivery, self.replay)
    }

    /// The window binds automatic attempts only.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.replay.is_none() && self.window_ends_at <= now
    }
}

/// The head of one webhook's work on disk.
#[derive(Debug, Default)]
pub struct Backlog {
    /// Replays, and then due deliveries, oldest first.
    pub due: Vec<Job>,
    /// Due deliveries that have never been tried, newest first, if they were asked for.
    pub newest: Vec<Job>,
    /// When the first of the rest is due, which may be now.
    pub next_due: Option<Timestamp>,
}

impl Backlog {
    /// Takes jobs in the order to send them, each with its due time. The first job that is not
    /// due, or is beyond `limit`, tells when to read again.
    pub fn of(
        jobs: impl IntoIterator<Item = (Job, Timestamp)>,
        limit: usize,
        now: Timestamp,
    ) -> Self {
        /// Expired deliveries can fill the head of the index until the sweeper has ended them.
        const SWEEP_WAIT: Duration = Duration::from_millis(250);
        let mut backlog = Self::default();
        let mut met_expired = false;
        for (count, (job, due_at)) in jobs.into_iter().enumerate() {
            if due_at > now || count == limit {
                let earliest = if met_expired { now + SWEEP_WAIT } else { now };
                backlog.next_due = Some(due_at.max(earliest));
                break;
            } else if job.has_expired(now) {
                met_expired = true;
            } else {
                backlog.due.push(job);
            }
        }
        backlog
    }
}

/// Asks for a [`Backlog`] of up to `limit` jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refill {
    pub space: SpaceSeq,
    pub webhook: WebhookSeq,
    pub limit: usize,
    pub replays_only: bool,
    /// How many of the newest untried deliveries to read as well.
    pub newest: usize,
}

/// What an attempt says about its receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Accepted,
    /// It answered, but did not take this event.
    Rejected,
    Overloaded {
        retry_after: Duration,
        /// It held its connection for long, as a receiver that hangs does.
        was_slow: bool,
        /// Something read the request and answered 5xx, so another event might fare better.
        may_blame_event: bool,
    },
}

impl Signal {
    pub fn of(attempt: &Attempt) -> Self {
        match (attempt.succeeded(), attempt.met_overload()) {
            (true, _) => Self::Accepted,
            (_, true) => Self::Overloaded {
                retry_after: attempt.retry_after,
                was_slow: attempt.duration_ms >= 1000,
                may_blame_event: attempt.status_code >= Some(500),
            },
            _ => Self::Rejected,
        }
    }
}
