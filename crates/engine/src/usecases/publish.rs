//! Publishing: the call that makes the promise.

use serde::Serialize;
use surehook_core::{
    access::Permission,
    event::{Data, NewEvent},
    id::EventId,
    invalid::Invalid,
};
use surehook_store::{KeyField, Publication, Refusal, RefusalReason};
use utoipa::ToSchema;

use crate::{Caller, Engine, Error, Result, now};

#[derive(Debug, Serialize, ToSchema)]
pub struct Published {
    pub id: EventId,
    /// How many webhooks it is on its way to.
    pub deliveries: u32,
}

/// An error, and which event of a batch it is about.
type Faulted = (Option<usize>, Error);

impl Engine {
    /// Returns once the event and all its deliveries are on disk.
    pub async fn publish(&self, caller: &Caller, event: NewEvent) -> Result<Published> {
        let published = self.store_events(caller, vec![event]).await.map_err(|(_, error)| error)?;
        Ok(published.into_iter().next().expect("one receipt for each event"))
    }

    /// Stores all of the events or none.
    pub async fn publish_batch(
        &self,
        caller: &Caller,
        events: Vec<NewEvent>,
    ) -> Result<Vec<Published>> {
        self.store_events(caller, events).await.map_err(|(index, error)| match index {
            Some(index) => error.within(&format!("events[{index}]")),
            None => error,
        })
    }

    pub(super) fn check_size(&self, data: &Data) -> std::result::Result<(), Invalid> {
        let limit = self.config.max_event_bytes;
        match data.as_str().len() > limit {
            true => Err(Invalid::new(
                "data",
                format!("is over the limit of {limit} bytes for an event"),
            )),
            false => Ok(()),
        }
    }

    async fn store_events(
        &self,
        caller: &Caller,
        events: Vec<NewEvent>,
    ) -> std::result::Result<Vec<Published>, Faulted> {
        caller.require(Permission::Publish).map_err(|error| (None, error))?;
        let now = now();
        let prepare = |event: NewEvent| {
            self.check_size(&event.data).map_err(Error::TooLarge)?;
            let space = caller.destination(&self.store.catalog(), event.space.as_ref())?;
            Ok(Publication::new(space, event, &self.config.api_version, now))
        };
        let publications = (events.into_iter().enumerate())
            .map(|(index, event)| prepare(event).map_err(|error| (Some(index), error)))
            .collect::<std::result::Result<_, Faulted>>()?;
        match self.store.publish(publications).await.map_err(|error| (None, error.into()))? {
            Ok(receipts) => Ok(receipts
                .into_iter()
                .map(|it| Published { id: it.id, deliveries: it.deliveries })
                .collect()),
            Err(Refusal { index, reason }) => Err((Some(index), explain(reason))),
        }
    }
}

fn explain(reason: RefusalReason) -> Error {
    match reason {
        RefusalReason::UnknownSpace => Error::NotFound("the space has been deleted".into()),
        RefusalReason::UnknownWebhook(id) => {
            Invalid::new("webhooks", format!("there is no webhook {id} in this space")).into()
        }
        RefusalReason::KeyReused(field) => {
            let field = if field == KeyField::Id { "id" } else { "idempotency_key" };
            Error::Conflict(format!("{field}: was already used for an event with other content"))
        }
    }
}
