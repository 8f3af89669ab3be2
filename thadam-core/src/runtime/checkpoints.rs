//! A stage's checkpoints, in a small log of their own: one of all its keys, and then the changes.

use std::sync::Arc;
use std::time::SystemTime;

use thadam_data::step::Stepper;
use thadam_plugin::Failure;
use thadam_wal::{
    Appender, Cursor, Dir, Everything, Found, NewFrame, OnFull, Options, Read, Resume, Wal,
};

/// The changes may take this much more than twice the whole, before the whole is saved again.
const SLACK_BYTES: usize = 1 << 20;

/// It only sets the size of the segments: a checkpoint that is needed is always kept.
const USUAL_BYTES: u64 = 16 << 20;

const CURSOR: &str = "state";

pub struct Checkpoints {
    wal: Wal,
    appender: Appender,
    /// It stands before the last checkpoint of all keys, and has every later one in hand.
    cursor: Cursor,
    /// `None` until all keys have been saved.
    whole_bytes: Option<usize>,
    changes_bytes: usize,
}

/// What the checkpoints hold.
#[derive(Default)]
pub struct Restored {
    pub stepper: Option<Stepper>,
    /// There is none because one of them could not be read.
    pub is_damaged: bool,
}

impl Checkpoints {
    pub fn open(data_dir: &Dir, stage: &str, max_keys: usize) -> Result<(Self, Restored), Failure> {
        let dir = data_dir.join("stages").join(stage);
        let options = Options { max_disk: USUAL_BYTES, on_full: OnFull::Block, retain_for: None };
        let opened = Found::in_dir(&dir).and_then(|found| {
            Wal::open(found, options, &[(CURSOR, Resume::Oldest)], Arc::new(Everything))
        });
        let (wal, mut cursors) = opened.map_err(failure)?;
        let mut cursor = cursors.remove(0);

        let (mut restored, mut bytes) = (Restored::default(), Vec::new());
        loop {
            bytes.clear();
            restored.stepper = match cursor.read(&mut bytes).map_err(failure)? {
                Read::End => break,
                Read::Damage { .. } => None,
                Read::Frame { .. } => Stepper::restore(restored.stepper.take(), &bytes, max_keys),
            };
            restored.is_damaged = restored.stepper.is_none();
        }
        if let Some(why) = wal.log().backlog(CURSOR).unreadable {
            return Err(Failure::transient(why));
        }
        let appender = wal.appender();
        Ok((Self { wal, appender, cursor, whole_bytes: None, changes_bytes: 0 }, restored))
    }

    /// Durably saves the step's position and state together. The first time it saves all of it.
    pub fn save(&mut self, stepper: &mut Stepper) -> Result<(), Failure> {
        let all = self.whole_bytes.is_none_or(|whole| self.changes_bytes > 2 * whole + SLACK_BYTES);
        let mut bytes = stepper.save(all).map_err(Failure::fatal)?;
        let frame = NewFrame::new(&bytes, 1, SystemTime::now());
        self.appender.commit(NewFrame { beyond_budget: u64::MAX, ..frame }).map_err(failure)?;
        if all {
            self.whole_bytes = Some(bytes.len());
            self.changes_bytes = 0;
            self.cursor.advance().and_then(|()| self.wal.reclaim()).map_err(failure)?;
        } else {
            self.changes_bytes += bytes.len();
        }
        bytes.clear();
        self.cursor.read(&mut bytes).map(drop).map_err(failure)
    }
}

fn failure(error: thadam_wal::Error) -> Failure {
    let severity = match error.is_disk_full() {
        true => thadam_plugin::Severity::DiskFull,
        false => thadam_plugin::Severity::Transient,
    };
    Failure::new(severity, error)
}
