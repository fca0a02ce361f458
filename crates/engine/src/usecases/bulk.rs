//! Asking for, following and cancelling bulk replays and recovers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surehook_core::{
    access::Permission,
    audit::AuditAction,
    bulk::{Bulk, BulkKind, BulkState, Part, Stage},
    delivery::DeliveryState,
    diagnosis::ErrorLabel,
    id::{BulkId, EventId, SpaceId, SpaceSeq, WebhookId},
    invalid::required,
    query::{DeliveryQuery, Page, Paging},
    text::Line,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};
use surehook_store::Transaction;
use utoipa::ToSchema;

use super::{InSpace, require_enabled, require_readable};
use crate::{Caller, Engine, Error, Result, now};

/// The filters of the delivery list.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewReplay {
    /// Required, unless the key has a space.
    pub space: Option<SpaceId>,
    pub webhook: Option<WebhookId>,
    pub event: Option<EventId>,
    pub object_id: Option<Line>,
    /// Defaults to `failed`.
    pub state: Option<DeliveryState>,
    pub error_label: Option<ErrorLabel>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// Also send the deliveries that someone has cancelled.
    pub include_cancelled: bool,
    /// Only count.
    pub dry_run: bool,
}

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recovery {
    /// Defaults to the start of the latest incident.
    pub since: Option<Timestamp>,
    /// Only count.
    pub dry_run: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Replay)]
pub struct BulkView {
    /// `null` for a dry run, as is `state`.
    pub id: Option<BulkId>,
    pub kind: BulkKind,
    pub space: SpaceId,
    pub filter: DeliveryQuery,
    pub include_cancelled: bool,
    pub state: Option<BulkState>,
    /// How many matched when it was asked for.
    pub count: u64,
    /// How many have been reopened. It ends below `count` if some succeed before their turn, or if
    /// the webhook's filter does not want them.
    pub reopened: u64,
    /// In the reply to a recover without `since`: what earlier incidents cost, and it leaves out.
    pub older: Option<u64>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

fn new_job(
    kind: BulkKind,
    space: SpaceSeq,
    selection: DeliveryQuery,
    webhooks: &[&Arc<Webhook>],
) -> Bulk {
    Bulk {
        seq: 0,
        space,
        id: BulkId::generate(now()),
        kind,
        selection,
        include_cancelled: false,
        last_delivery: 0,
        last_event: 0,
        parts: webhooks
            .iter()
            .map(|it| Part { webhook: it.seq, stage: Stage::Deliveries(0) })
            .collect(),
        state: BulkState::Running,
        count: 0,
        reopened: 0,
        created_at: now(),
        ended_at: None,
    }
}

impl Engine {
    /// Deliveries to webhooks that are disabled or deleted are left out.
    pub async fn replay_in_bulk(&self, caller: &Caller, new: NewReplay) -> Result<BulkView> {
        caller.require(Permission::Manage)?;
        let NewReplay { space, webhook, event, object_id, state, error_label, from, to, .. } = new;
        let caller = self.confine(caller.clone(), space.as_ref())?;
        let state = state.or(Some(DeliveryState::Failed));
        let mut selection =
            DeliveryQuery { space, webhook, event, object_id, state, error_label, from, to };
        let job = {
            let catalog = self.store.catalog();
            let space = required(caller.scope(&catalog, None)?, "space")?;
            let chosen = selection.webhook.as_ref().map(|id| caller.webhook(&catalog, id));
            let webhooks: Vec<_> = match chosen.transpose()? {
                Some(webhook) => {
                    selection.webhook = Some(webhook.id.clone());
                    require_enabled(webhook).map(|()| vec![webhook])?
                }
                None => catalog.webhooks(Some(space)).filter(|it| it.is_enabled()).collect(),
            };
            new_job(BulkKind::Replay, space, selection, &webhooks)
        };
        let job =
            self.store.survey(Bulk { include_cancelled: new.include_cancelled, ..job }).await?;
        match new.dry_run {
            true => Ok(self.dry_run_view(job)),
            false => self.start_job(&caller, job, |_, _, _| Ok(())).await,
        }
    }

    /// Reactivates the webhook, and sends all that it should have had and never accepted.
    pub async fn recover(
        &self,
        caller: &Caller,
        id: WebhookId,
        Recovery { since, dry_run }: Recovery,
    ) -> Result<BulkView> {
        let webhook = caller.managed_webhook(&self.store.catalog(), &id)?.clone();
        require_readable(&webhook)?;
        if !dry_run {
            self.store.finish_closing(&webhook).await?;
        }
        let job = |from, to| {
            let selection =
                DeliveryQuery { webhook: Some(webhook.id.clone()), from, to, ..Default::default() };
            new_job(BulkKind::Recover, webhook.space, selection, &[&webhook])
        };
        let incident = webhook.health.incident_start();
        let whole = job(since.or(incident), None);
        let (parts, counted) = (whole.parts.clone(), self.store.survey(whole).await?);
        // In the job's own commit, so that no event falls between what it covers and what is sent
        // live, and none overtakes it.
        let activate = move |tx: &mut Transaction, caller: &Caller, job: &mut Bulk| {
            let old = caller.managed_webhook(tx.catalog, &id)?;
            caller.did(tx, AuditAction::WebhookRecovered, Some(old.space), &old.id)?;
            if !old.is_enabled() {
                job.parts = parts;
                tx.extend_to_now(job);
            }
            Ok(tx.save_webhook(&Webhook::clone(old).with_status(WebhookStatus::Active, tx.now))?)
        };
        let started = match dry_run {
            true => self.dry_run_view(counted),
            false => self.start_job(caller, counted, activate).await?,
        };
        let older = match incident.filter(|_| since.is_none()) {
            // It is only advice, and must not fail a job that has started.
            Some(start) => self.store.survey(job(None, Some(Timestamp(start.0 - 1)))).await.ok(),
            None => None,
        };
        Ok(BulkView { older: older.map(|it| it.count), ..started })
    }

    fn dry_run_view(&self, job: Bulk) -> BulkView {
        BulkView { id: None, state: None, ..self.bulk_view(job) }
    }

    /// `prepare` runs in the same commit.
    async fn start_job(
        &self,
        caller: &Caller,
        mut job: Bulk,
        prepare: impl FnOnce(&mut Transaction, &Caller, &mut Bulk) -> Result<()> + Send + 'static,
    ) -> Result<BulkView> {
        let save = move |tx: &mut Transaction, caller: &Caller| {
            prepare(tx, caller, &mut job)?;
            if job.parts.is_empty() {
                job.end(BulkState::Done, tx.now);
            }
            tx.add_bulk_job(&mut job)?;
            caller.did(tx, AuditAction::ReplayStarted, Some(job.space), job.id).map(|()| job)
        };
        let job = self.change(caller, save).await?;
        self.new_bulk_job.notify_one();
        Ok(self.bulk_view(job))
    }

    pub async fn bulk_jobs(
        &self,
        caller: &Caller,
        query: InSpace,
        paging: Paging,
    ) -> Result<Page<BulkView>> {
        let space = self.readable(caller, query.space.as_ref())?.space;
        Ok(self.store.bulk_jobs(space, paging).await?.map(|job| self.bulk_view(job)))
    }

    pub async fn bulk_job(&self, caller: &Caller, id: BulkId) -> Result<BulkView> {
        caller.require(Permission::Read)?;
        Ok(self.bulk_view(visible(caller, id, self.store.bulk_job(caller.owner(), id).await?)?))
    }

    /// What has been reopened stays open.
    pub async fn cancel_bulk_job(&self, caller: &Caller, id: BulkId) -> Result<BulkView> {
        let cancel = move |tx: &mut Transaction, caller: &Caller| {
            let mut job = visible(caller, id, tx.bulk_job(id)?)?;
            caller.require(Permission::Manage)?;
            job.end(BulkState::Cancelled, tx.now);
            tx.save_bulk_job(&job)?;
            caller.did(tx, AuditAction::ReplayCancelled, Some(job.space), id).map(|()| job)
        };
        Ok(self.bulk_view(self.change(caller, cancel).await?))
    }

    fn bulk_view(&self, job: Bulk) -> BulkView {
        let Bulk {
            id, kind, selection: filter, state, count, reopened, created_at, ended_at, ..
        } = job;
        let space = self.store.catalog().space_id(job.space).unwrap_or_default();
        BulkView {
            id: Some(id),
            kind,
            space,
            filter,
            include_cancelled: job.include_cancelled,
            state: Some(state),
            count,
            reopened,
            older: None,
            created_at,
            ended_at,
        }
    }
}

fn visible(caller: &Caller, id: BulkId, job: Option<Bulk>) -> Result<Bulk> {
    job.filter(|job| caller.sees(job.space)).ok_or_else(|| Error::unknown_or_purged("replay", id))
}
