//! What decoding leaves of one event, in buffers that the next one reuses.

use crate::buffer::{KEPT_BYTES, free_if_large};
use crate::id::EventId;
use crate::level::LevelValues;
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
