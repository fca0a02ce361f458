//! API keys.

use serde::{Deserialize, Serialize};
use surehook_core::{
    access::{ApiKey, KeyHash, Permission, Role},
    audit::AuditAction,
    id::{KeyId, KeySeq, SpaceId},
    invalid::require,
    query::{Page, Paging},
    secret::{Secret, random_token},
    text::Line,
    time::Timestamp,
};
use surehook_store::{Catalog, Transaction};
use utoipa::ToSchema;

use super::{InSpace, newest_first};
use crate::{Caller, Engine, Error, Result};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub role: Role,
    /// Confines the key to one space. Required for `manage`, and not allowed for `admin`.
    pub space: Option<SpaceId>,
    pub name: Option<Line>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Key)]
pub struct KeyView {
    pub id: KeyId,
    pub role: Role,
    pub space: Option<SpaceId>,
    pub name: Option<Line>,
    pub created_at: Timestamp,
    /// Shown once, in the reply to create.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Secret>,
}

impl KeyView {
    fn of(key: &ApiKey, catalog: &Catalog) -> Self {
        let space = key.space.and_then(|seq| catalog.space_id(seq));
        Self {
            id: key.id,
            role: key.role,
            space,
            name: key.name.clone(),
            created_at: key.created_at,
            key: None,
        }
    }
}

pub fn generate_api_key() -> Secret {
    random_token("shk_")
}

fn find(catalog: &Catalog, id: KeyId) -> Result<&ApiKey> {
    catalog
        .keys()
        .map(|key| &**key)
        .find(|key| key.id == id)
        .ok_or_else(|| Error::not_found("key", id))
}

impl Engine {
    pub async fn create_key(&self, caller: &Caller, new: NewKey) -> Result<KeyView> {
        caller.require(Permission::Administer)?;
        let NewKey { role, space, name } = new;
        require(
            role != Role::Admin || space.is_none(),
            "space",
            "cannot confine an admin key; use the role manage",
        )?;
        require(
            role != Role::Manage || space.is_some(),
            "space",
            "is required for the role manage",
        )?;
        let secret = generate_api_key();
        let create = move |tx: &mut Transaction, caller: &Caller| {
            let key = ApiKey {
                seq: KeySeq(tx.next_seq()),
                id: KeyId::generate(tx.now),
                hash: KeyHash::of(secret.expose()),
                space: caller.scope(tx.catalog, space.as_ref())?,
                created_at: tx.now,
                role,
                name,
            };
            tx.add_key(&key)?;
            caller.did(tx, AuditAction::KeyCreated, key.space, key.id)?;
            Ok(KeyView { key: Some(secret), ..KeyView::of(&key, tx.catalog) })
        };
        self.change(caller, create).await
    }

    pub fn keys(&self, caller: &Caller, query: InSpace, paging: Paging) -> Result<Page<KeyView>> {
        caller.require(Permission::Administer)?;
        let catalog = self.store.catalog();
        let space = caller.scope(&catalog, query.space.as_ref())?;
        let keys = catalog.keys().filter(|key| space.is_none() || key.space == space);
        Ok(newest_first(keys, |key| key.seq.0, paging).map(|key| KeyView::of(key, &catalog)))
    }

    pub fn key(&self, caller: &Caller, id: KeyId) -> Result<KeyView> {
        caller.require(Permission::Administer)?;
        let catalog = self.store.catalog();
        Ok(KeyView::of(find(&catalog, id)?, &catalog))
    }

    pub async fn revoke_key(&self, caller: &Caller, id: KeyId) -> Result<()> {
        caller.require(Permission::Administer)?;
        let revoke = move |tx: &mut Transaction, caller: &Caller| {
            let key = find(tx.catalog, id)?;
            if !tx.catalog.keys().any(|other| other.role == Role::Admin && other.id != id) {
                return Err(Error::Conflict(
                    "this is the last admin key; create another first".into(),
                ));
            }
            tx.revoke_key(key.seq)?;
            caller.did(tx, AuditAction::KeyRevoked, key.space, id)
        };
        self.change(caller, revoke).await
    }
}
