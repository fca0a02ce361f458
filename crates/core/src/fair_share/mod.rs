//! Sharing the server between spaces, so that what one of them does is not felt by the others.
//!
//! Every use of something scarce has an [`Owner`]. A [`Resource`] limits how much of it each owner
//! holds at once, and [`Turns`] serves the owners of waiting work in rotation.

mod resource;
mod turns;

pub use self::{
    resource::{Exhausted, Permit, Resource},
    turns::{Quota, Turns},
};
use crate::id::SpaceSeq;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Space(SpaceSeq),
    /// A key that covers all spaces, in a request that names none.
    Platform,
    /// A client that has not shown a valid key yet.
    Anonymous,
    /// The server's own background work.
    Server,
}

impl From<SpaceSeq> for Owner {
    fn from(space: SpaceSeq) -> Self {
        Self::Space(space)
    }
}

impl From<Option<SpaceSeq>> for Owner {
    fn from(space: Option<SpaceSeq>) -> Self {
        space.map_or(Self::Platform, Self::Space)
    }
}
