//! Text that must not reach a log line or an error.

use std::{cmp::Reverse, convert::Infallible, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Stands in for a secret wherever one would be shown.
pub const MASK: &str = "***";

/// Has no `Display`, and a `Debug` that hides it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(from = "String")]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn mask() -> Self {
        Self(MASK.into())
    }

    /// For a secret that is never shown: one that was left out, or sent back masked, stays.
    pub(crate) fn or_kept(given: Option<Self>, kept: Option<&Self>) -> Option<Self> {
        given.filter(|it| it.0 != MASK).or_else(|| kept.cloned())
    }
}

impl From<String> for Secret {
    /// Secrets are pasted, often with a stray space or line break at an end.
    fn from(text: String) -> Self {
        Self(text.trim().to_owned())
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.to_owned().into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(MASK)
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// 256 random bits as text.
pub fn random_token(prefix: &str) -> Secret {
    Secret(format!("{prefix}{}", hex::encode(random_bytes::<32>())))
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// Shorter secrets are left in text, since masking `1` or `true` would garble it and protect
/// nothing.
pub(crate) const MIN_REDACTED_BYTES: usize = 8;

/// Masks secrets in someone else's text, in one pass however many there are.
pub(crate) struct Redactor {
    /// Sorted by their first bytes, and then the longest first.
    secrets: Vec<(u64, String)>,
}

impl Redactor {
    pub fn new(secrets: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = secrets.filter_map(|it| Some((first_bytes(&it)?, it))).collect();
        secrets.sort_unstable_by_key(|(start, secret)| (*start, Reverse(secret.len())));
        Self { secrets }
    }

    /// The first `max_bytes` of the masked text. The rest is not searched.
    pub fn redact(&self, mut text: &str, max_bytes: usize) -> String {
        // Text that is this often like the start of a secret is masked to its end, to bound the work.
        const MAX_COMPARISONS: usize = 256;
        let (mut kept, mut comparisons) = (String::with_capacity(text.len().min(max_bytes)), 0);
        while let Some(next) = text.chars().next().filter(|_| kept.len() < max_bytes) {
            let rest = self.starting_like(text).find_map(|secret| {
                comparisons += 1;
                // An excerpt may end in the middle of a secret.
                let is_last = comparisons > MAX_COMPARISONS || secret.starts_with(text);
                if is_last { Some("") } else { text.strip_prefix(secret) }
            });
            match rest {
                Some(_) => kept.push_str(MASK),
                None => kept.push(next),
            }
            text = rest.unwrap_or(&text[next.len_utf8()..]);
        }
        kept.truncate(kept.floor_char_boundary(max_bytes));
        kept
    }

    fn starting_like(&self, text: &str) -> impl Iterator<Item = &str> {
        let start = first_bytes(text);
        let first = self.secrets.partition_point(|it| Some(it.0) < start);
        self.secrets[first..].iter().take_while(move |it| Some(it.0) == start).map(|it| &*it.1)
    }
}

fn first_bytes(text: &str) -> Option<u64> {
    text.as_bytes().first_chunk::<MIN_REDACTED_BYTES>().copied().map(u64::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_text_is_cut() {
        let secrets = ["short", "password", "password-and-more", "mật-khẩu-dài"];
        let redactor = Redactor::new(secrets.into_iter().map(String::from));
        for (text, max_bytes, expected) in [
            ("a short password, password-and-more.", 99, "a short ***, ***."),
            ("password-and-less", 99, "***-and-less"),
            ("é mật-khẩu-dài é mật-khẩu", 99, "é *** é ***"),
            ("mật-khẩu-ngắn", 99, "mật-khẩu-ngắn"),
            ("it is password", 9, "it is ***"),
            ("it is password", 7, "it is *"),
            ("ééé", 3, "é"),
        ] {
            assert_eq!(redactor.redact(text, max_bytes), expected);
        }
    }

    #[test]
    fn text_that_keeps_resembling_secrets_is_masked_to_its_end() {
        let redactor = Redactor::new((0..64).map(|n| format!("{}{n}", "a".repeat(100))));
        assert_eq!(redactor.redact(&"a".repeat(4000), 4096), "aaaa***");
    }
}
