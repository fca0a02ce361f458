//! Connects the scheduler to the store, the network and the clock. It decides nothing itself.

mod attempt;
mod payloads;

use std::{pin::pin, sync::Arc, time::Duration};

use surehook_core::{
    attempt::Attempt,
    event::Event,
    scheduler::{Action, Job, Now, Scheduler, Signal},
    webhook::WebhookStatus,
};
use surehook_store::{Notice, Notices, Queued, Recorded};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use self::payloads::{FreshEvents, Loader};
use crate::Engine;

/// The longest that the loop sleeps, so that its heartbeat shows it alive.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a stop waits for results: the longest timeout, and some time to commit.
const STOP_PATIENCE: Duration = Duration::from_secs(65);

/// A job that is over, and its attempt if one could be made.
type Finished = (Job, Option<Attempt>);

struct Dispatcher {
    engine: Arc<Engine>,
    scheduler: Scheduler,
    started_at: Instant,
    fresh: FreshEvents,
    loader: Loader,
    finished: mpsc::UnboundedSender<Finished>,
}

pub async fn run(engine: Arc<Engine>, mut notices: Notices, stop: CancellationToken) {
    let (finished, mut finishes) = mpsc::unbounded_channel();
    let mut dispatcher = Dispatcher {
        scheduler: Scheduler::new(engine.config.capacity),
        started_at: Instant::now(),
        fresh: FreshEvents::default(),
        loader: Loader::spawn(engine.clone()),
        finished,
        engine,
    };
    let (mut new_notices, mut new_finishes) = (Vec::new(), Vec::new());
    let (mut timer, mut stopped) = (pin!(sleep_until(Instant::now())), pin!(stop.cancelled()));
    let mut give_up_at = None;
    while give_up_at.is_none_or(|at| dispatcher.scheduler.under_way() > 0 && Instant::now() < at) {
        tokio::select! {
            _ = notices.recv_many(&mut new_notices, 256), if !notices.is_closed() => {}
            _ = finishes.recv_many(&mut new_finishes, 1024) => {}
            () = &mut timer => {
                dispatcher.engine.heartbeat.beat();
                timer.as_mut().reset(Instant::now() + HEARTBEAT);
            }
            () = &mut stopped, if give_up_at.is_none() => give_up_at = Some(Instant::now() + STOP_PATIENCE),
        }
        let now = Now { wall: crate::now(), uptime: dispatcher.started_at.elapsed() };
        new_notices.drain(..).for_each(|notice| dispatcher.hear(notice, now));
        new_finishes.drain(..).for_each(|finished| dispatcher.finish(finished, now));
        if give_up_at.is_none() {
            dispatcher.act(now);
            let wake_at = dispatcher.scheduler.wake_at().map(|at| dispatcher.started_at + at);
            if let Some(wake_at) = wake_at.filter(|at| *at < timer.deadline()) {
                timer.as_mut().reset(wake_at);
            }
        }
    }
}

impl Dispatcher {
    fn hear(&mut self, notice: Notice, now: Now) {
        let catalog = self.engine.store.catalog();
        match notice {
            Notice::Committed { recorded, queued } => {
                for Recorded { job, due_at } in recorded {
                    self.scheduler.recorded(&job, due_at, now);
                }
                for Queued { job, event } in queued {
                    if let Some(webhook) = catalog.webhook(job.webhook)
                        && self.scheduler.offer(webhook, job, now)
                        && let Some(event) = event
                    {
                        self.fresh.keep(job.event, event);
                    }
                }
            }
            Notice::Refilled(webhook, backlog) => self.scheduler.refilled(webhook, backlog, now),
            Notice::Changed(webhooks) => {
                for seq in webhooks {
                    match catalog.webhook(seq) {
                        Some(webhook) => self.scheduler.reload(webhook, now),
                        None => self.scheduler.shut(seq, now),
                    }
                }
            }
        }
    }

    fn finish(&mut self, (job, attempt): Finished, now: Now) {
        match attempt {
            Some(attempt) => {
                self.scheduler.finished(&job, Signal::of(&attempt), now);
                self.engine.store.record(job, attempt);
            }
            None => self.scheduler.abandoned(&job, now),
        }
    }

    fn act(&mut self, now: Now) {
        while let Some(action) = self.scheduler.poll(now) {
            match action {
                Action::Refill(refill) => self.engine.store.refill(refill),
                Action::Send(job) => {
                    let (engine, loader) = (self.engine.clone(), self.loader.clone());
                    let (event, finished) = (self.fresh.take(job.event), self.finished.clone());
                    tokio::spawn(async move {
                        let _ = finished.send((job, send(&engine, &loader, &job, event).await));
                    });
                }
            }
        }
    }
}

async fn send(
    engine: &Engine,
    loader: &Loader,
    job: &Job,
    event: Option<Arc<Event>>,
) -> Option<Attempt> {
    let event = match event {
        Some(event) => event,
        None => loader.load(job.event).await?,
    };
    // The catalog may be ahead of the scheduler, and loading may have taken a while.
    let webhook = engine.store.catalog().webhook(job.webhook)?.clone();
    if webhook.status == WebhookStatus::Disabled || job.has_expired(crate::now()) {
        return None;
    }
    let attempt = engine.attempt(&webhook, &event, job.body, job.trigger).await;
    attempt
        .inspect_err(|fault| tracing::warn!(webhook = %webhook.id, %fault, "attempt put off"))
        .ok()
}
