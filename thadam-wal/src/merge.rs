//! Copies segments into one, in which each run of small frames is a single frame.
//!
//! Every message is kept, so no cursor's counts change. As in a compaction, the copy has the first
//! number of those that it replaces and a higher id, and no frame of it crosses one of their bounds.

use std::ops::Range;

use crate::claims::Copier;
use crate::dir::Replacement;
use crate::error::Result;
use crate::format::{Packer, Unpacker, unpacked_size};
use crate::frame::{FrameLocation, Header, SMALL_BYTES};
use crate::log::{CLOCK_SLACK, Log};
use crate::numbers::numbers;
use crate::segment::{self, Name, Segment};
use crate::walk::{Bytes, Walk};
use crate::window::Window;

/// The most that a merged frame holds before compression. Larger ones save little more, and one
/// damaged sector costs a whole frame.
const BODY_BYTES: usize = 32 << 10;

const WRITE_BYTES: usize = 64 << 10;

pub enum Merged {
    /// The copy is durable.
    Into(Segment),
    /// The segment at this slot has damage, cannot be read, or makes the copy too large.
    NotThis(usize),
}

/// Writes the segments at `slots`, which are not the last and must stay in the log meanwhile, to
/// the file `name`, if that comes to `most_bytes` at most.
pub fn merge(
    log: &Log,
    copier: Box<dyn Copier>,
    slots: Range<usize>,
    name: Name,
    most_bytes: u64,
) -> Result<Merged> {
    let index = log.index();
    let run: Vec<_> = slots.clone().filter_map(|slot| index.segment(slot)).collect();
    let header = segment::header(slots.start.checked_sub(1).map(|slot| &index.segments[slot]));
    let positions = index.cursors.iter().map(|cursor| cursor.first_pending()).collect();
    drop(index);

    let file = log.dir.start_replacing(&name.to_string())?;
    let output = Output { file, name, written: 0, buffer: header, latest: 0 };
    let (packer, unpacker) = Default::default();
    let mut merge = Merge { log, copier, packer, unpacker, positions, open: None, output };
    for (slot, (segment, messages)) in slots.zip(run) {
        if !merge.add(segment, messages.end, most_bytes)? {
            return Ok(Merged::NotThis(slot));
        }
    }
    merge.output.finish().map(Merged::Into)
}

struct Merge<'a> {
    log: &'a Log,
    copier: Box<dyn Copier>,
    packer: Packer,
    unpacker: Unpacker,
    /// Where each cursor stands.
    positions: Vec<u64>,
    open: Option<OpenFrame>,
    output: Output,
}

/// What the copier holds.
struct OpenFrame {
    messages: Range<u64>,
    time: u64,
    body_bytes: usize,
}

impl Merge<'_> {
    /// Returns whether all of the segment could be copied.
    fn add(&mut self, segment: Segment, end: u64, most_bytes: u64) -> Result<bool> {
        let mut window = Window::new(&self.log.dir, segment);
        let (mut walk, mut body) = (Walk::start(segment.name), Vec::new());
        while let Some(piece) = walk.step(&mut window, Some(end))? {
            let fits = |frame: &Header| self.output.bytes() + frame.frame_bytes() <= most_bytes;
            let Some(frame) = piece.frame.filter(fits) else { return Ok(false) };
            let packed = window.slice(piece.body())?;
            if frame.frame_bytes() > SMALL_BYTES
                || unpacked_size(packed).is_none_or(|size| size > BODY_BYTES)
            {
                self.close_frame()?;
                self.output.put_frame(packed, frame.messages(), frame.time)?;
                continue;
            }
            body.clear();
            if !self.unpacker.unpack(packed, &mut body)
                || !self.log.claims.is_sound(&body, frame.messages())
            {
                return Ok(false);
            }
            self.add_small(&frame, &body)?;
        }
        self.close_frame()?;
        Ok(true)
    }

    fn add_small(&mut self, frame: &Header, body: &[u8]) -> Result<()> {
        if self.open.as_ref().is_some_and(|open| self.ends_before(open, frame, body.len())) {
            self.close_frame()?;
        }
        let open = self.open.get_or_insert_with(|| {
            self.copier.start(frame.first);
            OpenFrame { messages: frame.messages(), time: 0, body_bytes: 0 }
        });
        open.messages.end = frame.messages().end;
        open.time = open.time.max(frame.time);
        open.body_bytes = self.copier.copy(body, frame.first, &numbers(frame.messages()));
        Ok(())
    }

    fn ends_before(&self, open: &OpenFrame, next: &Header, body_bytes: usize) -> bool {
        open.body_bytes + body_bytes > BODY_BYTES
            // An inspection that was overtaken goes on from the bound of a segment that it knew.
            || next.may_be_copy()
            // A backlog's age is that of the first message in its first frame.
            || self.positions.contains(&next.first)
            // A time from a wrong clock must not stand for later messages.
            || open.time.saturating_sub(next.time) > CLOCK_SLACK.as_nanos() as u64
    }

    fn close_frame(&mut self) -> Result<()> {
        let Some(OpenFrame { messages, time, .. }) = self.open.take() else { return Ok(()) };
        let mut packed = Vec::new();
        self.packer.pack(self.copier.finish(messages.end), &mut packed)?;
        self.output.put_frame(&packed, messages, time)
    }
}

/// The new segment, which is written in pieces so that its size takes no memory.
struct Output {
    file: Replacement,
    name: Name,
    written: u64,
    buffer: Vec<u8>,
    latest: u64,
}

impl Output {
    fn bytes(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn put_frame(&mut self, packed: &[u8], messages: Range<u64>, time: u64) -> Result<()> {
        if self.buffer.len() >= WRITE_BYTES {
            self.write()?;
        }
        let location = FrameLocation { segment: self.name, offset: self.bytes() };
        Header::put_frame(location, packed, messages, time, 0, &mut self.buffer);
        self.latest = self.latest.max(time);
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        self.file.write(self.written, &self.buffer)?;
        self.written = self.bytes();
        self.buffer.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<Segment> {
        self.write()?;
        self.file.finish()?;
        Ok(Segment { latest: Some(self.latest), ..Segment::new(self.name, self.written) })
    }
}
