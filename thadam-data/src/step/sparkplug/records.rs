//! The records that one message gives: one JSON object for each metric. `docs/sparkplug.md` lists
//! their members.
//!
//! They go to the output a few at a time, so that it can be stored in between.

use super::births::Birth;
use super::catalog::{Catalog, Problem, describe, resolve};
use super::datatype::{self, Scalar, Shape};
use super::payload::{Metric, Payload, Value, parameters_in, properties_in};
use super::protobuf::{Broken, Fields};
use super::topic::Topic;
use super::values::{OTHER_TYPE, ValueWriter};
use crate::attribute::{Attribute, AttributeWriter};
use crate::buffer::free_if_large;
use crate::json::value::write_string;
use crate::json::write::write_integer;
use crate::message::{Captured, Message};
use crate::quality::Quality;
use crate::step::output::Output;
use crate::time::TimeWriter;

/// The most JSON that one message's metrics may give.
const MOST_BYTES: usize = 64 << 20;

/// About how much goes to the output at once.
const BYTES_AT_ONCE: usize = 16 << 10;

/// The metrics of a message that give no event.
pub(super) struct Failed {
    /// The first of them, and what is wrong with it.
    pub first: (String, Problem),
    pub count: usize,
}

/// How the metrics that were added last relate to their birth.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    /// How many took their name or datatype from it.
    pub resting: u64,
    /// Whether one is not as it declares.
    pub is_contradicted: bool,
}

#[derive(Default)]
pub(super) struct Records {
    message_parts: MessageParts,
    /// The start of each record: its group and node.
    node: Vec<u8>,
    /// What follows that: its device, if it has one.
    device: Vec<u8>,
    /// The rest of each record that has yet to be given, and where each ends.
    json: Vec<u8>,
    ends: Vec<usize>,
    given: usize,
    /// The births whose metrics have yet to get a null, the next one last; and how many of that
    /// one's have had theirs.
    dead: Vec<(Box<str>, Box<Birth>)>,
    nulls: usize,
    death_time: Option<u64>,
    pub fit: Fit,
    record: Vec<u8>,
    attributes: AttributeWriter,
    times: TimeWriter,
}

/// What the records keep of their message.
#[derive(Default)]
struct MessageParts {
    /// What the next record's event id is made from.
    next_id: u128,
    time_ns: i64,
    topic: String,
    attributes: AttributeWriter,
    is_uncertain: bool,
}

impl Records {
    pub fn start(&mut self, captured: &Captured<'_>, topic: &Topic<'_>) {
        self.clear();
        let Captured { id, time_ns, message, .. } = *captured;
        self.message_parts.next_id = message.attributes.event_id().unwrap_or(id);
        self.message_parts.time_ns = time_ns;
        self.message_parts.is_uncertain = message.uncertain;
        message.topic.clone_into(&mut self.message_parts.topic);
        self.message_parts.attributes.clear();
        for attribute in message.attributes {
            if !matches!(attribute, Attribute::Retain | Attribute::Qos(_) | Attribute::EventId(_)) {
                self.message_parts.attributes.push(attribute);
            }
        }
        self.node.clear();
        self.node.extend_from_slice(b"{\"group\":");
        write_string(topic.group, &mut self.node);
        self.node.extend_from_slice(b",\"node\":");
        write_string(topic.node, &mut self.node);
        write_device(topic.device, &mut self.device);
    }

    /// Forgets those that have yet to be given.
    pub fn clear(&mut self) {
        self.clear_json();
        self.dead = Vec::new();
        self.nulls = 0;
    }

    fn clear_json(&mut self) {
        free_if_large(&mut self.json);
        free_if_large(&mut self.ends);
        free_if_large(&mut self.record);
        self.json.clear();
        self.ends.clear();
        self.given = 0;
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Adds a record for each metric that can be read. One that rests on the birth is no better than
    /// `of_birth`.
    pub fn add_metrics(
        &mut self,
        payload: &Payload<'_>,
        catalog: Option<&Catalog>,
        of_birth: Quality,
    ) -> Result<Option<Failed>, Broken> {
        self.fit = Fit::default();
        let mut failed: Option<Failed> = None;
        // What a failed metric wrote counts too, so that the work is bounded.
        let mut written = 0;
        for metric in payload.metrics() {
            let (metric, start) = (metric?, self.json.len());
            if metric.is_definition() {
                continue;
            }
            let added = self.add_metric(&metric, payload.timestamp, catalog, of_birth);
            written += self.json.len() - start;
            if written > MOST_BYTES {
                return Err("its metrics take over 64 MiB as JSON");
            }
            let Err(problem) = added else {
                self.ends.push(self.json.len());
                continue;
            };
            self.json.truncate(start);
            self.fit.is_contradicted |= match problem {
                Problem::Undeclared(_) => true,
                Problem::Broken(broken) => broken == OTHER_TYPE && metric.datatype == 0,
            };
            let first = || Failed { first: (describe(&metric), problem), count: 0 };
            failed.get_or_insert_with(first).count += 1;
        }
        Ok(failed)
    }

    /// Adds a `bad` null for each metric of these births.
    pub fn add_deaths(&mut self, mut dead: Vec<(Box<str>, Box<Birth>)>, timestamp: Option<u64>) {
        dead.reverse();
        self.dead = dead;
        self.death_time = timestamp;
    }

    #[inline]
    fn add_metric(
        &mut self,
        metric: &Metric<'_>,
        timestamp: Option<u64>,
        catalog: Option<&Catalog>,
        of_birth: Quality,
    ) -> Result<(), Problem> {
        let resolved = resolve(metric, catalog)?;
        self.fit.is_contradicted |= resolved.contradicts_birth;
        write_head(resolved.name, resolved.datatype, &mut self.json);
        let start = self.json.len();
        let mut writer = ValueWriter::new(&mut self.json, &mut self.times);
        if resolved.rests_on_birth {
            writer.quality = of_birth;
            self.fit.resting += 1;
        }
        writer.metric(metric, resolved.datatype, resolved.members)?;
        // Its properties and parameters have no part in that.
        let quality = writer.quality;
        if let Some(member) = typed_member(resolved.datatype) {
            let value = start..writer.json.len();
            writer.json.extend_from_slice(member);
            writer.json.extend_from_within(value);
        }
        if let Value::Template(template) = metric.value {
            if let Some(name) = Fields(template).repeated(4).last() {
                writer.json.extend_from_slice(b",\"template\":");
                writer.text(name?)?;
            }
            writer.json.extend_from_slice(b",\"parameters\":");
            writer.pairs(parameters_in(template))?;
        }
        if !metric.properties.is_empty() {
            writer.json.extend_from_slice(b",\"properties\":");
            writer.pairs(properties_in(metric.properties))?;
        }
        if metric.is_historical {
            writer.json.extend_from_slice(b",\"historical\":true");
        }
        if metric.is_transient {
            writer.json.extend_from_slice(b",\"transient\":true");
        }
        write_tail(metric.timestamp.or(timestamp), quality, writer.json);
        Ok(())
    }

    /// Gives the next few, and returns whether there were any.
    #[inline]
    pub fn give_some(&mut self, output: &mut Output) -> bool {
        while self.given == self.ends.len() {
            self.clear_json();
            if self.dead.is_empty() {
                return false;
            }
            self.add_some_nulls();
        }
        let mut bytes = 0;
        while let Some(&end) = self.ends.get(self.given).filter(|_| bytes < BYTES_AT_ONCE) {
            let start = self.given.checked_sub(1).map_or(0, |before| self.ends[before]);
            self.record.clear();
            for part in [&self.node[..], &self.device, &self.json[start..end]] {
                self.record.extend_from_slice(part);
            }
            // The lower half of a message's id counts the messages, so the upper counts its metrics.
            self.message_parts.next_id = self.message_parts.next_id.wrapping_add(1 << 64);
            self.attributes.clear();
            self.message_parts.attributes.attributes().for_each(|it| self.attributes.push(it));
            self.attributes.push(Attribute::EventId(self.message_parts.next_id));
            let attributes = self.attributes.attributes();
            let mut message = Message::new(&self.message_parts.topic, &self.record);
            message.uncertain = self.message_parts.is_uncertain;
            output.push(self.message_parts.time_ns, message.with_attributes(attributes));
            bytes += self.record.len() + attributes.bytes().len();
            self.given += 1;
        }
        true
    }

    fn add_some_nulls(&mut self) {
        let Some((device, birth)) = self.dead.last() else { return };
        write_device(device, &mut self.device);
        for declared in &birth.catalog.metrics()[self.nulls..] {
            if self.json.len() >= BYTES_AT_ONCE {
                return;
            }
            write_head(&declared.name, declared.datatype, &mut self.json);
            self.json.extend_from_slice(b"null");
            write_tail(self.death_time, Quality::Bad, &mut self.json);
            self.ends.push(self.json.len());
            self.nulls += 1;
        }
        self.dead.pop();
        self.nulls = 0;
    }
}

fn write_device(device: &str, json: &mut Vec<u8>) {
    json.clear();
    if !device.is_empty() {
        json.extend_from_slice(b",\"device\":");
        write_string(device, json);
    }
}

/// Writes up to the value.
#[inline]
fn write_head(name: &str, datatype: u64, json: &mut Vec<u8>) {
    json.extend_from_slice(b",\"metric\":");
    write_string(name, json);
    if let Some((datatype, _)) = datatype::lookup(datatype) {
        json.extend_from_slice(b",\"datatype\":\"");
        json.extend_from_slice(datatype.as_bytes());
        json.push(b'"');
    }
    json.extend_from_slice(b",\"value\":");
}

#[inline]
fn write_tail(timestamp: Option<u64>, quality: Quality, json: &mut Vec<u8>) {
    if let Some(timestamp) = timestamp {
        json.extend_from_slice(b",\"timestamp\":");
        write_integer(timestamp, json);
    }
    json.extend_from_slice(b",\"quality\":\"");
    json.extend_from_slice(quality.name().as_bytes());
    json.extend_from_slice(b"\"}");
}

/// The member that repeats a value of this datatype, for a destination whose columns have one type.
#[inline]
fn typed_member(datatype: u64) -> Option<&'static [u8]> {
    Some(match datatype::lookup(datatype)?.1 {
        Shape::Scalar(Scalar::Bool) => b",\"boolean\":",
        Shape::Scalar(Scalar::Text | Scalar::Time) => b",\"text\":",
        Shape::Scalar(_) => b",\"number\":",
        _ => return None,
    })
}
