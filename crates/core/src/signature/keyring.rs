//! A webhook's keys over time.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{KeyKind, Scheme, SigningKey};
use crate::{
    invalid::{Invalid, require},
    secret::Secret,
    time::{Span, Timestamp},
};

#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The new secret. One is generated if none is given.
    pub secret: Option<Secret>,
    pub private_key: Option<Secret>,
    /// How long the old key goes on signing too, where the scheme carries several signatures.
    /// Defaults to 24h there.
    pub overlap: Option<Span>,
    /// When the new key starts to sign. Defaults to now.
    pub active_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedKey {
    pub key: SigningKey,
    pub active_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl TimedKey {
    fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    fn is_live(&self, now: Timestamp) -> bool {
        self.active_at.is_none_or(|start| start <= now) && !self.has_expired(now)
    }
}

/// Keys, newest first. At any time at least one of them is live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Keyring(Vec<TimedKey>);

impl Keyring {
    pub fn new(key: SigningKey) -> Self {
        Self(vec![TimedKey { key, active_at: None, expires_at: None }])
    }

    pub fn newest(&self) -> &TimedKey {
        &self.0[0]
    }

    /// The older keys that still sign, until they expire.
    pub fn outgoing(&self, now: Timestamp) -> impl Iterator<Item = &TimedKey> {
        self.0[1..].iter().filter(move |key| !key.has_expired(now))
    }

    pub fn all(&self) -> impl Iterator<Item = &SigningKey> {
        self.0.iter().map(|timed| &timed.key)
    }

    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = &SigningKey> {
        self.0.iter().filter(move |timed| timed.is_live(now)).map(|timed| &timed.key)
    }

    /// The same keys for another scheme, if they can serve there.
    pub fn converted(&self, kind: KeyKind) -> Option<Self> {
        let convert =
            |timed: &TimedKey| Some(TimedKey { key: timed.key.converted(kind)?, ..*timed });
        self.0.iter().map(convert).collect::<Option<_>>().map(Self)
    }

    pub fn rotated(
        &self,
        scheme: &Scheme,
        rotation: Rotation,
        now: Timestamp,
    ) -> Result<Self, Invalid> {
        const MONTH: Duration = Duration::from_hours(30 * 24);
        let several = scheme.carries_several_signatures();
        let usual_overlap = Duration::from_hours(if several { 24 } else { 0 });
        let overlap = rotation.overlap.map_or(usual_overlap, Span::duration);
        let active_at = rotation.active_at.filter(|time| *time > now);
        let start = active_at.unwrap_or(now);
        require(
            several || overlap.is_zero(),
            "overlap",
            "cannot apply, as this scheme carries one signature; use active_at to set the switch",
        )?;
        require(overlap <= MONTH, "overlap", "is over the limit of 30d")?;
        require(start <= now + MONTH, "active_at", "is over the limit of 30d from now")?;

        let kind = scheme.key_kind();
        let key = SigningKey::brought(kind, rotation.secret, rotation.private_key)?
            .unwrap_or_else(|| SigningKey::generate(kind));
        let mut keys = vec![TimedKey { key, active_at, expires_at: None }];
        let end = start + overlap;
        // The key in use gets the whole overlap, and older ones no more time than they had.
        for (age, old) in self.0.iter().filter(|old| old.is_live(now)).enumerate() {
            let end = old.expires_at.filter(|_| age > 0).map_or(end, |earlier| earlier.min(end));
            if end > now {
                keys.push(TimedKey {
                    key: old.key.clone(),
                    active_at: None,
                    expires_at: Some(end),
                });
            }
        }
        require(keys.len() <= 10, "overlap", "would exceed the limit of 10 live keys; use 0s")?;
        Ok(Self(keys))
    }
}
