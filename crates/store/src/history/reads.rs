//! The store's reading methods, each on a connection from the pool.

use std::sync::Arc;

use foldhash::HashMap;
use surehook_core::{
    event::Event,
    fair_share::Owner,
    id::{AttemptId, DeliveryId, EventId, EventSeq, SpaceSeq, WebhookSeq},
    query::{Feed, Page, Paging},
    scheduler::Job,
    webhook::Skip,
};

use super::{Filter, attempts, deliveries, events};
use crate::{AttemptRecord, DeliveryRecord, EventRecord, Result, Store, sql::Db};

impl Store {
    /// The event of each job whose delivery still exists and has its data.
    pub async fn payloads(&self, jobs: Vec<Job>) -> Result<HashMap<DeliveryId, Arc<Event>>> {
        self.payload_reader.read(move |db| events::of_jobs(db, &jobs)).await
    }

    /// Up to two events with this id, which is enough to tell that it is ambiguous.
    pub async fn events_with_id(
        &self,
        id: EventId,
        space: Option<SpaceSeq>,
    ) -> Result<Vec<EventRecord>> {
        let read = move |db: &mut Db| {
            let seqs = events::with_id(db, &id, space)?;
            events::load(db, seqs.iter().take(2).map(|it| it.0).collect())
        };
        self.readers.read_for(space, read).await
    }

    pub async fn events(&self, filter: Filter, paging: Paging) -> Result<Page<EventRecord>> {
        self.readers.read_for(filter.space, move |db| events::list(db, &filter, paging)).await
    }

    /// `None` if the cursor cannot be carried on from without a gap.
    pub async fn feed(&self, filter: Filter, paging: Paging) -> Result<Option<Feed<EventRecord>>> {
        self.readers.read_for(filter.space, move |db| events::feed(db, &filter, paging)).await
    }

    /// An event's deliveries, and the recorded reasons for those that it did not get.
    pub async fn outcomes(
        &self,
        owner: Owner,
        event: EventSeq,
    ) -> Result<(Vec<DeliveryRecord>, Vec<(WebhookSeq, Skip)>)> {
        // Skips first, since a recover turns them into deliveries.
        let read = move |db: &mut Db| {
            let skips = events::skips(db, event)?;
            Ok((deliveries::of_event(db, event)?, skips))
        };
        self.readers.read_for(owner, read).await
    }

    pub async fn delivery(&self, owner: Owner, id: DeliveryId) -> Result<Option<DeliveryRecord>> {
        self.readers.read_for(owner, move |db| deliveries::get(db, &id)).await
    }

    pub async fn deliveries(&self, filter: Filter, paging: Paging) -> Result<Page<DeliveryRecord>> {
        self.readers.read_for(filter.space, move |db| deliveries::list(db, &filter, paging)).await
    }

    /// An attempt, and the body that it sent.
    pub async fn attempt(
        &self,
        owner: Owner,
        id: AttemptId,
    ) -> Result<Option<(AttemptRecord, Option<String>)>> {
        self.readers.read_for(owner, move |db| attempts::get(db, &id)).await
    }

    pub async fn attempt_feed(
        &self,
        filter: Filter,
        paging: Paging,
    ) -> Result<Feed<AttemptRecord>> {
        self.readers.read_for(filter.space, move |db| attempts::feed(db, &filter, paging)).await
    }

    pub async fn attempts(&self, filter: Filter, paging: Paging) -> Result<Page<AttemptRecord>> {
        self.readers.read_for(filter.space, move |db| attempts::list(db, &filter, paging)).await
    }
}
