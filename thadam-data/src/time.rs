//! An event's times, and their text: RFC 3339 with nanoseconds.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::Offset;

pub(crate) const BILLION: i64 = 1_000_000_000;

/// A leap year, so that no date is taken to be over a year away when it is not.
pub(crate) const YEAR_SECONDS: i64 = 366 * 86_400;

/// From the first day of the year 0 to the last but one of 9999: RFC 3339 has four digits for it.
const SECONDS: RangeInclusive<i64> = -62_167_219_200..=253_402_207_200;

/// A time in the years 0 to 9999. Displays as the envelope has it: RFC 3339 in UTC, with nine
/// decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    seconds: i64,
    nanoseconds: u32,
}

impl Time {
    /// Whole seconds since 1970, rounded down.
    #[inline]
    pub fn unix_seconds(self) -> i64 {
        self.seconds
    }

    /// Nanoseconds since 1970. Only those of the years 1678 to 2261 are sure to fit an `i64`.
    #[inline]
    pub fn unix_nanoseconds(self) -> i128 {
        i128::from(self.seconds) * i128::from(BILLION) + i128::from(self.nanoseconds)
    }

    #[inline]
    pub(crate) fn from_ns(since_1970: i64) -> Self {
        Self {
            seconds: since_1970.div_euclid(BILLION),
            nanoseconds: since_1970.rem_euclid(BILLION) as u32,
        }
    }

    /// `None` outside the years 0 to 9999.
    pub(crate) fn checked_from_ns(since_1970: i128) -> Option<Self> {
        let seconds = i64::try_from(since_1970.div_euclid(BILLION.into())).ok()?;
        let nanoseconds = since_1970.rem_euclid(BILLION.into()) as u32;
        SECONDS.contains(&seconds).then_some(Self { seconds, nanoseconds })
    }

    /// Reads what it displays as.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::checked_from_ns(text.parse::<Timestamp>().ok()?.as_nanosecond())
    }

    /// In nanoseconds.
    pub(crate) fn distance(self, time_ns: i64) -> u128 {
        self.unix_nanoseconds().abs_diff(time_ns.into())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [_, text @ .., _] = *TimeWriter::default().quoted(*self);
        f.write_str(str::from_utf8(&text).unwrap_or_default())
    }
}

/// Keeps the text of the time that it wrote last, since the next is mostly in the same second.
pub(crate) struct TimeWriter {
    last: Time,
    text: [u8; 32],
}

impl Default for TimeWriter {
    fn default() -> Self {
        Self { last: Time::from_ns(0), text: *b"\"1970-01-01T00:00:00.000000000Z\"" }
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
