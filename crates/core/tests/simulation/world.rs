//! Plays the dispatcher: carries messages between scheduler, disk and receivers, with random
//! delays, and jumps the clock to whatever is next.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use surehook_core::{
    attempt::Attempt,
    id::WebhookSeq,
    scheduler::{Action, Job, Now, Scheduler, Signal},
    time::Timestamp,
};

use crate::{
    disk::{Disk, Notice, Write},
    scenario::{Input, Scenario, pick},
    watchdog::Watchdog,
};

enum Step {
    Input(Input),
    Sweep,
    Commit,
    Hear,
    Finish(Job, Option<Box<Attempt>>),
}

pub struct World {
    scenario: Scenario,
    disk: Disk,
    scheduler: Scheduler,
    watchdog: Watchdog,
    time: Duration,
    booted_at: Duration,
    steps: BTreeMap<(Duration, usize), Step>,
    steps_made: usize,
    writes: VecDeque<Write>,
    notices: VecDeque<Notice>,
}

impl World {
    /// Runs until nothing is left to happen, and panics on a broken invariant.
    pub fn run(mut scenario: Scenario) -> Watchdog {
        let inputs = std::mem::take(&mut scenario.inputs);
        let mut world = Self {
            disk: Disk::new(scenario.webhooks.clone()),
            scheduler: Scheduler::new(scenario.capacity),
            watchdog: Watchdog::default(),
            time: Duration::ZERO,
            booted_at: Duration::ZERO,
            steps: BTreeMap::new(),
            steps_made: 0,
            writes: VecDeque::new(),
            notices: VecDeque::new(),
            scenario,
        };
        inputs.into_iter().for_each(|(time, input)| world.after(time, Step::Input(input)));
        while world.advance() {
            world.act();
        }
        assert_eq!(world.scheduler.under_way(), 0);
        world.watchdog.check_end(&world.disk);
        world.watchdog
    }

    fn now(&self) -> Now {
        Now { wall: Timestamp(0) + self.time, uptime: self.time - self.booted_at }
    }

    fn after(&mut self, delay: Duration, step: Step) {
        self.steps_made += 1;
        assert!(self.steps_made < 5_000_000, "the world never comes to rest");
        self.steps.insert((self.time + delay, self.steps_made), step);
    }

    fn soon(&mut self, step: Step) {
        let delay = Duration::from_micros(pick(&mut self.scenario.rng, &[0, 100, 1000, 20_000]));
        self.after(delay, step);
    }

    fn write(&mut self, write: Write) {
        self.writes.push_back(write);
        self.soon(Step::Commit);
    }

    fn advance(&mut self) -> bool {
        let next_step = self.steps.first_key_value().map(|((time, _), _)| *time);
        let wake_at = self.scheduler.wake_at().map(|uptime| self.booted_at + uptime);
        let Some(time) = next_step.into_iter().chain(wake_at).min() else {
            return false;
        };
        assert!(time > self.time || next_step == Some(time), "a timer is set in the past");
        self.time = time;
        if next_step == Some(time) {
            let (_, step) = self.steps.pop_first().unwrap();
            self.take(step);
        }
        true
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Input(Input::Publish { webhook, count }) => {
                self.sweep_after_window(webhook);
                self.write(Write::Publish(webhook, count));
            }
            Step::Input(Input::Recover(webhook)) => {
                self.sweep_after_window(webhook);
                self.write(Write::Recover(webhook));
            }
            Step::Input(Input::Cancel) => self.write(Write::Cancel),
            Step::Input(Input::Replay) => self.write(Write::Replay),
            Step::Input(Input::SetStatus(webhook, status)) => {
                self.write(Write::SetStatus(webhook, status))
            }
            Step::Input(Input::Crash) => self.crash(),
            Step::Sweep => self.write(Write::Sweep),
            Step::Commit => self.commit(),
            Step::Hear => self.hear(),
            Step::Finish(job, attempt) => self.finish(job, attempt),
        }
    }

    fn sweep_after_window(&mut self, webhook: WebhookSeq) {
        let window = self.disk.webhook(webhook).policy.retry_window.duration();
        self.after(window + Duration::from_secs(2), Step::Sweep);
    }

    /// Loses all that is in memory. Operators and the sweeper ask again.
    fn crash(&mut self) {
        self.steps.retain(|_, step| !matches!(step, Step::Finish(..)));
        self.writes.retain(|write| matches!(write, Write::SetStatus(..) | Write::Sweep));
        self.notices.clear();
        self.scheduler = Scheduler::new(self.scenario.capacity);
        self.watchdog.crashed();
        self.booted_at = self.time;
        self.notify(
            (0..self.disk.webhooks.len() as i64)
                .map(|seq| Notice::Changed(WebhookSeq(seq)))
                .collect(),
        );
    }

    fn commit(&mut self) {
        let Some(write) = self.writes.pop_front() else { return };
        if let Write::Record(job, attempt) = &write {
            self.watchdog.committed(job, attempt.succeeded());
        }
        let now = self.now().wall;
        let notices = self.disk.apply(write, now, &mut self.scenario.rng);
        self.notify(notices);
    }

    fn notify(&mut self, notices: Vec<Notice>) {
        for notice in notices {
            self.notices.push_back(notice);
            self.soon(Step::Hear);
        }
    }

    fn hear(&mut self) {
        let now = self.now();
        match self.notices.pop_front() {
            Some(Notice::Queued(job)) => {
                _ = self.scheduler.offer(self.disk.webhook(job.webhook), job, now)
            }
            Some(Notice::Recorded(job, due_at)) => {
                self.watchdog.released(&job);
                self.scheduler.recorded(&job, due_at, now);
            }
            Some(Notice::Refilled(webhook, backlog)) => {
                self.scheduler.refilled(webhook, backlog, now)
            }
            Some(Notice::Changed(webhook)) => {
                self.scheduler.reload(self.disk.webhook(webhook), now)
            }
            None => {}
        }
    }

    fn finish(&mut self, job: Job, attempt: Option<Box<Attempt>>) {
        self.watchdog.finished(&job);
        match attempt {
            Some(attempt) => {
                self.scheduler.finished(&job, Signal::of(&attempt), self.now());
                self.write(Write::Record(job, attempt));
            }
            None => {
                self.watchdog.released(&job);
                self.scheduler.abandoned(&job, self.now());
            }
        }
    }

    fn act(&mut self) {
        while let Some(action) = self.scheduler.poll(self.now()) {
            match action {
                Action::Refill(refill) => self.write(Write::Refill(refill)),
                Action::Send(job) => self.send(job),
            }
        }
    }

    fn send(&mut self, job: Job) {
        let now = self.now();
        let Scenario { rng, receivers, capacity, own_faults, .. } = &mut self.scenario;
        self.watchdog.started(job, &self.disk, *capacity, self.notices.is_empty(), self.time);
        if rng.f64() < *own_faults {
            return self.soon(Step::Finish(job, None));
        }
        let (webhook, in_flight) =
            (self.disk.webhook(job.webhook), self.watchdog.in_flight_to(job.webhook));
        let attempt =
            receivers[job.webhook.0 as usize].answer(webhook, &job, in_flight, now.wall, rng);
        self.after(
            Duration::from_millis(attempt.duration_ms.into()),
            Step::Finish(job, Some(attempt.into())),
        );
    }
}
