//! Short texts that people type.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

pub(crate) fn one_line(text: &str, max_bytes: usize) -> Result<&str, String> {
    if text.chars().any(char::is_control) {
        return Err("must not contain a line break, NUL or other control character".into());
    }
    match text.trim() {
        "" => Err("must not be empty".into()),
        text if text.len() > max_bytes => Err(format!("is over the limit of {max_bytes} bytes")),
        text => Ok(text),
    }
}

checked_text!(
    /// A name or tag with no further rules.
    Line, 255, |_| Ok(())
);

checked_text!(Email, 254, |text| {
    let plain = |part: &str| {
        !part.split('.').any(str::is_empty)
            && !part.contains(|c: char| c.is_whitespace() || "@<>()[],;:\\\"".contains(c))
    };
    match text.split_once('@') {
        Some((user, domain)) if plain(user) && plain(domain) => Ok(()),
        _ => Err("must be one e-mail address, such as ops@example.com".into()),
    }
});

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Vec<Email>")]
pub struct AlertEmails(pub Vec<Email>);

impl TryFrom<Vec<Email>> for AlertEmails {
    type Error = &'static str;

    fn try_from(emails: Vec<Email>) -> Result<Self, Self::Error> {
        if emails.len() > 5 {
            Err("is over the limit of 5 alert addresses")
        } else {
            Ok(Self(emails))
        }
    }
}

/// The caller's own notes: a JSON object of up to 4 KiB, which Surehook only keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "BTreeMap<Line, Box<RawValue>>")]
#[schema(value_type = HashMap<String, serde_json::Value>)]
pub struct Metadata(pub BTreeMap<Line, Box<RawValue>>);

impl TryFrom<BTreeMap<Line, Box<RawValue>>> for Metadata {
    type Error = &'static str;

    fn try_from(map: BTreeMap<Line, Box<RawValue>>) -> Result<Self, Self::Error> {
        let bytes: usize = map.iter().map(|(key, value)| key.0.len() + value.get().len()).sum();
        if bytes > 4096 { Err("is over the limit of 4096 bytes") } else { Ok(Self(map)) }
    }
}

/// Tells a field set to `null` (`Some(None)`) from one that was left out (`None`).
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
