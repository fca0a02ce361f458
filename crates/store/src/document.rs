//! The JSON documents in which rows keep most of their fields.

use indexmap::IndexMap;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Error, Result};

/// Fails rather than store what could not be read back.
pub fn to_document<T: Serialize + DeserializeOwned>(item: &T) -> Result<Vec<u8>> {
    let document = serde_json::to_vec(item).map_err(Error::fault)?;
    serde_json::from_slice::<T>(&document).map_err(Error::fault)?;
    Ok(document)
}

/// The document that replaces `stored`. It keeps the fields that a newer version has added there.
pub fn replacing<T: Serialize + DeserializeOwned>(
    stored: Option<Vec<u8>>,
    item: &T,
) -> Result<Vec<u8>> {
    let new = to_document(item)?;
    let merged = stored.and_then(|stored| {
        let known = serde_json::to_vec(&serde_json::from_slice::<T>(&stored).ok()?).ok()?;
        keep_unknown(&stored, &known, &new)
    });
    Ok(merged.map_or(new, |it| it.get().into()))
}

/// `known` is what is left of `stored` after this version has read it. `None` if nothing is lost.
fn keep_unknown(stored: &[u8], known: &[u8], new: &[u8]) -> Option<Box<RawValue>> {
    if stored == known {
        return None;
    }
    let fields = |json| serde_json::from_slice::<IndexMap<String, Box<RawValue>>>(json).ok();
    let (known, mut new) = (fields(known)?, fields(new)?);
    for (name, stored) in fields(stored)? {
        let kept = match (known.get(&name), new.get(&name)) {
            (None, None) => Some(stored),
            (Some(known), Some(new)) => {
                let [stored, known, new] = [&stored, known, new].map(|it| it.get().as_bytes());
                keep_unknown(stored, known, new)
            }
            _ => None,
        };
        new.extend(kept.map(|value| (name, value)));
    }
    to_raw_value(&new).ok()
}

/// `None` for a document that is damaged, which must not keep the others from being used.
pub fn read<T: DeserializeOwned>(table: &str, seq: i64, document: &[u8]) -> Option<T> {
    let result = serde_json::from_slice(document);
    // Serde's message may quote a secret, so only the place is logged.
    let log = |error: &serde_json::Error| {
        tracing::error!(table, seq, column = error.column(), "a stored row cannot be read");
    };
    result.inspect_err(log).ok()
}

#[cfg(test)]
mod tests {
    use surehook_core::{
        id::{SpaceSeq, WebhookSeq},
        webhook::Webhook,
    };

    use super::*;

    #[test]
    fn a_save_keeps_fields_that_this_version_does_not_know_and_drops_those_it_removed() {
        let mut webhook =
            Webhook::unreadable(WebhookSeq(1), SpaceSeq(1), "a".parse().unwrap(), None);
        webhook.metadata = serde_json::from_str(r#"{"plan":1.50,"old":true}"#).unwrap();
        let with_new_fields = |webhook: &Webhook| {
            String::from_utf8(to_document(webhook).unwrap())
                .unwrap()
                .replace(r#"},"keys":"#, r#","later":[1e999]},"keys":"#)
                .replace(r#"Z"}"#, r#"Z","transform":"x"}"#)
        };
        let stored = with_new_fields(&webhook);
        assert!(stored.contains("later") && stored.contains("transform"));

        webhook.metadata = serde_json::from_str(r#"{"plan":1.50}"#).unwrap();
        webhook.policy.max_retries = 3;
        let saved = replacing(Some(stored.into()), &webhook).unwrap();
        assert_eq!(String::from_utf8(saved).unwrap(), with_new_fields(&webhook));
    }
}
