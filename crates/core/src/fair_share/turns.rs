//! A queue for each owner, served in round robin.

use std::{collections::VecDeque, hash::Hash};

use foldhash::HashMap;

/// How much a round may take from each owner, and from all of them together.
#[derive(Clone, Copy)]
pub struct Quota {
    pub each: usize,
    pub total: usize,
}

#[derive(Debug)]
pub struct Turns<Owner, Item> {
    owners: VecDeque<Owner>,
    /// None of these is empty.
    queues: HashMap<Owner, VecDeque<Item>>,
}

impl<Owner, Item> Default for Turns<Owner, Item> {
    fn default() -> Self {
        Self { owners: VecDeque::new(), queues: HashMap::default() }
    }
}

impl<Owner: Copy + Eq + Hash, Item> Turns<Owner, Item> {
    pub fn is_empty(&self) -> bool {
        self.owners.is_empty()
    }

    pub fn push(&mut self, owner: Owner, item: Item) {
        let queue = self.queues.entry(owner).or_default();
        if queue.is_empty() {
            self.owners.push_back(owner);
        }
        queue.push_back(item);
    }

    /// Takes the first item that is `allowed` and heads its queue. Owners that are passed over
    /// keep their place.
    pub fn pop(&mut self, allowed: impl Fn(Owner, &Item) -> bool) -> Option<(Owner, Item)> {
        let place = self.owners.iter().position(|it| allowed(*it, &self.queues[it][0]))?;
        let owner = self.owners.remove(place)?;
        let item = self.queues.get_mut(&owner)?.pop_front();
        self.requeue(owner);
        Some((owner, item?))
    }

    /// Gives each owner at most one turn, in which it spends up to `each`, until `total` is spent.
    /// The item that reaches a limit is still taken, so that one of any cost gets through.
    pub fn take_round(
        &mut self,
        Quota { each, total }: Quota,
        cost: impl Fn(&Item) -> usize,
    ) -> Vec<Item> {
        let (mut taken, mut spent) = (Vec::new(), 0);
        for _ in 0..self.owners.len() {
            let Some(owner) = self.owners.pop_front_if(|_| spent < total) else { break };
            let (queue, limit) = (self.queues.entry(owner).or_default(), spent + each);
            while let Some(item) = queue.pop_front_if(|_| spent < limit) {
                spent += cost(&item);
                taken.push(item);
            }
            self.requeue(owner);
        }
        taken
    }

    fn requeue(&mut self, owner: Owner) {
        if self.queues[&owner].is_empty() {
            self.queues.remove(&owner);
        } else {
            self.owners.push_back(owner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_takes_a_little_from_each_owner_and_the_next_starts_where_it_ended() {
        let mut turns = Turns::default();
        (1..=5).for_each(|item| turns.push('a', item));
        turns.push('b', 10);
        turns.push('c', 20);
        assert_eq!(turns.take_round(Quota { each: 2, total: 3 }, |_| 1), [1, 2, 10]);
        assert_eq!(turns.take_round(Quota { each: 2, total: 100 }, |_| 1), [20, 3, 4]);
        assert_eq!(turns.take_round(Quota { each: 2, total: 100 }, |_| 1000), [5]);
        assert!(turns.is_empty());
    }
}
