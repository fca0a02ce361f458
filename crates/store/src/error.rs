//! How the store fails.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// May pass by itself: the disk is full, the database is away, the queue is at its limit.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("free disk space is below SUREHOOK_MIN_FREE_DISK_MB, so new events are refused")]
    DiskLow,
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
