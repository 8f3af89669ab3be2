//! Reads times as devices write them, and writes them as RFC 3339 with nanoseconds.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::config::Unit;
use super::number::{NotScaled, natural, scale};
use super::paths::Pointer;
use super::value::{Kind, Value};

const BILLION: i64 = 1_000_000_000;

/// From the first day of the year 0 to the last but one of 9999: RFC 3339 has four digits for it.
const SECONDS: RangeInclusive<i64> = -62_167_219_200..=253_402_207_200;
const OUT_OF_RANGE: &str = "is outside the years 0 to 9999; check the `unit`";

/// A dataset's `time`.
#[derive(Debug)]
pub(super) struct EventTime {
    pub field: Pointer,
    pub format: TimeFormat,
    pub max_skew: Option<Duration>,
}

#[derive(Debug)]
pub(super) struct TimeFormat {
    pub unit: Unit,
    pub zone: Option<TimeZone>,
}

/// A time since 1970, within [`SECONDS`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Time {
    seconds: i64,
    nanoseconds: u32,
}

impl Time {
    pub fn captured(time_ns: i64) -> Self {
        Self {
            seconds: time_ns.div_euclid(BILLION),
            nanoseconds: time_ns.rem_euclid(BILLION) as u32,
        }
    }

    fn new(since_1970: i128) -> Result<Self, &'static str> {
        let seconds = i64::try_from(since_1970.div_euclid(BILLION.into())).ok();
        let seconds = seconds.filter(|seconds| SECONDS.contains(seconds)).ok_or(OUT_OF_RANGE)?;
        Ok(Self { seconds, nanoseconds: since_1970.rem_euclid(BILLION.into()) as u32 })
    }

    /// In nanoseconds.
    pub fn distance(self, time_ns: i64) -> u128 {
        let this = i128::from(self.seconds) * i128::from(BILLION) + i128::from(self.nanoseconds);
        this.abs_diff(time_ns.into())
    }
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
                return Ok(Time::captured(time_ns));
            }
        }
        match scale(value.text(json, buffer).trim_ascii(), shift) {
            Ok(scaled) => Time::new(scaled.floor),
            Err(NotScaled::TooLarge) => Err(OUT_OF_RANGE),
            Err(NotScaled::NotANumber) => Err("is not a number; for a date, set `unit: rfc3339`"),
        }
    }

    fn read_text(&self, text: &str, captured_ns: i64) -> Result<Time, &'static str> {
        const NOT_A_TIME: &str = "is not a date and time such as 2026-01-15T12:00:00Z";
        let pieces = Pieces::parse(text).map_err(|_| NOT_A_TIME)?;
        let civil = pieces.date().to_datetime(pieces.time().ok_or(NOT_A_TIME)?);
        let at = |offset: Offset| {
            Time::new(offset.to_timestamp(civil).map_err(|_| OUT_OF_RANGE)?.as_nanosecond())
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

/// Keeps the text of the time that it wrote last, since the next is mostly in the same second.
pub(super) struct TimeWriter {
    last: Time,
    text: [u8; 32],
}

impl Default for TimeWriter {
    fn default() -> Self {
        Self { last: Time::captured(0), text: *b"\"1970-01-01T00:00:00.000000000Z\"" }
    }
}

impl TimeWriter {
    /// The time as a JSON string.
    #[inline]
    pub fn quoted(&mut self, time: Time) -> &[u8; 32] {
        if time.seconds != self.last.seconds {
            self.set_second(time.seconds);
        }
        if time.nanoseconds != self.last.nanoseconds {
            let mut digits = itoa::Buffer::new();
            // The leading 1 keeps the zeros.
            let digits = digits.format(1_000_000_000 + time.nanoseconds).as_bytes();
            self.text[21..30].copy_from_slice(&digits[1..10]);
        }
        self.last = time;
        &self.text
    }

    fn set_second(&mut self, seconds: i64) {
        let civil = Offset::UTC.to_datetime(Timestamp::from_second(seconds).unwrap_or_default());
        put_digits(&mut self.text[1..5], civil.year().unsigned_abs().into());
        let parts = [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()];
        for (place, part) in self.text[6..21].chunks_mut(3).zip(parts) {
            put_digits(&mut place[..2], part.unsigned_abs().into());
        }
    }
}

#[inline]
fn put_digits(place: &mut [u8], mut number: u32) {
    for digit in place.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
