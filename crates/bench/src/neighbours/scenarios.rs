//! The list of scenarios.

use std::{pin::Pin, time::Duration};

use super::{connections, deliveries, filters, jobs, reads, scene::Scene, writes};
use crate::workload::{STANDARD, Workload};

pub struct Scenario {
    pub name: &'static str,
    pub start: Start,
    /// What the quiet space publishes, and how its receiver answers.
    pub quiet: Workload,
    pub goal: Goal,
}

/// Prepares the noisy side and starts its clients, which run until the scene is dropped.
type Start = fn(&mut Scene) -> Pin<Box<dyn Future<Output = anyhow::Result<()>> + '_>>;

pub enum Goal {
    Isolation,
    Memory,
}

const QUIET: Workload = Workload { name: "quiet", spaces: 1, ..STANDARD };
/// An event counts as received before the delay, so the delay is not part of its latency.
const SLOW_RECEIVER: Workload = Workload { receiver_delay: Duration::from_millis(20), ..QUIET };
/// Bodies of up to 16 KiB skip the server's budget for bodies, and would not notice a full one.
const LARGER_EVENTS: Workload = Workload { event_bytes: 20_000, ..QUIET };

const fn isolation(name: &'static str, quiet: Workload, start: Start) -> Scenario {
    Scenario { name, start, quiet, goal: Goal::Isolation }
}

const fn memory(name: &'static str, start: Start) -> Scenario {
    Scenario { name, start, quiet: QUIET, goal: Goal::Memory }
}

pub const SCENARIOS: &[Scenario] = &[
    isolation("batches", QUIET, |it| Box::pin(writes::batches(it))),
    isolation("ordered-batches", QUIET, |it| Box::pin(writes::ordered_batches(it))),
    isolation("delete-space", QUIET, |it| Box::pin(writes::delete_space(it))),
    isolation("hung-large", SLOW_RECEIVER, |it| Box::pin(deliveries::hung(it, 60, 1_000_000))),
    isolation("hung-many", SLOW_RECEIVER, |it| Box::pin(deliveries::hung(it, 300, 100_000))),
    isolation("polls", QUIET, |it| Box::pin(reads::polls(it, 1000))),
    isolation("many-polls", QUIET, |it| Box::pin(reads::polls(it, 6700))),
    isolation("replays", QUIET, |it| Box::pin(jobs::replays(it))),
    isolation("searches", QUIET, |it| Box::pin(reads::searches(it))),
    isolation("erasures", QUIET, |it| Box::pin(writes::erasures(it))),
    isolation("costly-filter", QUIET, |it| Box::pin(filters::costly(it))),
    isolation("stalled-bodies", LARGER_EVENTS, |it| Box::pin(connections::stalled_bodies(it))),
    isolation("stalled-sign-ins", QUIET, |it| Box::pin(connections::stalled_sign_ins(it))),
    isolation("redaction", QUIET, |it| Box::pin(deliveries::redaction(it))),
    memory("unread-replies-1x", |it| Box::pin(connections::unread_replies(it, 200))),
    memory("unread-replies-10x", |it| Box::pin(connections::unread_replies(it, 2000))),
    memory("filter-memory-1x", |it| Box::pin(filters::trivial(it, 64))),
    memory("filter-memory-10x", |it| Box::pin(filters::trivial(it, 640))),
];
