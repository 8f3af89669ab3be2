//! Quarantine as the threads of a pipeline share it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use thadam_wal::{Dir, Error, Log, Result};

use super::counts::Losses;
use super::files::{EditError, Totals};
use super::message::{RejectedMessage, StoredEntry};
use super::requests::{Requests, RetryEnd, Sending};
use super::sinks::{AddError, NoRoom, OfSink, Sinks};
use crate::config::{Budget, QuarantineOnFull, StorageConfig};
use crate::lock::lock;

pub struct Quarantine {
    /// Held for one file's worth of work at a time, so a long purge holds up no sink.
    sinks: Mutex<Sinks>,
    /// Replaced after each such piece of work, so that reading it never waits for the disk.
    summary: Mutex<Arc<Summary>>,
    pub requests: Requests,
}

/// Quarantine's figures at one moment.
pub struct Summary {
    budget: Budget,
    /// Each sink that is configured or has a folder.
    pub sinks: BTreeMap<String, SinkSummary>,
    pub bytes: u64,
    /// Why the figures may be short, or some entries cannot be read.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct SinkSummary {
    pub totals: Totals,
    pub losses: Losses,
    pub is_configured: bool,
}

/// What an edit did, which is counted once it is durable.
#[derive(Default)]
pub struct Effects {
    /// How many entries it changed, added or removed. With none, nothing is written.
    pub touched: u64,
    pub purged_events: u64,
    ends: Vec<(Vec<u64>, RetryEnd)>,
}

impl Effects {
    /// Unmarks an entry, and will tell the requests that wait for it.
    pub fn end_retry(&mut self, entry: &mut StoredEntry, end: RetryEnd) {
        self.touched += 1;
        entry.retry = false;
        if !entry.requests.is_empty() {
            self.ends.push((std::mem::take(&mut entry.requests), end));
        }
    }
}

impl Summary {
    fn of(sinks: &Sinks) -> Self {
        let of_sink = |OfSink { files, counts, is_configured, .. }: &OfSink| SinkSummary {
            totals: files.totals(),
            losses: counts.losses(),
            is_configured: *is_configured,
        };
        let all = sinks.by_id.values();
        let error = all.clone().find_map(|sink| sink.files.error().or(sink.counts.error()));
        Self {
            budget: sinks.budget,
            sinks: sinks.by_id.iter().map(|(id, sink)| (id.clone(), of_sink(sink))).collect(),
            bytes: all.map(|sink| sink.files.totals().bytes).sum(),
            error: sinks.unlisted.as_ref().or(error).map(Error::to_string),
        }
    }

    pub fn sink(&self, id: &str) -> SinkSummary {
        self.sinks.get(id).copied().unwrap_or_default()
    }
}

impl Quarantine {
    /// Changes nothing on the disk. What cannot be read is told by the summary.
    pub fn open(data_dir: &Dir, storage: &StorageConfig) -> Self {
        let sinks = Sinks::open(data_dir, storage);
        Self {
            summary: Mutex::new(Summary::of(&sinks).into()),
            sinks: sinks.into(),
            requests: Requests::default(),
        }
    }

    /// Takes on the budget and the sinks of a reloaded config.
    pub fn configure(&self, storage: &StorageConfig) {
        self.with_sinks(|sinks| sinks.configure(storage));
    }

    /// Makes each sink's file of counts while the disk has room for it, and tries again what could
    /// not be read or saved. Forgets the dropped messages that `log` no longer holds. Call it at
    /// the start, and now and then.
    pub fn maintain(&self, log: &Log) {
        self.with_sinks(|sinks| {
            if sinks.unlisted.is_some() {
                sinks.list();
            }
            for (id, sink) in &mut sinks.by_id {
                sink.files.read_again();
                sink.counts.forget_reclaimed(log, id);
                sink.counts.save();
            }
        });
    }

    /// Waits for no disk, and for no lock that is held across disk work.
    pub fn summary(&self) -> Arc<Summary> {
        Arc::clone(&lock(&self.summary))
    }

    pub fn is_overdrawn(&self) -> bool {
        let Summary { budget, bytes, .. } = *self.summary();
        budget.on_full == QuarantineOnFull::Block && bytes > budget.max_disk
    }

    /// Every sink that is configured or has a folder, and why there may be more.
    pub fn sinks(&self) -> (Vec<String>, Option<Error>) {
        self.with_sinks(|sinks| (sinks.by_id.keys().cloned().collect(), sinks.unlisted.clone()))
    }

    /// The numbers of a sink's files, oldest first.
    pub fn serials(&self, sink: &str) -> Result<Vec<u64>> {
        self.with_sink(sink, |sink| {
            sink.files.require_listed()?;
            Ok(sink.files.serials().collect())
        })
    }

    /// The files that may hold entries of these messages. New messages wait for no disk.
    pub fn overlapping(&self, sink: &str, sequences: &RangeInclusive<u64>) -> Vec<u64> {
        if Some(*sequences.start()) > self.summary().sink(sink).totals.highest_sequence {
            return Vec::new();
        }
        self.with_sink(sink, |sink| sink.files.overlapping(sequences))
    }

    /// `None` for a file that is gone.
    pub fn read(&self, sink: &str, serial: u64) -> Result<Option<Vec<RejectedMessage>>> {
        self.with_sink(sink, |sink| sink.files.read(serial))
    }

    /// How many entries a file holds, by its name.
    pub fn entries_in(&self, sink: &str, serial: u64) -> u64 {
        self.with_sink(sink, |sink| sink.files.get(serial).map_or(0, |file| file.entries))
    }

    /// Changes each message of a file, in one durable step, and returns how many entries that
    /// touched. A message that is left with no entry is deleted.
    pub fn edit(
        &self,
        sink: &str,
        serial: u64,
        mut change: impl FnMut(&mut RejectedMessage, &mut Effects),
    ) -> Result<u64, EditError> {
        self.with_sink(sink, |sink| {
            let mut messages =
                sink.files.read(serial).map_err(EditError::Read)?.unwrap_or_default();
            let (mut effects, entries) = (Effects::default(), sink.files.totals().entries);
            messages.iter_mut().for_each(|message| change(message, &mut effects));
            if effects.touched > 0 {
                messages.retain(|message| !message.entries.is_empty());
                sink.files.write(serial, &Vec::from_iter(&messages)).map_err(EditError::Write)?;
            }
            if sink.files.totals().entries < entries {
                sink.topics = None;
            }
            if effects.purged_events > 0 {
                sink.counts.purge(effects.purged_events);
                sink.counts.save();
            }
            effects.ends.iter().for_each(|(carried, end)| self.requests.count(carried, end));
            Ok(effects.touched)
        })
    }

    /// Purges a whole file, and needs no free space. Returns how many entries it held.
    pub fn purge_file(&self, sink: &str, serial: u64) -> Result<u64, EditError> {
        self.with_sink(sink, |sink| {
            let Some(file) = sink.delete(serial, &self.requests)? else { return Ok(0) };
            sink.counts.purge(file.events);
            sink.counts.save();
            Ok(file.entries)
        })
    }

    /// Starts a replay with `rewind`, and then forgets the dropped messages if it covers them.
    pub fn replay<T, E>(
        &self,
        sink: &str,
        since: Timestamp,
        rewind: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let covers = self.with_sink(sink, |sink| sink.counts.begin_replay(since));
        let rewound = rewind()?;
        if covers {
            self.with_sink(sink, |sink| {
                sink.counts.end_replay();
                sink.counts.save();
            });
        }
        Ok(rewound)
    }

    /// Moves `messages` into quarantine, as far as the budget allows. However many it drops, that
    /// costs one sync.
    pub(super) fn add(
        &self,
        sink: &str,
        messages: &mut VecDeque<RejectedMessage>,
        no_room: NoRoom,
    ) -> Result<(), AddError> {
        let dropped = || {
            let losses = self.summary().sink(sink).losses;
            (losses.dropped, losses.dropped_messages)
        };
        let before = dropped();
        let mut added = Ok(());
        while added.is_ok() && !messages.is_empty() {
            added =
                self.with_sinks(|sinks| sinks.add_file(sink, messages, no_room, &self.requests));
        }
        if self.keeps_going() && dropped() != before {
            self.with_sink(sink, |sink| sink.counts.save());
            tracing::warn!(
                "quarantine has no room for some entries, so they are counted as dropped; \
                 `thadam status` gives the replay that fetches their messages"
            );
        }
        added
    }

    pub(super) fn keeps_going(&self) -> bool {
        self.summary().budget.on_full == QuarantineOnFull::KeepGoing
    }

    pub(super) fn drop_all(&self, sink: &str, messages: &mut VecDeque<RejectedMessage>) {
        self.with_sink(sink, |sink| {
            for message in messages.drain(..) {
                sink.counts.drop_message(&message.captured(), message.events());
            }
            sink.counts.save();
        });
    }

    /// The oldest file with marked entries. With none, this waits for no disk.
    pub(super) fn next_to_retry(&self, sink: &str) -> Option<(u64, Vec<RejectedMessage>, Sending)> {
        if self.summary().sink(sink).totals.retrying == 0 {
            return None;
        }
        self.with_sink(sink, |sink| {
            let (serial, messages) = sink.files.next_to_retry()?;
            let entries = || messages.iter().flat_map(|message| &message.entries);
            let is_sent = |request| entries().any(|entry| entry.requests.contains(&request));
            let sending = self.requests.sending(is_sent);
            Some((serial, messages, sending))
        })
    }

    pub(super) fn postpone_retry(&self, sink: &str, serial: u64) {
        self.with_sink(sink, |sink| sink.files.postpone_retry(serial));
    }

    fn with_sink<T>(&self, sink: &str, work: impl FnOnce(&mut OfSink) -> T) -> T {
        self.with_sinks(|sinks| work(sinks.get(sink)))
    }

    fn with_sinks<T>(&self, work: impl FnOnce(&mut Sinks) -> T) -> T {
        let mut sinks = lock(&self.sinks);
        let result = work(&mut sinks);
        let summary = Arc::new(Summary::of(&sinks));
        *lock(&self.summary) = summary;
        result
    }
}
