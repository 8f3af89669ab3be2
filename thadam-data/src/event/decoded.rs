//! What decoding leaves of one event, in buffers that the next one reuses.

use std::ops::Range;

use crate::buffer::{KEPT_BYTES, free_if_large};
use crate::dataset::identity::Origin;
use crate::id::EventId;
use crate::quality::Quality;
use crate::time::Time;

#[derive(Default)]
pub(crate) struct Decoded {
    pub id: EventId,
    pub time: Option<Time>,
    /// When another Thadam captured it, if its envelope is kept.
    pub first_captured: Option<Time>,
    /// Where its record starts, in a payload that has several.
    pub record_start: Option<u32>,
    pub quality: Quality,
    pub levels: LevelValues,
    /// One JSON object with no white space, if the dataset has records.
    pub record: Vec<u8>,
}

impl Decoded {
    #[inline]
    pub fn ingest_time(&self, captured_ns: i64) -> Time {
        self.first_captured.unwrap_or_else(|| Time::from_ns(captured_ns))
    }

    #[inline]
    pub fn free_if_large(&mut self) {
        free_if_large(&mut self.record);
        free_if_large(&mut self.levels.spans);
        if self.levels.text.capacity() > KEPT_BYTES {
            self.levels = LevelValues::default();
        }
    }
}

#[derive(Default)]
pub(crate) struct LevelValues {
    pub text: String,
    /// For each of the dataset's levels, where its value is in `text`, unless the event lacks it.
    pub ranges: Vec<Option<Range<usize>>>,
    /// Where each stretch ends in `text`, for the levels that have no single origin. None is empty.
    pub spans: Vec<(Origin, usize)>,
}

impl LevelValues {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        self.text.get(self.ranges.get(index)?.clone()?)
    }

    /// The stretches of a level, whose `origin` may be a single one.
    #[inline]
    pub fn spans(
        &self,
        index: usize,
        origin: Option<Origin>,
    ) -> Option<impl Iterator<Item = (Origin, &str)>> {
        let Range { mut start, end } = self.ranges.get(index)?.clone()?;
        let up_to = |at| self.spans.partition_point(|&(_, span_end)| span_end <= at);
        let noted = self.spans[up_to(start)..up_to(end)].iter().copied();
        let spans = origin.map(|origin| (origin, end)).into_iter().chain(noted);
        Some(spans.map(move |(origin, end)| {
            (origin, &self.text[std::mem::replace(&mut start, end)..end])
        }))
    }
}
