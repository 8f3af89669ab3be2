//! What a finished batch changes in quarantine.
//!
//! A message can pass a sink more than once: after a crash, in a replay or in a retry. Its latest
//! outcome then takes the place of its entries, so each event has one entry at most.

use std::collections::{HashMap, HashSet, VecDeque};

use thadam_wal::Result;

use super::{AddError, Fault, NoRoom, Quarantine, Record};
use thadam_data::event::{EventId, Part};
use thadam_data::message::{Captured, Message};
use thadam_plugin::Batch;
use thadam_plugin::Rejection;
use thadam_plugin::host::Treatment;

/// A reason may quote a destination, which may say anything.
const REASON_BYTES: usize = 1024;

/// Stands between an entry's reason and why its last retry could not even try it.
const UNSENT: &str = "; the last retry sent nothing: ";

pub struct Outcome {
    /// The messages with failed events, in the order of the batch.
    rejected: VecDeque<Record>,
    /// Files that may hold earlier entries of these messages.
    earlier: Vec<u64>,
    /// Each message, alone and with each dataset, that gave an event or a fault.
    attempted: HashSet<EventId>,
}

impl Outcome {
    /// `rejections` holds the sink's and the decoder's, sorted by event, with none twice.
    pub fn of(batch: &mut Batch, mut rejections: Vec<Rejection>, earlier: Vec<u64>) -> Self {
        let mut rejected = VecDeque::new();
        let mut messages = batch.messages().zip(0..);
        for group in rejections.chunk_by_mut(|a, b| a.event.message == b.event.message) {
            let fault = |rejection: &mut Rejection| {
                let Part { dataset, element } = rejection.event.part;
                let dataset = dataset.and_then(|index| batch.datasets().get(index as usize));
                let mut reason = std::mem::take(&mut rejection.reason);
                reason.truncate(reason.floor_char_boundary(REASON_BYTES));
                reason.shrink_to_fit();
                let dataset = dataset.map(|dataset| dataset.id().to_owned());
                Fault { dataset, element, reason, retry: false }
            };
            let found = messages.find(|(_, index)| *index == group[0].event.message);
            rejected.extend(found.map(|(captured, _)| {
                Record::new(&captured, group.iter_mut().map(fault).collect())
            }));
        }
        drop(messages);

        let mut outcome = Self::new(rejected, earlier);
        if !outcome.earlier.is_empty() {
            let mut events = batch.events();
            while let Some(event) = events.read() {
                outcome.attempted.extend(attempts(event.captured.id, event.dataset.id()));
            }
        }
        outcome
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
        let fault = Fault { dataset: None, element: None, reason: reason.clone(), retry: false };
        let record =
            Record::new(&Captured { id, sequence, source: "", time_ns, message }, vec![fault]);
        Self::new([record].into(), earlier)
    }

    fn new(rejected: VecDeque<Record>, earlier: Vec<u64>) -> Self {
        let mut attempted = HashSet::new();
        for record in rejected.iter().filter(|_| !earlier.is_empty()) {
            let id = record.captured().id;
            let datasets =
                record.faults.iter().map(|fault| fault.dataset.as_deref().unwrap_or_default());
            attempted.extend(datasets.flat_map(|dataset| attempts(id, dataset)));
        }
        Self { rejected, earlier, attempted }
    }

    /// Makes it durable. After an error, calling again goes on from there.
    pub fn store(
        &mut self,
        quarantine: &Quarantine,
        sink: &str,
        no_room: NoRoom,
    ) -> Result<(), AddError> {
        while let Some(&serial) = self.earlier.last() {
            self.supersede(quarantine, sink, serial, |_| true)?;
            self.earlier.pop();
        }
        quarantine.add(sink, &mut self.rejected, no_room)
    }

    /// Replaces those entries of a file that were `sent`, and have an outcome, with that outcome.
    fn supersede(
        &mut self,
        quarantine: &Quarantine,
        sink: &str,
        serial: u64,
        sent: impl Fn(EventId) -> bool,
    ) -> Result<()> {
        let mut unplaced: HashMap<u128, &Record> =
            self.rejected.iter().map(|record| (record.captured().id, record)).collect();
        quarantine.edit(sink, serial, |record| {
            let (id, before) = (record.captured().id, record.faults.len());
            let new = unplaced.remove(&id).map_or(&[][..], |new| &new.faults);
            let renewed: HashSet<EventId> = new.iter().map(|fault| fault.event(id)).collect();
            record.faults.retain(|fault| {
                let attempt = EventId::of(id, fault.dataset.as_deref().unwrap_or_default(), None);
                let settled = sent(fault.event(id)) && self.attempted.contains(&attempt);
                !settled && !renewed.contains(&fault.event(id))
            });
            let removed = before - record.faults.len();
            record.faults.extend_from_slice(new);
            (removed + new.len()) as u64
        })?;
        let unplaced: HashSet<u128> = unplaced.into_keys().collect();
        self.rejected.retain(|record| unplaced.contains(&record.captured().id));
        Ok(())
    }
}

fn attempts(message_id: u128, dataset: &str) -> [EventId; 2] {
    [dataset, ""].map(|dataset| EventId::of(message_id, dataset, None))
}

/// The entries of one file that are being sent again.
pub struct Retry {
    pub serial: u64,
    picked: HashSet<EventId>,
    /// The datasets that the sink takes today.
    taken: Vec<String>,
}

impl Retry {
    /// Fills `batch` from the oldest file that has entries marked for a retry.
    pub fn load(quarantine: &Quarantine, sink: &str, batch: &mut Batch) -> Option<Self> {
        let (serial, records) = quarantine.next_to_retry(sink)?;
        let mut picked = HashSet::new();
        batch.clear();
        batch.set_late();
        for record in &records {
            let captured = record.captured();
            let marked = record.faults.iter().filter(|fault| fault.retry);
            picked.extend(marked.clone().map(|fault| fault.event(captured.id)));
            let part = |fault: &Fault| {
                let Some(id) = &fault.dataset else { return Some(Part::default()) };
                let index = batch.datasets().iter().position(|dataset| dataset.id() == id)?;
                Some(Part { dataset: Some(index as u32), element: fault.element })
            };
            let mut only: Vec<Part> = marked.filter_map(part).collect();
            only.sort_unstable();
            // What its source refused is not whole, and no config mends that.
            if !only.is_empty() && captured.message.fault.is_none() {
                batch.push(&captured, Some(Treatment::Only(only)));
            }
        }
        let taken = batch.datasets().iter().map(|dataset| dataset.id().to_owned()).collect();
        Some(Self { serial, picked, taken })
    }

    /// Removes what was delivered, and gives what failed again its new reason.
    pub fn settle(&self, outcome: &mut Outcome, quarantine: &Quarantine, sink: &str) -> Result<()> {
        outcome.supersede(quarantine, sink, self.serial, |event| self.picked.contains(&event))?;
        let mut unsent = 0;
        self.finish(quarantine, sink, |captured, fault| {
            let dataset = fault.dataset.as_deref();
            if outcome.attempted.contains(&EventId::of(
                captured.id,
                dataset.unwrap_or_default(),
                None,
            )) {
                return false;
            }
            let why = match dataset {
                _ if captured.message.fault.is_some() => "the message is not whole".to_owned(),
                Some(id) if self.taken.iter().all(|taken| taken != id) => {
                    format!("this sink no longer takes the dataset `{id}`")
                }
                Some(id) => {
                    format!("the dataset `{id}` no longer matches it, or makes no event of it")
                }
                None => "no dataset of this sink makes an event of it".to_owned(),
            };
            let first = fault.reason.rsplit_once(UNSENT).map_or(&*fault.reason, |(first, _)| first);
            fault.reason = format!("{first}{UNSENT}{why}");
            unsent += 1;
            true
        })?;
        if unsent > 0 {
            tracing::warn!(
                entries = unsent,
                "a retry sent nothing for some entries; `thadam quarantine list` says why"
            );
        }
        Ok(())
    }

    /// Leaves the entries in quarantine, no longer waiting to be retried.
    pub fn unmark(&self, quarantine: &Quarantine, sink: &str) -> Result<()> {
        self.finish(quarantine, sink, |_, _| false)
    }

    /// Unmarks the picked entries, and lets `amend` change them. It returns whether it did.
    fn finish(
        &self,
        quarantine: &Quarantine,
        sink: &str,
        mut amend: impl FnMut(&Captured<'_>, &mut Fault) -> bool,
    ) -> Result<()> {
        let change = |record: &mut Record| {
            let mut faults = std::mem::take(&mut record.faults);
            let (captured, mut changed) = (record.captured(), 0);
            for fault in
                faults.iter_mut().filter(|fault| self.picked.contains(&fault.event(captured.id)))
            {
                changed += u64::from(amend(&captured, fault) | std::mem::take(&mut fault.retry));
            }
            record.faults = faults;
            changed
        };
        quarantine.edit(sink, self.serial, change).map(drop)
    }
}
