//! Steps through the events of a message: each dataset that it matches, and each element of those.
//!
//! The router finds a message's datasets, and the scanner walks its payload for each. The `builder`
//! makes an event of what that found. A payload that is compressed, or in one of the `formats`, goes
//! through the `unpacker` first. The envelope is written last, and only if it is wanted.

mod builder;
mod explode;
mod filter;
mod formats;
mod identity;
mod kept;
mod payload;
mod quality;
mod scan;
mod unpacker;

use std::ops::Range;
use std::sync::Arc;

use self::builder::{EventBuilder, Scanned};
use self::explode::Exploder;
pub use self::filter::NoEvent;
use self::payload::{check_uri, text_record};
use self::scan::Scan;
use self::unpacker::Unpacker;
use crate::buffer::free_if_large;
use crate::dataset::Dataset;
use crate::dataset::config::Decode;
use crate::event::Event;
use crate::event::envelope::EnvelopeWriter;
use crate::id::{EventKey, Part, element_number};
use crate::json::embedded;
use crate::json::scanner::Scanner;
use crate::message::{Captured, Message};
use crate::quality::Quality;
use crate::router::Router;

/// Which of a message's events was decoded, or why it was not.
type Found = (Part, Result<(), NoEvent>);

/// Turns messages into the events of one sink's datasets, reusing its buffers.
pub struct Decoder {
    routers: Vec<(String, Router)>,
    datasets: Vec<(Arc<Dataset>, Scanner)>,
    /// The datasets that the message has yet to go through, the next one last.
    waiting: Vec<u32>,
    unknown_source: bool,
    /// The index of the dataset at work.
    current: u32,
    exploder: Exploder,
    /// How many elements the message or record has given.
    elements: u32,
    /// How many events and failures the dataset at work has made of the message.
    made: u32,
    /// What an exploded message says of itself, if it is an envelope.
    message_quality: Quality,
    /// The message's JSON with more text after it, if it needs that.
    extended: Vec<u8>,
    /// For each dataset that needs one, but for the one at work.
    unpackers: Vec<Option<Box<Unpacker>>>,
    unpacking: Option<Box<Unpacker>>,
    /// The record of a text payload.
    text: Vec<u8>,
    builder: EventBuilder,
    envelope: EnvelopeWriter,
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
            exploder: Exploder::default(),
            elements: 0,
            made: 0,
            message_quality: Quality::Good,
            extended: Vec::new(),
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
        self.exploder.abandon();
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
            return Some((Part::default(), Err(reason.into())));
        }
        loop {
            let found = match self.unpacking.take() {
                Some(unpacker) => self.unpack(unpacker, captured),
                None => self.next_element(captured),
            };
            if found.is_some() {
                self.made += 1;
                return found;
            }
            self.free_large_buffers(captured.message.payload.len());
            self.current = self.waiting.pop()?;
            self.made = 0;
            // An empty payload has nothing to unpack, and `match.where` may leave it out.
            if captured.message.fault.is_none()
                && !(captured.message.payload.is_empty()
                    && self.datasets[self.current as usize].0.message_filter.is_some())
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
        let envelope =
            (with_envelope && dataset.has_records()).then(|| match dataset.is_stored_whole() {
                // The step may have changed since, and given its results other levels and fields.
                true => captured.message.payload,
                false => self.envelope.write(dataset, decoded, captured.time_ns),
            });
        let place = self.made.saturating_sub(1);
        Event { key, id: decoded.id, dataset, captured, envelope, place, decoded, scanner }
    }

    /// The event of a whole message or record, unless that is to be exploded.
    #[inline]
    fn whole(&mut self, captured: &Captured<'_>) -> Option<Found> {
        let decoded = self.message(captured);
        self.exploder.is_done().then(|| (self.part(None), decoded))
    }

    #[inline]
    fn next_element(&mut self, captured: &Captured<'_>) -> Option<Found> {
        if self.exploder.is_done() {
            return None;
        }
        let index = self.elements;
        let mut decoded = self.element(captured, index)?;
        self.elements += 1;
        if let Err(NoEvent::Failed(reason)) = &mut decoded {
            *reason = format!("element {index}: {reason}");
        }
        Some((self.part(Some(index)), decoded))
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
                Err(reason) => Some((self.part(None), Err(reason.into()))),
            };
        }
        if let (Some((_, Err(NoEvent::Failed(reason)))), Some(record)) =
            (&mut found, unpacker.record)
        {
            *reason = format!("record {} (at byte {}): {reason}", record.number, record.start);
        }
        self.builder.decoded.quality.lower_to(unpacker.quality);
        self.unpacking = Some(unpacker);
        found
    }

    fn end_unpacking(&mut self, mut unpacker: Box<Unpacker>) {
        self.free_large_buffers(unpacker.finish());
        self.builder.decoded.record_start = None;
        self.unpackers[self.current as usize] = Some(unpacker);
    }

    /// Makes the message's event, or starts on its elements.
    fn message(&mut self, captured: &Captured<'_>) -> Result<(), NoEvent> {
        if let Some(fault) = captured.message.fault {
            return Err(fault.to_owned().into());
        }
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let payload = captured.message.payload;
        let read = match dataset.decode {
            Decode::Text => text_record(payload, &mut self.text),
            Decode::Raw => Ok(&[][..]),
            Decode::ObjectRef => check_uri(payload).map(|()| &[][..]),
            // The unpacker has made JSON of any other format.
            _ => Ok(payload),
        };
        let json = *read.as_ref().unwrap_or(&payload);
        let (extended, record) = (&mut self.extended, &mut self.builder.decoded.record);
        let mut scan = Scan { dataset, scanner, json, extended, record };
        scan.message(&captured.message, read.err())?;
        let Some(explode) = &dataset.explode else {
            let json = embedded::text(json, &self.extended);
            return self.builder.build(Scanned { dataset, scanner, json, captured, element: None });
        };
        self.exploder.start(explode, &mut scan, captured.message.topic)?;
        let json = embedded::text(json, &self.extended);
        self.message_quality = quality::of_envelope(explode.envelope, json, scanner);
        self.elements = 0;
        Ok(())
    }

    /// Makes the event of the next element, if there is one.
    fn element(&mut self, captured: &Captured<'_>, index: u32) -> Option<Result<(), NoEvent>> {
        let (dataset, scanner) = &mut self.datasets[self.current as usize];
        let json = captured.message.payload;
        let (extended, record) = (&mut self.extended, &mut self.builder.decoded.record);
        let mut scan = Scan { dataset, scanner, json, extended, record };
        if let Err(reason) = self.exploder.next(dataset.explode.as_ref()?, &mut scan)? {
            return Some(Err(reason.into()));
        }
        let (json, element) = (embedded::text(json, &self.extended), Some(index));
        let built = self.builder.build(Scanned { dataset, scanner, json, captured, element });
        self.builder.decoded.quality.lower_to(self.message_quality);
        Some(built)
    }

    #[inline]
    fn free_large_buffers(&mut self, payload_bytes: usize) {
        if let Some((_, scanner)) = self.datasets.get_mut(self.current as usize) {
            scanner.finish(payload_bytes);
        }
        free_if_large(&mut self.text);
        free_if_large(&mut self.extended);
        self.builder.decoded.free_if_large();
        self.envelope.free_if_large();
    }
}

#[inline]
fn with_payload<'a>(captured: &Captured<'a>, payload: &'a [u8]) -> Captured<'a> {
    Captured { message: Message { payload, ..captured.message }, ..*captured }
}
