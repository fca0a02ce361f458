//! Statistics of attempts, read from hourly summaries.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use surehook_core::{
    access::Permission,
    diagnosis::ErrorLabel,
    findings::{self, Finding, HOURS_BACK},
    id::{SpaceId, WebhookId},
    invalid::require,
    summary::{Hour, Summary},
    time::Timestamp,
};
use surehook_store::Scope;
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Engine, Result, now};

const MAX_DAYS: u32 = 400;
/// Longer ranges get a point a day.
const MAX_HOURLY_POINTS: i64 = 8 * 24;
const MAX_CERTIFICATE_FINDINGS: usize = 20;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct StatisticsQuery {
    pub space: Option<SpaceId>,
    pub webhook: Option<WebhookId>,
    /// How far back from `to` to go. Defaults to 7.
    pub days: Option<u32>,
    /// In place of `days`. Its whole hour is included, as is that of `to`.
    pub from: Option<Timestamp>,
    /// Defaults to now.
    pub to: Option<Timestamp>,
}

/// Rates and durations are `null` when there are no attempts.
#[derive(Debug, Serialize, ToSchema)]
pub struct Figures {
    pub total: u64,
    pub success: u64,
    pub failed: u64,
    /// In percent.
    pub success_rate: Option<f64>,
    pub avg_duration_ms: Option<f64>,
    pub p50_duration_ms: Option<u32>,
    pub p95_duration_ms: Option<u32>,
    pub p99_duration_ms: Option<u32>,
}

impl From<&Summary> for Figures {
    fn from(summary: &Summary) -> Self {
        let (total, success) = (summary.total(), summary.count(ErrorLabel::Ok));
        Self {
            total,
            success,
            failed: total - success,
            // Rounded down, so that only a clean record shows 100.
            success_rate: (success * 100_000).checked_div(total).map(|rate| rate as f64 / 1000.0),
            avg_duration_ms: summary
                .average_ms()
                .map(|average| (average * 1000.0).round() / 1000.0),
            p50_duration_ms: summary.percentile_ms(50),
            p95_duration_ms: summary.percentile_ms(95),
            p99_duration_ms: summary.percentile_ms(99),
        }
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct LabelCount {
    pub label: ErrorLabel,
    pub count: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Point {
    pub start: Timestamp,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Statistics {
    /// The range, rounded out to whole hours.
    pub from: Timestamp,
    pub to: Timestamp,
    #[serde(flatten)]
    pub figures: Figures,
    /// The labels that occurred, `OK` included, the most common first.
    pub errors: Vec<LabelCount>,
    /// A point an hour, or a point a day (UTC) for ranges over 8 days.
    pub series: Vec<Point>,
    /// About the present, whatever the range.
    pub findings: Vec<Finding>,
}

impl StatisticsQuery {
    fn hours(&self) -> Result<(i64, i64)> {
        let Self { days, from, to, .. } = *self;
        require(days.is_none() || from.is_none(), "days", "cannot be given together with from")?;
        let (days, to) = (days.unwrap_or(7), to.unwrap_or_else(now));
        require((1..=MAX_DAYS).contains(&days), "days", "must be from 1 to 400")?;
        let from = from.unwrap_or(to - Duration::from_hours(24) * days);
        require(from <= to, "from", "must not be after to")?;
        let (Hour(first), Hour(last)) = (Hour::of(from), Hour::of(to));
        require(
            last - first <= i64::from(MAX_DAYS) * 24,
            "from",
            "is over the limit of 400 days before to",
        )?;
        Ok((first, last))
    }
}

impl Engine {
    pub async fn statistics(&self, caller: &Caller, query: StatisticsQuery) -> Result<Statistics> {
        caller.require(Permission::Read)?;
        let (caller, (first, last), now) =
            (self.confine(caller.clone(), query.space.as_ref())?, query.hours()?, now());
        let (scope, certificates) = {
            let catalog = self.store.catalog();
            let webhook = query
                .webhook
                .as_ref()
                .map(|id| caller.webhook(&catalog, id))
                .transpose()?
                .map(|it| it.seq);
            let scope =
                webhook.map(Scope::Webhook).or(caller.scope(&catalog, None)?.map(Scope::Space));
            let covered = catalog
                .troubled_webhooks()
                .filter(|it| caller.sees(it.space) && webhook.is_none_or(|seq| seq == it.seq));
            let certificates: Vec<_> = covered
                .filter_map(|it| findings::in_certificate(it))
                .take(MAX_CERTIFICATE_FINDINGS)
                .collect();
            (scope.unwrap_or(Scope::Server), certificates)
        };
        let Hour(present) = Hour::of(now);
        let hours = self
            .store
            .summaries(
                caller.owner(),
                vec![scope],
                (first..=last).chain(present - HOURS_BACK..=present).collect(),
            )
            .await?
            .remove(0);

        let step = if last - first > MAX_HOURLY_POINTS { 24 } else { 1 };
        let points: Vec<(Hour, Summary)> = (first.div_euclid(step)..=last.div_euclid(step))
            .map(|point| (Hour(first.max(point * step)), Hour(last.min((point + 1) * step - 1))))
            .map(|(start, end)| (start, hours.range(start..=end).map(|(_, summary)| summary).sum()))
            .collect();
        let whole: Summary = points.iter().map(|(_, summary)| summary).sum();
        let counts = ErrorLabel::ALL
            .iter()
            .map(|label| LabelCount { label: *label, count: whole.count(*label) });
        let mut errors: Vec<_> = counts.filter(|it| it.count > 0).collect();
        errors.sort_by_key(|it| std::cmp::Reverse(it.count));
        Ok(Statistics {
            from: Hour(first).start(),
            to: Hour(last + 1).start(),
            figures: Figures::from(&whole),
            errors,
            series: points
                .iter()
                .map(|(hour, it)| Point { start: hour.start(), figures: it.into() })
                .collect(),
            findings: findings::in_summaries(&hours, now).into_iter().chain(certificates).collect(),
        })
    }
}
