//! A receiver in a space.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    destination::Destination,
    filter::Filter,
    headers::CustomHeaders,
    health::{Health, HealthState},
    id::{SpaceId, SpaceSeq, WebhookId, WebhookSeq},
    invalid::{Invalid, require},
    oauth::{OAuth2, OAuth2Fields},
    policy::{Policy, PolicyFields, with_policy_fields},
    profile::Profiles,
    secret::Secret,
    signature::{Keyring, SigningKey},
    subscription::Subscription,
    target::Target,
    telegram::TelegramFields,
    text::{AlertEmails, Line, Metadata, nullable},
    time::Timestamp,
    tls::{TlsFields, TlsSettings},
};

words! {
    pub enum WebhookStatus {
        Active = "active",
        /// Deliveries are created, and wait.
        Paused = "paused",
        /// No deliveries are created, and open ones end.
        Disabled = "disabled",
    }
}

words! {
    /// Why an event got no delivery at a webhook.
    pub enum Skip {
        NotSubscribed = "not_subscribed",
        /// The publisher's `webhooks` left it out.
        NotChosen = "not_chosen",
        Filtered = "filtered",
        Disabled = "disabled",
        CreatedLater = "created_later",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Webhook {
    #[serde(skip)]
    pub seq: WebhookSeq,
    #[serde(skip)]
    pub space: SpaceSeq,
    #[serde(skip)]
    pub health: Health,
    /// A bulk job is putting old events back in their objects' order, and sending waits for it.
    #[serde(skip)]
    pub is_held_for_order: bool,
    /// This only stands in for a webhook whose stored settings cannot be read.
    #[serde(skip)]
    pub is_unreadable: bool,
    pub id: WebhookId,
    pub uid: Option<WebhookId>,
    pub name: Option<Line>,
    pub destination: Destination,
    pub events: Subscription,
    pub filter: Option<Filter>,
    pub oauth2: Option<Arc<OAuth2>>,
    pub tls: Option<Arc<TlsSettings>>,
    pub status: WebhookStatus,
    pub headers: CustomHeaders,
    pub alert_emails: AlertEmails,
    pub metadata: Metadata,
    pub profile: String,
    pub overrides: Box<PolicyFields>,
    /// The profile with the overrides. It is stored, so that sending never depends on a settings
    /// file.
    pub policy: Policy,
    pub keys: Keyring,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

with_policy_fields! {
    /// What a caller may set on a webhook. A patch leaves out what stays, and `null` returns a
    /// policy field to the profile's value.
    #[derive(Debug, Default, Deserialize, ToSchema)]
    pub struct WebhookFields {
        /// An id that is unique on the server. On create only, with a key that covers all spaces.
        pub id: Option<WebhookId>,
        /// Your own id for it, unique in its space. It works in place of the id once the space
        /// is known.
        #[serde(deserialize_with = "nullable")]
        pub uid: Option<Option<WebhookId>>,
        /// On create only.
        pub space: Option<SpaceId>,
        /// Required on create, unless `telegram` is given.
        pub url: Option<Target>,
        /// A chat to post to, in place of `url`.
        pub telegram: Option<TelegramFields>,
        #[serde(deserialize_with = "nullable")]
        pub name: Option<Option<Line>>,
        /// Event names, families such as `payment.*`, or `*`. Defaults to all.
        pub events: Option<Subscription>,
        /// A CEL expression. Events for which it is false are not delivered.
        #[serde(deserialize_with = "nullable")]
        pub filter: Option<Option<Filter>>,
        /// Fetches a bearer token for the receiver.
        #[serde(deserialize_with = "nullable")]
        pub oauth2: Option<Option<OAuth2Fields>>,
        /// A client certificate, a private authority, or both.
        #[serde(deserialize_with = "nullable")]
        pub tls: Option<Option<TlsFields>>,
        pub status: Option<WebhookStatus>,
        #[serde(deserialize_with = "nullable")]
        pub headers: Option<Option<CustomHeaders>>,
        #[serde(deserialize_with = "nullable")]
        pub alert_emails: Option<Option<AlertEmails>>,
        #[serde(deserialize_with = "nullable")]
        pub metadata: Option<Option<Metadata>>,
        /// For an HMAC signature. One is generated if none is given.
        pub secret: Option<Secret>,
        /// For an Ed25519 or ECDSA signature. One is generated if none is given.
        pub private_key: Option<Secret>,
        pub profile: Option<Line>,
    }
}

impl Webhook {
    pub const UNREADABLE: &str = "the webhook's stored settings cannot be read; give it its url, \
                                  events and other settings again, and then recover it";

    /// A stand-in that sends nothing, and keeps every event of its space until it is repaired.
    pub fn unreadable(
        seq: WebhookSeq,
        space: SpaceSeq,
        id: WebhookId,
        uid: Option<WebhookId>,
    ) -> Self {
        let fields = WebhookFields {
            id: Some(id),
            uid: Some(uid),
            url: "https://unreadable.invalid/".parse().ok(),
            status: Some(WebhookStatus::Paused),
            ..WebhookFields::default()
        };
        let stand_in = Profiles::new(&Default::default(), "standard")
            .and_then(|profiles| Self::create(seq, space, fields, &profiles, Timestamp(0)));
        Self { is_unreadable: true, ..stand_in.expect("the defaults are valid") }
    }

    pub fn create(
        seq: WebhookSeq,
        space: SpaceSeq,
        mut fields: WebhookFields,
        profiles: &Profiles,
        now: Timestamp,
    ) -> Result<Self, Invalid> {
        let (profile, policy) = profiles.get(None)?;
        let defaults = Self {
            seq,
            space,
            id: fields.id.clone().unwrap_or_else(|| WebhookId::generate(now)),
            health: Health::new(now),
            is_held_for_order: false,
            is_unreadable: false,
            uid: None,
            name: None,
            destination: Destination::new(fields.url.take(), fields.telegram.take(), None)?,
            filter: None,
            oauth2: None,
            tls: None,
            events: Subscription::default(),
            status: WebhookStatus::Active,
            headers: CustomHeaders::default(),
            alert_emails: AlertEmails::default(),
            metadata: Metadata::default(),
            profile: profile.clone(),
            overrides: Box::default(),
            policy: policy.clone(),
            keys: Keyring::new(SigningKey::generate(policy.signature.scheme().key_kind())),
            created_at: now,
            updated_at: now,
        };
        defaults.with(fields, profiles, now)
    }

    pub fn with(
        self,
        fields: WebhookFields,
        profiles: &Profiles,
        now: Timestamp,
    ) -> Result<Self, Invalid> {
        require(fields.id.as_ref().is_none_or(|id| *id == self.id), "id", "cannot be changed")?;
        if self.is_unreadable {
            let is_given = fields.url.is_some() || fields.telegram.is_some();
            require(is_given, "url", Self::UNREADABLE)?;
            require(fields.events.is_some(), "events", Self::UNREADABLE)?;
            let fields =
                WebhookFields { id: Some(self.id), uid: fields.uid.or(Some(self.uid)), ..fields };
            let repaired = Self::create(self.seq, self.space, fields, profiles, now)?;
            return Ok(Self { health: self.health, ..repaired });
        }
        let (profile, defaults) = match &fields.profile {
            Some(name) => profiles.get(Some(name.as_str()))?,
            None => (&self.profile, self.followed_profile(profiles).unwrap_or(&self.policy)),
        };
        let overrides = fields.laid_over(&self.overrides);
        let policy = defaults.with(&overrides)?;

        let kind = policy.signature.scheme().key_kind();
        let brought = SigningKey::brought(kind, fields.secret, fields.private_key)?;
        let kept = self.keys.converted(kind);
        let keys = match (brought, kept) {
            // Giving the present key again must not end the overlap of a rotation.
            (Some(key), Some(kept)) if kept.newest().key.is_same(&key) => kept,
            (Some(key), _) => Keyring::new(key),
            (None, kept) => kept.unwrap_or_else(|| Keyring::new(SigningKey::generate(kind))),
        };

        let destination = Destination::new(fields.url, fields.telegram, Some(self.destination))?;
        let oauth2 = patched(self.oauth2, fields.oauth2, "oauth2", OAuth2::new)?;
        let tls = patched(self.tls, fields.tls, "tls", |fields, old| {
            old.cloned().unwrap_or_default().with(fields)
        })?;
        let headers = match fields.headers {
            Some(headers) => (headers.unwrap_or_default().unmasked_from(&self.headers))
                .map_err(|reason| Invalid::new("headers", reason))?,
            None => self.headers,
        };

        let status = fields.status.unwrap_or(self.status);
        let mut webhook = Self {
            uid: fields.uid.unwrap_or(self.uid),
            name: fields.name.unwrap_or(self.name),
            events: fields.events.unwrap_or(self.events),
            alert_emails: fields.alert_emails.map_or(self.alert_emails, Option::unwrap_or_default),
            metadata: fields.metadata.map_or(self.metadata, Option::unwrap_or_default),
            profile: profile.clone(),
            overrides: overrides.into(),
            updated_at: now,
            filter: fields.filter.unwrap_or(self.filter),
            tls: tls.filter(|it| **it != TlsSettings::default()),
            destination,
            oauth2,
            headers,
            policy,
            keys,
            ..self
        };
        if !webhook.policy.probe_when_down && webhook.health.state == HealthState::Down {
            webhook.health.change_to(HealthState::Failing, now);
        }
        webhook.check().map(|()| webhook.with_status(status, now))
    }

    /// Its id, and its uid if that is another.
    pub fn names(&self) -> impl Iterator<Item = &WebhookId> {
        [&self.id].into_iter().chain(self.uid.as_ref().filter(|uid| **uid != self.id))
    }

    pub fn is_called(&self, name: &WebhookId) -> bool {
        self.names().any(|it| it == name)
    }

    /// Whether the two would be stored alike, but for the time of the last change.
    pub fn has_same_settings(&self, other: &Self) -> bool {
        let stored = |it: &Self| serde_json::to_vec(it).ok();
        stored(self) == stored(&Self { updated_at: self.updated_at, ..other.clone() })
    }

    pub fn is_enabled(&self) -> bool {
        self.status != WebhookStatus::Disabled
    }

    pub fn with_status(mut self, status: WebhookStatus, now: Timestamp) -> Self {
        match (!self.is_enabled(), status == WebhookStatus::Disabled) {
            (false, true) => self.health.note_disabling(now, now),
            (true, false) => self.health = self.health.reactivated(now),
            _ => {}
        }
        Self { status, updated_at: now, ..self }
    }

    /// The profile's defaults, unless the settings have since dropped or changed them.
    pub fn followed_profile<'p>(&self, profiles: &'p Profiles) -> Option<&'p Policy> {
        let (_, defaults) = profiles.get(Some(&self.profile)).ok()?;
        (defaults.with(&self.overrides).as_ref() == Ok(&self.policy)).then_some(defaults)
    }

    fn check(&self) -> Result<(), Invalid> {
        let Some(url) = self.destination.url() else {
            let extras = [
                ("headers", self.headers.iter().next().is_some()),
                ("oauth2", self.oauth2.is_some()),
                ("tls", self.tls.is_some()),
            ];
            return extras.iter().try_for_each(|(field, is_set)| {
                require(!is_set, field, "does not apply to Telegram; set it to null")
            });
        };
        require(self.tls.is_none() || url.is_tls(), "tls", "needs an https URL")?;
        let scheme = self.policy.signature.scheme();
        if let Some((name, _)) = self.headers.iter().find(|(name, _)| scheme.sets_header(name)) {
            return Err(Invalid::new("headers", format!("{name} is set by the signature")));
        }
        let has_authorization =
            self.headers.get("authorization").is_some() || scheme.sets_header("authorization");
        require(
            !has_authorization || url.credentials().is_none(),
            "headers",
            "Authorization would clash with the user and password in the URL; keep one of them",
        )?;
        require(
            self.oauth2.is_none() || !has_authorization && url.credentials().is_none(),
            "oauth2",
            "would clash with another Authorization, from the headers or the URL; keep one of them",
        )
    }

    /// Each in each form in which a receiver might echo it.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        // The last word of a value such as `Bearer abc` may be echoed alone.
        let headers = self.headers.iter().flat_map(|(_, value)| {
            [value.as_str(), value.as_str().rsplit(' ').next().unwrap_or_default()]
        });
        let keys = self.keys.all().filter_map(|key| Some(key.secret()?.expose()));
        let bot_token = self.destination.telegram().map(|chat| chat.bot_token.expose());
        (self.destination.url().into_iter().flat_map(Target::secrets))
            .chain(self.oauth2.iter().flat_map(|it| it.secrets()))
            .chain(headers.chain(keys).chain(bot_token).map(String::from))
    }
}

/// A group of settings after a patch, which may leave it, remove it, or change some of its fields.
fn patched<T, F>(
    old: Option<Arc<T>>,
    patch: Option<Option<F>>,
    name: &str,
    apply: impl FnOnce(F, Option<&T>) -> Result<T, Invalid>,
) -> Result<Option<Arc<T>>, Invalid> {
    let Some(patch) = patch else { return Ok(old) };
    let new = patch.map(|fields| apply(fields, old.as_deref()).map(Arc::new));
    new.transpose().map_err(|fault| fault.within(name))
}
