//! Brings the store in line with the settings, at each start.

use surehook_core::{
    access::{ApiKey, KeyHash, Role},
    fair_share::Owner,
    id::{KeyId, KeySeq, SpaceId, SpaceSeq},
    secret::Secret,
    space::Space,
    webhook::{Webhook, WebhookFields},
};
use surehook_store::{Catalog, Transaction};

use crate::{Engine, Result};

/// The name of the key that the setting provides.
const CONFIGURED_KEY: &str = "SUREHOOK_ADMIN_KEY";

impl Engine {
    /// Makes the built-in spaces, and has webhooks follow the profiles as they are now defined.
    pub async fn prepare(&self) -> Result<()> {
        let wants_mail = |catalog: &Catalog| {
            let of_webhooks = catalog.webhooks(None).map(|it| &it.alert_emails);
            catalog
                .spaces()
                .map(|it| &it.alert_emails)
                .chain(of_webhooks)
                .find_map(|it| self.warnings(it).pop())
        };
        if let Some(warning) = wants_mail(&self.store.catalog()) {
            tracing::warn!("{warning}");
        }
        let config = self.config.clone();
        let prepare = move |tx: &mut Transaction| {
            for id in
                SpaceId::built_in().into_iter().filter(|id| tx.catalog.space_by_id(id).is_none())
            {
                let space = Space::new(SpaceSeq(tx.next_seq()), id, tx.now);
                tx.save_space(&space)?;
            }
            for old in tx
                .catalog
                .webhooks(None)
                .filter(|it| it.followed_profile(&config.profiles).is_none())
            {
                let kind = |webhook: &Webhook| webhook.policy.signature.scheme().key_kind();
                let fields =
                    WebhookFields { profile: old.profile.parse().ok(), ..Default::default() };
                match Webhook::clone(old).with(fields, &config.profiles, tx.now) {
                    // A new key that nobody has been told of would fail every delivery.
                    Ok(new) if old.keys.converted(kind(&new)).is_some() => tx.save_webhook(&new)?,
                    _ => tracing::warn!(
                        webhook = %old.id,
                        profile = old.profile,
                        "the profile is gone or no longer fits, so the webhook keeps its policy"
                    ),
                }
            }
            Ok(())
        };
        self.store.change(Owner::Server, prepare).await
    }

    pub fn has_admin_key(&self) -> bool {
        self.store.catalog().keys().any(|key| key.role == Role::Admin)
    }

    pub async fn add_first_admin_key(&self, key: &Secret) -> Result<()> {
        let hash = KeyHash::of(key.expose());
        self.store
            .change(Owner::Server, move |tx| add_admin_key(tx, hash, "first admin key").map(drop))
            .await
    }

    /// Revokes the key that an earlier value of the setting provided. A key that has been revoked
    /// stays so, or its sign-ins and portal links would work again too.
    pub async fn set_configured_admin_key(&self, key: &Secret) -> Result<()> {
        let hash = KeyHash::of(key.expose());
        let replace = move |tx: &mut Transaction| {
            if tx.catalog.key_by_hash(&hash).is_none() && tx.was_revoked(&hash)? {
                tracing::warn!("{CONFIGURED_KEY} has been revoked, and is ignored; set a new key");
                return Ok(());
            }
            let is_configured =
                |key: &ApiKey| key.name.as_ref().is_some_and(|it| it.as_str() == CONFIGURED_KEY);
            for old in tx.catalog.keys().filter(|old| is_configured(old) && old.hash != hash) {
                tx.revoke_key(old.seq)?;
            }
            match tx.catalog.key_by_hash(&hash) {
                Some(_) => Ok(()),
                None => add_admin_key(tx, hash, CONFIGURED_KEY).map(drop),
            }
        };
        self.store.change(Owner::Server, replace).await
    }
}

pub(crate) fn add_admin_key(tx: &mut Transaction, hash: KeyHash, name: &str) -> Result<ApiKey> {
    let (seq, id, name) = (KeySeq(tx.next_seq()), KeyId::generate(tx.now), name.parse().ok());
    let key = ApiKey { seq, id, hash, role: Role::Admin, space: None, name, created_at: tx.now };
    tx.add_key(&key)?;
    Ok(key)
}
