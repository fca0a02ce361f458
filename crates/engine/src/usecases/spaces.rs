//! Spaces: the platform's tenants.

use surehook_core::{
    access::Permission,
    id::{SpaceId, SpaceSeq},
    invalid::{Invalid, require},
    query::{Page, Paging},
    space::{Space, SpaceFields},
};
use surehook_store::Transaction;

use super::newest_first;
use crate::{Caller, Engine, Error, Result};

impl Engine {
    pub async fn create_space(&self, caller: &Caller, fields: SpaceFields) -> Result<Space> {
        caller.require(Permission::Administer)?;
        let id = fields.id.clone().ok_or_else(|| Invalid::new("id", "is required"))?;
        let create = move |tx: &mut Transaction| {
            if tx.catalog.space_by_id(&id).is_some() {
                return Err(Error::Conflict(format!("id: the space {id} exists already")));
            }
            let space = Space::new(SpaceSeq(tx.next_seq()), id, tx.now).with(fields);
            tx.save_space(&space)?;
            Ok(space)
        };
        self.store.change(create).await
    }

    pub fn spaces(&self, caller: &Caller, paging: Paging) -> Result<Page<Space>> {
        caller.require(Permission::Read)?;
        let catalog = self.store.catalog();
        let visible = catalog.spaces().filter(|space| caller.sees(space.seq));
        Ok(newest_first(visible, |space| space.seq.0, paging).map(|space| Space::clone(space)))
    }

    pub fn space(&self, caller: &Caller, id: &SpaceId) -> Result<Space> {
        caller.require(Permission::Read)?;
        Ok(Space::clone(caller.space(&self.store.catalog(), id)?))
    }

    pub async fn update_space(
        &self,
        caller: &Caller,
        id: SpaceId,
        fields: SpaceFields,
    ) -> Result<Space> {
        require(fields.id.as_ref().is_none_or(|given| *given == id), "id", "cannot be changed")?;
        let caller = caller.clone();
        let update = move |tx: &mut Transaction| {
            let space = Space::clone(caller.space(tx.catalog, &id)?).with(fields);
            caller.require(Permission::Administer)?;
            tx.save_space(&space)?;
            Ok(space)
        };
        self.store.change(update).await
    }
}
