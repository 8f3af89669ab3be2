//! Sends the marked entries of one file again, and settles them.

use std::collections::{HashMap, HashSet};

use thadam_data::event::{EventId, Part};
use thadam_plugin::host::Treatment;
use thadam_plugin::{Batch, Rejection};
use thadam_wal::Result;

use super::files::EditError;
use super::message::{RejectedMessage, StoredEntry};
use super::requests::{RetryEnd, Sending};
use super::store::{Effects, Quarantine};
use super::update::{Update, shortened};

/// Stands between an entry's reason and why its last retry could not even try it.
const UNSENT: &str = "; the last retry sent nothing: ";

/// The entries of one file that are being sent again. Dropping it leaves them as they are.
pub struct Retry {
    serial: u64,
    /// Each as it was when it was loaded, with its message's id.
    picked: HashMap<EventId, (u128, StoredEntry)>,
    /// The datasets that the sink takes today.
    datasets: Vec<String>,
    _sending: Sending,
}

impl Retry {
    /// Fills `batch` from the oldest file that has entries marked for a retry.
    pub fn load(quarantine: &Quarantine, sink: &str, batch: &mut Batch) -> Option<Self> {
        let (serial, messages, _sending) = quarantine.next_to_retry(sink)?;
        let datasets = Vec::from_iter(batch.datasets().iter().map(|it| it.id().to_owned()));
        let layouts = Vec::from_iter(batch.datasets().iter().map(|it| it.layout()));
        let part = |entry: &StoredEntry| {
            let Some(id) = &entry.dataset else { return Some(Part::default()) };
            let index = datasets.iter().position(|dataset| dataset == id)?;
            // After a mend that moves the elements, any of them may be the one that failed.
            let has_moved = entry.layout.is_some_and(|layout| layout != layouts[index]);
            Some(Part {
                dataset: Some(index as u32),
                element: entry.element.filter(|_| !has_moved),
            })
        };
        let mut picked = HashMap::new();
        batch.clear();
        batch.set_late();
        for message in &messages {
            let captured = message.captured();
            let marked = message.entries.iter().filter(|entry| entry.retry);
            let id = captured.id;
            picked.extend(marked.clone().map(|entry| (entry.event(id), (id, entry.clone()))));
            let mut only: Vec<Part> = marked.filter_map(part).collect();
            only.sort_unstable();
            // What its source refused is not whole, or was denied, and no config mends that.
            if !only.is_empty() && captured.message.fault.is_none() {
                batch.push(&captured, Some(Treatment::Only(only)));
            }
        }
        Some(Self { serial, picked, datasets, _sending })
    }

    /// What the write of its batch changes, for [`settle`](Self::settle).
    pub fn update(&self, batch: &mut Batch, rejections: Vec<Rejection>) -> Update {
        Update::of(batch, rejections, vec![self.serial])
    }

    /// Removes what was delivered, and gives the rest their new reasons, in one durable step.
    /// After an error it can be called again.
    pub fn settle(&self, update: &Update, quarantine: &Quarantine, sink: &str) -> Result<()> {
        let (failed, mut present, mut unsent) = (update.failed(), HashSet::new(), 0);
        let new_entries = |id| failed.get(&id).copied().unwrap_or_default();
        let edited = quarantine.edit(sink, self.serial, |message, effects| {
            let id = message.captured().id;
            present.extend(message.entries.iter().map(|entry| entry.event(id)));
            let is_whole = message.captured().message.fault.is_none();
            for entry in self.picked_of(message) {
                if update.end_of(id, entry, new_entries(id)).is_none() {
                    self.explain_unsent(entry, is_whole, effects);
                    unsent += 1;
                }
            }
            update.replace(message, new_entries(id), |it| self.picked.contains_key(&it), effects);
        });
        match edited {
            Err(EditError::Write(error)) => return Err(error),
            // Its entries stay marked, and are sent again once the file can be read.
            Err(EditError::Read(_)) => return Ok(()),
            Ok(_) if unsent > 0 => tracing::warn!(
                entries = unsent,
                "a retry sent nothing for some entries; `thadam quarantine list` says why"
            ),
            Ok(_) => {}
        }
        for (_, (id, entry)) in self.picked.iter().filter(|(event, _)| !present.contains(*event)) {
            if let Some(RetryEnd::Delivered) = update.end_of(*id, entry, new_entries(*id)) {
                quarantine.requests.count(&entry.requests, &RetryEnd::DeliveredAfterAll);
            }
        }
        Ok(())
    }

    /// Leaves the entries in quarantine, and unmarked, before an at-most-once sink sends them.
    pub fn unmark(&self, quarantine: &Quarantine, sink: &str) -> Result<()> {
        self.edit_picked(quarantine, sink, |entry, effects| {
            entry.retry = false;
            effects.touched += 1;
        })
    }

    /// Leaves the entries in quarantine, and unmarked, after a write that is not to be repeated.
    pub fn fail(&self, reason: String, quarantine: &Quarantine, sink: &str) -> Result<()> {
        let reason = shortened(reason);
        self.edit_picked(quarantine, sink, |entry, effects| {
            effects.end_retry(entry, RetryEnd::Rejected(reason.clone()));
        })
    }

    /// For when the file cannot be written: its marks are passed over until the next start, or the
    /// next request for a retry, so that the sink can go on. It needs no free space.
    pub fn postpone(&self, quarantine: &Quarantine, sink: &str) {
        quarantine.postpone_retry(sink, self.serial);
    }

    fn edit_picked(
        &self,
        quarantine: &Quarantine,
        sink: &str,
        change: impl Fn(&mut StoredEntry, &mut Effects),
    ) -> Result<()> {
        let edited = quarantine.edit(sink, self.serial, |message, effects| {
            self.picked_of(message).for_each(|entry| change(entry, effects));
        });
        edited.map(drop).map_err(|(EditError::Read(error) | EditError::Write(error))| error)
    }

    fn picked_of<'a>(
        &self,
        message: &'a mut RejectedMessage,
    ) -> impl Iterator<Item = &'a mut StoredEntry> {
        let id = message.captured().id;
        message.entries.iter_mut().filter(move |entry| self.picked.contains_key(&entry.event(id)))
    }

    fn explain_unsent(&self, entry: &mut StoredEntry, is_whole: bool, effects: &mut Effects) {
        let why = match &entry.dataset {
            _ if !is_whole => {
                "its source refused the message, and no config changes that".to_owned()
            }
            Some(id) if !self.datasets.contains(id) => {
                format!("this sink no longer takes the dataset `{id}`")
            }
            Some(id) => format!("the dataset `{id}` no longer matches it, or makes no event of it"),
            None => "no dataset of this sink makes an event of it".to_owned(),
        };
        let first = entry.reason.rsplit_once(UNSENT).map_or(&*entry.reason, |(first, _)| first);
        entry.reason = format!("{first}{UNSENT}{why}");
        let end = if is_whole { RetryEnd::Unmatched } else { RetryEnd::Rejected };
        effects.end_retry(entry, end(entry.reason.clone()));
    }
}
