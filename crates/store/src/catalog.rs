//! Spaces, webhooks, keys and event types, all held in memory so that publishing reads nothing.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;
use surehook_core::{
    access::{ApiKey, KeyHash},
    event::EventName,
    event_type::EventType,
    health::Health,
    id::{EventTypeSeq, KeySeq, SpaceId, SpaceSeq, WebhookId, WebhookSeq},
    space::Space,
    time::Timestamp,
    webhook::Webhook,
};

use crate::{
    Error, Result,
    cipher::Cipher,
    document, setup,
    sql::{Db, Row, values},
};

#[derive(Default)]
pub struct Catalog {
    pub(crate) version: i64,
    spaces: Registry<SpaceSeq, SpaceId, Space>,
    webhooks: Registry<WebhookSeq, WebhookId, Webhook>,
    keys: Registry<KeySeq, KeyHash, ApiKey>,
    /// By their name in lower case.
    event_types: Registry<EventTypeSeq, String, EventType>,
    /// The few webhooks whose health needs attention.
    troubled: BTreeMap<WebhookSeq, Arc<Webhook>>,
    has_had_tenants: bool,
    webhooks_by_space: HashMap<SpaceSeq, BTreeMap<WebhookSeq, Arc<Webhook>>>,
}

impl Catalog {
    pub fn space_id(&self, seq: SpaceSeq) -> Option<SpaceId> {
        self.space(seq).map(|space| space.id.clone())
    }

    pub fn space(&self, seq: SpaceSeq) -> Option<&Arc<Space>> {
        self.spaces.by_seq.get(&seq)
    }

    pub fn space_by_id(&self, id: &SpaceId) -> Option<&Arc<Space>> {
        self.spaces.by_name.get(id)
    }

    /// Oldest first, as are the other lists.
    pub fn spaces(&self) -> impl DoubleEndedIterator<Item = &Arc<Space>> + ExactSizeIterator {
        self.spaces.by_seq.values()
    }

    pub fn webhook(&self, seq: WebhookSeq) -> Option<&Arc<Webhook>> {
        self.webhooks.by_seq.get(&seq)
    }

    pub fn webhook_by_id(&self, id: &WebhookId) -> Option<&Arc<Webhook>> {
        self.webhooks.by_name.get(id)
    }

    /// By its id, or by its uid if the space is known.
    pub fn webhook_called(
        &self,
        space: Option<SpaceSeq>,
        name: &WebhookId,
    ) -> Option<&Arc<Webhook>> {
        let by_id = self.webhook_by_id(name).filter(|it| space.is_none_or(|seq| it.space == seq));
        by_id.or_else(|| self.webhooks(Some(space?)).find(|it| it.is_called(name)))
    }

    /// The webhooks of one space, or of all.
    pub fn webhooks(
        &self,
        space: Option<SpaceSeq>,
    ) -> impl DoubleEndedIterator<Item = &Arc<Webhook>> + ExactSizeIterator {
        let webhooks = match space {
            Some(space) => self.webhooks_by_space.get(&space),
            None => Some(&self.webhooks.by_seq),
        };
        webhooks.map(BTreeMap::values).unwrap_or_default()
    }

    pub fn troubled_webhooks(&self) -> impl Iterator<Item = &Arc<Webhook>> {
        self.troubled.values()
    }

    /// Whether any space but the built-in ones has ever been created.
    pub fn has_had_tenants(&self) -> bool {
        self.has_had_tenants
    }

    pub fn key_by_hash(&self, hash: &KeyHash) -> Option<&Arc<ApiKey>> {
        self.keys.by_name.get(hash)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Arc<ApiKey>> {
        self.keys.by_seq.values()
    }

    pub fn event_type(&self, name: &EventName) -> Option<&Arc<EventType>> {
        let types = Some(&self.event_types.by_name).filter(|it| !it.is_empty())?;
        types.get(&name.as_str().to_ascii_lowercase())
    }

    pub fn event_types(
        &self,
    ) -> impl DoubleEndedIterator<Item = &Arc<EventType>> + ExactSizeIterator {
        self.event_types.by_seq.values()
    }

    /// Reads what has changed up to `version`, or everything `afresh`, and returns the webhooks
    /// among it.
    pub(crate) fn catch_up(
        catalog: &RwLock<Self>,
        db: &mut Db,
        cipher: &Cipher,
        version: i64,
        afresh: bool,
    ) -> Result<Vec<WebhookSeq>> {
        let known = if afresh { -1 } else { catalog.read().version };
        if known == version {
            return Ok(Vec::new());
        }
        let since = &values![known];
        // Spaces are read last, so that whatever belongs to one finds it.
        let webhooks = db.all(
            "SELECT seq, space, id, uid, health, document,
                    (SELECT count(*) FROM bulk_holds WHERE webhook = webhooks.seq)
             FROM webhooks WHERE version > ?1",
            since,
            |row| read_webhook(row, cipher),
        )?;
        // Another node may have changed the key, and then no document is at fault.
        if webhooks.iter().flat_map(|it| &it.2).any(|it| it.is_unreadable)
            && !setup::is_current(db, cipher)?
        {
            return Err(Error::WrongKey);
        }
        let keys = db.all(
            "SELECT seq, revoked, id, hash, role, space, name, created_at
             FROM api_keys WHERE version > ?1",
            since,
            read_key,
        )?;
        let sql = "SELECT seq, document FROM event_types WHERE version > ?1";
        let event_types = db.all(sql, since, read_event_type)?;
        let sql = "SELECT seq, id, document FROM spaces WHERE version > ?1";
        let spaces = db.all(sql, since, read_space)?;

        let mut catalog = catalog.write();
        let mut changed: Vec<_> = webhooks.iter().map(|(seq, ..)| *seq).collect();
        if afresh {
            changed.extend(std::mem::take(&mut *catalog).webhooks.by_seq.into_keys());
        }
        catalog.version = version;
        for (seq, space) in spaces {
            catalog.has_had_tenants |=
                space.as_ref().is_none_or(|it| !SpaceId::built_in().contains(&it.id));
            catalog.spaces.set(seq, space, |space| space.id.clone());
        }
        for (seq, it) in event_types {
            catalog.event_types.set(seq, it, |it| it.name.as_str().to_ascii_lowercase());
        }
        for (seq, key) in keys {
            catalog.keys.set(seq, key, |key| key.hash);
        }
        for (seq, space, webhook) in webhooks {
            let of_space = catalog.webhooks_by_space.entry(space).or_default();
            match &webhook {
                Some(webhook) => of_space.insert(seq, webhook.clone()),
                None => of_space.remove(&seq),
            };
            if of_space.is_empty() {
                catalog.webhooks_by_space.remove(&space);
            }
            match webhook.clone().filter(|it| it.health.needs_attention()) {
                Some(webhook) => catalog.troubled.insert(seq, webhook),
                None => catalog.troubled.remove(&seq),
            };
            catalog.webhooks.set(seq, webhook, |webhook| webhook.id.clone());
        }
        Ok(changed)
    }
}

// A row without a document has been deleted. One whose document is damaged must not keep the rest
// of the catalog from loading, so each of these has something to use in its place.

fn read_event_type(row: &mut Row) -> Result<(EventTypeSeq, Option<Arc<EventType>>)> {
    let (seq, stored): (EventTypeSeq, Option<Vec<u8>>) = (row.take()?, row.maybe()?);
    let event_type = stored.and_then(|it| document::read("event_types", seq.0, &it));
    Ok((seq, event_type.map(|it| EventType::numbered(seq, it).into())))
}

fn read_space(row: &mut Row) -> Result<(SpaceSeq, Option<Arc<Space>>)> {
    let (seq, id): (SpaceSeq, _) = (row.take()?, row.take()?);
    let Some(stored) = row.maybe::<Vec<u8>>()? else { return Ok((seq, None)) };
    let space = document::read("spaces", seq.0, &stored)
        .unwrap_or_else(|| Space::new(seq, id, Timestamp::default()));
    Ok((seq, Some(Arc::new(Space { seq, ..space }))))
}

fn read_webhook(
    row: &mut Row,
    cipher: &Cipher,
) -> Result<(WebhookSeq, SpaceSeq, Option<Arc<Webhook>>)> {
    let (seq, space, id): (WebhookSeq, _, _) = (row.take()?, row.take()?, row.take()?);
    let uid = row.maybe()?;
    let health: Health = row.json().unwrap_or_default();
    let Some(sealed) = row.maybe()? else { return Ok((seq, space, None)) };
    let webhook =
        document::read("webhooks", seq.0, &cipher.open(seq.0, sealed).unwrap_or_default())
            .unwrap_or_else(|| Webhook::unreadable(seq, space, id, uid));
    let is_held_for_order = row.take()?;
    Ok((seq, space, Some(Arc::new(Webhook { seq, space, health, is_held_for_order, ..webhook }))))
}

fn read_key(row: &mut Row) -> Result<(KeySeq, Option<Arc<ApiKey>>)> {
    let (seq, revoked): (_, bool) = (row.take()?, row.take()?);
    let key = ApiKey {
        seq,
        id: row.take()?,
        hash: row.take()?,
        role: row.take()?,
        space: row.maybe()?,
        name: row.maybe()?,
        created_at: row.take()?,
    };
    Ok((seq, (!revoked).then(|| key.into())))
}

/// Items that are found by sequence number or by name.
struct Registry<Seq, Name, Item> {
    by_seq: BTreeMap<Seq, Arc<Item>>,
    by_name: HashMap<Name, Arc<Item>>,
}

impl<Seq, Name, Item> Default for Registry<Seq, Name, Item> {
    fn default() -> Self {
        Self { by_seq: BTreeMap::new(), by_name: HashMap::default() }
    }
}

impl<Seq: Ord, Name: Eq + std::hash::Hash, Item> Registry<Seq, Name, Item> {
    fn set(&mut self, seq: Seq, item: Option<Arc<Item>>, name: fn(&Item) -> Name) {
        // A name that was freed may already belong to a newer item.
        if let Some(old) = self.by_seq.remove(&seq)
            && self.by_name.get(&name(&old)).is_some_and(|named| Arc::ptr_eq(named, &old))
        {
            self.by_name.remove(&name(&old));
        }
        if let Some(item) = item {
            self.by_name.insert(name(&item), item.clone());
            self.by_seq.insert(seq, item);
        }
    }
}
