//! What a running log and a stopped one share: reading the directory, backlogs, and rewinding.

use std::sync::{Mutex, MutexGuard};
use std::time::SystemTime;

use crate::cursor_file::{self, CursorFile, Record};
use crate::format::{nanoseconds, system_time};
use crate::frame::Header;
use crate::index::{Index, Position};
use crate::recovery::{self, Tail};
use crate::segment::{self, Segment};
use crate::walk::Walk;
use crate::window::Window;
use crate::{Backlog, Dir, Result, Usage, lock};

/// A data directory as it was found.
pub struct Found {
    pub index: Index,
    pub tail: Option<Tail>,
    pub cursors: Vec<(String, Result<Record>)>,
}

impl Found {
    /// Changes nothing, and reads the frames of the last segment only.
    pub fn in_dir(dir: &Dir) -> Result<Found> {
        let cursors = cursor_file::list(&dir.join(cursor_file::DIRECTORY))?;
        let known_end = cursor_file::log_end(&cursors);
        let dir = dir.join(segment::DIRECTORY);
        let mut segments = segment::list(&dir)?;
        let mut tail = None;
        if let Some(last) = segments.last_mut() {
            let found = recovery::examine(last.name, &mut Window::new(&dir, *last), known_end)?;
            (last.bytes, last.latest) = (found.bytes, found.times.map(|(_, latest)| latest));
            tail = Some(found);
        }
        // A number that a cursor has passed is never given out again, or it would skip that message.
        let next = tail.map_or(0, |tail| tail.next).max(known_end);
        Ok(Found { index: Index::new(segments, next), tail, cursors })
    }
}

pub struct Log {
    data_dir: Dir,
    /// Where the segments are.
    pub dir: Dir,
    index: Mutex<Index>,
    /// One for each of the index's cursors.
    files: Vec<Mutex<CursorFile>>,
}

impl Log {
    pub fn new(data_dir: &Dir, index: Index) -> Log {
        let dir = data_dir.join(segment::DIRECTORY);
        Log { data_dir: data_dir.clone(), dir, index: index.into(), files: Vec::new() }
    }

    /// Adds a cursor at `position`, or at the oldest message if that is gone. Returns its slot.
    pub fn add_cursor(&mut self, name: &str, found: Option<Record>, position: u64) -> usize {
        let file = CursorFile::new(&self.data_dir.join(cursor_file::DIRECTORY), name, found);
        self.files.push(file.into());
        let mut index = self.index();
        let unconfirmed = found.map_or(0, |record| record.unconfirmed);
        let position = Position::new(name, position.max(index.first()));
        index.cursors.push(Position { unconfirmed, ..position });
        index.cursors.len() - 1
    }

    pub fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    /// Writes down what the cursor has delivered, and returns its file, ready to be synced.
    pub fn record(&self, slot: usize) -> Result<MutexGuard<'_, CursorFile>> {
        self.record_after(slot, |_| {})
    }

    /// Writes down where the cursor would stand after `change`, without moving it.
    pub fn record_after(
        &self,
        slot: usize,
        change: fn(&mut Position),
    ) -> Result<MutexGuard<'_, CursorFile>> {
        let mut file = lock(&self.files[slot]);
        let index = self.index();
        let (mut position, log_end) = (index.cursors[slot].clone(), index.next);
        drop(index);
        change(&mut position);
        let Position { delivered: position, unconfirmed, .. } = position;
        file.write(Record { position, log_end, unconfirmed, retired: false })?;
        Ok(file)
    }

    pub fn usage(&self) -> Usage {
        let free_bytes = self.data_dir.free_bytes().unwrap_or(u64::MAX);
        let index = self.index();
        Usage { bytes: index.bytes(), owed_bytes: index.owed_bytes(), free_bytes }
    }

    /// A cursor that does not exist yet is owed everything.
    pub fn backlog(&self, cursor: &str) -> Backlog {
        let index = self.index();
        let slot = index.slot_of(cursor);
        let position = match slot {
            Some(slot) => index.cursors[slot].clone(),
            None => Position::new(cursor, index.first()),
        };
        let waiting = position.in_hand + index.next - position.read;
        let mut oldest = position.oldest.or(index.recent(position.read).map(|frame| frame.time));
        let holding = index.holding(position.read);
        drop(index);
        if let (None, Some((segment, messages))) = (oldest, holding) {
            let unread = |frame: &Header| frame.messages().end > position.read;
            oldest = self.find(segment, messages.end, unread).ok().flatten().map(|it| it.time);
            let mut index = self.index();
            if let Some(now) = slot.map(|slot| &mut index.cursors[slot])
                && now.read == position.read
            {
                now.oldest = now.oldest.or(oldest);
            }
        }
        Backlog { waiting, oldest: oldest.map(system_time), dropped: position.dropped }
    }

    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        let Some(slot) = self.index().slot_of(cursor) else { return Ok(0) };
        let Some(target) = self.first_since(nanoseconds(since))? else { return Ok(0) };
        let mut index = self.index();
        let target = target.max(index.first());
        let position = &mut index.cursors[slot];
        let again = position.delivered.saturating_sub(target);
        if again > 0 {
            position.settle_at(target);
        }
        drop(index);
        self.record(slot)?.sync()?;
        Ok(again)
    }

    /// Times need not rise, since the clock can be set back, so no segment is ruled out by another.
    fn first_since(&self, since: u64) -> Result<Option<u64>> {
        let segments: Vec<_> = self.index().all().collect();
        for (segment, messages) in segments {
            if segment.latest.is_none_or(|latest| latest >= since)
                && let Some(frame) = self.find(segment, messages.end, |it| it.time >= since)?
            {
                return Ok(Some(frame.first));
            }
        }
        Ok(None)
    }

    /// The first intact frame of a segment that is `wanted`.
    pub fn find(
        &self,
        segment: Segment,
        end: u64,
        mut wanted: impl FnMut(&Header) -> bool,
    ) -> Result<Option<Header>> {
        let (mut walk, mut window) = (Walk::start(segment.name), Window::new(&self.dir, segment));
        while let Some(piece) = walk.step(&mut window, Some(end))? {
            if let Some(frame) = piece.frame.filter(&mut wanted) {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}
