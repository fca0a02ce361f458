//! A webhook's URL.

mod path;

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use crate::{
    secret::{MASK, Redactor},
    text::one_line,
};

/// An `http` or `https` URL. Its password, its query values and the tokens in its path are secrets:
/// show [`Target::masked`].
#[derive(Clone, PartialEq, Eq)]
pub struct Target(Url);

impl Target {
    /// From a setting, which has been checked to be an `http` or `https` URL.
    pub(crate) fn of_operator(url: Url) -> Self {
        Self(url)
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn host(&self) -> Host<&str> {
        self.0.host().expect("http URLs have a host")
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().expect("http URLs have a port")
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub fn path_and_query(&self) -> &str {
        &self.0[Position::BeforePath..Position::AfterQuery]
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Where a `Location` header leads. A very long one is ignored, as parsing it would be slow.
    pub(crate) fn resolve(&self, location: &str) -> Option<Url> {
        self.0.join(Some(location).filter(|it| it.len() <= 4096)?).ok()
    }

    /// The base64 for a `Basic` authorization, if the URL holds a user or password.
    pub fn credentials(&self) -> Option<String> {
        has_credentials(&self.0).then(|| {
            let pair = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
            STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>())
        })
    }

    pub fn masked(&self) -> Self {
        Self(mask(self.0.clone()))
    }

    /// Puts back the secrets that were shown masked and came back so. Never at another origin,
    /// which would hand them to someone else.
    pub fn unmasked_from(self, Self(earlier): &Self) -> Self {
        let mut url = self.0;
        if url.origin() != earlier.origin() {
            return Self(url);
        }
        if url.password() == Some(MASK) && earlier.password().is_some() {
            let _ = url.set_password(earlier.password());
        } else if url.username() == MASK && has_credentials(earlier) {
            let _ = url.set_username(earlier.username());
        }
        url.set_path(&path::unmasked(url.path(), earlier.path()));
        let mut hidden: Vec<_> =
            earlier.query().into_iter().flat_map(|query| query.split('&')).collect();
        let restore = |pair: &str| match hidden.iter().position(|old| mask_pair(old) == pair) {
            Some(place) => hidden.remove(place).to_owned(),
            None => pair.to_owned(),
        };
        let query =
            url.query().map(|query| query.split('&').map(restore).collect::<Vec<_>>().join("&"));
        url.set_query(query.as_deref());
        Self(url)
    }

    pub fn is_masked(&self) -> bool {
        self.secrets().any(|secret| secret == MASK) || self.0.path().split('/').any(|it| it == MASK)
    }

    /// Masks this URL's secrets in other text.
    pub fn redact(&self, text: &str) -> String {
        let path = self.0.path();
        let text = path::masked(path).map_or(text.into(), |masked| text.replace(path, &masked));
        Redactor::new(self.secrets()).redact(&text, usize::MAX)
    }

    /// Each secret in the URL, in each form in which a receiver might echo it.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let query = self.0.query().into_iter().flat_map(|query| query.split('&'));
        (query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value)))
            .chain(self.0.password().or(Some(self.0.username())))
            .map(String::from)
            .chain(path::secrets(self.0.path()))
            .flat_map(|raw| [percent_decode_str(&raw).decode_utf8_lossy().into(), raw])
            .chain(self.credentials())
    }
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn mask_pair(pair: &str) -> String {
    pair.split_once('=').map_or(MASK.into(), |(name, _)| format!("{name}={MASK}"))
}

pub(crate) fn mask(mut url: Url) -> Url {
    // These setters fail only on URLs without a host, which have no credentials to hide.
    if url.password().is_some() {
        let _ = url.set_password(Some(MASK));
    } else if has_credentials(&url) {
        let _ = url.set_username(MASK);
    }
    if let Some(path) = path::masked(url.path()) {
        url.set_path(&path);
    }
    if let Some(query) = url.query() {
        url.set_query(Some(&query.split('&').map(mask_pair).collect::<Vec<_>>().join("&")));
    }
    url
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MAX_BYTES: usize = 2048;
        let mut url = Url::parse(one_line(text.trim(), MAX_BYTES)?).map_err(|error| {
            format!("must be a URL such as https://example.com/hooks ({error})")
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("must start with https:// or http://".into());
        }
        let host = url.host_str().unwrap_or_default();
        if host.len() > 254 || host.split('.').any(|label| label.len() > 63) {
            return Err("has a host name that is too long for DNS".into());
        }
        url.set_fragment(None);
        // Escaping lengthens a URL, and the stored form must parse again.
        one_line(url.as_str(), MAX_BYTES)?;
        Ok(Self(url))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.masked(), formatter)
    }
}

json_string!(Target, utoipa::openapi::ObjectBuilder::new().examples(["https://example.com/hooks"]));

#[cfg(test)]
mod tests {
    use super::*;

    fn target(text: &str) -> Target {
        text.parse().unwrap()
    }

    #[test]
    fn a_masked_path_is_restored_at_the_same_origin_only() {
        let url = target("https://zap.test/hooks/catch/123456/abcdef/?a=b");
        assert_eq!(url.masked().to_string(), "https://zap.test/hooks/catch/***/***/?a=***");
        assert_eq!(url.masked().masked(), url.masked());
        assert!(!url.is_masked());
        assert_eq!(url.masked().unmasked_from(&url), url);
        assert_eq!(
            target("https://zap.test/hooks/catch/***/other").unmasked_from(&url),
            target("https://zap.test/hooks/catch/123456/other")
        );
        for moved in ["https://other.test/hooks/catch/***/***/", "https://zap.test/***"] {
            let moved = target(moved);
            assert_eq!(moved.clone().unmasked_from(&url), moved);
            assert!(moved.is_masked());
        }
    }

    #[test]
    fn an_echo_of_the_path_is_redacted() {
        let url = target("https://zap.test/hooks/catch/123456/abcdef/");
        assert_eq!(url.redact(&url.to_string()), url.masked().to_string());
        assert_eq!(url.redact(r"no 123456/abcdef or 123456\/abcdef"), "no *** or ***");
        let short = target("https://shop.test/key/abc");
        assert_eq!(short.redact("Cannot POST /key/abc"), "Cannot POST /key/***");
        assert_eq!(Redactor::new(short.secrets()).redact("POST /key/abc", 99), "POST ***");
    }
}
