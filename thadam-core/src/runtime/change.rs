//! The changes that an operator can ask for. A running pipeline and a command make them alike.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tracing::info;

use super::Error;
use crate::config::StorageConfig;
use crate::quarantine::{Fault, Quarantine, Record};

/// Enough of an entry's id that a slip of the finger selects nothing.
const SHORTEST_ID: usize = 8;

/// Which entries of quarantine are meant. The default is all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub sink: Option<String>,
    /// An entry's id, or its first eight digits or more.
    pub id: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Retry(Selection),
    Purge(Selection),
    Replay { sink: String, since: SystemTime },
}

impl Selection {
    /// The selected sinks that have entries, whether or not they are still configured.
    pub(super) fn sinks(
        &self,
        storage: &StorageConfig,
        quarantine: &Quarantine,
    ) -> Result<Vec<String>, Error> {
        if let Some(id) = &self.id
            && !((SHORTEST_ID..=32).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            return Err(Error::Usage(format!(
                "`{id}` is not an entry's id: give {SHORTEST_ID} to 32 hex digits from `thadam quarantine list`"
            )));
        }
        let mut sinks = quarantine.sinks();
        if let Some(wanted) = &self.sink {
            sinks.retain(|sink| sink == wanted);
            if sinks.is_empty() {
                require_sink(storage, wanted)?;
            }
        }
        Ok(sinks)
    }

    pub(super) fn takes(&self, sink: &str, message_id: u128, fault: &Fault) -> bool {
        self.id.as_ref().is_none_or(|wanted| {
            let id = fault.entry_id(sink, message_id).hex();
            id.as_str().get(..wanted.len()).is_some_and(|start| start.eq_ignore_ascii_case(wanted))
        })
    }

    /// An id that selected nothing is a mistake.
    pub(super) fn found(&self, entries: u64) -> Result<u64, Error> {
        match &self.id {
            Some(id) if entries == 0 => Err(Error::Usage(format!(
                "quarantine has no entry `{id}`; `thadam quarantine list` shows those it has"
            ))),
            _ => Ok(entries),
        }
    }
}

impl Change {
    /// Returns how many entries or messages it touched.
    pub fn apply(
        &self,
        storage: &StorageConfig,
        quarantine: &Quarantine,
        rewind: impl FnOnce(&str, SystemTime) -> thadam_wal::Result<u64>,
    ) -> Result<u64, Error> {
        match self {
            Self::Retry(selection) => retry(selection, storage, quarantine),
            Self::Purge(selection) => purge(selection, storage, quarantine),
            Self::Replay { sink, since } => {
                require_sink(storage, sink)?;
                Ok(rewind(sink, *since)?)
            }
        }
    }

    /// Leaves a trace of it in the pipeline's log.
    pub fn log(&self, count: u64) {
        match self {
            Self::Retry(_) => {
                info!(entries = count, "an operator asked for a retry from quarantine")
            }
            Self::Purge(_) => info!(entries = count, "an operator purged quarantine"),
            Self::Replay { sink, .. } => {
                info!(sink, messages = count, "an operator asked for a replay")
            }
        }
    }
}

fn retry(
    selection: &Selection,
    storage: &StorageConfig,
    quarantine: &Quarantine,
) -> Result<u64, Error> {
    if let Some(sink) = &selection.sink {
        require_sink(storage, sink)?;
    }
    let mut marked = 0;
    let sinks = selection.sinks(storage, quarantine)?;
    for sink in sinks.iter().filter(|sink| require_sink(storage, sink).is_ok()) {
        for serial in quarantine.serials(sink) {
            marked += quarantine.edit(sink, serial, |record| {
                let id = record.captured().id;
                let selected =
                    record.faults.iter_mut().filter(|fault| selection.takes(sink, id, fault));
                selected.map(|fault| fault.retry = true).count() as u64
            })?;
        }
    }
    selection.found(marked)
}

fn purge(
    selection: &Selection,
    storage: &StorageConfig,
    quarantine: &Quarantine,
) -> Result<u64, Error> {
    let (mut purged, mut refusal) = (0, None);
    for sink in &selection.sinks(storage, quarantine)? {
        let take_out = |record: &mut Record| {
            let id = record.captured().id;
            record.faults.extract_if(.., |fault| selection.takes(sink, id, fault)).count() as u64
        };
        for serial in quarantine.serials(sink) {
            purged += match selection.id {
                Some(_) => quarantine.edit(sink, serial, take_out)?,
                None => match quarantine.remove(sink, serial) {
                    Err(error @ thadam_wal::Error::UnknownVersion { .. }) => {
                        refusal = Some(error);
                        continue;
                    }
                    removed => removed?,
                },
            };
        }
    }
    match refusal {
        Some(error) => Err(Error::Failed(format!("{purged} entries were purged, but {error}"))),
        None => selection.found(purged),
    }
}

fn require_sink(storage: &StorageConfig, id: &str) -> Result<(), Error> {
    let ids: Vec<&str> = storage.sinks.iter().map(|sink| sink.id.as_str()).collect();
    if ids.contains(&id) {
        return Ok(());
    }
    Err(Error::Usage(format!("the pipeline has no sink `{id}`; its sinks are: {}", ids.join(", "))))
}
