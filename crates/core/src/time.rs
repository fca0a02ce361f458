//! Points in time and lengths of time, to the millisecond.

use std::{
    fmt,
    ops::{Add, Sub},
    str::FromStr,
    time::{Duration, SystemTime},
};

use utoipa::openapi::{KnownFormat, ObjectBuilder, SchemaFormat};

/// Milliseconds since the Unix epoch. The API shows exactly what is stored, so a returned time
/// works as a filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NEVER: Self = Self(i64::MAX);

    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// For people, such as `2 Jan 2027, 09:30 UTC`.
    pub fn readable(self) -> String {
        self.to_jiff().strftime("%-d %b %Y, %H:%M UTC").to_string()
    }

    fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }

    /// The time from `earlier` to this one, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // A query string turns the unescaped plus of an offset into a space.
        let with_plus = || text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
        (text.parse::<jiff::Timestamp>().ok())
            .or_else(|| with_plus()?.parse().ok())
            .or_else(|| format!("{text}T00:00:00Z").parse().ok())
            .map(|time| Self(time.as_millisecond()))
            .ok_or(
                "must be a time with its zone, such as 2027-01-31T09:30:00Z, or a UTC date".into(),
            )
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.3}", self.to_jiff())
    }
}

json_string!(
    Timestamp,
    ObjectBuilder::new().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)))
);

const UNITS: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// A length of time such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    millis: u64,
    /// The index in `UNITS` to start from when shown, so that `72h` does not come back as `3d`.
    largest_unit: u8,
}

impl Span {
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let duration = humantime::parse_duration(&text)
            .map_err(|_| "must be a duration with its unit, such as 250ms, 90s, 1h30m or 3d")?;
        let first_unit = text.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty());
        let largest_unit = UNITS.iter().position(|(unit, _)| Some(*unit) == first_unit);
        Ok(Self { millis: millis(duration) as u64, largest_unit: largest_unit.unwrap_or(0) as u8 })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.millis == 0 {
            return formatter.write_str("0s");
        }
        let mut rest = self.millis;
        for (unit, size) in &UNITS[self.largest_unit.into()..] {
            if rest >= *size {
                write!(formatter, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

json_string!(Span, ObjectBuilder::new().examples(["90s"]));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_time_is_the_same_time() {
        for text in [
            "2027-01-02T00:00:00.000Z",
            " 2027-01-02t00:00:00z ",
            "2027-01-02 00:00:00Z",
            "2027-01-02T07:00:00+07:00",
            "2027-01-02T07:00:00 07:00",
            "2027-01-02",
        ] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), "2027-01-02T00:00:00.000Z");
        }
    }

    #[test]
    fn an_ambiguous_time_is_refused() {
        for text in ["2027-01-02T07:00:00", "2027-01-02 07:00", "01/02/2027", "1798848000"] {
            assert!(text.parse::<Timestamp>().unwrap_err().contains("zone"), "{text}");
        }
    }

    #[test]
    fn a_span_comes_back_as_it_was_written() {
        for text in ["250ms", "90s", "1h30m", "72h", "3d", "0s"] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), text);
        }
        assert_eq!(" 5M ".parse::<Span>().unwrap().duration(), Duration::from_secs(300));
        assert!("90".parse::<Span>().is_err());
    }
}
