//! Bodies, read under a limit for each and within their owner's share of memory.

use std::time::Duration;

use axum::{
    body::{Body as HttpBody, HttpBody as _},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use surehook_core::{access::Permission, fair_share::Permit};
use surehook_engine::{Caller, Config};
use tokio::time::{sleep, timeout};

use super::{admission, fault_at};
use crate::{
    App,
    admission::Admission,
    problem::{Problem, Result},
};

/// Bodies up to this size cost no more than their connection does, and need no share.
pub const SMALL_BYTES: usize = 16 << 10;
const READ_TIME: Duration = Duration::from_secs(30);
/// How long a body waits for its owner's earlier ones to be answered.
const SHARE_PATIENCE: Duration = Duration::from_secs(10);

/// The most bytes allowed, and what to call that limit.
type Limit = (usize, String);

pub trait BodyRules {
    /// Without it, the body is not read.
    const NEEDS: Permission;

    fn limit(_: &Config) -> Limit {
        (256 << 10, "256 KiB for this request".into())
    }
}

/// A body's share of memory, which a handler keeps until it has answered.
pub type Share = Option<Permit>;

/// Parsed JSON.
pub struct Body<T>(pub T, pub Share);

impl<T: DeserializeOwned + BodyRules> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let caller = parts.extensions.get::<Caller>().expect("the key is extracted first");
        if let Err(forbidden) = caller.require(T::NEEDS) {
            discard(body).await;
            // Where it can, the use case refuses, as it answers 404 for what is another space's.
            return parse(b"{}").map(|empty| Self(empty, None)).map_err(|_| forbidden.into());
        }
        let (bytes, share) =
            read(body, T::limit(app.engine.config()), &admission(&parts.extensions)).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        Ok(Self(parse(if json.is_empty() { b"{}" } else { json })?, share))
    }
}

pub async fn read(body: HttpBody, limit: Limit, admission: &Admission) -> Result<(Vec<u8>, Share)> {
    let too_slow =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 s to arrive");
    timeout(READ_TIME, collect(body, limit, admission)).await.map_err(too_slow)?
}

async fn collect(
    mut body: HttpBody,
    (limit, name): Limit,
    admission: &Admission,
) -> Result<(Vec<u8>, Share)> {
    let (mut bytes, mut share) = (Vec::new(), Share::None);
    loop {
        let expected = bytes.len().saturating_add(body.size_hint().lower() as usize);
        if expected > SMALL_BYTES {
            if expected > limit {
                discard(body).await;
                let detail = format!("the body is over the limit of {name}");
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
            }
            // All at once, since bodies that each held a part could wait for each other.
            if share.is_none() {
                let whole = body.size_hint().exact().map_or(limit, |_| expected);
                match admission.take_for_body(whole, sleep(SHARE_PATIENCE)).await {
                    Ok(permit) => share = Some(permit),
                    Err(exhausted) => {
                        discard(body).await;
                        return Err(exhausted.into());
                    }
                }
                bytes.reserve_exact(expected - bytes.len());
            }
        }
        let Some(frame) = body.frame().await else {
            share.iter_mut().for_each(|it| it.shrink_to(bytes.len()));
            return Ok((bytes, share));
        };
        let frame =
            frame.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut short"))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
}

/// Many clients read no reply until they have sent everything, and would see only a broken pipe.
async fn discard(mut body: HttpBody) {
    let drain = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = timeout(Duration::from_millis(500), drain).await;
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    // Serde would also fill a struct from an array, by position.
    if !json.starts_with(b"{") {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "the body must be a JSON object"));
    }
    serde_json::from_slice(json).map_err(|error| {
        if !error.is_data() {
            return Problem::new(
                StatusCode::BAD_REQUEST,
                format!("the body is not valid JSON{}: {error}", place::<T>(json)),
            );
        }
        let reason = error.to_string();
        let reason = reason.rsplit_once(" at line ").map_or(&*reason, |(reason, _)| reason);
        match path_of_fault::<T>(json) {
            Some(path) => fault_at(&path, "body", reason.into()).into(),
            None => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, reason),
        }
    })
}

/// Tracking the path is slow, so only a body that has failed is parsed this way.
fn path_of_fault<T: DeserializeOwned>(json: &[u8]) -> Option<serde_path_to_error::Path> {
    let parsed =
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
    parsed.err().map(|error| error.path().clone())
}

fn place<T: DeserializeOwned>(json: &[u8]) -> String {
    let field = path_of_fault::<T>(json).map(|path| fault_at(&path, "", String::new()).field);
    field.filter(|field| !field.is_empty()).map(|field| format!(" in {field}")).unwrap_or_default()
}
