//! Reading deliveries, and replaying or cancelling one.

use serde::Serialize;
use surehook_core::{
    access::Permission,
    audit::AuditAction,
    delivery::{Delivery, DeliveryState, FailureReason, WaitingFor},
    diagnosis::ErrorLabel,
    event::EventName,
    id::{DeliveryId, EventId, SpaceId, WebhookId},
    query::{DeliveryQuery, Page, Paging},
    text::Line,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};
use surehook_store::{DeliveryRecord, Filter, Transaction};
use utoipa::ToSchema;

use crate::{Caller, Engine, Error, Result, now};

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
    /// Why an open delivery is not being sent.
    pub waiting_for: Option<WaitingFor>,
    /// Why the webhook's filter failed on this event, which keeps it from being sent automatically.
    pub filter_error: Option<Line>,
    pub next_attempt_at: Option<Timestamp>,
    pub retry_window_ends_at: Timestamp,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl DeliveryView {
    fn of(
        DeliveryRecord { delivery, space, webhook, event }: DeliveryRecord,
        waiting_for: Option<WaitingFor>,
    ) -> Self {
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
            waiting_for,
            filter_error: delivery.filter_error,
            next_attempt_at: progress.due_at.filter(|_| !progress.is_blocked()),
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
        let filter =
            Filter::of_deliveries(self.readable(caller, query.space.as_ref())?.space, query);
        let Page { items, next_cursor } = self.store.deliveries(filter, paging).await?;
        Ok(Page { items: self.delivery_views(items).await, next_cursor })
    }

    pub async fn delivery(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryView> {
        Ok(self.delivery_views(vec![self.find_delivery(caller, id).await?]).await.remove(0))
    }

    async fn find_delivery(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryRecord> {
        caller.require(Permission::Read)?;
        let found = self
            .store
            .delivery(caller.owner(), id)
            .await?
            .filter(|it| caller.sees(it.delivery.space));
        found.ok_or_else(|| Error::unknown_or_purged("delivery", id))
    }

    /// Stores a request for one attempt now, whatever the delivery's state.
    pub async fn replay(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryView> {
        self.change_delivery(caller, id, AuditAction::DeliveryReplayed, request_replay).await
    }

    /// Ends an open delivery. An attempt that is already in flight may still succeed.
    pub async fn cancel(&self, caller: &Caller, id: DeliveryId) -> Result<DeliveryView> {
        let cancel = |tx: &mut Transaction, delivery: &Delivery| match delivery.progress.state {
            DeliveryState::Success if !delivery.progress.is_open() => {
                Err(Error::Conflict("the delivery has already succeeded".into()))
            }
            _ => Ok(tx.cancel(delivery)?),
        };
        self.change_delivery(caller, id, AuditAction::DeliveryCancelled, cancel).await
    }

    pub(super) async fn delivery_views(&self, records: Vec<DeliveryRecord>) -> Vec<DeliveryView> {
        let now = now();
        let due = records
            .iter()
            .map(|it| &it.delivery)
            .filter(|it| it.progress.due_at.is_some_and(|at| at <= now));
        let sending = self.dispatcher.sending(due.map(|it| (it.webhook, it.seq)).collect());
        let sending = self.stop.run_until_cancelled(sending).await.unwrap_or_default();
        let catalog = self.store.catalog();
        let view = |record: DeliveryRecord| {
            let (delivery, webhook) = (&record.delivery, catalog.webhook(record.delivery.webhook));
            let waiting_for = webhook
                .and_then(|it| delivery.waiting_for(it, sending.contains(&delivery.seq), now));
            let held = waiting_for.and(self.config.hold.then_some(WaitingFor::Paused));
            DeliveryView::of(record, held.or(waiting_for))
        };
        records.into_iter().map(view).collect()
    }

    async fn change_delivery(
        &self,
        caller: &Caller,
        id: DeliveryId,
        action: AuditAction,
        change: fn(&mut Transaction, &Delivery) -> Result<()>,
    ) -> Result<DeliveryView> {
        let seq = self.find_delivery(caller, id).await?.delivery.seq;
        caller.require(Permission::Manage)?;
        let checked = move |tx: &mut Transaction, caller: &Caller| {
            let delivery =
                tx.delivery(seq)?.ok_or_else(|| Error::unknown_or_purged("delivery", id))?;
            caller.did(tx, action, Some(delivery.space), id)?;
            change(tx, &delivery)
        };
        self.change(caller, checked).await?;
        self.delivery(caller, id).await
    }
}

fn request_replay(tx: &mut Transaction, delivery: &Delivery) -> Result<()> {
    if delivery.is_erased() {
        return Err(Error::erased());
    }
    let deleted = || Error::Conflict("the delivery's webhook has been deleted".into());
    require_enabled(tx.catalog.webhook(delivery.webhook).ok_or_else(deleted)?)?;
    Ok(tx.request_replay(delivery)?)
}

pub(super) fn require_enabled(webhook: &Webhook) -> Result<()> {
    match webhook.status {
        WebhookStatus::Disabled => Err(Error::Conflict(format!(
            "the webhook {} is disabled; make it active first",
            webhook.id
        ))),
        _ => require_readable(webhook),
    }
}

pub(super) fn require_readable(webhook: &Webhook) -> Result<()> {
    if webhook.is_unreadable { Err(Error::Conflict(Webhook::UNREADABLE.into())) } else { Ok(()) }
}
