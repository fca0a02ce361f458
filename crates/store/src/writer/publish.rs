//! Stores events with their keys and deliveries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;
use surehook_core::{
    event::{Event, Fingerprint, NewEvent},
    fair_share::Permit,
    id::{EventId, EventSeq, EventUuid, SpaceId, SpaceSeq, WebhookId},
    invalid::Invalid,
    routing::{Route, Routes},
    text::Line,
    time::Timestamp,
};
use tokio::sync::oneshot;

use super::screening::Screening;
use crate::{
    Catalog, Error, Result, Transaction, clock,
    event_key::{EventKey, FirstUse, KeyField},
    fan_out::{MOST_ROWS_AT_ONCE, Routed},
    head::next,
    sql::values,
};

/// An event that is ready to store. Making one does the hashing, away from the writer.
pub struct Publication {
    pub(crate) space: SpaceSeq,
    uuid: EventUuid,
    event: Arc<Event>,
    has_given_id: bool,
    webhooks: Option<BTreeSet<WebhookId>>,
    keys: Vec<(EventKey, Fingerprint)>,
    screening: Screening,
    /// On the last try, a filter that has changed gives a `filter_error` and no new screening.
    pub(crate) is_last_try: bool,
}

impl Publication {
    pub fn new(space: SpaceSeq, new: NewEvent, default_version: &Line, now: Timestamp) -> Self {
        let uuid = EventUuid::generate(now);
        let keys = [
            new.idempotency_key.as_ref().map(|key| (KeyField::IdempotencyKey, key.as_str())),
            new.id.as_ref().map(|id| (KeyField::Id, id.as_str())),
        ];
        let keys = (keys.into_iter().flatten())
            .map(|(field, text)| (EventKey::new(field, space, text), new.fingerprint()))
            .collect();
        let has_given_id = new.id.is_some();
        let event = Event {
            id: new.id.unwrap_or_else(|| uuid.into()),
            name: new.name,
            object: new.object,
            api_version: new.api_version.unwrap_or_else(|| default_version.clone()),
            created_at: now,
            data: new.data,
        };
        Self {
            space,
            uuid,
            event: event.into(),
            has_given_id,
            webhooks: new.webhooks.map(BTreeSet::from_iter),
            keys,
            screening: Screening::default(),
            is_last_try: false,
        }
    }

    /// Notes what the catalog asks of the event.
    pub(crate) fn prepare_screening(&mut self, catalog: &Catalog) {
        self.screening = Screening::new(catalog, self.space, &self.event);
    }

    pub(crate) fn needs_screening(&self) -> bool {
        self.screening.has_questions()
    }

    pub(crate) fn screen(&mut self) {
        self.screening.answer(&self.event);
    }

    pub(crate) fn bytes(&self) -> u32 {
        self.event.data.as_str().len() as u32
    }

    fn route(&self, catalog: &Catalog) -> std::result::Result<Routes, RefusalReason> {
        let chosen = self.webhooks.as_ref();
        if let Some(chosen) = chosen {
            let names = || catalog.webhooks(Some(self.space)).flat_map(|it| it.names());
            // Counting first keeps the work for a valid list in proportion to the space's webhooks.
            if names().filter(|name| chosen.contains(name)).count() < chosen.len()
                && let Some(unknown) = chosen.iter().find(|name| names().all(|it| it != *name))
            {
                return Err(RefusalReason::UnknownWebhook(unknown.clone()));
            }
        }
        let (mut routes, mut is_screened) = (Routes::default(), true);
        for webhook in catalog.webhooks(Some(self.space)) {
            let route = Route::of(webhook, &self.event.name, chosen, |filter| {
                self.screening.verdict(webhook.seq, filter).unwrap_or_else(|| {
                    is_screened = false;
                    Err("the filter kept changing".parse().expect("a short line"))
                })
            });
            routes.add(webhook.seq, route);
        }
        (is_screened || self.is_last_try).then_some(routes).ok_or(RefusalReason::Unscreened)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub id: EventId,
    pub deliveries: u32,
    /// The event was stored by an earlier request.
    pub is_repeat: bool,
}

/// Why none of a request's events was stored, and which of them is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub index: usize,
    pub reason: RefusalReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefusalReason {
    /// What the publisher checked no longer holds: another node has changed the catalog.
    Outdated,
    UnknownWebhook(WebhookId),
    BreaksSchema(Invalid),
    /// A filter has changed since the event was screened. The store itself tries again.
    Unscreened,
    /// The key has been used for other content.
    KeyReused(KeyField),
}

pub type Answer = std::result::Result<Vec<Receipt>, Refusal>;

/// Checked again under the write lock, against the catalog as it then is.
pub type Precondition = Arc<dyn Fn(&Catalog) -> bool + Send + Sync>;

/// One request: all of its events are stored, or none.
pub struct Publish {
    pub publications: Vec<Publication>,
    /// Its part of the writer's round.
    pub cost: usize,
    /// Its place in the queue, which it keeps even if its publisher hangs up.
    pub permit: Permit,
    pub precondition: Precondition,
    pub reply: oneshot::Sender<Result<Reply>>,
}

/// The events and the permit go back with the answer.
pub struct Reply {
    pub answer: Answer,
    /// Set if its spaces' events up to this one still need their deliveries written.
    pub fan_out_until: Option<EventSeq>,
    pub publications: Vec<Publication>,
    pub permit: Permit,
}

/// The rows that a batch will add.
#[derive(Default)]
struct Plan<'a> {
    known: HashMap<EventKey, FirstUse>,
    events: Vec<(&'a Publication, Routed)>,
    keys: Vec<(EventSeq, &'a EventKey, FirstUse)>,
    /// The spaces whose deliveries are written in later steps.
    deferred: BTreeSet<SpaceSeq>,
}

impl<'a> Plan<'a> {
    fn add_request(&mut self, tx: &mut Transaction, publish: &'a Publish) -> Answer {
        if !(publish.precondition)(tx.catalog) {
            return Err(Refusal { index: 0, reason: RefusalReason::Outdated });
        }
        let before = (*tx.head, self.events.len(), self.keys.len());
        let answer: Answer = (publish.publications.iter().enumerate())
            .map(|(index, it)| self.add(tx, it).map_err(|reason| Refusal { index, reason }))
            .collect();
        if answer.is_err() {
            *tx.head = before.0;
            self.events.truncate(before.1);
            self.keys.drain(before.2..).for_each(|(_, key, _)| drop(self.known.remove(key)));
        }
        let added = &self.events[before.1..];
        if added.iter().map(|(_, it)| it.routes.rows()).sum::<usize>() > MOST_ROWS_AT_ONCE {
            self.deferred.extend(added.iter().map(|(it, _)| it.space));
        }
        answer
    }

    fn add(
        &mut self,
        tx: &mut Transaction,
        publication: &'a Publication,
    ) -> std::result::Result<Receipt, RefusalReason> {
        let Publication { space, event, keys, screening, .. } = publication;
        let space_id = &tx.catalog.space(*space).ok_or(RefusalReason::Outdated)?.id;
        for (key, fingerprint) in keys {
            match self.known.get(key) {
                Some(first) if first.fingerprint == *fingerprint => {
                    return Ok(Receipt { is_repeat: true, ..first.receipt.clone() });
                }
                Some(_) => return Err(RefusalReason::KeyReused(key.field)),
                None => {}
            }
        }
        // An alert must go out whatever schema has been given its name.
        if space_id.as_str() != SpaceId::SYSTEM {
            screening.check(tx.catalog, event).map_err(RefusalReason::BreaksSchema)?;
        }
        let (routes, seq) =
            (publication.route(tx.catalog)?, EventSeq(next(&mut tx.head.last_event)));
        let deliveries = routes.deliveries.len() as u32;
        let receipt = Receipt { id: event.id.clone(), deliveries, is_repeat: false };
        for (key, fingerprint) in keys {
            let first = FirstUse { fingerprint: *fingerprint, receipt: receipt.clone() };
            self.known.insert(key.clone(), first.clone());
            self.keys.push((seq, key, first));
        }
        let routed = Routed {
            seq,
            bytes: publication.bytes(),
            object_id: event.object.as_ref().map(|it| it.id.clone()),
            event: Some(event.clone()),
            created_at: clock::recent(event.created_at, Duration::from_mins(1)),
            routes,
        };
        self.events.push((publication, routed));
        Ok(receipt)
    }

    fn write(self, tx: &mut Transaction) -> Result<()> {
        let version = tx.head.version;
        let events = self.events.iter().map(|(it, Routed { seq, .. })| {
            let Event { id, name, object, api_version, created_at, data } = &*it.event;
            values![
                *seq,
                &it.uuid,
                it.has_given_id.then_some(id),
                it.space,
                name,
                object.as_ref().map(|object| &object.id),
                object.as_ref().map(|object| &object.kind),
                api_version,
                *created_at,
                version,
                it.bytes(),
                data.as_str().as_bytes(),
            ]
        });
        let columns = "seq, id, given_id, space, name, object_id, object_type, api_version, \
                       created_at, version, bytes, data";
        tx.db.insert("events", columns, events)?;
        EventKey::insert(tx.db, &self.keys, tx.now)?;
        let (mut now, mut later) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (Publication { space, .. }, routed) in self.events {
            match self.deferred.contains(space) {
                true => later.entry(*space).or_default().push(routed),
                false => now.push(routed),
            }
        }
        tx.fan_out(&now)?;
        later.into_iter().try_for_each(|(space, events)| tx.defer_fan_out(space, events))
    }
}

/// Returns each request's answer, and its `fan_out_until`.
pub fn store(
    tx: &mut Transaction,
    publishes: &[Publish],
) -> Result<Vec<(Answer, Option<EventSeq>)>> {
    if publishes.is_empty() {
        return Ok(Vec::new());
    }
    let keys = publishes.iter().flat_map(|it| &it.publications).flat_map(|it| &it.keys);
    let known = EventKey::find(tx.db, keys.map(|(key, _)| key))?;
    let mut plan = Plan { known, deferred: tx.spaces_fanning_out()?, ..Plan::default() };
    let answers: Vec<_> = publishes.iter().map(|it| plan.add_request(tx, it)).collect();
    let with_wait = |(answer, publish): (Answer, &Publish)| {
        // A repeat waits too, since its 202 also says that the deliveries are on disk.
        let is_deferred = publish.publications.iter().any(|it| plan.deferred.contains(&it.space));
        let fan_out_until = (is_deferred && answer.is_ok()).then_some(EventSeq(tx.head.last_event));
        (answer, fan_out_until)
    };
    let answers = answers.into_iter().zip(publishes).map(with_wait).collect();
    plan.write(tx).map(|()| answers)
}

impl Transaction<'_> {
    /// Publishes an event of the server's own, in this commit. It has no keys, so nothing can refuse
    /// it while its space exists.
    pub fn publish(&mut self, mut publication: Publication) -> Result<()> {
        publication.prepare_screening(self.catalog);
        publication.screen();
        let mut plan = Plan::default();
        plan.add(self, &publication).map_err(|reason| Error::fault(format!("{reason:?}")))?;
        plan.write(self)
    }
}
