//! The events that a pass over a batch has left, and which of them the next pass takes.
//!
//! Destinations are hashed into a fixed number of buckets, so nothing is kept for each of them.

use std::ops::Range;

use crate::batch::Bookmark;

const BUCKETS: usize = 1024;

/// How much a pass may hold uncompressed.
const PASS_BYTES: usize = 1 << 20;

/// Where that would take more passes than about this, each may hold more.
const PASSES: usize = 32;

/// How a pass makes its packs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// It packs the events of the first destination as they come, and leaves the others.
    Stream,
    /// It holds all its events, and then packs them destination by destination.
    Gather,
}

#[derive(Default)]
pub(super) struct Waiting {
    /// In the batch's order, each with its bucket until it is taken.
    events: Vec<(Bookmark, Option<u16>)>,
    /// What the events of each bucket would take to hold.
    bucket_bytes: Vec<usize>,
    total_bytes: usize,
    /// The buckets of this pass, or `None` in the first, which reads every event.
    chosen: Option<Range<usize>>,
    /// Where in `events` this pass goes on.
    next: usize,
}

impl Waiting {
    pub fn is_first_pass(&self) -> bool {
        self.chosen.is_none()
    }

    /// Leaves the event that was read last, whose dataset and destination have that hash.
    pub fn leave(&mut self, event: Bookmark, hash: u64, bytes: usize) {
        let bucket = hash as usize % BUCKETS;
        self.bucket_bytes.resize(BUCKETS, 0);
        self.bucket_bytes[bucket] += bytes;
        let entry = (event, Some(bucket as u16));
        if self.is_first_pass() {
            self.total_bytes += bytes;
            self.events.push(entry);
        } else {
            self.events[self.next - 1] = entry;
        }
    }

    /// The next event of this pass.
    pub fn take(&mut self) -> Option<Bookmark> {
        let chosen = self.chosen.as_ref()?;
        loop {
            let (event, bucket) = self.events.get_mut(self.next)?;
            self.next += 1;
            if bucket.take_if(|bucket| chosen.contains(&usize::from(*bucket))).is_some() {
                return Some(*event);
            }
        }
    }

    /// Chooses the buckets of another pass, unless nothing is left.
    pub fn start_pass(&mut self) -> Option<Pass> {
        let first = self.bucket_bytes.iter().position(|&bytes| bytes > 0)?;
        let mut room = PASS_BYTES.max(self.total_bytes / PASSES);
        let fits = |&&bytes: &&usize| room.checked_sub(bytes).map(|left| room = left).is_some();
        let fitting = self.bucket_bytes[first..].iter().take_while(fits).count();
        let chosen = first..first + fitting.max(1);
        self.bucket_bytes[chosen.clone()].fill(0);
        self.chosen = Some(chosen);
        self.next = 0;
        Some(if fitting == 0 { Pass::Stream } else { Pass::Gather })
    }
}
