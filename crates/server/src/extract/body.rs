//! Bodies, read under a limit for each and a budget for all.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body as HttpBody, HttpBody as _},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use surehook_engine::{Config, Error};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::fault_at;
use crate::{
    App,
    problem::{Problem, Result},
};

const BUDGET_BYTES: usize = 128 << 20;
/// Bodies up to this size cost no more than their connection does, and skip the budget.
pub const SMALL_BYTES: usize = 16 << 10;
const READ_TIME: Duration = Duration::from_secs(30);

pub trait BodyLimit {
    /// The most bytes allowed, and what to call that limit.
    fn limit(_: &Config) -> (usize, String) {
        (256 << 10, "256 KiB for this request".into())
    }
}

/// The bytes that requests may hold at once.
#[derive(Clone)]
pub struct BodyBudget(Arc<Semaphore>);

impl Default for BodyBudget {
    fn default() -> Self {
        Self(Semaphore::new(BUDGET_BYTES).into())
    }
}

/// A body's share of the budget, which a handler keeps until it has answered.
pub type Share = Option<OwnedSemaphorePermit>;

/// Parsed JSON.
pub struct Body<T>(pub T, pub Share);

impl<T: DeserializeOwned + BodyLimit> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let (bytes, share) = read::<T>(request.into_body(), app).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        Ok(Self(parse(if json.is_empty() { b"{}" } else { json })?, share))
    }
}

pub async fn read<T: BodyLimit>(body: HttpBody, app: &App) -> Result<(Vec<u8>, Share)> {
    let too_slow =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over 30 s to arrive");
    timeout(READ_TIME, collect::<T>(body, app)).await.map_err(too_slow)?
}

async fn collect<T: BodyLimit>(mut body: HttpBody, app: &App) -> Result<(Vec<u8>, Share)> {
    let (mut bytes, mut share) = (Vec::new(), Share::None);
    loop {
        let expected = bytes.len().saturating_add(body.size_hint().lower() as usize);
        if expected > SMALL_BYTES {
            let (limit, name) = T::limit(app.engine.config());
            if expected > limit {
                discard(body).await;
                let detail = format!("the body is over the limit of {name}");
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
            }
            // Paid as it arrives, so that a slow sender holds only what it has sent.
            let owed = bytes.len() - share.as_ref().map_or(0, |it| it.num_permits());
            let Ok(more) = app.bodies.0.clone().try_acquire_many_owned(owed as u32) else {
                discard(body).await;
                return Err(
                    Error::Unavailable("the server is at its limit; try again".into()).into()
                );
            };
            match &mut share {
                Some(share) => share.merge(more),
                None => share = Some(more),
            }
        }
        let Some(frame) = body.frame().await else { return Ok((bytes, share)) };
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
