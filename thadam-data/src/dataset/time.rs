//! Reads times as devices write them.

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::config::Unit;
use crate::json::number::{NotScaled, natural, scale};
use crate::json::paths::Pointer;
use crate::json::value::{Kind, Value};
use crate::time::{BILLION, Time};

const OUT_OF_RANGE: &str = "is outside the years 0 to 9999; check the `unit`";
const UNKNOWN_ZONE: &str = "names an unknown time zone";

/// A time with too many decimals has them cut if it then takes no more bytes than this.
const MAX_CUT_BYTES: usize = 128;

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
    /// How text is written, if not as in RFC 3339.
    pub layout: Option<String>,
    /// How long that text must be, if the layout depends on it.
    pub length: Option<usize>,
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
            // With a layout, digits such as 20270102080656 are text even without quotes.
            Unit::Rfc3339 if value.kind == Kind::String || self.layout.is_some() => {
                let text = value.text_bytes(json, buffer).trim_ascii();
                return match &self.layout {
                    Some(layout) => self.read_layout(layout, text, captured_ns),
                    None => self.read_rfc3339(text, captured_ns),
                };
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
            Err(NotScaled::NotANumber) => {
                Err("is not a number; for a date, set `unit: rfc3339`, or a `format`")
            }
        }
    }

    fn read_rfc3339(&self, text: &[u8], captured_ns: i64) -> Result<Time, &'static str> {
        const NOT_A_TIME: &str =
            "is not a date and time such as 2026-01-15T12:00:00Z; for another layout, set `format`";
        let mut room;
        let mut text = text;
        // Where a tenth decimal would be.
        if text.get(29).is_some_and(u8::is_ascii_digit) {
            room = [0; MAX_CUT_BYTES];
            text = cut_decimals(text, &mut room).unwrap_or(text);
        }
        let pieces = Pieces::parse(text).map_err(|_| NOT_A_TIME)?;
        let civil = pieces.date().to_datetime(pieces.time().ok_or(NOT_A_TIME)?);
        match pieces.to_numeric_offset() {
            Some(offset) => at_offset(civil, offset),
            None => {
                self.in_zone(civil, pieces.to_time_zone().map_err(|_| UNKNOWN_ZONE)?, captured_ns)
            }
        }
    }

    fn read_layout(
        &self,
        layout: &str,
        text: &[u8],
        captured_ns: i64,
    ) -> Result<Time, &'static str> {
        const MISFIT: &str = "does not fit the `format`";
        if self.length.is_some_and(|length| length != text.len()) {
            return Err(MISFIT);
        }
        let mut room = [0; MAX_CUT_BYTES];
        let cut = if layout.contains(['f', 'N']) { cut_decimals(text, &mut room) } else { None };
        let parts = BrokenDownTime::parse(layout, cut.unwrap_or(text)).map_err(|_| MISFIT)?;
        if parts.timestamp().is_some() {
            let time = parts.to_timestamp().map_err(|_| MISFIT)?;
            return Time::checked_from_ns(time.as_nanosecond()).ok_or(OUT_OF_RANGE);
        }
        let civil = parts.to_datetime().map_err(|_| MISFIT)?;
        if let Some(offset) = parts.offset() {
            return at_offset(civil, offset);
        }
        let named = parts.iana_time_zone().map(TimeZone::get).transpose();
        self.in_zone(civil, named.map_err(|_| UNKNOWN_ZONE)?, captured_ns)
    }

    /// A zone that the text has `named` wins over the configured one.
    fn in_zone(
        &self,
        civil: DateTime,
        named: Option<TimeZone>,
        captured_ns: i64,
    ) -> Result<Time, &'static str> {
        let at = |offset| at_offset(civil, offset);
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

fn at_offset(civil: DateTime, offset: Offset) -> Result<Time, &'static str> {
    let time = offset.to_timestamp(civil).map_err(|_| OUT_OF_RANGE)?;
    Time::checked_from_ns(time.as_nanosecond()).ok_or(OUT_OF_RANGE)
}

/// `text` without the decimals after the ninth, if it has any.
fn cut_decimals<'a>(text: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
    let is_too_fine =
        |it: &[u8]| matches!(it[0], b'.' | b',') && it[1..].iter().all(u8::is_ascii_digit);
    let (kept, rest) = text.split_at(text.windows(11).position(is_too_fine)? + 10);
    let rest = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    let cut = room.get_mut(..kept.len() + rest.len())?;
    cut[..kept.len()].copy_from_slice(kept);
    cut[kept.len()..].copy_from_slice(rest);
    Some(cut)
}
