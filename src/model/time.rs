//! Instants and lengths of time, in whole microseconds. Nothing here reads a clock.

use std::{fmt, ops, str::FromStr, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Microseconds since 1970. Written as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// A length of time in microseconds, never negative. Written as Go writes it: `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub i64);

impl Time {
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond())
    }
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn duration(self) -> Duration {
        Duration::from_micros(self.0.max(0).unsigned_abs())
    }
}

impl ops::Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl ops::Sub for Time {
    type Output = Span;

    /// The time since `earlier`, or zero if the clock has gone back.
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0))
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let timestamp: Result<Timestamp, _> = text.parse();
        timestamp.map(Self::from).map_err(|_| format!("`{text}` is not a time; write it like 2026-01-31T14:00:00Z"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = || format!("`{text}` is not a duration; write it like 90s, 10m or 1h30m");
        if text == "0" {
            return Ok(Self::ZERO);
        }
        // Go allows a fraction on any unit and units in any order, so each term is read alone.
        let mut total = 0_i64;
        let mut rest = text;
        loop {
            let is_number = |c: char| c.is_ascii_digit() || c == '.';
            let unit = rest.find(|c| !is_number(c)).filter(|&at| at > 0).ok_or_else(bad)?;
            let end = rest[unit..].find(is_number).map_or(rest.len(), |at| unit + at);
            if !["h", "m", "s", "ms", "us", "µs", "ns"].contains(&&rest[unit..end]) {
                return Err(bad());
            }
            let term: SignedDuration = format!("0{}", &rest[..end]).parse().map_err(|_| bad())?;
            total = i64::try_from(term.as_micros()).ok().and_then(|term| total.checked_add(term)).ok_or_else(bad)?;
            rest = &rest[end..];
            if rest.is_empty() {
                return Ok(Self(total));
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MINUTE: i64 = 60_000_000;
        let (hours, minutes, rest) = (self.0 / (60 * MINUTE), self.0 / MINUTE % 60, Self(self.0 % MINUTE));
        if hours > 0 {
            write!(f, "{hours}h")?;
        }
        if minutes > 0 {
            write!(f, "{minutes}m")?;
        }
        if rest.0 > 0 || self.0 < MINUTE {
            write!(f, "{}s", rest.as_seconds())?;
        }
        Ok(())
    }
}

macro_rules! serde_as_text {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
serde_as_text!(Time, Span);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_go_reads_them() {
        let cases = [
            ("90s", 90_000_000),
            ("1h30m", 5_400_000_000),
            ("1.5h", 5_400_000_000),
            (".5s", 500_000),
            ("30m1h", 5_400_000_000),
            ("250ms", 250_000),
            ("0", 0),
        ];
        for (text, micros) in cases {
            assert_eq!(text.parse(), Ok(Span(micros)), "{text}");
            assert_eq!(Span(micros).to_string().parse(), Ok(Span(micros)), "{text} written and read again");
        }
        for text in ["", "10", "-1s", "1d", "s", "1 s", "1..2s", "99999999999999999h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
