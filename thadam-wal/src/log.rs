//! What a running log and a stopped one share: backlogs, counting them, and rewinding.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use crate::claims::{Claimed, Claims};
use crate::cursor_file::{CursorFile, LeftOut, SavedCursor};
use crate::dir::Dir;
use crate::disk::Mode;
use crate::error::Result;
use crate::format::{nanoseconds, recycle};
use crate::found::Found;
use crate::frame::Header;
use crate::index::{Index, Usage};
use crate::lock::lock;
use crate::numbers::{Numbers, count, numbers, within};
use crate::position::{Backlog, Position};
use crate::reader::{Content, Reader, Stretch};
use crate::segment::{self, Segment};
use crate::walk::Walk;
use crate::window::Window;

/// How much of the log is read on the spot, to count what waits. A running log counts on later.
pub(crate) const COUNT_AT_ONCE_BYTES: u64 = 8 << 20;

/// A frame that is stamped later than this from now was captured under a wrong clock.
pub(crate) const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// The latest stamp that can be believed.
pub(crate) fn believable(now: SystemTime) -> u64 {
    nanoseconds(now + CLOCK_SLACK)
}

pub struct Log {
    pub(crate) data_dir: Dir,
    /// Where the segments are.
    pub(crate) dir: Dir,
    pub(crate) claims: Arc<dyn Claims>,
    index: Mutex<Index>,
    /// One for each of the index's cursors.
    files: Mutex<Vec<Arc<Mutex<CursorFile>>>>,
}

impl Log {
    /// The log of a pipeline that is not running. Only `rewind` writes, and it needs the lock.
    pub fn stopped(found: Found, claims: Arc<dyn Claims>) -> Result<Log> {
        let log = Log::new(&found.data_dir, found.index, claims);
        for cursor in found.cursors {
            // Only the next start knows where a cursor that cannot be read resumes.
            if let Ok(saved) = cursor.saved {
                log.add_cursor(&cursor.name, &saved, cursor.file);
            }
        }
        log.count(8 * COUNT_AT_ONCE_BYTES)?;
        Ok(log)
    }

    pub(crate) fn new(data_dir: &Dir, index: Index, claims: Arc<dyn Claims>) -> Log {
        let dir = data_dir.join(segment::DIRECTORY);
        Log {
            data_dir: data_dir.clone(),
            dir,
            claims,
            index: index.into(),
            files: Mutex::default(),
        }
    }

    pub(crate) fn add_cursor(&self, name: &str, saved: &SavedCursor, file: CursorFile) {
        lock(&self.files).push(Arc::new(file.into()));
        let mut index = self.index();
        let (held, mut saved) = (index.first()..index.next, saved.clone());
        let LeftOut { segment, messages } = saved.left_out;
        if messages > 0 && index.segments.iter().any(|it| it.name.id == segment) {
            saved.losses.skipped = saved.losses.skipped.saturating_add(messages);
            saved.waiting = None;
        }
        index.cursors.push(Position::new(name, &saved, self.claims.terms(name), held));
    }

    pub(crate) fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    pub(crate) fn with_file<T>(&self, slot: usize, work: impl FnOnce(&mut CursorFile) -> T) -> T {
        let file = Arc::clone(&lock(&self.files)[slot]);
        work(&mut lock(&file))
    }

    /// Writes down where the cursor stands. That outlives the process, but not a power cut.
    pub(crate) fn save(&self, slot: usize) -> Result<()> {
        self.with_file(slot, |file| self.write_position(slot, file))
    }

    pub(crate) fn save_durably(&self, slot: usize) -> Result<()> {
        self.with_file(slot, |file| self.write_position(slot, file).and_then(|()| file.sync()))
    }

    fn write_position(&self, slot: usize, file: &mut CursorFile) -> Result<()> {
        let saved = self.index().cursors[slot].saved();
        file.write(&saved)
    }

    /// A cursor's place in [`NewFrame::owed`](crate::NewFrame::owed). It never changes.
    pub fn slot_of(&self, cursor: &str) -> Option<usize> {
        self.index().slot_of(cursor)
    }

    /// Puts an empty file in the place of a segment that somebody deleted, so that an inspection
    /// still finds the loss once the cursors have passed it. The cursors count it either way.
    pub(crate) fn mark_if_deleted(&self, segment: &Segment) {
        let name = segment.name.to_string();
        let marked =
            matches!(self.dir.size(&name), Ok(None)) && self.dir.open(&name, Mode::Create).is_ok();
        if marked && !self.index().still_holds(segment, segment.name.first) {
            // It was reclaimed meanwhile.
            self.dir.remove(&name).ok();
        }
    }

    /// Never waits for the disk.
    pub fn usage(&self) -> Usage {
        self.index().usage()
    }

    /// Free space on the filesystem, if it says.
    pub fn free_bytes(&self) -> Option<u64> {
        self.data_dir.free_bytes()
    }

    /// Never waits for the disk. A cursor that does not exist yet may be owed everything.
    pub fn backlog(&self, cursor: &str) -> Backlog {
        let index = self.index();
        match index.slot_of(cursor) {
            Some(slot) => index.cursors[slot].backlog(),
            None => {
                let waiting = index.next - index.first();
                Backlog { waiting, counting: waiting > 0, ..Backlog::default() }
            }
        }
    }

    /// Whether the space of all these `messages` was reclaimed after the cursor had passed them.
    /// Never waits for the disk.
    pub fn has_reclaimed(&self, cursor: &str, messages: Range<u64>) -> bool {
        let index = self.index();
        let rest = messages.start.max(index.first())..messages.end;
        let is_compacted = |slot: usize| index.cursors[slot].compacted.gaps(&rest).next().is_none();
        rest.is_empty() || index.slot_of(cursor).is_some_and(is_compacted)
    }

    /// Whether anything waits for a cursor that has a reader.
    pub fn has_backlog(&self) -> bool {
        self.index().cursors.iter().any(|it| !it.retired && it.backlog().waiting > 0)
    }

    /// Reads about `bytes` of the log, to count what waits. Returns whether all is counted.
    pub fn count(&self, bytes: u64) -> Result<bool> {
        let mut read = 0;
        loop {
            let index = self.index();
            let newest =
                index.cursors.iter().zip(0..).filter_map(|(cursor, slot)| {
                    cursor.last_uncounted().map(|number| (number, slot))
                });
            let Some((number, slot)) = newest.max() else { return Ok(true) };
            let Some((segment, messages)) = index.holding(number) else { return Ok(true) };
            if read >= bytes {
                return Ok(false);
            }
            let (cursor, rewinds) = (&index.cursors[slot], index.rewinds);
            let (name, wanted) = (cursor.name.clone(), cursor.uncounted(&messages));
            drop(index);

            let claimed = self.claimed_in(&name, segment, messages.end, &wanted)?;
            read += segment.bytes;
            let mut index = self.index();
            if index.rewinds == rewinds && index.still_holds(&segment, number) {
                index.cursors[slot].counted(&wanted, &claimed);
            }
        }
    }

    /// Durably moves a cursor back to the first frame that may hold a message captured at or after
    /// `since`, never forward. Returns how many messages that adds to what it is to deliver.
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        let Some(slot) = self.index().slot_of(cursor) else { return Ok(0) };
        let Some(target) = self.first_since(nanoseconds(since))? else { return Ok(0) };
        let index = self.index();
        let pending = index.cursors.iter().map(|it| (it.name.clone(), it.pending().clone()));
        let (pending, range) = (Vec::from_iter(pending), target..index.next);
        drop(index);

        self.claims.add_history(cursor, range.clone(), &pending)?;
        let passed = Numbers::from_iter(pending[slot].1.gaps(&range));
        let (mut again, mut unread) = (0, range);
        while let Some(claimed) = self.read_segment(&mut unread, |segment, end, wanted| {
            self.claimed_in(cursor, segment, end, &numbers(wanted))
        })? {
            again += count(&(&(&claimed.owed & &passed) | &claimed.history));
        }

        let terms = self.claims.terms(cursor);
        let mut index = self.index();
        index.rewinds += 1;
        let target = target.max(index.first());
        index.cursors[slot].rewind(target, terms);
        drop(index);
        self.count(COUNT_AT_ONCE_BYTES)?;
        self.save_durably(slot)?;
        Ok(again)
    }

    /// Durably moves a cursor on to the first frame that may hold a message captured at or after
    /// `before`, or to the end. Returns how many messages that skips.
    pub fn skip(&self, cursor: &str, before: Option<SystemTime>) -> Result<u64> {
        let Some(slot) = self.index().slot_of(cursor) else { return Ok(0) };
        let next = self.index().next;
        let kept = before.map(|before| self.first_since(nanoseconds(before))).transpose()?;
        let end = kept.flatten().unwrap_or(next);
        let mut skipped = 0;
        loop {
            let index = self.index();
            let position = &index.cursors[slot];
            let first = position.first_pending();
            let Some((segment, messages)) = index.holding(first).filter(|_| first < end) else {
                break;
            };
            let up_to = messages.end.min(end);
            let (pending, claims_all) =
                (within(position.pending(), &(0..up_to)), position.claims_all());
            drop(index);
            let claimed = match claims_all {
                true => pending,
                false => self.claimed_in(cursor, segment, messages.end, &pending)?.all(),
            };
            let mut index = self.index();
            if index.still_holds(&segment, first) {
                index.rewinds += 1;
                skipped += index.cursors[slot].skip(up_to, claimed);
            }
        }
        if skipped > 0 {
            // That also finds when the oldest of the rest was captured.
            self.index().cursors[slot].count_again();
            self.count(COUNT_AT_ONCE_BYTES)?;
        }
        self.save_durably(slot)?;
        Ok(skipped)
    }

    /// The number after the last synced message.
    pub fn end(&self) -> u64 {
        self.index().next
    }

    /// Whether a rewind to `since` would find a frame.
    pub fn holds_since(&self, since: SystemTime) -> Result<bool> {
        Ok(self.first_since(nanoseconds(since))?.is_some())
    }

    /// Times need not rise, since the clock can be set back, so no segment is ruled out by another.
    /// A frame from the future goes with the next one that can be believed.
    fn first_since(&self, since: u64) -> Result<Option<u64>> {
        let (believable, mut unread) = (believable(SystemTime::now()), 0..self.end());
        let mut start = None;
        while let Some((first, is_final)) = self.read_segment(&mut unread, |segment, end, _| {
            if segment.latest.is_some_and(|latest| latest < since) {
                return Ok((None, false));
            }
            let mut first = start;
            let found = self.find(segment, end, |frame| {
                first = (frame.time >= since).then(|| first.unwrap_or(frame.first));
                (since..=believable).contains(&frame.time)
            })?;
            if let Some(frame) = found.filter(|it| it.may_be_copy() && first == Some(it.first)) {
                // Such a frame can span hours.
                let _ = self.scan(segment, end, &numbers(frame.messages()), |stretch, body| {
                    if let Content::Frame { .. } = stretch.content {
                        first = self.claims.first_since(body, frame.first, since).or(first);
                    }
                    Ok(ControlFlow::Break(()))
                })?;
            }
            Ok((first, found.is_some()))
        })? {
            start = first;
            if is_final {
                break;
            }
        }
        Ok(start)
    }

    /// Calls `read` with the oldest segment that holds some of `unread`, its end, and those numbers,
    /// which are then taken out of `unread`. If a copy has replaced it meanwhile, that is read instead.
    fn read_segment<T>(
        &self,
        unread: &mut Range<u64>,
        mut read: impl FnMut(Segment, u64, Range<u64>) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            let index = self.index();
            let first = unread.start.max(index.first());
            let Some((segment, held)) = index.holding(first).filter(|_| first < unread.end) else {
                return Ok(None);
            };
            drop(index);
            let result = read(segment, held.end, first..held.end.min(unread.end))?;
            if self.index().still_holds(&segment, first) {
                unread.start = held.end;
                return Ok(Some(result));
            }
        }
    }

    /// The first intact frame of a segment that is `wanted`.
    pub(crate) fn find(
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

    /// Shows `visit` each stretch of a segment that has some of the `wanted` numbers, with its bytes.
    pub(crate) fn scan(
        &self,
        segment: Segment,
        end: u64,
        wanted: &Numbers,
        mut visit: impl FnMut(Stretch, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (mut reader, mut bytes) = (Reader::default(), Vec::new());
        let mut from = segment.name.first;
        while from < end
            && let Some(range) = wanted.overlapping(from..end).next()
        {
            recycle(&mut bytes);
            let unread = range.start.max(from)..end;
            let stretch = reader.read(&self.dir, &*self.claims, segment, unread, &mut bytes)?;
            from = stretch.messages.end;
            if visit(stretch, &bytes)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// What a cursor claims among the `wanted` numbers of a segment. What cannot be read may be
    /// owed, unless nothing says how many messages it holds.
    pub(crate) fn claimed_in(
        &self,
        cursor: &str,
        segment: Segment,
        end: u64,
        wanted: &Numbers,
    ) -> Result<Claimed> {
        let set_aside = end - segment.name.first == segment::SET_ASIDE;
        let mut all = Claimed::default();
        let _ = self.scan(segment, end, wanted, |Stretch { messages, content }, body| {
            let (claimed, time) = match content {
                Content::Frame { time } => {
                    (self.claims.claimed(cursor, body, messages), Some(time))
                }
                _ if set_aside && messages.end == end => (Claimed::default(), None),
                _ => (Claimed::owing(messages), None),
            };
            let (owed, history) = (&claimed.owed & wanted, &claimed.history & wanted);
            if !owed.is_empty() || !history.is_empty() {
                all.first_time = all.first_time.or(claimed.first_time).or(time);
            }
            all.owed.extend(owed);
            all.history.extend(history);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(all)
    }
}
