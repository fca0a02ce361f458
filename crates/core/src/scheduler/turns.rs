//! Round robin over spaces, and within a space over its lanes.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::id::{SpaceSeq, WebhookSeq};

#[derive(Debug, Default)]
pub struct Turns {
    spaces: VecDeque<SpaceSeq>,
    lanes: HashMap<SpaceSeq, VecDeque<WebhookSeq>>,
}

impl Turns {
    pub fn push(&mut self, space: SpaceSeq, webhook: WebhookSeq) {
        let lanes = self.lanes.entry(space).or_default();
        if lanes.is_empty() {
            self.spaces.push_back(space);
        }
        lanes.push_back(webhook);
    }

    /// The next lane of the first space that is `allowed`. Spaces passed over keep their place.
    pub fn pop(&mut self, allowed: impl Fn(SpaceSeq) -> bool) -> Option<WebhookSeq> {
        let place = self.spaces.iter().position(|space| allowed(*space))?;
        let space = self.spaces.remove(place)?;
        let lanes = self.lanes.get_mut(&space)?;
        let webhook = lanes.pop_front();
        if lanes.is_empty() {
            self.lanes.remove(&space);
        } else {
            self.spaces.push_back(space);
        }
        webhook
    }
}
