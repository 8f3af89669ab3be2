//! Messages on their way to one sink, decoded as the sink reads them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::SystemTime;

use thadam_data::body::{BodyReader, BodyWriter};
use thadam_data::dataset::{Dataset, Filter};
use thadam_data::decode::{Decoder, NoEvent};
use thadam_data::event::{Event, EventKey, Part};
use thadam_data::message::{Captured, Message, nanoseconds};

use crate::age::ClockSteps;
use crate::progress::Progress;
use crate::rejection::{Rejection, Rejections};
use crate::throttle::Throttle;

/// Derived from the batch's messages, so it is the same on every attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BatchId(pub u128);

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// What is done with a message, in place of making all its events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Makes only these events, which are in order, as a retry from quarantine does.
    Only(Vec<Part>),
    /// Rejects it, for this reason.
    Reject(String),
}

/// A message, record or element that a dataset leaves out on purpose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Filtered {
    /// Names it within its batch.
    pub key: EventKey,
    /// The filter that it failed.
    pub filter: Filter,
    /// The elements of its record, if its payload has several.
    #[doc(hidden)]
    pub record: Option<Range<u32>>,
}

/// What the readings of a batch have found so far. Each event counts once, however often it is read.
#[derive(Default)]
struct Findings {
    /// How many events and failures have been met.
    met: u32,
    complete: bool,
    events: u64,
    filtered: u64,
    /// Gets what a reading finds to be filtered, while that is being asked for.
    listed: Option<Vec<Filtered>>,
    failures: Rejections,
    undecodable: Vec<Rejection>,
}

/// The events that one `write` delivers.
pub struct Batch {
    body: BodyWriter,
    /// By the message's place in the batch, in order.
    treatments: Vec<(u32, Treatment)>,
    datasets: Vec<Arc<Dataset>>,
    late: bool,
    throttle: Option<Throttle>,
    clock_steps: ClockSteps,
    decoder: Decoder,
    findings: Findings,
    progress: Progress,
}

impl Batch {
    /// An empty batch for a sink that takes `datasets`, in a pipeline that has `sources`.
    pub fn new(sources: &[String], datasets: &[Arc<Dataset>]) -> Self {
        Self {
            body: BodyWriter::default(),
            treatments: Vec::new(),
            datasets: datasets.to_vec(),
            late: false,
            throttle: None,
            clock_steps: ClockSteps::default(),
            decoder: Decoder::new(sources, datasets),
            findings: Findings::default(),
            progress: Progress::default(),
        }
    }

    /// Adds messages that are in no WAL, as if `source` had just captured them: for previews and tests.
    pub fn add<'a>(&mut self, source: &str, messages: impl IntoIterator<Item = Message<'a>>) {
        let (mut id, time_ns) = (fastrand::u128(..), nanoseconds(SystemTime::now()));
        for message in messages {
            let sequence = self.body.count().into();
            self.push(&Captured { id, sequence, source, time_ns, message }, None);
            id = id.wrapping_add(1);
        }
    }

    pub fn id(&self) -> BatchId {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        self.messages().for_each(|captured| hasher.update(&captured.id.to_le_bytes()));
        for (message, treatment) in &self.treatments {
            let Treatment::Only(parts) = treatment else { continue };
            for Part { dataset, element } in parts {
                let numbers = [Some(*message), *dataset, *element];
                let numbers = numbers.map(|number| number.map_or(u64::MAX, u64::from));
                hasher.update(numbers.map(u64::to_le_bytes).as_flattened());
            }
        }
        BatchId(hasher.digest128())
    }

    /// Reads the events from the first. Messages that cannot be decoded, or are filtered, are left out.
    pub fn events(&mut self) -> Events<'_> {
        self.events_and_progress().0
    }

    /// As [`events`](Self::events), for a sink that notes what becomes of each as it reads.
    pub fn events_and_progress(&mut self) -> (Events<'_>, &mut Progress) {
        let events = Events {
            whole: (&self.body, &self.treatments),
            reader: self.body.messages(),
            treatments: &self.treatments,
            only: None,
            current: None,
            messages_read: 0,
            met: 0,
            met_before_message: 0,
            with_envelopes: true,
            decoder: &mut self.decoder,
            findings: &mut self.findings,
        };
        (events, &mut self.progress)
    }

    pub fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }

    /// Whether newer events may have been delivered before these, as in a retry from quarantine.
    /// Such an event must not become its destination's latest value.
    pub fn is_late(&self) -> bool {
        self.late
    }

    /// The sink's caps, if it has any. They are the same for every batch.
    pub fn throttle(&self) -> Option<Throttle> {
        self.throttle.clone()
    }

    /// Tells the age of its messages, whatever the clock has done since their capture.
    pub fn clock_steps(&self) -> ClockSteps {
        self.clock_steps.clone()
    }

    /// The events that could not be decoded, with the reasons.
    pub fn undecodable(&mut self) -> &[Rejection] {
        &self.findings().undecodable
    }

    /// The messages and events that a dataset's filter leaves out, in order. It decodes the batch
    /// again if there are any.
    pub fn filtered(&mut self) -> Vec<Filtered> {
        if self.findings().filtered > 0 {
            self.findings.listed = Some(Vec::new());
            self.findings.complete = false;
            self.findings();
        }
        self.findings.listed.take().unwrap_or_default()
    }

    fn findings(&mut self) -> &Findings {
        if !self.findings.complete {
            let mut events = self.events().without_envelopes();
            while events.read().is_some() {}
        }
        &self.findings
    }
}

/// For the runtime, which fills a batch and counts it.
#[doc(hidden)]
impl Batch {
    /// Events that the batch already has keep their keys.
    #[inline]
    pub fn push(&mut self, captured: &Captured<'_>, treatment: Option<Treatment>) {
        self.treatments.extend(treatment.map(|treatment| (self.body.count(), treatment)));
        self.body.copy(captured);
        self.findings.complete = false;
    }

    pub fn set_late(&mut self) {
        self.late = true;
    }

    /// Adds a message ahead of its turn. No message can be added in its turn after that.
    pub fn push_early(&mut self, captured: &Captured<'_>) {
        self.progress.early_from.get_or_insert(self.body.count());
        self.push(captured, None);
    }

    /// As [`event_count`](Self::event_count), less those of the early messages.
    pub fn events_in_turn(&mut self) -> u64 {
        if self.progress.early_from.is_none() {
            return self.event_count();
        }
        let ((mut events, progress), mut count) = (self.events_and_progress(), 0);
        while events.read().is_some_and(|event| progress.is_in_turn(event.key)) {
            count += 1;
        }
        count
    }

    /// How many are [`filtered`](Self::filtered), less those of the early messages.
    pub fn filtered_in_turn(&mut self) -> u64 {
        if self.progress.early_from.is_none() {
            return self.findings().filtered;
        }
        self.filtered().iter().filter(|it| self.progress.is_in_turn(it.key)).count() as u64
    }

    pub fn set_clock_steps(&mut self, steps: ClockSteps) {
        self.clock_steps = steps;
    }

    pub fn set_throttle(&mut self, throttle: Option<Throttle>) {
        self.throttle = throttle;
    }

    /// How many of its events the sink has given to [`Progress::expire`].
    pub fn expired(&self) -> u64 {
        self.progress.expired
    }

    /// Makes [`Progress::accept`] add to `delivered`.
    pub fn count_into(&mut self, delivered: Arc<AtomicU64>) {
        self.progress.delivered = delivered;
    }

    /// How many of its events have been added so.
    pub fn counted(&self) -> u64 {
        self.progress.counted
    }

    /// For how many datasets and destinations the sink has made packs of it.
    pub fn fewest_packs(&self) -> u32 {
        self.progress.fewest_packs
    }

    pub fn is_empty(&self) -> bool {
        self.body.count() == 0
    }

    pub fn datasets(&self) -> &[Arc<Dataset>] {
        &self.datasets
    }

    /// How many events a sink reads from it.
    pub fn event_count(&mut self) -> u64 {
        self.findings().events
    }

    /// Every message, in the order that [`EventKey`]s number them.
    pub fn messages(&self) -> impl Iterator<Item = Captured<'_>> {
        self.body.messages()
    }

    pub fn clear(&mut self) {
        self.body.clear();
        self.treatments.clear();
        self.late = false;
        self.findings = Findings::default();
        self.progress.finish();
        self.progress.counted = 0;
        self.progress.expired = 0;
        self.progress.fewest_packs = 0;
        self.progress.early_from = None;
    }
}

/// One pass over a batch. Events share buffers, so this is not an [`Iterator`]:
/// write `while let Some(event) = events.read()`.
pub struct Events<'a> {
    whole: (&'a BodyWriter, &'a [(u32, Treatment)]),
    reader: BodyReader<'a>,
    treatments: &'a [(u32, Treatment)],
    only: Option<&'a [Part]>,
    current: Option<Captured<'a>>,
    messages_read: u32,
    met: u32,
    met_before_message: u32,
    with_envelopes: bool,
    decoder: &'a mut Decoder,
    findings: &'a mut Findings,
}

impl Events<'_> {
    /// Spares the work of writing envelopes, for a sink that reads typed values or raw bytes.
    pub fn without_envelopes(self) -> Self {
        Self { with_envelopes: false, ..self }
    }

    pub fn read(&mut self) -> Option<Event<'_>> {
        self.read_from(0)
    }

    /// Reads the next event whose number is `first` or more.
    #[inline]
    fn read_from(&mut self, first: u32) -> Option<Event<'_>> {
        loop {
            let Some(captured) = self.current else {
                self.next_message()?;
                continue;
            };
            let Some((part, decoded)) = self.decoder.advance(&captured) else {
                self.current = None;
                continue;
            };
            if let Some(only) = self.only
                && !is_selected(only, part)
                && !self
                    .decoder
                    .record_elements()
                    .is_some_and(|record| is_selected_by_record(only, part, record))
            {
                continue;
            }
            if let Some(key) = self.meet(part, decoded).filter(|key| key.number >= first) {
                return Some(self.decoder.event(key, captured, self.with_envelopes));
            }
        }
    }

    /// Notes an event or a failure, if no earlier reading has. Returns the key of an event.
    #[inline]
    fn meet(&mut self, part: Part, decoded: Result<(), NoEvent>) -> Option<EventKey> {
        let key = EventKey { message: self.messages_read - 1, part, number: self.met };
        self.met += 1;
        let is_event = decoded.is_ok();
        if let Err(NoEvent::Filtered(filter)) = decoded
            && let Some(listed) = &mut self.findings.listed
        {
            listed.push(Filtered { key, filter, record: self.decoder.record_elements() });
        }
        if self.met > self.findings.met {
            self.findings.met = self.met;
            match decoded {
                Ok(()) => self.findings.events += 1,
                Err(NoEvent::Filtered(_)) => self.findings.filtered += 1,
                Err(NoEvent::Failed(reason)) => {
                    self.findings.failures.push(Rejection::new(key, reason))
                }
            }
        }
        is_event.then_some(key)
    }

    fn next_message(&mut self) -> Option<()> {
        let Some(captured) = self.reader.next() else {
            self.findings.undecodable.append(&mut self.findings.failures.take());
            self.findings.complete = true;
            return None;
        };
        let treatment = match self.treatments {
            [(message, treatment), rest @ ..] if *message == self.messages_read => {
                self.treatments = rest;
                Some(treatment)
            }
            _ => None,
        };
        self.messages_read += 1;
        self.met_before_message = self.met;
        self.only = match treatment {
            Some(Treatment::Reject(reason)) => {
                self.meet(Part::default(), Err(reason.clone().into()));
                return Some(());
            }
            Some(Treatment::Only(parts)) => Some(parts),
            None => None,
        };
        self.decoder.start(&captured);
        self.current = Some(captured);
        Some(())
    }
}

/// Where an event is in its batch.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    message: u32,
    met_before_message: u32,
    number: u32,
}

/// For reading some events again, once all have been read.
impl Events<'_> {
    /// Marks the event that was read last.
    pub(crate) fn bookmark(&self) -> Bookmark {
        let (message, number) = (self.messages_read - 1, self.met - 1);
        Bookmark { message, met_before_message: self.met_before_message, number }
    }

    pub(crate) fn rewind(&mut self) {
        let (body, treatments) = self.whole;
        self.reader = body.messages();
        self.treatments = treatments;
        self.current = None;
        self.messages_read = 0;
    }

    /// Reads a later event, and decodes none of the messages on the way to its own.
    pub(crate) fn read_at(&mut self, bookmark: Bookmark) -> Option<Event<'_>> {
        if let Some(skipped) = bookmark.message.checked_sub(self.messages_read) {
            self.reader.by_ref().take(skipped as usize).for_each(drop);
            let passed = self.treatments.partition_point(|(at, _)| *at < bookmark.message);
            self.treatments = &self.treatments[passed..];
            self.messages_read = bookmark.message;
            self.met = bookmark.met_before_message;
            self.current = None;
        }
        self.read_from(bookmark.number)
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

/// The same rule, for one `record` of a payload that has several, and its elements.
fn is_selected_by_record(only: &[Part], part: Part, record: Range<u32>) -> bool {
    let [whole, end] = [record.start, record.end].map(|at| Part { element: Some(at), ..part });
    let first = only.get(only.partition_point(|selected| *selected < whole));
    first.is_some_and(|first| *first == whole || (part == whole && *first < end))
}
