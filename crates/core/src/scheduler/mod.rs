//! Decides what to send and when, as a state machine without I/O.
//!
//! Tell it what happened, call [`Scheduler::poll`] until it has no more actions, and come back at
//! [`Scheduler::wake_at`] or when something else happens. Each started job is reported `finished`
//! and then `recorded`, or else `abandoned`.
//!
//! `offer`, `reload`, `refilled` and `recorded` report what the store did, and must be called in
//! the order in which it did them. That order is what keeps a stale read from sending anything
//! twice.

mod budget;
mod buffer;
mod concurrency;
mod job;
mod lane;
mod probing;

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;

pub use self::{
    budget::Capacity,
    job::{Backlog, Job, JobKey, Now, Refill, Signal},
};
use self::{
    budget::{Budget, Claim},
    lane::Lane,
};
use crate::{
    fair_share::Turns,
    id::{DeliverySeq, SpaceSeq, WebhookSeq},
    time::Timestamp,
    webhook::Webhook,
};

#[derive(Debug)]
pub enum Action {
    Send(Job),
    Refill(Refill),
}

#[derive(Debug)]
pub struct Scheduler {
    lanes: HashMap<WebhookSeq, Lane>,
    /// The lanes that could start a job, for each [`Claim`].
    turns: [Turns<SpaceSeq, WebhookSeq>; Claim::ALL.len()],
    timers: BTreeSet<(Duration, WebhookSeq)>,
    refills: Vec<Refill>,
    budget: Budget,
    took_over_at: Duration,
}

impl Scheduler {
    pub fn new(capacity: Capacity) -> Self {
        let (lanes, turns, timers, refills) = Default::default();
        Self {
            lanes,
            turns,
            timers,
            refills,
            budget: Budget::new(capacity),
            took_over_at: Duration::ZERO,
        }
    }

    /// Hands over a delivery that has just committed. Returns whether its lane took it; if not,
    /// it is read from disk later.
    pub fn offer(&mut self, webhook: &Webhook, job: Job, now: Now) -> bool {
        self.open(webhook, now);
        self.update(job.webhook, now, |lane| lane.offer(webhook, job, now)).unwrap_or(false)
    }

    /// The webhook, or its work on disk, has changed.
    pub fn reload(&mut self, webhook: &Webhook, now: Now) {
        self.open(webhook, now);
        self.update(webhook.seq, now, |lane| lane.reload(webhook, now));
    }

    /// Starts nothing more for this webhook until it is reloaded.
    pub fn shut(&mut self, webhook: WebhookSeq, now: Now) {
        self.update(webhook, now, Lane::shut);
    }

    /// Lanes opened from now on may have been another node's, and keep to their rate across that.
    pub fn took_over(&mut self, now: Now) {
        self.took_over_at = now.uptime;
    }

    pub fn shut_unless(&mut self, keep: impl Fn(SpaceSeq, WebhookSeq) -> bool, now: Now) {
        let lanes = self.lanes.iter().filter(|(webhook, lane)| !keep(lane.space, **webhook));
        let webhooks: Vec<_> = lanes.map(|(webhook, _)| *webhook).collect();
        webhooks.into_iter().for_each(|webhook| self.shut(webhook, now));
    }

    pub fn refilled(&mut self, webhook: WebhookSeq, backlog: Backlog, now: Now) {
        self.update(webhook, now, |lane| lane.refilled(backlog, now));
    }

    /// The request is over, which frees its socket. The job stays held until it is `recorded`.
    pub fn finished(&mut self, job: &Job, signal: Signal, now: Now) {
        self.budget.finished(self.space_of(job), job);
        self.update(job.webhook, now, |lane| lane.finished(job, signal, now));
    }

    /// The result has committed, and the delivery is next due at `due_at` if it is still open.
    pub fn recorded(&mut self, job: &Job, due_at: Option<Timestamp>, now: Now) {
        self.budget.recorded(self.space_of(job));
        self.update(job.webhook, now, |lane| lane.recorded(job, due_at, now));
    }

    /// A fault of our own kept the job from being sent. It is tried again, at no cost to anyone.
    pub fn abandoned(&mut self, job: &Job, now: Now) {
        self.budget.finished(self.space_of(job), job);
        self.budget.recorded(self.space_of(job));
        self.update(job.webhook, now, |lane| lane.abandoned(job, now));
    }

    pub fn poll(&mut self, now: Now) -> Option<Action> {
        while let Some(&(_, webhook)) = self.timers.first().filter(|(at, _)| *at <= now.uptime) {
            self.update(webhook, now, |_| ());
        }
        (self.refills.pop().map(Action::Refill))
            .or_else(|| Claim::ALL.into_iter().find_map(|it| self.start(it, now)).map(Action::Send))
    }

    /// The uptime at which to poll again if nothing happens before.
    pub fn wake_at(&self) -> Option<Duration> {
        self.timers.first().map(|(at, _)| *at)
    }

    /// How many jobs have started and are not yet recorded.
    pub fn under_way(&self) -> usize {
        self.budget.unrecorded()
    }

    /// The lanes that those jobs belong to.
    pub fn busy_lanes(&self) -> impl Iterator<Item = (SpaceSeq, WebhookSeq)> {
        self.lanes
            .iter()
            .filter(|(_, lane)| lane.under_way() > 0)
            .map(|(webhook, lane)| (lane.space, *webhook))
    }

    pub fn is_sending(&self, webhook: WebhookSeq, delivery: DeliverySeq) -> bool {
        self.lanes.get(&webhook).is_some_and(|lane| lane.is_sending(delivery))
    }

    fn open(&mut self, webhook: &Webhook, now: Now) {
        self.lanes.entry(webhook.seq).or_insert_with(|| Lane::new(webhook, self.took_over_at, now));
    }

    fn space_of(&self, job: &Job) -> SpaceSeq {
        self.lanes[&job.webhook].space
    }

    fn start(&mut self, claim: Claim, now: Now) -> Option<Job> {
        while self.budget.has_room(claim) {
            let (space, webhook) = self.turns[claim as usize].pop(|space, webhook| {
                self.budget.allows(space, claim, self.lanes[webhook].next_bytes())
            })?;
            let started = self.update(webhook, now, |lane| {
                lane.queued[claim as usize] = false;
                // The lane may have changed since it got in line.
                (lane.claim(now) == Some(claim)).then(|| lane.start(now))?
            });
            if let Some(job) = started.flatten() {
                self.budget.take(space, claim, &job);
                return Some(job);
            }
        }
        None
    }

    /// Changes a lane, and then puts it wherever it now belongs: in line, on a timer, or gone.
    fn update<T>(
        &mut self,
        webhook: WebhookSeq,
        now: Now,
        change: impl FnOnce(&mut Lane) -> T,
    ) -> Option<T> {
        let lane = self.lanes.get_mut(&webhook)?;
        let result = change(lane);
        self.refills.extend(lane.start_refill(now));
        if let Some(claim) = lane.claim(now)
            && !std::mem::replace(&mut lane.queued[claim as usize], true)
        {
            self.turns[claim as usize].push(lane.space, webhook);
        }
        let timer = lane.wake_at(now);
        if timer != lane.timer {
            if let Some(old) = std::mem::replace(&mut lane.timer, timer) {
                self.timers.remove(&(old, webhook));
            }
            self.timers.extend(timer.map(|at| (at, webhook)));
        }
        if lane.is_spent() {
            self.lanes.remove(&webhook);
        }
        Some(result)
    }
}
