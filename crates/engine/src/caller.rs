//! Who is asking, and which spaces they see. Every use case starts here.

use std::sync::Arc;

use surehook_core::{
    access::{ApiKey, KeyHash, Permission},
    id::{SpaceId, SpaceSeq, WebhookId},
    invalid::Invalid,
    space::Space,
    webhook::Webhook,
};
use surehook_store::Catalog;

use crate::{Engine, Error, Result};

#[derive(Clone, Debug)]
pub struct Caller(Arc<ApiKey>);

impl Engine {
    pub fn authenticate(&self, key: &str) -> Result<Caller> {
        let found = self.store.catalog().key_by_hash(&KeyHash::of(key)).cloned();
        found.map(Caller).ok_or(Error::Unauthenticated)
    }
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        self.0.role.may(permission)
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        let action = match permission {
            _ if self.may(permission) => return Ok(()),
            Permission::Read => "read",
            Permission::Manage => "manage webhooks, see secrets or replay",
            Permission::Publish => "publish",
            Permission::Administer => "manage spaces or keys",
        };
        Err(Error::Forbidden(format!("a key with the role {} cannot {action}", self.0.role)))
    }

    pub(crate) fn sees(&self, space: SpaceSeq) -> bool {
        self.0.sees(space)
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
        let webhook = catalog.webhook_by_id(id).filter(|webhook| self.sees(webhook.space));
        webhook.ok_or_else(|| Error::not_found("webhook", id))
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
        asked.map_or(Ok(self.0.space), |id| Ok(Some(self.space(catalog, id)?.seq)))
    }

    /// The space that a write goes to. It is never guessed, since a wrong guess loses the event.
    pub(crate) fn destination(
        &self,
        catalog: &Catalog,
        asked: Option<&SpaceId>,
    ) -> Result<SpaceSeq> {
        match self.scope(catalog, asked)? {
            Some(space) => Ok(space),
            None if catalog.spaces().len() == 1 => {
                Ok(self.space(catalog, &SpaceId::default())?.seq)
            }
            None => {
                Err(Invalid::new("space", "is required once there is more than one space").into())
            }
        }
    }
}
