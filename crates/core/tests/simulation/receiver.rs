//! How receivers behave.

use std::time::Duration;

use fastrand::Rng;
use surehook_core::{
    attempt::{Attempt, Diagnosis},
    diagnosis::{Cause, Failure},
    id::AttemptId,
    scheduler::Job,
    time::Timestamp,
    webhook::Webhook,
};

use crate::scenario::pick;

#[derive(Clone, Copy, Debug)]
pub enum Receiver {
    Healthy,
    Slow,
    Hung,
    /// Down for every other period.
    Flaps {
        period: Duration,
    },
    Throttles {
        concurrency: usize,
    },
    RejectsSomeEvents,
    /// Answers 502 to the deliveries below this number, and takes the rest.
    ChokesOnFirst(i64),
    /// The same, and of the rest it takes only the first of each `every`.
    ChokesOnMost {
        first: i64,
        every: i64,
    },
}

impl Receiver {
    pub fn random(rng: &mut Rng) -> Self {
        let period = Duration::from_secs(pick(rng, &[3, 600, 20_000]));
        pick(
            rng,
            &[
                Self::Healthy,
                Self::Slow,
                Self::Hung,
                Self::Flaps { period },
                Self::Throttles { concurrency: 2 },
                Self::RejectsSomeEvents,
                Self::ChokesOnFirst(100),
            ],
        )
    }

    /// `in_flight` counts this request too.
    pub fn answer(
        self,
        webhook: &Webhook,
        job: &Job,
        in_flight: usize,
        now: Timestamp,
        rng: &mut Rng,
    ) -> Attempt {
        let (status_code, duration_ms) = match self {
            Self::Slow => (Some(200), rng.u32(200..900)),
            Self::Hung => (None, webhook.policy.timeout.duration().as_millis() as u32),
            Self::Flaps { period } if (now.unix_seconds() as u64 / period.as_secs()) % 2 == 1 => {
                (pick(rng, &[None, Some(503)]), rng.u32(..20))
            }
            Self::Throttles { concurrency } if in_flight > concurrency => (Some(429), 1),
            Self::Throttles { .. } => (Some(200), rng.u32(40..60)),
            Self::RejectsSomeEvents if job.delivery.0 % 7 == 0 => (Some(500), rng.u32(..20)),
            Self::ChokesOnFirst(count) if job.delivery.0 < count => (Some(502), 100),
            Self::ChokesOnMost { first, every }
                if job.delivery.0 < first || (job.delivery.0 - first) % every > 0 =>
            {
                (Some(502), 20)
            }
            _ => (Some(200), rng.u32(..20)),
        };
        let failure = match status_code {
            Some(200) => None,
            Some(status) => {
                Some(Failure::of_status(status, None, webhook.destination.url().unwrap()))
            }
            None => Some(Failure::new(Cause::ResponseTimeout, "")),
        };
        let (response_headers, timings) = Default::default();
        Attempt {
            id: AttemptId(Default::default()),
            space: webhook.space,
            webhook: webhook.seq,
            trigger: job.trigger,
            sent_at: now,
            duration_ms,
            url: String::new(),
            request_headers: Default::default(),
            status_code,
            response: None,
            certificate_expires_at: None,
            retry_after: Default::default(),
            failure: failure
                .map(|failure| Box::new(Diagnosis { failure, response_headers, timings })),
        }
    }
}
