//! When a file's position is stored.

use std::time::Duration;

use thadam_plugin::{Capture, Failure};
use tokio::time::Instant;

use crate::position::Position;

/// Keeping the position costs several syncs. A crash repeats the lines of at most this long.
const REMEMBER_EVERY: Duration = Duration::from_secs(1);

/// How far the file is safe in the WAL. It is never ahead of a commit, so no crash skips a line.
#[derive(Default)]
pub struct Bookmark {
    committed: Option<Position>,
    remembered: Option<Position>,
    remembered_at: Option<Instant>,
}

impl Bookmark {
    pub fn recall(&mut self, capture: &Capture) -> Result<Option<Position>, Failure> {
        if self.committed.is_none() {
            self.remembered = capture.recall()?;
            self.committed = self.remembered;
        }
        Ok(self.committed)
    }

    /// Every line before `committed` is synced.
    pub fn advance(&mut self, committed: Position, capture: &Capture) {
        self.committed = Some(committed);
        if self.remembered_at.is_none_or(|at| at.elapsed() >= REMEMBER_EVERY) {
            self.remember(capture);
        }
    }

    pub fn remember(&mut self, capture: &Capture) {
        if self.committed == self.remembered {
            return;
        }
        self.remembered_at = Some(Instant::now());
        match capture.remember(&self.committed) {
            Ok(()) => self.remembered = self.committed,
            Err(error) => tracing::warn!("{error}; a restart may capture some lines twice"),
        }
    }
}
