//! What a finished batch changes in quarantine.
//!
//! A message can pass a sink more than once: after a crash, in a replay or in a retry. What became
//! of it last then takes the place of its entries, so each event has one entry at most.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;

use thadam_data::dataset::Dataset;
use thadam_data::event::{EventId, Part};
use thadam_data::message::{Captured, Message};
use thadam_plugin::host::Rejections;
use thadam_plugin::{Batch, Filtered, Rejection};

use super::files::EditError;
use super::message::{RejectedMessage, StoredEntry};
use super::requests::RetryEnd;
use super::sinks::{AddError, NoRoom};
use super::store::{Effects, Quarantine};

/// A reason may quote a destination, which may say anything.
const REASON_BYTES: usize = 1024;

pub struct Update {
    /// The messages with failed events that are yet to be stored, in the order of the batch.
    rejected: VecDeque<RejectedMessage>,
    /// Files that may hold earlier entries of these messages.
    earlier: Vec<u64>,
    /// Known only if there are such files.
    made: EventSet,
    filtered: EventSet,
}

/// Some events of a batch: for each message and dataset, runs of elements.
#[derive(Default)]
struct EventSet(HashMap<EventId, Vec<RangeInclusive<u32>>>);

impl EventSet {
    /// Those that it gave its sink.
    fn made(batch: &mut Batch) -> Self {
        let (mut made, mut events) = (Self::default(), batch.events());
        while let Some(event) = events.read() {
            let (dataset, element) = (event.dataset.id(), event.key.part.element);
            made.add(event.captured.id, dataset, element, event.record_element());
        }
        made
    }

    fn filtered(batch: &mut Batch) -> Self {
        let (mut set, filtered) = (Self::default(), batch.filtered());
        let ids = Vec::from_iter(batch.messages().map(|captured| captured.id));
        for Filtered { key, record, .. } in filtered {
            let dataset = Dataset::of(key, batch.datasets()).map_or("", Dataset::id);
            let (id, element) = (ids[key.message as usize], key.part.element);
            let runs = set.add(id, dataset, element, record.as_ref().map(|record| record.start));
            // A record that is filtered as a whole takes its elements with it.
            if let Some(record) = record.filter(|record| element == Some(record.start)) {
                runs.push(record.start..=record.end.saturating_sub(1).max(record.start));
            }
        }
        set
    }

    /// `record` stands for the record that the event is of, if its payload has several.
    fn add(
        &mut self,
        message_id: u128,
        dataset: &str,
        element: Option<u32>,
        record: Option<u32>,
    ) -> &mut Vec<RangeInclusive<u32>> {
        self.0.entry(EventId::of(message_id, "", None)).or_default();
        let runs = self.0.entry(EventId::of(message_id, dataset, None)).or_default();
        // An entry may be of a whole record, which the mended dataset now explodes.
        if let Some(record) = record
            && Some(record) != element
            && runs.last().is_none_or(|run| *run.end() < record)
        {
            runs.push(record..=record);
        }
        match (element, runs.last_mut()) {
            (None, _) => runs.push(0..=u32::MAX),
            (Some(element), Some(run)) if run.end().checked_add(1) == Some(element) => {
                *run = *run.start()..=element;
            }
            (Some(element), _) => runs.push(element..=element),
        }
        runs
    }

    fn has(&self, message_id: u128, entry: &StoredEntry) -> bool {
        let whole = EventId::of(message_id, entry.dataset.as_deref().unwrap_or_default(), None);
        let Some(runs) = self.0.get(&whole) else { return false };
        entry.element.is_none_or(|element| {
            let run = runs.get(runs.partition_point(|run| *run.end() < element));
            run.is_some_and(|run| run.contains(&element))
        })
    }
}

impl Update {
    /// `rejections` holds the sink's and the decoder's. `earlier` is what
    /// [`Quarantine::overlapping`] gives for the batch.
    pub fn of(batch: &mut Batch, rejections: Vec<Rejection>, earlier: Vec<u64>) -> Self {
        // A sink need not have folded its own.
        let mut folded = Rejections::default();
        rejections.into_iter().for_each(|rejection| folded.push(rejection));
        let mut rejections = folded.take();

        let mut rejected = VecDeque::new();
        let mut messages = batch.messages().zip(0..);
        for group in rejections.chunk_by_mut(|a, b| a.event.message == b.event.message) {
            let entry = |rejection: &mut Rejection| {
                let Part { dataset, element } = rejection.event.part;
                let dataset = dataset.and_then(|index| batch.datasets().get(index as usize));
                let layout = element.and(dataset).map(|dataset| dataset.layout());
                let dataset = dataset.map(|dataset| dataset.id().to_owned());
                let reason = shortened(std::mem::take(&mut rejection.reason));
                StoredEntry {
                    layout,
                    events: rejection.events,
                    ..StoredEntry::new(dataset, element, reason)
                }
            };
            let found = messages.find(|(_, index)| *index == group[0].event.message);
            rejected.extend(found.map(|(captured, _)| {
                RejectedMessage::new(&captured, group.iter_mut().map(entry).collect())
            }));
        }
        drop(messages);
        let (made, filtered) = if earlier.is_empty() {
            Default::default()
        } else {
            (EventSet::made(batch), EventSet::filtered(batch))
        };
        Self { rejected, earlier, made, filtered }
    }

    /// Keeps bytes of the WAL that failed their checksum, as a message that cannot be retried.
    pub fn of_damage(
        bytes: &[u8],
        sequence: u64,
        reason: String,
        time_ns: i64,
        earlier: Vec<u64>,
    ) -> Self {
        let seed = xxhash_rust::xxh3::xxh3_64(reason.as_bytes());
        let id = xxhash_rust::xxh3::xxh3_128_with_seed(bytes, seed);
        let message = Message::new("", bytes).with_fault(&reason);
        let captured = Captured { id, sequence, source: "", time_ns, message };
        let entry = StoredEntry::new(None, None, reason.clone());
        Self::of_messages(vec![RejectedMessage::new(&captured, vec![entry])], earlier)
    }

    /// Adds entries that come from no batch.
    pub fn of_messages(messages: Vec<RejectedMessage>, earlier: Vec<u64>) -> Self {
        let (made, filtered) = Default::default();
        Self { rejected: messages.into(), earlier, made, filtered }
    }

    /// Whether it has no new entry to store.
    pub fn is_empty(&self) -> bool {
        self.rejected.is_empty()
    }

    /// The lowest number among the messages whose entries are not yet stored.
    pub fn first_unstored(&self) -> Option<u64> {
        self.rejected.iter().map(|message| message.captured().sequence).min()
    }

    /// Makes it durable. After an error, calling again goes on from there.
    pub fn store(
        &mut self,
        quarantine: &Quarantine,
        sink: &str,
        no_room: NoRoom,
    ) -> Result<(), AddError> {
        while let Some(&serial) = self.earlier.last() {
            let (failed, mut placed) = (self.failed(), HashSet::new());
            let edited = quarantine.edit(sink, serial, |message, effects| {
                let id = message.captured().id;
                let new = failed.get(&id).copied().filter(|_| placed.insert(id));
                self.replace(message, new.unwrap_or_default(), |_| true, effects);
            });
            match edited {
                Err(EditError::Write(error)) => return Err(error.into()),
                // It keeps its entries. One too many is better than a sink that is held.
                Err(EditError::Read(_)) | Ok(_) => {}
            }
            self.rejected.retain(|message| !placed.contains(&message.captured().id));
            self.earlier.pop();
        }
        quarantine.add(sink, &mut self.rejected, no_room)
    }

    /// For when [`store`](Self::store) keeps failing with [`AddError::Disk`]. Under `keep_going`,
    /// counts what is not yet stored as dropped and returns true: the cursor may then advance.
    /// Otherwise it does nothing. It needs no free space.
    pub fn drop_unstored(&mut self, quarantine: &Quarantine, sink: &str) -> bool {
        if quarantine.keeps_going() {
            self.earlier.clear();
            quarantine.drop_all(sink, &mut self.rejected);
        }
        quarantine.keeps_going()
    }

    /// The new entries of each message, by its id.
    pub(super) fn failed(&self) -> HashMap<u128, &[StoredEntry]> {
        self.rejected.iter().map(|it| (it.captured().id, it.entries.as_slice())).collect()
    }

    /// What became of the events of an `old` entry, if the batch had any of them. `new` are its
    /// message's new entries.
    pub(super) fn end_of(
        &self,
        message_id: u128,
        old: &StoredEntry,
        new: &[StoredEntry],
    ) -> Option<RetryEnd> {
        match new.iter().find(|new| new.overlaps(old)) {
            Some(new) => Some(RetryEnd::Rejected(new.reason.clone())),
            None if self.made.has(message_id, old) => Some(RetryEnd::Delivered),
            None => self.filtered.has(message_id, old).then_some(RetryEnd::Filtered),
        }
    }

    /// Puts a message's `new` entries in the place of those that were `sent` and have an end.
    pub(super) fn replace(
        &self,
        message: &mut RejectedMessage,
        new: &[StoredEntry],
        sent: impl Fn(EventId) -> bool,
        effects: &mut Effects,
    ) {
        let id = message.captured().id;
        let renewed: HashSet<EventId> = new.iter().map(|entry| entry.event(id)).collect();
        message.entries.retain_mut(|old| {
            let is_settled = sent(old.event(id)) || renewed.contains(&old.event(id));
            let end = is_settled.then(|| self.end_of(id, old, new)).flatten();
            end.map(|end| effects.end_retry(old, end)).is_none()
        });
        message.entries.extend_from_slice(new);
        effects.touched += new.len() as u64;
    }
}

pub(super) fn shortened(mut reason: String) -> String {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES));
    reason.shrink_to_fit();
    reason
}
