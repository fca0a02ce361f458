//! Reading events back, sending one again, and erasing one.

use serde::{Deserialize, Serialize};
use surehook_core::{
    access::Permission,
    audit::AuditAction,
    delivery::DeliveryState,
    event::{Event, EventName},
    id::{EventId, SpaceId, WebhookId},
    invalid::require,
    query::{Page, Paging},
    text::Line,
    time::Timestamp,
    webhook::Skip,
};
use surehook_store::{EventRecord, Filter, Transaction};
use utoipa::{IntoParams, ToSchema};

use super::{DeliveryView, Published, require_enabled};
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
    /// Whether `data` has been erased, and is `null`.
    pub erased: bool,
    #[serde(flatten)]
    pub event: Event,
}

impl From<EventRecord> for EventView {
    fn from(EventRecord { space, is_erased, event, .. }: EventRecord) -> Self {
        Self { space, erased: is_erased, event }
    }
}

/// What became of an event at one webhook: its delivery, or the `reason` that it got none.
#[derive(Debug, Serialize, ToSchema)]
pub struct Outcome {
    pub webhook: WebhookId,
    pub state: Option<DeliveryState>,
    pub reason: Option<Skip>,
    pub delivery: Option<DeliveryView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct EventDetail {
    #[serde(flatten)]
    pub event: EventView,
    pub outcomes: Vec<Outcome>,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resend {
    /// Defaults to each webhook that had the event.
    pub webhook: Option<WebhookId>,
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

    /// The event, and what became of it at each webhook of its space.
    pub async fn event(&self, caller: &Caller, id: EventId) -> Result<EventDetail> {
        let record = self.find_event(caller, id).await?;
        let (deliveries, skips) = self.store.outcomes(caller.owner(), record.seq).await?;
        let served: Vec<_> = deliveries.iter().map(|it| it.delivery.webhook).collect();
        let delivered = self.delivery_views(deliveries).await.into_iter().rev().map(|it| Outcome {
            webhook: it.webhook.clone(),
            state: Some(it.state),
            reason: None,
            delivery: Some(it),
        });
        let catalog = self.store.catalog();
        let others = catalog
            .webhooks(Some(caller.space(&catalog, &record.space)?.seq))
            .filter(|it| !served.contains(&it.seq));
        let skipped = others.map(|webhook| {
            let reason = match skips.iter().find(|(seq, _)| *seq == webhook.seq) {
                Some((_, reason)) => *reason,
                None if webhook.seq.0 > record.catalog_version => Skip::CreatedLater,
                None => Skip::NotSubscribed,
            };
            Outcome {
                webhook: webhook.id.clone(),
                state: None,
                reason: Some(reason),
                delivery: None,
            }
        });
        Ok(EventDetail { outcomes: delivered.chain(skipped).collect(), event: record.into() })
    }

    /// Replays the event to one webhook, which need not have had it, or to each that had it.
    pub async fn resend(
        &self,
        caller: &Caller,
        id: EventId,
        Resend { webhook }: Resend,
    ) -> Result<Published> {
        let EventRecord { seq, space, event, is_erased, .. } = self.find_event(caller, id).await?;
        caller.require(Permission::Manage)?;
        let (caller, id) = (self.confine(caller.clone(), Some(&space))?, event.id.clone());
        let resend = move |tx: &mut Transaction, caller: &Caller| {
            caller.did(tx, AuditAction::EventResent, caller.scope(tx.catalog, None)?, id)?;
            let mut deliveries = tx.deliveries_of(seq)?;
            if is_erased || deliveries.iter().any(|it| it.is_erased()) {
                return Err(Error::erased());
            }
            if let Some(id) = &webhook {
                let webhook = caller.webhook(tx.catalog, id)?;
                require_enabled(webhook)?;
                deliveries.retain(|it| it.webhook == webhook.seq);
                if deliveries.is_empty() {
                    return Ok(tx.deliver_late(webhook, seq)?);
                }
            }
            deliveries
                .retain(|it| tx.catalog.webhook(it.webhook).is_some_and(|it| it.is_enabled()));
            if deliveries.is_empty() {
                return Err(Error::Conflict(
                    "no enabled webhook has had this event; name one in webhook".into(),
                ));
            }
            deliveries.iter().try_for_each(|it| tx.request_replay(it))?;
            Ok(deliveries.len())
        };
        let deliveries = self.change(&caller, resend).await? as u32;
        Ok(Published { id: event.id, deliveries, is_repeat: false })
    }

    /// Wipes the data and receivers' responses, cancels open deliveries, and keeps the rest.
    pub async fn erase(&self, caller: &Caller, id: EventId) -> Result<()> {
        let record = self.find_event(caller, id).await?;
        caller.require(Permission::Manage)?;
        let caller = self.confine(caller.clone(), Some(&record.space))?;
        let erase = move |tx: &mut Transaction, caller: &Caller| {
            let space = caller.scope(tx.catalog, None)?;
            caller.did(tx, AuditAction::EventErased, space, record.event.id)?;
            Ok(tx.erase(record.seq)?)
        };
        self.change(&caller, erase).await?.finish().await;
        Ok(())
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
