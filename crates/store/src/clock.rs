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
    LazyLock::new(|| (Instant::now(), Timestamp::from(SystemTime::now()).0.into()));

pub fn now() -> Timestamp {
    let (instant, millis) = &*ORIGIN;
    Timestamp(millis.load(Relaxed)) + instant.elapsed()
}

/// How long this process has kept the time.
pub fn uptime() -> Duration {
    ORIGIN.0.elapsed()
}

pub fn correct(millis: i64) {
    ORIGIN.1.fetch_add(millis, Relaxed);
}

/// How many milliseconds the store's clock is ahead, beyond the time that asking for it has taken.
pub fn drift(asked_at: Timestamp, answer: Timestamp) -> i64 {
    answer.0 - answer.clamp(asked_at, now().max(asked_at)).0
}

pub fn is_jump(drift: i64) -> bool {
    Duration::from_millis(drift.unsigned_abs()) >= SMALLEST_JUMP
}

/// Makes a time that was read a moment ago safe to schedule from, had the clock jumped since.
pub fn recent(time: Timestamp, longest_ago: Duration) -> Timestamp {
    let now = now();
    time.clamp(now - longest_ago, now + SMALLEST_JUMP)
}
