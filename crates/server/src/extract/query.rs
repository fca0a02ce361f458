//! Query strings.

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::de::DeserializeOwned;
use surehook_core::query::Paging;

use super::fault_at;
use crate::problem::{Problem, Result};

pub struct Query<T>(pub T);

/// A list's filters, and its `limit` and `cursor`.
pub struct Listing<T>(pub T, pub Paging);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoFilter {}

pub fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    let deserializer =
        serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(deserializer)
        .map_err(|error| fault_at(error.path(), "query", error.inner().to_string()).into())
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parse(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Listing<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // Paging loops often start with an empty cursor.
        let pairs = parts.uri.query().unwrap_or_default().split('&').filter(|it| *it != "cursor=");
        let (paging, filters): (Vec<_>, Vec<_>) =
            pairs.partition(|pair| pair.starts_with("limit=") || pair.starts_with("cursor="));
        Ok(Self(parse(&filters.join("&"))?, parse(&paging.join("&"))?))
    }
}
