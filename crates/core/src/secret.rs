//! Text that must not reach a log line or an error.

use std::{convert::Infallible, fmt, str::FromStr};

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

/// Masks secrets in someone else's text. Short ones are left, since masking `1` or `true` would
/// garble the text and protect nothing.
pub(crate) fn redact<S: Iterator<Item = String>>(
    text: &str,
    secrets: impl FnOnce() -> S,
) -> String {
    const SHORT: usize = 8;
    if text.len() < SHORT {
        return text.into();
    }
    secrets().filter(|secret| secret.len() >= SHORT).fold(text.to_owned(), |text, secret| {
        let text = text.replace(&secret, MASK);
        // An excerpt may end in the middle of one.
        let mut starts = (SHORT..secret.len()).rev().filter_map(|end| secret.get(..end));
        match starts.find_map(|start| text.strip_suffix(start)) {
            Some(before) => [before, MASK].concat(),
            None => text,
        }
    })
}

/// Masks what looks random in the path of each URL in `text`. At many hosted receivers, knowing it
/// is all that it takes to post.
pub fn hide_path_tokens(text: &str) -> String {
    let is_token = |part: &&str| {
        part.len() >= 16 && part.contains(|it: char| it.is_ascii_digit() || it.is_uppercase())
    };
    let urls = text.split(' ').filter_map(|word| word.split_once("://"));
    let parts = urls.flat_map(|(_, url)| url.trim_end_matches([',', '.']).split('/').skip(1));
    let tokens = parts.filter_map(|part| part.split('?').next()).filter(is_token);
    redact(text, || tokens.map(String::from))
}
