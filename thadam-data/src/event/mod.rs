//! What a dataset makes of a message, and what a sink is given.

pub(crate) mod decoded;
pub(crate) mod envelope;
mod fields;
mod missing;

pub use fields::{Elements, Field, FieldValue, Fields};
pub use missing::MissingField;

use self::decoded::Decoded;
use crate::dataset::Dataset;
pub use crate::id::{EventId, EventKey, Part};
use crate::json::scanner::Scanner;
use crate::json::value::enclose_members;
pub use crate::level::Origin;
use crate::message::Captured;
pub use crate::quality::Quality;
pub use crate::time::Time;

/// Borrows from its frame and from its batch's buffers, so it lasts until the next one is read.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// Names it within its batch, as a rejection must.
    pub key: EventKey,
    /// Its `_event_id`.
    pub id: EventId,
    /// The dataset that made it.
    pub dataset: &'a Dataset,
    /// The message that it was made of, with the topic and the bytes as they were captured.
    pub captured: Captured<'a>,
    /// One JSON object, on one line. `None` for raw and object-reference events, and for a sink
    /// that reads its events without envelopes.
    pub envelope: Option<&'a [u8]>,
    pub(crate) place: u32,
    pub(crate) decoded: &'a Decoded,
    pub(crate) scanner: &'a Scanner,
}

impl<'a> Event<'a> {
    /// Its own time, if its dataset has a `time` and its message holds one: `_event_time`.
    #[inline]
    pub fn time(&self) -> Option<Time> {
        self.decoded.time
    }

    /// When its message was captured, by the first Thadam if it came as an envelope: `_ingest_time`.
    #[inline]
    pub fn ingest_time(&self) -> Time {
        self.decoded.ingest_time(self.captured.time_ns)
    }

    /// Its place among all that its dataset makes of its message, from 0, if that can be several
    /// events. What is filtered or fails keeps its place, so it is the same in a retry.
    #[inline]
    pub fn place(&self) -> Option<u32> {
        self.key.part.element.map(|_| self.place)
    }

    /// The element that stands for its whole record, in a payload that has several.
    #[doc(hidden)]
    pub fn record_element(&self) -> Option<u32> {
        self.decoded.record_start
    }

    /// Its `_quality_status`.
    #[inline]
    pub fn quality(&self) -> Quality {
        self.decoded.quality
    }

    /// The value of an identity level, unless this event lacks it. The parts of a path level are
    /// joined by `/`.
    #[inline]
    pub fn level(&self, name: &str) -> Option<&'a str> {
        self.decoded.levels.get(self.dataset.levels().position(|level| level == name)?)
    }

    /// The same value in stretches, each with where it is from. None is empty.
    #[inline]
    pub fn level_spans(
        &self,
        name: &str,
    ) -> Option<impl Iterator<Item = (Origin, &'a str)> + use<'a>> {
        let index = self.dataset.levels().position(|level| level == name)?;
        self.decoded.levels.spans(index, self.dataset.levels[index].origin)
    }

    /// Each of its dataset's levels, in order: the name, and the value unless this event lacks it.
    #[inline]
    pub fn levels(&self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> + use<'a> {
        let values = &self.decoded.levels;
        self.dataset.levels().enumerate().map(|(index, name)| (name, values.get(index)))
    }

    /// One field for each in its dataset's [`Schema`](crate::dataset::Schema), in that order; or,
    /// if that declares none, each member of its record. Raw and object-reference events have none.
    #[inline]
    pub fn fields(&self) -> Fields<'a> {
        let record = if self.dataset.has_records() { &self.decoded.record[..] } else { b"" };
        let declared = self.dataset.schema().fields.as_deref();
        Fields::new(str::from_utf8(record).unwrap_or_default(), declared)
    }

    /// The declared fields that its message does not hold. Those within lists are not looked for.
    pub fn missing_fields(&self) -> Vec<MissingField> {
        let missing = |record| missing::missing_fields(record, &self.scanner.found);
        self.dataset.record.as_ref().map(missing).unwrap_or_default()
    }

    /// The envelope, or the reason to reject an event that has none.
    #[inline]
    pub fn json(&self) -> Result<&'a [u8], String> {
        match self.envelope {
            Some(envelope) => Ok(envelope),
            None if !self.dataset.has_records() => Err(self.lacks_a_record()),
            None => Err("the sink wants an envelope, but reads `without_envelopes`".to_owned()),
        }
    }

    /// Its record as one JSON object, or the reason to reject an event that has none.
    #[inline]
    pub fn record(&self) -> Result<&'a [u8], String> {
        if !self.dataset.has_records() {
            return Err(self.lacks_a_record());
        }
        Ok(&self.decoded.record)
    }

    /// Appends the envelope less its four built-in members, or gives the reason to reject an event
    /// that has no record.
    pub fn write_levels_and_record(&self, out: &mut Vec<u8>) -> Result<(), String> {
        self.record()?;
        let start = out.len();
        match self.dataset.is_stored_whole() {
            true => out.extend_from_slice(envelope::members_of(self.captured.message.payload)),
            false => envelope::write_members(self.dataset, self.decoded, out),
        }
        enclose_members(start, out);
        Ok(())
    }

    #[cold]
    fn lacks_a_record(&self) -> String {
        format!(
            "dataset `{}` does not decode to records, so its events have no JSON envelope; \
             set its `decode` to json or text",
            self.dataset.id()
        )
    }
}
