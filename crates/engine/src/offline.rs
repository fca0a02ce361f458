//! What someone who holds the store can do without a key.

use surehook_core::{access::KeyHash, audit::AuditAction, fair_share::Owner, secret::Secret};
use surehook_store::{Store, Transaction};

use crate::{Caller, Result, generate_api_key, start::add_admin_key};

/// The audit trail names the new key as its own maker.
pub async fn add_admin_key_offline(store: &Store) -> Result<Secret> {
    let secret = generate_api_key();
    let hash = KeyHash::of(secret.expose());
    let add = move |tx: &mut Transaction| {
        let key = add_admin_key(tx, hash, "made with surehook admin-key")?;
        let id = key.id;
        Caller::holding(key.into()).did(tx, AuditAction::KeyCreated, None, id)
    };
    store.change(Owner::Server, add).await.map(|()| secret)
}
