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

    /// What frames may take. The rest is for cursors, partly used blocks and zeros written ahead.
    pub(crate) fn budget(&self) -> u64 {
        self.max_disk - self.segment_bytes() * 3 / 4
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
