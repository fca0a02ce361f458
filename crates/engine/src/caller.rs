//! Who is asking, and which spaces they see. Every use case starts here.

use std::sync::Arc;

use surehook_core::{
    access::{ApiKey, KeyHash, Permission, Role, Session},
    audit::{Actor, AuditAction, AuditEntry},
    fair_share::Owner,
    id::{SpaceId, SpaceSeq, WebhookId},
    invalid::Invalid,
    space::Space,
    text::Line,
    time::Timestamp,
    webhook::Webhook,
};
use surehook_store::{Catalog, Transaction};

use crate::{Engine, Error, Result};

#[derive(Clone, Debug)]
pub struct Caller {
    key: Arc<ApiKey>,
    /// The one space that the caller sees, or `None` for all.
    space: Option<SpaceSeq>,
}

impl Engine {
    /// Also brings this node up to date, so that the caller sees changes made through any other.
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        self.store.refresh().await?;
        self.known_caller(key).ok_or(Error::Unauthenticated)
    }

    /// Spares that round trip for a key that this node knows. A publish is checked again as it is
    /// stored, and metrics must work while the store is away.
    pub async fn authenticate_quickly(&self, key: &str) -> Result<Caller> {
        match self.known_caller(key) {
            Some(caller) => Ok(caller),
            None => self.authenticate(key).await,
        }
    }

    /// The same caller, seeing only `space` if one is named.
    pub fn confine(&self, caller: Caller, space: Option<&SpaceId>) -> Result<Caller> {
        Ok(Caller { space: caller.scope(&self.store.catalog(), space)?, ..caller })
    }

    /// Whose share a request uses: that of the space that it names, if the caller sees it.
    pub fn owner(&self, caller: &Caller, space: Option<&SpaceId>) -> Owner {
        caller.scope(&self.store.catalog(), space).map_or(caller.owner(), Owner::from)
    }

    /// Commits a change that the caller has asked for, within the caller's share of the writer.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Transaction, &Caller) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (owner, caller) = (caller.owner(), caller.clone());
        self.store.change(owner, move |tx| change(tx, &caller)).await
    }

    fn known_caller(&self, key: &str) -> Option<Caller> {
        self.store.catalog().key_by_hash(&KeyHash::of(key)).cloned().map(Caller::holding)
    }
}

impl Caller {
    pub(crate) fn holding(key: Arc<ApiKey>) -> Self {
        Self { space: key.space, key }
    }

    /// The rights of a session, if the key that it came from still stands.
    pub(crate) fn of_session(session: Session, catalog: &Catalog) -> Option<Self> {
        let Session { key, role, space, actor, .. } = session;
        let key = ApiKey { role, space, name: actor, ..ApiKey::clone(catalog.key_by_hash(&key)?) };
        Some(Self { key: key.into(), space })
    }

    pub(crate) fn session_until(&self, expires_at: Timestamp) -> Session {
        let (key, role, actor) = (self.key.hash, self.key.role, self.key.name.clone());
        Session { is_link: false, key, role, space: self.space, actor, expires_at }
    }

    pub fn role(&self) -> Role {
        self.key.role
    }

    pub fn name(&self) -> Option<&Line> {
        self.key.name.as_ref()
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.key.role.may(permission)
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        let action = match permission {
            _ if self.may(permission) => return Ok(()),
            Permission::Read => "read",
            Permission::Manage => "manage webhooks, see secrets or replay",
            Permission::Publish => "publish",
            Permission::Administer => "manage spaces or keys",
        };
        Err(Error::Forbidden(format!("a key with the role {} cannot {action}", self.key.role)))
    }

    pub fn is_confined(&self) -> bool {
        self.space.is_some()
    }

    /// Whether its key covers all spaces, even if this request names one.
    pub(crate) fn is_platform(&self) -> bool {
        self.key.space.is_none()
    }

    pub(crate) fn owner(&self) -> Owner {
        self.space.into()
    }

    /// Records what the caller did, in the same commit.
    pub(crate) fn did(
        &self,
        tx: &mut Transaction,
        action: AuditAction,
        space: Option<SpaceSeq>,
        target: impl ToString,
    ) -> Result<()> {
        let space = space.and_then(|seq| tx.catalog.space_id(seq));
        Ok(tx.add_audit_entry(&AuditEntry { space, ..self.entry(action, target, tx.now) })?)
    }

    pub(crate) fn entry(
        &self,
        action: AuditAction,
        target: impl ToString,
        created_at: Timestamp,
    ) -> AuditEntry {
        let actor = Actor { key: self.key.id, name: self.key.name.clone(), role: self.key.role };
        AuditEntry {
            created_at,
            actor,
            action,
            space: None,
            target: target.to_string(),
            changed: Vec::new(),
        }
    }

    pub(crate) fn is_revoked(&self, catalog: &Catalog) -> bool {
        catalog.key_by_hash(&self.key.hash).is_none()
    }

    pub(crate) fn sees(&self, space: SpaceSeq) -> bool {
        self.space.is_none_or(|own| own == space)
    }

    pub(crate) fn space<'c>(&self, catalog: &'c Catalog, id: &SpaceId) -> Result<&'c Arc<Space>> {
        let space = catalog.space_by_id(id).filter(|space| self.sees(space.seq));
        space.ok_or_else(|| Error::not_found("space", id))
    }

    pub(crate) fn webhook<'c>(
        &self,
        catalog: &'c Catalog,
        id: &WebhookId,
    ) -> Result<&'c Arc<Webhook>> {
        let hint = if self.space.is_none() { "; a uid needs its space too" } else { "" };
        let unknown = || Error::not_found("webhook", format_args!("{id}{hint}"));
        catalog.webhook_called(self.space, id).ok_or_else(unknown)
    }

    pub(crate) fn managed_webhook<'c>(
        &self,
        catalog: &'c Catalog,
        id: &WebhookId,
    ) -> Result<&'c Arc<Webhook>> {
        let webhook = self.webhook(catalog, id)?;
        self.require(Permission::Manage).map(|()| webhook)
    }

    /// The space that a list covers, or `None` for all.
    pub(crate) fn scope(
        &self,
        catalog: &Catalog,
        asked: Option<&SpaceId>,
    ) -> Result<Option<SpaceSeq>> {
        asked.map_or(Ok(self.space), |id| Ok(Some(self.space(catalog, id)?.seq)))
    }

    /// The space that a write goes to. It is never guessed, since a wrong guess loses the event.
    pub(crate) fn destination(
        &self,
        catalog: &Catalog,
        asked: Option<&SpaceId>,
    ) -> Result<SpaceSeq> {
        match self.scope(catalog, asked)? {
            Some(space) => Ok(space),
            None if !catalog.has_had_tenants() => Ok(self.space(catalog, &SpaceId::default())?.seq),
            None => Err(Invalid::new("space", "is required once a space has been created").into()),
        }
    }
}
