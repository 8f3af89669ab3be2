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

/// Each frame holds a piece of a checkpoint, and then a byte of these flags.
const IS_FIRST: u8 = 1;
const IS_LAST: u8 = 2;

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

        let restored = restore(&mut cursor, max_keys).map_err(failure)?;
        if let Some(why) = wal.log().backlog(CURSOR).unreadable {
            return Err(Failure::transient(why));
        }
        let appender = wal.appender();
        Ok((Self { wal, appender, cursor, whole_bytes: None, changes_bytes: 0 }, restored))
    }

    /// Durably saves the step's position and state together. The first time it saves all of it.
    pub fn save(&mut self, stepper: &mut Stepper) -> Result<(), Failure> {
        let all = self.whole_bytes.is_none_or(|whole| self.changes_bytes > 2 * whole + SLACK_BYTES);
        let (mut bytes, mut stored) = (0, Ok(()));
        let mut store = |piece: &[u8], last_flag: u8| {
            let first_flag = if bytes == 0 { IS_FIRST } else { 0 };
            let body = [piece, &[first_flag | last_flag]].concat();
            let frame = NewFrame::new(&body, 1, SystemTime::now());
            if stored.is_ok() {
                stored =
                    self.appender.commit(NewFrame { beyond_budget: u64::MAX, ..frame }).map(drop);
            }
            bytes += body.len();
        };
        let last = stepper.save(all, |piece| store(piece, 0)).map_err(Failure::fatal)?;
        store(&last, IS_LAST);
        stored.map_err(failure)?;
        if all {
            self.whole_bytes = Some(bytes);
            self.changes_bytes = 0;
            self.cursor.advance().and_then(|()| self.wal.reclaim()).map_err(failure)?;
        } else {
            self.changes_bytes += bytes;
        }
        while !matches!(self.cursor.read(&mut Vec::new()).map_err(failure)?, Read::End) {}
        Ok(())
    }
}

/// Applies each checkpoint that was finished. One that a crash cut short is passed over.
fn restore(cursor: &mut Cursor, max_keys: usize) -> thadam_wal::Result<Restored> {
    let (mut restored, mut frame) = (Restored::default(), Vec::new());
    // `None` between checkpoints, and for the rest of one that is damaged.
    let mut pieces: Option<Vec<u8>> = None;
    loop {
        frame.clear();
        match cursor.read(&mut frame)? {
            Read::End => return Ok(restored),
            Read::Damage { .. } => (restored.stepper, pieces) = (None, None),
            Read::Frame { .. } => {
                let flags = frame.pop().unwrap_or_default();
                if flags & IS_FIRST != 0 {
                    pieces = Some(Vec::new());
                }
                pieces.iter_mut().for_each(|pieces| pieces.extend_from_slice(&frame));
                if flags & IS_LAST == 0 {
                    continue;
                }
                let before = restored.stepper.take();
                restored.stepper =
                    pieces.take().and_then(|it| Stepper::restore(before, &it, max_keys));
            }
        }
        restored.is_damaged = restored.stepper.is_none();
    }
}

fn failure(error: thadam_wal::Error) -> Failure {
    let severity = match error.is_disk_full() {
        true => thadam_plugin::Severity::DiskFull,
        false => thadam_plugin::Severity::Transient,
    };
    Failure::new(severity, error)
}
