//! Steps through the events of a message: each dataset that it matches, and each element of those.
//!
//! The router finds a message's datasets, and the scanner walks its payload for each. The `builder`
//! makes an event of what that found. A payload that is compressed, or in one of the `formats`, goes
//! through the `unpacker` first. The envelope is written last, and only if it is wanted.

mod builder;
mod formats;
mod identity;
mod kept;
mod payload;
mod quality;
mod unpacker;

use std::ops::Range;
use std::sync::Arc;

use self::builder::{EventBuilder, Scanned};
use self::payload::{check_uri, text_record};
use self::unpacker::Unpacker;
use crate::buffer::free_if_large;
use crate::dataset::Dataset;
use crate::dataset::compiled::Explode;
use crate::dataset::config::Decode;
use crate::dataset::size::MAX_REPEATED_BYTES;
use crate::event::Event;
use crate::event::envelope::EnvelopeWriter;
use crate::id::{EventKey, Part, element_number};
use crate::json::paths::{MESSAGE, NOWHERE, Node};
use crate::json::scanner::{BOM, Scanner, is_space, next_element};
use crate::json::syntax::{Expected, SyntaxError};
use crate::json::value::{Kind, Value};
use crate::message::{Captured, Message};
use crate::quality::Quality;
use crate::router::Router;

/// Which of a message's events was decoded, or why it was not.
type Found = (Part, Result<(), String>);

/// Turns messages into the events of one sink's datasets, reusing its buffers.
pub struct Decoder {
    routers: Vec<(String, Router)>,
    datasets: Vec<(Arc<Dataset>, Scanner)>,
    /// The datasets that the message has yet to go through, the next one last.
    waiting: Vec<u32>,
    unknown_source: bool,
    /// The index of the dataset at work.
    current: u32,
    exploding: Option<NextElement>,
    /// For each dataset that needs one, but for the one at work.
    unpackers: Vec<Option<Box<Unpacker>>>,
    unpacking: Option<Box<Unpacker>>,
    /// The record of a text payload.
    text: Vec<u8>,
    builder: EventBuilder,
    envelope: EnvelopeWriter,
}

/// How far an exploded array has been read.
#[derive(Clone, Copy)]
struct NextElement {
    index: u32,
    /// Where in the payload to look for it.
    after: usize,
    /// What the message says of itself, if it is an envelope.
    message_quality: Quality,
}

impl Decoder {
    /// For a sink that takes `datasets`, in a pipeline that has `sources`.
    pub fn new(sources: &[String], datasets: &[Arc<Dataset>]) -> Self {
        let router = |source: &str| {
            let own = (0..).zip(datasets).filter(|(_, dataset)| dataset.source() == source);
            Router::new(own.map(|(index, dataset)| (index, dataset.topic())))
        };
        Self {
            routers: sources.iter().map(|id| (id.clone(), router(id))).collect(),
            datasets: datasets.iter().map(|d| (Arc::clone(d), Scanner::new(&d.paths))).collect(),
            waiting: Vec::new(),
            unknown_source: false,
            current: 0,
            exploding: None,
            unpackers: datasets.iter().map(|dataset| Unpacker::of(dataset)).collect(),
            unpacking: None,
            text: Vec::new(),
            builder: EventBuilder::default(),
            envelope: EnvelopeWriter::default(),
        }
    }

    /// Begins a message, and abandons the one before.
    #[inline]
    pub fn start(&mut self, captured: &Captured<'_>) {
        self.waiting.clear();
        if let Some(unpacker) = self.unpacking.take() {
            self.end_unpacking(unpacker);
        }
        self.exploding = None;
        let router = self.routers.iter().find(|(source, _)| source == captured.source);
        self.unknown_source = router.is_none();
        if let Some((_, router)) = router {
            router.find(captured.message.topic, &mut self.waiting);
            self.waiting.sort_unstable_by(|a, b| b.cmp(a));
        }
    }

    /// Decodes the next event of the started message, or says why it cannot. Parts rise.
    /// A message of a source that is not configured gives one error, with no dataset.
    /// A message with a `fault` gives that error for each dataset that it matches.
    #[inline]
    pub fn advance(&mut self, captured: &Captured<'_>) -> Option<Found> {
        if std::mem::take(&mut self.unknown_source) {
            let reason = format!(
                "it was captured by the source `{}`, which is no longer configured",
                captured.source
            );
            return Some((Part::default(), Err(reason)));
        }
        loop {
            let found = match self.unpacking.take() {
                Some(unpacker) => self.unpack(unpacker, captured),
                None => self.next_element(captured),
            };
            if found.is_some() {
                return found;
            }
            self.free_large_buffers(captured.message.payload.len());
            self.current = self.waiting.pop()?;
            if captured.message.fault.is_none()
                && let Some(mut unpacker) = self.unpackers[self.current as usize].take()
            {
                unpacker.start();
                self.unpacking = Some(unpacker);
            } else if let found @ Some(_) = self.whole(captured) {
                return found;
            }
        }
    }

    /// The [`Part::element`]s of the record that `advance` is in, if its payload has several. The
    /// first stands for the whole record.
    pub fn record_elements(&self) -> Option<Range<u32>> {
        self.unpacking.as_ref()?.record.map(|record| record.start..record.end)
    }

    /// The event that `advance` last decoded.
    #[inline]
    pub fn event<'a>(
        &'a mut self,
        key: EventKey,
        captured: Captured<'a>,
        with_envelope: bool,
    ) -> Event<'a> {
        let (dataset, scanner) = &self.datasets[self.current as usize];
        let decoded = &self.builder.decoded;
        let envelope = (with_envelope && dataset.has_records())
            .then(|| self.envelope.write(dataset, decoded, captured.time_ns));
        Event { key, id: decoded.id, dataset, captured, envelope, decoded, scanner }
    }

    /// The event of a whole message or record, unless that is to be exploded.
    #[inline]
    fn whole(&mut self, captured: &Captured<'_>) -> Option<Found> {
        let decoded = self.message(captured);
        self.exploding.is_none().then(|| (self.part(None), decoded))
    }

    #[inline]
    fn next_element(&mut self, captured: &Captured<'_>) -> Option<Found> {
        let next = self.exploding.take()?;
        let start = next_element(captured.message.payload, next.after)?;
        let (index, decoded) = (next.index, self.element(captured, next, start));
        Some((
            self.part(Some(index)),
            decoded.map_err(|reason| format!("element {index}: {reason}")),
        ))
    }

    #[inline]
    fn part(&self, index: Option<u32>) -> Part {
        let element = element_number(self.builder.decoded.record_start, index);
        Part { dataset: Some(self.current), element }
    }

    /// The next event of the payload that `unpacker` reads. Each record is decoded as a message.
    #[inline(never)]
    fn unpack(&mut self, mut unpacker: Box<Unpacker>, captured: &Captured<'_>) -> Option<Found> {
        let mut found = self.next_element(&with_payload(captured, unpacker.unpacked()));
        while found.is_none() {
            let Some(unpacked) = unpacker.advance(&captured.message) else {
                self.end_unpacking(unpacker);
                return None;
            };
            self.builder.decoded.record_start = unpacker.record.map(|record| record.start);
            let record = with_payload(captured, unpacker.unpacked());
            found = match unpacked {
                Ok(()) => self.whole(&record).or_else(|| self.next_element(&record)),
                Err(reason) => Some((self.part(None), Err(reason))),
            };
        }
        if let (Some((_, Err(reason))), Some(record)) = (&mut found, unpacker.record) {
            *reason = format!("record {} (at byte {}): {reason}", record.number, record.start);
        }
        self.unpacking = Some(unpacker);
        found
    }

    fn end_unpacking(&mut self, mut unpacker: Box<Unpacker>) {
        self.free_large_buffers(unpacker.finish());
        self.builder.decoded.record_start = None;
        self.unpackers[self.current as usize] = Some(unpacker);
    }

    /// Makes the message's event, or starts on its elements.
    fn message(&mut self, captured: &Captured<'_>) -> Result<(), String> {
        if let Some(fault) = captured.message.fault {
            return Err(fault.to_owned());
        }
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let payload = captured.message.payload;
        let json = match dataset.decode {
            Decode::Text => text_record(payload, &mut self.text)?,
            Decode::Raw => b"",
            Decode::ObjectRef => check_uri(payload).map(|()| b"")?,
            // The unpacker has made JSON of any other format.
            _ => payload,
        };
        if dataset.has_records() {
            scan_message(dataset, scanner, json, &mut self.builder.decoded.record)?;
        }
        let Some(explode) = &dataset.explode else {
            return self.builder.build(Scanned { dataset, scanner, json, captured, element: None });
        };
        self.exploding = Some(first_element(dataset, explode, scanner, captured.message)?);
        Ok(())
    }

    fn element(
        &mut self,
        captured: &Captured<'_>,
        next: NextElement,
        start: usize,
    ) -> Result<(), String> {
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let json = captured.message.payload;
        let record = &mut self.builder.decoded.record;
        let end = scan(dataset, scanner, dataset.root, json, start, record)?.end;
        self.exploding = Some(NextElement { index: next.index + 1, after: end, ..next });
        let element = Some(next.index);
        self.builder.build(Scanned { dataset, scanner, json, captured, element })?;
        self.builder.decoded.quality.lower_to(next.message_quality);
        Ok(())
    }

    #[inline]
    fn free_large_buffers(&mut self, payload_bytes: usize) {
        if let Some((_, scanner)) = self.datasets.get_mut(self.current as usize) {
            scanner.finish(payload_bytes);
        }
        free_if_large(&mut self.text);
        self.builder.decoded.free_if_large();
        self.envelope.free_if_large();
    }
}

#[inline]
fn with_payload<'a>(captured: &Captured<'a>, payload: &'a [u8]) -> Captured<'a> {
    Captured { message: Message { payload, ..captured.message }, ..*captured }
}

/// Scans a payload that must be one JSON value.
#[inline]
fn scan_message(
    dataset: &Dataset,
    scanner: &mut Scanner,
    json: &[u8],
    record: &mut Vec<u8>,
) -> Result<(), String> {
    if json.is_empty() {
        return Err("the payload is empty".to_owned());
    }
    scanner.start(json.len());
    let start = if json.starts_with(BOM) { BOM.len() } else { 0 };
    let end = scan(dataset, scanner, MESSAGE, json, start, record)?.end;
    match json[end..].iter().position(|&byte| byte != 0 && !is_space(byte)) {
        Some(junk) => Err(SyntaxError { at: end + junk, expected: Expected::End }.reason(json)),
        None => Ok(()),
    }
}

/// Scans the value at `node`, and leaves in `record` what passes through of it.
#[inline]
fn scan(
    dataset: &Dataset,
    scanner: &mut Scanner,
    node: Node,
    json: &[u8],
    start: usize,
    record: &mut Vec<u8>,
) -> Result<Value, String> {
    record.clear();
    let scanned = if node == dataset.root && dataset.record.is_none() {
        scanner.copy(&dataset.paths, node, json, start, record)
    } else {
        scanner.scan(&dataset.paths, node, json, start)
    };
    scanned.map_err(|error| error.reason(json))
}

/// Finds the array in a message that has been scanned.
fn first_element(
    dataset: &Dataset,
    explode: &Explode,
    scanner: &mut Scanner,
    message: Message<'_>,
) -> Result<NextElement, String> {
    let array = scanner.found[explode.path.node];
    let problem = match array.kind {
        Kind::Array if repeats_too_much(dataset, explode, scanner, message) => format!(
            "has so many elements that they would repeat over {} MiB of the topic and of what `^` \
             reads",
            MAX_REPEATED_BYTES >> 20
        ),
        Kind::Array => {
            let message_quality = quality::of_envelope(explode.envelope, message.payload, scanner);
            return Ok(NextElement { index: 0, after: array.start + 1, message_quality });
        }
        Kind::Missing => "is missing".to_owned(),
        _ => array.describe(message.payload, "is not an array"),
    };
    match explode.path.text.as_str() {
        "" => Err(format!("cannot explode: the payload {problem}")),
        path => Err(format!("cannot explode: `{path}` {problem}")),
    }
}

fn repeats_too_much(
    dataset: &Dataset,
    explode: &Explode,
    scanner: &mut Scanner,
    message: Message<'_>,
) -> bool {
    let Message { topic, payload: json, .. } = message;
    let array = scanner.found[explode.path.node];
    let values =
        explode.repeated.iter().map(|&node| scanner.found[node]).filter(|v| !v.is_absent());
    let each = topic.len() + values.map(|value| value.bytes(json).len()).sum::<usize>();
    let allowed = MAX_REPEATED_BYTES / each.max(1);
    // An element takes two bytes or more, so only a huge array has to be counted.
    if array.bytes(json).len() / 2 <= allowed {
        return false;
    }
    let ends = std::iter::successors(Some(array.start + 1), |&at| {
        Some(scanner.scan(&dataset.paths, NOWHERE, json, next_element(json, at)?).ok()?.end)
    });
    ends.skip(1).count() > allowed
}
