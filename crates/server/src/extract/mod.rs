//! Turns the parts of a request into checked types, or into a problem that names the field.

mod body;
mod query;

use std::{fmt::Display, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Path},
    http::{Extensions, StatusCode, header, request::Parts},
};
use surehook_core::{
    fair_share::Owner,
    invalid::{Invalid, require},
};
use surehook_engine::{Caller, Error, InSpace};

pub use self::{
    body::{Body, BodyRules, SMALL_BYTES, Share, parse as parse_json, read as read_body},
    query::{Listing, NoFilter, Query, parse as parse_query},
};
use crate::{
    App,
    admission::Admission,
    problem::{Problem, Result},
};

fn bearer_key(parts: &Parts) -> Result<&str> {
    let credentials = parts.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    match credentials.and_then(|text| text.split_once(' ')) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.trim()),
        _ => Err(Error::Unauthenticated.into()),
    }
}

pub fn admission(extensions: &Extensions) -> Arc<Admission> {
    extensions.get().cloned().expect("the listener adds it to every request")
}

/// Charges the request to the space that it names, or else to the caller's own.
pub fn admit(parts: &mut Parts, app: &App, caller: Caller) -> Result<Caller> {
    let mut query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let space = query.find(|(name, _)| name == "space").and_then(|(_, id)| id.parse().ok());
    // The platform must still reach a space that has used up its connections. Only its long-polls
    // keep one for long.
    let is_counted = caller.is_confined() || space.is_some() && parts.uri.path().ends_with("/feed");
    admit_as(app.engine.owner(&caller, space.as_ref()), is_counted, parts, caller)
}

fn admit_as(owner: Owner, is_counted: bool, parts: &mut Parts, caller: Caller) -> Result<Caller> {
    admission(&parts.extensions).claim(owner, is_counted)?;
    // For the body's reader, which authorises before it reads.
    parts.extensions.insert(caller.clone());
    Ok(caller)
}

pub struct Auth(pub Caller);

impl FromRequestParts<App> for Auth {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = app.engine.authenticate(bearer_key(parts)?).await?;
        admit(parts, app, caller).map(Self)
    }
}

pub struct QuickAuth(pub Caller);

impl FromRequestParts<App> for QuickAuth {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = app.engine.authenticate_quickly(bearer_key(parts)?).await?;
        // Never the named space's, whose own keys could otherwise keep the platform's events out.
        admit_as(app.engine.owner(&caller, None), caller.is_confined(), parts, caller).map(Self)
    }
}

/// The caller, confined to the query's `space`, and the id in the path. An id that could not exist
/// is not found, like any other unknown id.
pub struct ById<T>(pub Caller, pub T);

impl<T: FromStr<Err: Display>> FromRequestParts<App> for ById<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Auth(caller) = Auth::from_request_parts(parts, app).await?;
        let Query(InSpace { space }) = Query::from_request_parts(parts, app).await?;
        let caller = app.engine.confine(caller, space.as_ref())?;
        let unknown = |why: &dyn Display| {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("the id in the path is unknown; an id {why}"),
            )
        };
        let path = Path::<String>::from_request_parts(parts, app).await;
        path.map_err(|_| unknown(&"must be UTF-8"))?
            .parse()
            .map(|id| Self(caller, id))
            .map_err(|why| unknown(&why))
    }
}

/// Names the field that serde stumbled on.
fn fault_at(path: &serde_path_to_error::Path, whole: &str, reason: String) -> Invalid {
    // Serde quotes a value that stands where it should not, and that may be a secret.
    let misplaced =
        [("string", "a string"), ("integer", "a number")].into_iter().find_map(|(kind, name)| {
            let rest = reason.strip_prefix("invalid type: ")?.strip_prefix(kind)?;
            Some(format!("must be {}, not {name}", rest.rsplit_once(", expected ")?.1))
        });
    let reason = misplaced.unwrap_or(reason);
    let path = path.to_string();
    let parent = path.trim_end_matches(['.', '?']);
    match reason.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
        Some(field) if parent.is_empty() => Invalid::new(field, "is required"),
        Some(field) => Invalid::new(field, "is required").within(parent),
        None => Invalid::new(if parent.is_empty() { whole } else { parent }, reason),
    }
}

/// A value that may come in the body or elsewhere in the request, but not as two different ones.
pub fn merge<T: PartialEq + Clone>(
    in_body: &mut Option<T>,
    elsewhere: &Option<T>,
    field: &str,
) -> Result<()> {
    if in_body.is_none() {
        in_body.clone_from(elsewhere);
    }
    let agree = elsewhere.is_none() || in_body == elsewhere;
    Ok(require(agree, field, "is given twice in the request, with different values")?)
}
