//! The changes that a caller can make together, in [`crate::Store::change`].

use serde::{Serialize, de::DeserializeOwned};
use surehook_core::{
    access::ApiKey,
    delivery::{Delivery, FailureReason},
    id::{DeliveryId, KeySeq, WebhookSeq},
    space::Space,
    time::Timestamp,
    webhook::{Webhook, WebhookStatus},
};

use crate::{
    Catalog, Error, Result,
    cipher::Cipher,
    delivery,
    head::{Head, next},
    setup,
    sql::{Db, Value, values},
};

/// The most deliveries that one transaction ends, so that publishes never wait long behind it.
const CHUNK: usize = 1000;

pub struct Transaction<'a> {
    /// As it stood when the transaction began.
    pub catalog: &'a Catalog,
    pub now: Timestamp,
    pub(crate) db: &'a mut Db,
    pub(crate) head: &'a mut Head,
    pub(crate) cipher: &'a Cipher,
}

/// One document that could not be read back would keep the whole catalog from loading.
fn to_document<T: Serialize + DeserializeOwned>(item: &T) -> Result<Vec<u8>> {
    let document = serde_json::to_vec(item).map_err(Error::fault)?;
    serde_json::from_slice::<T>(&document).map_err(Error::fault)?;
    Ok(document)
}

impl Transaction<'_> {
    /// A number for a new space, webhook or key.
    pub fn next_seq(&mut self) -> i64 {
        next(&mut self.head.version)
    }

    pub fn save_space(&mut self, space: &Space) -> Result<()> {
        let document = to_document(space)?;
        let row = values![space.seq, self.next_seq(), &space.id, document];
        self.db.execute(
            "INSERT INTO spaces (seq, version, id, document) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, document = ?4",
            &row,
        )
    }

    pub fn save_webhook(&mut self, webhook: &Webhook) -> Result<()> {
        // Another node may have changed the key, and could not open what this one seals.
        if !setup::is_current(self.db, self.cipher)? {
            return Err(Error::WrongKey);
        }
        let document = to_document(webhook)?;
        let sealed = self.cipher.seal(webhook.seq.0, document);
        let row = values![webhook.seq, self.next_seq(), &webhook.id, webhook.space, sealed];
        self.db.execute(
            "INSERT INTO webhooks (seq, version, id, space, document) VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, document = ?5, closing = NULL",
            &row,
        )?;
        if webhook.status == WebhookStatus::Disabled {
            self.close(webhook.seq, FailureReason::WebhookDisabled)?;
        }
        Ok(())
    }

    pub fn delete_webhook(&mut self, webhook: WebhookSeq) -> Result<()> {
        let row = values![webhook, self.next_seq()];
        self.db
            .execute("UPDATE webhooks SET version = ?2, document = NULL WHERE seq = ?1", &row)?;
        self.close(webhook, FailureReason::WebhookDeleted)
    }

    /// Ends a chunk of the webhook's open deliveries, and leaves a mark if more may remain.
    fn close(&mut self, webhook: WebhookSeq, reason: FailureReason) -> Result<()> {
        let clause = "webhook = ?1 AND due_at IS NOT NULL ORDER BY due_at LIMIT ?2";
        let closing =
            (self.fail_where(clause, &values![webhook, CHUNK], reason)? == CHUNK).then_some(reason);
        self.db.execute("DELETE FROM replay_requests WHERE webhook = ?1", &values![webhook])?;
        self.db
            .execute("UPDATE webhooks SET closing = ?2 WHERE seq = ?1", &values![webhook, closing])
    }

    fn fail_where(
        &mut self,
        clause: &str,
        params: &[Value],
        reason: FailureReason,
    ) -> Result<usize> {
        let mut deliveries = delivery::select(self.db, clause, params)?;
        for delivery in &mut deliveries {
            delivery.progress.fail(reason, self.now);
        }
        delivery::save_progress(self.db, deliveries.iter())?;
        Ok(deliveries.len())
    }

    /// Ends a chunk of the deliveries whose webhook or window has gone.
    pub fn sweep(&mut self) -> Result<()> {
        let sql = "SELECT seq, closing FROM webhooks WHERE closing IS NOT NULL LIMIT 1";
        for (webhook, reason) in self.db.all(sql, &[], |row| Ok((row.take()?, row.take()?)))? {
            self.close(webhook, reason)?;
        }
        let clause = "due_at IS NOT NULL AND window_ends_at <= ?1 ORDER BY window_ends_at LIMIT ?2";
        self.fail_where(clause, &values![self.now, CHUNK], FailureReason::WindowExpired).map(drop)
    }

    pub fn add_key(&mut self, key: &ApiKey) -> Result<()> {
        let ApiKey { seq, id, hash, role, space, name, created_at } = key;
        let row = values![
            *seq,
            self.next_seq(),
            false,
            id,
            hash,
            *role,
            *space,
            name.as_ref(),
            *created_at
        ];
        self.db.insert(
            "api_keys",
            "seq, version, revoked, id, hash, role, space, name, created_at",
            [row],
        )
    }

    pub fn revoke_key(&mut self, key: KeySeq) -> Result<()> {
        let row = values![key, self.next_seq(), true];
        self.db.update("api_keys", "version, revoked", [row])
    }

    pub fn delivery(&mut self, id: &DeliveryId) -> Result<Option<Delivery>> {
        Ok(delivery::select(self.db, "id = ?1", &values![id])?.pop())
    }

    pub fn request_replay(&mut self, delivery: &Delivery) -> Result<()> {
        let row = values![next(&mut self.head.last_replay), delivery.webhook, delivery.seq];
        self.db.insert("replay_requests", "seq, webhook, delivery", [row])?;
        self.touch(delivery.webhook)
    }

    /// Has the webhook's lane read its work again.
    fn touch(&mut self, webhook: WebhookSeq) -> Result<()> {
        let row = values![webhook, self.next_seq()];
        self.db.update("webhooks", "version", [row])
    }
}
