//! What the caller chooses, and the sizes that follow from it.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFull {
    Block,
    DropOldest,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub max_disk: u64,
    pub on_full: OnFull,
    pub retain_for: Option<Duration>,
}

impl Options {
    /// Small enough to reclaim in fine steps and to scan at a start, large enough to keep files few.
    pub(crate) fn segment_bytes(&self) -> u64 {
        (self.max_disk / 256).clamp(4 << 20, 64 << 20).min(self.max_disk / 16)
    }

    /// How much of a segment may be in small frames that wait, before they are merged.
    pub(crate) fn merge_bytes(&self) -> u64 {
        (self.segment_bytes() / 8).min(32 << 10)
    }

    /// What the frames of so many `segments` may take. The rest is for cursors, partly used blocks,
    /// zeros written ahead and a copy. Copies are short, and each further file wastes half a block.
    pub(crate) fn budget(&self, segments: usize) -> u64 {
        let segment_bytes = self.segment_bytes();
        let further = (segments as u64).saturating_sub(self.max_disk / segment_bytes.max(1));
        let wasted = further * (segment_bytes / 32).min(2 << 10);
        (self.max_disk - segment_bytes * 3 / 4).saturating_sub(wasted)
    }

    /// How much of the filesystem's `free` space frames may take.
    pub(crate) fn spare(&self, free: Option<u64>) -> u64 {
        free.map_or(u64::MAX, |free| free.saturating_sub(self.reserve()))
    }

    /// What frames leave free on the filesystem. Without room for quarantine, one bad message
    /// would stop its sink, and then nothing could be reclaimed.
    pub(crate) fn reserve(&self) -> u64 {
        (self.max_disk / 4).min(1 << 20)
    }
}

/// Where a cursor resumes when its file is lost or cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Oldest,
    Newest,
}
