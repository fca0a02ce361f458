//! When a receiver that is down is next tried, and with which delivery.
//!
//! A receiver may only seem down, because it cannot take the events that happen to be oldest.
//! Every second probe therefore carries the newest event, and a new event does not wait long.

use std::time::Duration;

const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
const LONGEST_INTERVAL_WITH_NEW_EVENT: Duration = Duration::from_secs(3);

/// Times are in uptime.
#[derive(Debug)]
pub struct Probing {
    last_at: Duration,
    interval: Duration,
    pub takes_newest: bool,
    /// An event has been published since the newest was last tried.
    pub has_new_event: bool,
}

impl Probing {
    pub fn starting(now: Duration) -> Self {
        Self { last_at: now, interval: FIRST_INTERVAL, takes_newest: true, has_new_event: false }
    }

    pub fn next_at(&self) -> Duration {
        let longest =
            if self.has_new_event { LONGEST_INTERVAL_WITH_NEW_EVENT } else { LONGEST_INTERVAL };
        self.last_at + self.interval.min(longest)
    }

    pub fn started(&mut self) {
        self.has_new_event &= !self.takes_newest;
        self.takes_newest = !self.takes_newest;
    }

    pub fn finished(&mut self, now: Duration) {
        (self.last_at, self.interval) = (now, (self.interval * 2).min(LONGEST_INTERVAL));
    }
}
