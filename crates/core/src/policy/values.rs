//! The kinds of value that policy fields take.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::{
    ToSchema,
    openapi::{ObjectBuilder, OneOfBuilder, Schema, Type},
};

use crate::time::Span;

/// A duration, or `never`. Settings files need the word, as TOML has no null.
#[derive(Clone, Copy, Debug)]
pub struct SpanOrNever(pub(super) Option<Span>);

impl FromStr for SpanOrNever {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = (!text.trim().eq_ignore_ascii_case("never"))
            .then(|| text.parse::<Span>())
            .transpose()?;
        match span.is_some_and(|span| span.duration().is_zero()) {
            true => Err("must be longer than 0s, or never".into()),
            false => Ok(Self(span)),
        }
    }
}

impl fmt::Display for SpanOrNever {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(span) => span.fmt(formatter),
            None => formatter.write_str("never"),
        }
    }
}

json_string!(SpanOrNever);

/// Attempts a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

impl Rate {
    pub fn interval(self) -> Duration {
        Duration::from_secs_f64(1.0 / self.0)
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> Result<Self, Self::Error> {
        let allowed = (0.001..=1e6).contains(&rate);
        allowed.then_some(Self(rate)).ok_or("must be from 0.001 to 1000000 attempts a second")
    }
}

impl Serialize for Rate {
    /// `10` comes back as `10`, not `10.0`.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.fract() {
            0.0 => serializer.serialize_u64(self.0 as u64),
            _ => serializer.serialize_f64(self.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuccessCode {
    Exact(u16),
    /// The hundreds digit, written `2xx`.
    Class(u16),
}

impl Serialize for SuccessCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Exact(code) => serializer.serialize_u16(*code),
            Self::Class(class) => serializer.collect_str(&format_args!("{class}xx")),
        }
    }
}

impl<'de> Deserialize<'de> for SuccessCode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CodeVisitor)
    }
}

struct CodeVisitor;

impl de::Visitor<'_> for CodeVisitor {
    type Value = SuccessCode;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a status from 200 to 599, or a class such as \"2xx\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<SuccessCode, E> {
        let text = text.trim().to_ascii_lowercase();
        match (text.parse(), text.strip_suffix("xx").map(str::parse)) {
            (Ok(code @ 200..=599), _) => Ok(SuccessCode::Exact(code)),
            (_, Some(Ok(class @ 2..=5))) => Ok(SuccessCode::Class(class)),
            _ => Err(E::invalid_value(de::Unexpected::Str(&text), &self)),
        }
    }

    fn visit_u64<E: de::Error>(self, code: u64) -> Result<SuccessCode, E> {
        self.visit_str(&code.to_string())
    }

    fn visit_i64<E: de::Error>(self, code: i64) -> Result<SuccessCode, E> {
        self.visit_str(&code.to_string())
    }
}

json_schema!(
    SuccessCode,
    Schema::OneOf(
        OneOfBuilder::new()
            .item(
                ObjectBuilder::new()
                    .schema_type(Type::Integer)
                    .minimum(Some(200))
                    .maximum(Some(599))
            )
            .item(ObjectBuilder::new().schema_type(Type::String).pattern(Some("^[2-5]xx$")))
            .build()
    )
);
