//! The time, by the store's clock: PostgreSQL's, or the machine's for the embedded store.
//!
//! It runs on the monotonic clock, and only the writer corrects it, once it has dealt with any
//! jump. All nodes therefore agree on the time, whatever their own wall clocks say.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use surehook_core::time::Timestamp;

/// A smaller step does no harm.
pub const SMALLEST_JUMP: Duration = Duration::from_secs(5);

/// A moment on the monotonic clock, and the time that it was then.
static ORIGIN: LazyLock<(Instant, AtomicI64)> =
    LazyLock::new(|| (Instant::now(), system_micros().into()));

pub fn now() -> Timestamp {
    Timestamp(now_micros() / 1000)
}

pub fn now_micros() -> i64 {
    let (instant, micros) = &*ORIGIN;
    micros.load(Relaxed) + instant.elapsed().as_micros() as i64
}

pub fn system_micros() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

pub fn correct(micros: i64) {
    ORIGIN.1.fetch_add(micros, Relaxed);
}

/// Makes a time that was read a moment ago safe to schedule from, had the clock jumped since.
pub fn recent(time: Timestamp, longest_ago: Duration) -> Timestamp {
    let now = now();
    time.clamp(now - longest_ago, now + SMALLEST_JUMP)
}
