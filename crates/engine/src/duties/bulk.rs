//! Works through the bulk replays and recovers of this node's spaces.
//!
//! Each space has one worker, which takes one step at a time, so many jobs cost no more than one.
//! At each webhook, jobs run in the order in which they were asked for.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use surehook_core::{
    bulk::Bulk,
    id::{SpaceSeq, WebhookSeq},
};
use surehook_store::{BulkStep, Result};
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};

use super::report;
use crate::Engine;

/// How soon a job that was made through another node is noticed.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// The wait before looking at a busy webhook again doubles between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(engine: &Arc<Engine>) {
    let mut workers = Workers::default();
    loop {
        if let Err(error) = workers.hand_out_jobs(engine).await {
            report("replay", &error);
        }
        let _ = timeout(LOOK_INTERVAL, engine.new_bulk_job.notified()).await;
    }
}

#[derive(Default)]
struct Workers {
    /// A worker ends when its sender is dropped.
    by_space: BTreeMap<SpaceSeq, UnboundedSender<Bulk>>,
    handed_out: BTreeSet<i64>,
    tasks: JoinSet<()>,
}

impl Workers {
    async fn hand_out_jobs(&mut self, engine: &Arc<Engine>) -> Result<()> {
        while let Some(ended) = self.tasks.try_join_next() {
            ended.expect("a bulk worker panicked");
        }
        let mut running = engine.store.running_bulk_jobs().await?;
        running.retain(|(_, space)| engine.dispatcher.serves(*space));
        let (jobs, spaces): (BTreeSet<_>, BTreeSet<_>) = running.into_iter().unzip();
        let new = engine.store.load_bulk_jobs(&jobs - &self.handed_out).await?;
        self.by_space.retain(|space, _| spaces.contains(space));
        self.handed_out = jobs;
        for job in new {
            let worker = self.by_space.entry(job.space).or_insert_with(|| {
                let (sender, jobs) = unbounded_channel();
                self.tasks.spawn(work(engine.clone(), job.space, jobs));
                sender
            });
            let _ = worker.send(job);
        }
        Ok(())
    }
}

/// One webhook's jobs, and their pace.
struct Queue {
    jobs: VecDeque<i64>,
    next_at: Instant,
    pause: Duration,
    /// The size of the last chunk, and when it was reopened.
    last: Option<(usize, Instant)>,
}

async fn work(engine: Arc<Engine>, space: SpaceSeq, mut new_jobs: UnboundedReceiver<Bulk>) {
    let mut queues = BTreeMap::<WebhookSeq, Queue>::new();
    loop {
        let next = queues.iter().map(|(webhook, queue)| (queue.next_at, *webhook)).min();
        let wake_at = next.map_or_else(|| Instant::now() + LONGEST_PAUSE, |(at, _)| at);
        match (timeout_at(wake_at, new_jobs.recv()).await, next) {
            (Ok(None), _) => return,
            (Ok(Some(job)), _) => {
                for part in job.parts {
                    queues.entry(part.webhook).or_insert_with(Queue::new).jobs.push_back(job.seq);
                }
            }
            (Err(_), Some((_, webhook))) => {
                let mut queue = queues.remove(&webhook).expect("it was just found");
                queue.step(&engine, space, webhook).await;
                queues.extend((!queue.jobs.is_empty()).then_some((webhook, queue)));
            }
            (Err(_), None) => {}
        }
    }
}

impl Queue {
    fn new() -> Self {
        Self { jobs: VecDeque::new(), next_at: Instant::now(), pause: Duration::ZERO, last: None }
    }

    async fn step(&mut self, engine: &Engine, space: SpaceSeq, webhook: WebhookSeq) {
        let last = self.last.map(|(size, at)| (size, at.elapsed()));
        let step = engine.store.advance_bulk_job(space, self.jobs[0], webhook, last).await;
        let pause = std::mem::take(&mut self.pause);
        match step.inspect_err(|error| report("replay", error)) {
            Ok(BulkStep::Advanced(size)) => self.last = Some((size, Instant::now())),
            Ok(BulkStep::Finished) => _ = self.jobs.pop_front(),
            Ok(BulkStep::Waiting) | Err(_) => {
                self.pause = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
        }
        self.next_at = Instant::now() + self.pause;
    }
}
