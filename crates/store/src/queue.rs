//! Changes to deliveries that come from people and from time, not from attempts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use surehook_core::{
    delivery::{Delivery, DeliveryState, FailureReason},
    fair_share::Owner,
    id::{DeliverySeq, EventSeq, WebhookSeq},
    routing::{Route, Routes},
    time::Timestamp,
    webhook::Webhook,
};
use tokio::sync::oneshot;

use crate::{
    Result, Store, Transaction, delivery,
    head::next,
    order,
    sql::{Db, Value, values},
};

/// The most deliveries that one transaction ends, so that publishes never wait long behind it.
const CHUNK: usize = 500;
/// A long read, such as a backup, keeps the log from being emptied. That then follows later.
const SCRUB_PATIENCE: Duration = Duration::from_secs(6);

const CLOSING: &str = "SELECT closing FROM webhooks WHERE seq = ?1 AND closing IS NOT NULL";

/// The emptying of the embedded store's log, which follows an erasure.
pub struct Scrub(Option<oneshot::Receiver<()>>);

impl Scrub {
    pub async fn finish(self) {
        if let Some(done) = self.0 {
            let _ = tokio::time::timeout(SCRUB_PATIENCE, done).await;
        }
    }
}

impl Store {
    /// Ends the deliveries whose webhook or window has gone.
    pub async fn sweep(&self) -> Result<()> {
        // Other nodes may be a moment behind a jump. Any longer, and expired work would clog lanes.
        let now = self.trusted_now(Duration::from_mins(1)).await?.unwrap_or_default();
        let sql = "SELECT seq FROM deliveries WHERE due_at IS NOT NULL AND window_ends_at <= ?1
                   UNION ALL SELECT seq FROM webhooks WHERE closing IS NOT NULL LIMIT 1";
        while !self
            .duty_reader
            .read(move |db| db.column::<i64>(sql, &values![now]))
            .await?
            .is_empty()
        {
            self.transact(Owner::Server, move |tx| tx.sweep_chunk(now)).await?;
        }
        Ok(())
    }

    /// Ends what is still open of a disabled webhook's deliveries. Enabling it would send them.
    pub async fn finish_closing(&self, webhook: &Webhook) -> Result<()> {
        let (seq, owner) = (webhook.seq, webhook.space.into());
        let closing = move |db: &mut Db| Ok(db.column(CLOSING, &values![seq])?.pop());
        while !webhook.is_enabled() && self.readers.read_for(owner, closing).await?.is_some() {
            let close = move |tx: &mut Transaction| {
                closing(tx.db)?.map_or(Ok(()), |why| tx.close(seq, why))
            };
            self.transact(owner, close).await?;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub fn delivery(&mut self, seq: DeliverySeq) -> Result<Option<Delivery>> {
        Ok(delivery::select(self.db, "seq = ?1", &values![seq])?.pop())
    }

    pub fn deliveries_of(&mut self, event: EventSeq) -> Result<Vec<Delivery>> {
        delivery::select(self.db, "event = ?1", &values![event])
    }

    pub fn request_replay(&mut self, delivery: &Delivery) -> Result<()> {
        let row = values![next(&mut self.head.last_other), delivery.webhook, delivery.seq];
        self.db.insert("replay_requests", "seq, webhook, delivery", [row])?;
        self.touch(delivery.webhook)
    }

    /// Also drops any replay that has been asked for and not made.
    pub fn cancel(&mut self, delivery: &Delivery) -> Result<()> {
        self.drop_replays(delivery)?;
        let mut delivery = delivery.clone();
        delivery.progress.cancel(self.now);
        self.save_ended(&[delivery])
    }

    fn drop_replays(&mut self, delivery: &Delivery) -> Result<()> {
        let sql = "DELETE FROM replay_requests WHERE webhook = ?1 AND delivery = ?2";
        self.db.execute(sql, &values![delivery.webhook, delivery.seq])?;
        self.touch(delivery.webhook)
    }

    /// Wipes the event's data and what receivers answered, and sees that it is never sent again.
    pub fn erase(&mut self, event: EventSeq) -> Result<Scrub> {
        self.deliveries_of(event)?.iter().try_for_each(|delivery| self.drop_replays(delivery))?;
        self.fail_where("event = ?1", &values![event], FailureReason::Cancelled)?;
        self.db.update("events", "bytes, data", [values![event, 0_i64, &b"null"[..]]])?;
        [
            "UPDATE attempts SET response = NULL, response_headers = NULL, detail = NULL
             WHERE delivery IN (SELECT seq FROM deliveries WHERE event = ?1)",
            "UPDATE deliveries SET bytes = 0 WHERE event = ?1",
        ]
        .iter()
        .try_for_each(|sql| self.db.execute(sql, &values![event]))?;
        Ok(Scrub(self.db.scrub_log(Duration::ZERO)))
    }

    /// Gives `webhook` a delivery of an event that had none for it, outside any order.
    pub fn deliver_late(&mut self, webhook: &Webhook, event: EventSeq) -> Result<usize> {
        let sql = "DELETE FROM skips WHERE event = ?1 AND webhook = ?2";
        self.db.execute(sql, &values![event, webhook.seq])?;
        self.fan_out_stored([(event, Routes::only(webhook.seq, Route::Deliver))].into(), false)
    }

    fn sweep_chunk(&mut self, now: Timestamp) -> Result<()> {
        let sql = "SELECT seq, closing FROM webhooks WHERE closing IS NOT NULL LIMIT 1";
        for (webhook, reason) in self.db.all(sql, &[], |row| Ok((row.take()?, row.take()?)))? {
            self.close(webhook, reason)?;
        }
        let clause = "due_at IS NOT NULL AND window_ends_at <= ?1 ORDER BY window_ends_at LIMIT ?2";
        let expired =
            self.fail_where(clause, &values![now, CHUNK], FailureReason::WindowExpired)?;
        self.note_given_up(&expired)
    }

    /// Has those of these deliveries that failed count towards an incident and a digest.
    pub(crate) fn note_given_up(&mut self, deliveries: &[Delivery]) -> Result<()> {
        let failed = deliveries.iter().filter(|it| it.progress.state == DeliveryState::Failed);
        let oldest: BTreeMap<_, _> = failed.rev().map(|it| (it.webhook, it.created_at)).collect();
        for (seq, created_at) in oldest {
            let Some(webhook) = self.catalog.webhook(seq) else { continue };
            let before = self.healths.get(&seq).copied().unwrap_or(webhook.health);
            let mut health = before;
            health.note_given_up(created_at, self.now);
            if health != before {
                self.save_health(seq, &health)?;
            }
        }
        Ok(())
    }

    /// Ends a chunk of the webhook's open deliveries, and leaves a mark if more may remain.
    pub(crate) fn close(&mut self, webhook: WebhookSeq, reason: FailureReason) -> Result<()> {
        let clause = "webhook = ?1 AND due_at IS NOT NULL ORDER BY due_at LIMIT ?2";
        let closing = (self.fail_where(clause, &values![webhook, CHUNK], reason)?.len() == CHUNK)
            .then_some(reason);
        self.db.execute("DELETE FROM replay_requests WHERE webhook = ?1", &values![webhook])?;
        self.db
            .execute("UPDATE webhooks SET closing = ?2 WHERE seq = ?1", &values![webhook, closing])
    }

    fn fail_where(
        &mut self,
        clause: &str,
        params: &[Value],
        reason: FailureReason,
    ) -> Result<Vec<Delivery>> {
        let mut deliveries = delivery::select(self.db, clause, params)?;
        deliveries.iter_mut().for_each(|it| it.progress.fail(reason, self.now));
        self.save_ended(&deliveries).map(|()| deliveries)
    }

    fn save_ended(&mut self, deliveries: &[Delivery]) -> Result<()> {
        delivery::save_progress(self.db, deliveries.iter())?;
        let promoted = order::promote(self.db, deliveries.iter(), self.now)?;
        self.touch_webhooks_of(&promoted)
    }

    pub(crate) fn touch_webhooks_of(&mut self, deliveries: &[Delivery]) -> Result<()> {
        let webhooks: BTreeSet<_> = deliveries.iter().map(|it| it.webhook).collect();
        webhooks.into_iter().try_for_each(|webhook| self.touch(webhook))
    }

    /// Ends a disabled webhook's open deliveries, and notes for a recover how far back they go.
    pub(crate) fn close_disabled(&mut self, webhook: &Webhook) -> Result<()> {
        let sql = "SELECT created_at FROM deliveries WHERE seq = (
                       SELECT min(seq + 0) FROM deliveries WHERE webhook = ?1 AND due_at IS NOT NULL
                   )";
        if let Some(oldest) = self.db.column(sql, &values![webhook.seq])?.pop() {
            let mut health = webhook.health;
            health.note_disabling(oldest, self.now);
            self.save_health(webhook.seq, &health)?;
        }
        self.close(webhook.seq, FailureReason::WebhookDisabled)
    }

    /// Has the webhook's lane, on whichever node, read its work again.
    pub(crate) fn touch(&mut self, webhook: WebhookSeq) -> Result<()> {
        let row = values![webhook, self.next_seq()];
        self.db.update("webhooks", "version", [row])
    }
}
