//! Why a use case was refused. Each front turns these into its own kind of reply.

use surehook_core::{fair_share::Exhausted, invalid::Invalid};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API key is missing, unknown or revoked; send Authorization: Bearer <key>")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(String),
    /// Also what a key gets for anything of another space.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Gone(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    TooLarge(Invalid),
    /// The caller is over its fair share of something, or the server has no more of it.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    /// Nothing is wrong with the request, and it may be sent again.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    pub(crate) fn not_found(what: &str, id: impl std::fmt::Display) -> Self {
        Self::NotFound(format!("there is no {what} {id}"))
    }

    /// The same error, about one item of a larger request.
    pub(crate) fn within(self, item: &str) -> Self {
        match self {
            Self::Invalid(fault) => Self::Invalid(fault.within(item)),
            Self::TooLarge(fault) => Self::TooLarge(fault.within(item)),
            Self::NotFound(text) => Self::NotFound(format!("{item}: {text}")),
            Self::Conflict(text) => Self::Conflict(format!("{item}.{text}")),
            other => other,
        }
    }

    pub(crate) fn erased() -> Self {
        Self::Gone("the event's data has been erased".into())
    }

    pub(crate) fn unknown_or_purged(what: &str, id: impl std::fmt::Display) -> Self {
        Self::NotFound(format!("{what} {id} is unknown or purged"))
    }
}

impl From<surehook_store::Error> for Error {
    /// The cause is for the operator: it may name files and hosts that tenants should not see.
    fn from(error: surehook_store::Error) -> Self {
        match error {
            surehook_store::Error::DiskLow => return Self::Unavailable(error.to_string()),
            surehook_store::Error::Exhausted(cause) => return cause.into(),
            surehook_store::Error::Unavailable(_) => tracing::debug!(%error),
            _ => tracing::error!(%error),
        }
        Self::Unavailable("the store cannot do this right now; try again".into())
    }
}
