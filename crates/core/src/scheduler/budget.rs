//! Shares sockets and payload bytes between spaces, so that hung receivers cannot take them all.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::id::SpaceSeq;

/// The most that the scheduler lets be under way at once.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub sockets: usize,
    pub bytes: usize,
    /// Attempts that have started and whose results have not committed. A crash repeats these.
    pub unrecorded: usize,
}

/// How strong a lane's claim on the budget is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A small request to an idle receiver that is not known to be in trouble. It may use the
    /// reserve.
    Sole,
    Further,
}

#[derive(Clone, Copy, Debug, Default)]
struct Use {
    sockets: usize,
    bytes: usize,
}

#[derive(Debug)]
pub struct Budget {
    capacity: Capacity,
    total: Use,
    by_space: HashMap<SpaceSeq, Use>,
    unrecorded: usize,
}

impl Budget {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, total: Use::default(), by_space: HashMap::default(), unrecorded: 0 }
    }

    fn free(&self) -> Use {
        Use {
            sockets: self.capacity.sockets.saturating_sub(self.total.sockets),
            bytes: self.capacity.bytes.saturating_sub(self.total.bytes),
        }
    }

    /// Whether any space could start a request. The last eighth is the reserve.
    pub fn has_room(&self, claim: Claim) -> bool {
        let reserve = |whole: usize| if claim == Claim::Sole { 0 } else { whole / 8 };
        self.unrecorded < self.capacity.unrecorded
            && self.free().sockets > reserve(self.capacity.sockets)
            && self.free().bytes > reserve(self.capacity.bytes)
    }

    /// A space's cap is a share of what is still free, so it shrinks as other spaces need more,
    /// and some is always left for the next.
    pub fn allows(&self, space: SpaceSeq, claim: Claim) -> bool {
        let used = self.by_space.get(&space).copied().unwrap_or_default();
        match claim {
            Claim::Sole => used.sockets < self.free().sockets,
            Claim::Further => {
                used.sockets * 3 < self.free().sockets && used.bytes * 3 < self.free().bytes
            }
        }
    }

    pub fn take(&mut self, space: SpaceSeq, bytes: u32) {
        self.unrecorded += 1;
        for used in [&mut self.total, self.by_space.entry(space).or_default()] {
            used.sockets += 1;
            used.bytes += bytes as usize;
        }
    }

    pub fn give_back(&mut self, space: SpaceSeq, bytes: u32) {
        let Entry::Occupied(mut of_space) = self.by_space.entry(space) else { return };
        for used in [&mut self.total, of_space.get_mut()] {
            used.sockets -= 1;
            used.bytes -= bytes as usize;
        }
        if of_space.get().sockets == 0 {
            of_space.remove();
        }
    }

    pub fn recorded(&mut self) {
        self.unrecorded -= 1;
    }

    pub fn unrecorded(&self) -> usize {
        self.unrecorded
    }
}
