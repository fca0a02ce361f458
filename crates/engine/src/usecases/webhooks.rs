//! Webhooks: creating, reading, changing and deleting them.

use serde::Serialize;
use surehook_core::{
    access::Permission,
    audit::{AuditAction, AuditEntry},
    filter::Filter,
    headers::CustomHeaders,
    health::HealthState,
    id::{SpaceId, WebhookId, WebhookSeq},
    invalid::{Invalid, require},
    oauth::OAuth2,
    policy::{Policy, PolicyFields},
    query::{Page, Paging},
    secret::Secret,
    subscription::Subscription,
    target::Target,
    telegram::Telegram,
    text::{AlertEmails, Line, Metadata},
    time::Timestamp,
    tls::TlsSettings,
    webhook::{Webhook, WebhookFields, WebhookStatus},
};
use surehook_store::{Catalog, Transaction};
use utoipa::ToSchema;

use super::{InSpace, changed_fields, newest_first};
use crate::{Caller, Engine, Error, Result};

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Webhook)]
pub struct WebhookView {
    pub id: WebhookId,
    pub uid: Option<WebhookId>,
    pub space: SpaceId,
    pub name: Option<Line>,
    /// In lists and for `read` keys, its password, its query values and any secret in its path are
    /// masked.
    pub url: Option<Target>,
    /// Set where `url` is not.
    pub telegram: Option<Telegram>,
    pub events: Subscription,
    pub filter: Option<Filter>,
    pub oauth2: Option<OAuth2>,
    pub tls: Option<TlsSettings>,
    pub status: WebhookStatus,
    pub health: HealthState,
    pub health_since: Timestamp,
    /// In lists and for `read` keys, the values are masked.
    pub headers: CustomHeaders,
    pub alert_emails: AlertEmails,
    pub metadata: Metadata,
    pub profile: String,
    #[serde(skip)]
    pub overrides: Box<PolicyFields>,
    #[serde(flatten)]
    pub policy: Policy,
    /// Only in the reply to a request that set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// Settings that cannot take effect.
    pub warnings: Vec<&'static str>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl WebhookView {
    fn of(webhook: &Webhook, catalog: &Catalog) -> Self {
        let it = webhook.clone();
        Self {
            id: it.id,
            uid: it.uid,
            space: catalog.space_id(it.space).unwrap_or_default(),
            name: it.name,
            url: it.destination.url().filter(|_| !it.is_unreadable).cloned(),
            telegram: it.destination.telegram().map(Telegram::masked),
            filter: it.filter,
            oauth2: it.oauth2.map(|it| it.masked()),
            tls: it.tls.map(|it| it.masked()),
            events: it.events,
            status: it.status,
            health: it.health.state,
            health_since: it.health.since,
            headers: it.headers,
            alert_emails: it.alert_emails,
            metadata: it.metadata,
            profile: it.profile,
            overrides: it.overrides,
            policy: it.policy,
            secret: None,
            warnings: it.is_unreadable.then_some(Webhook::UNREADABLE).into_iter().collect(),
            public_key: it.keys.newest().key.public_key(),
            created_at: it.created_at,
            updated_at: it.updated_at,
        }
    }

    /// Of a masked view.
    fn hides_secrets(&self) -> bool {
        self.headers.iter().next().is_some() || self.url.as_ref().is_some_and(Target::is_masked)
    }

    fn masked(self) -> Self {
        Self { url: self.url.as_ref().map(Target::masked), headers: self.headers.masked(), ..self }
    }
}

fn secret_of(webhook: &Webhook) -> Option<Secret> {
    // Messages to a chat are not signed.
    webhook.destination.url().and(webhook.keys.newest().key.secret().cloned())
}

/// Within a space, each id and uid must lead to one webhook.
fn require_free_names(webhook: &Webhook, catalog: &Catalog) -> Result<()> {
    for (field, name) in [("id", Some(&webhook.id)), ("uid", webhook.uid.as_ref())] {
        let mut others = catalog.webhooks(Some(webhook.space)).filter(|it| it.seq != webhook.seq);
        if let Some(name) = name.filter(|name| others.any(|other| other.is_called(name))) {
            return Err(Error::Conflict(format!("{field}: the webhook {name} exists already")));
        }
    }
    Ok(())
}

/// Views never show these, so comparing views cannot find them.
fn changed_secrets(old: &Webhook, new: &Webhook) -> impl Iterator<Item = String> {
    let hidden = |it: &Webhook| {
        [
            ("telegram.bot_token", it.destination.telegram().map(|it| it.bot_token.clone())),
            ("oauth2.client_secret", it.oauth2.as_ref().map(|it| it.client_secret.clone())),
            ("tls.client_key", it.tls.as_ref().and_then(|it| it.client_key.clone())),
        ]
    };
    hidden(old)
        .into_iter()
        .zip(hidden(new))
        .filter(|(old, new)| old != new)
        .map(|(it, _)| it.0.into())
}

impl Engine {
    fn with_warnings(&self, mut view: WebhookView) -> WebhookView {
        view.warnings.extend(self.warnings(&view.alert_emails));
        view
    }

    /// What can be checked before the webhook is at hand, and so away from the writer.
    async fn check_fields(&self, caller: &Caller, fields: &WebhookFields) -> Result<()> {
        let token_url = fields.oauth2.as_ref().and_then(|it| it.as_ref()?.token_url.as_ref());
        for (url, field) in [(fields.url.as_ref(), "url"), (token_url, "oauth2.token_url")] {
            url.iter().try_for_each(|url| self.sender.guard().check_target(url, field))?;
        }
        match fields.filter.clone().flatten() {
            Some(filter) => {
                Ok(self.store.compute(caller.owner(), move || filter.check()).await??)
            }
            None => Ok(()),
        }
    }

    pub async fn create_webhook(
        &self,
        caller: &Caller,
        fields: WebhookFields,
    ) -> Result<WebhookView> {
        caller.require(Permission::Manage)?;
        // Ids are unique on the server, so choosing one could find or take another space's.
        if fields.id.is_some() && !caller.is_platform() {
            let detail = "id: only a key that covers all spaces may choose one; give a uid instead";
            return Err(Error::Forbidden(detail.into()));
        }
        self.check_fields(caller, &fields).await?;
        let config = self.config.clone();
        let create = move |tx: &mut Transaction, caller: &Caller| {
            let space = caller.destination(tx.catalog, fields.space.as_ref())?;
            let webhook = Webhook::create(
                WebhookSeq(tx.next_seq()),
                space,
                fields,
                &config.profiles,
                tx.now,
            )?;
            if tx.catalog.webhook_by_id(&webhook.id).is_some() {
                return Err(Error::Conflict(format!(
                    "id: the webhook {} exists already",
                    webhook.id
                )));
            }
            require_free_names(&webhook, tx.catalog)?;
            let limit = config.max_webhooks_per_space;
            if tx.catalog.webhooks(Some(space)).len() >= limit {
                return Err(
                    Invalid::new("space", format!("is at its limit of {limit} webhooks")).into()
                );
            }
            webhook.tls.as_deref().into_iter().try_for_each(surehook_sender::check_tls)?;
            tx.save_webhook(&webhook)?;
            caller.did(tx, AuditAction::WebhookCreated, Some(space), &webhook.id)?;
            Ok(WebhookView { secret: secret_of(&webhook), ..WebhookView::of(&webhook, tx.catalog) })
        };
        Ok(self.with_warnings(self.change(caller, create).await?))
    }

    pub fn webhooks(
        &self,
        caller: &Caller,
        query: InSpace,
        paging: Paging,
    ) -> Result<Page<WebhookView>> {
        caller.require(Permission::Read)?;
        let catalog = self.store.catalog();
        let webhooks = catalog.webhooks(caller.scope(&catalog, query.space.as_ref())?);
        Ok(newest_first(webhooks, |it| it.seq.0, paging)
            .map(|it| self.with_warnings(WebhookView::of(it, &catalog).masked())))
    }

    /// For those who manage it, with any secrets in its URL and headers, whose reading is audited.
    pub async fn webhook(&self, caller: &Caller, id: WebhookId) -> Result<WebhookView> {
        let masked = self.masked_webhook(caller, &id)?;
        if !masked.hides_secrets() || !caller.may(Permission::Manage) {
            return Ok(masked);
        }
        let read =
            |tx: &mut Transaction, webhook: &Webhook| Ok(WebhookView::of(webhook, tx.catalog));
        Ok(self
            .with_warnings(self.change_webhook(caller, id, AuditAction::SecretRead, read).await?))
    }

    pub fn masked_webhook(&self, caller: &Caller, id: &WebhookId) -> Result<WebhookView> {
        caller.require(Permission::Read)?;
        let catalog = self.store.catalog();
        Ok(self.with_warnings(WebhookView::of(caller.webhook(&catalog, id)?, &catalog).masked()))
    }

    pub async fn update_webhook(
        &self,
        caller: &Caller,
        id: WebhookId,
        fields: WebhookFields,
    ) -> Result<WebhookView> {
        let before = caller.managed_webhook(&self.store.catalog(), &id)?.clone();
        self.check_fields(caller, &fields).await?;
        if fields.status.is_some_and(|status| status != WebhookStatus::Disabled) {
            self.store.finish_closing(&before).await?;
        }
        let config = self.config.clone();
        let update = move |tx: &mut Transaction, caller: &Caller| {
            let old = &**caller.managed_webhook(tx.catalog, &id)?;
            let before = WebhookView::of(old, tx.catalog);
            require(
                fields.space.as_ref().is_none_or(|it| *it == before.space),
                "space",
                "cannot be changed",
            )?;
            let webhook = old.clone().with(fields, &config.profiles, tx.now)?;
            if webhook.has_same_settings(old) {
                if before.clone().masked().hides_secrets() {
                    caller.did(tx, AuditAction::SecretRead, Some(old.space), &old.id)?;
                }
                return Ok(before);
            }
            require_free_names(&webhook, tx.catalog)?;
            webhook.tls.as_deref().into_iter().try_for_each(surehook_sender::check_tls)?;
            tx.save_webhook(&webhook)?;
            let secret = secret_of(&webhook).filter(|new| Some(new) != secret_of(old).as_ref());
            let after = WebhookView { secret, ..WebhookView::of(&webhook, tx.catalog) };
            let entry = caller.entry(AuditAction::WebhookUpdated, &old.id, tx.now);
            tx.add_audit_entry(&AuditEntry {
                changed: changed_fields(&before, &after)
                    .into_iter()
                    .chain(changed_secrets(old, &webhook))
                    .collect(),
                space: Some(before.space),
                ..entry
            })?;
            Result::Ok(after)
        };
        Ok(self.with_warnings(self.change(caller, update).await?))
    }

    pub async fn delete_webhook(&self, caller: &Caller, id: WebhookId) -> Result<()> {
        let delete = |tx: &mut Transaction, webhook: &Webhook| Ok(tx.delete_webhook(webhook.seq)?);
        self.change_webhook(caller, id, AuditAction::WebhookDeleted, delete).await
    }

    /// Runs `change` on the webhook as it stands inside the transaction, if the caller may.
    pub(super) async fn change_webhook<T: Send + 'static>(
        &self,
        caller: &Caller,
        id: WebhookId,
        action: AuditAction,
        change: impl FnOnce(&mut Transaction, &Webhook) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let checked = move |tx: &mut Transaction, caller: &Caller| {
            let webhook = caller.managed_webhook(tx.catalog, &id)?;
            caller.did(tx, action, Some(webhook.space), &webhook.id)?;
            change(tx, webhook)
        };
        self.change(caller, checked).await
    }
}
