//! How a file's position is stored: whole about once a second, and with each frame as a note of what
//! has changed since.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use thadam_plugin::{Capture, Failure};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::{Changes, Positions};
use crate::position::Position;

/// Keeping the position costs several syncs. It keeps a pattern's notes short.
const REMEMBER_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Stored {
    File(Position),
    Pattern(Positions),
}

/// Where the lines of a frame end.
#[derive(Serialize, Deserialize)]
struct Note {
    /// The hash of what was remembered then. Anything that was remembered later is newer than this.
    after: u64,
    reached: Reached,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reached {
    File(Position),
    Pattern(Changes),
}

/// How far the file is safe in the WAL. It moves with each commit, so no crash skips or repeats a line.
#[derive(Default)]
pub struct Bookmark {
    committed: Option<Stored>,
    remembered: Option<Stored>,
    remembered_hash: u64,
    remembered_at: Option<Instant>,
}

impl Bookmark {
    pub fn recall(&mut self, capture: &Capture) -> Result<Option<Stored>, Failure> {
        if self.committed.is_none() {
            self.set_remembered(capture.recall()?);
            let note = capture.recall_note::<Note>().filter(|it| it.after == self.remembered_hash);
            self.committed = match note.map(|note| note.reached) {
                Some(Reached::File(position)) => Some(Stored::File(position)),
                Some(Reached::Pattern(changes)) => {
                    Some(Stored::Pattern(self.remembered_positions().with(changes)))
                }
                None => self.remembered.clone(),
            };
        }
        Ok(self.committed.clone())
    }

    /// Commits the pending lines, which end at `reached`.
    pub async fn commit(&mut self, reached: Stored, capture: &mut Capture) {
        let note = Note {
            after: self.remembered_hash,
            reached: match &reached {
                Stored::File(position) => Reached::File(*position),
                Stored::Pattern(now) => Reached::Pattern(now.since(self.remembered_positions())),
            },
        };
        if let Err(error) = capture.note(&note) {
            tracing::warn!("{error}; a crash may capture some lines twice");
        }
        capture.commit().await;
        self.committed = Some(reached);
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
            Ok(()) => self.set_remembered(self.committed.clone()),
            Err(error) => tracing::warn!("{error}; a restart may capture some lines twice"),
        }
    }

    fn set_remembered(&mut self, remembered: Option<Stored>) {
        self.remembered_hash = xxh3_64(&serde_json::to_vec(&remembered).unwrap_or_default());
        self.remembered = remembered;
    }

    fn remembered_positions(&self) -> &Positions {
        static NONE: Positions = Positions::NONE;
        match &self.remembered {
            Some(Stored::Pattern(positions)) => positions,
            _ => &NONE,
        }
    }
}
