//! Quarantine: the events that a sink could not deliver, with their messages and the reasons.
//!
//! Each sink has a [`Shelf`] under `quarantine/`, and all share one budget. Every change is durable
//! before the sink's cursor passes the message.

mod outcome;
mod record;
mod shelf;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use outcome::{Outcome, Retry};
pub use record::{Fault, Record};
pub use shelf::Totals;
use shelf::{BLOCK, Shelf};
use thadam_wal::{Dir, Error, Result};

use crate::config::{Budget, QuarantineOnFull as OnFull};

/// An edit reads and rewrites a whole file, so files stay small.
const FILE_BYTES: u64 = 256 << 10;

pub struct Quarantine {
    dir: Dir,
    budget: Budget,
    /// Held for one file's worth of work at a time, so a long purge holds up no sink.
    state: Mutex<Shelves>,
}

struct Shelves {
    by_sink: BTreeMap<String, Shelf>,
    /// Serials rise across all shelves, so the lowest is the oldest file.
    next_serial: u64,
    dropped: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum AddError {
    #[error(
        "quarantine is full, which holds this sink: retry or purge its entries with \
         `thadam quarantine`, or raise quarantine.max_disk"
    )]
    Full,
    #[error("cannot write to quarantine: {0}")]
    Disk(#[from] thadam_wal::Error),
}

/// What to do with records that the budget has no room for under `block`.
#[derive(Clone, Copy, PartialEq)]
pub enum NoRoom {
    Refuse,
    /// For records that no cursor will bring back.
    Overdraw,
}

impl Shelves {
    fn bytes(&self) -> u64 {
        self.by_sink.values().map(|shelf| shelf.totals().bytes).sum()
    }

    fn drop_oldest(&mut self) -> Result<()> {
        let firsts = self.by_sink.iter_mut().filter_map(|(sink, shelf)| {
            let serial = shelf.serials().next()?;
            Some((serial, sink, shelf))
        });
        if let Some((serial, sink, shelf)) = firsts.min_by_key(|(serial, ..)| *serial) {
            let entries = match shelf.remove(serial) {
                Err(refusal @ Error::UnknownVersion { .. }) => {
                    tracing::warn!("{refusal}; it is left as it is");
                    return Ok(());
                }
                removed => removed?,
            };
            self.dropped += entries;
            tracing::warn!(
                entries,
                of_sink = sink,
                "quarantine is full: dropped its oldest entries"
            );
        }
        Ok(())
    }
}

impl Quarantine {
    /// Changes nothing on the disk.
    pub fn open(data_dir: &Dir, budget: Budget) -> Result<Self> {
        let dir = data_dir.join("quarantine");
        let mut by_sink = BTreeMap::new();
        for (sink, _) in dir.list()? {
            match Shelf::open(dir.join(&sink)) {
                Ok(shelf) => drop(by_sink.insert(sink, shelf)),
                Err(error) => tracing::warn!("part of quarantine is passed over: {error}"),
            }
        }
        let newest = by_sink.values().filter_map(|shelf| shelf.serials().next_back()).max();
        let next_serial = newest.map_or(0, |serial| serial.saturating_add(1));
        Ok(Self { dir, budget, state: Mutex::new(Shelves { by_sink, next_serial, dropped: 0 }) })
    }

    /// Every sink that has a shelf, configured or not.
    pub fn sinks(&self) -> Vec<String> {
        self.lock().by_sink.keys().cloned().collect()
    }

    pub fn totals(&self, sink: &str) -> Totals {
        self.on_shelf(sink, |shelf| shelf.totals())
    }

    pub fn bytes(&self) -> u64 {
        self.lock().bytes()
    }

    pub fn is_overdrawn(&self) -> bool {
        self.budget.on_full != OnFull::DropOldest && self.bytes() > self.budget.max_disk
    }

    /// Entries that `drop_oldest` has removed since the start.
    pub fn dropped(&self) -> u64 {
        self.lock().dropped
    }

    pub fn serials(&self, sink: &str) -> Vec<u64> {
        self.on_shelf(sink, |shelf| shelf.serials().collect())
    }

    pub fn overlapping(&self, sink: &str, sequences: &RangeInclusive<u64>) -> Vec<u64> {
        self.on_shelf(sink, |shelf| shelf.overlapping(sequences))
    }

    pub fn read(&self, sink: &str, serial: u64) -> Option<Vec<Record>> {
        self.on_shelf(sink, |shelf| shelf.read(serial))
    }

    pub fn next_to_retry(&self, sink: &str) -> Option<(u64, Vec<Record>)> {
        self.on_shelf(sink, Shelf::next_to_retry)
    }

    /// Moves `records` into quarantine, as far as the budget allows.
    pub fn add(
        &self,
        sink: &str,
        records: &mut VecDeque<Record>,
        no_room: NoRoom,
    ) -> Result<(), AddError> {
        while !records.is_empty() {
            let added = self.add_file(sink, records, no_room)?;
            records.drain(..added);
        }
        Ok(())
    }

    /// Changes each record of a file, in one durable step. `change` returns how many entries it
    /// touched, and so does this. A record that is left with no fault is deleted.
    pub fn edit(
        &self,
        sink: &str,
        serial: u64,
        change: impl FnMut(&mut Record) -> u64,
    ) -> Result<u64> {
        let mut state = self.lock();
        let Some(shelf) = state.by_sink.get_mut(sink) else { return Ok(0) };
        let Some(mut records) = shelf.read(serial) else { return Ok(0) };
        let touched = records.iter_mut().map(change).sum();
        if touched > 0 {
            records.retain(|record| !record.faults.is_empty());
            shelf.write(serial, &Vec::from_iter(&records))?;
        }
        Ok(touched)
    }

    /// Deletes a file, readable or not, and needs no free space. Returns how many entries it held.
    pub fn remove(&self, sink: &str, serial: u64) -> Result<u64> {
        self.lock().by_sink.get_mut(sink).map_or(Ok(0), |shelf| shelf.remove(serial))
    }

    /// Stores the first few records, and returns how many.
    fn add_file(
        &self,
        sink: &str,
        records: &VecDeque<Record>,
        no_room: NoRoom,
    ) -> Result<usize, AddError> {
        let Budget { max_disk, on_full } = self.budget;
        let file_bytes = (max_disk / 16).clamp(BLOCK, FILE_BYTES);
        let mut weight = 0;
        let fitting = records.iter().take_while(|record| {
            let fits = weight == 0 || weight + record.weight() <= file_bytes;
            weight += if fits { record.weight() } else { 0 };
            fits
        });
        let new: Vec<&Record> = fitting.collect();

        // An empty quarantine takes any one message, or that message would hold its sink for ever.
        let mut state = self.lock();
        while state.bytes() > 0 && state.bytes() + weight.next_multiple_of(BLOCK) > max_disk {
            match on_full {
                OnFull::Block | OnFull::KeepGoing if no_room == NoRoom::Overdraw => break,
                OnFull::Block | OnFull::KeepGoing => return Err(AddError::Full),
                OnFull::DropOldest => state.drop_oldest()?,
            }
        }

        let fresh_serial = state.next_serial;
        state.next_serial = fresh_serial.saturating_add(1);
        let shelf = match state.by_sink.entry(sink.to_owned()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Shelf::open(self.dir.join(sink))?),
        };
        let (serial, held) = shelf
            .open_end()
            .and_then(|serial| Some((serial, shelf.read(serial)?)))
            .filter(|(_, held)| held.iter().map(Record::weight).sum::<u64>() + weight <= file_bytes)
            .unwrap_or((fresh_serial, Vec::new()));
        let added = new.len();
        shelf.write(serial, &Vec::from_iter(held.iter().chain(new)))?;

        if on_full != OnFull::DropOldest && state.bytes() > max_disk / 2 {
            tracing::warn!(
                "quarantine is over half full, and holds a sink once it is full: \
                 retry or purge its entries with `thadam quarantine`"
            );
        }
        Ok(added)
    }

    fn on_shelf<T: Default>(&self, sink: &str, work: impl FnOnce(&mut Shelf) -> T) -> T {
        self.lock().by_sink.get_mut(sink).map(work).unwrap_or_default()
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
