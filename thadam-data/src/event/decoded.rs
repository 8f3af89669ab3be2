//! What decoding leaves of one event, in buffers that the next one reuses.

use std::ops::Range;

use crate::buffer::{KEPT_BYTES, free_if_large};
use crate::id::EventId;
use crate::quality::Quality;
use crate::time::Time;

#[derive(Default)]
pub(crate) struct Decoded {
    pub id: EventId,
    pub time: Option<Time>,
    pub quality: Quality,
    pub levels: LevelValues,
    /// One JSON object with no white space, if the dataset has records.
    pub record: Vec<u8>,
}

impl Decoded {
    #[inline]
    pub fn free_if_large(&mut self) {
        free_if_large(&mut self.record);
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
}

impl LevelValues {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        self.text.get(self.ranges.get(index)?.clone()?)
    }
}
