//! When a receiver that is down is next tried, and with which delivery.
//!
//! A receiver may only seem down, because it cannot take the events that happen to be waiting.
//! Every second probe therefore carries the newest untried event, and events that are published
//! during the outage get extra probes in between.

use std::time::Duration;

const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// The time between extra probes. It is short only if the last event itself may have been at fault.
const EXTRA_INTERVAL: Duration = Duration::from_secs(3);
const SHORT_EXTRA_INTERVAL: Duration = Duration::from_millis(200);
/// Once this many probes have failed the outage is probably real, and extra ones come in bursts.
const BURSTS_AFTER: u32 = 64;
const BURST: u32 = 8;
const BURST_INTERVAL: Duration = Duration::from_secs(6);
/// The most extra probes that can be pending.
const MOST_EXTRA: u32 = 256;
/// For this long after an outage, new events still earn extra probes for the next one.
const MEMORY: Duration = Duration::from_secs(60);

/// Times are in uptime.
#[derive(Debug, Default)]
pub struct Probing {
    /// Set while the receiver is down.
    outage: Option<Outage>,
    ended_at: Option<Duration>,
    /// The pending extra probes. They outlast an outage, as a receiver that fails some events goes
    /// down again and again.
    extra_probes: u32,
}

#[derive(Debug)]
struct Outage {
    regular_at: Duration,
    interval: Duration,
    regular_takes_newest: bool,
    extra_at: Duration,
    is_extra_in_flight: bool,
    probes: u32,
}

impl Probing {
    pub fn is_on(&self) -> bool {
        self.outage.is_some()
    }

    pub fn start(&mut self, now: Duration) {
        self.outage = Some(Outage {
            regular_at: now + FIRST_INTERVAL,
            interval: FIRST_INTERVAL,
            regular_takes_newest: true,
            extra_at: now + SHORT_EXTRA_INTERVAL,
            is_extra_in_flight: false,
            probes: 0,
        });
    }

    pub fn stop(&mut self, now: Duration) {
        (self.outage, self.ended_at) = (None, Some(now));
    }

    pub fn event_published(&mut self, now: Duration) {
        let is_in_doubt = self.is_on() || self.ended_at.is_some_and(|at| now < at + MEMORY);
        self.extra_probes = if is_in_doubt { MOST_EXTRA.min(self.extra_probes + 1) } else { 0 };
    }

    pub fn every_event_is_tried(&mut self) {
        self.extra_probes = 0;
    }

    fn is_extra_next(&self) -> bool {
        self.extra_probes > 0 && self.outage.as_ref().is_some_and(|it| it.extra_at < it.regular_at)
    }

    /// `None` unless the receiver is down.
    pub fn next_at(&self) -> Option<Duration> {
        self.outage
            .as_ref()
            .map(|it| if self.is_extra_next() { it.extra_at } else { it.regular_at })
    }

    pub fn takes_newest(&self) -> bool {
        self.is_extra_next() || self.outage.as_ref().is_some_and(|it| it.regular_takes_newest)
    }

    pub fn probe_started(&mut self) {
        let is_extra = self.is_extra_next();
        let Some(outage) = &mut self.outage else { return };
        self.extra_probes -= u32::from(is_extra);
        outage.is_extra_in_flight = is_extra;
        outage.regular_takes_newest ^= !is_extra;
    }

    pub fn probe_finished(&mut self, may_blame_event: bool, now: Duration) {
        let Some(outage) = &mut self.outage else { return };
        outage.probes += 1;
        let ends_burst = outage.probes >= BURSTS_AFTER && outage.probes.is_multiple_of(BURST);
        let pause = match (may_blame_event, ends_burst) {
            (true, false) => SHORT_EXTRA_INTERVAL,
            (true, true) => BURST_INTERVAL,
            (false, _) => EXTRA_INTERVAL,
        };
        outage.extra_at = now + pause;
        if !outage.is_extra_in_flight {
            outage.interval = (outage.interval * 2).min(LONGEST_INTERVAL);
            outage.regular_at = now + outage.interval;
        }
    }
}
