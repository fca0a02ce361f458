//! Reading events back.

use serde::{Deserialize, Serialize};
use surehook_core::{
    event::{Event, EventName},
    id::{EventId, SpaceId},
    invalid::require,
    query::{Page, Paging},
    text::Line,
    time::Timestamp,
};
use surehook_store::{EventRecord, Filter};
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Engine, Error, Result};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct EventQuery {
    pub space: Option<SpaceId>,
    pub name: Option<EventName>,
    pub object_id: Option<Line>,
    /// Created at or after this time.
    pub from: Option<Timestamp>,
    /// Created at or before this time.
    pub to: Option<Timestamp>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = StoredEvent)]
pub struct EventView {
    pub space: SpaceId,
    #[serde(flatten)]
    pub event: Event,
}

impl From<EventRecord> for EventView {
    fn from(EventRecord { space, event, .. }: EventRecord) -> Self {
        Self { space, event }
    }
}

impl Engine {
    pub async fn events(
        &self,
        caller: &Caller,
        query: EventQuery,
        paging: Paging,
    ) -> Result<Page<EventView>> {
        let EventQuery { space, name, object_id, from, to } = query;
        let filter = Filter { name, object_id, from, to, ..self.readable(caller, space.as_ref())? };
        Ok(self.store.events(filter, paging).await?.map(EventView::from))
    }

    pub async fn event(&self, caller: &Caller, id: EventId) -> Result<EventView> {
        self.find_event(caller, id).await.map(EventView::from)
    }

    async fn find_event(&self, caller: &Caller, id: EventId) -> Result<EventRecord> {
        let space = self.readable(caller, None)?.space;
        let mut found = self.store.events_with_id(id.clone(), space).await?;
        require(
            found.len() < 2,
            "space",
            "is required, as several spaces have an event with this id",
        )?;
        found.pop().ok_or_else(|| Error::unknown_or_purged("event", id))
    }
}
