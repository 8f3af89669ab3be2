//! Whole frames on their way to one sink, decoded as the sink reads them.

use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::SystemTime;

use thadam_wal::recycle;

use crate::dataset::{Dataset, Decoder};
use crate::event::{Event, EventKey, Part};
use crate::message::{BodyReader, BodyWriter, Captured, Message, nanoseconds};
use crate::plugin::Rejection;

/// Derived from the batch's frames, so it is the same on every attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BatchId(pub u128);

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

pub(crate) struct Frame {
    pub messages: Range<u64>,
    /// Where its body is in the batch's buffer.
    pub body: Range<usize>,
    /// The events to take from it, in order, when they are retried from quarantine.
    pub only: Option<Vec<Part>>,
}

/// What the readings of a batch have found so far. Each event counts once, however often it is read.
#[derive(Default)]
pub(crate) struct Findings {
    furthest: Option<EventKey>,
    complete: bool,
    pub events: u64,
    pub undecodable: Vec<Rejection>,
}

/// So that one exploded message cannot fill the memory, or quarantine, with reasons.
const MOST_FAILED_ELEMENTS: usize = 1000;

impl Findings {
    fn note(&mut self, key: EventKey, reason: String) {
        let whole = |key: EventKey| EventKey { part: Part { element: None, ..key.part }, ..key };
        let of_same_array = |back: usize| {
            self.undecodable.iter().nth_back(back).is_some_and(|it| whole(it.event) == whole(key))
        };
        if !of_same_array(MOST_FAILED_ELEMENTS - 1) {
            self.undecodable.push(Rejection::new(key, reason));
        } else if !of_same_array(MOST_FAILED_ELEMENTS) {
            let reason = format!(
                "over {MOST_FAILED_ELEMENTS} elements failed, so this entry stands for the rest, \
                 and a retry of it sends every element; the first of the rest was {reason}"
            );
            self.undecodable.push(Rejection::new(whole(key), reason));
        }
    }
}

pub struct Batch {
    pub(crate) bodies: Vec<u8>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) datasets: Vec<Arc<Dataset>>,
    pub(crate) wants_more: bool,
    decoder: Decoder,
    findings: Findings,
}

impl Batch {
    /// An empty batch for a sink that takes `datasets`, in a pipeline that has `sources`.
    pub fn new(sources: &[String], datasets: &[Arc<Dataset>]) -> Self {
        Self {
            bodies: Vec::new(),
            frames: Vec::new(),
            datasets: datasets.to_vec(),
            wants_more: false,
            decoder: Decoder::new(sources, datasets),
            findings: Findings::default(),
        }
    }

    /// Adds messages that are in no WAL, as if `source` had just captured them: for previews and tests.
    pub fn add<'a>(&mut self, source: &str, messages: impl IntoIterator<Item = Message<'a>>) {
        let mut body = BodyWriter::default();
        body.start(source, fastrand::u128(..));
        let now = nanoseconds(SystemTime::now());
        messages.into_iter().for_each(|message| body.push(now, message));
        let first = self.frames.last().map_or(0, |frame| frame.messages.end);
        self.add_body(first..first + u64::from(body.count()), body.bytes(), None);
    }

    pub(crate) fn add_body(&mut self, messages: Range<u64>, body: &[u8], only: Option<Vec<Part>>) {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.add_frame(messages, start, only);
    }

    /// Takes the buffer's bytes from `start` on as one more frame.
    pub(crate) fn add_frame(
        &mut self,
        messages: Range<u64>,
        start: usize,
        only: Option<Vec<Part>>,
    ) {
        self.frames.push(Frame { messages, body: start..self.bodies.len(), only });
        self.findings.complete = false;
    }

    pub fn id(&self) -> BatchId {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        for frame in &self.frames {
            let first = self.reader(frame).next().map_or(0, |captured| captured.id);
            hasher.update(&first.to_le_bytes());
            hasher.update(&frame.messages.end.to_le_bytes());
            hasher.update(&frame.only.as_ref().map_or(0, Vec::len).to_le_bytes());
            for Part { dataset, element } in frame.only.iter().flatten() {
                let numbers = [dataset, element].map(|number| number.map_or(u64::MAX, u64::from));
                hasher.update(numbers.map(u64::to_le_bytes).as_flattened());
            }
        }
        BatchId(hasher.digest128())
    }

    /// Reads the events from the first. Messages that cannot be decoded are left out.
    pub fn events(&mut self) -> Events<'_> {
        Events {
            bodies: &self.bodies,
            frames: self.frames.iter(),
            only: None,
            reader: BodyReader::default(),
            current: None,
            messages_read: 0,
            decoder: &mut self.decoder,
            findings: &mut self.findings,
        }
    }

    /// For a sink that cannot tell a bad event from a bad destination without other events to try.
    /// If this write fails, frames that wait behind the batch join it, which gives it a new id.
    /// The events that it has keep their keys.
    pub fn ask_for_more(&mut self) {
        self.wants_more = true;
    }

    /// The events that could not be decoded, with the reasons.
    pub fn undecodable(&mut self) -> &[Rejection] {
        &self.findings().undecodable
    }

    pub(crate) fn findings(&mut self) -> &mut Findings {
        if !self.findings.complete {
            let mut events = self.events();
            while events.read().is_some() {}
        }
        &mut self.findings
    }

    /// Every message, in the order that [`EventKey`]s number them.
    pub(crate) fn messages(&self) -> impl Iterator<Item = Captured<'_>> {
        self.frames.iter().flat_map(|frame| self.reader(frame))
    }

    /// From its lowest sequence number to its highest. A replay can rewind in the middle of a batch.
    pub(crate) fn sequences(&self) -> RangeInclusive<u64> {
        let lowest = self.frames.iter().map(|frame| frame.messages.start).min();
        let end = self.frames.iter().map(|frame| frame.messages.end).max();
        lowest.unwrap_or(0)..=end.unwrap_or(0).saturating_sub(1)
    }

    pub(crate) fn clear(&mut self) {
        recycle(&mut self.bodies);
        self.frames.clear();
        self.wants_more = false;
        self.findings = Findings::default();
    }

    fn reader(&self, frame: &Frame) -> BodyReader<'_> {
        BodyReader::new(&self.bodies[frame.body.clone()], frame.messages.start)
    }
}

/// One pass over a batch. Events share buffers, so this is not an [`Iterator`]:
/// write `while let Some(event) = events.read()`.
pub struct Events<'a> {
    bodies: &'a [u8],
    frames: std::slice::Iter<'a, Frame>,
    only: Option<&'a [Part]>,
    reader: BodyReader<'a>,
    current: Option<Captured<'a>>,
    messages_read: u32,
    decoder: &'a mut Decoder,
    findings: &'a mut Findings,
}

impl<'a> Events<'a> {
    pub fn read(&mut self) -> Option<Event<'_>> {
        loop {
            let Some(captured) = self.current else {
                self.next_message()?;
                continue;
            };
            let Some((part, decoded)) = self.decoder.advance(&captured) else {
                self.current = None;
                continue;
            };
            if self.only.is_some_and(|only| !is_selected(only, part)) {
                continue;
            }
            let key = EventKey { message: self.messages_read - 1, part };
            let first_reading = Some(key) > self.findings.furthest;
            if first_reading {
                self.findings.furthest = Some(key);
            }
            match decoded {
                Ok(()) => {
                    self.findings.events += u64::from(first_reading);
                    return Some(self.decoder.event(key, captured));
                }
                Err(reason) if first_reading => self.findings.note(key, reason),
                Err(_) => {}
            }
        }
    }

    fn next_message(&mut self) -> Option<()> {
        loop {
            if let Some(captured) = self.reader.next() {
                self.decoder.start(&captured);
                self.current = Some(captured);
                self.messages_read += 1;
                return Some(());
            }
            let Some(frame) = self.frames.next() else {
                self.findings.complete = true;
                return None;
            };
            self.reader = BodyReader::new(&self.bodies[frame.body.clone()], frame.messages.start);
            self.only = frame.only.as_deref();
        }
    }
}

/// A selection of a whole takes its parts, and a whole is taken for any selected part of it:
/// a dataset may have been mended to explode differently.
fn is_selected(only: &[Part], part: Part) -> bool {
    let whole_dataset = Part { element: None, ..part };
    let from_dataset = &only[only.partition_point(|selected| *selected < whole_dataset)..];
    part.dataset.is_none()
        || only.first() == Some(&Part::default())
        || from_dataset.first().is_some_and(|first| {
            first.dataset == part.dataset
                && (first.element.is_none()
                    || part.element.is_none()
                    || from_dataset.binary_search(&part).is_ok())
        })
}
