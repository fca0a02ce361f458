//! Parses the parts of an event's data that filters mention, and skips the rest.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    fmt,
};

use cel::common::{types::*, value::Val};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::path::Path;

/// What is needed of a JSON value: all of it, or only its type and some of its fields.
#[derive(Default)]
pub(super) struct Needed<'p> {
    is_whole: bool,
    fields: BTreeMap<&'p str, Needed<'p>>,
}

impl<'p> Needed<'p> {
    pub fn by(paths: impl Iterator<Item = &'p Path>) -> Self {
        let mut root = Self::default();
        for path in paths.filter(|path| path.starts_at("data")) {
            let names = path.steps.iter().map_while(|step| step.name());
            let ends_in_list = names.clone().count() < path.steps.len();
            let end = names.fold(&mut root, |it, name| it.fields.entry(name).or_default());
            end.is_whole |= ends_in_list || !path.is_test;
        }
        root
    }

    pub fn parse<'j>(&self, json: &'j str) -> serde_json::Result<Box<dyn Val + 'j>> {
        if !self.is_whole && self.fields.is_empty() {
            return Ok(Box::new(CelNull));
        }
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }
}

impl<'j> DeserializeSeed<'j> for &Needed<'_> {
    type Value = Box<dyn Val + 'j>;

    fn deserialize<D: Deserializer<'j>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'j> Visitor<'j> for &Needed<'_> {
    type Value = Box<dyn Val + 'j>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Box::new(CelNull))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Box::new(CelBool::from(value)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Box::new(CelInt::from(number)))
    }

    /// Whole numbers are signed, because `amount + 1` fails on an unsigned one.
    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<Self::Value, E> {
        number.try_into().map_or_else(|_| self.visit_f64(number as f64), |it| self.visit_i64(it))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Box::new(CelDouble::from(number)))
    }

    fn visit_borrowed_str<E>(self, text: &'j str) -> Result<Self::Value, E> {
        Ok(Box::new(CelString::from(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Box::new(CelString::from(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'j>>(self, mut json: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        if self.is_whole {
            while let Some(item) = json.next_element_seed(self)? {
                items.push(item);
            }
        } else {
            IgnoredAny.visit_seq(json)?;
        }
        Ok(Box::new(CelList::from(items)))
    }

    fn visit_map<A: MapAccess<'j>>(self, mut json: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        struct Name<'j>(#[serde(borrow)] Cow<'j, str>);

        let mut fields = HashMap::new();
        while let Some(Name(name)) = json.next_key()? {
            match if self.is_whole { Some(self) } else { self.fields.get(&*name) } {
                Some(needed) => {
                    fields.insert(CelMapKey::String(name.into()), json.next_value_seed(needed)?);
                }
                None => _ = json.next_value::<IgnoredAny>()?,
            }
        }
        Ok(Box::new(CelMap::from(fields)))
    }
}
