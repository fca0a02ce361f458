//! When a receiver that is down is next tried.

use std::time::Duration;

const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// Times are in uptime.
#[derive(Debug)]
pub struct Probing {
    pub next_at: Duration,
    interval: Duration,
}

impl Probing {
    pub fn starting(now: Duration) -> Self {
        Self { next_at: now + FIRST_INTERVAL, interval: FIRST_INTERVAL }
    }

    pub fn probed(&mut self, now: Duration) {
        self.interval = (self.interval * 2).min(LONGEST_INTERVAL);
        self.next_at = now + self.interval;
    }
}
