//! Every sink's files and counts, and what happens to a new entry when the budget is used up.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;

use thadam_wal::{Dir, Error, Result};

use super::counts::Counts;
use super::files::{BLOCK, EditError, File, SinkFiles};
use super::message::RejectedMessage;
use super::requests::{Requests, RetryEnd};
use super::room::{FLOOD_BYTES, Room, TopicWeights};
use crate::config::{Budget, QuarantineOnFull, StorageConfig};

const FOLDER: &str = "quarantine";

/// An edit reads and rewrites a whole file, so files stay small.
const FILE_BYTES: u64 = 256 << 10;

/// How much of a sink's newest entries is read to learn which topics flood.
const RECENT_BYTES: u64 = 8 * FLOOD_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum AddError {
    #[error(
        "quarantine is full, which holds this sink: retry or purge its entries with \
         `thadam quarantine`, or raise quarantine.max_disk"
    )]
    Full,
    #[error("cannot write to quarantine: {0}")]
    Disk(#[from] Error),
}

/// What to do with entries that the budget has no room for.
#[derive(Clone, Copy, PartialEq)]
pub enum NoRoom {
    /// What `quarantine.on_full` says.
    AsConfigured,
    /// As `AsConfigured`, but `keep_going` fails with [`AddError::Full`] as `block` does. For a
    /// backlog that a config edit orphaned.
    Wait,
    /// Stores them all the same. For entries that no cursor will bring back.
    Overdraw,
}

pub struct OfSink {
    pub files: SinkFiles,
    pub counts: Counts,
    pub is_configured: bool,
    /// Read when it is first needed, and again after entries have left.
    pub topics: Option<TopicWeights>,
}

pub struct Sinks {
    data_dir: Dir,
    pub budget: Budget,
    pub by_id: BTreeMap<String, OfSink>,
    /// Why the folders of sinks that are no longer configured could not be found.
    pub unlisted: Option<Error>,
    /// Serials rise across all sinks, so the lowest is the oldest file.
    next_serial: u64,
}

impl OfSink {
    fn open(data_dir: &Dir, id: &str) -> Self {
        let files = SinkFiles::open(data_dir.join(FOLDER).join(id));
        Self { files, counts: Counts::open(data_dir, id), is_configured: false, topics: None }
    }

    /// Deletes a file, and needs no free space. A damaged one goes too, but not one that may yet
    /// be read.
    pub fn delete(&mut self, serial: u64, requests: &Requests) -> Result<Option<File>, EditError> {
        let messages = match self.files.read(serial) {
            Err(Error::Damaged { .. }) => Vec::new(),
            read => read.map_err(EditError::Read)?.unwrap_or_default(),
        };
        let file = self.files.get(serial);
        self.files.remove(serial).map_err(EditError::Write)?;
        self.topics = None;
        for entry in messages.iter().flat_map(|message| &message.entries) {
            requests.count(&entry.requests, &RetryEnd::Purged);
        }
        Ok(file)
    }

    /// The recent weight of a message's topic. `unwritten` are the newest of all.
    fn topic_weight(&mut self, message: &RejectedMessage, unwritten: &[RejectedMessage]) -> u64 {
        let read_recent = || {
            let (mut topics, mut weight) = (TopicWeights::default(), 0);
            unwritten.iter().for_each(|message| topics.add(message));
            let mut serials = Vec::from_iter(self.files.serials());
            while let Some(serial) = serials.pop().filter(|_| weight < RECENT_BYTES) {
                for message in self.files.read(serial).iter().flatten().flatten() {
                    topics.add(message);
                    weight += message.weight();
                }
            }
            topics
        };
        self.topics.get_or_insert_with(read_recent).of(message)
    }
}

impl Sinks {
    /// Changes nothing on the disk.
    pub fn open(data_dir: &Dir, storage: &StorageConfig) -> Self {
        let mut sinks = Self {
            data_dir: data_dir.clone(),
            budget: storage.quarantine,
            by_id: BTreeMap::new(),
            unlisted: None,
            next_serial: 0,
        };
        sinks.configure(storage);
        sinks.list();
        sinks
    }

    pub fn configure(&mut self, storage: &StorageConfig) {
        self.budget = storage.quarantine;
        self.by_id.values_mut().for_each(|sink| sink.is_configured = false);
        storage.sinks.iter().for_each(|sink| self.get(&sink.id).is_configured = true);
    }

    /// Finds the sinks that have a folder.
    pub fn list(&mut self) {
        let listed = self.data_dir.join(FOLDER).names();
        for id in listed.iter().flatten() {
            let sink = self.get(id);
            let is_stray_file = matches!(sink.files.error(), Some(Error::Io { cause, .. })
                if cause.kind() == ErrorKind::NotADirectory);
            if is_stray_file && !sink.is_configured {
                self.by_id.remove(id);
            }
        }
        self.unlisted = listed.err();
    }

    pub fn get(&mut self, id: &str) -> &mut OfSink {
        self.by_id.entry(id.to_owned()).or_insert_with(|| OfSink::open(&self.data_dir, id))
    }

    /// Stores or drops the first few of `messages`, and takes those out. Counts are left unsaved.
    pub fn add_file(
        &mut self,
        sink: &str,
        messages: &mut VecDeque<RejectedMessage>,
        no_room: NoRoom,
        requests: &Requests,
    ) -> Result<(), AddError> {
        self.get(sink).files.require_listed()?;
        let before = messages.len();
        let new = self.take_fitting(sink, messages, no_room);
        if new.is_empty() {
            return if messages.len() < before { Ok(()) } else { Err(AddError::Full) };
        }
        let Budget { max_disk, on_full } = self.budget;
        let made_room = match on_full {
            QuarantineOnFull::DropOldest if no_room != NoRoom::Overdraw => {
                self.drop_oldest(sink, new.iter().map(RejectedMessage::weight).sum(), requests)
            }
            _ => Ok(()),
        };
        if let Err(error) = made_room.and_then(|()| self.append(sink, &new)) {
            new.into_iter().rev().for_each(|message| messages.push_front(message));
            self.get(sink).topics = None;
            return Err(error.into());
        }
        if on_full == QuarantineOnFull::Block && self.bytes() > max_disk / 2 {
            tracing::warn!(
                "quarantine is over half full, and holds a sink once it is full: \
                 retry or purge its entries with `thadam quarantine`"
            );
        }
        Ok(())
    }

    /// Takes one file's worth of the messages that there is room for, and drops those on the way
    /// that may be dropped.
    fn take_fitting(
        &mut self,
        sink: &str,
        messages: &mut VecDeque<RejectedMessage>,
        no_room: NoRoom,
    ) -> Vec<RejectedMessage> {
        let (room, file_bytes, on_full) = (self.room(sink), self.file_bytes(), self.budget.on_full);
        let may_drop = on_full == QuarantineOnFull::KeepGoing && no_room == NoRoom::AsConfigured;
        let sink = self.get(sink);
        let (mut taken, mut taken_weight) = (Vec::new(), 0);
        while let Some(message) = messages.pop_front() {
            let (weight, file) = (message.weight(), taken_weight + message.weight());
            let has_room = match on_full {
                _ if no_room == NoRoom::Overdraw => true,
                // Or a message that is larger than the budget would hold its sink for ever.
                _ if !may_drop && room.is_empty() && taken.is_empty() => true,
                QuarantineOnFull::DropOldest => true,
                QuarantineOnFull::Block => room.fits(file),
                QuarantineOnFull::KeepGoing => {
                    room.fits_anyone(file)
                        || room.fits_topic(file, weight, sink.topic_weight(&message, &taken))
                }
            };
            if has_room && (taken.is_empty() || file <= file_bytes) {
                sink.topics.iter_mut().for_each(|topics| topics.add(&message));
                taken.push(message);
                taken_weight = file;
            } else if !has_room && may_drop {
                sink.counts.drop_message(&message.captured(), message.events());
            } else {
                messages.push_front(message);
                break;
            }
        }
        taken
    }

    /// Writes messages to the sink's newest file if that is small, or else to a new one.
    fn append(&mut self, sink: &str, new: &[RejectedMessage]) -> Result<()> {
        let (mut serial, file_bytes) = (self.new_serial(), self.file_bytes());
        let files = &mut self.get(sink).files;
        let mut old = Vec::new();
        if let Some(last) = files.small_last()
            && let Ok(Some(held)) = files.read(last)
            && held.iter().chain(new).map(RejectedMessage::weight).sum::<u64>() <= file_bytes
        {
            (serial, old) = (last, held);
        }
        files.write(serial, &Vec::from_iter(old.iter().chain(new)))
    }

    /// Deletes the oldest files, whichever sink's, until one of this weight fits.
    fn drop_oldest(&mut self, for_sink: &str, weight: u64, requests: &Requests) -> Result<()> {
        let mut unreadable = Vec::new();
        while !self.room(for_sink).fits(weight) {
            let oldest = self.by_id.iter_mut().filter_map(|(id, sink)| {
                let serial = sink.files.serials().find(|serial| !unreadable.contains(serial))?;
                Some((serial, id, sink))
            });
            let Some((serial, id, sink)) = oldest.min_by_key(|(serial, ..)| *serial) else { break };
            match sink.delete(serial, requests) {
                Ok(None) => {}
                Ok(Some(File { entries, events, .. })) => {
                    sink.counts.drop_stored(events);
                    sink.counts.save();
                    let of_sink = id.as_str();
                    tracing::warn!(
                        entries,
                        of_sink,
                        "quarantine is full: dropped its oldest entries"
                    );
                }
                Err(EditError::Read(refusal @ Error::UnknownVersion { .. })) => {
                    tracing::warn!("{refusal}; it is left as it is");
                    sink.files.unindex(serial);
                }
                Err(EditError::Read(_)) => unreadable.push(serial),
                Err(EditError::Write(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn new_serial(&mut self) -> u64 {
        let newest = self.by_id.values().filter_map(|sink| sink.files.serials().next_back()).max();
        let serial = self.next_serial.max(newest.map_or(0, |serial| serial.saturating_add(1)));
        self.next_serial = serial.saturating_add(1);
        serial
    }

    fn room(&self, sink: &str) -> Room {
        let others = self.by_id.iter().filter(|(id, other)| other.is_configured && *id != sink);
        let others = Vec::from_iter(others.map(|(_, other)| other.files.totals().bytes));
        Room::new(self.budget.max_disk, self.bytes(), &others)
    }

    fn bytes(&self) -> u64 {
        self.by_id.values().map(|sink| sink.files.totals().bytes).sum()
    }

    fn file_bytes(&self) -> u64 {
        (self.budget.max_disk / 16).clamp(BLOCK, FILE_BYTES)
    }
}
