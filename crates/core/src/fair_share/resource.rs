//! A semaphore that no owner can use up.

use std::{pin::pin, sync::Arc};

use foldhash::HashMap;
use futures_channel::oneshot;
use futures_util::future::{Either, select};
use parking_lot::Mutex;

use super::{Owner, Turns};

/// Something of which there is a fixed amount, such as bytes of memory or database connections.
///
/// An owner may hold only as much as it leaves free. One owner alone therefore gets half, each of
/// many gets less, and there is always room for a newcomer that asks for less than they hold.
#[derive(Clone)]
pub struct Resource(Arc<Mutex<State>>);

struct State {
    name: &'static str,
    free: usize,
    most_for_one: usize,
    held: HashMap<Owner, usize>,
    waiting: Turns<Owner, (usize, oneshot::Sender<Permit>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("this space or key already uses its share of {0}; try again shortly")]
    OwnShare(&'static str),
    #[error("the server is at its limit of {0}; try again shortly")]
    Everything(&'static str),
}

/// Gives its amount back when dropped.
pub struct Permit {
    resource: Resource,
    owner: Owner,
    amount: usize,
}

impl Resource {
    /// `name` tells a client what it has too much of, such as "open connections".
    pub fn new(name: &'static str, capacity: usize) -> Self {
        let (held, waiting, most_for_one) =
            (HashMap::default(), Turns::default(), capacity.div_ceil(2));
        Self(Arc::new(Mutex::new(State { name, free: capacity, most_for_one, held, waiting })))
    }

    /// Lowers what one owner can hold.
    pub fn at_most(self, most_for_one: usize) -> Self {
        self.0.lock().most_for_one = most_for_one;
        self
    }

    pub fn try_take(&self, owner: Owner, amount: usize) -> Result<Permit, Exhausted> {
        let permit = self.grant(&mut self.0.lock(), owner, amount);
        permit.ok_or_else(|| self.refusal(owner))
    }

    /// Waits for room. A small request that fits now passes larger ones that wait.
    pub async fn take(&self, owner: Owner, amount: usize) -> Permit {
        let granted = {
            let mut state = self.0.lock();
            if let Some(permit) = self.grant(&mut state, owner, amount) {
                return permit;
            }
            let (grant, granted) = oneshot::channel();
            state.waiting.push(owner, (amount, grant));
            granted
        };
        granted.await.expect("a waiter is dropped only once it has hung up")
    }

    /// Waits for room, but only until `deadline` has completed.
    pub async fn take_before(
        &self,
        owner: Owner,
        amount: usize,
        deadline: impl Future,
    ) -> Result<Permit, Exhausted> {
        match select(pin!(self.take(owner, amount)), pin!(deadline)).await {
            Either::Left((permit, _)) => Ok(permit),
            Either::Right(_) => Err(self.refusal(owner)),
        }
    }

    fn refusal(&self, owner: Owner) -> Exhausted {
        let state = self.0.lock();
        match state.held.contains_key(&owner) {
            true => Exhausted::OwnShare(state.name),
            false => Exhausted::Everything(state.name),
        }
    }

    fn grant(&self, state: &mut State, owner: Owner, amount: usize) -> Option<Permit> {
        let amount = state.fitting(owner, amount)?;
        state.free -= amount;
        *state.held.entry(owner).or_default() += amount;
        Some(Permit { resource: self.clone(), owner, amount })
    }

    fn give_back(&self, owner: Owner, amount: usize) {
        let (mut state, mut grants) = (self.0.lock(), Vec::new());
        state.free += amount;
        let held = state.held.remove(&owner).unwrap_or_default() - amount;
        state.held.extend((held > 0).then_some((owner, held)));
        let mut waiting = std::mem::take(&mut state.waiting);
        while let Some((owner, (amount, grant))) = waiting.pop(|owner, (amount, grant)| {
            grant.is_canceled() || state.fitting(owner, *amount).is_some()
        }) {
            if !grant.is_canceled() {
                grants.extend(self.grant(&mut state, owner, amount).map(|it| (grant, it)));
            }
        }
        state.waiting = waiting;
        // A permit that nobody takes is dropped, which needs the lock.
        drop(state);
        grants.into_iter().for_each(|(grant, permit)| drop(grant.send(permit)));
    }
}

impl State {
    /// The amount to charge, if it fits. A request for more than a share is charged a whole share.
    fn fitting(&self, owner: Owner, amount: usize) -> Option<usize> {
        let amount = amount.clamp(1, self.most_for_one);
        let left = self.free.checked_sub(amount)?;
        // The very last unit may go too, or it would never be used.
        let limit = left.clamp(1, self.most_for_one);
        (self.held.get(&owner).unwrap_or(&0) + amount <= limit).then_some(amount)
    }
}

impl Permit {
    /// Gives back all but `amount`.
    pub fn shrink_to(&mut self, amount: usize) {
        let kept = amount.clamp(1, self.amount);
        self.resource.give_back(self.owner, std::mem::replace(&mut self.amount, kept) - kept);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.resource.give_back(self.owner, self.amount);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::{Pin, pin},
        task::{Context, Poll, Waker},
    };

    use super::*;
    use crate::id::SpaceSeq;

    fn space(number: i64) -> Owner {
        SpaceSeq(number).into()
    }

    fn poll(waiter: Pin<&mut impl Future<Output = Permit>>) -> Option<Permit> {
        match waiter.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(permit) => Some(permit),
            Poll::Pending => None,
        }
    }

    #[test]
    fn greedy_owners_get_less_and_less_and_leave_room_for_a_modest_one() {
        let resource = Resource::new("bytes", 1000);
        let grab = |number| -> Vec<_> {
            std::iter::from_fn(|| resource.try_take(space(number), 10).ok()).collect()
        };
        let held: Vec<_> = (0..100).map(grab).collect();
        assert_eq!(held[..3].iter().map(Vec::len).collect::<Vec<_>>(), [50, 25, 12]);
        assert_eq!(resource.try_take(space(0), 1).err(), Some(Exhausted::OwnShare("bytes")));
        assert_eq!(resource.try_take(space(99), 10).err(), Some(Exhausted::Everything("bytes")));
        assert!(resource.try_take(space(99), 5).is_ok());
        drop(held);
        assert_eq!(grab(99).len(), 50);
    }

    #[test]
    fn waiting_owners_take_turns_and_one_that_hangs_up_holds_nothing() {
        let resource = Resource::new("readers", 1);
        let held = resource.try_take(space(1), 1).unwrap();
        assert!(poll(pin!(resource.take(space(3), 1))).is_none());
        let mut waiters = [1, 1, 2].map(|number| Box::pin(resource.take(space(number), 1)));
        assert!(waiters.iter_mut().all(|it| poll(it.as_mut()).is_none()));
        drop(held);
        for next in [0, 2, 1] {
            let permit = poll(waiters[next].as_mut()).expect("it is this one's turn");
            assert!(resource.try_take(space(4), 1).is_err());
            drop(permit);
        }
        assert!(resource.try_take(space(4), 1).is_ok());
    }
}
