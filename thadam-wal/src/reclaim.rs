//! Making room: which segments go or shrink, and what that costs each cursor.
//!
//! Oldest first, a segment is removed if it holds nothing that is owed, or replaced by a copy of
//! what is owed if that halves it. Only `drop_oldest` takes what is owed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tracing::warn;

use crate::claims::Claimed;
use crate::compaction::{Compaction, History};
use crate::cursor_file::LeftOut;
use crate::error::Result;
use crate::format::nanoseconds;
use crate::index::Index;
use crate::log::{Log, believable};
use crate::numbers::{Numbers, count, numbers, take};
use crate::segment::{self, MAX_NUMBER, Name, Segment};

/// A cursor whose file cannot be written must not stop capture for good.
const SYNC_ATTEMPTS: usize = 8;

/// What a finding that a segment cannot shrink rests on. It holds until one of these changes.
#[derive(Clone, Copy, PartialEq)]
struct Basis {
    holders: usize,
    end: u64,
    rewinds: u64,
}

/// What a copy must achieve to be worth writing.
#[derive(Clone, Copy)]
enum Goal {
    /// It frees half of the last segment that it replaces.
    Halve,
    /// It makes one file of two.
    Join,
}

pub enum Reclaimed {
    /// A segment has gone or shrunk, or one more is known not to allow that.
    Some,
    Nothing,
    /// Only the last segment might go, once there is another.
    NeedsNewSegment,
}

pub struct Reclaimer {
    log: Arc<Log>,
    /// A copy takes in the segment before it if that is smaller than this, to keep files few.
    small_bytes: u64,
    next_id: u64,
    /// Segments that are not in the index, and whose files have yet to be removed.
    unwanted: Vec<Name>,
    cannot_shrink: HashMap<(u64, History), Basis>,
    /// The ids of those among them that could not be read.
    unreadable: HashSet<u64>,
    /// The earliest time in each segment that is stamped wholly in the future, by its id.
    in_future: HashMap<u64, u64>,
}

impl Reclaimer {
    pub fn new(log: Arc<Log>, segment_bytes: u64) -> Reclaimer {
        let ids = log.index().segments.iter().map(|segment| segment.name.id).max();
        let next_id = ids.filter(|&id| id > 0).unwrap_or_else(|| fastrand::u64(..MAX_NUMBER / 2));
        Reclaimer {
            log,
            small_bytes: segment_bytes / 8,
            next_id: next_id + 1,
            unwanted: Vec::new(),
            cannot_shrink: HashMap::new(),
            unreadable: HashSet::new(),
            in_future: HashMap::new(),
        }
    }

    pub fn new_name(&mut self, first: u64) -> Name {
        self.next_id += 1;
        Name { first, id: self.next_id - 1 }
    }

    /// The file goes at the next [`finish_removal`](Self::finish_removal).
    pub fn discard(&mut self, name: Name) {
        self.cannot_shrink.retain(|(id, _), _| *id != name.id);
        self.unreadable.remove(&name.id);
        self.in_future.remove(&name.id);
        self.unwanted.push(name);
    }

    /// Comes before any other change to the directory, so that the log never has a hole.
    pub fn finish_removal(&mut self) -> Result<()> {
        while let Some(name) = self.unwanted.first() {
            self.log.dir.remove(&name.to_string())?;
            self.unwanted.remove(0);
        }
        Ok(())
    }

    /// Removes or shrinks the oldest segment that allows it.
    pub fn reclaim_one(&mut self, history: History) -> Result<Reclaimed> {
        let reclaimed = self.reclaim_oldest(history)?;
        if let Reclaimed::Nothing = reclaimed {
            // A read that failed is no finding. It is repeated only when nothing else is left.
            let unreadable = std::mem::take(&mut self.unreadable);
            self.cannot_shrink.retain(|(id, _), _| !unreadable.contains(id));
        }
        Ok(reclaimed)
    }

    fn reclaim_oldest(&mut self, history: History) -> Result<Reclaimed> {
        self.finish_removal()?;
        for slot in 0.. {
            let index = self.log.index();
            let Some((segment, messages)) = index.segment(slot) else { break };
            let holders = index.holders(&messages).count();
            let basis = Basis { holders, end: messages.end, rewinds: index.rewinds };
            let key = (segment.name.id, history);
            if self.cannot_shrink.get(&key) == Some(&basis)
                || is_wholly_owed(&index, &messages, history)
            {
                continue;
            }
            if slot + 1 == index.segments.len() {
                let worth_it =
                    !messages.is_empty() && (slot == 0 || segment.bytes > self.small_bytes);
                return Ok(if worth_it { Reclaimed::NeedsNewSegment } else { Reclaimed::Nothing });
            }
            let before = slot.checked_sub(1).and_then(|slot| index.segment(slot));
            let joins =
                before.is_some_and(|(it, held)| it.bytes < self.small_bytes && !held.is_empty());
            drop(index);
            if messages.is_empty() {
                self.replace(slot..slot + 1, None, &[], basis.rewinds)?;
                return Ok(Reclaimed::Some);
            }
            if joins && self.shrink(slot - 1..slot + 1, history, Goal::Halve)? {
                return Ok(Reclaimed::Some);
            }
            if !self.shrink(slot..slot + 1, history, Goal::Halve)? {
                self.cannot_shrink.insert(key, basis);
            } else if joins {
                self.shrink(slot - 1..slot + 1, History::Stays, Goal::Join)?;
            }
            // That took a while, and meanwhile an older segment may have been delivered.
            return Ok(Reclaimed::Some);
        }
        Ok(Reclaimed::Nothing)
    }

    /// Replaces the segments at `slots` by what they still owe, if that meets the `goal`.
    fn shrink(&mut self, slots: Range<usize>, history: History, goal: Goal) -> Result<bool> {
        let log = Arc::clone(&self.log);
        let index = log.index();
        let run: Vec<_> = slots.clone().filter_map(|slot| index.segment(slot)).collect();
        let header = segment::header(slots.start.checked_sub(1).map(|slot| &index.segments[slot]));
        let (cursors, rewinds) = (index.cursors.clone(), index.rewinds);
        drop(index);
        let (Some((first, _)), Some((last, _))) = (run.first(), run.last()) else {
            return Ok(false);
        };
        let bytes: u64 = run.iter().map(|(segment, _)| segment.bytes).sum();
        let most_bytes = match goal {
            Goal::Halve => bytes - last.bytes.div_ceil(2),
            Goal::Join => bytes,
        };
        let end = run.last().map_or(0, |(_, messages)| messages.end);

        let name = self.new_name(first.name.first);
        let mut copy = Compaction::new(&log, &cursors, history, name, header);
        for (segment, messages) in run {
            if copy.add(segment, messages, most_bytes)?.is_break() {
                self.unreadable.extend(copy.met_unreadable.then_some(segment.name.id));
                return Ok(false);
            }
        }
        let mut new = None;
        if copy.holds_messages || slots.start > 0 {
            let size = copy.bytes.len() as u64;
            // A crash can leave the second of two segments in force beside their copy, and then
            // nothing would tell what was skipped.
            let may_miscount = slots.len() > 1 && copy.lost.iter().any(|it| !it.history.is_empty());
            if !copy.is_whole() || size > most_bytes || size >= bytes || may_miscount {
                return Ok(false);
            }
            self.prepare_cursors(name, end, &copy.lost);
            if let Err(error) = log.dir.replace(&name.to_string(), &copy.bytes) {
                self.abandon(name);
                return Err(error);
            }
            new = Some(Segment { latest: Some(copy.latest), ..Segment::new(name, size) });
        }
        self.replace(slots, new, &copy.lost, rewinds)?;
        Ok(true)
    }

    /// Makes durable what the cursors' counts need if a crash follows the writing of `copy`: what
    /// they have passed before `end`, and how much of their history it leaves out.
    fn prepare_cursors(&self, copy: Name, end: u64, lost: &[Claimed]) {
        for (slot, lost) in lost.iter().enumerate() {
            let mut index = self.log.index();
            let cursor = &mut index.cursors[slot];
            let messages = count(&(&lost.history & cursor.pending()));
            cursor.left_out = LeftOut { segment: copy.id, messages };
            drop(index);
            if messages > 0 || self.log.with_file(slot, |it| it.synced_position()) < end {
                self.sync_cursor(slot);
            }
        }
    }

    fn abandon(&mut self, copy: Name) {
        self.log.index().cursors.iter_mut().for_each(|it| it.left_out = LeftOut::default());
        self.discard(copy);
    }

    fn sync_cursor(&self, slot: usize) {
        let sync = || self.log.save_durably(slot);
        let _ = (0..SYNC_ATTEMPTS).any(|_| sync().is_ok());
    }

    /// Removes the oldest segment, which is not the last, whoever is owed it.
    pub fn remove_oldest(&mut self) -> Result<()> {
        self.finish_removal()?;
        let index = self.log.index();
        let Some((segment, messages)) = index.segment(0) else { return Ok(()) };
        let (cursors, rewinds) = (index.cursors.clone(), index.rewinds);
        drop(index);
        let mut lost = Vec::new();
        for cursor in &cursors {
            let pending = cursor.of_interest(&messages);
            let claimed = if cursor.claims_all() && cursor.terms.history_end <= messages.start {
                Claimed::owing(messages.clone())
            } else {
                self.log.claimed_in(&cursor.name, segment, messages.end, &pending)?
            };
            lost.push(match cursor.retired {
                true => Claimed { history: claimed.all(), ..Claimed::default() },
                false => claimed,
            });
        }
        self.replace(0..1, None, &lost, rewinds)
    }

    /// Puts `new` in the place of the segments at `slots`, and counts what each cursor has `lost`.
    /// Does neither if there was a rewind since that was found out.
    fn replace(
        &mut self,
        slots: Range<usize>,
        new: Option<Segment>,
        lost: &[Claimed],
        rewinds: u64,
    ) -> Result<()> {
        let log = Arc::clone(&self.log);
        let mut index = log.index();
        if index.rewinds != rewinds {
            drop(index);
            new.into_iter().for_each(|segment| self.abandon(segment.name));
            return self.finish_removal();
        }
        let old: Vec<Segment> = index.segments.range(slots.clone()).copied().collect();
        let replaced: Numbers =
            index.all().take(slots.end).skip(slots.start).flat_map(|it| numbers(it.1)).collect();
        index.replace(slots, new);
        let (first, latest) = (index.first(), old.last().and_then(|segment| segment.latest));
        let mut costs = Vec::new();
        for (slot, cursor) in index.cursors.iter_mut().enumerate() {
            let cost = lost.get(slot).map_or((0, 0), |lost| cursor.lose(lost));
            let mut passed = replaced.clone();
            take(&mut passed, cursor.pending());
            cursor.compacted.extend(passed);
            cursor.start_at(first, latest);
            let noted = std::mem::take(&mut cursor.left_out).messages;
            costs.push((cursor.name.clone(), cursor.retired, noted, cost));
        }
        drop(index);

        for (slot, (sink, retired, noted, (dropped, skipped))) in costs.into_iter().enumerate() {
            // A cursor that was left behind the log's start would tell of a deleted segment.
            let behind = !retired && log.with_file(slot, |it| it.synced_position()) < first;
            if behind || noted + dropped + skipped > 0 {
                self.sync_cursor(slot);
            }
            if dropped > 0 {
                let messages = dropped;
                warn!(
                    sink,
                    messages, "the WAL is full, so `drop_oldest` dropped undelivered messages"
                );
            }
            if skipped > 0 && !retired {
                let messages = skipped;
                warn!(
                    sink,
                    messages, "the WAL is full, so history that was not yet sent is skipped"
                );
            }
        }
        old.into_iter().for_each(|segment| self.discard(segment.name));
        self.finish_removal()
    }

    /// Removes the delivered segments that are older than `age`, short of the message `keep_from`.
    pub fn expire(&mut self, now: SystemTime, age: Duration, keep_from: u64) -> Result<()> {
        let Some(cutoff) = now.checked_sub(age).map(nanoseconds) else { return Ok(()) };
        // A segment from the future goes with the next one whose time can be believed.
        let mut slot = 0;
        loop {
            let index = self.log.index();
            let Some((segment, messages)) = index.segment(slot) else { return Ok(()) };
            let held = index.holders(&messages).next().is_some() || messages.end > keep_from;
            if slot + 1 == index.segments.len() || held {
                return Ok(());
            }
            drop(index);
            match self.latest_time(slot, segment, messages.end, believable(now))? {
                None => slot += 1,
                Some(latest) if latest > cutoff => return Ok(()),
                Some(_) => {
                    self.remove_oldest()?;
                    slot = slot.saturating_sub(1);
                }
            }
        }
    }

    /// The latest time in a segment that is `believable` or earlier, unless all are later.
    fn latest_time(
        &mut self,
        slot: usize,
        segment: Segment,
        end: u64,
        believable: u64,
    ) -> Result<Option<u64>> {
        if let Some(latest) = segment.latest.filter(|&latest| latest <= believable) {
            return Ok(Some(latest));
        }
        if self.in_future.get(&segment.name.id).is_some_and(|&earliest| earliest > believable) {
            return Ok(None);
        }
        let mut times = Vec::new();
        self.log.find(segment, end, |frame| {
            times.push(frame.time);
            false
        })?;
        let earliest = times.iter().copied().min().unwrap_or(0);
        if earliest > believable {
            self.in_future.insert(segment.name.id, earliest);
            return Ok(None);
        }
        let latest = times.into_iter().filter(|&time| time <= believable).max().unwrap_or(0);
        self.log.index().segments[slot].latest = Some(latest);
        Ok(Some(latest))
    }
}

/// Whether some cursor is known to hold on to all that it has yet to pass of these messages.
fn is_wholly_owed(index: &Index, messages: &Range<u64>, history: History) -> bool {
    index.holders(messages).any(|cursor| {
        let no_history = cursor.terms.history_end <= messages.start.max(cursor.first_pending());
        cursor.claims_all() && (no_history || history == History::Stays)
    })
}
