//! An event's way to the writer: it is admitted, is screened, queues, and waits for its commit.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use surehook_core::{fair_share::Owner, id::SpaceSeq};
use tokio::sync::oneshot;

use crate::{
    Answer, Error, Precondition, Publication, Refusal, RefusalReason, Result, Store,
    fan_out::MOST_ROWS_AT_ONCE,
    writer::publish::{Publish, Reply},
};

/// An event is screened again if a filter changed while it queued, up to this often.
const SCREENINGS: usize = 3;
/// What a request and each of its events hold beside their data, roughly.
const REQUEST_BYTES: usize = 16 << 10;
const EVENT_BYTES: usize = 768;
/// How long a batch keeps a thread before other spaces get their turn.
const SCREENING_TURN: Duration = Duration::from_millis(5);

impl Store {
    /// Answers once the events, their keys and their deliveries are on disk.
    pub async fn publish(
        &self,
        mut publications: Vec<Publication>,
        precondition: Precondition,
    ) -> Result<Answer> {
        let Estimate { spaces, owner, bytes, cost } = self.estimate(&publications);
        let mut permit = self.write_queue.try_take(owner, bytes)?;
        let mut tries = 0;
        loop {
            tries += 1;
            publications = self.screened(publications, tries == SCREENINGS).await?;
            let ((reply, replied), precondition) = (oneshot::channel(), precondition.clone());
            let publish = Publish { publications, cost, permit, precondition, reply };
            self.shared.inbox.add(|it| it.publishes.push(owner, publish))?;
            let reply: Reply = replied.await.map_err(|_| Error::stopped())??;
            (publications, permit) = (reply.publications, reply.permit);
            if let Some(last_event) = reply.fan_out_until {
                return self
                    .finish_fan_outs(owner, spaces, last_event)
                    .await
                    .map(|()| reply.answer);
            }
            if !matches!(reply.answer, Err(Refusal { reason: RefusalReason::Unscreened, .. })) {
                return Ok(reply.answer);
            }
        }
    }

    fn estimate(&self, publications: &[Publication]) -> Estimate {
        let (catalog, mut by_space) = (self.catalog(), BTreeMap::<SpaceSeq, usize>::new());
        let (mut bytes, mut routes) = (0, 0);
        for it in publications {
            let (size, webhooks) = (it.bytes() as usize, catalog.webhooks(Some(it.space)).len());
            (bytes, routes) = (bytes + size + EVENT_BYTES, routes + webhooks);
            *by_space.entry(it.space).or_default() += 1 + webhooks + (size >> 10);
        }
        Estimate {
            owner: by_space.iter().max_by_key(|(_, cost)| **cost).map(|(space, _)| *space).into(),
            spaces: by_space.into_keys().collect(),
            bytes: bytes + REQUEST_BYTES,
            cost: (bytes >> 10) + publications.len() + routes.min(MOST_ROWS_AT_ONCE),
        }
    }

    async fn screened(
        &self,
        mut events: Vec<Publication>,
        is_last_try: bool,
    ) -> Result<Vec<Publication>> {
        for event in &mut events {
            event.prepare_screening(&self.catalog());
            event.is_last_try = is_last_try;
        }
        while let Some(space) = events.iter().find(|it| it.needs_screening()).map(|it| it.space) {
            let screen = move || {
                let until = Instant::now() + SCREENING_TURN;
                for event in
                    events.iter_mut().filter(|it| it.space == space && it.needs_screening())
                {
                    event.screen();
                    if Instant::now() >= until {
                        break;
                    }
                }
                events
            };
            events = self.compute(space.into(), screen).await?;
        }
        Ok(events)
    }

    /// Runs a filter or a schema on one of a few threads that spaces share. That bounds the memory
    /// of parsed events, and no request, read or lease ever waits behind a costly one.
    pub async fn compute<T: Send + 'static>(
        &self,
        owner: Owner,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let permit = self.filter_threads.take(owner, 1).await;
        let work = move || {
            let _permit = permit;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::fault)
    }
}

/// What a request will take.
struct Estimate {
    spaces: Vec<SpaceSeq>,
    /// The space that has most of it.
    owner: Owner,
    bytes: usize,
    /// In rows, counting each kilobyte as one.
    cost: usize,
}
