//! Trying a filter on recent events, before anything depends on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surehook_core::{
    event::{Event, EventName},
    filter::{self, Filter},
    id::{EventId, SpaceId},
    query::Paging,
    subscription::Subscription,
    text::Line,
    time::Timestamp,
};
use tokio::time::sleep;
use utoipa::ToSchema;

use crate::{Caller, Engine, Result};

const LOOKED_AT: usize = 200;
const SHOWN: usize = 25;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FilterTrial {
    pub filter: Filter,
    pub space: Option<SpaceId>,
    /// Only events with these names, as a webhook's `events` would choose.
    pub events: Option<Subscription>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FilterResults {
    /// Newest first.
    pub items: Vec<FilterResult>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FilterResult {
    pub event: EventId,
    pub name: EventName,
    pub object_id: Option<Line>,
    pub created_at: Timestamp,
    pub delivered: bool,
    /// Why the filter failed on it, in which case its delivery would be failed and not sent.
    pub filter_error: Option<Line>,
}

impl Engine {
    pub async fn try_filter(&self, caller: &Caller, trial: FilterTrial) -> Result<FilterResults> {
        let FilterTrial { filter, space, events } = trial;
        let scope = self.readable(caller, space.as_ref())?;
        let owner = scope.space.into();
        // Takes its turn before it reads, so that trials which wait hold no events.
        let _turn = self.filter_trials.take_before(owner, 1, sleep(PATIENCE)).await?;
        let recent = self.store.events(scope, Paging::first(LOOKED_AT)).await?.items;
        let run = move || {
            filter.check()?;
            let result = |event: Event| {
                let verdict = filter::judge(std::slice::from_ref(&filter), &event).remove(0);
                let Event { id, name, object, created_at, .. } = event;
                let (object_id, delivered) = (object.map(|it| it.id), verdict == Ok(true));
                FilterResult {
                    event: id,
                    name,
                    object_id,
                    created_at,
                    delivered,
                    filter_error: verdict.err(),
                }
            };
            let names = events.unwrap_or_default();
            let chosen =
                recent.into_iter().filter(|it| !it.is_erased && names.matches(&it.event.name));
            Ok(FilterResults { items: chosen.take(SHOWN).map(|it| result(it.event)).collect() })
        };
        self.store.compute(owner, run).await?
    }
}
