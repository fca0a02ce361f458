//! The headers that a webhook adds to its requests.

use std::{fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::{ObjectBuilder, Type};

use crate::secret::MASK;

/// They frame the request or identify the event, so Surehook alone sets them.
const RESERVED: [&str; 13] = [
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-test",
];

checked_text!(
    /// Keeps its letter case, since some receivers compare names exactly.
    HeaderName, 128, |text| {
        if http::HeaderName::try_from(text).is_err() {
            Err("is not a valid header name".into())
        } else if RESERVED.iter().any(|name| name.eq_ignore_ascii_case(text)) {
            Err(format!("{text} is a header that Surehook controls"))
        } else {
            Ok(())
        }
    }
);

checked_text!(HeaderValue, 4096, |_| Ok(()));

/// Up to 32 headers in the order given, with one value a name in any letter case.
#[derive(Clone, PartialEq, Eq)]
pub struct HeaderList<V>(Vec<(HeaderName, V)>);

/// A webhook's own headers, whose values are secrets.
pub type CustomHeaders = HeaderList<HeaderValue>;

impl<V> HeaderList<V> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn get(&self, wanted: &str) -> Option<&V> {
        self.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    }
}

impl CustomHeaders {
    pub fn masked(&self) -> Self {
        Self(self.0.iter().map(|(name, _)| (name.clone(), HeaderValue(MASK.into()))).collect())
    }

    /// Puts back the values that were shown masked and came back unchanged.
    pub fn unmasked_from(mut self, earlier: &Self) -> Result<Self, String> {
        for (name, value) in self.0.iter_mut().filter(|(_, value)| value.as_str() == MASK) {
            let hidden = earlier.get(name.as_str());
            *value = hidden.ok_or(format!("{name} holds the mask {MASK}, not a value"))?.clone();
        }
        Ok(self)
    }
}

impl<V> Default for HeaderList<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V> fmt::Debug for HeaderList<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}

impl<V: Serialize> Serialize for HeaderList<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for HeaderList<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ListVisitor(PhantomData))
    }
}

struct ListVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> de::Visitor<'de> for ListVisitor<V> {
    type Value = HeaderList<V>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of header names and values")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut list = HeaderList::default();
        while let Some((name, value)) = map.next_entry::<HeaderName, V>()? {
            if list.get(name.as_str()).is_some() {
                return Err(de::Error::custom(format!("{name} is given twice")));
            }
            if list.0.len() == 32 {
                return Err(de::Error::custom("is over the limit of 32 headers"));
            }
            list.0.push((name, value));
        }
        Ok(list)
    }
}

json_schema!(
    CustomHeaders,
    ObjectBuilder::new()
        .additional_properties(Some(ObjectBuilder::new().schema_type(Type::String)))
        .max_properties(Some(32))
);
