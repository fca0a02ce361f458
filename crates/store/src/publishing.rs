//! An event's way to the writer: it is screened, queues, and waits for its commit.

use tokio::sync::oneshot;

use crate::{
    Answer, Error, Precondition, Publication, Refusal, RefusalReason, Result, Store,
    writer::publish::{Publish, weigh},
};

/// An event is screened again if a filter changed while it queued, up to this often.
const SCREENINGS: usize = 3;

impl Store {
    /// Answers once the events, their keys and their deliveries are on disk.
    pub async fn publish(
        &self,
        mut publications: Vec<Publication>,
        precondition: Precondition,
    ) -> Result<Answer> {
        let mut tries = 0;
        loop {
            tries += 1;
            publications = self.screened(publications, tries == SCREENINGS).await?;
            let ((reply, replied), precondition) = (oneshot::channel(), precondition.clone());
            let weight = weigh(&publications, &self.catalog());
            self.shared.inbox.add_publish(Publish { publications, weight, precondition, reply })?;
            match replied.await.map_err(|_| Error::stopped())?? {
                (Err(Refusal { reason: RefusalReason::Unscreened, .. }), back) => {
                    publications = back
                }
                (answer, _) => return Ok(answer),
            }
        }
    }

    async fn screened(
        &self,
        mut events: Vec<Publication>,
        is_last_try: bool,
    ) -> Result<Vec<Publication>> {
        let mut has_questions = false;
        for event in &mut events {
            has_questions |= event.prepare_screening(&self.catalog());
            event.is_last_try = is_last_try;
        }
        if !has_questions {
            return Ok(events);
        }
        // On a thread of its own, one space's costly filters hold up no other's requests.
        let screen = move || {
            events.iter_mut().for_each(Publication::screen);
            events
        };
        tokio::task::spawn_blocking(screen).await.map_err(Error::fault)
    }
}
