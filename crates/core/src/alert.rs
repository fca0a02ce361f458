//! What people are told of a webhook's trouble, and when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    diagnosis::{Cause, ErrorLabel},
    id::{SpaceId, WebhookId},
    text::Line,
    time::Timestamp,
};

/// How long a single delivery fails before it is reported, and the least time between digests.
pub const DIGEST_INTERVAL: Duration = Duration::from_hours(1);

words! {
    /// These are also the names of the events in the `system` space.
    pub enum AlertKind {
        Failing = "webhook.failing",
        Recovered = "webhook.recovered",
        Disabled = "webhook.disabled",
        DeliveriesFailed = "deliveries.failed",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    pub space: SpaceId,
    pub webhook: WebhookId,
    pub webhook_name: Option<Line>,
    /// With its secrets masked.
    pub url: String,
    pub since: Timestamp,
    /// Of the latest failed attempt.
    pub error_label: Option<ErrorLabel>,
    pub cause: Option<Cause>,
    pub detail: Option<String>,
    pub fix: Option<String>,
    /// Open deliveries.
    pub waiting: u64,
    /// When the first of those runs out of retries or window, if nothing changes.
    pub first_given_up_at: Option<Timestamp>,
    /// Deliveries that have been given up since the last report.
    pub failed: u64,
    /// Deliveries that have now been failing for an hour.
    pub struggling: u64,
    /// Of some of the deliveries in trouble.
    pub object_ids: Vec<Line>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Quiet,
    /// People know of the trouble that began at `since`.
    Told {
        since: Timestamp,
        at: Timestamp,
    },
    /// They have reactivated it since, and will want to know whether that worked.
    Retrying {
        since: Timestamp,
    },
    Owed {
        kind: AlertKind,
        since: Timestamp,
    },
}

/// What has been told about one webhook, and what is owed. It changes in the commit that stores
/// the alert, so one incident gives one alert of each kind, across restarts and nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alerts {
    stage: Stage,
    digest_due: Option<Timestamp>,
    digested_at: Option<Timestamp>,
    /// Deliveries that were in trouble before this have been reported.
    pub reported_until: Timestamp,
}

impl Alerts {
    pub fn is_quiet(&self) -> bool {
        self.stage == Stage::Quiet && self.digest_due.is_none()
    }

    pub fn succeeded(&mut self) {
        if let Stage::Told { since, .. } | Stage::Retrying { since } = self.stage {
            self.stage = Stage::Owed { kind: AlertKind::Recovered, since };
        }
    }

    pub fn reactivated(&mut self) {
        if let Stage::Told { since, .. } = self.stage {
            self.stage = Stage::Retrying { since };
        }
    }

    pub fn disabled(&mut self, failing_since: Timestamp) {
        self.stage = Stage::Owed { kind: AlertKind::Disabled, since: failing_since };
    }

    /// A delivery has been given up, or will have been failing for an hour, at this time.
    pub fn delivery_in_trouble(&mut self, at: Timestamp) {
        self.digest_due = Some(self.digest_due.map_or(at, |earlier| earlier.min(at)));
    }

    /// The alert to raise now, and since when its trouble has lasted. Trouble must last for
    /// `patience`, so that the first failures of an outage are not reported by themselves.
    pub fn due(
        &self,
        failing_since: Option<Timestamp>,
        patience: Duration,
        now: Timestamp,
    ) -> Option<(AlertKind, Timestamp)> {
        let digest_from = match (self.stage, failing_since) {
            (Stage::Owed { kind, since }, _) => return Some((kind, since)),
            (Stage::Quiet | Stage::Retrying { .. }, Some(since)) => {
                return (now >= since + patience).then_some((AlertKind::Failing, since));
            }
            // An incident gets one digest, once the news of it is an hour old.
            (Stage::Told { at, .. }, _) if self.digested_at > Some(at) => return None,
            (Stage::Told { at, .. }, _) => Some(at),
            (Stage::Quiet | Stage::Retrying { .. }, None) => self.digested_at,
        };
        let since = self.digest_due?;
        let is_time =
            now >= since + patience && digest_from.is_none_or(|at| now >= at + DIGEST_INTERVAL);
        is_time.then_some((AlertKind::DeliveriesFailed, since))
    }

    /// `alert` reports on everything up to `now`.
    pub fn raised(&mut self, alert: &Alert, now: Timestamp) {
        // Deliveries that are still open may yet come to have been failing for an hour.
        let look_again = (alert.waiting > 0).then(|| now + DIGEST_INTERVAL / 4);
        match alert.kind {
            AlertKind::Failing | AlertKind::Disabled => {
                self.stage = Stage::Told { since: alert.since, at: now }
            }
            AlertKind::Recovered => {
                (self.stage, self.digest_due, self.reported_until) = (Stage::Quiet, look_again, now)
            }
            AlertKind::DeliveriesFailed if alert.is_empty() => self.digest_due = look_again,
            // Looks again in an hour, for deliveries that were noted behind these.
            AlertKind::DeliveriesFailed => {
                (self.digest_due, self.digested_at, self.reported_until) =
                    (Some(now), Some(now), now);
            }
        }
    }
}

impl Alert {
    /// A digest whose deliveries have all succeeded meanwhile.
    pub fn is_empty(&self) -> bool {
        self.kind == AlertKind::DeliveriesFailed && self.failed + self.struggling == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A delivery is given up each minute for `minutes`. Returns the minute of each alert.
    fn alerts_when(minutes: u64, is_outage: bool) -> Vec<(u64, AlertKind)> {
        let (mut alerts, mut raised) = (Alerts::default(), Vec::new());
        for minute in 0..300 {
            let now = Timestamp(0) + Duration::from_mins(minute);
            if minute < minutes {
                alerts.delivery_in_trouble(now)
            } else {
                alerts.succeeded()
            }
            let failing_since = (is_outage && minute < minutes).then_some(Timestamp(0));
            let Some((kind, since)) = alerts.due(failing_since, Duration::from_mins(5), now) else {
                continue;
            };
            let is_news = alerts.reported_until < Timestamp(0) + Duration::from_mins(minutes);
            let alert = serde_json::json!({
                "kind": kind, "since": since, "space": "a", "webhook": "b", "url": "", "waiting": 0,
                "failed": u64::from(is_news), "struggling": 0, "object_ids": [],
            });
            let alert: Alert = serde_json::from_value(alert).unwrap();
            alerts.raised(&alert, now);
            raised.extend((!alert.is_empty()).then_some((minute, kind)));
        }
        assert!(alerts.is_quiet());
        raised
    }

    #[test]
    fn an_outage_gives_one_alert_of_each_kind_and_single_failures_a_digest_an_hour() {
        use AlertKind::{DeliveriesFailed as Digest, Failing, Recovered};
        assert_eq!(alerts_when(30, true), [(5, Failing), (30, Recovered)]);
        assert_eq!(alerts_when(200, true), [(5, Failing), (65, Digest), (200, Recovered)]);
        assert_eq!(alerts_when(3, true), [(5, Digest)]);
        assert_eq!(alerts_when(100, false), [(5, Digest), (65, Digest), (125, Digest)]);
    }
}
