//! One sink's files in quarantine.
//!
//! A file never changes. An edit stores its next generation and then removes the old one, so a
//! crash leaves either or both, and the newer counts. A file's name sums up what it holds, so
//! opening a full quarantine reads no file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use thadam_wal::{Dir, Magic, Result};

use super::record::{self, Record};

const MAGIC: Magic = Magic::new(*b"THDQUA", 2);

/// A small file still takes a block of the disk.
pub const BLOCK: u64 = 4096;

#[derive(Clone, Copy, Debug)]
struct File {
    serial: u64,
    generation: u64,
    lowest_sequence: u64,
    highest_sequence: u64,
    entries: u64,
    retrying: u64,
    bytes: u64,
}

impl File {
    fn name(&self) -> String {
        let Self {
            serial, generation, lowest_sequence, highest_sequence, entries, retrying, ..
        } = self;
        format!(
            "{serial:012}-{generation}-{lowest_sequence}-{highest_sequence}-{entries}-{retrying}.rej"
        )
    }

    fn parse(name: &str, bytes: u64) -> Option<Self> {
        let mut numbers = name.strip_suffix(".rej")?.split('-').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        let file = Self {
            serial: next()?,
            generation: next()?,
            lowest_sequence: next()?,
            highest_sequence: next()?,
            entries: next()?,
            retrying: next()?,
            bytes: bytes.next_multiple_of(BLOCK),
        };
        (file.name() == name).then_some(file)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub entries: u64,
    pub retrying: u64,
    pub bytes: u64,
}

pub struct Shelf {
    dir: Dir,
    files: BTreeMap<u64, File>,
    /// Older generations, which must be gone before their successors are.
    superseded: Vec<File>,
    /// Whether the names that were found are known to be durable, which a kill leaves in doubt.
    synced: bool,
    to_retry: BTreeSet<u64>,
    highest_sequence: Option<u64>,
    totals: Totals,
}

impl Shelf {
    /// Changes nothing on the disk.
    pub fn open(dir: Dir) -> Result<Self> {
        let mut found: Vec<File> =
            dir.list()?.iter().filter_map(|(name, bytes)| File::parse(name, *bytes)).collect();
        found.sort_by_key(|file| file.generation);
        let mut shelf = Self {
            dir,
            files: BTreeMap::new(),
            superseded: Vec::new(),
            synced: found.is_empty(),
            to_retry: BTreeSet::new(),
            highest_sequence: None,
            totals: Totals::default(),
        };
        found.into_iter().for_each(|file| shelf.index(file));
        Ok(shelf)
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// Oldest first.
    pub fn serials(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.files.keys().copied()
    }

    /// The files that may hold a message with one of these sequence numbers.
    pub fn overlapping(&self, sequences: &RangeInclusive<u64>) -> Vec<u64> {
        if Some(*sequences.start()) > self.highest_sequence {
            return Vec::new();
        }
        let overlaps = |file: &&File| {
            file.lowest_sequence <= *sequences.end() && *sequences.start() <= file.highest_sequence
        };
        self.files.values().filter(overlaps).map(|file| file.serial).collect()
    }

    /// The oldest file with entries to retry that can be read, and its records.
    pub fn next_to_retry(&mut self) -> Option<(u64, Vec<Record>)> {
        while let Some(&serial) = self.to_retry.first() {
            match self.read(serial) {
                Some(records) => return Some((serial, records)),
                None => self.forget_marks(serial),
            }
        }
        None
    }

    /// The newest file, if it is so small that more records should join it.
    pub fn open_end(&self) -> Option<u64> {
        let (_, file) = self.files.last_key_value()?;
        (file.bytes <= 2 * BLOCK && file.entries < 256).then_some(file.serial)
    }

    /// `None` for a file that is gone, or that cannot be read, which is logged and left as it is.
    pub fn read(&mut self, serial: u64) -> Option<Vec<Record>> {
        let file = *self.files.get(&serial)?;
        let problem = match self.dir.load(&file.name(), MAGIC) {
            Ok(None) => {
                // Its removal may be what failed to sync, so the next change repeats that.
                self.unindex(serial);
                self.superseded.insert(0, file);
                return None;
            }
            Ok(Some(bytes)) => match record::decode(&bytes) {
                Some(records) => return Some(records),
                None => format!(
                    "{} is not a quarantine file",
                    self.dir.path().join(file.name()).display()
                ),
            },
            Err(error) => error.to_string(),
        };
        tracing::warn!("{} entries of quarantine cannot be read: {problem}", file.entries);
        None
    }

    /// Makes `records` the content of a file.
    pub fn write(&mut self, serial: u64, records: &[&Record]) -> Result<()> {
        let sequences = records.iter().map(|record| record.sequence);
        let (Some(lowest_sequence), Some(highest_sequence)) =
            (sequences.clone().min(), sequences.max())
        else {
            return self.remove(serial).map(drop);
        };
        let faults = records.iter().flat_map(|record| &record.faults);
        let mut file = File {
            serial,
            generation: self.files.get(&serial).map_or(0, |old| old.generation.saturating_add(1)),
            lowest_sequence,
            highest_sequence,
            entries: faults.clone().count() as u64,
            retrying: faults.filter(|fault| fault.retry).count() as u64,
            bytes: 0,
        };
        if self.files.is_empty() {
            self.dir.create()?;
        }
        self.sweep()?;
        match self.dir.store(&file.name(), MAGIC, &record::encode(records)) {
            Ok(bytes) => file.bytes = bytes.next_multiple_of(BLOCK),
            Err(error) => {
                // It may be there all the same, and must not rival the next attempt.
                self.superseded.push(file);
                return Err(error);
            }
        }
        self.index(file);
        // The new content is in force either way, and the next change sweeps again.
        self.sweep().ok();
        Ok(())
    }

    /// Returns how many entries the file held. A file of an unknown version is refused, and is no
    /// longer counted.
    pub fn remove(&mut self, serial: u64) -> Result<u64> {
        self.sweep()?;
        let Some(&file) = self.files.get(&serial) else { return Ok(0) };
        if let Err(refusal) = self.dir.check_version(&file.name(), MAGIC) {
            self.unindex(serial);
            return Err(refusal);
        }
        self.dir.remove(&file.name())?;
        self.unindex(serial);
        Ok(file.entries)
    }

    fn sweep(&mut self) -> Result<()> {
        while let Some(file) = self.superseded.last() {
            if !self.synced {
                self.dir.sync()?;
                self.synced = true;
            }
            if self.dir.check_version(&file.name(), MAGIC).is_ok() {
                self.dir.remove(&file.name())?;
            }
            self.superseded.pop();
        }
        Ok(())
    }

    fn index(&mut self, file: File) {
        let old = self.unindex(file.serial);
        self.superseded.extend(old);
        self.totals.entries = self.totals.entries.wrapping_add(file.entries);
        self.totals.retrying = self.totals.retrying.wrapping_add(file.retrying);
        self.totals.bytes += file.bytes;
        self.highest_sequence = self.highest_sequence.max(Some(file.highest_sequence));
        if file.retrying > 0 {
            self.to_retry.insert(file.serial);
        }
        self.files.insert(file.serial, file);
    }

    fn unindex(&mut self, serial: u64) -> Option<File> {
        self.forget_marks(serial);
        let file = self.files.remove(&serial)?;
        self.totals.entries = self.totals.entries.wrapping_sub(file.entries);
        self.totals.bytes -= file.bytes;
        Some(file)
    }

    fn forget_marks(&mut self, serial: u64) {
        if let (true, Some(file)) = (self.to_retry.remove(&serial), self.files.get(&serial)) {
            self.totals.retrying = self.totals.retrying.wrapping_sub(file.retrying);
        }
    }
}
