//! Where the log ends after a crash: telling a torn tail from damage in synced data.
//!
//! A gap in the last segment is a torn tail, to be cut off with all that follows it, unless:
//!
//! | Evidence | Why it is damage |
//! |---|---|
//! | A later frame says that the file was synced beyond it | It was whole once. |
//! | A cursor knows of its first message | Cursors know only of what is synced. |
//! | It is complete, and no sector of it is blank | A power cut leaves sectors out; it alters none. |
//!
//! If any of the segment cannot be read, none of this can be told. It is left whole, and closed.

use crate::dir::Dir;
use crate::error::Result;
use crate::frame::{self, FrameLocation, Header};
use crate::segment::{self, Name, Segment};
use crate::walk::{Bytes, Piece, Walk};
use crate::window::Window;

const SECTOR_BYTES: u64 = 512;

/// The last segment, short of any torn tail.
#[derive(Clone, Copy)]
pub struct Tail {
    /// How much of the file to keep.
    pub bytes: u64,
    pub file_bytes: u64,
    /// The number after its last message.
    pub next: u64,
    /// The earliest and latest time among its frames.
    pub times: Option<(u64, u64)>,
    /// Whether it ends in a gap, so that it should take no more frames.
    pub ends_damaged: bool,
    /// How much was written beyond `bytes`, zeros aside.
    pub torn_bytes: u64,
    /// As in [`Segment`].
    pub small_bytes: u64,
}

impl Tail {
    fn empty(name: Name, file_bytes: u64) -> Tail {
        let (bytes, next) = (0, name.first);
        Tail {
            bytes,
            file_bytes,
            next,
            times: None,
            ends_damaged: false,
            torn_bytes: 0,
            small_bytes: 0,
        }
    }
}

/// `known_end` is how far the cursors know the log to have been synced.
pub fn examine(dir: &Dir, last: Segment, known_end: u64) -> Result<Tail> {
    let mut window = Window::new(dir, last);
    let tail = find_end(last.name, &mut window, known_end)?;
    if !last.size_unknown && window.error_in(&(0..last.bytes)).is_none() {
        return Ok(tail);
    }
    Ok(Tail {
        bytes: last.bytes,
        next: last.name.first + segment::SET_ASIDE,
        ends_damaged: true,
        ..Tail::empty(last.name, last.bytes)
    })
}

fn find_end(name: Name, file: &mut impl Bytes, known_end: u64) -> Result<Tail> {
    let mut tail = Tail::empty(name, file.size());
    let written = written_bytes(file)?;
    // The log as it stood before the first gap that may be a torn tail.
    let mut before_tear: Option<Tail> = None;
    let mut walk = Walk::start(name);
    while walk.location.offset < written
        && let Some(piece) = walk.step(file, None)?
    {
        if let Some(header) = piece.frame {
            before_tear.take_if(|before| before.bytes < header.synced.into());
            let (earliest, latest) = tail.times.unwrap_or((u64::MAX, 0));
            tail.times = Some((earliest.min(header.time), latest.max(header.time)));
            tail.small_bytes = frame::count_small(tail.small_bytes, header.frame_bytes());
        } else if before_tear.is_none()
            && tail.next >= known_end
            && is_torn(name, file, &piece, written)?
        {
            before_tear = Some(tail);
        }
        tail.bytes = piece.bytes.end;
        tail.ends_damaged = piece.frame.is_none();
        // A frame whose header is lost held one message at least.
        tail.next = piece.messages.end.max(tail.next + u64::from(piece.bytes.end == file.size()));
    }
    let mut tail = before_tear.unwrap_or(tail);
    tail.torn_bytes = written.saturating_sub(tail.bytes.max(segment::HEADER_BYTES));
    Ok(tail)
}

/// The size of the file without the zeros at its end.
fn written_bytes(file: &mut impl Bytes) -> Result<u64> {
    let mut end = file.size();
    while end > 0 {
        let start = end.saturating_sub(64 << 10);
        if let Some(last) = file.slice(start..end)?.iter().rposition(|&byte| byte != 0) {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Whether an interrupted write could have left this gap: one that stops short, or lacks a sector.
fn is_torn(segment: Name, file: &mut impl Bytes, gap: &Piece, written: u64) -> Result<bool> {
    let start = gap.bytes.start;
    let header_end = start + frame::HEADER_BYTES;
    if header_end > written {
        return Ok(true);
    }
    let end = match Header::decode(
        file.slice(start..header_end)?,
        FrameLocation { segment, offset: start },
    ) {
        Some(header) => start + header.frame_bytes(),
        None => header_end,
    };
    // The last bytes of a whole frame can be zeros, but then its damage passes for a tear.
    if end > written {
        return Ok(true);
    }
    let mut from = start;
    while from < end {
        let to = (from + 1).next_multiple_of(SECTOR_BYTES).min(file.size());
        if file.slice(from..to)?.iter().all(|&byte| byte == 0) {
            return Ok(true);
        }
        from = to;
    }
    Ok(false)
}
