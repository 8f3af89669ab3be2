//! Tells which values are times, and how they are written.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::item::{Keys, quoted};
use super::names::words;

/// The years 2001 to 2099. It is less than a factor of 1,000, so a number has one unit at most.
const PLAUSIBLE_SECONDS: Range<f64> = 1e9..4.1e9;

const UNITS: [(&str, &str, f64); 4] = [
    ("s", "seconds", 1.0),
    ("ms", "milliseconds", 1e3),
    ("us", "microseconds", 1e6),
    ("ns", "nanoseconds", 1e9),
];

/// The first stands for RFC 3339.
const LAYOUTS: [&str; 9] = [
    "",
    "%d.%m.%Y %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d/%m/%Y %H:%M:%S%.f",
    "%m/%d/%Y %H:%M:%S%.f",
    "%d-%m-%Y %H:%M:%S%.f",
    "%Y-%b-%d %H:%M:%S%.f",
    "%Y%m%d%H%M%S",
    "%a %b %e %H:%M:%S %Y",
];

/// A number this near to its capture is a time, whatever its key.
const NEAR_SECONDS: f64 = 86_400.0;
const FAR_SECONDS: f64 = 2.0 * 365.0 * 86_400.0;
const QUARTER_HOUR: f64 = 900.0;

/// What the values at one place say, if they are read as times.
#[derive(Default)]
pub struct Clock {
    numbers: u64,
    texts: u64,
    in_unit: [Fit; UNITS.len()],
    in_layout: [Fit; LAYOUTS.len()],
    lacks_offset: bool,
}

/// The values that can be read in one way.
#[derive(Clone, Copy, Default)]
struct Fit {
    count: u64,
    /// How many seconds the nearest one is ahead of its capture, and the farthest from it.
    lead: f64,
    farthest: f64,
}

/// How the times at one place are read.
pub struct TimeGuess {
    pub keys: Keys,
    pub note: String,
    /// How many seconds the nearest is from its capture.
    pub distance: f64,
    /// Some are numbers that are years from their capture, as those of a radio's counter are.
    pub may_be_counter: bool,
}

impl Fit {
    fn add(&mut self, lead: f64) {
        if self.count == 0 || lead.abs() < self.lead.abs() {
            self.lead = lead;
        }
        self.farthest = self.farthest.max(lead.abs());
        self.count += 1;
    }
}

impl Clock {
    pub fn add_number(&mut self, number: f64, captured: f64) {
        self.numbers += 1;
        for ((.., per_second), fit) in UNITS.iter().zip(&mut self.in_unit) {
            if PLAUSIBLE_SECONDS.contains(&(number / per_second)) {
                fit.add(number / per_second - captured);
            }
        }
    }

    pub fn add_text(&mut self, text: &str, captured: f64) {
        for (layout, fit) in LAYOUTS.iter().zip(&mut self.in_layout) {
            // A layout that has failed once is not tried again.
            if fit.count == self.texts
                && let Some((seconds, has_offset)) = parse(layout, text)
            {
                fit.add(seconds - captured);
                self.lacks_offset |= !has_offset;
            }
        }
        self.texts += 1;
    }

    /// How to read all the `values` under `key` as times, if they are times.
    pub fn time_guess(&self, key: &str, values: u64) -> Option<TimeGuess> {
        self.as_text(values).or_else(|| self.as_number(key, values))
    }

    /// Whether they are times, but some count seconds and others milliseconds, or the like.
    pub fn mixes_units(&self, key: &str) -> bool {
        rank(key).is_some() && self.in_unit.iter().filter(|fit| fit.count > 0).count() > 1
    }

    fn as_number(&self, key: &str, values: u64) -> Option<TimeGuess> {
        let mut fits = UNITS.iter().zip(self.in_unit).filter(|(_, fit)| fit.count > 0);
        let (Some(((unit, name, _), fit)), None) = (fits.next(), fits.next()) else { return None };
        // A device whose clock is not yet set sends small numbers.
        let is_named = rank(key).is_some() && fit.count * 2 >= values;
        let is_near = fit.count == values && fit.farthest < NEAR_SECONDS;
        (self.numbers == values && (is_named || is_near)).then(|| TimeGuess {
            keys: vec![("unit", (*unit).to_owned())],
            note: format!("{name}, by their size"),
            distance: fit.lead.abs(),
            may_be_counter: fit.farthest > FAR_SECONDS,
        })
    }

    fn as_text(&self, values: u64) -> Option<TimeGuess> {
        let fits = LAYOUTS.iter().zip(self.in_layout).filter(|(_, fit)| fit.count == values.max(1));
        let (layout, fit) =
            fits.clone().min_by(|a, b| a.1.lead.abs().total_cmp(&b.1.lead.abs()))?;
        let (mut keys, mut note) = match *layout {
            "" => (vec![("unit", "rfc3339".to_owned())], "a time as text".to_owned()),
            layout => (vec![("format", quoted(layout))], "a time as text".to_owned()),
        };
        if fits.count() > 1 {
            note += "; day and month may be the other way round";
        }
        if self.lacks_offset {
            let quarters = (fit.lead / QUARTER_HOUR).round();
            let is_offset =
                quarters.abs() <= 14.0 * 4.0 && (fit.lead - quarters * QUARTER_HOUR).abs() < 120.0;
            let minutes = if is_offset { quarters as i32 * 15 } else { 0 };
            let (sign, hours) = (if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60);
            keys.push(("timezone", quoted(&format!("{sign}{hours:02}:{:02}", minutes.abs() % 60))));
            note += if is_offset { ", offset by this machine's clock" } else { ", taken as UTC" };
            note += "; give the device's zone, such as Europe/Berlin";
        }
        Some(TimeGuess { keys, note, distance: fit.lead.abs(), may_be_counter: false })
    }
}

/// Seconds since 1970, as if in UTC where the text has no offset, and whether it has one.
fn parse(layout: &str, text: &str) -> Option<(f64, bool)> {
    let (civil, offset) = if layout.is_empty() {
        let pieces = Pieces::parse(text).ok()?;
        (pieces.date().to_datetime(pieces.time()?), pieces.to_numeric_offset())
    } else {
        // With this layout, any long number that starts with 20 might pass for a time.
        let is_whole = layout.contains(' ') || (text.len() == 14 && text.starts_with("20"));
        (DateTime::strptime(layout, text).ok().filter(|_| is_whole)?, None)
    };
    let time = offset.unwrap_or(Offset::UTC).to_timestamp(civil).ok()?;
    Some((time.as_second() as f64, offset.is_some()))
}

pub fn is_rfc3339(text: &str) -> bool {
    parse("", text).is_some()
}

/// What a key says of its time. The lower, the likelier that it is when the reading was taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    OnlyTime,
    SomeTime,
    Unnamed,
    AnotherTime,
}

/// `None` if the key does not speak of a time.
pub fn rank(key: &str) -> Option<Rank> {
    const TIME: [&str; 9] =
        ["t", "ts", "time", "timestamp", "datetime", "date", "epoch", "stamp", "dt"];
    const UNIT: [&str; 7] = ["s", "ms", "us", "ns", "millis", "unix", "utc"];
    const HINT: [&str; 4] = ["at", "seen", "updated", "when"];
    const OTHER: [&str; 10] = [
        "start",
        "started",
        "boot",
        "expires",
        "expiry",
        "until",
        "next",
        "since",
        "build",
        "installed",
    ];
    let words = words(key);
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    if !has(&TIME) && !has(&HINT) {
        None
    } else if has(&OTHER) {
        Some(Rank::AnotherTime)
    } else if words.iter().all(|it| TIME.contains(&it.as_str()) || UNIT.contains(&it.as_str())) {
        Some(Rank::OnlyTime)
    } else {
        Some(Rank::SomeTime)
    }
}
