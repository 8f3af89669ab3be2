//! A segment's bytes, read by position into a reused buffer.

use std::ops::Range;

use rustix::io::Errno;

use crate::dir::NamedFile;
use crate::disk::Mode;
use crate::error::if_found;
use crate::format::recycle;
use crate::segment::Segment;
use crate::walk::Bytes;
use crate::{Dir, Error, Result};

const READ_AHEAD_BYTES: u64 = 64 << 10;
const PAGE_BYTES: u64 = 4096;

/// Holds no file open between reads, so a stalled reader never pins a removed segment's space.
pub struct Window {
    dir: Dir,
    segment: Segment,
    start: u64,
    buffer: Vec<u8>,
}

impl Window {
    pub fn new(dir: &Dir, segment: Segment) -> Window {
        Window { dir: dir.clone(), segment, start: 0, buffer: Vec::new() }
    }

    /// Moves to another segment, or learns that more of this one is synced.
    pub fn show(&mut self, segment: Segment) {
        if segment.name != self.segment.name {
            recycle(&mut self.buffer);
        }
        self.segment = segment;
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
        let name = self.segment.name.to_string();
        let Some(file) = if_found(self.dir.open(&name, Mode::Read))? else { return Ok(()) };
        match file.read(self.start, &mut self.buffer) {
            Err(error) if is_media_error(&error) => self.salvage(&file),
            result => result.map(drop),
        }
    }

    /// Reads again page by page, so that a bad block costs only the frames that lie on it.
    fn salvage(&mut self, file: &NamedFile) -> Result<()> {
        let first = (PAGE_BYTES - self.start % PAGE_BYTES).min(self.buffer.len() as u64);
        let (first, rest) = self.buffer.split_at_mut(first as usize);
        let mut offset = self.start;
        for page in [first].into_iter().chain(rest.chunks_mut(PAGE_BYTES as usize)) {
            match file.read(offset, page) {
                Err(error) if is_media_error(&error) => page.fill(0),
                result => drop(result?),
            }
            offset += page.len() as u64;
        }
        Ok(())
    }
}

fn is_media_error(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if Errno::from_io_error(cause) == Some(Errno::IO))
}

impl Bytes for Window {
    fn size(&self) -> u64 {
        self.segment.bytes
    }

    fn slice(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start < self.start || range.end > self.start + self.buffer.len() as u64 {
            let ahead = (range.start + READ_AHEAD_BYTES).min(self.size());
            self.fill(range.start..range.end.max(ahead)).inspect_err(|_| self.buffer.clear())?;
        }
        Ok(&self.buffer[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }
}
