//! The catalogue of event types. It is the platform's, and every space may read it.

use std::sync::Arc;

use surehook_core::{
    access::Permission,
    audit::AuditAction,
    event::EventName,
    event_type::{EventType, EventTypeFields},
    id::EventTypeSeq,
    invalid::{require, required},
    query::{Page, Paging},
};
use surehook_store::{Catalog, Transaction};

use super::newest_first;
use crate::{Caller, Engine, Error, Result};

fn find<'c>(catalog: &'c Catalog, name: &EventName) -> Result<&'c Arc<EventType>> {
    catalog.event_type(name).ok_or_else(|| Error::not_found("event type", name))
}

impl Engine {
    pub fn event_types(&self, caller: &Caller, paging: Paging) -> Result<Page<Arc<EventType>>> {
        caller.require(Permission::Read)?;
        Ok(newest_first(self.store.catalog().event_types(), |it| it.seq.0, paging).map(Arc::clone))
    }

    pub fn event_type(&self, caller: &Caller, name: &EventName) -> Result<Arc<EventType>> {
        caller.require(Permission::Read)?;
        find(&self.store.catalog(), name).cloned()
    }

    pub async fn create_event_type(
        &self,
        caller: &Caller,
        fields: EventTypeFields,
    ) -> Result<EventType> {
        caller.require(Permission::Administer)?;
        let name = required(fields.name.clone(), "name")?;
        let create = move |tx: &mut Transaction, caller: &Caller| {
            if tx.catalog.event_type(&name).is_some() {
                return Err(Error::Conflict(format!("name: the event type {name} exists already")));
            }
            require(
                tx.catalog.event_types().len() < 1000,
                "name",
                "would exceed the limit of 1000 event types",
            )?;
            let new = EventType::new(EventTypeSeq(tx.next_seq()), name, tx.now).with(fields)?;
            tx.save_event_type(new.seq, Some(&new))?;
            caller.did(tx, AuditAction::EventTypeCreated, None, &new.name).map(|()| new)
        };
        self.change(caller, create).await
    }

    pub async fn update_event_type(
        &self,
        caller: &Caller,
        name: EventName,
        fields: EventTypeFields,
    ) -> Result<EventType> {
        caller.require(Permission::Administer)?;
        let update = move |tx: &mut Transaction, caller: &Caller| {
            let new = EventType::clone(find(tx.catalog, &name)?).with(fields)?;
            tx.save_event_type(new.seq, Some(&new))?;
            caller.did(tx, AuditAction::EventTypeUpdated, None, &new.name).map(|()| new)
        };
        self.change(caller, update).await
    }

    pub async fn delete_event_type(&self, caller: &Caller, name: EventName) -> Result<()> {
        caller.require(Permission::Administer)?;
        let delete = move |tx: &mut Transaction, caller: &Caller| {
            let old = find(tx.catalog, &name)?;
            tx.save_event_type(old.seq, None)?;
            caller.did(tx, AuditAction::EventTypeDeleted, None, &old.name)
        };
        self.change(caller, delete).await
    }
}
