//! What is kept of an hour's attempts. Summaries add up, so any range is quick to read.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{diagnosis::ErrorLabel, time::Timestamp};

/// Each bucket of durations is this much wider than the last, which puts a percentile within 1 %
/// before it is rounded to a millisecond.
const GROWTH: f64 = 1.02;

/// Hours since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hour(pub i64);

impl Hour {
    const MILLIS: i64 = Duration::from_hours(1).as_millis() as i64;

    pub fn of(time: Timestamp) -> Self {
        Self(time.0.div_euclid(Self::MILLIS))
    }

    pub fn start(self) -> Timestamp {
        Timestamp(self.0 * Self::MILLIS)
    }
}

/// Stored summaries hold exactly this many counts, without their names.
const STORED_LABELS: usize = 9;
const _: () = assert!(ErrorLabel::ALL.len() == STORED_LABELS, "stored summaries need a migration");

/// Where a label's count is stored. It does not depend on the order in which labels are declared.
fn column(label: ErrorLabel) -> usize {
    match label {
        ErrorLabel::Ok => 0,
        ErrorLabel::Http3xx => 1,
        ErrorLabel::Http4xx => 2,
        ErrorLabel::Http5xx => 3,
        ErrorLabel::Timeout => 4,
        ErrorLabel::Ssl => 5,
        ErrorLabel::Dns => 6,
        ErrorLabel::Connection => 7,
        ErrorLabel::Error => 8,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    by_label: [u64; STORED_LABELS],
    total_ms: u64,
    /// Buckets and their counts, in order. Most summaries use a handful, which is why this is not
    /// one of the dense sketches that crates offer.
    durations: Vec<(u16, u64)>,
}

impl Summary {
    pub fn add(&mut self, label: ErrorLabel, duration_ms: u32) {
        self.by_label[column(label)] += 1;
        self.total_ms += u64::from(duration_ms);
        let bucket =
            if duration_ms == 0 { 0 } else { f64::from(duration_ms).log(GROWTH).ceil() as u16 + 1 };
        self.add_to_bucket(bucket, 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.by_label.iter_mut().zip(other.by_label).for_each(|(own, more)| *own += more);
        self.total_ms += other.total_ms;
        other.durations.iter().for_each(|(bucket, count)| self.add_to_bucket(*bucket, *count));
    }

    fn add_to_bucket(&mut self, bucket: u16, count: u64) {
        match self.durations.binary_search_by_key(&bucket, |it| it.0) {
            Ok(place) => self.durations[place].1 += count,
            Err(place) => self.durations.insert(place, (bucket, count)),
        }
    }

    pub fn count(&self, label: ErrorLabel) -> u64 {
        self.by_label[column(label)]
    }

    pub fn total(&self) -> u64 {
        self.by_label.iter().sum()
    }

    /// From 0 to 1, or `None` with no attempts, as for the figures below.
    pub fn share(&self, label: ErrorLabel) -> Option<f64> {
        (self.total() > 0).then(|| self.count(label) as f64 / self.total() as f64)
    }

    pub fn average_ms(&self) -> Option<f64> {
        (self.total() > 0).then(|| self.total_ms as f64 / self.total() as f64)
    }

    /// By nearest rank.
    pub fn percentile_ms(&self, percent: u64) -> Option<u32> {
        let (rank, mut seen) = ((self.total() * percent).div_ceil(100), 0);
        let (bucket, _) = self.durations.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let middle = GROWTH.powi(i32::from(*bucket) - 1) * 2.0 / (1.0 + GROWTH);
        Some(if *bucket == 0 { 0 } else { middle.round() as u32 })
    }
}

impl<'a> std::iter::Sum<&'a Self> for Summary {
    fn sum<I: Iterator<Item = &'a Self>>(summaries: I) -> Self {
        let mut sum = Self::default();
        summaries.for_each(|summary| sum.merge(summary));
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_comes_back_within_two_percent() {
        for duration_ms in 0..=61_000 {
            let mut summary = Summary::default();
            summary.add(ErrorLabel::Ok, duration_ms);
            let error = summary.percentile_ms(50).unwrap().abs_diff(duration_ms);
            assert!(f64::from(error) <= 0.02 * f64::from(duration_ms), "{duration_ms}");
        }
    }

    #[test]
    fn merged_parts_give_the_percentiles_of_the_whole() {
        let (mut rng, mut parts) = (fastrand::Rng::with_seed(1), vec![Summary::default(); 7]);
        let mut durations: Vec<_> = (0..5000).map(|_| 60_000f64.powf(rng.f64()) as u32).collect();
        durations.iter().for_each(|duration| parts[rng.usize(..7)].add(ErrorLabel::Ok, *duration));
        durations.sort_unstable();
        let whole: Summary = parts.iter().sum();
        for percent in [50, 95, 99] {
            let exact = f64::from(durations[50 * percent - 1]);
            assert!(
                (f64::from(whole.percentile_ms(percent as u64).unwrap()) / exact - 1.0).abs()
                    <= 0.02
            );
        }
    }
}
