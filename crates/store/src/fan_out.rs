//! Turns routed events into deliveries.
//!
//! A batch can have 100,000 deliveries, and writing them in its own commit would hold up every
//! other space. Such a batch commits its events with their routes, and the deliveries follow in
//! short steps before it is answered. If the server dies meanwhile, the next one finishes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use surehook_core::{
    delivery::Delivery,
    event::Event,
    fair_share::Owner,
    id::{DeliverySeq, EventSeq, SpaceSeq},
    policy::Ordering,
    routing::Routes,
    text::Line,
    time::Timestamp,
    webhook::Skip,
};

use crate::{
    Error, Queued, Result, Store, Transaction, delivery,
    head::next,
    order,
    sql::{Column, Db, Value, values},
};

/// The most rows of deliveries and skips that a request writes in its own commit.
pub const MOST_ROWS_AT_ONCE: usize = 2000;
const ROWS_A_STEP: usize = 250;

/// An event, and where it goes.
pub struct Routed {
    pub seq: EventSeq,
    pub bytes: u32,
    /// What an ordered webhook keeps it in order by.
    pub object_id: Option<Line>,
    /// Spares the first attempts a read.
    pub event: Option<Arc<Event>>,
    pub created_at: Timestamp,
    pub routes: Routes,
}

impl Transaction<'_> {
    /// Writes the deliveries and skips, and returns how many of the deliveries are open.
    pub(crate) fn fan_out(&mut self, events: &[Routed]) -> Result<usize> {
        let (mut deliveries, mut sources, mut skips) = (Vec::new(), Vec::new(), Vec::new());
        for routed @ Routed { seq: event, routes, .. } in events {
            skips.extend(routes.skips.iter().map(|(it, why)| values![*event, *it, *why]));
            let failed = routes.filter_errors.iter().map(|(it, reason)| (it, Some(reason)));
            for (seq, filter_error) in routes.deliveries.iter().map(|it| (it, None)).chain(failed) {
                // It may have been deleted or disabled since the event was routed.
                let Some(webhook) = self.catalog.webhook(*seq) else { continue };
                if !webhook.is_enabled() {
                    skips.push(values![*event, *seq, Skip::Disabled]);
                    continue;
                }
                let number = DeliverySeq(next(&mut self.head.last_delivery));
                let mut delivery =
                    Delivery::new(number, *event, routed.bytes, webhook, routed.created_at);
                if let Some(reason) = filter_error {
                    delivery = delivery.with_filter_error(reason.clone());
                } else if webhook.policy.ordering == Ordering::Object {
                    delivery.progress.order_key.clone_from(&routed.object_id);
                }
                deliveries.push(delivery);
                sources.push(&routed.event);
            }
        }
        order::join(self, &mut deliveries)?;
        self.db.insert("skips", "event, webhook, reason", skips)?;
        delivery::insert(self.db, deliveries.iter())?;
        self.note_given_up(&deliveries)?;
        let open = deliveries.iter().zip(sources).filter(|(it, _)| it.progress.is_open());
        let due = open.clone().filter(|(it, _)| !it.progress.is_blocked());
        self.queued
            .extend(due.map(|(it, event)| Queued { job: it.job(None), event: event.clone() }));
        Ok(open.count())
    }

    /// The same for events that are already stored. Those that are gone or erased are left out.
    pub(crate) fn fan_out_stored(
        &mut self,
        mut routes: BTreeMap<EventSeq, Routes>,
        keeps_order: bool,
    ) -> Result<usize> {
        let sql = "SELECT seq, bytes, object_id FROM events WHERE seq IN rarray(?1) AND bytes > 0 ORDER BY seq";
        let events = self.db.all(sql, &[Value::list(routes.keys().map(|it| it.0))], |row| {
            let (seq, bytes) = (row.take()?, row.take()?);
            let object_id = row.maybe()?.filter(|_| keeps_order);
            let routes = routes.remove(&seq).unwrap_or_default();
            Ok(Routed { seq, bytes, object_id, event: None, created_at: self.now, routes })
        })?;
        self.fan_out(&events)
    }

    /// Stores a space's routes, for [`Store::finish_fan_outs`] to write.
    pub(crate) fn defer_fan_out(&mut self, space: SpaceSeq, events: Vec<Routed>) -> Result<()> {
        let mut events = events.into_iter().filter(|it| it.routes.rows() > 0).peekable();
        let mut steps = Vec::new();
        while let Some(first) = events.peek().map(|it| it.seq) {
            let (mut step, mut rows) = (Vec::new(), 0);
            while let Some(Routed { seq, routes, .. }) = events.next_if(|_| rows < ROWS_A_STEP) {
                rows += routes.rows();
                step.push((seq, routes));
            }
            steps.push(values![
                first,
                space,
                rows,
                serde_json::to_vec(&step).map_err(Error::fault)?
            ]);
        }
        self.head.fan_outs += steps.len() as i64;
        self.db.insert("fan_outs", "seq, space, row_count, document", steps)
    }

    /// The spaces with deliveries still to write. Their new events must queue behind those.
    pub(crate) fn spaces_fanning_out(&mut self) -> Result<BTreeSet<SpaceSeq>> {
        match self.head.fan_outs {
            0 => Ok(BTreeSet::new()),
            _ => Ok(self.db.column(SPACES, &[])?.into_iter().collect()),
        }
    }

    /// Returns whether there was anything to write.
    fn fan_out_step(&mut self, spaces: &[SpaceSeq], last_event: EventSeq) -> Result<bool> {
        let sql = format!(
            "SELECT seq, row_count FROM fan_outs WHERE space IN rarray(?1) AND seq + 0 <= ?2
             ORDER BY space, seq LIMIT {ROWS_A_STEP}"
        );
        let params = [Value::list(spaces.iter().map(|it| it.0)), last_event.into_value()];
        let waiting: Vec<(i64, usize)> =
            self.db.all(&sql, &params, |row| Ok((row.take()?, row.take()?)))?;
        let mut rows = 0;
        let fitting = waiting.iter().take_while(|(_, count)| {
            rows += count;
            rows - count < ROWS_A_STEP
        });
        let sql = "DELETE FROM fan_outs WHERE seq IN rarray(?1) RETURNING document";
        let steps: Vec<Vec<(EventSeq, Routes)>> =
            self.db.all(sql, &[Value::list(fitting.map(|it| it.0))], |row| row.json())?;
        self.head.fan_outs -= steps.len() as i64;
        self.fan_out_stored(steps.into_iter().flatten().collect(), true)?;
        Ok(!waiting.is_empty())
    }
}

const SPACES: &str = "SELECT DISTINCT space FROM fan_outs";

/// Whether any of the space's events up to this one still lacks its deliveries and skips.
pub fn is_pending(db: &mut Db, space: SpaceSeq, last_event: i64) -> Result<bool> {
    let sql = "SELECT seq FROM fan_outs WHERE space = ?1 AND seq <= ?2 LIMIT 1";
    Ok(!db.column::<i64>(sql, &values![space, last_event])?.is_empty())
}

impl Store {
    /// Returns once these spaces' events up to `last_event` have all their deliveries.
    pub(crate) async fn finish_fan_outs(
        &self,
        owner: Owner,
        spaces: Vec<SpaceSeq>,
        last_event: EventSeq,
    ) -> Result<()> {
        let spaces = Arc::new(spaces);
        loop {
            let spaces = spaces.clone();
            if !self.transact(owner, move |tx| tx.fan_out_step(&spaces, last_event)).await? {
                return Ok(());
            }
        }
    }

    /// Takes a step for each space, in case its publisher has hung up or its node has died.
    /// Returns whether any had something to write.
    pub async fn resume_fan_outs(&self) -> Result<bool> {
        let spaces: Vec<SpaceSeq> = self.duty_reader.read(|db| db.column(SPACES, &[])).await?;
        for space in spaces.iter().copied() {
            self.transact(space.into(), move |tx| tx.fan_out_step(&[space], EventSeq(i64::MAX)))
                .await?;
        }
        Ok(!spaces.is_empty())
    }
}
