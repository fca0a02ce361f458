//! Where work waits for the writer.

use std::{collections::VecDeque, time::Duration};

use parking_lot::{Condvar, Mutex};
use surehook_core::scheduler::Refill;

use super::{Task, publish::Publish, record::Outcome};
use crate::{Error, Result};

const MAX_QUEUED_BYTES: usize = 64 << 20;
const MAX_QUEUED_TASKS: usize = 1024;
/// Bounds on one round, so that no kind of work keeps the others waiting long.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_REFILLS: usize = 256;
const BATCH_TASKS: usize = 8;

/// Results and refills need no limit here, since the scheduler bounds them.
#[derive(Default)]
pub struct Work {
    pub outcomes: Vec<Outcome>,
    pub publishes: VecDeque<Publish>,
    pub tasks: VecDeque<Task>,
    pub refills: VecDeque<Refill>,
}

impl Work {
    fn is_empty(&self) -> bool {
        self.outcomes.is_empty()
            && self.publishes.is_empty()
            && self.tasks.is_empty()
            && self.refills.is_empty()
    }
}

#[derive(Default)]
struct State {
    work: Work,
    publish_bytes: usize,
    closed: bool,
}

#[derive(Default)]
pub struct Inbox {
    state: Mutex<State>,
    arrived: Condvar,
}

impl Inbox {
    fn add(&self, add: impl FnOnce(&mut State) -> bool) -> Result<()> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::stopped());
        }
        if !add(&mut state) {
            return Err(Error::Unavailable("too much is waiting to be written".into()));
        }
        drop(state);
        self.arrived.notify_one();
        Ok(())
    }

    pub fn add_publish(&self, publish: Publish) -> Result<()> {
        self.add(|state| {
            let has_room = state.publish_bytes < MAX_QUEUED_BYTES;
            if has_room {
                state.publish_bytes += publish.weight;
                state.work.publishes.push_back(publish);
            }
            has_room
        })
    }

    pub fn add_task(&self, task: Task) -> Result<()> {
        self.add(|state| {
            let has_room = state.work.tasks.len() < MAX_QUEUED_TASKS;
            if has_room {
                state.work.tasks.push_back(task);
            }
            has_room
        })
    }

    /// For work that is safe to lose at shutdown.
    pub fn add_bounded(&self, add: impl FnOnce(&mut Work)) {
        add(&mut self.state.lock().work);
        self.arrived.notify_one();
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.arrived.notify_one();
    }

    /// Whatever has gathered, as soon as there is anything: with no timer, an idle server adds no
    /// delay and a busy one shares each fsync. Empty after `patience`, and `None` once closed.
    pub fn take(&self, patience: Duration) -> Option<Work> {
        let mut guard = self.state.lock();
        self.arrived.wait_while_for(&mut guard, |it| it.work.is_empty() && !it.closed, patience);
        let State { work, publish_bytes, closed } = &mut *guard;
        if *closed && work.is_empty() {
            return None;
        }
        let (mut publishes, mut bytes) = (VecDeque::new(), 0);
        while let Some(publish) = work.publishes.pop_front_if(|_| bytes < BATCH_BYTES) {
            bytes += publish.weight;
            publishes.push_back(publish);
        }
        *publish_bytes -= bytes;
        Some(Work {
            outcomes: std::mem::take(&mut work.outcomes),
            publishes,
            tasks: work.tasks.drain(..work.tasks.len().min(BATCH_TASKS)).collect(),
            refills: work.refills.drain(..work.refills.len().min(BATCH_REFILLS)).collect(),
        })
    }
}
