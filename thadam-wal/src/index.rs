//! What the log holds and where each cursor stands. Bookkeeping only: no I/O and no clock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::frame::count_small;
use crate::position::{Lane, Position};
use crate::segment::Segment;
use crate::walk::Walk;

/// How much memory the newest frames may take.
pub const RECENT_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub bytes: u64,
    /// About how much of `bytes` a cursor is still owed.
    pub owed_bytes: u64,
}

/// A frame that is still in memory, for the cursors that keep up.
#[derive(Clone)]
pub struct Recent {
    pub first: u64,
    pub time: u64,
    pub body: Arc<[u8]>,
    /// How many of its messages each cursor is owed.
    pub owed: Arc<[u32]>,
    pub after: Walk,
}

impl Recent {
    fn weight(&self) -> usize {
        self.body.len() + size_of_val(&*self.owed) + 2 * size_of::<Recent>()
    }
}

#[derive(Default)]
pub struct Index {
    pub segments: VecDeque<Segment>,
    /// The number after the last synced message.
    pub next: u64,
    pub cursors: Vec<Position>,
    /// Rises with each rewind, skip or change of claims, which outdates what was found out before it.
    pub rewinds: u64,
    /// The size of all `segments`.
    bytes: u64,
    recent: VecDeque<Recent>,
    recent_bytes: usize,
}

impl Index {
    pub fn new(segments: Vec<Segment>, next: u64) -> Index {
        let bytes = segments.iter().map(|segment| segment.bytes).sum();
        Index { segments: segments.into(), next, bytes, ..Index::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The number of the oldest message held.
    pub fn first(&self) -> u64 {
        self.segments.front().map_or(self.next, |segment| segment.name.first)
    }

    /// The segment at `slot`, and the messages that it holds.
    pub fn segment(&self, slot: usize) -> Option<(Segment, Range<u64>)> {
        let segment = *self.segments.get(slot)?;
        let end = self.segments.get(slot + 1).map_or(self.next, |next| next.name.first);
        Some((segment, segment.name.first..end))
    }

    pub fn all(&self) -> impl Iterator<Item = (Segment, Range<u64>)> {
        (0..).map_while(|slot| self.segment(slot))
    }

    pub fn holding(&self, message: u64) -> Option<(Segment, Range<u64>)> {
        let after = self.segments.partition_point(|segment| segment.name.first <= message);
        self.segment(after.checked_sub(1)?).filter(|(_, messages)| messages.contains(&message))
    }

    /// Whether `message` is still in the segment that it was read from.
    pub fn still_holds(&self, segment: &Segment, message: u64) -> bool {
        self.holding(message).is_some_and(|(now, _)| now.name == segment.name)
    }

    pub fn slot_of(&self, cursor: &str) -> Option<usize> {
        self.cursors.iter().position(|position| position.name == cursor)
    }

    /// The cursors with a reader that have yet to pass some of `messages`.
    pub fn holders(&self, messages: &Range<u64>) -> impl Iterator<Item = &Position> {
        let active = self.cursors.iter().filter(|cursor| !cursor.retired);
        active.filter(|cursor| !messages.is_empty() && cursor.pending().overlaps(messages))
    }

    pub fn usage(&self) -> Usage {
        let owed = self.all().map(|(segment, messages)| {
            let owing = self.holders(&messages).filter(|it| it.terms.owed_from < messages.end);
            let share = owing.map(|it| it.share_of(&messages)).fold(0.0, f64::max);
            (segment.bytes as f64 * share) as u64
        });
        Usage { bytes: self.bytes, owed_bytes: owed.sum() }
    }

    /// Records that one more frame of the last segment is synced.
    pub fn extend(&mut self, bytes: u64, count: u32, owed: &[u32], time: u64) {
        if let Some(last) = self.segments.back_mut() {
            last.bytes += bytes;
            last.small_bytes = count_small(last.small_bytes, bytes);
            last.latest = last.latest.max(Some(time));
        }
        self.bytes += bytes;
        self.next += u64::from(count);
        for (slot, cursor) in self.cursors.iter_mut().enumerate() {
            let owed = if cursor.retired { 0 } else { owed.get(slot).copied().unwrap_or(count) };
            cursor.appended(self.next, owed.into(), time);
        }
    }

    /// Takes the segments at `slots` out, and puts `new` in their place.
    pub fn replace(&mut self, slots: Range<usize>, new: Option<Segment>) {
        let end = self.segments.get(slots.end).map_or(self.next, |next| next.name.first);
        self.bytes -= self.segments.drain(slots.clone()).map(|it| it.bytes).sum::<u64>();
        if let Some(new) = new {
            self.bytes += new.bytes;
            self.segments.insert(slots.start, new);
        }
        self.forget_recent(end);
    }

    pub fn recent(&self, first: u64) -> Option<&Recent> {
        self.recent.get(self.recent.binary_search_by_key(&first, |frame| frame.first).ok()?)
    }

    /// Keeps a new frame, in place of those that every cursor has read or that no longer fit.
    pub fn remember(&mut self, frame: Recent) {
        self.recent_bytes += frame.weight();
        self.recent.push_back(frame);
        let active = self.cursors.iter().filter(|cursor| !cursor.retired);
        let unread =
            active.flat_map(|it| [Lane::Oldest, Lane::Live].map(|lane| it.next_unread(lane)));
        let unread = unread.flatten().map(|range| range.start);
        self.forget_recent(unread.min().unwrap_or(u64::MAX));
    }

    fn forget_recent(&mut self, before: u64) {
        while let Some(oldest) = self
            .recent
            .pop_front_if(|oldest| oldest.first < before || self.recent_bytes > RECENT_BYTES)
        {
            self.recent_bytes -= oldest.weight();
        }
    }
}
