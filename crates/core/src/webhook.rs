//! A receiver in a space.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    event::EventName,
    headers::CustomHeaders,
    health::{Health, HealthState},
    id::{SpaceId, SpaceSeq, WebhookId, WebhookSeq},
    invalid::{Invalid, require},
    policy::{Policy, PolicyFields, with_policy_fields},
    profile::Profiles,
    secret::{MASK, Secret},
    signature::{Keyring, SigningKey},
    subscription::Subscription,
    target::Target,
    text::{AlertEmails, Line, Metadata, nullable},
    time::Timestamp,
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
    pub id: WebhookId,
    pub name: Option<Line>,
    pub url: Target,
    pub events: Subscription,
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
        /// Your own id, on create only. A repeat is refused, so an import can be run again.
        pub id: Option<WebhookId>,
        /// On create only.
        pub space: Option<SpaceId>,
        /// Required on create.
        pub url: Option<Target>,
        #[serde(deserialize_with = "nullable")]
        pub name: Option<Option<Line>>,
        /// Event names, families such as `payment.*`, or `*`. Defaults to all.
        pub events: Option<Subscription>,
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
    pub fn create(
        seq: WebhookSeq,
        space: SpaceSeq,
        fields: WebhookFields,
        profiles: &Profiles,
        now: Timestamp,
    ) -> Result<Self, Invalid> {
        let (profile, policy) = profiles.get(None)?;
        let defaults = Self {
            seq,
            space,
            id: fields.id.clone().unwrap_or_else(|| WebhookId::generate(now)),
            health: Health::new(now),
            name: None,
            url: fields.url.clone().ok_or_else(|| Invalid::new("url", "is required"))?,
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
        let (profile, defaults) = match &fields.profile {
            Some(name) => profiles.get(Some(name.as_str()))?,
            None => (&self.profile, self.followed_profile(profiles).unwrap_or(&self.policy)),
        };
        let overrides = fields.laid_over(&self.overrides);
        let policy = defaults.with(&overrides)?;

        let kind = policy.signature.scheme().key_kind();
        let keys = (SigningKey::brought(kind, fields.secret, fields.private_key)?
            .map(Keyring::new))
        .or_else(|| self.keys.converted(kind))
        .unwrap_or_else(|| Keyring::new(SigningKey::generate(kind)));

        // What was read from a list is masked, and may be sent back as it was.
        let url = fields.url.map(|url| url.unmasked_from(&self.url)).unwrap_or(self.url);
        let headers = match fields.headers {
            Some(headers) => (headers.unwrap_or_default().unmasked_from(&self.headers))
                .map_err(|reason| Invalid::new("headers", reason))?,
            None => self.headers,
        };

        let status = fields.status.unwrap_or(self.status);
        let mut webhook = Self {
            name: fields.name.unwrap_or(self.name),
            events: fields.events.unwrap_or(self.events),
            alert_emails: fields.alert_emails.map_or(self.alert_emails, Option::unwrap_or_default),
            metadata: fields.metadata.map_or(self.metadata, Option::unwrap_or_default),
            profile: profile.clone(),
            overrides: overrides.into(),
            updated_at: now,
            url,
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

    pub fn with_status(mut self, status: WebhookStatus, now: Timestamp) -> Self {
        match (self.status == WebhookStatus::Disabled, status == WebhookStatus::Disabled) {
            // This ends its open deliveries, the oldest of which may be a whole window old.
            (false, true) => {
                let oldest = now - self.policy.retry_window.duration();
                self.health.note_incident(oldest.max(self.created_at), now);
            }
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
        self.url.to_string().parse::<Target>().map_err(|reason| Invalid::new("url", reason))?;
        require(
            !self.url.is_masked(),
            "url",
            "holds the mask *** in place of a password or query value; give the whole URL",
        )?;
        let scheme = self.policy.signature.scheme();
        if let Some((name, _)) = self.headers.iter().find(|(name, _)| scheme.sets_header(name)) {
            return Err(Invalid::new("headers", format!("{name} is set by the signature")));
        }
        let has_authorization =
            self.headers.get("authorization").is_some() || scheme.sets_header("authorization");
        require(
            !has_authorization || self.url.credentials().is_none(),
            "headers",
            "Authorization would clash with the user and password in the URL; keep one of them",
        )
    }

    /// Why an event gets no delivery here, if it gets none. `chosen` are the only webhooks that
    /// its publisher wants it sent to.
    pub fn skips(&self, name: &EventName, chosen: Option<&[WebhookId]>) -> Option<Skip> {
        if !self.events.matches(name) {
            Some(Skip::NotSubscribed)
        } else if chosen.is_some_and(|ids| !ids.contains(&self.id)) {
            Some(Skip::NotChosen)
        } else {
            (self.status == WebhookStatus::Disabled).then_some(Skip::Disabled)
        }
    }

    /// Masks this webhook's secrets in text from its receiver, which may echo the request. Short
    /// values are left, since masking `1` or `true` would garble the text and protect nothing.
    pub fn redact(&self, text: &str) -> String {
        const SHORT: usize = 8;
        if text.len() < SHORT {
            return text.into();
        }
        // The last word of a value such as `Bearer abc` may be echoed alone.
        let headers = self.headers.iter().flat_map(|(_, value)| {
            [value.as_str(), value.as_str().rsplit(' ').next().unwrap_or_default()]
        });
        let keys = self.keys.all().filter_map(|key| Some(key.secret()?.expose()));
        let secrets = self.url.secrets().chain(headers.chain(keys).map(String::from));
        secrets.filter(|secret| secret.len() >= SHORT).fold(text.to_owned(), |text, secret| {
            let text = text.replace(&secret, MASK);
            // An excerpt may end in the middle of one.
            let mut starts = (SHORT..secret.len()).rev().filter_map(|end| secret.get(..end));
            match starts.find_map(|start| text.strip_suffix(start)) {
                Some(before) => [before, MASK].concat(),
                None => text,
            }
        })
    }
}
