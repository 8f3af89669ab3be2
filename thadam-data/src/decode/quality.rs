//! The signs that lower an event's quality. `docs/datasets.md` lists them all; those of single
//! fields are found as the fields are converted.

use super::kept::Kept;
use crate::dataset::compiled::{EnvelopeNodes, QualityRule};
use crate::dataset::config::Unit;
use crate::dataset::time::{EventTime, TimeFormat};
use crate::json::scanner::Scanner;
use crate::json::value::Kind;
use crate::message::{CLOCK_SET_NS, Captured};
use crate::quality::Quality;
use crate::time::{BILLION, Time, YEAR_SECONDS};

/// The start of 2001. Devices start counting from 1970, 1980 or 2000.
const EARLIEST_EVENT_SECONDS: i64 = 978_307_200;

fn uncertain_if(in_doubt: bool) -> Quality {
    if in_doubt { Quality::Uncertain } else { Quality::Good }
}

#[inline]
pub(super) fn of_capture(captured: &Captured<'_>) -> Quality {
    uncertain_if(captured.message.uncertain || captured.time_ns < CLOCK_SET_NS)
}

/// This box's clock has no part in an event that keeps its times.
pub(super) fn of_kept(kept: &Kept, captured: &Captured<'_>) -> Quality {
    kept.quality.max(uncertain_if(captured.message.uncertain))
}

#[inline]
pub(super) fn of_event_time(time: Time, rule: &EventTime, captured_ns: i64) -> Quality {
    let plausible = EARLIEST_EVENT_SECONDS..=captured_ns / BILLION + YEAR_SECONDS;
    let skewed = rule.max_skew.is_some_and(|skew| time.distance(captured_ns) > skew.as_nanos());
    uncertain_if(skewed || !plausible.contains(&time.unix_seconds()))
}

/// What the device says at `quality.field`.
pub(super) fn of_field(
    QualityRule { field, map }: &QualityRule,
    json: &[u8],
    scanner: &mut Scanner,
) -> Result<Quality, String> {
    let value = scanner.found[field.node];
    if value.is_absent() {
        let meant = map.of_text(b"null").filter(|_| value.kind == Kind::Null);
        return Ok(meant.copied().unwrap_or(Quality::Good));
    }
    if let Some(&meant) = map.get(value, json, &mut scanner.buffer) {
        return Ok(meant);
    }
    Quality::from_name(value.text(json, &mut scanner.buffer)).ok_or_else(|| {
        format!(
            "quality `{}` {}",
            field.text,
            value.describe(
                json,
                "is not good, uncertain or bad; `quality.map` can say what it means"
            )
        )
    })
}

/// What an object says of itself, if it is an envelope. A stray `_quality_status` says nothing.
#[inline]
pub(super) fn of_envelope(nodes: EnvelopeNodes, json: &[u8], scanner: &mut Scanner) -> Quality {
    let stated = scanner.found[nodes.quality];
    if stated.is_absent() || !is_envelope(nodes, json, scanner) {
        return Quality::Good;
    }
    Quality::from_name(stated.text(json, &mut scanner.buffer)).unwrap_or(Quality::Uncertain)
}

fn is_envelope(nodes: EnvelopeNodes, json: &[u8], scanner: &mut Scanner) -> bool {
    let (id, time) = (scanner.found[nodes.id], scanner.found[nodes.ingest_time]);
    let is_id = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let format = TimeFormat { unit: Unit::Rfc3339, layout: None, length: None, zone: None };
    id.kind == Kind::String
        && is_id(id.text(json, &mut scanner.buffer))
        && format.read(time, json, &mut scanner.buffer, 0).is_ok()
}
