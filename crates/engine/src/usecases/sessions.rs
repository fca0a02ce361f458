//! Portal links, and signing in to the dashboard.

use std::time::Duration;

use hashlink::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use surehook_core::{
    access::{KeyHash, Permission, Role, Session},
    audit::AuditAction,
    fair_share::Owner,
    id::SpaceId,
    invalid::require,
    secret::{Secret, random_token},
    text::Line,
    time::{Span, Timestamp},
};
use surehook_store::Transaction;
use utoipa::ToSchema;

use crate::{Caller, Engine, Error, Result, now};

const LINK_TIME: Duration = Duration::from_hours(1);
const LONGEST_LINK_TIME: Duration = Duration::from_hours(7 * 24);
const KEY_SESSION_TIME: Duration = Duration::from_hours(12);

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPortalLink {
    /// `manage` (the default) or `read`.
    pub role: Option<Role>,
    /// Who the audit trail should name.
    pub actor: Option<Line>,
    /// How long the link, and any sign-in through it, lasts. Defaults to 1h; at most 7d.
    pub expires_in: Option<Span>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PortalLink {
    pub url: Secret,
    pub expires_at: Timestamp,
}

/// Whose the recent sessions are, so that looking one up never queues behind wrong tokens.
pub(crate) struct SessionOwners(Mutex<LruCache<KeyHash, Owner>>);

impl Default for SessionOwners {
    fn default() -> Self {
        Self(LruCache::new(10_000).into())
    }
}

impl Engine {
    pub async fn create_portal_link(
        &self,
        caller: &Caller,
        id: SpaceId,
        new: NewPortalLink,
    ) -> Result<PortalLink> {
        let (role, lifetime) =
            (new.role.unwrap_or(Role::Manage), new.expires_in.map_or(LINK_TIME, Span::duration));
        require(matches!(role, Role::Manage | Role::Read), "role", "must be manage or read")?;
        require(
            !lifetime.is_zero() && lifetime <= LONGEST_LINK_TIME,
            "expires_in",
            "must be from 1ms to 7d",
        )?;
        let (token, expires_at) = (random_token(""), now() + lifetime);
        let url = self.link_to(&token);
        let create = move |tx: &mut Transaction, caller: &Caller| {
            let space = Some(caller.space(tx.catalog, &id)?.seq);
            caller.require(Permission::Manage)?;
            // Only the platform can vouch for a name.
            let actor =
                if caller.may(Permission::Administer) { new.actor } else { caller.name().cloned() };
            let actor = actor.or("portal".parse().ok());
            let link =
                Session { is_link: true, role, space, actor, ..caller.session_until(expires_at) };
            tx.add_session(&KeyHash::of(token.expose()), &link)?;
            caller.did(tx, AuditAction::PortalLinkCreated, space, id)
        };
        self.change(caller, create).await.map(|()| PortalLink { url, expires_at })
    }

    /// A link that signs in with all of the caller's rights, for a throwaway server.
    pub async fn create_own_link(&self, caller: &Caller) -> Result<Secret> {
        let link = Session { is_link: true, ..caller.session_until(now() + LONGEST_LINK_TIME) };
        Ok(self.link_to(&self.change(caller, move |tx, _| begin(tx, &link)).await?))
    }

    fn link_to(&self, token: &Secret) -> Secret {
        format!("{}login?token={}", self.config.public_url, token.expose()).into()
    }

    /// Ends every link to the space, and every sign-in that is confined to it.
    pub async fn revoke_portal_links(&self, caller: &Caller, id: SpaceId) -> Result<()> {
        let revoke = move |tx: &mut Transaction, caller: &Caller| {
            let space = caller.space(tx.catalog, &id)?.seq;
            caller.require(Permission::Manage)?;
            tx.end_sessions_in(space)?;
            caller.did(tx, AuditAction::PortalLinksRevoked, Some(space), id)
        };
        self.change(caller, revoke).await
    }

    /// Returns the token for the cookie, as does signing in with a link.
    pub async fn sign_in_with_key(&self, key: &str) -> Result<Secret> {
        let caller = self.authenticate(key).await?;
        caller.require(Permission::Read)?;
        self.change(&caller, |tx, caller| {
            begin(tx, &caller.session_until(tx.now + KEY_SESSION_TIME))
        })
        .await
    }

    pub async fn sign_in_with_link(&self, token: &str) -> Result<Secret> {
        let token = KeyHash::of(token);
        // Anyone can try a token, and a wrong one must cost the writer nothing.
        let owner = self.session(token).await?.space.into();
        let exchange = move |tx: &mut Transaction| {
            let link = tx
                .session(&token)?
                .filter(|it| it.is_link && tx.catalog.key_by_hash(&it.key).is_some());
            begin(tx, &Session { is_link: false, ..link.ok_or(Error::Unauthenticated)? })
        };
        self.store.change(owner, exchange).await
    }

    /// Who is signed in with this token, and the one space that they see, if it is one.
    pub async fn signed_in(&self, token: &str) -> Result<(Caller, Option<SpaceId>)> {
        self.store.refresh().await?;
        let session = self.session(KeyHash::of(token)).await?;
        if session.is_link {
            return Err(Error::Unauthenticated);
        }
        let catalog = self.store.catalog();
        let space = session.space.and_then(|seq| catalog.space_id(seq));
        Ok((Caller::of_session(session, &catalog).ok_or(Error::Unauthenticated)?, space))
    }

    async fn session(&self, token: KeyHash) -> Result<Session> {
        let owners = &self.session_owners.0;
        let owner = owners.lock().get(&token).copied().unwrap_or(Owner::Anonymous);
        let session = self.store.session(owner, token).await?.ok_or(Error::Unauthenticated)?;
        owners.lock().insert(token, session.space.into());
        Ok(session)
    }

    pub async fn sign_out(&self, caller: &Caller, token: &str) -> Result<()> {
        let token = KeyHash::of(token);
        self.change(caller, move |tx, _| Ok(tx.end_session(&token)?)).await
    }
}

fn begin(tx: &mut Transaction, session: &Session) -> Result<Secret> {
    let token = random_token("");
    tx.add_session(&KeyHash::of(token.expose()), session)?;
    Ok(token)
}
