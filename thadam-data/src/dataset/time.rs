//! Reads times as devices write them.

use std::time::Duration;

use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::config::Unit;
use crate::json::number::{NotScaled, natural, scale};
use crate::json::paths::Pointer;
use crate::json::value::{Kind, Value};
use crate::time::{BILLION, Time};

const OUT_OF_RANGE: &str = "is outside the years 0 to 9999; check the `unit`";

/// A dataset's `time`.
#[derive(Debug)]
pub(crate) struct EventTime {
    pub field: Pointer,
    pub format: TimeFormat,
    pub max_skew: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct TimeFormat {
    pub unit: Unit,
    pub zone: Option<TimeZone>,
}

impl TimeFormat {
    /// An error is in words that follow "which".
    #[inline]
    pub fn read(
        &self,
        value: Value,
        json: &[u8],
        buffer: &mut Vec<u8>,
        captured_ns: i64,
    ) -> Result<Time, &'static str> {
        let (shift, unit_ns) = match self.unit {
            Unit::S => (9, BILLION),
            Unit::Ms => (6, 1_000_000),
            Unit::Us => (3, 1_000),
            Unit::Ns => (0, 1),
            Unit::Rfc3339 if value.kind == Kind::String => {
                return self.read_text(value.text(json, buffer).trim_ascii(), captured_ns);
            }
            Unit::Rfc3339 => {
                return Err("is not text; for a number, set `unit` to s, ms, us or ns");
            }
        };
        let digits = value.bytes(json);
        if value.kind == Kind::Natural && digits.len() <= 19 {
            let count = natural(digits);
            if let Some(time_ns) = i64::try_from(count).ok().and_then(|n| n.checked_mul(unit_ns)) {
                return Ok(Time::from_ns(time_ns));
            }
        }
        match scale(value.text(json, buffer).trim_ascii(), shift) {
            Ok(scaled) => Time::checked_from_ns(scaled.floor).ok_or(OUT_OF_RANGE),
            Err(NotScaled::TooLarge) => Err(OUT_OF_RANGE),
            Err(NotScaled::NotANumber) => Err("is not a number; for a date, set `unit: rfc3339`"),
        }
    }

    fn read_text(&self, text: &str, captured_ns: i64) -> Result<Time, &'static str> {
        const NOT_A_TIME: &str = "is not a date and time such as 2026-01-15T12:00:00Z";
        let pieces = Pieces::parse(text).map_err(|_| NOT_A_TIME)?;
        let civil = pieces.date().to_datetime(pieces.time().ok_or(NOT_A_TIME)?);
        let at = |offset: Offset| {
            let time = offset.to_timestamp(civil).map_err(|_| OUT_OF_RANGE)?;
            Time::checked_from_ns(time.as_nanosecond()).ok_or(OUT_OF_RANGE)
        };
        if let Some(offset) = pieces.to_numeric_offset() {
            return at(offset);
        }
        let named = pieces.to_time_zone().map_err(|_| "names an unknown time zone")?;
        let zone = named.as_ref().or(self.zone.as_ref());
        let zone = zone.ok_or("has no offset; set `timezone` to the device's zone")?;
        match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => at(offset),
            AmbiguousOffset::Fold { before, after } => {
                Ok(std::cmp::min_by_key(at(before)?, at(after)?, |time| time.distance(captured_ns)))
            }
            AmbiguousOffset::Gap { .. } => Err("never occurs in that `timezone`: clocks skip it"),
        }
    }
}
