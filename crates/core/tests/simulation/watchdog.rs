//! The invariants, checked from outside the scheduler.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use surehook_core::{
    attempt::Trigger,
    delivery::{DeliveryState, FailureReason},
    health::HealthState,
    id::{DeliverySeq, WebhookSeq},
    policy::Ordering,
    scheduler::{Capacity, Job, JobKey},
    time::Timestamp,
    webhook::WebhookStatus,
};

use crate::disk::Disk;

#[derive(Default)]
pub struct Watchdog {
    pub sends: Vec<(Duration, Job)>,
    pub most_in_flight: usize,
    in_flight: BTreeMap<JobKey, Job>,
    unrecorded: BTreeSet<JobKey>,
    /// Deliveries whose automatic attempt has succeeded, and replays that have been made.
    done: BTreeSet<JobKey>,
    accepted: BTreeSet<DeliverySeq>,
    probed: BTreeSet<WebhookSeq>,
    last_start: BTreeMap<WebhookSeq, Duration>,
}

impl Watchdog {
    pub fn in_flight_to(&self, webhook: WebhookSeq) -> usize {
        self.in_flight.values().filter(|job| job.webhook == webhook).count()
    }

    /// `is_informed` is whether the scheduler has heard of every commit.
    pub fn started(
        &mut self,
        job: Job,
        disk: &Disk,
        capacity: Capacity,
        is_informed: bool,
        time: Duration,
    ) {
        let (webhook, progress) =
            (disk.webhook(job.webhook), &disk.delivery(job.delivery).progress);
        assert!(
            self.unrecorded.insert(job.key()),
            "started again before its result committed: {job:?}"
        );
        assert!(!self.done.contains(&job.key()), "sent twice: {job:?}");
        if job.replay.is_none() {
            let now = Timestamp(0) + time;
            assert!(now < progress.window_ends_at, "started after its window: {job:?}");
            let is_due = progress.due_at.is_some_and(|due_at| due_at <= now);
            let may_go = is_due && webhook.status == WebhookStatus::Active;
            let is_down = webhook.health.state == HealthState::Down;
            assert!(
                is_down == (job.trigger == Trigger::Probe) || !is_informed,
                "misjudged: {job:?}"
            );
            assert!(job.trigger != Trigger::Probe || self.in_flight_to(job.webhook) == 0);
            assert_eq!(
                disk.ahead_of(disk.delivery(job.delivery)).next(),
                None,
                "out of order: {job:?}"
            );
            assert!(may_go || !is_informed, "started out of turn: {job:?} {progress:?}");
        }

        let has_same_key = |it: &Job| it.webhook == job.webhook && it.order_key == job.order_key;
        let is_alone = job.order_key.is_none() || !self.in_flight.values().any(has_same_key);
        assert!(is_alone, "sent beside another event of its object: {job:?}");

        let bytes: usize = self.in_flight.values().map(|job| job.bytes as usize).sum();
        self.in_flight.insert(job.key(), job);
        self.most_in_flight = self.most_in_flight.max(self.in_flight.len());
        assert!(self.in_flight.len() <= capacity.sockets && bytes < capacity.bytes);
        assert!(self.unrecorded.len() <= capacity.unrecorded);
        assert!(self.in_flight_to(job.webhook) <= webhook.policy.max_concurrency as usize);
        if let (Some(rate), Some(last)) =
            (webhook.policy.rate_limit, self.last_start.insert(job.webhook, time))
        {
            assert!(time - last + Duration::from_millis(2) >= rate.interval(), "too fast: {job:?}");
        }
        self.probed.extend((job.trigger == Trigger::Probe).then_some(job.webhook));
        self.sends.push((time, job));
    }

    pub fn finished(&mut self, job: &Job) {
        self.in_flight.remove(&job.key());
    }

    pub fn committed(&mut self, job: &Job, succeeded: bool) {
        if succeeded || job.replay.is_some() {
            self.done.insert(job.key());
        }
        self.accepted.extend(succeeded.then_some(job.delivery));
    }

    pub fn released(&mut self, job: &Job) {
        self.unrecorded.remove(&job.key());
    }

    pub fn crashed(&mut self) {
        self.in_flight.clear();
        self.unrecorded.clear();
    }

    pub fn check_end(&self, disk: &Disk) {
        assert!(disk.replays.is_empty(), "a replay was forgotten");
        for delivery in &disk.deliveries {
            let (progress, policy) = (&delivery.progress, &disk.webhook(delivery.webhook).policy);
            assert!(!progress.is_open(), "never ended: {delivery:?}");
            assert_eq!(
                progress.state == DeliveryState::Success,
                self.accepted.contains(&delivery.seq)
            );
            assert!(progress.retries_used() <= policy.max_retries);
            if progress.failure_reason == Some(FailureReason::RetriesExhausted) {
                assert_eq!(progress.retries_used(), policy.max_retries);
            }
            // Short of an outage or an order, every backlog here drains in three days.
            if progress.failure_reason == Some(FailureReason::WindowExpired) {
                let was_held =
                    self.probed.contains(&delivery.webhook) || policy.ordering == Ordering::Object;
                let had_time =
                    policy.retry_window.duration() >= Duration::from_hours(72) && !was_held;
                assert!(!had_time, "left to expire: {delivery:?}");
            }
        }
    }
}
