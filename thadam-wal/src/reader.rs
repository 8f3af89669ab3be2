//! Reads the frame that holds a message, and tells damage from a read that failed.

use std::ops::Range;

use crate::claims::Claims;
use crate::dir::Dir;
use crate::error::{Error, Result};
use crate::format::Unpacker;
use crate::segment::Segment;
use crate::walk::{Bytes, Piece, Walk};
use crate::window::Window;

const MAX_DAMAGE_BYTES: u64 = 1 << 20;

/// A run of numbers, and what the segment has for them.
pub struct Stretch {
    pub messages: Range<u64>,
    pub content: Content,
}

pub enum Content {
    /// A frame, whose body was appended to the buffer.
    Frame { time: u64 },
    /// Bytes that fail their checksum, at most 1 MiB of which were appended to the buffer.
    Damage { place: String },
    /// The disk would not give them. They may be intact.
    Unreadable(Error),
    /// Numbers that no message ever had.
    Unused,
}

#[derive(Default)]
pub struct Reader {
    /// Where the last read ended, which saves searching for the next frame.
    pub walk: Option<Walk>,
    window: Option<Window>,
    unpacker: Unpacker,
}

impl Reader {
    /// Reads the stretch that holds the first of `unread`, the rest of the segment's messages.
    pub fn read(
        &mut self,
        dir: &Dir,
        claims: &dyn Claims,
        segment: Segment,
        unread: Range<u64>,
        into: &mut Vec<u8>,
    ) -> Result<Stretch> {
        let segment = match segment.measured(dir) {
            Err(error) if error.is_media_error() => {
                return Ok(Stretch { messages: unread, content: Content::Unreadable(error) });
            }
            measured => measured?,
        };
        let window = self.window.get_or_insert_with(|| Window::new(dir, segment));
        window.show(segment);
        let usable =
            |walk: &Walk| walk.location.segment == segment.name && walk.next <= unread.start;
        let mut walk = self.walk.filter(usable).unwrap_or(Walk::start(segment.name));
        let piece = loop {
            match walk.step(window, Some(unread.end))? {
                Some(piece) if piece.messages.end > unread.start => break piece,
                Some(_) => {}
                None => return Ok(Stretch { messages: unread, content: Content::Unused }),
            }
        };
        self.walk = Some(walk);

        let (Piece { bytes, messages, frame }, kept) = (&piece, into.len());
        let content = if let Some(frame) = frame
            && self.unpacker.unpack(window.slice(piece.body())?, into)
            && claims.is_sound(&into[kept..], messages.clone())
        {
            Content::Frame { time: frame.time }
        } else if let Some(error) = window.error_in(bytes) {
            into.truncate(kept);
            window.forget();
            Content::Unreadable(error)
        } else if piece.is_unused(segment.name, unread.end) {
            Content::Unused
        } else {
            into.truncate(kept);
            let end = bytes.end.min(bytes.start + MAX_DAMAGE_BYTES);
            into.extend_from_slice(window.slice(bytes.start..end)?);
            let path = dir.path().join(segment.name.to_string());
            let place = format!("{}, bytes {} to {}", path.display(), bytes.start, bytes.end);
            Content::Damage { place }
        };
        window.shrink();
        Ok(Stretch { messages: piece.messages, content })
    }
}
