//! Which phase an attempt is in, and how long each took.

use std::time::Duration;

use surehook_core::{
    attempt::Timings,
    diagnosis::{Cause, Failure},
    target::Target,
};
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub enum Phase {
    Dns,
    Connect,
    Tls,
    Wait,
}

pub struct Stopwatch {
    pub deadline: Instant,
    started: Instant,
    phase: Phase,
    phase_started: Instant,
    spent: [Duration; 4],
}

impl Stopwatch {
    pub fn start(timeout: Duration) -> Self {
        let now = Instant::now();
        let spent = Default::default();
        Self {
            deadline: now + timeout,
            started: now,
            phase: Phase::Connect,
            phase_started: now,
            spent,
        }
    }

    pub fn enter(&mut self, phase: Phase) {
        let now = Instant::now();
        self.spent[self.phase as usize] += now - self.phase_started;
        (self.phase, self.phase_started) = (phase, now);
    }

    pub fn stop(&mut self) -> (Duration, Timings) {
        self.enter(self.phase);
        let [dns_ms, connect_ms, tls_ms, wait_ms] = self.spent.map(|it| it.as_millis() as u32);
        (self.phase_started - self.started, Timings { dns_ms, connect_ms, tls_ms, wait_ms })
    }

    pub fn timed_out(&self, target: &Target) -> Failure {
        let (cause, what) = match self.phase {
            Phase::Dns => (Cause::ResolverTimeout, "The DNS lookup of"),
            Phase::Connect => (Cause::ConnectTimeout, "Connecting to"),
            Phase::Tls => (Cause::HandshakeTimeout, "The TLS handshake with"),
            Phase::Wait => (Cause::ResponseTimeout, "The request to"),
        };
        let (host, timeout) = (target.authority(), self.deadline - self.started);
        Failure::new(cause, format!("{what} {host} got no answer within {timeout:?}."))
    }
}
