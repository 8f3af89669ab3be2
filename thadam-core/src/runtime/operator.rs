//! What the commands use to look at and act on a pipeline's data.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant, SystemTime};

use thadam_wal::{Dir, Lock, Survey};

use super::Error;
use super::change::{Change, Selection};
use super::control::{self, Request};
use super::status::Status;
use crate::config::StorageConfig;
use crate::quarantine::Quarantine;
use thadam_data::event::EventId;

/// A pipeline that is starting or stopping holds the lock without answering.
const WAIT_FOR_PIPELINE: Duration = Duration::from_secs(6);

/// Looks at and acts on a pipeline's data, whether or not it is running.
pub struct Operator {
    storage: StorageConfig,
    dir: Dir,
}

/// One event that one sink could not deliver.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub id: EventId,
    pub sink: &'a str,
    pub dataset: Option<&'a str>,
    pub topic: &'a str,
    /// When it was captured.
    pub time: jiff::Timestamp,
    pub reason: &'a str,
    pub payload: &'a [u8],
    pub retrying: bool,
}

enum Access {
    Running(UnixStream),
    Stopped(Lock),
}

impl Operator {
    pub fn new(storage: StorageConfig) -> Self {
        Self { dir: Dir::at(&storage.data_dir), storage }
    }

    pub fn status(&self) -> Result<Status, Error> {
        match self.access()? {
            Access::Running(stream) => control::ask(stream, &Request::Status),
            Access::Stopped(lock) => {
                drop(lock);
                let survey = Survey::take(&self.dir)?;
                let backlog = |sink: &str| survey.backlog(sink);
                Ok(Status::of_data(&self.storage, &survey.usage(), backlog, &self.quarantine()?))
            }
        }
    }

    /// Shows `visit` each selected entry, oldest first within a sink, until it breaks.
    pub fn quarantined(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Entry<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        self.require_data()?;
        let mut quarantine = self.quarantine()?;
        let mut shown = 0;
        for sink in &selection.sinks(&self.storage, &quarantine)? {
            for serial in quarantine.serials(sink) {
                let mut records = quarantine.read(sink, serial);
                if records.is_none() {
                    // A running pipeline may have rewritten the file since it was listed.
                    quarantine = self.quarantine()?;
                    records = quarantine.read(sink, serial);
                }
                for record in &records.unwrap_or_default() {
                    let captured = record.captured();
                    for fault in record
                        .faults
                        .iter()
                        .filter(|fault| selection.takes(sink, captured.id, fault))
                    {
                        shown += 1;
                        let entry = Entry {
                            id: fault.entry_id(sink, captured.id),
                            sink,
                            dataset: fault.dataset.as_deref(),
                            topic: captured.message.topic,
                            time: jiff::Timestamp::from_nanosecond(captured.time_ns.into())
                                .unwrap_or_default(),
                            reason: &fault.reason,
                            payload: captured.message.payload,
                            retrying: fault.retry,
                        };
                        if visit(entry).is_break() {
                            return Ok(());
                        }
                    }
                }
            }
        }
        selection.found(shown).map(drop)
    }

    /// Durably marks entries to be sent again, and returns how many.
    pub fn retry(&self, selection: &Selection) -> Result<u64, Error> {
        self.change(Change::Retry(selection.clone()))
    }

    /// Deletes entries, and returns how many.
    pub fn purge(&self, selection: &Selection) -> Result<u64, Error> {
        self.change(Change::Purge(selection.clone()))
    }

    /// Durably makes a sink send again what was captured since then. Returns how many messages.
    pub fn replay(&self, sink: &str, since: SystemTime) -> Result<u64, Error> {
        self.change(Change::Replay {
            sink: sink.to_owned(),
            since: since.max(SystemTime::UNIX_EPOCH),
        })
    }

    /// Fails, with advice, unless a pipeline has run in the data directory and we may read it.
    pub fn require_data(&self) -> Result<(), Error> {
        let path = self.storage.data_dir.display();
        self.storage.data_dir.join("wal").read_dir().map(drop).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Error::Failed(format!(
                "{path} is private to the pipeline's user; run this command as that user, or with sudo"
            )),
            ErrorKind::NotFound | ErrorKind::NotADirectory => Error::Usage(format!(
                "{path} holds no pipeline's data; check pipeline.data_dir, or start the pipeline with `thadam run`"
            )),
            _ => Error::Failed(format!("cannot read {path}: {error}")),
        })
    }

    fn change(&self, change: Change) -> Result<u64, Error> {
        match self.access()? {
            Access::Running(stream) => control::ask(stream, &Request::Change(change)),
            Access::Stopped(_lock) => {
                let rewind = |sink: &str, since| Survey::take(&self.dir)?.rewind(sink, since);
                change.apply(&self.storage, &self.quarantine()?, rewind)
            }
        }
    }

    fn access(&self) -> Result<Access, Error> {
        self.require_data()?;
        let began = Instant::now();
        loop {
            if let Ok(stream) = control::connect(&self.storage.data_dir) {
                return Ok(Access::Running(stream));
            }
            match self.dir.lock() {
                Err(thadam_wal::Error::Locked) if began.elapsed() < WAIT_FOR_PIPELINE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                locked => return Ok(Access::Stopped(locked?)),
            }
        }
    }

    fn quarantine(&self) -> Result<Quarantine, Error> {
        Ok(Quarantine::open(&self.dir, self.storage.quarantine)?)
    }
}
