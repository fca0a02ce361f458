//! The events that attempts need: fresh from their commit, or read back in batches.

use std::sync::Arc;

use hashlink::LinkedHashMap;
use surehook_core::{event::Event, id::DeliveryId, scheduler::Job};
use tokio::sync::{mpsc, oneshot};

use crate::Engine;

const CACHE_BYTES: usize = 16 << 20;

/// The events of deliveries that went straight into their lanes. Losing one only costs a read.
#[derive(Default)]
pub struct FreshEvents {
    /// Oldest first.
    events: LinkedHashMap<DeliveryId, Arc<Event>>,
    bytes: usize,
}

fn weight(event: &Event) -> usize {
    event.data.as_str().len() + 512
}

impl FreshEvents {
    pub fn keep(&mut self, delivery: DeliveryId, event: Arc<Event>) {
        self.bytes += weight(&event);
        self.events.insert(delivery, event);
        while self.bytes > CACHE_BYTES
            && let Some((_, oldest)) = self.events.pop_front()
        {
            self.bytes -= weight(&oldest);
        }
    }

    pub fn take(&mut self, delivery: DeliveryId) -> Option<Arc<Event>> {
        self.events.remove(&delivery).inspect(|event| self.bytes -= weight(event))
    }
}

type Wish = (Job, oneshot::Sender<Arc<Event>>);

/// Reads events for attempts that have started, and so have already paid for their bytes.
#[derive(Clone)]
pub struct Loader(mpsc::UnboundedSender<Wish>);

impl Loader {
    pub fn spawn(engine: Arc<Engine>) -> Self {
        let (sender, mut wishes) = mpsc::unbounded_channel::<Wish>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while wishes.recv_many(&mut batch, 256).await > 0 {
                let found =
                    engine.store.payloads(batch.iter().map(|(job, _)| *job).collect()).await;
                let events = found
                    .inspect_err(|error| tracing::debug!(%error, "cannot read events"))
                    .unwrap_or_default();
                for (job, reply) in batch.drain(..) {
                    events.get(&job.id).map(|event| reply.send(event.clone()));
                }
            }
        });
        Self(sender)
    }

    pub async fn load(&self, job: Job) -> Option<Arc<Event>> {
        let (reply, event) = oneshot::channel();
        self.0.send((job, reply)).ok()?;
        event.await.ok()
    }
}
