//! What the log holds and where each cursor stands. Bookkeeping only: no I/O and no clock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use crate::segment::Segment;
use crate::walk::Walk;

/// How much memory the newest frames may take.
pub const RECENT_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub bytes: u64,
    /// The part of `bytes` that cannot be reclaimed, because a cursor is owed it.
    pub owed_bytes: u64,
    /// Free space on the filesystem, or `u64::MAX` if it does not say.
    pub free_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Backlog {
    pub waiting: u64,
    /// When the oldest waiting frame was captured.
    pub oldest: Option<SystemTime>,
    /// Messages that `drop_oldest` took from this cursor before it could deliver them.
    pub dropped: u64,
}

/// Where a cursor stands.
#[derive(Clone, Default)]
pub struct Position {
    pub name: String,
    /// The first message that has not been delivered.
    pub delivered: u64,
    /// The first message that has not been read.
    pub read: u64,
    /// How many were read but not yet delivered. Drops make it less than the difference.
    pub in_hand: u64,
    /// How many before `delivered` were passed ahead of a delivery that has not ended.
    pub unconfirmed: u64,
    pub dropped: u64,
    /// The time of the oldest waiting frame, once somebody has looked.
    pub oldest: Option<u64>,
}

impl Position {
    pub fn new(name: &str, at: u64) -> Position {
        Position { name: name.into(), delivered: at, read: at, ..Position::default() }
    }

    pub fn settle_at(&mut self, at: u64) {
        (self.delivered, self.read, self.in_hand, self.oldest) = (at, at, 0, None);
    }

    /// Passes all that was read, now that its delivery has ended.
    pub fn confirm(&mut self) {
        self.unconfirmed = 0;
        self.settle_at(self.read);
    }

    /// Passes all that was read, ahead of its delivery.
    pub fn pass_unconfirmed(&mut self) {
        self.unconfirmed = self.in_hand;
        self.settle_at(self.read);
    }

    /// Gives up what is in hand, and returns how much of that the log no longer holds.
    pub fn put_back(&mut self) -> u64 {
        let gone = self.in_hand.saturating_sub(self.read - self.delivered);
        self.dropped += gone;
        self.settle_at(self.delivered);
        gone
    }

    /// Skips what it has not read before `end`, and returns how many messages that was.
    pub fn drop_before(&mut self, end: u64) -> u64 {
        let count = end.saturating_sub(self.read);
        self.dropped += count;
        self.read += count;
        self.delivered = self.delivered.max(end);
        if self.in_hand == 0 {
            self.oldest = None;
        }
        count
    }
}

/// A frame that is still in memory, for the cursors that keep up.
#[derive(Clone)]
pub struct Recent {
    pub first: u64,
    pub time: u64,
    pub body: Arc<[u8]>,
    pub after: Walk,
}

impl Recent {
    fn weight(&self) -> usize {
        self.body.len() + 2 * size_of::<Recent>()
    }
}

#[derive(Default)]
pub struct Index {
    pub segments: VecDeque<Segment>,
    /// The number after the last synced message.
    pub next: u64,
    pub cursors: Vec<Position>,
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

    pub fn slot_of(&self, cursor: &str) -> Option<usize> {
        self.cursors.iter().position(|position| position.name == cursor)
    }

    /// The cursor that is furthest behind, if it has yet to deliver a message before `end`.
    pub fn holder(&self, end: u64) -> Option<&Position> {
        let slowest = self.cursors.iter().min_by_key(|cursor| cursor.delivered);
        slowest.filter(|cursor| cursor.delivered < end)
    }

    pub fn owed_bytes(&self) -> u64 {
        let Some(holder) = self.holder(self.next) else { return 0 };
        let owed = self.all().filter(|(_, messages)| messages.end > holder.delivered);
        owed.map(|(segment, _)| segment.bytes).sum()
    }

    /// Records that `bytes` more of the last segment are synced.
    pub fn extend(&mut self, bytes: u64, next: u64, latest: u64) {
        if let Some(last) = self.segments.back_mut() {
            last.bytes += bytes;
            last.latest = last.latest.max(Some(latest));
        }
        self.bytes += bytes;
        self.next = next;
    }

    pub fn take(&mut self, slot: usize) {
        self.bytes -= self.segments.remove(slot).map_or(0, |segment| segment.bytes);
    }

    pub fn recent(&self, first: u64) -> Option<&Recent> {
        self.recent.get(self.recent.binary_search_by_key(&first, |frame| frame.first).ok()?)
    }

    /// Keeps a new frame, in place of those that every cursor has read or that no longer fit.
    pub fn remember(&mut self, frame: Recent) {
        self.recent_bytes += frame.weight();
        self.recent.push_back(frame);
        let unread = self.cursors.iter().map(|cursor| cursor.read).min().unwrap_or(u64::MAX);
        while let Some(oldest) = self
            .recent
            .pop_front_if(|oldest| oldest.first < unread || self.recent_bytes > RECENT_BYTES)
        {
            self.recent_bytes -= oldest.weight();
        }
    }
}
