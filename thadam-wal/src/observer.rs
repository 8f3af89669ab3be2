//! Reading a log from outside, while its pipeline may be writing and reclaiming it.
//!
//! An observer has no cursor, no lock and no open file, so it holds nothing back.

use std::ops::{ControlFlow, Range};

use crate::claims::Everything;
use crate::dir::Dir;
use crate::error::Result;
use crate::format::recycle;
use crate::index::Index;
use crate::reader::{Content, Reader};
use crate::segment::{self, Segment};
use crate::walk::Walk;
use crate::window::Window;

/// A log is read backwards in steps of about this many bytes or messages, whichever is less.
const STEP_BYTES: u64 = 256 << 10;
const STEP_MESSAGES: u64 = 4096;

/// What an observer found for a run of numbers.
#[derive(Debug)]
pub enum Observed<'a> {
    /// A frame, whose messages are numbered from `first`. Those outside `messages` were seen before.
    Frame { first: u64, messages: Range<u64>, body: &'a [u8] },
    /// They were reclaimed before they could be read.
    Reclaimed(Range<u64>),
    /// They are damaged, or the disk would not give them.
    Unreadable(Range<u64>),
}

/// Sees a frame once it is written, which may be just before it is synced.
pub struct Observer {
    dir: Dir,
    files: Vec<String>,
    index: Index,
    /// After the last whole frame of the last segment.
    end: Option<Walk>,
    /// The first number that [`follow`](Self::follow) has yet to give.
    next: u64,
    reader: Reader,
    body: Vec<u8>,
}

impl Observer {
    /// Starts at the end of the log in `data_dir`.
    pub fn of(data_dir: &Dir) -> Result<Observer> {
        let (files, reader, body) = Default::default();
        let (dir, index) = (data_dir.join(segment::DIRECTORY), Index::new(Vec::new(), 0));
        let mut observer = Observer { dir, files, index, end: None, next: 0, reader, body };
        observer.refresh()?;
        observer.next = observer.index.next;
        Ok(observer)
    }

    /// The numbers that the log held when it was last looked at.
    pub fn held(&self) -> Range<u64> {
        self.index.first()..self.index.next
    }

    /// What comes after all that was given before, or `None` if nothing has been appended yet.
    pub fn follow(&mut self) -> Result<Option<Observed<'_>>> {
        let holding = self.index.holding(self.next);
        if !holding.as_ref().map_or(Ok(false), |(segment, _)| self.exists(segment))? {
            self.refresh()?;
        }
        let unread = self.next;
        let (end, observed) = self.read(unread..u64::MAX)?;
        if end > unread {
            self.next = end;
        }
        Ok(observed.map(|observed| self.with_body(observed)))
    }

    /// Shows `visit` the log in steps, the newest step first, and the frames of a step in order.
    /// If it breaks, the step is still finished. Returns the lowest number that was reached.
    pub fn newest_first(
        &mut self,
        mut visit: impl FnMut(Observed<'_>) -> ControlFlow<()>,
    ) -> Result<u64> {
        let segments = Vec::from_iter(self.index.all());
        for (segment, messages) in segments.into_iter().rev() {
            let mut end = messages.end;
            for start in self.steps(segment, messages.end)?.into_iter().rev() {
                let (mut next, mut is_enough) = (start.next, false);
                self.reader.walk = Some(start);
                while next < end {
                    let (after, observed) = self.read(next..end)?;
                    is_enough |= observed.is_some_and(|it| visit(self.with_body(it)).is_break());
                    next = if after > next { after } else { end };
                }
                if is_enough {
                    return Ok(start.next);
                }
                end = start.next;
            }
        }
        Ok(self.index.first())
    }

    /// Where each step through a segment starts.
    fn steps(&self, segment: Segment, end: u64) -> Result<Vec<Walk>> {
        let mut window = Window::new(&self.dir, segment);
        let mut walk = Walk::start(segment.name);
        let (mut starts, mut last) = (vec![walk], walk);
        while walk.step(&mut window, Some(end))?.is_some() {
            if walk.location.offset.saturating_sub(last.location.offset) >= STEP_BYTES
                || walk.next - last.next >= STEP_MESSAGES
            {
                starts.push(walk);
                last = walk;
            }
        }
        Ok(starts)
    }

    /// Reads the first stretch of `unread`, and returns the number after it, or the same number if
    /// the log ends before. A frame's body is left in the buffer.
    fn read(&mut self, unread: Range<u64>) -> Result<(u64, Option<Observed<'static>>)> {
        while let Some((segment, held)) = self.index.holding(unread.start) {
            recycle(&mut self.body);
            let rest = unread.start..held.end;
            let stretch =
                self.reader.read(&self.dir, &Everything, segment, rest, &mut self.body)?;
            let (first, end) = (stretch.messages.start, stretch.messages.end.min(unread.end));
            let messages = unread.start..end;
            let observed = match stretch.content {
                Content::Frame { .. } => Some(Observed::Frame { first, messages, body: &[] }),
                Content::Unused => None,
                _ if self.exists(&segment)? => Some(Observed::Unreadable(messages)),
                _ => {
                    // A copy may have taken its place.
                    self.files.clear();
                    self.refresh()?;
                    continue;
                }
            };
            return Ok((end, observed));
        }
        let end = self.index.first().clamp(unread.start, unread.end);
        Ok((end, (unread.start < end).then_some(Observed::Reclaimed(unread.start..end))))
    }

    fn with_body(&self, observed: Observed<'static>) -> Observed<'_> {
        match observed {
            Observed::Frame { first, messages, .. } => {
                Observed::Frame { first, messages, body: &self.body }
            }
            other => other,
        }
    }

    fn exists(&self, segment: &Segment) -> Result<bool> {
        Ok(self.dir.size(&segment.name.to_string())?.is_some())
    }

    /// Learns which segments there are now, and where the last one ends.
    fn refresh(&mut self) -> Result<()> {
        let files = self.dir.names()?;
        let mut segments = match files == self.files && !files.is_empty() {
            true => self.index.all().map(|(segment, _)| segment).collect(),
            false => segment::with_names(&self.dir, |names| segment::list(&self.dir, names))?,
        };
        self.files = files;
        let Some(last) = segments.last_mut() else {
            self.index = Index::new(segments, self.next);
            return Ok(());
        };
        let Some(size) = self.dir.size(&last.name.to_string())? else {
            // It was removed just now, so the list is out of date.
            self.files.clear();
            return self.refresh();
        };
        let still_there =
            |end: &Walk| end.location.segment == last.name && end.location.offset <= size;
        let known = self.end.filter(still_there);
        let mut walk = known.unwrap_or(Walk::start(last.name));
        let mut window = Window::new(&self.dir, Segment { bytes: size, ..*last });
        let mut end = walk;
        while let Some(piece) = walk.step(&mut window, None)? {
            if piece.frame.is_some() {
                end = walk;
            }
        }
        // A failed write was taken back, or the directory was made anew: numbers are used again.
        if known.is_none() {
            let is_new = self.end.is_some_and(|before| before.location.segment != last.name);
            self.next = self.next.min(if is_new { last.name.first } else { end.next });
            self.reader = Reader::default();
        }
        // So that the reader never buffers bytes that have yet to be written.
        last.bytes = end.location.offset.min(size);
        (self.index, self.end) = (Index::new(segments, end.next), Some(end));
        Ok(())
    }
}
