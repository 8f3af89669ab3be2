//! Steps through the events of a message: each dataset that it matches, and each element of those.

use std::sync::Arc;

use super::config::Decode;
use super::envelope::Envelope;
use super::malformed::{Expected, Malformed};
use super::paths::{MESSAGE, NOWHERE, Node};
use super::scanner::{Scanner, is_space, next_element};
use super::value::{Kind, Value, excerpt, write_string};
use super::{BOM, Dataset};
use crate::event::{Event, EventKey, Part};
use crate::message::{Captured, Message};
use crate::router::Router;

/// Buffers that a message has grown past this are freed when it is done.
const KEPT_BYTES: usize = 256 * 1024;

/// How much of a message its elements' events may repeat in all. Without a limit, the work could
/// grow with the square of the message's size.
const MAX_REPEATED_BYTES: usize = 256 << 20;

/// Turns messages into the events of one sink's datasets, reusing its buffers.
pub struct Decoder {
    routers: Vec<(String, Router)>,
    datasets: Vec<(Arc<Dataset>, Scanner)>,
    /// The datasets that the message has yet to go through, the next one last.
    waiting: Vec<u32>,
    unknown_source: bool,
    /// The index of the dataset at work.
    current: u32,
    /// Within an exploded array: the index of the next element, and where to look for it.
    exploding: Option<(u32, usize)>,
    /// The record of a text payload.
    text: Vec<u8>,
    envelope: Envelope,
}

impl Decoder {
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
            text: Vec::new(),
            envelope: Envelope::default(),
        }
    }

    /// Begins a message, and abandons the one before.
    #[inline]
    pub fn start(&mut self, captured: &Captured<'_>) {
        self.waiting.clear();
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
    pub fn advance(&mut self, captured: &Captured<'_>) -> Option<(Part, Result<(), String>)> {
        if std::mem::take(&mut self.unknown_source) {
            let reason = format!(
                "it was captured by the source `{}`, which is no longer configured",
                captured.source
            );
            return Some((Part::default(), Err(reason)));
        }
        loop {
            if let Some((index, at)) = self.exploding.take()
                && let Some(start) = next_element(captured.message.payload, at)
            {
                let decoded = self.element(captured, index, start);
                let part = Part { dataset: Some(self.current), element: Some(index) };
                return Some((
                    part,
                    decoded.map_err(|reason| format!("element {index}: {reason}")),
                ));
            }
            self.shrink(captured.message.payload.len());
            self.current = self.waiting.pop()?;
            let decoded = self.message(captured);
            if self.exploding.is_none() {
                return Some((Part { dataset: Some(self.current), element: None }, decoded));
            }
        }
    }

    /// The event that `advance` last decoded.
    #[inline]
    pub fn event<'a>(&'a self, key: EventKey, captured: Captured<'a>) -> Event<'a> {
        let (dataset, _) = &self.datasets[self.current as usize];
        Event {
            key,
            id: self.envelope.id,
            dataset,
            captured,
            envelope: dataset.has_records().then_some(&self.envelope.bytes),
            level_text: &self.envelope.levels.text,
            levels: &self.envelope.levels.ranges,
        }
    }

    /// Makes the message's event, or starts on its elements.
    fn message(&mut self, captured: &Captured<'_>) -> Result<(), String> {
        if let Some(fault) = captured.message.fault {
            return Err(fault.to_owned());
        }
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let payload = captured.message.payload;
        let json = match dataset.decode {
            Decode::Json => payload,
            Decode::Text => text_record(payload, &mut self.text)?,
            Decode::Raw => return self.envelope.make(dataset, scanner, b"", captured, None),
            Decode::ObjectRef => {
                check_uri(payload)?;
                return self.envelope.make(dataset, scanner, b"", captured, None);
            }
        };
        if json.is_empty() {
            return Err("the payload is empty".to_owned());
        }
        scanner.start(json.len());
        let start = if json.starts_with(BOM) { BOM.len() } else { 0 };
        let end = scan(dataset, scanner, MESSAGE, json, start, &mut self.envelope.record)?.end;
        if let Some(junk) = json[end..].iter().position(|&byte| byte != 0 && !is_space(byte)) {
            return Err(Malformed { at: end + junk, expected: Expected::End }.reason(json));
        }
        let Some(path) = &dataset.explode else {
            return self.envelope.make(dataset, scanner, json, captured, None);
        };
        let array = scanner.found[path.node];
        let problem = match array.kind {
            Kind::Array if repeats_too_much(dataset, scanner, captured, array) => format!(
                "has so many elements that they would repeat over {} MiB of the topic and of what \
                 `^` reads",
                MAX_REPEATED_BYTES >> 20
            ),
            Kind::Array => {
                self.exploding = Some((0, array.start + 1));
                return Ok(());
            }
            Kind::Missing => "is missing".to_owned(),
            _ => array.misfit(json, "is not an array"),
        };
        match path.text.as_str() {
            "" => Err(format!("cannot explode: the payload {problem}")),
            path => Err(format!("cannot explode: `{path}` {problem}")),
        }
    }

    fn element(&mut self, captured: &Captured<'_>, index: u32, start: usize) -> Result<(), String> {
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let json = captured.message.payload;
        let element = scan(dataset, scanner, dataset.root, json, start, &mut self.envelope.record)?;
        self.exploding = Some((index + 1, element.end));
        self.envelope.make(dataset, scanner, json, captured, Some(index))
    }

    #[inline]
    fn shrink(&mut self, payload_bytes: usize) {
        // The scanner's tables take several times the bytes of the members that they index.
        if payload_bytes > KEPT_BYTES / 8
            && let Some((_, scanner)) = self.datasets.get_mut(self.current as usize)
        {
            scanner.shrink();
        }
        if payload_bytes.max(self.envelope.record.len()) > KEPT_BYTES {
            (self.envelope, self.text) = Default::default();
        }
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
    scanned.map_err(|malformed| malformed.reason(json))
}

fn repeats_too_much(
    dataset: &Dataset,
    scanner: &mut Scanner,
    captured: &Captured<'_>,
    array: Value,
) -> bool {
    let Message { topic, payload: json, .. } = captured.message;
    let values =
        dataset.repeated.iter().map(|&node| scanner.found[node]).filter(|v| !v.is_absent());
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

fn text_record<'a>(payload: &[u8], record: &'a mut Vec<u8>) -> Result<&'a [u8], String> {
    let text = std::str::from_utf8(payload).map_err(|error| {
        let at = error.valid_up_to();
        format!("the payload is not UTF-8 text at byte {at}; for bytes, set `decode: raw`")
    })?;
    record.clear();
    record.extend_from_slice(b"{\"value\":");
    write_string(text, record);
    record.push(b'}');
    Ok(record)
}

/// A scheme as RFC 3986 has it, a colon, and text with no space in it.
fn check_uri(payload: &[u8]) -> Result<(), String> {
    let parts = std::str::from_utf8(payload).ok().and_then(|text| text.trim_end().split_once(':'));
    let is_uri = parts.is_some_and(|(scheme, rest)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && !rest.is_empty()
            && !rest.contains(|c: char| c.is_whitespace() || c.is_control())
    });
    if is_uri {
        return Ok(());
    }
    Err(format!("the payload `{}` is not a URI such as s3://bucket/key", excerpt(payload)))
}
