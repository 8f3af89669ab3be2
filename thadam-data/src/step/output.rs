//! Writes a step's events as messages. Each payload is the event's envelope, or a metric's record.

use super::series;
use crate::body::BodyWriter;
use crate::dataset::ENVELOPE_START;
use crate::event::Event;
use crate::id::EventId;
use crate::message::{Message, source_of};
use crate::quality::Quality;
use crate::time::{Time, TimeWriter};

/// The events that a step has given, as the body of a frame.
pub struct Output {
    pub(super) dataset: String,
    source: String,
    body: BodyWriter,
    /// The id of the next message, unless the input `is_late`.
    pub(super) next_id: u128,
    next_late_id: u128,
    pub(super) is_late: bool,
    envelope: Vec<u8>,
    times: [TimeWriter; 2],
}

impl Output {
    /// `random` names the messages that come of late events. No event's id depends on it.
    pub fn new(dataset: &str, random: u128) -> Self {
        Self {
            dataset: dataset.to_owned(),
            source: source_of(dataset),
            body: BodyWriter::default(),
            next_id: 0,
            next_late_id: series::late_id(random),
            is_late: false,
            envelope: Vec::new(),
            times: Default::default(),
        }
    }

    /// The messages so far.
    pub fn body(&self) -> &BodyWriter {
        &self.body
    }

    /// As [`body`](Self::body), when no more will come.
    pub fn into_body(self) -> BodyWriter {
        self.body
    }

    /// Adds a message, under the next id of its series.
    #[inline]
    pub(super) fn push(&mut self, time_ns: i64, message: Message<'_>) {
        let next_id = if self.is_late { &mut self.next_late_id } else { &mut self.next_id };
        if self.body.count() == 0 {
            self.body.start(&self.source, *next_id);
        }
        self.body.push(time_ns, message);
        *next_id = next_id.wrapping_add(1);
    }

    /// Forgets them, once they are stored.
    pub fn clear(&mut self) {
        self.body.clear();
        crate::buffer::free_if_large(&mut self.envelope);
    }
}

/// The output, for the events of one key.
pub(super) struct Emitter<'a> {
    pub output: &'a mut Output,
    /// Its levels, as members of the envelope, each after a comma.
    pub key: &'a [u8],
    /// That of its last input.
    pub topic: &'a str,
    /// When the message that is being worked on was captured.
    pub now_ns: i64,
}

/// An event that a step has made up.
pub(super) struct NewEvent {
    /// The input that its id comes from, and a number if that input can be behind several events.
    pub cause: (EventId, Option<u32>),
    pub time: Option<Time>,
    pub quality: Quality,
}

impl Emitter<'_> {
    /// Gives `event` as it is, but for its id.
    pub fn pass(&mut self, event: &Event<'_>) {
        let id = self.start(event.id, None);
        let rest = event.envelope.and_then(|it| it.get(ENVELOPE_START.len() + id..));
        self.output.envelope.extend_from_slice(rest.unwrap_or_default());
        self.finish();
    }

    /// Gives an event with the key's levels. `fields` writes its members, each after a comma.
    pub fn give(&mut self, event: NewEvent, fields: impl FnOnce(&mut Vec<u8>)) {
        self.start(event.cause.0, event.cause.1);
        let Output { envelope, times: [ingest_times, event_times], .. } = self.output;
        envelope.extend_from_slice(b"\",\"_ingest_time\":");
        envelope.extend_from_slice(ingest_times.quoted(Time::from_ns(self.now_ns)));
        envelope.extend_from_slice(b",\"_event_time\":");
        envelope.extend_from_slice(event.time.map_or(b"null", |time| event_times.quoted(time)));
        envelope.extend_from_slice(b",\"_quality_status\":\"");
        envelope.extend_from_slice(event.quality.name().as_bytes());
        envelope.push(b'"');
        envelope.extend_from_slice(self.key);
        fields(envelope);
        envelope.push(b'}');
        self.finish();
    }

    /// Writes up to the end of the id, and returns the id's length. An input's id is random from one
    /// box to the next and counts up within one, and so does this.
    fn start(&mut self, cause: EventId, number: Option<u32>) -> usize {
        let id = EventId::of(cause.0, &self.output.dataset, number).hex();
        self.output.envelope.clear();
        self.output.envelope.extend_from_slice(ENVELOPE_START);
        self.output.envelope.extend_from_slice(id.as_bytes());
        id.as_bytes().len()
    }

    fn finish(&mut self) {
        let envelope = std::mem::take(&mut self.output.envelope);
        self.output.push(self.now_ns, Message::new(self.topic, &envelope));
        self.output.envelope = envelope;
    }
}
