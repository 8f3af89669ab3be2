//! Which segments have their small frames merged, and when. No I/O and no clock.
//!
//! A frame of one message is mostly header, and has nothing to be compressed against. That matters
//! only in a backlog, so nothing is written twice while every cursor keeps up.

use std::ops::Range;

use crate::frame::SMALL_BYTES;
use crate::index::Index;
use crate::numbers::{count, within};
use crate::segment::Segment;

pub struct MergePolicy {
    /// A segment is merged once it has this much in small frames.
    pub least_bytes: u64,
    /// A cursor that has yet to pass an earlier number is behind.
    pub behind_before: u64,
}

impl MergePolicy {
    /// The slot of the oldest segment that is due. It may be the last one.
    pub fn due(&self, index: &Index) -> Option<usize> {
        index.all().position(|(segment, messages)| {
            segment.small_bytes >= self.least_bytes
                && can_be_merged(&segment)
                && index.holders(&messages).any(|cursor| {
                    cursor.first_pending() < self.behind_before
                        && count(&within(cursor.pending(), &messages))
                            >= self.least_bytes / SMALL_BYTES
                })
        })
    }
}

/// The segment at `slot`, and those before it that go into the same file of at most `most_bytes`.
/// Each is no larger than all that follow it, so a file doubles whenever it is copied.
pub fn joined(index: &Index, slot: usize, most_bytes: u64) -> Range<usize> {
    let (mut start, mut bytes) = (slot, index.segments[slot].bytes);
    while let Some((before, messages)) = start.checked_sub(1).and_then(|slot| index.segment(slot))
        && before.bytes <= bytes.min(most_bytes.saturating_sub(bytes))
        && can_be_merged(&before)
        // What is delivered must be free to expire.
        && index.holders(&messages).next().is_some()
    {
        start -= 1;
        bytes += before.bytes;
    }
    start..slot + 1
}

fn can_be_merged(segment: &Segment) -> bool {
    !(segment.merge_failed || segment.header_damaged || segment.size_unknown)
}
