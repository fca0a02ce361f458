//! Connects the scheduler to the store, the network and the clock. It decides nothing itself.

mod attempt;
mod handle;
mod leases;
mod payloads;
mod tokens;

use std::{pin::pin, sync::Arc, time::Duration};

use surehook_core::{
    attempt::Attempt,
    event::Event,
    ownership::{Epoch, Ownership},
    scheduler::{Action, Job, Now, Scheduler, Signal},
};
use surehook_store::{Notice, Notices, Queued, Recorded};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep_until},
};

pub use self::{handle::Handle, tokens::Tokens};
use self::{
    leases::Renewals,
    payloads::{FreshEvents, Loader},
};
use crate::Engine;

/// The longest that the loop sleeps, so that its heartbeat shows it alive.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a stop waits for results: the longest timeout, and some time to commit.
const STOP_PATIENCE: Duration = Duration::from_secs(65);
/// Attempts that have been started and have not yet got to their request. The runtime serves its
/// tasks first come, first served, so a crowd of them must wait in the scheduler, which is fair.
const MOST_STARTING: u32 = 64;

/// A job that is over, the epoch that it started in, and its attempt if one could be made.
type Finished = (Job, Option<Epoch>, Option<Attempt>);

struct Dispatcher {
    engine: Arc<Engine>,
    scheduler: Scheduler,
    ownership: Ownership,
    renewals: Renewals,
    is_stopping: bool,
    /// Why the store has stopped. No result can be recorded after that.
    halt: Option<surehook_store::Error>,
    started_at: Instant,
    starting: Arc<Semaphore>,
    /// Whether the scheduler may have more to start, once `starting` has a place free.
    waits_to_start: bool,
    fresh: FreshEvents,
    loader: Loader,
    finished: mpsc::UnboundedSender<Finished>,
}

pub async fn run(engine: Arc<Engine>, mut notices: Notices) -> surehook_store::Result<()> {
    let (finished, mut finishes) = mpsc::unbounded_channel();
    let mut dispatcher = Dispatcher {
        scheduler: Scheduler::new(engine.config.capacity),
        ownership: match engine.store.has_peers() || engine.config.hold {
            true => Ownership::default(),
            false => Ownership::sole(),
        },
        renewals: Renewals::default(),
        is_stopping: false,
        halt: None,
        started_at: Instant::now(),
        starting: Semaphore::new(MOST_STARTING as usize).into(),
        waits_to_start: false,
        fresh: FreshEvents::default(),
        loader: Loader::spawn(engine.clone()),
        finished,
        engine: engine.clone(),
    };
    let (mut new_notices, mut new_finishes) = (Vec::new(), Vec::new());
    let (mut timer, mut stopped) =
        (pin!(sleep_until(Instant::now())), pin!(engine.stop.cancelled()));
    let mut give_up_at = None;
    dispatcher.share_changed(dispatcher.now());
    while give_up_at.is_none_or(|at| dispatcher.scheduler.under_way() > 0 && Instant::now() < at) {
        tokio::select! {
            // The last notice of a writer that stops is `Halted`, which ends this loop.
            _ = notices.recv_many(&mut new_notices, 256) => {}
            _ = finishes.recv_many(&mut new_finishes, 1024) => {}
            Some(Ok(renewed)) = dispatcher.renewals.pending.join_next() => {
                dispatcher.renewed(renewed, dispatcher.now());
            }
            () = engine.dispatcher.asked.notified() => engine.dispatcher.answer(&dispatcher.scheduler),
            _ = dispatcher.starting.clone().acquire_many_owned(MOST_STARTING / 4), if dispatcher.waits_to_start => {}
            () = &mut timer => {
                engine.heartbeat.beat();
                timer.as_mut().reset(Instant::now() + HEARTBEAT);
            }
            () = &mut stopped, if !dispatcher.is_stopping => {
                give_up_at = Some(Instant::now() + STOP_PATIENCE);
                dispatcher.hand_over(dispatcher.now());
            }
        }
        let now = dispatcher.now();
        new_notices.drain(..).for_each(|notice| dispatcher.hear(notice, now));
        if dispatcher.halt.is_some() {
            engine.stop.cancel();
            break;
        }
        new_finishes.drain(..).for_each(|finished| dispatcher.finish(finished, now));
        let wake_at = dispatcher.act(now).into_iter().chain(dispatcher.renew(now)).min();
        if let Some(at) =
            wake_at.map(|at| dispatcher.started_at + at).filter(|at| *at < timer.deadline())
        {
            timer.as_mut().reset(at);
        }
    }
    let halt = dispatcher.halt.take();
    dispatcher.leave().await;
    halt.map_or(Ok(()), Err)
}

impl Dispatcher {
    fn now(&self) -> Now {
        Now { wall: crate::now(), uptime: self.started_at.elapsed() }
    }

    fn hear(&mut self, notice: Notice, now: Now) {
        let catalog = self.engine.store.catalog();
        let owned = |seq| catalog.webhook(seq).filter(|it| self.ownership.owns(it.space, seq));
        match notice {
            Notice::Committed { recorded, queued } => {
                for Recorded { job, due_at } in recorded {
                    self.scheduler.recorded(&job, due_at, now);
                }
                for Queued { job, event } in queued {
                    if let Some(webhook) = owned(job.webhook)
                        && self.scheduler.offer(webhook, job, now)
                        && let Some(event) = event
                    {
                        self.fresh.keep(job.id, event);
                    }
                }
            }
            Notice::Refilled(webhook, backlog) => self.scheduler.refilled(webhook, backlog, now),
            Notice::Measured { events, took } => self.engine.metrics.committed(events, took),
            Notice::Halted(error) => self.halt = Some(error),
            Notice::Scanned(version) => {
                self.ownership.scanned(version);
                self.scheduler.took_over(now);
            }
            Notice::Changed(webhooks) => {
                for seq in webhooks {
                    match owned(seq) {
                        Some(webhook) => self.scheduler.reload(webhook, now),
                        None => {
                            self.engine.tokens.forget(seq);
                            self.scheduler.shut(seq, now);
                        }
                    }
                }
            }
        }
    }

    fn finish(&mut self, (job, epoch, attempt): Finished, now: Now) {
        match attempt {
            Some(attempt) => {
                self.engine.metrics.attempted(&attempt);
                self.scheduler.finished(&job, Signal::of(&attempt), now);
                self.engine.store.record(job, attempt, epoch);
            }
            None => self.scheduler.abandoned(&job, now),
        }
    }

    /// Does what the scheduler asks, and returns when it wants to be asked again.
    fn act(&mut self, now: Now) -> Option<Duration> {
        self.waits_to_start = false;
        if self.is_stopping || now.uptime >= self.ownership.send_until() {
            return None;
        }
        while let Ok(place) = self.starting.clone().try_acquire_owned() {
            match self.scheduler.poll(now) {
                Some(Action::Refill(refill)) => self.engine.store.refill(refill),
                Some(Action::Send(job)) => self.start(job, place),
                None => return self.scheduler.wake_at(),
            }
        }
        self.waits_to_start = true;
        None
    }

    fn start(&mut self, job: Job, place: OwnedSemaphorePermit) {
        let engine = self.engine.clone();
        let (event, loader) = (self.fresh.take(job.id), self.loader.clone());
        let (epoch, deadline) =
            (self.ownership.epoch(), self.started_at.checked_add(self.ownership.send_until()));
        let mut report = Report { job, epoch, attempt: None, to: self.finished.clone() };
        tokio::spawn(async move {
            let event = if event.is_some() { event } else { loader.load(job).await };
            drop(place);
            if let Some(event) = event {
                report.attempt = carry_out(&engine, &job, event, deadline).await;
            }
            drop(report);
        });
    }
}

/// Tells the dispatcher that a job is over when it is dropped, so that even an attempt that panics
/// frees its place.
struct Report {
    job: Job,
    epoch: Option<Epoch>,
    attempt: Option<Attempt>,
    to: mpsc::UnboundedSender<Finished>,
}

impl Drop for Report {
    fn drop(&mut self) {
        let _ = self.to.send((self.job, self.epoch, self.attempt.take()));
    }
}

async fn carry_out(
    engine: &Engine,
    job: &Job,
    event: Arc<Event>,
    deadline: Option<Instant>,
) -> Option<Attempt> {
    // The catalog may be ahead of the scheduler, and loading may have taken a while.
    let webhook = engine.store.catalog().webhook(job.webhook)?.clone();
    let is_late = job.has_expired(crate::now()) || deadline.is_some_and(|at| Instant::now() >= at);
    if is_late || !webhook.is_enabled() || webhook.is_unreadable {
        return None;
    }
    let attempt = engine.attempt(&webhook, event, job.body, job.trigger).await;
    attempt.inspect_err(|fault| engine.metrics.put_off(fault)).ok()
}
