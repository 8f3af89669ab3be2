//! Which entries of quarantine a command means.

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::config::StorageConfig;
use crate::quarantine::{Quarantine, StoredEntry};

/// Enough of an entry's id that a slip of the finger selects nothing.
const SHORTEST_ID: usize = 8;

/// Which entries of quarantine are meant. The default is all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub sink: Option<String>,
    /// An entry's id, or its first eight digits or more.
    pub id: Option<String>,
}

/// The part of quarantine that a command could not read, and left as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unread {
    /// The entries of the files that could not be read. Those of a folder are not known.
    pub entries: u64,
    /// The first error. `None` if everything was read.
    pub error: Option<String>,
}

impl Unread {
    pub(super) fn add(&mut self, entries: u64, error: &thadam_wal::Error) {
        self.entries = self.entries.saturating_add(entries);
        self.error.get_or_insert_with(|| format!("part of quarantine was passed over: {error}"));
    }
}

impl Selection {
    /// The selected files of each selected sink, configured or not, oldest first.
    pub(super) fn files(
        &self,
        storage: &StorageConfig,
        quarantine: &Quarantine,
        unread: &mut Unread,
    ) -> Result<Vec<(String, u64)>, Error> {
        if let Some(id) = &self.id
            && !((SHORTEST_ID..=32).contains(&id.len())
                && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            return Err(Error::Usage(format!(
                "`{id}` is not an entry's id: give {SHORTEST_ID} to 32 hex digits from `thadam quarantine list`"
            )));
        }
        let (mut sinks, unlisted) = quarantine.sinks();
        sinks.retain(|sink| self.sink.as_ref().is_none_or(|wanted| sink == wanted));
        match (&self.sink, unlisted) {
            (Some(_), _) if !sinks.is_empty() => {}
            (_, Some(error)) => unread.add(0, &error),
            (Some(wanted), None) => require_sink(storage, wanted)?,
            (None, None) => {}
        }
        let mut files = Vec::new();
        for sink in sinks {
            match quarantine.serials(&sink) {
                Ok(serials) => files.extend(serials.into_iter().map(|it| (sink.clone(), it))),
                Err(error) => unread.add(0, &error),
            }
        }
        Ok(files)
    }

    pub(super) fn takes(&self, sink: &str, message_id: u128, entry: &StoredEntry) -> bool {
        self.id.as_ref().is_none_or(|wanted| {
            let id = entry.id(sink, message_id).hex();
            id.as_str().get(..wanted.len()).is_some_and(|start| start.eq_ignore_ascii_case(wanted))
        })
    }

    /// An id that selected nothing is a mistake, unless its entry may be among the `unread`.
    pub(super) fn require_found(&self, entries: u64, unread: &Unread) -> Result<(), Error> {
        match &self.id {
            Some(id) if entries == 0 && unread.error.is_none() => Err(Error::Usage(format!(
                "quarantine has no entry `{id}`; `thadam quarantine list` shows those it has"
            ))),
            _ => Ok(()),
        }
    }
}

pub(super) fn require_sink(storage: &StorageConfig, id: &str) -> Result<(), Error> {
    let ids: Vec<&str> = storage.sinks.iter().map(|sink| sink.id.as_str()).collect();
    if ids.contains(&id) {
        return Ok(());
    }
    Err(Error::Usage(format!("the pipeline has no sink `{id}`; its sinks are: {}", ids.join(", "))))
}
