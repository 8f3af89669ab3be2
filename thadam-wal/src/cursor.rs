//! Reading the log in order, and recording what was delivered.

use std::ops::Range;
use std::sync::Arc;

use tracing::warn;

use crate::Result;
use crate::format::Unpacker;
use crate::index::Position;
use crate::log::Log;
use crate::segment::Segment;
use crate::walk::{Bytes, Piece, Walk};
use crate::window::Window;

const MAX_DAMAGE_BYTES: u64 = 1 << 20;

/// What a cursor read.
#[derive(Debug)]
pub enum Read {
    /// A frame, whose body was appended to the buffer.
    Frame { messages: Range<u64> },
    /// Synced bytes that fail their checksum; at most 1 MiB of them were appended to the buffer.
    /// There are none if the file was cut short or removed.
    Damage { messages: Range<u64>, place: String },
    /// Everything synced has been read.
    End,
}

pub struct Cursor {
    log: Arc<Log>,
    slot: usize,
    /// Where the last read ended, which saves searching for the next frame.
    walk: Option<Walk>,
    window: Option<Window>,
    unpacker: Unpacker,
}

impl Cursor {
    pub(crate) fn new(log: Arc<Log>, slot: usize) -> Cursor {
        Cursor { log, slot, walk: None, window: None, unpacker: Unpacker::default() }
    }

    /// Reads the next synced frame.
    pub fn read(&mut self, into: &mut Vec<u8>) -> Result<Read> {
        let kept = into.len();
        loop {
            let index = self.log.index();
            let from = index.cursors[self.slot].read;
            let Some((segment, messages)) = index.holding(from) else { return Ok(Read::End) };
            let recent = index.recent(from).cloned();
            drop(index);

            let (read, time) = match recent {
                Some(frame) => {
                    into.extend_from_slice(&frame.body);
                    self.walk = Some(frame.after);
                    (Read::Frame { messages: from..frame.after.next }, Some(frame.time))
                }
                None => self.read_from_disk(segment, from..messages.end, into)?,
            };
            if self.claim(from, &read, time) {
                return Ok(read);
            }
            into.truncate(kept);
        }
    }

    /// Moves past what was read, unless a rewind or a drop has moved the cursor meanwhile.
    fn claim(&self, from: u64, read: &Read, time: Option<u64>) -> bool {
        let (Read::Frame { messages } | Read::Damage { messages, .. }) = read else { return true };
        let mut index = self.log.index();
        let position = &mut index.cursors[self.slot];
        if position.read != from {
            return false;
        }
        position.read = messages.end;
        position.in_hand += messages.end - from;
        position.oldest = position.oldest.or(time);
        if let Read::Damage { place, .. } = read {
            let sink = position.name.clone();
            drop(index);
            let messages = messages.end - messages.start;
            warn!(sink, messages, place, "the WAL is damaged; delivery goes on after the damage");
        }
        true
    }

    /// Reads the piece that holds the first of `unread`, the rest of the segment's messages.
    fn read_from_disk(
        &mut self,
        segment: Segment,
        unread: Range<u64>,
        into: &mut Vec<u8>,
    ) -> Result<(Read, Option<u64>)> {
        let window = self.window.get_or_insert_with(|| Window::new(&self.log.dir, segment));
        window.show(segment);
        let usable = |walk: &Walk| walk.place.segment == segment.name && walk.next <= unread.start;
        let mut walk = self.walk.filter(usable).unwrap_or(Walk::start(segment.name));
        let piece = loop {
            match walk.step(window, Some(unread.end))? {
                Some(piece) if piece.messages.end > unread.start => break piece,
                Some(_) => {}
                None => return Ok((Read::End, None)),
            }
        };
        let Piece { bytes, messages, frame } = &piece;
        let read = if frame.is_some() && self.unpacker.unpack(window.slice(piece.body())?, into) {
            Read::Frame { messages: messages.clone() }
        } else {
            let end = bytes.end.min(bytes.start + MAX_DAMAGE_BYTES);
            into.extend_from_slice(window.slice(bytes.start..end)?);
            let path = self.log.dir.path().join(segment.name.to_string());
            let place = format!("{}, bytes {} to {}", path.display(), bytes.start, bytes.end);
            Read::Damage { messages: unread.start..messages.end, place }
        };
        window.shrink();
        self.walk = Some(walk);
        Ok((read, frame.map(|frame| frame.time)))
    }

    /// Marks everything read so far as delivered. This outlives the process, but not a power cut.
    pub fn advance(&mut self) -> Result<()> {
        self.log.index().cursors[self.slot].confirm();
        self.log.record(self.slot).map(drop)
    }

    /// Durably passes what was read ahead of its delivery, so that it never comes again. It stays
    /// [`unconfirmed`](Self::unconfirmed) until the next `advance`. After an error it is still waiting.
    pub fn advance_durably(&mut self) -> Result<()> {
        self.log.record_after(self.slot, Position::pass_unconfirmed)?.sync()?;
        self.log.index().cursors[self.slot].pass_unconfirmed();
        Ok(())
    }

    /// How many messages `advance_durably` passed, in this run or the last, with no `advance` since.
    pub fn unconfirmed(&self) -> u64 {
        self.log.index().cursors[self.slot].unconfirmed
    }

    /// Makes the last `advance` outlive a power cut. Does nothing if it already would.
    pub fn sync(&mut self) -> Result<()> {
        self.log.record(self.slot)?.sync()
    }
}

impl Drop for Cursor {
    /// What `drop_oldest` removed after it was read has had its last chance of delivery.
    fn drop(&mut self) {
        let mut index = self.log.index();
        let position = &mut index.cursors[self.slot];
        let (messages, sink) = (position.put_back(), position.name.clone());
        drop(index);
        if messages > 0 {
            warn!(sink, messages, "`drop_oldest` dropped the batch that was being delivered");
        }
    }
}
