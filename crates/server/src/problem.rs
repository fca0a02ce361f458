//! Errors as RFC 9457 problem documents.
//!
//! 400 is a request that cannot be parsed, 422 one whose content is wrong, and 413 one over a size
//! limit. 429 is a caller over its fair share. Whatever is not the caller's fault is 503. Both are
//! safe to send again.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use surehook_core::{fair_share::Exhausted, invalid::Invalid};
use surehook_engine::Error;
use utoipa::ToSchema;

pub const MEDIA_TYPE: &str = "application/problem+json";

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    pub title: &'static str,
    pub status: u16,
    /// The cause, for a person to read.
    pub detail: String,
    /// The field at fault, such as `events[2].name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.to_string(),
            field: None,
        }
    }

    fn of_field(status: StatusCode, fault: Invalid) -> Self {
        Self { field: Some(fault.field.clone()), ..Self::new(status, fault) }
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such route; see /docs")
    }

    pub fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take this method")
    }
}

impl From<Invalid> for Problem {
    fn from(fault: Invalid) -> Self {
        Self::of_field(StatusCode::UNPROCESSABLE_ENTITY, fault)
    }
}

impl From<Exhausted> for Problem {
    fn from(cause: Exhausted) -> Self {
        Error::from(cause).into()
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(fault) => return fault.into(),
            Error::TooLarge(fault) => return Self::of_field(StatusCode::PAYLOAD_TOO_LARGE, fault),
            Error::Unauthenticated => StatusCode::UNAUTHORIZED,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Gone(_) => StatusCode::GONE,
            Error::Exhausted(Exhausted::OwnShare(_)) => StatusCode::TOO_MANY_REQUESTS,
            Error::Exhausted(Exhausted::Everything(_)) | Error::Unavailable(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("made from a status");
        let mut response =
            (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
