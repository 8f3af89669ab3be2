//! A log as it lies on the disk, before anything is done with it.

use std::ops::Range;

use crate::cursor_file::{self, FoundCursor};
use crate::dir::Dir;
use crate::error::Result;
use crate::index::Index;
use crate::numbers::Numbers;
use crate::recovery::{self, Tail};
use crate::segment::{self, Name, Segment};

pub struct Found {
    pub(crate) data_dir: Dir,
    pub(crate) index: Index,
    pub(crate) tail: Option<Tail>,
    pub(crate) cursors: Vec<FoundCursor>,
    /// Stands first in the index, for segments that a cursor is owed and that somebody deleted.
    pub(crate) missing: Option<Name>,
}

impl Found {
    /// Changes nothing, and reads the frames of the last segment only.
    pub fn in_dir(data_dir: &Dir) -> Result<Found> {
        segment::with_names(&data_dir.join(segment::DIRECTORY), |names| {
            Found::among(data_dir, names)
        })
    }

    /// `names` are those in the directory of the segments.
    fn among(data_dir: &Dir, names: &[String]) -> Result<Found> {
        let cursors = cursor_file::list(data_dir)?;
        let saved = cursors.iter().filter_map(|cursor| cursor.saved.as_ref().ok());
        let known_end = saved.map(|saved| saved.log_end).max().unwrap_or(0);
        let dir = data_dir.join(segment::DIRECTORY);
        let mut segments = segment::list(&dir, names)?;
        let mut tail = None;
        if let Some(last) = segments.last_mut() {
            let found = recovery::examine(&dir, *last, known_end)?;
            last.bytes = found.bytes;
            last.small_bytes = found.small_bytes;
            last.latest = found.times.map(|(_, latest)| latest);
            tail = Some(found);
        }
        // A number that a cursor has passed is never given out again, or it would skip that message.
        let next = tail.map_or(0, |tail| tail.next).max(known_end);

        let first = segments.first().map_or(next, |segment| segment.name.first);
        let mut missing = missing_before(first, &cursors);
        if missing.is_some() {
            // A running pipeline moves its cursors before it reclaims, so a second look settles it.
            missing = missing_before(first, &cursor_file::list(data_dir)?);
        }
        segments.splice(..0, missing.map(|name| Segment::new(name, 0)));
        let index = Index::new(segments, next);
        Ok(Found { data_dir: data_dir.clone(), index, tail, cursors, missing })
    }

    /// The numbers that the log holds.
    pub fn held(&self) -> Range<u64> {
        self.index.first()..self.index.next
    }

    /// The name of each cursor, whether its reader was removed, and the numbers that it has yet to
    /// pass, if its file can be read.
    pub fn cursors(&self) -> impl Iterator<Item = (&str, bool, Option<&Numbers>)> {
        self.cursors.iter().map(|FoundCursor { name, saved, .. }| {
            let saved = saved.as_ref().ok();
            (name.as_str(), saved.is_some_and(|it| it.retired), saved.map(|it| &it.pending))
        })
    }
}

fn missing_before(first: u64, cursors: &[FoundCursor]) -> Option<Name> {
    let saved = cursors.iter().filter_map(|cursor| cursor.saved.as_ref().ok());
    let positions = saved.filter(|it| !it.retired && !it.may_lag).map(|it| it.position());
    positions.min().filter(|&position| position < first).map(|first| Name { first, id: 0 })
}
