//! Makes an event of a scanned value: its levels, record, id, time and quality.

use super::filter::{self, NoEvent};
use super::identity::{keyed_id, render_levels};
use super::kept::Kept;
use super::quality;
use crate::dataset::convert::Converter;
use crate::dataset::fields::HiddenBy;
use crate::dataset::size::SizeLimit;
use crate::dataset::{Dataset, Filter};
use crate::event::decoded::Decoded;
use crate::id::{EventId, element_number};
use crate::json::paths::NOWHERE;
use crate::json::scanner::Scanner;
use crate::json::value::Kind;
use crate::level::LevelValues;
use crate::message::Captured;
use crate::quality::Quality;
use crate::time::TimeWriter;

/// The value that the scanner has just found at a dataset's root.
pub(super) struct Scanned<'a> {
    pub dataset: &'a Dataset,
    pub scanner: &'a mut Scanner,
    pub json: &'a [u8],
    pub captured: &'a Captured<'a>,
    /// Its index, if it is an element of an exploded array.
    pub element: Option<u32>,
}

#[derive(Default)]
pub(super) struct EventBuilder {
    /// The event that was made last. Without `fields`, the scanner has copied its record here.
    pub decoded: Decoded,
    field_times: TimeWriter,
}

impl EventBuilder {
    pub fn build(&mut self, scanned: Scanned<'_>) -> Result<(), NoEvent> {
        let Scanned { dataset, scanner, json, captured, element } = scanned;
        let Decoded { id, time, first_captured, record_start, quality, levels, record } =
            &mut self.decoded;
        let kept =
            dataset.kept.as_ref().map(|nodes| Kept::read(nodes, json, scanner)).transpose()?;
        *first_captured = kept.map(|kept| kept.ingest_time);
        render_levels(&dataset.levels, &captured.message, json, scanner, levels)?;
        let mut converter = Converter {
            message: &captured.message,
            levels,
            json,
            paths: &dataset.paths,
            scanner,
            times: &mut self.field_times,
            captured_ns: captured.time_ns,
            out: record,
            size_limit: SizeLimit::for_payload(captured.message.payload.len()),
            quality: kept.map_or_else(
                || quality::of_capture(captured),
                |kept| quality::of_kept(&kept, captured),
            ),
        };
        write_record(dataset, levels, &mut converter)?;
        if let Some(expression) = &dataset.event_filter {
            filter::apply(Filter::Event, expression, &mut converter.scope())?;
        }
        let key = dataset.key.as_ref();
        *id = key
            .and_then(|key| keyed_id(key, dataset, levels, element, &mut converter))
            .unwrap_or_else(|| match kept {
                None => default_id(dataset, captured, element_number(*record_start, element)),
                Some(kept) if element.is_none() => kept.id,
                Some(kept) => EventId::of(kept.id.0, dataset.id(), element),
            });

        *quality = converter.quality;
        *time = kept.and_then(|kept| kept.time);
        if let Some(rule) = &dataset.time
            && let value = scanner.found[rule.field.node]
            && !value.is_absent()
        {
            let read = rule.format.read(value, json, &mut scanner.buffer, captured.time_ns);
            let read = read.map_err(|problem| {
                format!("time `{}` {}", rule.field.text, value.describe(json, problem))
            })?;
            quality.lower_to(quality::of_event_time(read, rule, captured.time_ns));
            *time = Some(read);
        }
        for field in &dataset.quality {
            quality.lower_to(quality::of_field(field, json, scanner)?);
        }
        quality.lower_to(quality::of_envelope(dataset.envelope, json, scanner));
        Ok(())
    }
}

#[inline]
fn default_id(dataset: &Dataset, captured: &Captured<'_>, element: Option<u32>) -> EventId {
    let message_id = captured.message.attributes.event_id().unwrap_or(captured.id);
    EventId::of(message_id, dataset.id(), element)
}

/// Leaves in `converter.out` an object of just the members that follow the levels in the envelope.
#[inline]
fn write_record(
    dataset: &Dataset,
    levels: &LevelValues,
    converter: &mut Converter<'_>,
) -> Result<(), String> {
    let root = converter.scanner.found[dataset.root];
    if let Some(record) = &dataset.record {
        let is_hidden = |by| match by {
            HiddenBy::BuiltIn => true,
            HiddenBy::Level(index) => levels.get(index).is_some(),
        };
        converter.record(record, root, &is_hidden).map_err(|error| error.reason())?;
        if record.finds_nothing(&converter.scanner.found) {
            converter.quality.lower_to(Quality::Uncertain);
        }
    } else if root.kind == Kind::Object {
        restore_members(dataset, levels, converter)?;
    } else if dataset.has_records() {
        wrap_value(dataset, levels, converter.out);
    }
    Ok(())
}

/// The scanner has left out each member that has a level's name. This puts back, at the front,
/// those whose level the event lacks.
#[inline]
fn restore_members(
    dataset: &Dataset,
    levels: &LevelValues,
    converter: &mut Converter<'_>,
) -> Result<(), String> {
    let Converter { json, paths, scanner, out, .. } = converter;
    let copied_bytes = out.len();
    for (index, level) in dataset.levels.iter().enumerate() {
        if levels.ranges[index].is_none()
            && let Some(member) = level.same_name_member.map(|node| scanner.found[node])
            && member.kind != Kind::Missing
        {
            level.prefix.write(out);
            let copied = scanner.copy(paths, NOWHERE, json, member.start, out);
            copied.map_err(|error| error.reason(json))?;
        }
    }
    let restored_bytes = out.len() - copied_bytes;
    if restored_bytes > 0 {
        // `{"b":2},"a":1` becomes `,"a":1{"b":2}`, and then `{"a":1,"b":2}`.
        out.rotate_left(copied_bytes);
        out.swap(0, restored_bytes);
        if copied_bytes == "{}".len() {
            out.remove(restored_bytes);
        }
    }
    Ok(())
}

/// Makes `{"value":...}` of a record that is not an object.
fn wrap_value(dataset: &Dataset, levels: &LevelValues, record: &mut Vec<u8>) {
    let level = dataset.levels().position(|level| level == "value");
    if level.and_then(|index| levels.get(index)).is_some() {
        record.clear();
        record.push(b'{');
    } else {
        record.splice(..0, *b"{\"value\":");
    }
    record.push(b'}');
}
