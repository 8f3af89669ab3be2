//! Reading all of a log without changing it, whether or not its pipeline is running.

use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use crate::cursor_file::Losses;
use crate::dir::Dir;
use crate::disk::Mode;
use crate::error::{Error, Result, if_found};
use crate::format::{Unpacker, recycle, system_time};
use crate::found::Found;
use crate::segment::{self, Segment};
use crate::walk::{Bytes, Walk};
use crate::window::Window;

/// A stretch of a segment's file.
#[derive(Debug)]
pub enum Finding<'a> {
    Frame {
        file: &'a Path,
        bytes: Range<u64>,
        messages: Range<u64>,
        time: SystemTime,
        body: &'a [u8],
    },
    /// Synced bytes that fail their checksum, or are gone. A damaged header costs no message.
    Damage { file: &'a Path, bytes: Range<u64>, messages: Range<u64> },
    /// The disk would not give these bytes, which may be intact.
    Unreadable { file: &'a Path, bytes: Range<u64>, error: Error },
    /// A write that is in progress, or that a crash interrupted. It was not acknowledged.
    Unfinished { file: &'a Path, bytes: Range<u64> },
}

/// A log as it stood at one moment. Messages that are reclaimed meanwhile are passed over, and
/// those that are merged are read where they are now.
pub struct Inspection {
    dir: Dir,
    found: Found,
}

impl Inspection {
    pub fn of(dir: &Dir) -> Result<Inspection> {
        Ok(Inspection { dir: dir.join(segment::DIRECTORY), found: Found::in_dir(dir)? })
    }

    pub fn segments(&self) -> usize {
        self.found.index.segments.len()
    }

    /// The size of all segments.
    pub fn bytes(&self) -> u64 {
        self.found.index.bytes()
    }

    /// Each cursor's name, with the number of its first undelivered message and what it has lost,
    /// or why it is unreadable.
    pub fn cursors(&self) -> impl Iterator<Item = (&str, Result<(u64, Losses), &Error>)> {
        self.found.cursors.iter().map(|cursor| {
            (cursor.name.as_str(), cursor.saved.as_ref().map(|it| (it.position(), it.losses)))
        })
    }

    /// Shows `visit` every frame and every fault in order, skipping segments that end before the
    /// message `from`.
    pub fn scan<E: From<Error>>(
        &self,
        from: u64,
        mut visit: impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (dir, unpacker, body) = (&self.dir, Unpacker::default(), Vec::new());
        let mut scanner = Scanner { dir, unpacker, body, from, shown_to: 0 };
        let (end, mut newer) = (self.found.index.next, None);
        while !scanner.scan_log(newer.as_ref().unwrap_or(&self.found), end, &mut visit)? {
            newer = Some(Found::in_dir(&self.found.data_dir)?);
        }
        match self.found.index.segments.back().zip(self.found.tail) {
            Some((last, tail)) if tail.torn_bytes > 0 => visit(Finding::Unfinished {
                file: &self.dir.path().join(last.name.to_string()),
                bytes: tail.bytes..tail.bytes.max(segment::HEADER_BYTES) + tail.torn_bytes,
            }),
            _ => Ok(()),
        }
    }
}

struct Scanner<'a> {
    dir: &'a Dir,
    unpacker: Unpacker,
    body: Vec<u8>,
    from: u64,
    /// The end of the last segment that was shown.
    shown_to: u64,
}

impl Scanner<'_> {
    /// Shows the segments that start by `end`. Returns false at one whose file has gone.
    fn scan_log<E: From<Error>>(
        &mut self,
        found: &Found,
        end: u64,
        visit: &mut impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let from = self.from.max(self.shown_to);
        let segments = found.index.all().take_while(|(_, messages)| messages.start <= end);
        for (slot, (segment, messages)) in segments.enumerate() {
            let sealed = slot + 1 < found.index.segments.len();
            if sealed && messages.end <= from {
                continue;
            }
            let name = segment.name.to_string();
            let opened = if_found(self.dir.open(&name, Mode::Read));
            // A name that is listed and still cannot be opened is a dangling link: damage.
            if matches!(opened, Ok(None))
                && found.missing != Some(segment.name)
                && !self.dir.names()?.contains(&name)
            {
                return Ok(false);
            }
            match (segment.measured(self.dir), opened) {
                (Err(error), _) => {
                    let file = &self.dir.path().join(name);
                    visit(Finding::Unreadable { file, bytes: 0..0, error })?;
                }
                // Reading by position copes with what a mapping cannot: writes, and bad blocks.
                (Ok(segment), Ok(Some(file))) => match sealed.then(|| file.map()) {
                    Some(Ok(mapping)) => {
                        self.scan(segment, messages.end, &mut (*mapping).as_ref(), visit)?;
                    }
                    _ => {
                        let mut window = Window::onto(file, self.dir, segment);
                        self.scan(segment, messages.end, &mut window, visit)?;
                    }
                },
                (Ok(segment), _) => {
                    self.scan(segment, messages.end, &mut Window::new(self.dir, segment), visit)?;
                }
            }
            self.shown_to = messages.end;
        }
        Ok(true)
    }

    fn scan<E: From<Error>>(
        &mut self,
        segment: Segment,
        end: u64,
        content: &mut impl Bytes,
        visit: &mut impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let file = &self.dir.path().join(segment.name.to_string());
        let mut walk = Walk::start(segment.name);
        if walk.next < end && segment.header_damaged {
            let messages = walk.next..walk.next;
            visit(Finding::Damage { file, bytes: 0..segment::HEADER_BYTES, messages })?;
        }
        while let Some(piece) = walk.step(content, Some(end))? {
            if piece.messages.start < self.shown_to {
                continue;
            }
            recycle(&mut self.body);
            let (bytes, messages) = (piece.bytes.clone(), piece.messages.clone());
            if let Some(frame) = piece.frame
                && self.unpacker.unpack(content.slice(piece.body())?, &mut self.body)
            {
                let time = system_time(frame.time);
                visit(Finding::Frame { file, bytes, messages, time, body: &self.body })?;
            } else if let Some(error) = content.error_in(&bytes) {
                visit(Finding::Unreadable { file, bytes, error })?;
            } else if piece.is_unused(segment.name, end) {
                break;
            } else {
                visit(Finding::Damage { file, bytes, messages })?;
            }
        }
        Ok(())
    }
}
