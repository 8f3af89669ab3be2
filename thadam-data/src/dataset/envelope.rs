//! Makes an event of a scanned value: its id, time, quality, levels and record, as one JSON object.

use super::Dataset;
use super::fields::{Converter, Rival};
use super::identity::Levels;
use super::paths::{NOWHERE, Pointer};
use super::scanner::Scanner;
use super::time::{Time, TimeWriter};
use super::value::{Kind, write_string};
use crate::event::EventId;
use crate::message::Captured;

/// The members that every envelope starts with.
pub(super) const BUILT_IN: [&str; 4] =
    ["_event_id", "_ingest_time", "_event_time", "_quality_status"];

pub const ENVELOPE_START: &[u8] = b"{\"_event_id\":\"";

/// The start of 2020. A clock that reads less has not been set.
const CLOCK_IS_SET_NS: i64 = 1_577_836_800_000_000_000;

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quality {
    Good,
    Uncertain,
    Bad,
}

impl Quality {
    fn name(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Uncertain => "uncertain",
            Self::Bad => "bad",
        }
    }

    fn read(field: &Pointer, json: &[u8], scanner: &mut Scanner) -> Result<Self, String> {
        let value = scanner.found[field.node];
        if value.is_absent() {
            return Ok(Self::Good);
        }
        let text = value.text(json, &mut scanner.buffer);
        let mut all = [Self::Good, Self::Uncertain, Self::Bad].into_iter();
        all.find(|quality| quality.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let misfit = value.misfit(json, "is not good, uncertain or bad");
            format!("quality `{}` {misfit}", field.text)
        })
    }
}

/// The event that was made last.
#[derive(Default)]
pub(super) struct Envelope {
    pub id: EventId,
    pub levels: Levels,
    pub bytes: Vec<u8>,
    /// The record as a JSON value of its own. The scanner copies one here that passes through.
    pub record: Vec<u8>,
    ingest_times: TimeWriter,
    event_times: TimeWriter,
    field_times: TimeWriter,
}

impl Envelope {
    /// Makes the event of the value that `scanner` has just found at the dataset's root.
    pub fn make(
        &mut self,
        dataset: &Dataset,
        scanner: &mut Scanner,
        json: &[u8],
        captured: &Captured<'_>,
        element: Option<u32>,
    ) -> Result<(), String> {
        self.levels.render(&dataset.levels, captured.message.topic, json, scanner)?;
        let root = scanner.found[dataset.root];
        let mut converter = Converter {
            json,
            paths: &dataset.paths,
            scanner,
            times: &mut self.field_times,
            captured_ns: captured.time_ns,
            out: &mut self.record,
            out_of_limits: false,
        };
        if let Some(record) = &dataset.record {
            let wins = |rival| match rival {
                Rival::BuiltIn => true,
                Rival::Level(index) => self.levels.get(index).is_some(),
            };
            converter.record(record, root, &wins).map_err(|misfit| misfit.reason())?;
        }
        let key = dataset.key.as_ref();
        self.id = key
            .and_then(|key| key.id(dataset, &self.levels, element, &mut converter))
            .unwrap_or_else(|| EventId::of(captured.id, &dataset.id, element));
        if !dataset.has_records() {
            return Ok(());
        }

        let mut quality = if converter.out_of_limits { Quality::Bad } else { Quality::Good };
        let (time, skewed) = event_time(dataset, scanner, json, captured.time_ns)?;
        if skewed || captured.message.uncertain || captured.time_ns < CLOCK_IS_SET_NS {
            quality = quality.max(Quality::Uncertain);
        }
        if let Some(field) = &dataset.quality {
            quality = quality.max(Quality::read(field, json, scanner)?);
        }
        self.write_built_in(Time::captured(captured.time_ns), time, quality);
        self.write_levels(dataset, scanner, json)?;
        self.write_record(dataset);
        Ok(())
    }

    fn write_built_in(&mut self, ingest_time: Time, event_time: Option<Time>, quality: Quality) {
        let out = &mut self.bytes;
        out.clear();
        out.extend_from_slice(ENVELOPE_START);
        out.extend_from_slice(self.id.hex().as_str().as_bytes());
        out.extend_from_slice(b"\",\"_ingest_time\":");
        out.extend_from_slice(self.ingest_times.quoted(ingest_time));
        out.extend_from_slice(b",\"_event_time\":");
        match event_time {
            Some(time) => out.extend_from_slice(self.event_times.quoted(time)),
            None => out.extend_from_slice(b"null"),
        }
        out.extend_from_slice(b",\"_quality_status\":\"");
        out.extend_from_slice(quality.name().as_bytes());
        out.push(b'"');
    }

    fn write_levels(
        &mut self,
        dataset: &Dataset,
        scanner: &mut Scanner,
        json: &[u8],
    ) -> Result<(), String> {
        let is_object = scanner.found[dataset.root].kind == Kind::Object;
        for (index, level) in dataset.levels.iter().enumerate() {
            if let Some(value) = self.levels.get(index) {
                level.prefix.write(&mut self.bytes);
                write_string(value, &mut self.bytes);
            } else if let Some(member) = level.namesake.map(|node| scanner.found[node])
                && is_object
                && member.kind != Kind::Missing
            {
                level.prefix.write(&mut self.bytes);
                let copied =
                    scanner.copy(&dataset.paths, NOWHERE, json, member.start, &mut self.bytes);
                copied.map_err(|malformed| malformed.reason(json))?;
            }
        }
        Ok(())
    }

    fn write_record(&mut self, dataset: &Dataset) {
        match self.record.as_slice() {
            b"{}" => {}
            [b'{', members @ .., b'}'] => {
                self.bytes.push(b',');
                self.bytes.extend_from_slice(members);
            }
            other => {
                let rival = dataset.levels().position(|level| level == "value");
                if rival.and_then(|index| self.levels.get(index)).is_none() {
                    self.bytes.extend_from_slice(b",\"value\":");
                    self.bytes.extend_from_slice(other);
                }
            }
        }
        self.bytes.push(b'}');
    }
}

/// The event's time, and whether it is beyond `max_skew`.
fn event_time(
    dataset: &Dataset,
    scanner: &mut Scanner,
    json: &[u8],
    captured_ns: i64,
) -> Result<(Option<Time>, bool), String> {
    let Some(rule) = &dataset.time else { return Ok((None, false)) };
    let value = scanner.found[rule.field.node];
    if value.is_absent() {
        return Ok((None, false));
    }
    let read = rule.format.read(value, json, &mut scanner.buffer, captured_ns);
    let time = read
        .map_err(|problem| format!("time `{}` {}", rule.field.text, value.misfit(json, problem)))?;
    let skewed = rule.max_skew.is_some_and(|skew| time.distance(captured_ns) > skew.as_nanos());
    Ok((Some(time), skewed))
}
