//! Appending to the last segment, starting the next, and asking for room.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tracing::warn;

use crate::compaction::History;
use crate::dir::NamedFile;
use crate::disk::Mode;
use crate::error::{Context, Error, Result, if_found};
use crate::format::{nanoseconds, recycle};
use crate::frame::{self, FrameLocation, Header};
use crate::index::Recent;
use crate::lock::lock;
use crate::log::Log;
use crate::notes::{Note, Notes};
use crate::options::{OnFull, Options};
use crate::reclaim::{Reclaimed, Reclaimer};
use crate::recovery::Tail;
use crate::segment::{self, Name, Segment};
use crate::walk::Walk;

const PAGE: [u8; 4096] = [0; 4096];
const PAGE_BYTES: u64 = PAGE.len() as u64;
const ZEROS_AHEAD_BYTES: u64 = 64 << 10;

/// Commits closer together than this come from a sender that waits for each sync.
const HURRIED_NANOSECONDS: u64 = 5_000_000;

/// A frame that has no place in the log yet.
pub struct Draft {
    pub packed: Vec<u8>,
    /// The body as it came, if it is small enough to keep in memory.
    pub body: Option<Arc<[u8]>>,
    pub count: u32,
    pub time: u64,
    /// How many of its messages each cursor is owed.
    pub owed: Arc<[u32]>,
    pub beyond_budget: u64,
    /// Its owner, and its bytes.
    pub note: Option<(String, Vec<u8>)>,
}

fn notes_of(group: &[Draft]) -> impl Iterator<Item = Note<'_>> {
    group.iter().flat_map(|draft| &draft.note).map(|(owner, bytes)| Note { owner, bytes })
}

/// The last segment, while it takes frames.
struct Active {
    file: NamedFile,
    name: Name,
    synced: u64,
    /// Where the zeros that were written ahead end.
    zeroed: u64,
    /// Some filesystems count no links, so there every file looks deleted.
    shows_deletion: bool,
}

impl Active {
    fn new(file: NamedFile, name: Name, synced: u64) -> Active {
        Active { shows_deletion: file.check_name().is_ok(), file, name, synced, zeroed: 0 }
    }
}

pub struct Writer {
    log: Arc<Log>,
    options: Options,
    active: Option<Active>,
    reclaimer: Arc<Mutex<Reclaimer>>,
    /// How much may be appended before the free space is looked at again.
    allowance: u64,
    /// The times of the earliest and the most recent frame of the last segment.
    times: Option<(u64, u64)>,
    buffer: Vec<u8>,
    pub notes: Notes,
    /// Whether what the last segment had at the start is known to be on the disk.
    pub has_synced_tail: bool,
}

impl Writer {
    /// Cuts off a torn tail and syncs the rest, which a killed process may have left in the cache.
    /// If that fails, or the log ends in damage, the next frame starts a new segment.
    pub fn recover(
        log: Arc<Log>,
        options: Options,
        reclaimer: Arc<Mutex<Reclaimer>>,
        tail: Option<Tail>,
    ) -> Writer {
        let last = log.index().segments.back().copied();
        let mut writer = Writer {
            notes: Notes::new(&log.data_dir),
            has_synced_tail: false,
            reclaimer,
            log,
            options,
            active: None,
            allowance: 0,
            times: tail.and_then(|tail| tail.times),
            buffer: Vec::new(),
        };
        if let Some((last, tail)) = last.zip(tail) {
            match writer.reopen(last.name, tail) {
                Ok(active) => (writer.active, writer.has_synced_tail) = (active, true),
                Err(error) => warn!(%error, "the last segment will take no more frames"),
            }
        }
        writer
    }

    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    fn reopen(&self, name: Name, tail: Tail) -> Result<Option<Active>> {
        let file = self.log.dir.open(&name.to_string(), Mode::Write)?;
        if tail.torn_bytes > 0 {
            let (offset, bytes) = (tail.bytes, tail.torn_bytes);
            warn!(segment = %name, offset, bytes, "cutting off a torn write at the end of the WAL");
        }
        if tail.bytes < tail.file_bytes {
            file.truncate(tail.bytes)?;
        }
        file.sync()?;
        self.log.dir.sync()?;
        let next = self.log.index().next;
        let missing = next - tail.next;
        if next - name.first == segment::SET_ASIDE {
            warn!(segment = %name, "the last segment could not be read at a start; it is kept whole, and capture goes on in a new one");
        } else if missing > 0 {
            warn!(segment = %name, messages = missing, "the end of the WAL is missing, though it was synced");
        }
        let active = Active::new(file, name, tail.bytes);
        Ok((missing == 0 && !tail.ends_damaged).then_some(active))
    }

    /// Appends all of `group` with one write and one sync, or none of it.
    pub fn append(&mut self, group: &[Draft]) -> Result<()> {
        let frames = group.iter().map(|draft| frame::HEADER_BYTES + draft.packed.len() as u64);
        let bytes = segment::HEADER_BYTES + frames.sum::<u64>();
        let beyond_budget = group.iter().map(|draft| draft.beyond_budget).max().unwrap_or(0);
        loop {
            let result = self.make_room(bytes, beyond_budget).and_then(|()| self.write(group));
            recycle(&mut self.buffer);
            match &result {
                Err(error @ Error::Deleted { .. }) => {
                    warn!("{error}; a new segment takes its place")
                }
                Err(error) if error.is_disk_full() && self.free_some_of_the_disk() => {}
                _ => return result,
            }
        }
    }

    /// Gives up all that is delivered, or failing that some history. Returns whether there was any.
    fn free_some_of_the_disk(&mut self) -> bool {
        let held = self.log.index().bytes();
        let freed = |writer: &Writer| writer.log.index().bytes() < held;
        // The append's own error is the one to report.
        if self.reclaim_delivered().is_ok() && !freed(self) {
            while !freed(self) && self.reclaim_one(History::GivesWay).unwrap_or(false) {}
        }
        freed(self)
    }

    fn write(&mut self, group: &[Draft]) -> Result<()> {
        let limit = self.options.segment_bytes();
        let mut active = match self.active.take() {
            Some(active) if active.synced <= limit => active,
            _ => self.start_segment()?,
        };
        notes_of(group).for_each(|note| self.notes.announce(note.owner));
        let frames = self.encode(&active, group);
        if let Err(error) = active.file.write(active.synced, &self.buffer) {
            active.zeroed = 0;
            self.active = active.file.truncate(active.synced).is_ok().then_some(active);
            return Err(error);
        }
        let latest = group.iter().map(|draft| draft.time).max().unwrap_or(0);
        self.zero_ahead(&mut active, latest);
        // A second sync could succeed with nothing written, so a failure ends this segment.
        active.file.sync().inspect_err(|_| drop(active.file.truncate(active.synced)))?;
        if active.shows_deletion {
            active.file.check_name()?;
        }

        notes_of(group).for_each(|note| self.notes.set(note));
        let earliest = group.iter().map(|draft| draft.time).min().unwrap_or(0);
        self.times =
            Some((self.times.map_or(earliest, |(before, _)| before.min(earliest)), latest));
        let mut index = self.log.index();
        for (Draft { body, count, time, owed, .. }, after) in group.iter().zip(frames) {
            let first = index.next;
            index.extend(after.location.offset - active.synced, *count, owed, *time);
            active.synced = after.location.offset;
            if let Some(body) = body.clone() {
                index.remember(Recent { first, time: *time, body, owed: owed.clone(), after });
            }
        }
        self.active = Some(active);
        Ok(())
    }

    /// Lays `group` out in the buffer. Returns where each frame ends.
    fn encode(&mut self, active: &Active, group: &[Draft]) -> Vec<Walk> {
        let index = self.log.index();
        if active.synced == 0 {
            self.buffer.extend(segment::header(index.segments.iter().nth_back(1)));
        }
        let mut next = index.next;
        drop(index);
        let location = |buffer: &[u8]| FrameLocation {
            segment: active.name,
            offset: active.synced + buffer.len() as u64,
        };
        let mut ends = Vec::new();
        for Draft { packed, count, time, .. } in group {
            let (start, messages) = (location(&self.buffer), next..next + u64::from(*count));
            next = messages.end;
            Header::put_frame(start, packed, messages, *time, active.synced, &mut self.buffer);
            ends.push(Walk { location: location(&self.buffer), next });
        }
        ends
    }

    /// A sync is quicker when the file need not grow, which is worth writing everything twice only
    /// for small commits in a hurry. Zeros go a page at a time: after one large write, Linux would
    /// cache them in one large piece, and count all of it as written at every commit.
    fn zero_ahead(&self, active: &mut Active, time: u64) {
        let end = active.synced + self.buffer.len() as u64;
        let hurried = self.times.is_some_and(|(_, last)| time.abs_diff(last) < HURRIED_NANOSECONDS);
        if end <= active.zeroed || !hurried || self.buffer.len() > PAGE.len() {
            return;
        }
        let limit = self.options.segment_bytes();
        active.zeroed = (end + ZEROS_AHEAD_BYTES.min(limit / 4)).min(limit);
        let mut offset = end;
        while offset < active.zeroed {
            let bytes = (PAGE_BYTES - offset % PAGE_BYTES).min(active.zeroed - offset);
            if active.file.write(offset, &PAGE[..bytes as usize]).is_err() {
                break;
            }
            offset += bytes;
        }
    }

    /// Lets the last segment take no more frames.
    pub fn seal(&mut self) -> Result<()> {
        self.active = Some(self.start_segment()?);
        Ok(())
    }

    /// The new file is empty, so this works on a full disk. Its header goes with its first frame.
    fn start_segment(&mut self) -> Result<Active> {
        self.active = None;
        self.notes.store();
        let mut reclaimer = lock(&self.reclaimer);
        reclaimer.finish_removal()?;
        let (dir, first) = (&self.log.dir, self.log.index().next);
        let name = reclaimer.new_name(first);
        if self.log.index().segments.is_empty() {
            dir.create()?;
        }
        let create = || dir.open(&name.to_string(), Mode::Create);
        let file = match if_found(create())? {
            Some(file) => file,
            // Somebody has deleted the directory.
            None => dir.create().and_then(|()| create())?,
        };
        dir.sync().inspect_err(|_| reclaimer.discard(name))?;
        let mut index = self.log.index();
        let empty = index.segments.back().filter(|last| last.name.first == first).copied();
        let end = index.segments.len();
        match empty {
            Some(_) => index.replace(end - 1..end, Some(Segment::new(name, 0))),
            None => index.segments.push_back(Segment::new(name, 0)),
        }
        drop(index);
        self.times = None;
        empty.into_iter().for_each(|empty| reclaimer.discard(empty.name));
        reclaimer.finish_removal()?;
        Ok(Active::new(file, name, 0))
    }

    fn has_room_for(&self, bytes: u64) -> bool {
        let index = self.log.index();
        index.bytes() + bytes <= self.options.budget(index.segments.len())
    }

    fn make_room(&mut self, bytes: u64, beyond_budget: u64) -> Result<()> {
        while !self.has_room_for(bytes) {
            // Reclaiming waits for a merge, which may itself make the room.
            if self.reclaim_one(History::GivesWay)? || self.has_room_for(bytes) {
                continue;
            }
            let index = self.log.index();
            let budget = self.options.budget(index.segments.len());
            let held = index.first()..index.next;
            let holder = index.holders(&held).min_by_key(|cursor| cursor.first_pending());
            let holder = holder.map(|cursor| cursor.name.clone());
            // Waiting would make no room for such a frame until nothing at all is owed.
            let outsize = bytes + self.options.segment_bytes() > budget;
            let holder = holder.filter(|_| !outsize || index.bytes() > self.options.max_disk / 2);
            let is_last = index.segments.len() == 1;
            let may_overdraw = index.bytes() + bytes <= budget.saturating_add(beyond_budget);
            drop(index);
            match (holder, self.options.on_full) {
                (None, _) => {
                    warn!(bytes, "one frame is too large for `max_disk`; it is kept all the same");
                    break;
                }
                (Some(_), OnFull::Block) if may_overdraw => break,
                (Some(holder), OnFull::Block) => return Err(Error::Full { holder }),
                (Some(_), OnFull::DropOldest) if is_last => self.seal()?,
                (Some(_), OnFull::DropOldest) => lock(&self.reclaimer).remove_oldest()?,
            }
        }
        if bytes > self.allowance {
            let spare = self.options.spare(self.log.dir.free_bytes());
            self.allowance = spare.min(bytes + self.options.reserve());
        }
        let Some(allowance) = self.allowance.checked_sub(bytes) else {
            let full = io::Error::new(io::ErrorKind::StorageFull, "the disk is all but full");
            return Err(full).cannot("append to", self.log.dir.path());
        };
        self.allowance = allowance;
        Ok(())
    }

    /// Returns whether it got anywhere.
    fn reclaim_one(&mut self, history: History) -> Result<bool> {
        let reclaimed = lock(&self.reclaimer).reclaim_one(history)?;
        match reclaimed {
            Reclaimed::Some => {}
            Reclaimed::Nothing => return Ok(false),
            Reclaimed::NeedsNewSegment => self.seal()?,
        }
        Ok(true)
    }

    pub fn reclaim_delivered(&mut self) -> Result<()> {
        while self.reclaim_one(History::Stays)? {}
        Ok(())
    }

    pub fn expire(&mut self, now: SystemTime, keep_from: u64) -> Result<()> {
        let Some(age) = self.options.retain_for else { return Ok(()) };
        let cutoff = now.checked_sub(age).map(nanoseconds);

        // Under a trickle of messages the last segment would stay young for months.
        let index = self.log.index();
        let first = index.segments.back().map_or(index.next, |last| last.name.first);
        let begun = first < keep_from && index.holders(&(0..first + 1)).next().is_none();
        drop(index);
        if begun && self.times.is_some_and(|(earliest, _)| Some(earliest) <= cutoff) {
            self.seal()?;
        }
        lock(&self.reclaimer).expire(now, age, keep_from)
    }
}
