//! When a file's position is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use thadam_plugin::{Capture, Failure};
use tokio::time::Instant;

use crate::files::Positions;
use crate::position::Position;

/// Keeping the position costs several syncs. A crash repeats the lines of at most this long.
const REMEMBER_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stored {
    File(Position),
    Pattern(Positions),
}

/// How far the file is safe in the WAL. It is never ahead of a commit, so no crash skips a line.
#[derive(Default)]
pub struct Bookmark {
    committed: Option<Stored>,
    remembered: Option<Stored>,
    remembered_at: Option<Instant>,
}

impl Bookmark {
    pub fn recall(&mut self, capture: &Capture) -> Result<Option<Stored>, Failure> {
        if self.committed.is_none() {
            self.remembered = capture.recall()?;
            self.committed = self.remembered.clone();
        }
        Ok(self.committed.clone())
    }

    /// Every line before `committed` is synced.
    pub fn advance(&mut self, committed: Stored, capture: &Capture) {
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
            Ok(()) => self.remembered = self.committed.clone(),
            Err(error) => tracing::warn!("{error}; a restart may capture some lines twice"),
        }
    }
}
