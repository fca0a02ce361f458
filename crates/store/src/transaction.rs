//! The changes that a caller can make together, in [`crate::Store::change`].

use std::collections::BTreeMap;

use surehook_core::{
    access::{ApiKey, KeyHash},
    delivery::FailureReason,
    event_type::EventType,
    health::Health,
    id::{EventTypeSeq, KeySeq, SpaceSeq, WebhookSeq},
    space::Space,
    time::Timestamp,
    webhook::Webhook,
};

use crate::{
    Catalog, Error, Queued, Result,
    cipher::Cipher,
    document::{replacing, to_document},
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
    /// The deliveries that the scheduler is offered once this has committed.
    pub(crate) queued: Vec<Queued>,
    /// Each health that has been saved so far, which the catalog does not show yet.
    pub(crate) healths: BTreeMap<WebhookSeq, Health>,
}

impl Transaction<'_> {
    /// A number for a new space, webhook or key.
    pub fn next_seq(&mut self) -> i64 {
        next(&mut self.head.version)
    }

    fn stored_document(&mut self, table: &str, seq: i64) -> Result<Option<Vec<u8>>> {
        let sql = format!("SELECT document FROM {table} WHERE seq = ?1");
        Ok(self.db.all(&sql, &values![seq], |row| row.maybe())?.pop().flatten())
    }

    pub fn save_space(&mut self, space: &Space) -> Result<()> {
        let document = replacing(self.stored_document("spaces", space.seq.0)?, space)?;
        let row = values![space.seq, self.next_seq(), &space.id, document];
        self.db.execute(
            "INSERT INTO spaces (seq, version, id, document) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, document = ?4",
            &row,
        )
    }

    /// Its keys and webhooks go at once, and its deliveries and history in steps afterwards.
    pub fn delete_space(&mut self, space: SpaceSeq) -> Result<()> {
        self.end_sessions_in(space)?;
        let catalog = self.catalog;
        catalog.webhooks(Some(space)).try_for_each(|webhook| self.mark_deleted(webhook.seq))?;
        let sql =
            "DELETE FROM bulk_holds WHERE webhook IN (SELECT seq FROM webhooks WHERE space = ?1)";
        self.db.execute(sql, &values![space])?;
        catalog
            .keys()
            .filter(|key| key.space == Some(space))
            .try_for_each(|key| self.revoke_key(key.seq))?;
        let row = values![space, self.next_seq(), true, None::<Vec<u8>>];
        self.db.update("spaces", "version, clearing, document", [row])
    }

    /// To enable one that was disabled, call [`crate::Store::finish_closing`] first.
    pub fn save_webhook(&mut self, webhook: &Webhook) -> Result<()> {
        // Another node may have changed the key, and could not open what this one seals.
        if !setup::is_current(self.db, self.cipher)? {
            return Err(Error::WrongKey);
        }
        if webhook.is_unreadable {
            return Err(Error::fault("a stand-in must not replace a webhook's settings"));
        }
        let Webhook { seq, id, uid, space, health, .. } = webhook;
        let sql = "SELECT document, closing FROM webhooks WHERE seq = ?1";
        let old = self.db.all(sql, &values![*seq], |row| Ok((row.maybe()?, row.maybe()?)))?.pop();
        let (sealed, closing): (_, Option<FailureReason>) = old.unwrap_or_default();
        if webhook.is_enabled() && closing.is_some() {
            return Err(Error::Unavailable(
                "the webhook's deliveries are still being ended".into(),
            ));
        }
        let stored = sealed.and_then(|it| self.cipher.open(seq.0, it).ok());
        let sealed = self.cipher.seal(seq.0, replacing(stored, webhook)?);
        self.healths.insert(*seq, *health);
        let row =
            values![*seq, self.next_seq(), id, *space, to_document(health)?, sealed, uid.as_ref()];
        self.db.execute(
            "INSERT INTO webhooks (seq, version, id, space, health, document, uid)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (seq) DO UPDATE SET version = ?2, health = ?5, document = ?6, uid = ?7",
            &row,
        )?;
        if !webhook.is_enabled() {
            self.close_disabled(webhook)?;
        }
        Ok(())
    }

    pub fn save_health(&mut self, webhook: WebhookSeq, health: &Health) -> Result<()> {
        self.healths.insert(webhook, *health);
        let row = values![webhook, self.next_seq(), to_document(health)?];
        self.db.update("webhooks", "version, health", [row])
    }

    pub fn delete_webhook(&mut self, webhook: WebhookSeq) -> Result<()> {
        self.mark_deleted(webhook)?;
        self.close(webhook, FailureReason::WebhookDeleted)
    }

    /// Leaves its open deliveries for the sweeper to end.
    fn mark_deleted(&mut self, webhook: WebhookSeq) -> Result<()> {
        let row = values![webhook, self.next_seq(), None::<Vec<u8>>, FailureReason::WebhookDeleted];
        self.db.update("webhooks", "version, document, closing", [row])
    }

    /// `None` deletes it.
    pub fn save_event_type(&mut self, seq: EventTypeSeq, it: Option<&EventType>) -> Result<()> {
        let stored = self.stored_document("event_types", seq.0)?;
        let row = values![seq, self.next_seq(), it.map(|it| replacing(stored, it)).transpose()?];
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

    pub fn was_revoked(&mut self, key: &KeyHash) -> Result<bool> {
        let sql = "SELECT count(*) FROM api_keys WHERE hash = ?1 AND revoked = 1";
        self.db.one(sql, &values![key], |row| row.take())
    }

    pub fn revoke_key(&mut self, key: KeySeq) -> Result<()> {
        let row = values![key, self.next_seq(), true];
        self.db.update("api_keys", "version, revoked", [row])
    }
}
