//! Spaces: the platform's tenants.

use serde::Serialize;
use surehook_core::{
    access::Permission,
    audit::{AuditAction, AuditEntry},
    id::{SpaceId, SpaceSeq},
    invalid::{require, required},
    query::{Page, Paging},
    space::{Space, SpaceFields},
};
use surehook_store::Transaction;
use utoipa::ToSchema;

use super::{changed_fields, newest_first};
use crate::{Caller, Engine, Error, Result};

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = StoredSpace)]
pub struct SpaceView {
    #[serde(flatten)]
    pub space: Space,
    /// Settings that cannot take effect.
    pub warnings: Vec<&'static str>,
}

impl Engine {
    fn space_view(&self, space: &Space) -> SpaceView {
        SpaceView { warnings: self.warnings(&space.alert_emails), space: space.clone() }
    }

    pub async fn create_space(&self, caller: &Caller, fields: SpaceFields) -> Result<SpaceView> {
        caller.require(Permission::Administer)?;
        let id = required(fields.id.clone(), "id")?;
        let create = move |tx: &mut Transaction, caller: &Caller| {
            if tx.catalog.space_by_id(&id).is_some() {
                return Err(Error::Conflict(format!("id: the space {id} exists already")));
            }
            let entry = caller.entry(AuditAction::SpaceCreated, &id, tx.now);
            tx.add_audit_entry(&AuditEntry { space: Some(id.clone()), ..entry })?;
            let space = Space::new(SpaceSeq(tx.next_seq()), id, tx.now).with(fields);
            tx.save_space(&space)?;
            Ok(space)
        };
        Ok(self.space_view(&self.change(caller, create).await?))
    }

    pub fn spaces(&self, caller: &Caller, paging: Paging) -> Result<Page<SpaceView>> {
        caller.require(Permission::Read)?;
        let catalog = self.store.catalog();
        let visible = catalog.spaces().filter(|space| caller.sees(space.seq));
        Ok(newest_first(visible, |space| space.seq.0, paging).map(|space| self.space_view(space)))
    }

    pub fn space(&self, caller: &Caller, id: &SpaceId) -> Result<SpaceView> {
        caller.require(Permission::Read)?;
        Ok(self.space_view(caller.space(&self.store.catalog(), id)?))
    }

    pub async fn update_space(
        &self,
        caller: &Caller,
        id: SpaceId,
        fields: SpaceFields,
    ) -> Result<SpaceView> {
        require(fields.id.as_ref().is_none_or(|given| *given == id), "id", "cannot be changed")?;
        let update = move |tx: &mut Transaction, caller: &Caller| {
            let old = &**caller.space(tx.catalog, &id)?;
            caller.require(Permission::Administer)?;
            let (space, entry) =
                (old.clone().with(fields), caller.entry(AuditAction::SpaceUpdated, &id, tx.now));
            tx.add_audit_entry(&AuditEntry {
                space: Some(id),
                changed: changed_fields(old, &space),
                ..entry
            })?;
            tx.save_space(&space)?;
            Result::Ok(space)
        };
        Ok(self.space_view(&self.change(caller, update).await?))
    }

    /// Nothing of it can be read or sent from now on. Its rows are removed in the background.
    pub async fn delete_space(&self, caller: &Caller, id: SpaceId) -> Result<()> {
        let delete = move |tx: &mut Transaction, caller: &Caller| {
            let space = caller.space(tx.catalog, &id)?.seq;
            caller.require(Permission::Administer)?;
            if SpaceId::built_in().contains(&id) {
                return Err(Error::Conflict(format!(
                    "the space {id} is built in, and cannot be deleted"
                )));
            }
            tx.delete_space(space)?;
            caller.did(tx, AuditAction::SpaceDeleted, Some(space), id)
        };
        self.change(caller, delete).await
    }
}
