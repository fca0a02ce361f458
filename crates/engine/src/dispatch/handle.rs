//! What the rest of the engine can learn from the dispatcher.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use surehook_core::{
    id::{DeliverySeq, SpaceSeq, WebhookSeq},
    ownership::slot_of,
    scheduler::Scheduler,
};
use tokio::sync::{Notify, oneshot};

type Question = (Vec<(WebhookSeq, DeliverySeq)>, oneshot::Sender<BTreeSet<DeliverySeq>>);

#[derive(Default)]
pub struct Handle {
    pub(super) slots: Mutex<BTreeSet<i64>>,
    questions: Mutex<Vec<Question>>,
    pub(super) asked: Notify,
}

impl Handle {
    /// Whether this node does the space's background work.
    pub fn serves(&self, space: SpaceSeq) -> bool {
        self.slots.lock().contains(&slot_of(space))
    }

    /// Which of these deliveries have their attempt under way on this node.
    pub async fn sending(
        &self,
        deliveries: Vec<(WebhookSeq, DeliverySeq)>,
    ) -> BTreeSet<DeliverySeq> {
        if deliveries.is_empty() {
            return BTreeSet::new();
        }
        let (reply, answer) = oneshot::channel();
        self.questions.lock().push((deliveries, reply));
        self.asked.notify_one();
        answer.await.unwrap_or_default()
    }

    pub(super) fn answer(&self, scheduler: &Scheduler) {
        for (deliveries, reply) in std::mem::take(&mut *self.questions.lock()) {
            let sending = deliveries
                .into_iter()
                .filter(|(webhook, seq)| scheduler.is_sending(*webhook, *seq));
            let _ = reply.send(sending.map(|(_, seq)| seq).collect());
        }
    }
}
