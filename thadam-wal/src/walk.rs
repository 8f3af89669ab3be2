//! The one frame parser: it divides a segment into intact frames and the gaps between them.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::frame::{self, FrameLocation, Header};
use crate::segment::{self, Name};

/// The content of a segment's file.
pub trait Bytes {
    fn size(&self) -> u64;
    /// `range` lies within `size`.
    fn slice(&mut self, range: Range<u64>) -> Result<&[u8]>;

    /// Why some of `bytes` could not be read, in which case nothing is known about them.
    fn error_in(&self, _bytes: &Range<u64>) -> Option<Error> {
        None
    }
}

impl Bytes for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn slice(&mut self, range: Range<u64>) -> Result<&[u8]> {
        Ok(&self[range.start as usize..range.end as usize])
    }
}

pub struct Piece {
    pub bytes: Range<u64>,
    /// Empty for a gap at the end of the last segment, where nothing says what it held.
    pub messages: Range<u64>,
    /// Present if the piece is an intact frame.
    pub frame: Option<Header>,
}

impl Piece {
    pub fn body(&self) -> Range<u64> {
        self.bytes.start + frame::HEADER_BYTES..self.bytes.end
    }

    /// Whether it is the numbers that were set aside for `segment`, and that it did not use.
    pub fn is_unused(&self, segment: Name, end: u64) -> bool {
        self.frame.is_none()
            && self.messages.end == end
            && end - segment.first == segment::SET_ASIDE
    }
}

/// A position between two pieces.
#[derive(Clone, Copy)]
pub struct Walk {
    pub location: FrameLocation,
    /// The number of the next message.
    pub next: u64,
}

impl Walk {
    pub fn start(segment: Name) -> Walk {
        Walk {
            location: FrameLocation { segment, offset: segment::HEADER_BYTES },
            next: segment.first,
        }
    }

    /// Moves past the next piece. `end` is the number after the segment's last message, if known.
    pub fn step(&mut self, file: &mut impl Bytes, end: Option<u64>) -> Result<Option<Piece>> {
        let size = file.size();
        if end.map_or(self.location.offset >= size, |end| self.next >= end) {
            return Ok(None);
        }
        let start = self.location.offset.min(size);
        let piece = match self.search(file, end)? {
            Some((offset, header)) if offset == start && header.first == self.next => {
                self.check(file, header)?
            }
            Some((offset, header)) => {
                Piece { bytes: start..offset, messages: self.next..header.first, frame: None }
            }
            None => {
                let messages = self.next..end.unwrap_or(self.next);
                Piece { bytes: start..size, messages, frame: None }
            }
        };
        (self.location.offset, self.next) = (piece.bytes.end, piece.messages.end);
        Ok(Some(piece))
    }

    /// Finds the nearest valid header: at this very offset, unless there is damage.
    fn search(&self, file: &mut impl Bytes, end: Option<u64>) -> Result<Option<(u64, Header)>> {
        for offset in self.location.offset..(file.size() + 1).saturating_sub(frame::HEADER_BYTES) {
            let bytes = file.slice(offset..offset + frame::HEADER_BYTES)?;
            if let Some(header) = Header::decode(bytes, FrameLocation { offset, ..self.location })
                && header.first >= self.next
                && end.is_none_or(|end| header.messages().end <= end)
            {
                return Ok(Some((offset, header)));
            }
        }
        Ok(None)
    }

    fn check(&self, file: &mut impl Bytes, header: Header) -> Result<Piece> {
        let end = self.location.offset + header.frame_bytes();
        let bytes = self.location.offset..end.min(file.size());
        let mut piece = Piece { bytes, messages: header.messages(), frame: None };
        if piece.bytes.end == end
            && self.location.checksum(file.slice(piece.body())?) == header.body_checksum
        {
            piece.frame = Some(header);
        }
        Ok(piece)
    }
}
