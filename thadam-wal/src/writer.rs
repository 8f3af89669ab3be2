//! Everything that changes segments: appending, starting the next, and reclaiming the oldest.

use std::io;
use std::sync::Arc;

use tracing::warn;

use crate::dir::NamedFile;
use crate::disk::Mode;
use crate::error::Context;
use crate::format::recycle;
use crate::frame::{self, Header, Place};
use crate::index::Recent;
use crate::log::Log;
use crate::recovery::Tail;
use crate::segment::{self, MAX_NUMBER, Name, Segment};
use crate::walk::Walk;
use crate::{Error, OnFull, Options, Result};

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
}

/// The last segment, while it takes frames.
struct Active {
    file: NamedFile,
    name: Name,
    synced: u64,
    /// Where the zeros that were written ahead end.
    zeroed: u64,
}

pub struct Writer {
    log: Arc<Log>,
    options: Options,
    active: Option<Active>,
    next_id: u64,
    /// How much may be appended before the free space is looked at again.
    allowance: u64,
    /// A segment that is not in the index, and whose file has yet to be removed.
    unwanted: Option<Name>,
    /// The times of the first and the most recent frame of the last segment.
    times: Option<(u64, u64)>,
    buffer: Vec<u8>,
}

impl Writer {
    /// Cuts off a torn tail and syncs the rest, which a killed process may have left in the cache.
    /// If that fails, or the log ends in damage, the next frame starts a new segment.
    pub fn recover(log: Arc<Log>, options: Options, tail: Option<Tail>) -> Writer {
        let last = log.index().segments.back().copied();
        let next_id = last.map_or_else(|| fastrand::u64(..MAX_NUMBER / 2), |it| it.name.id + 1);
        let times = tail.and_then(|tail| tail.times);
        let mut writer = Writer {
            log,
            options,
            active: None,
            next_id,
            allowance: 0,
            unwanted: None,
            times,
            buffer: Vec::new(),
        };
        if let Some((last, tail)) = last.zip(tail) {
            match writer.reopen(last.name, tail) {
                Ok(active) => writer.active = active,
                Err(error) => warn!(%error, "the last segment will take no more frames"),
            }
        }
        writer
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
        let missing = self.log.index().next - tail.next;
        if missing > 0 {
            warn!(segment = %name, messages = missing, "the end of the WAL is missing, though it was synced");
        }
        let active = Active { file, name, synced: tail.bytes, zeroed: 0 };
        Ok((missing == 0 && !tail.ends_damaged).then_some(active))
    }

    /// Appends all of `group` with one write and one sync, or none of it.
    pub fn append(&mut self, group: &[Draft]) -> Result<()> {
        let frames = group.iter().map(|draft| frame::HEADER_BYTES + draft.packed.len() as u64);
        let bytes = segment::HEADER_BYTES + frames.sum::<u64>();
        loop {
            let result = self.make_room(bytes).and_then(|()| self.write(group));
            recycle(&mut self.buffer);
            let Err(error @ Error::Io { .. }) = &result else { return result };
            let held = self.log.index().bytes();
            let freed = self.reclaim_delivered().is_ok() && self.log.index().bytes() < held;
            if !(freed && error.is_disk_full()) {
                return result;
            }
        }
    }

    fn write(&mut self, group: &[Draft]) -> Result<()> {
        let limit = self.options.segment_bytes();
        let mut active = match self.active.take() {
            Some(active) if active.synced <= limit => active,
            _ => self.start_segment()?,
        };
        let (next, recent) = self.encode(&active, group);
        if let Err(error) = active.file.write(active.synced, &self.buffer) {
            active.zeroed = 0;
            self.active = active.file.truncate(active.synced).is_ok().then_some(active);
            return Err(error);
        }
        let latest = group.iter().map(|draft| draft.time).max().unwrap_or(0);
        self.zero_ahead(&mut active, latest);
        // A second sync could succeed with nothing written, so a failure ends this segment.
        active.file.sync().inspect_err(|_| drop(active.file.truncate(active.synced)))?;

        active.synced += self.buffer.len() as u64;
        self.active = Some(active);
        self.times = Some((self.times.map_or(latest, |(first, _)| first), latest));
        let mut index = self.log.index();
        index.extend(self.buffer.len() as u64, next, latest);
        recent.into_iter().for_each(|frame| index.remember(frame));
        Ok(())
    }

    /// Lays `group` out in the buffer. Returns the number after it, and the frames to remember.
    fn encode(&mut self, active: &Active, group: &[Draft]) -> (u64, Vec<Recent>) {
        let index = self.log.index();
        if active.synced == 0 {
            self.buffer.extend(segment::header(index.segments.iter().nth_back(1)));
        }
        let mut first = index.next;
        drop(index);
        let place = |buffer: &[u8]| Place {
            segment: active.name,
            offset: active.synced + buffer.len() as u64,
        };
        let mut recent = Vec::new();
        for Draft { packed, body, count, time } in group {
            let start = place(&self.buffer);
            let header = Header {
                body_checksum: start.checksum(packed),
                body_bytes: packed.len() as u32,
                count: *count,
                synced: active.synced as u32,
                first,
                time: *time,
            };
            header.encode(start, &mut self.buffer);
            self.buffer.extend_from_slice(packed);
            let after = Walk { place: place(&self.buffer), next: header.messages().end };
            recent.extend(body.clone().map(|body| Recent { first, time: *time, body, after }));
            first = after.next;
        }
        (first, recent)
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

    /// The new file is empty, so this works on a full disk. Its header goes with its first frame.
    fn start_segment(&mut self) -> Result<Active> {
        self.active = None;
        self.finish_removal()?;
        let name = Name { first: self.log.index().next, id: self.next_id };
        self.next_id += 1;
        if self.log.index().segments.is_empty() {
            self.log.dir.create()?;
        }
        let file = self.log.dir.open(&name.to_string(), Mode::Create)?;
        self.log.dir.sync().inspect_err(|_| self.unwanted = Some(name))?;
        let mut index = self.log.index();
        let empty = index.segments.back().filter(|last| last.name.first == name.first).copied();
        index.segments.push_back(Segment { name, bytes: 0, latest: None, header_damaged: false });
        let slot = index.segments.len().saturating_sub(2);
        drop(index);
        self.times = None;
        if let Some(empty) = empty {
            self.log.index().take(slot);
            self.unwanted = Some(empty.name);
            self.finish_removal()?;
        }
        Ok(Active { file, name, synced: 0, zeroed: 0 })
    }

    fn make_room(&mut self, bytes: u64) -> Result<()> {
        while self.log.index().bytes() + bytes > self.options.budget() {
            if !self.reclaim_oldest(self.options.on_full)? {
                warn!(bytes, "one frame is larger than `max_disk`; it is kept all the same");
                break;
            }
        }
        if bytes > self.allowance {
            let (free, reserve) = (self.log.dir.free_bytes(), self.options.reserve());
            let spare = free.map_or(u64::MAX, |free| free.saturating_sub(reserve));
            self.allowance = spare.min(bytes + reserve);
        }
        let Some(allowance) = self.allowance.checked_sub(bytes) else {
            let full = io::Error::new(io::ErrorKind::StorageFull, "the disk is all but full");
            return Err(full).cannot("append to", self.log.dir.path());
        };
        self.allowance = allowance;
        Ok(())
    }

    pub fn reclaim_delivered(&mut self) -> Result<()> {
        loop {
            match self.reclaim_oldest(OnFull::Block) {
                Ok(true) => {}
                Ok(false) | Err(Error::Full { .. }) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    pub fn expire(&mut self, now: u64) -> Result<()> {
        let Some(retain_for) = self.options.retain_for else { return Ok(()) };
        let age = u64::try_from(retain_for.as_nanos()).unwrap_or(u64::MAX);
        let expired = |time: u64| time.saturating_add(age) <= now;

        // Under a trickle of messages the last segment would stay young for months.
        let index = self.log.index();
        let begun =
            index.segments.back().is_some_and(|it| index.holder(it.name.first + 1).is_none());
        drop(index);
        if begun && self.times.is_some_and(|(first, _)| expired(first)) {
            self.active = Some(self.start_segment()?);
        }
        loop {
            let index = self.log.index();
            let Some((oldest, messages)) = index.segment(0) else { return Ok(()) };
            if index.segments.len() == 1 || index.holder(messages.end).is_some() {
                return Ok(());
            }
            drop(index);
            let young = match oldest.latest {
                Some(latest) => Some(latest).filter(|&time| !expired(time)),
                None => {
                    self.log.find(oldest, messages.end, |it| !expired(it.time))?.map(|it| it.time)
                }
            };
            if young.is_some() {
                return Ok(());
            }
            match self.reclaim_oldest(OnFull::Block) {
                Err(Error::Full { .. }) => return Ok(()),
                result => result?,
            };
        }
    }

    /// Removes the oldest segment. Returns false if the log holds nothing.
    fn reclaim_oldest(&mut self, on_full: OnFull) -> Result<bool> {
        self.finish_removal()?;
        let mut index = self.log.index();
        let Some((oldest, messages)) = index.segment(0) else { return Ok(false) };
        let is_last = index.segments.len() == 1;
        if is_last && oldest.bytes == 0 {
            return Ok(false);
        }
        if let (Some(holder), OnFull::Block) = (index.holder(messages.end), on_full) {
            return Err(Error::Full { holder: holder.name.clone() });
        }
        if is_last {
            drop(index);
            self.active = Some(self.start_segment()?);
            return Ok(true);
        }
        let mut drops = Vec::new();
        for cursor in index.cursors.iter_mut().filter(|it| it.delivered < messages.end) {
            drops.push((cursor.drop_before(messages.end), cursor.name.clone()));
        }
        index.take(0);
        drop(index);
        for (messages, sink) in drops.into_iter().filter(|(count, _)| *count > 0) {
            warn!(sink, messages, "the WAL is full, so `drop_oldest` dropped undelivered messages");
        }
        self.unwanted = Some(oldest.name);
        self.finish_removal().map(|()| true)
    }

    /// Comes before any other change to the directory, so that the log never has a hole.
    fn finish_removal(&mut self) -> Result<()> {
        if let Some(name) = self.unwanted {
            self.log.dir.remove(&name.to_string())?;
            self.unwanted = None;
        }
        Ok(())
    }
}
