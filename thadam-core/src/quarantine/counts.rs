//! What one sink has lost from quarantine, in a file that can be written on a full disk.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thadam_data::message::Captured;
use thadam_wal::{Dir, Error, Log, Magic, Result, SectorFile};

const FOLDER: &str = "quarantine-counts";
const MAGIC: Magic = Magic::new(*b"THDQCT", 1);

/// Where in the WAL the messages are whose entries were dropped. Others lie between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DroppedMessages {
    /// The number of the first.
    pub first: u64,
    /// The number of the last.
    pub last: u64,
    /// The earliest of their capture times. A replay from then on fetches them all.
    pub since: Timestamp,
}

impl DroppedMessages {
    /// Whether it is too late for a replay.
    pub(crate) fn are_reclaimed(&self, log: &Log, sink: &str) -> bool {
        log.has_reclaimed(sink, self.first..self.last.saturating_add(1))
    }
}

fn span(a: Option<DroppedMessages>, b: Option<DroppedMessages>) -> Option<DroppedMessages> {
    a.into_iter().chain(b).reduce(|a, b| DroppedMessages {
        first: a.first.min(b.first),
        last: a.last.max(b.last),
        since: a.since.min(b.since),
    })
}

/// Counted in events, since the data directory was made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    pub dropped: u64,
    pub purged: u64,
    /// `None` once a replay has covered them, or the WAL has reclaimed them.
    pub dropped_messages: Option<DroppedMessages>,
}

impl Losses {
    fn encode(&self) -> Vec<u8> {
        let [first, end, since] = self.dropped_messages.map_or([0; 3], |messages| {
            let since = messages.since.as_nanosecond() as u64;
            [messages.first, messages.last.saturating_add(1), since]
        });
        [self.dropped, self.purged, first, end, since].map(u64::to_le_bytes).concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (numbers, []) = bytes.as_chunks() else { return None };
        let [dropped, purged, first, end, since] =
            <[_; 5]>::try_from(numbers).ok()?.map(u64::from_le_bytes);
        let since = Timestamp::from_nanosecond((since as i64).into()).ok()?;
        let dropped_messages =
            end.checked_sub(1).map(|last| DroppedMessages { first, last, since });
        Some(Self { dropped, purged, dropped_messages })
    }
}

pub struct Counts {
    dir: Dir,
    name: String,
    /// Absent while it cannot be read. `losses` then holds only what is to be added to it.
    file: Option<SectorFile>,
    losses: Losses,
    /// What the file holds, if there is one.
    saved: Option<Losses>,
    error: Option<Error>,
    /// What an earlier run dropped. A crash brings the last of it back, and it counts only once.
    counted_before: Option<RangeInclusive<u64>>,
    /// What was dropped after the last replay began, which that replay may not fetch.
    since_replay: Option<DroppedMessages>,
}

impl Counts {
    /// Changes nothing on the disk.
    pub fn open(data_dir: &Dir, sink: &str) -> Self {
        let mut counts = Self {
            dir: data_dir.join(FOLDER),
            name: format!("{sink}.counts"),
            file: None,
            losses: Losses::default(),
            saved: None,
            error: None,
            counted_before: None,
            since_replay: None,
        };
        counts.error = counts.load().err();
        counts
    }

    pub fn losses(&self) -> Losses {
        self.losses
    }

    /// Why the file cannot be read, or is behind.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Counts the events of a message that gets no entry.
    pub fn drop_message(&mut self, captured: &Captured<'_>, events: u64) {
        // Damaged bytes have no source, and no replay can fetch them.
        if captured.source.is_empty() {
            return self.drop_stored(events);
        }
        let sequence = captured.sequence;
        if !self.counted_before.as_ref().is_some_and(|counted| counted.contains(&sequence)) {
            self.drop_stored(events);
        }
        let since = Timestamp::from_nanosecond(captured.time_ns.into()).unwrap_or_default();
        let message = Some(DroppedMessages { first: sequence, last: sequence, since });
        self.losses.dropped_messages = span(self.losses.dropped_messages, message);
        self.since_replay = span(self.since_replay, message);
    }

    /// Counts events whose entries had to make way.
    pub fn drop_stored(&mut self, events: u64) {
        self.losses.dropped = self.losses.dropped.saturating_add(events);
    }

    pub fn purge(&mut self, events: u64) {
        self.losses.purged = self.losses.purged.saturating_add(events);
    }

    /// Returns whether a replay from `since` covers the dropped messages.
    pub fn begin_replay(&mut self, since: Timestamp) -> bool {
        let covers = self.losses.dropped_messages.is_some_and(|dropped| since <= dropped.since);
        if covers {
            self.since_replay = None;
            self.counted_before = None;
        }
        covers
    }

    /// The replay that covers them is durable, so the sink is owed those messages again.
    pub fn end_replay(&mut self) {
        self.losses.dropped_messages = self.since_replay;
    }

    pub fn forget_reclaimed(&mut self, log: &Log, sink: &str) {
        self.losses.dropped_messages.take_if(|it| it.are_reclaimed(log, sink));
    }

    /// Makes the counts durable with one sync, unless they are. After a failure they stay in
    /// memory, and the next call tries again.
    pub fn save(&mut self) {
        if self.saved != Some(self.losses) {
            self.error = self.load().and_then(|()| self.write()).err();
        }
    }

    fn write(&mut self) -> Result<()> {
        if let Some(file) = &mut self.file {
            file.write(&self.losses.encode())?;
            file.sync()?;
            self.saved = Some(self.losses);
        }
        Ok(())
    }

    fn load(&mut self) -> Result<()> {
        if self.file.is_some() {
            return Ok(());
        }
        let found = SectorFile::load(&self.dir, &self.name, MAGIC)?;
        if let Some(bytes) = &found {
            let damaged = || Error::Damaged { path: self.dir.path().join(&self.name) };
            let stored = Losses::decode(bytes).ok_or_else(damaged)?;
            self.drop_stored(stored.dropped);
            self.purge(stored.purged);
            self.losses.dropped_messages =
                span(self.losses.dropped_messages, stored.dropped_messages);
            self.counted_before = stored.dropped_messages.map(|it| it.first..=it.last);
            self.saved = Some(stored);
        }
        self.file = Some(SectorFile::new(&self.dir, &self.name, MAGIC, found));
        Ok(())
    }
}
