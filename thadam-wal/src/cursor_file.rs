//! The file that holds one cursor's position and counts. It is overwritten in place.

use std::ops::Range;

use crate::dir::Dir;
use crate::error::{Error, Result};
use crate::format::{Fields, Magic};
use crate::numbers::{Numbers, numbers};
use crate::sector_file::SectorFile;
use crate::segment::MAX_NUMBER;

/// The subdirectory of the data directory that holds the cursors.
pub const DIRECTORY: &str = "cursors";

const MAGIC: Magic = Magic::new(*b"THDCUR", 2);
const SUFFIX: &str = ".cursor";

/// As many ranges before the head as fit in a sector.
pub const RANGES: usize = 24;
const UNKNOWN: u64 = u64::MAX;

/// The messages that a cursor was to deliver and never will, since its file was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Removed by `drop_oldest`.
    pub dropped: u64,
    /// In frames that failed their checksum, or whose file was gone.
    pub damaged: u64,
    /// History that gave way to capture, and what an operator gave up.
    pub skipped: u64,
    /// Passed ahead of a delivery that did not end well.
    pub possibly_lost: u64,
    /// Too old to be sent.
    pub expired: u64,
}

/// History that a copy of a segment leaves out. It is noted before the copy is written, so that it
/// counts as skipped exactly if a start finds that copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LeftOut {
    /// The copy's id.
    pub segment: u64,
    pub messages: u64,
}

#[derive(Clone, Default, PartialEq)]
pub struct SavedCursor {
    /// The numbers that it has yet to pass. The last range, its head, has no end.
    pub pending: Numbers,
    /// The number after the last synced message. It shows a later loss of the log's end.
    pub log_end: u64,
    /// How many messages were passed ahead of a delivery that has not ended.
    pub unconfirmed: u64,
    /// Its reader is gone, so it holds nothing back. It resumes from here if the reader returns.
    pub retired: bool,
    /// How many of the pending messages before `log_end` it claims, if they were all counted.
    pub waiting: Option<u64>,
    /// The version of the claims that they were counted under.
    pub version: u64,
    pub oldest: Option<u64>,
    pub losses: Losses,
    pub left_out: LeftOut,
    /// In format 1 a segment could be reclaimed ahead of a cursor's file.
    pub may_lag: bool,
}

impl SavedCursor {
    /// The first number that it has yet to pass.
    pub fn position(&self) -> u64 {
        self.pending.first().map_or(0, |range| range.start)
    }

    fn encode(&self) -> Vec<u8> {
        let mut ranges: Vec<Range<u64>> = self.pending.iter().take(RANGES + 1).cloned().collect();
        // Ranges that do not fit join the head, so a restart repeats what lies between them.
        let head = ranges.pop().unwrap_or_default();
        let waiting = self.waiting.filter(|_| head.end == u64::MAX).unwrap_or(UNKNOWN);
        ranges.resize(RANGES, 0..0);

        let Losses { dropped, damaged, skipped, possibly_lost, expired } = self.losses;
        let oldest = self.oldest.unwrap_or(UNKNOWN);
        let mut bytes = [head.start, self.log_end, self.unconfirmed].map(u64::to_le_bytes).concat();
        bytes.push(self.retired.into());
        let counts =
            [waiting, self.version, oldest, dropped, damaged, skipped, possibly_lost, expired];
        let bounds = ranges.iter().flat_map(|range| [range.start, range.end]);
        let left_out = [self.left_out.segment, self.left_out.messages];
        bytes.extend(counts.into_iter().chain(bounds).chain(left_out).flat_map(u64::to_le_bytes));
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<SavedCursor> {
        let mut fields = Fields(bytes);
        let head = fields.u64()?;
        let mut saved = SavedCursor {
            pending: numbers(head..u64::MAX),
            log_end: fields.u64().filter(|end| (head..MAX_NUMBER).contains(end))?,
            unconfirmed: fields.u64()?,
            retired: fields.array()? != [0],
            ..SavedCursor::default()
        };
        if fields.0.is_empty() {
            return Some(SavedCursor { may_lag: true, ..saved });
        }
        let known = |number: u64| (number != UNKNOWN).then_some(number);
        saved.waiting = known(fields.u64()?);
        saved.version = fields.u64()?;
        saved.oldest = known(fields.u64()?);
        saved.losses = Losses {
            dropped: fields.u64()?,
            damaged: fields.u64()?,
            skipped: fields.u64()?,
            possibly_lost: fields.u64()?,
            expired: fields.u64()?,
        };
        for _ in 0..RANGES {
            saved.pending.extend(numbers(fields.u64()?..fields.u64()?));
        }
        saved.left_out = LeftOut { segment: fields.u64()?, messages: fields.u64()? };
        Some(saved)
    }
}

pub struct CursorFile {
    file: SectorFile,
    /// The position in the last write, and in the last one that was synced.
    written: u64,
    synced: u64,
}

impl CursorFile {
    /// The file of a cursor that has none yet. Touches nothing.
    pub fn new(data_dir: &Dir, cursor: &str) -> CursorFile {
        CursorFile::holding(data_dir, cursor, None)
    }

    fn holding(data_dir: &Dir, cursor: &str, content: Option<Vec<u8>>) -> CursorFile {
        let name = format!("{cursor}{SUFFIX}");
        let file = SectorFile::new(&data_dir.join(DIRECTORY), &name, MAGIC, content);
        CursorFile { file, written: 0, synced: 0 }
    }

    /// Takes no new space. A file that has yet to be made is left for `sync`.
    pub fn write(&mut self, saved: &SavedCursor) -> Result<()> {
        self.written = saved.position();
        self.synced = self.synced.min(self.written);
        self.file.write(&saved.encode())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.sync()?;
        self.synced = self.written;
        Ok(())
    }

    pub fn close(&mut self) {
        self.file.close();
    }

    /// No power cut can put the cursor back before this number.
    pub fn synced_position(&self) -> u64 {
        self.synced
    }
}

/// A cursor as a start finds it.
pub struct FoundCursor {
    pub name: String,
    pub saved: Result<SavedCursor>,
    pub file: CursorFile,
}

/// Every cursor, or why it cannot be read. Refuses all if one is of an unknown version.
pub fn list(data_dir: &Dir) -> Result<Vec<FoundCursor>> {
    let dir = data_dir.join(DIRECTORY);
    let mut cursors = Vec::new();
    for file in dir.names()? {
        let Some(name) = file.strip_suffix(SUFFIX) else { continue };
        let content = match SectorFile::load(&dir, &file, MAGIC) {
            Err(error @ Error::UnknownVersion { .. }) => return Err(error),
            content => content.map(Option::unwrap_or_default),
        };
        let damaged = || Error::Damaged { path: dir.path().join(&file) };
        let saved = content.clone().and_then(|it| SavedCursor::decode(&it).ok_or_else(damaged));
        let file = CursorFile::holding(data_dir, name, content.ok());
        cursors.push(FoundCursor { name: name.to_owned(), saved, file });
    }
    Ok(cursors)
}
