//! Shares sockets and payload bytes between spaces, so that hung receivers cannot take them all.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::job::{Job, JobKey};
use crate::id::SpaceSeq;

/// The most that the scheduler lets be under way at once.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub sockets: usize,
    pub bytes: usize,
    /// Attempts that have started and whose results have not committed. A crash repeats these.
    pub unrecorded: usize,
}

/// How strong a lane's claim on the budget is, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A small request to an idle receiver that is not known to hang. It may use the reserve.
    Sole,
    /// The receiver has answered its latest request, or has failed it quickly.
    Answering,
    /// The one request that finds out whether a receiver answers: a large one to a new receiver, or
    /// a small one to a receiver that has hung.
    Trial,
    /// Any other request to such a receiver.
    Doubtful,
}

impl Claim {
    pub const ALL: [Self; 4] = [Self::Sole, Self::Answering, Self::Trial, Self::Doubtful];

    fn is_weak(self) -> bool {
        matches!(self, Self::Trial | Self::Doubtful)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Use {
    sockets: usize,
    bytes: usize,
    unrecorded: usize,
}

impl Use {
    fn start(&mut self, job: &Job) {
        self.sockets += 1;
        self.bytes += job.bytes as usize;
    }

    fn finish(&mut self, job: &Job) {
        self.sockets -= 1;
        self.bytes -= job.bytes as usize;
    }
}

#[derive(Debug)]
pub struct Budget {
    capacity: Capacity,
    total: Use,
    by_space: HashMap<SpaceSeq, Use>,
    /// What the requests under a weak claim hold together, and which they are.
    weak: Use,
    weak_jobs: HashSet<JobKey>,
}

impl Budget {
    pub fn new(capacity: Capacity) -> Self {
        let (total, by_space, weak, weak_jobs) = Default::default();
        Self { capacity, total, by_space, weak, weak_jobs }
    }

    fn free(&self) -> Use {
        Use {
            sockets: self.capacity.sockets.saturating_sub(self.total.sockets),
            bytes: self.capacity.bytes.saturating_sub(self.total.bytes),
            unrecorded: self.capacity.unrecorded.saturating_sub(self.total.unrecorded),
        }
    }

    /// Whether any space could start a request. The last eighth of the sockets is the reserve.
    pub fn has_room(&self, claim: Claim) -> bool {
        let Capacity { sockets, bytes, .. } = self.capacity;
        let reserve = if claim == Claim::Sole { 0 } else { sockets / 8 };
        let weak_hold_under = |quarters: usize| {
            self.weak.sockets * 4 < sockets * quarters && self.weak.bytes * 4 < bytes * quarters
        };
        let is_within_cap = match claim {
            Claim::Sole | Claim::Answering => true,
            Claim::Trial => weak_hold_under(3),
            Claim::Doubtful => weak_hold_under(1),
        };
        is_within_cap && self.free().unrecorded > 0 && self.free().sockets > reserve
    }

    /// A space's cap is a share of what is still free, so it shrinks as other spaces need more,
    /// and some is always left for the next. Large payloads reach it first.
    pub fn allows(&self, space: SpaceSeq, claim: Claim, bytes: u32) -> bool {
        let (used, free) = (self.by_space.get(&space).copied().unwrap_or_default(), self.free());
        let is_within_share = match claim {
            Claim::Sole => used.sockets < free.sockets && bytes as usize <= free.bytes,
            _ => used.sockets * 3 < free.sockets && (used.bytes + bytes as usize) * 3 <= free.bytes,
        };
        // A payload of any size may go when nothing else is in flight.
        (is_within_share || self.total.sockets == 0) && used.unrecorded < free.unrecorded
    }

    pub fn take(&mut self, space: SpaceSeq, claim: Claim, job: &Job) {
        for used in [&mut self.total, self.by_space.entry(space).or_default()] {
            used.start(job);
            used.unrecorded += 1;
        }
        if claim.is_weak() {
            self.weak_jobs.insert(job.key());
            self.weak.start(job);
        }
    }

    /// The request is over, and its result is still to be recorded.
    pub fn finished(&mut self, space: SpaceSeq, job: &Job) {
        self.total.finish(job);
        self.by_space.entry(space).and_modify(|used| used.finish(job));
        if self.weak_jobs.remove(&job.key()) {
            self.weak.finish(job);
        }
    }

    pub fn recorded(&mut self, space: SpaceSeq) {
        self.total.unrecorded -= 1;
        if let Entry::Occupied(mut used) = self.by_space.entry(space) {
            used.get_mut().unrecorded -= 1;
            if used.get().unrecorded == 0 {
                used.remove();
            }
        }
    }

    pub fn unrecorded(&self) -> usize {
        self.total.unrecorded
    }
}
