//! Public ids, and the sequence numbers that order and link rows inside the store.

use std::{fmt, str::FromStr};

use uuid::{NoContext, Uuid};

use crate::time::Timestamp;

macro_rules! sequence_numbers {
    ($($name:ident),+) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub i64);
    )+};
}

sequence_numbers!(SpaceSeq, WebhookSeq, KeySeq, EventSeq, DeliverySeq, ReplaySeq, EventTypeSeq);

/// A UUIDv7 behind a prefix. The time in it tells the store where to look for its row.
macro_rules! generated_ids {
    ($($name:ident = $prefix:literal),+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn generate(now: Timestamp) -> Self {
                Self(uuid_at(now))
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let uuid = text.trim().strip_prefix($prefix).and_then(|hex| hex.parse().ok());
                uuid.map(Self).ok_or_else(|| format!("must be {} and 32 hex digits", $prefix))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                write!(formatter, concat!($prefix, "{}"), self.0.simple())
            }
        }

        json_string!($name);
    )+};
}

generated_ids!(
    EventUuid = "wke-",
    DeliveryId = "wkd-",
    AttemptId = "wka-",
    KeyId = "key-",
    BulkId = "wkr-"
);

/// When a generated id was made.
pub fn time_of(uuid: &Uuid) -> Timestamp {
    Timestamp((uuid.as_u128() >> 80) as i64)
}

fn uuid_at(now: Timestamp) -> Uuid {
    let (seconds, millis) = (now.0 / 1000, now.0 % 1000);
    Uuid::new_v7(uuid::Timestamp::from_unix(NoContext, seconds as u64, millis as u32 * 1_000_000))
}

/// Ids that callers choose stand in paths and headers as they are.
fn path_safe(text: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@|+=~".contains(&byte);
    if text.bytes().all(allowed) && !matches!(text, "." | "..") {
        Ok(())
    } else {
        Err("may hold only ASCII letters, digits and - _ . : @ | + = ~".into())
    }
}

checked_text!(SpaceId, 128, path_safe);
checked_text!(WebhookId, 128, path_safe);
checked_text!(
    /// The id that receivers see: the publisher's own, or else the event's UUID.
    EventId, 128, |text| match text {
        "batch" | "feed" => Err("is the name of a route under /events; choose another id".into()),
        // Standard Webhooks forbids it, and some verifiers refuse such a request.
        _ if text.contains('.') => Err("cannot hold a full stop, as signatures end the id with one".into()),
        _ => path_safe(text),
    }
);

impl Default for SpaceId {
    fn default() -> Self {
        Self("default".into())
    }
}

impl SpaceId {
    /// Where Surehook publishes its own alerts.
    pub const SYSTEM: &str = "system";

    pub fn system() -> Self {
        Self(Self::SYSTEM.into())
    }

    pub fn built_in() -> [Self; 2] {
        [Self::default(), Self::system()]
    }
}

impl WebhookId {
    pub fn generate(now: Timestamp) -> Self {
        Self(format!("wkh-{}", uuid_at(now).simple()).into())
    }
}

impl From<EventUuid> for EventId {
    fn from(uuid: EventUuid) -> Self {
        Self(uuid.to_string().into())
    }
}
