//! A segment's bytes, read by position into a reused buffer.

use std::ops::Range;
use std::sync::Arc;

use crate::dir::{Dir, NamedFile};
use crate::disk::Mode;
use crate::error::{Error, Result, if_found};
use crate::format::recycle;
use crate::numbers::{Numbers, numbers};
use crate::segment::Segment;
use crate::walk::Bytes;

const READ_AHEAD_BYTES: u64 = 64 << 10;
const PAGE_BYTES: u64 = 4096;

/// Holds no file open between reads, so a stalled reader never pins a removed segment's space,
/// unless it is [given one](Window::onto).
pub struct Window {
    file: Option<Arc<NamedFile>>,
    dir: Dir,
    segment: Segment,
    start: u64,
    buffer: Vec<u8>,
    /// The offsets that the disk would not give, and its last answer. They read as zeros.
    unreadable: Numbers,
    error: Option<Error>,
}

impl Window {
    pub fn new(dir: &Dir, segment: Segment) -> Window {
        let (buffer, unreadable) = Default::default();
        Window { file: None, dir: dir.clone(), segment, start: 0, buffer, unreadable, error: None }
    }

    /// Reads the segment's open `file`, even once that is removed.
    pub fn onto(file: NamedFile, dir: &Dir, segment: Segment) -> Window {
        Window { file: Some(file.into()), ..Window::new(dir, segment) }
    }

    /// Moves to another segment, or learns that more of this one is synced.
    pub fn show(&mut self, segment: Segment) {
        if segment.name != self.segment.name {
            self.file = None;
            self.forget();
        }
        self.segment = segment;
    }

    /// Makes the next read ask the disk again.
    pub fn forget(&mut self) {
        recycle(&mut self.buffer);
        self.unreadable.clear();
    }

    /// Forgets the buffered bytes if they take much memory.
    pub fn shrink(&mut self) {
        if self.buffer.len() > 1 << 20 {
            recycle(&mut self.buffer);
        }
    }

    /// Bytes that are gone read as zeros, which no checksum accepts.
    fn fill(&mut self, range: Range<u64>) -> Result<()> {
        self.start = range.start;
        self.buffer.clear();
        self.buffer.resize((range.end - range.start) as usize, 0);
        let open = || self.dir.open(&self.segment.name.to_string(), Mode::Read).map(Arc::new);
        match if_found(self.file.clone().map_or_else(open, Ok)) {
            Ok(None) => Ok(()),
            Ok(Some(file)) => match file.read(self.start, &mut self.buffer) {
                Err(error) if error.is_media_error() => self.read_pages(&file, range),
                result => result.map(drop),
            },
            Err(error) => self.note_unreadable(range, error),
        }
    }

    /// Reads again page by page, so that a bad block holds up only the frames that lie on it.
    fn read_pages(&mut self, file: &NamedFile, range: Range<u64>) -> Result<()> {
        let mut offset = range.start;
        while offset < range.end {
            let end = (offset + 1).next_multiple_of(PAGE_BYTES).min(range.end);
            let page =
                &mut self.buffer[(offset - self.start) as usize..(end - self.start) as usize];
            if let Err(error) = file.read(offset, page) {
                page.fill(0);
                self.note_unreadable(offset..end, error)?;
            }
            offset = end;
        }
        Ok(())
    }

    fn note_unreadable(&mut self, bytes: Range<u64>, error: Error) -> Result<()> {
        if !error.is_media_error() {
            return Err(error);
        }
        self.unreadable.extend(numbers(bytes));
        self.error = Some(error);
        Ok(())
    }
}

impl Bytes for Window {
    fn size(&self) -> u64 {
        self.segment.bytes
    }

    fn error_in(&self, bytes: &Range<u64>) -> Option<Error> {
        self.error.clone().filter(|_| self.unreadable.overlaps(bytes))
    }

    fn slice(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start < self.start || range.end > self.start + self.buffer.len() as u64 {
            let ahead = (range.start + READ_AHEAD_BYTES).min(self.size());
            self.fill(range.start..range.end.max(ahead)).inspect_err(|_| self.buffer.clear())?;
        }
        Ok(&self.buffer[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }
}
