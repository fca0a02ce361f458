//! The events that attempts need: fresh from their commit, or read back in batches.

use std::sync::Arc;

use foldhash::HashMap;
use hashlink::LinkedHashMap;
use surehook_core::{event::Event, id::EventSeq};
use tokio::sync::{mpsc, oneshot};

use crate::Engine;

const CACHE_BYTES: usize = 16 << 20;

/// Events whose deliveries went straight into their lanes. Losing one only costs a read.
#[derive(Default)]
pub struct FreshEvents {
    /// Oldest first, each with the number of deliveries that still want it.
    events: LinkedHashMap<EventSeq, (Arc<Event>, u32)>,
    bytes: usize,
}

fn weight(event: &Event) -> usize {
    event.data.as_str().len() + 512
}

impl FreshEvents {
    pub fn keep(&mut self, seq: EventSeq, event: Arc<Event>) {
        let (_, wanted) = self.events.entry(seq).or_insert_with(|| {
            self.bytes += weight(&event);
            (event, 0)
        });
        *wanted += 1;
        while self.bytes > CACHE_BYTES
            && let Some((_, (oldest, _))) = self.events.pop_front()
        {
            self.bytes -= weight(&oldest);
        }
    }

    pub fn take(&mut self, seq: EventSeq) -> Option<Arc<Event>> {
        let (event, wanted) = self.events.get_mut(&seq)?;
        let event = event.clone();
        *wanted -= 1;
        if *wanted == 0 {
            self.events.remove(&seq);
            self.bytes -= weight(&event);
        }
        Some(event)
    }
}

type Wish = (EventSeq, oneshot::Sender<Arc<Event>>);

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
                    engine.store.payloads(batch.iter().map(|(seq, _)| *seq).collect()).await;
                let found =
                    found.inspect_err(|error| tracing::debug!(%error, "cannot read events"));
                let events: HashMap<_, _> =
                    found.into_iter().flatten().map(|it| (it.seq, Arc::new(it.event))).collect();
                for (seq, reply) in batch.drain(..) {
                    events.get(&seq).map(|event| reply.send(event.clone()));
                }
            }
        });
        Self(sender)
    }

    pub async fn load(&self, seq: EventSeq) -> Option<Arc<Event>> {
        let (reply, event) = oneshot::channel();
        self.0.send((seq, reply)).ok()?;
        event.await.ok()
    }
}
