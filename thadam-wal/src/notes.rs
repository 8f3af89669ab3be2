//! Keeps each appender's latest note, such as a position in a file, for longer than its frame.
//!
//! A note is in the body of a frame, so the two are durable together. Only the last segment is safe
//! from being reclaimed or copied, so its notes go to files before another segment is started.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use tracing::warn;

use crate::dir::Dir;
use crate::error::{Error, Result};
use crate::format::Magic;
use crate::observer::{Observed, Observer};

const DIRECTORY: &str = "notes";
const MAGIC: Magic = Magic::new(*b"THDNOT", 1);

/// What a frame's body says of its appender.
#[derive(Clone, Copy)]
pub struct Note<'a> {
    /// Fit to be a file's name.
    pub owner: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Default)]
struct Latest {
    bytes: Vec<u8>,
    is_stored: bool,
}

pub struct Notes {
    data_dir: Dir,
    by_owner: BTreeMap<String, Latest>,
}

impl Notes {
    pub fn new(data_dir: &Dir) -> Notes {
        Notes { data_dir: data_dir.clone(), by_owner: BTreeMap::new() }
    }

    /// Reads the files, and then the frames of the messages `unfiled`.
    pub fn recover(
        &mut self,
        unfiled: Range<u64>,
        note_in: impl Fn(&[u8]) -> Option<Note<'_>>,
    ) -> Result<()> {
        let dir = self.data_dir.join(DIRECTORY);
        for owner in dir.names()? {
            let bytes = dir.load(&owner, MAGIC).inspect_err(warn_of_repeats);
            let bytes = bytes.ok().flatten().unwrap_or_default();
            self.by_owner.insert(owner, Latest { bytes, is_stored: true });
        }
        if self.by_owner.is_empty() || unfiled.is_empty() {
            return Ok(());
        }
        let mut found_at = BTreeMap::new();
        Observer::of(&self.data_dir)?.newest_first(|observed| {
            let Observed::Frame { first, body, .. } = observed else {
                return ControlFlow::Continue(());
            };
            if unfiled.contains(&first)
                && let Some(note) = note_in(body)
                && found_at.get(note.owner).is_none_or(|&other| other < first)
            {
                found_at.insert(note.owner.to_owned(), first);
                self.set(note);
            }
            match first <= unfiled.start || found_at.len() == self.by_owner.len() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        Ok(())
    }

    pub fn get(&self, owner: &str) -> Option<Vec<u8>> {
        self.by_owner.get(owner).map(|it| it.bytes.clone()).filter(|bytes| !bytes.is_empty())
    }

    /// Gives a new owner an empty file, so that a start reads frames only where there are notes.
    pub fn announce(&mut self, owner: &str) {
        if !self.by_owner.contains_key(owner) {
            self.set(Note { owner, bytes: &[] });
            self.store();
        }
    }

    /// Its frame is synced.
    pub fn set(&mut self, note: Note<'_>) {
        let latest = Latest { bytes: note.bytes.to_vec(), is_stored: false };
        self.by_owner.insert(note.owner.to_owned(), latest);
    }

    /// A failure stops nothing, since a full disk is freed by starting a segment.
    pub fn store(&mut self) {
        let dir = self.data_dir.join(DIRECTORY);
        for (owner, latest) in self.by_owner.iter_mut().filter(|(_, it)| !it.is_stored) {
            let stored = dir.create().and_then(|()| dir.store(owner, MAGIC, &latest.bytes));
            latest.is_stored = stored.inspect_err(warn_of_repeats).is_ok();
        }
    }
}

pub fn warn_of_repeats(error: &Error) {
    warn!("{error}; after a crash, a source may capture some input twice");
}
