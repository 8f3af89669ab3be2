//! Compiles how a time is written: its `unit` or `format`, and its `timezone`.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::compiler::Compiler;
use crate::dataset::config::Unit;
use crate::dataset::time::TimeFormat;

const SAMPLE: Timestamp = Timestamp::constant(1_798_876_016, 976_000_000);

impl Compiler {
    pub fn time_format(
        &mut self,
        key: &str,
        unit: Option<Unit>,
        layout: Option<&str>,
        zone: Option<&str>,
    ) -> TimeFormat {
        if let Some(layout) = layout {
            let checked = match unit {
                Some(_) => Err("`format` stands in place of `unit`; remove one".to_owned()),
                None => check_layout(layout, zone.is_some()),
            };
            checked.unwrap_or_else(|message| self.mistake(format!("{key}.format"), message));
        }
        let (key, unit) = (format!("{key}.timezone"), unit.unwrap_or(Unit::Rfc3339));
        if zone.is_some() && unit != Unit::Rfc3339 {
            let message =
                "`timezone` is for `unit: rfc3339` or a `format`: numbers count from 1970 in UTC";
            self.mistake(&key, message);
        }
        let zone = zone.and_then(|name| {
            let message = format!(
                "unknown time zone `{name}`; use an offset such as \"+01:00\" or an IANA name such \
                 as Europe/Berlin, and check that the tzdata package is installed"
            );
            let zone = if name.starts_with(['+', '-']) {
                DateTimeParser::new().parse_time_zone(name)
            } else {
                TimeZone::get(name)
            };
            zone.inspect_err(|_| self.mistake(&key, message)).ok()
        });
        let length = layout.and_then(fixed_length);
        TimeFormat { unit, layout: layout.map(str::to_owned), length, zone }
    }
}

/// Where numbers follow each other with nothing between, only their widths tell them apart, and the
/// parser would take a last one that is short.
fn fixed_length(layout: &str) -> Option<usize> {
    let specifiers = Vec::from_iter(layout.split('%').skip(1));
    let is_fixed =
        specifiers.iter().all(|it| it.starts_with(['Y', 'y', 'm', 'd', 'j', 'H', 'M', 'S']));
    let has_neighbours = specifiers.iter().rev().skip(1).any(|it| it.len() == 1);
    (is_fixed && has_neighbours).then(|| strtime::format(layout, SAMPLE).ok().map(|it| it.len()))?
}

/// A layout will do if it reads a whole date back from what it writes.
fn check_layout(layout: &str, has_zone: bool) -> Result<(), String> {
    let advise = |error: jiff::Error| {
        format!(
            "cannot read a time by this layout: {error}; write one such as \"%d.%m.%Y %H:%M:%S\""
        )
    };
    let letters = layout.split("%%").flat_map(|part| part.split('%').skip(1));
    let mut seen = HashSet::new();
    let mut letters = letters.filter_map(|rest| rest.chars().find(char::is_ascii_alphabetic));
    if let Some(letter) = letters.find(|&letter| !seen.insert(letter) && "mM".contains(letter)) {
        return Err(format!(
            "this layout has `%{letter}` twice; `%m` is the month, and `%M` the minute"
        ));
    }
    if (seen.contains(&'I') || seen.contains(&'l')) && !seen.contains(&'p') && !seen.contains(&'P')
    {
        return Err(
            "this layout has an hour of 1 to 12 and no `%p` for AM or PM; add that, or write `%H`"
                .to_owned(),
        );
    }
    let text = strtime::format(layout, SAMPLE).map_err(advise)?;
    let parts = BrokenDownTime::parse(layout, text).map_err(advise)?;
    if parts.timestamp().is_some() {
        return Ok(());
    }
    parts.to_datetime().map_err(advise)?;
    if has_zone || parts.offset().is_some() || parts.iana_time_zone().is_some() {
        return Ok(());
    }
    Err("this layout reads no offset, so set `timezone` to the device's zone".to_owned())
}
