//! The changes that a caller can make together, in [`crate::Store::change`].

use serde::{Serialize, de::DeserializeOwned};
use surehook_core::{
    access::ApiKey,
    delivery::FailureReason,
    event_type::EventType,
    health::Health,
    id::{EventTypeSeq, KeySeq, SpaceSeq, WebhookSeq},
    space::Space,
    time::Timestamp,
    webhook::Webhook,
};

use crate::{
    Catalog, Error, Result,
    cipher::Cipher,
    head::{Head, next},
    setup,
    sql::{Db, values},
};

pub struct Transaction<'a> {
    /// As it stood when the transaction began.
    pub catalog: &'a Catalog,
    pub now: Timestamp,
    pub(crate) db: &'a mut Db,
    pub(crate) head: &'a mut Head,
    pub(crate) cipher: &'a Cipher,
}

/// One document that could not be read back would keep the whole catalog from loading.
pub fn to_document<T: Serialize + DeserializeOwned>(item: &T) -> Result<Vec<u8>> {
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

    /// Its keys and webhooks go at once, and its history in steps afterwards.
    pub fn delete_space(&mut self, space: SpaceSeq) -> Result<()> {
        self.end_sessions_in(space)?;
        let catalog = self.catalog;
        catalog.webhooks(Some(space)).try_for_each(|webhook| self.delete_webhook(webhook.seq))?;
        catalog
            .keys()
            .filter(|key| key.space == Some(space))
            .try_for_each(|key| self.revoke_key(key.seq))?;
        let row = values![space, self.next_seq(), true, None::<Vec<u8>>];
        self.db.update("spaces", "version, clearing, document", [row])
    }

    pub fn save_webhook(&mut self, webhook: &Webhook) -> Result<()> {
        // Another node may have changed the key, and could not open what this one seals.
        if !setup::is_current(self.db, self.cipher)? {
            return Err(Error::WrongKey);
        }
        let document = to_document(webhook)?;
        let sealed = self.cipher.seal(webhook.seq.0, document);
        let health = to_document(&webhook.health)?;
        let row = values![webhook.seq, self.next_seq(), &webhook.id, webhook.space, health, sealed];
        self.db.execute(
            "INSERT INTO webhooks (seq, version, id, space, health, document)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, health = ?5, document = ?6, closing = NULL",
            &row,
        )?;
        if !webhook.is_enabled() {
            self.close_disabled(webhook)?;
        }
        Ok(())
    }

    pub fn save_health(&mut self, webhook: WebhookSeq, health: &Health) -> Result<()> {
        let row = values![webhook, self.next_seq(), to_document(health)?];
        self.db.update("webhooks", "version, health", [row])
    }

    pub fn delete_webhook(&mut self, webhook: WebhookSeq) -> Result<()> {
        let row = values![webhook, self.next_seq()];
        self.db
            .execute("UPDATE webhooks SET version = ?2, document = NULL WHERE seq = ?1", &row)?;
        self.close(webhook, FailureReason::WebhookDeleted)
    }

    /// `None` deletes it.
    pub fn save_event_type(&mut self, seq: EventTypeSeq, it: Option<&EventType>) -> Result<()> {
        let row = values![seq, self.next_seq(), it.map(to_document).transpose()?];
        self.db.execute(
            "INSERT INTO event_types (seq, version, document) VALUES (?1, ?2, ?3)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, document = ?3",
            &row,
        )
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
}
