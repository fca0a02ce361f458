//! Reading deliveries, and replaying one.

use serde::{Deserialize, Serialize};
use surehook_core::{
    access::Permission,
    delivery::{Delivery, DeliveryState, FailureReason},
    diagnosis::ErrorLabel,
    event::EventName,
    id::{DeliveryId, EventId, SpaceId, WebhookId},
    query::{Page, Paging},
    text::Line,
    time::Timestamp,
    webhook::WebhookStatus,
};
use surehook_store::{DeliveryRecord, Filter, Transaction};
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Engine, Error, Result};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct DeliveryQuery {
    pub space: Option<SpaceId>,
    pub webhook: Option<WebhookId>,
    pub event: Option<EventId>,
    pub object_id: Option<Line>,
    pub state: Option<DeliveryState>,
    /// The label of the last attempt.
    pub error_label: Option<ErrorLabel>,
    /// Created at or after this time.
    pub from: Option<Timestamp>,
    /// Created at or before this time.
    pub to: Option<Timestamp>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    pub id: DeliveryId,
    pub space: SpaceId,
    pub webhook: WebhookId,
    pub event: EventId,
    pub event_name: EventName,
    pub object_id: Option<Line>,
    pub state: DeliveryState,
    pub failure_reason: Option<FailureReason>,
    /// Every attempt, replays included.
    pub attempt_count: u32,
    pub retries_used: u32,
    /// Of the last attempt, as is `status_code`.
    pub error_label: Option<ErrorLabel>,
    pub status_code: Option<u16>,
    pub next_attempt_at: Option<Timestamp>,
    pub retry_window_ends_at: Timestamp,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl From<DeliveryRecord> for DeliveryView {
    fn from(DeliveryRecord { delivery, space, webhook, event }: DeliveryRecord) -> Self {
        let progress = delivery.progress;
        Self {
            id: delivery.id,
            space,
            webhook,
            event: event.id,
            event_name: event.name,
            object_id: event.object_id,
            state: progress.state,
            failure_reason: progress.failure_reason,
            attempt_count: progress.attempt_count,
            retries_used: progress.retries_used(),
            error_label: progress.error_label,
            status_code: progress.status_code,
            next_attempt_at: progress.due_at,
            retry_window_ends_at: progress.window_ends_at,
            created_at: delivery.created_at,
            ended_at: progress.ended_at,
        }
    }
}

impl Engine {
    pub async fn deliveries(
        &self,
        caller: &Caller,
        query: DeliveryQuery,
        paging: Paging,
    ) -> Result<Page<DeliveryView>> {
        let DeliveryQuery { space, webhook, event, object_id, state, error_label, from, to } =
            query;
        let readable = self.readable(caller, space.as_ref())?;
        let filter = Filter { webhook, event, object_id, state, error_label, from, to, ..readable };
        Ok(self.store.deliveries(filter, paging).await?.map(DeliveryView::from))
    }

    pub async fn delivery(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryView> {
        caller.require(Permission::Read)?;
        let found = self.store.delivery(id).await?.filter(|it| caller.sees(it.delivery.space));
        found.map(DeliveryView::from).ok_or_else(|| Error::unknown_or_purged("delivery", id))
    }

    /// Stores a request for one attempt now, whatever the delivery's state.
    pub async fn replay(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryView> {
        self.change_delivery(caller, id, request_replay).await
    }

    async fn change_delivery(
        &self,
        caller: &Caller,
        id: DeliveryId,
        change: fn(&mut Transaction, &Delivery) -> Result<()>,
    ) -> Result<DeliveryView> {
        let asker = caller.clone();
        let checked = move |tx: &mut Transaction| {
            let found = tx.delivery(&id)?.filter(|delivery| asker.sees(delivery.space));
            let delivery = found.ok_or_else(|| Error::unknown_or_purged("delivery", id))?;
            asker.require(Permission::Manage)?;
            change(tx, &delivery)
        };
        self.store.change(checked).await?;
        self.delivery(caller, id).await
    }
}

fn request_replay(tx: &mut Transaction, delivery: &Delivery) -> Result<()> {
    match tx.catalog.webhook(delivery.webhook) {
        None => Err(Error::Conflict("the delivery's webhook has been deleted".into())),
        Some(webhook) if webhook.status == WebhookStatus::Disabled => Err(Error::Conflict(
            format!("the webhook {} is disabled; make it active first", webhook.id),
        )),
        Some(_) => Ok(tx.request_replay(delivery)?),
    }
}
