//! Which webhooks this node sends to, when several nodes share a database.
//!
//! Spaces fall into slots, and a node leases slots. A slot is handed over at once, except for its
//! webhooks that have attempts under way: the old owner holds those until they are recorded. So a
//! lane has one owner at a time, and a hung receiver delays the handover of no other.

use std::{collections::BTreeSet, time::Duration};

use crate::id::{SpaceSeq, WebhookSeq};

/// A prime, so that spaces numbered in regular steps still spread evenly.
pub const SLOTS: i64 = 251;
/// Nodes take runs of slots, so neighbouring spaces are set far apart.
pub const SCATTER: i64 = 97;
/// How long the database keeps a silent node's slots for it.
pub const LEASE: Duration = Duration::from_secs(6);
/// How long before that the node stops sending.
const MARGIN: Duration = Duration::from_secs(1);

pub fn slot_of(space: SpaceSeq) -> i64 {
    space.0 * SCATTER % SLOTS
}

/// One unbroken membership of a node. Results from an epoch that has ended are not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub i64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub slots: BTreeSet<i64>,
    /// Webhooks whose last owner still has attempts under way.
    pub held_elsewhere: BTreeSet<WebhookSeq>,
}

impl Share {
    pub fn everything() -> Self {
        Self { slots: (0..SLOTS).collect(), held_elsewhere: BTreeSet::new() }
    }

    fn intersection(&self, other: &Self) -> Self {
        Self {
            slots: &self.slots & &other.slots,
            held_elsewhere: &self.held_elsewhere | &other.held_elsewhere,
        }
    }
}

/// What a node tells the database.
#[derive(Debug)]
pub struct Renewal {
    /// `None` to join.
    pub epoch: Option<Epoch>,
    /// The slots to keep. Its others are given up.
    pub slots: Vec<i64>,
    /// Webhooks outside those slots that have attempts under way here.
    pub holdovers: Vec<WebhookSeq>,
    pub leaving: bool,
    /// After an outage of the database, the others need a moment to renew too.
    pub may_evict: bool,
}

/// What the database answers, unless the node's epoch has ended.
#[derive(Debug)]
pub struct Lease {
    pub epoch: Epoch,
    pub share: Share,
    /// How many slots each node should have.
    pub fair_count: usize,
}

#[derive(Debug, Default)]
pub struct Ownership {
    epoch: Option<Epoch>,
    granted: Share,
    /// The part of `granted` whose work has been read since it was granted. Anything that the store
    /// reported before that may have been sent by the last owner since.
    active: Share,
    /// Counts changes of `granted`.
    version: u64,
    /// In uptime, as are the other times.
    send_until: Duration,
    in_touch_since: Option<Duration>,
}

impl Ownership {
    /// For the embedded store, which has one node and no leases.
    pub fn sole() -> Self {
        Self { granted: Share::everything(), send_until: Duration::MAX, ..Self::default() }
    }

    pub fn owns(&self, space: SpaceSeq, webhook: WebhookSeq) -> bool {
        self.active.slots.contains(&slot_of(space))
            && !self.active.held_elsewhere.contains(&webhook)
    }

    pub fn slots(&self) -> &BTreeSet<i64> {
        &self.granted.slots
    }

    pub fn epoch(&self) -> Option<Epoch> {
        self.epoch
    }

    /// An epoch fences writes but not HTTP, so sending stops before the lease can have run out.
    pub fn send_until(&self) -> Duration {
        self.send_until
    }

    /// `busy` are the lanes with attempts under way.
    pub fn renewal(
        &self,
        busy: impl Iterator<Item = (SpaceSeq, WebhookSeq)>,
        leaving: bool,
        now: Duration,
    ) -> Renewal {
        let is_given_up = |space: SpaceSeq| !self.granted.slots.contains(&slot_of(space));
        Renewal {
            epoch: self.epoch,
            slots: self.granted.slots.iter().copied().collect(),
            holdovers: busy
                .filter(|(space, _)| is_given_up(*space))
                .map(|(_, webhook)| webhook)
                .collect(),
            leaving,
            may_evict: self.in_touch_since.is_some_and(|since| now >= since + 2 * MARGIN),
        }
    }

    pub fn renewal_failed(&mut self) {
        self.in_touch_since = None;
    }

    /// Takes the answer to a renewal that was sent at `asked_at`. Returns whether the share changed.
    pub fn renewed(&mut self, lease: Option<Lease>, asked_at: Duration) -> bool {
        self.in_touch_since.get_or_insert(asked_at);
        self.epoch = lease.as_ref().map(|lease| lease.epoch);
        self.send_until = asked_at + LEASE - MARGIN;
        let share = lease.map(|Lease { share, fair_count, .. }| Share {
            slots: share.slots.into_iter().take(fair_count).collect(),
            ..share
        });
        self.grant(share.unwrap_or_default())
    }

    pub fn give_up_all(&mut self) {
        self.grant(Share::default());
    }

    fn grant(&mut self, share: Share) -> bool {
        let changed = share != self.granted;
        if changed {
            self.active = self.active.intersection(&share);
            self.granted = share;
            self.version += 1;
        }
        changed
    }

    /// The slots whose work must be read, and the version to report when it has been.
    pub fn to_scan(&self) -> (Vec<i64>, u64) {
        (self.granted.slots.iter().copied().collect(), self.version)
    }

    pub fn scanned(&mut self, version: u64) {
        if version == self.version {
            self.active = self.granted.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(slots: &[i64], held_elsewhere: &[i64], fair_count: usize) -> Option<Lease> {
        let held_elsewhere = held_elsewhere.iter().copied().map(WebhookSeq).collect();
        Some(Lease {
            epoch: Epoch(1),
            share: Share { slots: slots.iter().copied().collect(), held_elsewhere },
            fair_count,
        })
    }

    #[test]
    fn a_gain_waits_for_its_own_scan_and_a_loss_does_not_wait() {
        let mut node = Ownership::default();
        let owned = |node: &Ownership| [1, 2].map(|seq| node.owns(SpaceSeq(seq), WebhookSeq(seq)));
        node.renewed(lease(&[97], &[], 2), Duration::ZERO);
        let (_, stale) = node.to_scan();
        node.renewed(lease(&[97, 194], &[2], 2), Duration::ZERO);
        node.scanned(stale);
        assert_eq!(owned(&node), [false, false]);
        node.scanned(node.to_scan().1);
        assert_eq!(owned(&node), [true, false]);
        node.renewed(None, Duration::ZERO);
        assert_eq!(owned(&node), [false, false]);
    }

    #[test]
    fn slots_above_a_fair_share_are_given_up_but_for_their_busy_webhooks() {
        let mut node = Ownership::default();
        node.renewed(lease(&[97, 194], &[], 1), Duration::ZERO);
        let busy = [1, 2].map(|seq| (SpaceSeq(seq), WebhookSeq(seq * 10)));
        let renewal = node.renewal(busy.into_iter(), false, Duration::ZERO);
        assert_eq!((renewal.slots, renewal.holdovers), (vec![97], vec![WebhookSeq(20)]));
    }
}
