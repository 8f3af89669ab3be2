//! One sink's files in quarantine.
//!
//! A file never changes. An edit stores its next generation and then removes the old one, so a
//! crash leaves either or both, and the newer counts. A file's name sums up what it holds, so
//! opening a full quarantine reads no file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use thadam_wal::{Dir, Error, Magic, Result};

use super::message::{self, RejectedMessage};

const MAGIC: Magic = Magic::new(*b"THDQUA", 2);

/// A small file still takes a block of the disk.
pub const BLOCK: u64 = 4096;

/// What a file's name and size tell.
#[derive(Clone, Copy, Debug)]
pub struct File {
    serial: u64,
    generation: u64,
    lowest_sequence: u64,
    highest_sequence: u64,
    pub entries: u64,
    retrying: u64,
    pub events: u64,
    bytes: u64,
}

impl File {
    fn name(&self) -> String {
        let Self { serial, generation, entries, retrying, events, .. } = self;
        let sequences = format!("{}-{}", self.lowest_sequence, self.highest_sequence);
        let events = if events == entries { String::new() } else { format!("-{events}") };
        format!("{serial:012}-{generation}-{sequences}-{entries}-{retrying}{events}.rej")
    }

    fn parse(name: &str, bytes: u64) -> Option<Self> {
        let mut numbers = name.strip_suffix(".rej")?.split('-').map(|number| number.parse().ok());
        let mut next = || numbers.next().flatten();
        let mut file = Self {
            serial: next()?,
            generation: next()?,
            lowest_sequence: next()?,
            highest_sequence: next()?,
            entries: next()?,
            retrying: next()?,
            events: 0,
            bytes: bytes.next_multiple_of(BLOCK),
        };
        file.events = next().unwrap_or(file.entries);
        (file.name() == name).then_some(file)
    }
}

/// Which half of a change to a file failed.
#[derive(Debug)]
pub enum EditError {
    /// The file is left as it is.
    Read(Error),
    Write(Error),
}

/// The sum of a sink's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub entries: u64,
    /// The entries that the sink is about to send again.
    pub retrying: u64,
    pub bytes: u64,
    /// No file holds a later message.
    pub highest_sequence: Option<u64>,
}

pub struct SinkFiles {
    dir: Dir,
    /// Why the folder could not be listed. Nothing is written to it until it can be.
    unlisted: Option<Error>,
    files: BTreeMap<u64, File>,
    /// The files whose last read failed, and why.
    unreadable: BTreeMap<u64, Error>,
    /// Older generations, which must be gone before their successors are.
    superseded: Vec<File>,
    /// Whether the names that were found are known to be durable, which a kill leaves in doubt.
    synced: bool,
    to_retry: BTreeSet<u64>,
    totals: Totals,
}

impl SinkFiles {
    /// Changes nothing on the disk.
    pub fn open(dir: Dir) -> Self {
        let listed = dir.names();
        // A file that cannot be examined still counts, and reading it tells what is wrong.
        let file = |name: &String| File::parse(name, dir.size(name).unwrap_or(Some(BLOCK))?);
        let mut found: Vec<_> = listed.iter().flatten().filter_map(file).collect();
        found.sort_by_key(|file| file.generation);
        let mut files = Self {
            dir,
            unlisted: listed.err(),
            files: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            superseded: Vec::new(),
            synced: found.is_empty(),
            to_retry: BTreeSet::new(),
            totals: Totals::default(),
        };
        found.into_iter().for_each(|file| files.index(file));
        files
    }

    /// Lists the folder again if that has failed so far.
    pub fn require_listed(&mut self) -> Result<()> {
        if self.unlisted.is_some() {
            *self = Self::open(self.dir.clone());
        }
        self.unlisted.clone().map_or(Ok(()), Err)
    }

    /// Tries again what could not be read for a cause that may pass.
    pub fn read_again(&mut self) {
        self.require_listed().ok();
        let passing = self.unreadable.iter().filter(|(_, why)| matches!(why, Error::Io { .. }));
        for serial in Vec::from_iter(passing.map(|(serial, _)| *serial)) {
            self.read(serial).ok();
        }
    }

    /// Why some entries cannot be read, if that is known.
    pub fn error(&self) -> Option<&Error> {
        self.unlisted.as_ref().or(self.unreadable.values().next())
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn get(&self, serial: u64) -> Option<File> {
        self.files.get(&serial).copied()
    }

    /// Oldest first.
    pub fn serials(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.files.keys().copied()
    }

    /// The files that may hold a message with one of these sequence numbers.
    pub fn overlapping(&self, sequences: &RangeInclusive<u64>) -> Vec<u64> {
        let overlaps = |file: &&File| {
            file.lowest_sequence <= *sequences.end() && *sequences.start() <= file.highest_sequence
        };
        self.files.values().filter(overlaps).map(|file| file.serial).collect()
    }

    /// The oldest file with entries to retry that can be read, and its messages.
    pub fn next_to_retry(&mut self) -> Option<(u64, Vec<RejectedMessage>)> {
        // A file that is gone or unreadable leaves the set as it is read.
        while let Some(&serial) = self.to_retry.first() {
            if let Ok(Some(messages)) = self.read(serial) {
                return Some((serial, messages));
            }
        }
        None
    }

    /// Passes over a file's marks until it is written again, or until the next start.
    pub fn postpone_retry(&mut self, serial: u64) {
        if let (true, Some(file)) = (self.to_retry.remove(&serial), self.files.get(&serial)) {
            self.totals.retrying = self.totals.retrying.wrapping_sub(file.retrying);
        }
    }

    /// The newest file, if it is so small that more messages should join it.
    pub fn small_last(&self) -> Option<u64> {
        let (_, file) = self.files.last_key_value()?;
        (file.bytes <= 2 * BLOCK && file.entries < 256).then_some(file.serial)
    }

    /// `None` for a file that is gone.
    pub fn read(&mut self, serial: u64) -> Result<Option<Vec<RejectedMessage>>> {
        let Some(file) = self.get(serial) else { return Ok(None) };
        let damaged = || Error::Damaged { path: self.dir.path().join(file.name()) };
        let read = self.dir.load(&file.name(), MAGIC).and_then(|bytes| {
            bytes.map(|bytes| message::decode(&bytes).ok_or_else(damaged)).transpose()
        });
        match &read {
            Ok(Some(_)) if self.unreadable.remove(&serial).is_some() => self.queue_retry(file),
            Ok(Some(_)) => {}
            Ok(None) => drop(self.unindex(serial)),
            Err(error) => {
                self.postpone_retry(serial);
                self.unreadable.insert(serial, error.clone());
            }
        }
        read
    }

    /// Makes `messages` the content of a file. With none, the file is removed.
    pub fn write(&mut self, serial: u64, messages: &[&RejectedMessage]) -> Result<()> {
        let sequences = messages.iter().map(|message| message.sequence());
        let (Some(lowest_sequence), Some(highest_sequence)) =
            (sequences.clone().min(), sequences.max())
        else {
            return self.remove(serial);
        };
        let entries = messages.iter().flat_map(|message| &message.entries);
        let mut file = File {
            serial,
            generation: self.get(serial).map_or(0, |old| old.generation.saturating_add(1)),
            lowest_sequence,
            highest_sequence,
            entries: entries.clone().count() as u64,
            retrying: entries.filter(|entry| entry.retry).count() as u64,
            events: messages.iter().map(|message| message.events()).fold(0, u64::saturating_add),
            bytes: 0,
        };
        if self.files.is_empty() {
            self.dir.create()?;
        }
        self.remove_superseded()?;
        match self.dir.store(&file.name(), MAGIC, &message::encode(messages)) {
            Ok(bytes) => file.bytes = bytes.next_multiple_of(BLOCK),
            Err(error) => {
                // It may be there all the same, and must not rival the next attempt.
                self.superseded.push(file);
                return Err(error);
            }
        }
        self.index(file);
        // The new content is in force either way, and the next change tries again.
        self.remove_superseded().ok();
        Ok(())
    }

    /// Needs no free space.
    pub fn remove(&mut self, serial: u64) -> Result<()> {
        self.remove_superseded()?;
        let Some(file) = self.get(serial) else { return Ok(()) };
        self.dir.remove(&file.name())?;
        self.unindex(serial);
        Ok(())
    }

    /// Stops counting a file, and leaves it on the disk.
    pub fn unindex(&mut self, serial: u64) -> Option<File> {
        self.postpone_retry(serial);
        self.unreadable.remove(&serial);
        let file = self.files.remove(&serial)?;
        self.totals.entries = self.totals.entries.wrapping_sub(file.entries);
        self.totals.bytes -= file.bytes;
        Some(file)
    }

    fn remove_superseded(&mut self) -> Result<()> {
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
        self.totals.bytes += file.bytes;
        self.totals.highest_sequence =
            self.totals.highest_sequence.max(Some(file.highest_sequence));
        self.files.insert(file.serial, file);
        self.queue_retry(file);
    }

    fn queue_retry(&mut self, file: File) {
        if file.retrying > 0 && self.to_retry.insert(file.serial) {
            self.totals.retrying = self.totals.retrying.wrapping_add(file.retrying);
        }
    }
}
