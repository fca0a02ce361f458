//! The jobs that a lane has in memory.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::job::{Job, JobKey};
use crate::id::DeliverySeq;

#[derive(Debug, Default)]
pub struct Buffer {
    /// Due jobs that have not started: replays, and then the deliveries that have waited longest.
    oldest: VecDeque<Job>,
    /// Untried deliveries from the far end of the queue, newest first. Usually empty.
    newest: VecDeque<Job>,
    /// Jobs that are in those two, in flight, or waiting for their result to commit.
    held: HashSet<JobKey>,
    /// The order keys of jobs that have started, and whether another job is waiting for each.
    busy_keys: HashMap<u64, bool>,
}

impl Buffer {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// How many jobs have not started.
    pub fn waiting(&self) -> usize {
        self.oldest.len() + self.newest.len()
    }

    /// How many jobs have started and are not yet recorded.
    pub fn under_way(&self) -> usize {
        self.held.len() - self.waiting()
    }

    pub fn has_newest(&self) -> bool {
        !self.newest.is_empty()
    }

    pub fn next_newest(&self) -> Option<&Job> {
        self.newest.front()
    }

    pub fn is_sending(&self, delivery: DeliverySeq) -> bool {
        let key = (delivery, None);
        self.held.contains(&key) && self.oldest.iter().chain(&self.newest).all(|it| it.key() != key)
    }

    /// A job that is already held is ignored, here and in [`Self::push_newest`].
    pub fn push(&mut self, job: Job) {
        self.oldest.extend(self.held.insert(job.key()).then_some(job));
    }

    pub fn push_newest(&mut self, job: Job) {
        self.newest.extend(self.held.insert(job.key()).then_some(job));
    }

    pub fn drop_newest(&mut self) {
        self.newest.drain(..).for_each(|job| _ = self.held.remove(&job.key()));
    }

    pub fn drop_waiting(&mut self) {
        self.drop_newest();
        self.oldest.drain(..).for_each(|job| _ = self.held.remove(&job.key()));
    }

    /// Drops a delivery's automatic attempt, unless it has started.
    pub fn drop_delivery(&mut self, delivery: DeliverySeq) {
        for queue in [&mut self.oldest, &mut self.newest] {
            if let Some(place) = queue.iter().position(|it| it.key() == (delivery, None)) {
                queue.remove(place);
                self.held.remove(&(delivery, None));
            }
        }
    }

    fn is_turn_of_newest(&self, prefers_newest: bool) -> bool {
        let is_free = |oldest: &Job| prefers_newest && oldest.replay.is_none();
        self.has_newest() && self.oldest.front().is_none_or(is_free)
    }

    pub fn next(&self, prefers_newest: bool) -> Option<&Job> {
        if self.is_turn_of_newest(prefers_newest) { &self.newest } else { &self.oldest }.front()
    }

    /// Starts the next job, unless it is not `wanted` or must wait. It is then dropped, and stays
    /// on disk.
    ///
    /// The store makes one delivery of an object due at a time. That is not enough when the one
    /// before has been cancelled, or has made way for an older one, while its request is open.
    pub fn start(&mut self, prefers_newest: bool, wanted: impl Fn(&Job) -> bool) -> Option<Job> {
        let is_newest = self.is_turn_of_newest(prefers_newest);
        let job = if is_newest { &mut self.newest } else { &mut self.oldest }.pop_front()?;
        if wanted(&job) && job.order_key.is_none_or(|key| self.take_key(key)) {
            return Some(job);
        }
        self.held.remove(&job.key());
        None
    }

    /// Returns false, and notes that a job is waiting, if another has the key.
    fn take_key(&mut self, key: u64) -> bool {
        let is_busy = self.busy_keys.contains_key(&key);
        self.busy_keys.insert(key, is_busy);
        !is_busy
    }

    /// Lets go of a job that had started. Returns whether another was waiting for it.
    pub fn release(&mut self, job: &Job) -> bool {
        self.held.remove(&job.key());
        job.order_key.and_then(|key| self.busy_keys.remove(&key)).unwrap_or(false)
    }
}
