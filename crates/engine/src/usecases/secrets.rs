//! Showing and rotating a webhook's signing keys.

use serde::Serialize;
use surehook_core::{
    audit::AuditAction,
    id::WebhookId,
    secret::Secret,
    signature::{Keyring, Rotation, TimedKey},
    time::Timestamp,
    webhook::Webhook,
};
use surehook_store::Transaction;
use utoipa::ToSchema;

use super::require_readable;
use crate::{Caller, Engine, Result};

/// What a receiver verifies with: a `secret` or a `public_key`.
#[derive(Debug, Serialize, ToSchema)]
pub struct VerificationKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// When it starts to sign, if a later time was asked for.
    pub active_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WebhookSecret {
    #[serde(flatten)]
    pub newest: VerificationKey,
    /// Older keys that still sign.
    pub previous: Vec<VerificationKey>,
}

impl WebhookSecret {
    fn of(keys: &Keyring, now: Timestamp) -> Self {
        let show = |TimedKey { key, active_at, expires_at }: &TimedKey| VerificationKey {
            secret: key.secret().cloned(),
            public_key: key.public_key(),
            active_at: *active_at,
            expires_at: *expires_at,
        };
        Self { newest: show(keys.newest()), previous: keys.outgoing(now).map(show).collect() }
    }
}

impl Engine {
    pub async fn webhook_secret(&self, caller: &Caller, id: WebhookId) -> Result<WebhookSecret> {
        let read = |tx: &mut Transaction, webhook: &Webhook| {
            require_readable(webhook).map(|()| WebhookSecret::of(&webhook.keys, tx.now))
        };
        self.change_webhook(caller, id, AuditAction::SecretRead, read).await
    }

    pub async fn rotate_secret(
        &self,
        caller: &Caller,
        id: WebhookId,
        rotation: Rotation,
    ) -> Result<WebhookSecret> {
        let rotate = |tx: &mut Transaction, old: &Webhook| {
            require_readable(old)?;
            let keys = old.keys.rotated(old.policy.signature.scheme(), rotation, tx.now)?;
            let webhook = Webhook { keys, updated_at: tx.now, ..old.clone() };
            tx.save_webhook(&webhook)?;
            Ok(WebhookSecret::of(&webhook.keys, tx.now))
        };
        self.change_webhook(caller, id, AuditAction::SecretRotated, rotate).await
    }
}
