//! Where work waits for the writer. Each round takes a little from each owner, so whatever one
//! space has queued, another waits for one short round.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use surehook_core::{
    fair_share::{Owner, Quota, Turns},
    scheduler::Refill,
};

use super::{Task, publish::Publish, record::Outcome};
use crate::{Error, Result};

const PUBLISHED_ROWS: Quota = Quota { each: 1024, total: 6144 };
const RECORDED_ROWS: Quota = Quota { each: 256, total: 4096 };
const REFILLED_ROWS: Quota = Quota { each: 512, total: 8192 };
/// Each task is a transaction of its own.
const TASKS: Quota = Quota { each: 1, total: 8 };

/// Nothing is refused here. The scheduler bounds results and refills, and the rest holds permits.
#[derive(Default)]
pub struct Queues {
    pub outcomes: Turns<Owner, Outcome>,
    pub publishes: Turns<Owner, Publish>,
    pub tasks: Turns<Owner, Task>,
    pub refills: Turns<Owner, Refill>,
    is_closed: bool,
}

impl Queues {
    fn is_empty(&self) -> bool {
        self.outcomes.is_empty()
            && self.publishes.is_empty()
            && self.tasks.is_empty()
            && self.refills.is_empty()
    }
}

/// Whether it is more than its owner's whole turn by itself.
pub fn is_large(publish: &Publish) -> bool {
    publish.cost > PUBLISHED_ROWS.each
}

pub struct Round {
    pub outcomes: Vec<Outcome>,
    pub publishes: Vec<Publish>,
    pub tasks: Vec<Task>,
    pub refills: Vec<Refill>,
}

#[derive(Default)]
pub struct Inbox {
    queues: Mutex<Queues>,
    arrived: Condvar,
}

impl Inbox {
    pub fn add(&self, add: impl FnOnce(&mut Queues)) -> Result<()> {
        let mut queues = self.queues.lock();
        if queues.is_closed {
            return Err(Error::stopped());
        }
        add(&mut queues);
        drop(queues);
        self.arrived.notify_one();
        Ok(())
    }

    /// What is queued is still written.
    pub fn close(&self) {
        self.queues.lock().is_closed = true;
        self.arrived.notify_one();
    }

    /// Drops what is queued, which tells whoever waits for it that it was not written.
    pub fn abandon(&self) {
        *self.queues.lock() = Queues { is_closed: true, ..Queues::default() };
    }

    /// Whatever has gathered, as soon as there is anything: with no timer, an idle server adds no
    /// delay and a busy one shares each fsync. Empty after `patience`, and `None` once closed.
    pub fn take(&self, patience: Duration) -> Option<Round> {
        let mut queues = self.queues.lock();
        self.arrived.wait_while_for(&mut queues, |it| it.is_empty() && !it.is_closed, patience);
        (!queues.is_closed || !queues.is_empty()).then(|| Round {
            outcomes: queues.outcomes.take_round(RECORDED_ROWS, |_| 1),
            publishes: queues.publishes.take_round(PUBLISHED_ROWS, |it| it.cost),
            tasks: queues.tasks.take_round(TASKS, |_| 1),
            refills: queues.refills.take_round(REFILLED_ROWS, |it| it.limit + it.newest),
        })
    }
}
