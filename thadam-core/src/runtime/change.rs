//! The changes that an operator can ask for. A running pipeline and a command make them alike.

use std::borrow::Borrow;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use thadam_wal::Log;
use tracing::info;

use super::error::Error;
use super::layout::{Layout, Role};
use super::selection::{Selection, Unread, require_sink};
use crate::config::StorageConfig;
use crate::quarantine::{
    AddError, EditError, Effects, NoRoom, Quarantine, RejectedMessage, RetryEnd, StoredEntry,
    Update,
};

#[derive(Serialize, Deserialize)]
pub enum Change {
    Retry {
        selection: Selection,
        /// The sink that takes over the entries of one that is no longer configured.
        to: Option<String>,
        /// Names the request, for following it.
        number: u64,
    },
    Purge(Selection),
    Replay {
        sink: String,
        since: SystemTime,
    },
    Skip {
        sink: String,
        before: Option<SystemTime>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Changed {
    /// Entries, or for a replay or a skip, messages.
    pub count: u64,
    pub unread: Unread,
}

impl Change {
    /// `log` is called only for a change that needs it.
    pub fn apply<L: Borrow<Log>>(
        &self,
        storage: &StorageConfig,
        quarantine: &Quarantine,
        log: impl FnOnce() -> thadam_wal::Result<L>,
    ) -> Result<Changed, Error> {
        match self {
            Self::Retry { selection, to, number } => {
                let editor = Editor { selection, storage, quarantine };
                editor.retry(to.as_deref(), *number)
            }
            Self::Purge(selection) => Editor { selection, storage, quarantine }.purge(),
            Self::Replay { sink, since } => {
                require_sink(storage, sink)?;
                if storage.sinks.iter().any(|label| label.id == *sink && label.is_stage()) {
                    return Err(Error::Usage(format!(
                        "`{sink}` is a derived dataset, whose results are never computed again; \
                         replay a sink that takes it, to send the stored ones"
                    )));
                }
                let from = (*since).try_into().unwrap_or(jiff::Timestamp::MAX);
                let count =
                    quarantine.replay(sink, from, || log()?.borrow().rewind(sink, *since))?;
                Ok(Changed { count, ..Changed::default() })
            }
            Self::Skip { sink, before } => {
                require_sink(storage, sink)?;
                Ok(Changed { count: log()?.borrow().skip(sink, *before)?, ..Changed::default() })
            }
        }
    }

    /// Leaves a trace of it in the pipeline's log.
    pub fn log(&self, count: u64, layout: &Layout) {
        match self {
            Self::Retry { .. } => {
                info!(entries = count, "an operator asked for a retry from quarantine")
            }
            Self::Purge(_) => info!(entries = count, "an operator purged quarantine"),
            Self::Skip { sink: stage, .. } if layout.role_of_sink(stage) != Role::Sink => {
                info!(stage, messages = count, "an operator skipped a backlog")
            }
            Self::Skip { sink, .. } => {
                info!(sink, messages = count, "an operator skipped a backlog")
            }
            Self::Replay { sink, .. } => {
                info!(sink, messages = count, "an operator asked for a replay")
            }
        }
    }
}

/// Changes the selected entries, one file at a time.
struct Editor<'a> {
    selection: &'a Selection,
    storage: &'a StorageConfig,
    quarantine: &'a Quarantine,
}

impl Editor<'_> {
    fn retry(&self, to: Option<&str>, number: u64) -> Result<Changed, Error> {
        self.check_retry(to)?;
        let requests = &self.quarantine.requests;
        requests.begin(number);
        let mark = |entry: &mut StoredEntry| {
            entry.retry = true;
            requests.mark(number, &mut entry.requests);
        };
        self.each_file("marked for a retry", |sink, serial| match to {
            Some(to) => self.hand_over(sink, serial, to, mark),
            None if !self.is_configured(sink) => Ok(0),
            None => self.quarantine.edit(sink, serial, |message, effects| {
                let id = message.captured().id;
                for entry in &mut message.entries {
                    if self.selection.takes(sink, id, entry) {
                        mark(entry);
                        effects.touched += 1;
                    }
                }
            }),
        })
    }

    /// Entries go to another sink only on request, since a sink that is gone may have been removed
    /// and not renamed.
    fn check_retry(&self, to: Option<&str>) -> Result<(), Error> {
        let usage = |message: String| Err(Error::Usage(message));
        match (self.selection.sink.as_deref(), to) {
            (None, None) => Ok(()),
            (None, Some(_)) => usage("--to needs --sink, with the id that the sink had".to_owned()),
            (Some(sink), Some(_)) if self.is_configured(sink) => usage(format!(
                "the pipeline still has the sink `{sink}`, which retries its own entries; leave out --to"
            )),
            (Some(_), Some(to)) => require_sink(self.storage, to),
            (Some(sink), None) => match require_sink(self.storage, sink) {
                Err(error) if self.quarantine.summary().sink(sink).totals.entries > 0 => {
                    usage(format!("{error}. If `{sink}` was renamed, add --to with its new id"))
                }
                checked => checked,
            },
        }
    }

    /// Copies a file's selected entries to the sink `to`, marked, and then takes them out. If that
    /// is cut short and asked for again, the new copies replace the old.
    fn hand_over(
        &self,
        sink: &str,
        serial: u64,
        to: &str,
        mark: impl Fn(&mut StoredEntry),
    ) -> Result<u64, EditError> {
        let quarantine = self.quarantine;
        let mut messages =
            quarantine.read(sink, serial).map_err(EditError::Read)?.unwrap_or_default();
        for message in &mut messages {
            message.entries = self.take_out(sink, message);
            message.entries.iter_mut().for_each(&mark);
        }
        messages.retain(|message| !message.entries.is_empty());
        let sequences = messages.iter().map(RejectedMessage::sequence);
        let Some((first, last)) = sequences.clone().min().zip(sequences.max()) else {
            return Ok(0);
        };
        let earlier = quarantine.overlapping(to, &(first..=last));
        match Update::of_messages(messages, earlier).store(quarantine, to, NoRoom::Overdraw) {
            Ok(()) => {}
            Err(AddError::Disk(error)) => return Err(EditError::Write(error)),
            // They stay where they are.
            Err(AddError::Full) => return Ok(0),
        }
        quarantine.edit(sink, serial, |message, effects| {
            effects.touched += self.take_out(sink, message).len() as u64;
        })
    }

    fn purge(&self) -> Result<Changed, Error> {
        self.each_file("purged", |sink, serial| {
            let purge_selected = |message: &mut RejectedMessage, effects: &mut Effects| {
                for mut entry in self.take_out(sink, message) {
                    effects.purged_events += entry.events;
                    effects.end_retry(&mut entry, RetryEnd::Purged);
                }
            };
            match self.selection.id {
                Some(_) => self.quarantine.edit(sink, serial, purge_selected),
                None => self.quarantine.purge_file(sink, serial),
            }
        })
    }

    /// Goes on past what cannot be read, and stops at what cannot be written.
    fn each_file(
        &self,
        done: &str,
        change: impl Fn(&str, u64) -> Result<u64, EditError>,
    ) -> Result<Changed, Error> {
        let Changed { mut count, mut unread } = Changed::default();
        for (sink, serial) in self.selection.files(self.storage, self.quarantine, &mut unread)? {
            match change(&sink, serial) {
                Ok(entries) => count += entries,
                Err(EditError::Read(error)) => {
                    unread.add(self.quarantine.entries_in(&sink, serial), &error);
                }
                Err(EditError::Write(error)) => {
                    return Err(Error::Failed(format!("{error} ({count} entries were {done})")));
                }
            }
        }
        self.selection.require_found(count, &unread)?;
        Ok(Changed { count, unread })
    }

    fn take_out(&self, sink: &str, message: &mut RejectedMessage) -> Vec<StoredEntry> {
        let id = message.captured().id;
        message.entries.extract_if(.., |entry| self.selection.takes(sink, id, entry)).collect()
    }

    fn is_configured(&self, sink: &str) -> bool {
        self.storage.sinks.iter().any(|label| label.id == sink)
    }
}
