//! How the store fails.

use std::panic::{AssertUnwindSafe, catch_unwind};

use surehook_core::fair_share::Exhausted;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// May pass by itself: the disk is full, or the database is away.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("free disk space is below SUREHOOK_MIN_FREE_DISK_MB, so new events are refused")]
    DiskLow,
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    /// Would fail again: a statement was refused, or a row makes no sense.
    #[error("the store failed: {0}")]
    Fault(String),
    #[error("{0}")]
    Setting(String),
    #[error("the encryption key is not the one that this store was written with")]
    WrongKey,
    #[error(
        "the store has format {found}, written by a newer Surehook; this one reads up to {known}"
    )]
    NewerFormat { found: i64, known: i64 },
}

impl Error {
    pub(crate) fn fault(cause: impl ToString) -> Self {
        Self::Fault(cause.to_string())
    }

    pub(crate) fn stopped() -> Self {
        Self::Unavailable("it is shutting down".into())
    }
}

/// Lets a bug fail the one request that met it. The panic's message has been printed by then.
pub(crate) fn catch_panic<T, E: From<Error>>(
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::fault("a panic").into()))
}
