//! One webhook's small window on its work, and the limits that it is sent under.

use std::time::Duration;

use super::{
    budget::Claim,
    buffer::Buffer,
    concurrency::Concurrency,
    job::{Backlog, Job, Now, Refill, Signal},
    probing::Probing,
};
use crate::{
    attempt::Trigger,
    health::{DOWN_AFTER, HealthState},
    id::{DeliverySeq, SpaceSeq, WebhookSeq},
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

/// Timers fire up to this late. A rate-limited lane may catch up by as much, and no more.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// The largest payload that may use the reserve.
const SMALL_BYTES: u32 = 64 << 10;
/// How long a lane rests after a fault of our own, such as having no descriptors.
const SHORTEST_REST: Duration = Duration::from_millis(100);
/// The rest doubles up to this while the fault lasts, as it does when the proxy is down.
const LONGEST_REST: Duration = Duration::from_secs(2);
/// After this many overloads in a row the lane tries the other end of its queue, in case it is
/// the events at this end that the receiver cannot take.
const SWITCH_ENDS_AFTER: u32 = 2;
/// How many of the newest events it then reads, and how often while none of them succeeds.
const NEWEST_JOBS: usize = 64;
const NEWEST_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gate {
    Open,
    ReplaysOnly,
    Shut,
}

#[derive(Debug)]
pub struct Lane {
    webhook: WebhookSeq,
    pub space: SpaceSeq,
    gate: Gate,
    max_concurrency: u32,
    interval: Duration,
    buffer: Buffer,
    in_flight: u32,
    /// When the first job that is only on disk is due, in uptime.
    on_disk: Option<Duration>,
    refilling: bool,
    /// The next refill must bring the newest events, and the uptime from which it may again.
    wants_newest: bool,
    next_newest_at: Duration,
    /// Whether the refill that is under way asks for them.
    asked_for_newest: bool,
    concurrency: Concurrency,
    /// Attempts in a row that met overload.
    overloads: u32,
    /// Whether the latest attempt was a slow failure. `None` until one has finished.
    hangs: Option<bool>,
    probing: Probing,
    /// What the latest `Retry-After` asked for, which probes respect.
    quiet_until: Duration,
    /// Telegram's flood control is about the chat, and refuses every message until it ends.
    is_quiet_for_all: bool,
    configured_at: Timestamp,
    /// The earliest uptime for the next start.
    next_start: Duration,
    rest: Duration,
    has_sent: bool,
    /// Whether the lane stands in the turns for each [`Claim`].
    pub queued: [bool; Claim::ALL.len()],
    pub timer: Option<Duration>,
}

impl Lane {
    /// `taken_at` is the last moment at which another process may have sent to the webhook.
    pub fn new(webhook: &Webhook, taken_at: Duration, now: Now) -> Self {
        let mut lane = Self {
            webhook: webhook.seq,
            space: webhook.space,
            gate: Gate::Shut,
            max_concurrency: 1,
            interval: Duration::ZERO,
            buffer: Buffer::default(),
            in_flight: 0,
            on_disk: None,
            refilling: false,
            wants_newest: false,
            asked_for_newest: false,
            next_newest_at: Duration::ZERO,
            concurrency: Concurrency::default(),
            overloads: 0,
            hangs: None,
            probing: Probing::default(),
            quiet_until: Duration::ZERO,
            is_quiet_for_all: false,
            configured_at: webhook.updated_at,
            next_start: taken_at,
            rest: Duration::ZERO,
            has_sent: false,
            queued: Default::default(),
            timer: None,
        };
        lane.configure(webhook, now);
        lane
    }

    fn configure(&mut self, webhook: &Webhook, now: Now) {
        let was_edited =
            std::mem::replace(&mut self.configured_at, webhook.updated_at) != webhook.updated_at;
        match (webhook.health.state == HealthState::Down, self.probing.is_on()) {
            // Someone may just have corrected the URL.
            (true, _) if was_edited => {
                self.probing.start(now.uptime);
                self.quiet_until = Duration::ZERO;
            }
            (true, false) => self.probing.start(now.uptime),
            // The outage is over, and the backlog ramps up afresh.
            (false, true) => {
                self.buffer.drop_newest();
                self.probing.stop(now.uptime);
                (self.concurrency, self.wants_newest) = Default::default();
            }
            _ => {}
        }
        self.gate = match webhook.status {
            WebhookStatus::Active if !webhook.is_held_for_order => Gate::Open,
            _ => Gate::ReplaysOnly,
        };
        self.max_concurrency = webhook.policy.max_concurrency;
        self.is_quiet_for_all = webhook.destination.telegram().is_some();
        let interval = webhook.policy.rate_limit.map_or(Duration::ZERO, |rate| rate.interval());
        self.next_start = self.next_start.saturating_sub(self.interval) + interval;
        self.interval = interval;
    }

    /// Forgets what was read from disk, as it may be stale, and reads it again.
    pub fn reload(&mut self, webhook: &Webhook, now: Now) {
        self.configure(webhook, now);
        self.wants_newest |= self.buffer.has_newest() && !self.probing.is_on();
        self.buffer.drop_waiting();
        self.on_disk = Some(Duration::ZERO);
    }

    pub fn shut(&mut self) {
        self.gate = Gate::Shut;
        self.buffer.drop_waiting();
    }

    /// A receiver that takes little gets a small buffer, which keeps many dead lanes cheap.
    fn capacity(&self) -> usize {
        (8 * self.concurrency.limit(self.max_concurrency) as usize).clamp(16, 1024)
    }

    fn mark_on_disk(&mut self, due: Duration) {
        self.on_disk = Some(self.on_disk.map_or(due, |earlier| earlier.min(due)));
    }

    fn admits(&self, job: &Job) -> bool {
        self.gate == Gate::Open || self.gate == Gate::ReplaysOnly && job.replay.is_some()
    }

    /// Takes a job straight from its commit, unless older work is waiting on disk.
    pub fn offer(&mut self, webhook: &Webhook, job: Job, now: Now) -> bool {
        if self.gate == Gate::Shut {
            self.reload(webhook, now);
        }
        if !self.admits(&job) {
            return false;
        }
        self.probing.event_published(now.uptime);
        if self.probing.is_on() {
            self.buffer.drop_newest();
            self.buffer.push_newest(job);
            self.mark_on_disk(now.uptime);
            // The probe is not soon enough to be worth keeping the payload for.
            return false;
        }
        let behind = self.refilling || self.on_disk.is_some_and(|due| due <= now.uptime);
        let taken = !behind && self.buffer.waiting() < self.capacity();
        if taken {
            self.buffer.push(job)
        } else {
            self.mark_on_disk(now.uptime)
        }
        taken
    }

    /// When the lane should next read from disk.
    fn refill_at(&self) -> Option<Duration> {
        let is_sending_newest = self.buffer.has_newest() && !self.probing.is_on();
        let has_room = self.buffer.waiting() <= self.capacity() / 4 && !is_sending_newest;
        let at = self.wants_newest.then_some(Duration::ZERO).or(self.on_disk.filter(|_| has_room));
        at.filter(|_| !self.refilling && self.gate != Gate::Shut)
    }

    pub fn under_way(&self) -> usize {
        self.buffer.under_way()
    }

    pub fn start_refill(&mut self, now: Now) -> Option<Refill> {
        self.refill_at().filter(|due| *due <= now.uptime)?;
        (self.refilling, self.on_disk) = (true, None);
        let newest = match (std::mem::take(&mut self.wants_newest), self.probing.is_on()) {
            (_, true) => 1,
            (true, false) => NEWEST_JOBS,
            (false, false) => 0,
        };
        self.asked_for_newest = newest > 0;
        Some(Refill {
            space: self.space,
            webhook: self.webhook,
            // Started jobs are still at the head of the index.
            limit: self.under_way() + self.capacity(),
            replays_only: self.gate == Gate::ReplaysOnly,
            newest,
        })
    }

    /// The backlog reflects every commit heard of so far, so it replaces what was waiting.
    pub fn refilled(&mut self, mut backlog: Backlog, now: Now) {
        self.refilling = false;
        self.buffer.drop_waiting();
        if std::mem::take(&mut self.asked_for_newest) && backlog.newest.is_empty() {
            self.probing.every_event_is_tried();
        }
        backlog.newest.retain(|job| self.admits(job));
        backlog.due.retain(|job| self.admits(job));
        backlog.newest.into_iter().for_each(|job| self.buffer.push_newest(job));
        backlog.due.into_iter().for_each(|job| self.buffer.push(job));
        if let Some(due) = backlog.next_due {
            self.mark_on_disk(now.uptime_at(due));
        }
    }

    fn prefers_newest(&self) -> bool {
        !self.probing.is_on() || self.probing.takes_newest()
    }

    fn next_job(&self) -> Option<&Job> {
        self.buffer.next(self.prefers_newest())
    }

    pub fn next_bytes(&self) -> u32 {
        self.next_job().map_or(0, |job| job.bytes)
    }

    /// The uptime from which the next job may start, if only time and the shared budget hold it
    /// back.
    fn start_at(&self) -> Option<Duration> {
        let (limit, earliest) = match (self.next_job()?.replay, self.probing.next_at()) {
            (Some(_), _) => (self.max_concurrency, Duration::ZERO),
            (None, Some(probe_at)) => (1, probe_at.max(self.quiet_until)),
            // A result that has yet to commit may be the one that finds the receiver down.
            (None, None)
                if self.overloads >= DOWN_AFTER && self.under_way() > self.in_flight as usize =>
            {
                return None;
            }
            (None, None) => (self.concurrency.limit(self.max_concurrency), Duration::ZERO),
        };
        (self.in_flight < limit).then_some(self.next_start.max(earliest))
    }

    /// The claim under which the lane could start a job now.
    pub fn claim(&self, now: Now) -> Option<Claim> {
        self.start_at().filter(|at| *at <= now.uptime)?;
        let (is_first, is_small) = (self.in_flight == 0, self.next_bytes() <= SMALL_BYTES);
        Some(match self.hangs {
            None | Some(false) if is_first && is_small => Claim::Sole,
            Some(false) => Claim::Answering,
            None if is_first => Claim::Trial,
            Some(true) if is_first && is_small => Claim::Trial,
            _ => Claim::Doubtful,
        })
    }

    /// Starts the next job. One whose window has ended is dropped, for the sweeper to end.
    pub fn start(&mut self, now: Now) -> Option<Job> {
        let mut job = self.buffer.start(self.prefers_newest(), |it| !it.has_expired(now.wall))?;
        (self.in_flight, self.has_sent) = (self.in_flight + 1, true);
        self.next_start =
            self.next_start.max(now.uptime.saturating_sub(TIMER_SLACK)) + self.interval;
        if self.probing.is_on() && job.replay.is_none() {
            self.probing.probe_started();
            job.trigger = Trigger::Probe;
        }
        Some(job)
    }

    pub fn is_sending(&self, delivery: DeliverySeq) -> bool {
        self.buffer.is_sending(delivery)
    }

    pub fn finished(&mut self, job: &Job, signal: Signal, now: Now) {
        if job.trigger == Trigger::Probe {
            let may_blame_event =
                matches!(signal, Signal::Overloaded { may_blame_event: true, .. });
            self.probing.probe_finished(may_blame_event, now.uptime);
        }
        if let Signal::Overloaded { retry_after, .. } = signal {
            self.quiet_until = now.uptime + retry_after;
            if self.is_quiet_for_all {
                self.next_start = self.next_start.max(self.quiet_until);
            }
        }
        // A window that is not being used has proved nothing, and must not grow.
        let in_use = self.in_flight >= self.concurrency.limit(self.max_concurrency);
        if signal == Signal::Accepted && (in_use || self.buffer.waiting() > 0) {
            self.concurrency.grow(self.max_concurrency);
        }
        self.in_flight -= 1;
        self.rest = Duration::ZERO;
        self.hangs = Some(matches!(signal, Signal::Overloaded { was_slow: true, .. }));
        let overloaded = matches!(signal, Signal::Overloaded { .. });
        self.overloads = if overloaded { self.overloads.saturating_add(1) } else { 0 };
        self.concurrency.finished(overloaded, self.max_concurrency, self.in_flight);
        if signal == Signal::Accepted {
            self.next_newest_at = Duration::ZERO;
        } else if self.overloads >= SWITCH_ENDS_AFTER && !self.probing.is_on() {
            self.switch_ends(job, now);
        }
    }

    fn switch_ends(&mut self, failed: &Job, now: Now) {
        if let Some(next) = self.buffer.next_newest() {
            // A failure from the other end, which was still in flight, says nothing about these.
            if failed.delivery > next.delivery {
                self.buffer.drop_newest();
                self.mark_on_disk(now.uptime);
            }
        } else if now.uptime >= self.next_newest_at && self.buffer.waiting() > 1 {
            (self.wants_newest, self.next_newest_at) = (true, now.uptime + NEWEST_INTERVAL);
        }
    }

    pub fn recorded(&mut self, job: &Job, due_at: Option<Timestamp>, now: Now) {
        if self.buffer.release(job) {
            self.mark_on_disk(now.uptime);
        }
        self.wants_newest |= self.probing.takes_newest();
        match due_at {
            Some(Timestamp::NEVER) => {}
            Some(due_at) => self.mark_on_disk(now.uptime_at(due_at)),
            // A replay has ended a delivery whose own turn may be waiting here.
            None if job.replay.is_some() => self.buffer.drop_delivery(job.delivery),
            None => {}
        }
    }

    pub fn abandoned(&mut self, job: &Job, now: Now) {
        self.in_flight -= 1;
        self.buffer.release(job);
        if now.uptime >= self.next_start {
            self.rest = (self.rest * 2).clamp(SHORTEST_REST, LONGEST_REST);
        }
        let rested_at = now.uptime + self.rest.max(SHORTEST_REST);
        self.next_start = self.next_start.max(rested_at);
        self.mark_on_disk(rested_at);
    }

    /// When time alone will give the lane something to do.
    pub fn wake_at(&self, now: Now) -> Option<Duration> {
        let start = self.start_at().filter(|at| *at > now.uptime);
        start.into_iter().chain(self.refill_at()).min()
    }

    /// Whether dropping the lane would lose nothing.
    pub fn is_spent(&self) -> bool {
        let unused = self.on_disk.is_none() && !self.has_sent;
        self.buffer.is_empty()
            && !self.refilling
            && !self.queued.contains(&true)
            && (self.gate == Gate::Shut || unused)
    }
}
