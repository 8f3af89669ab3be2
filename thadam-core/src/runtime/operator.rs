//! What the commands use to look at and act on a pipeline's data.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use thadam_wal::{Dir, Lock};

use super::change::{Change, Changed};
use super::control::{self, Request};
use super::error::Error;
use super::plugin_losses::PluginLosses;
use super::reload::Reloaded;
use super::selection::{Selection, Unread};
use super::status::Status;
use super::{name, socket};
use crate::config::{FileIdentity, StorageConfig};
use crate::owed::Owed;
use crate::quarantine::{Quarantine, RejectedMessage, RetryCounts};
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

/// A request for a retry, which [`Operator::retry_counts`] follows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryRequest {
    /// How many entries it marked.
    pub entries: u64,
    pub unread: Unread,
    number: u64,
}

enum Access {
    Running(UnixStream),
    Stopped(Lock),
}

impl Operator {
    pub fn new(storage: StorageConfig) -> Self {
        Self::on(Dir::at(&storage.data_dir), storage)
    }

    /// As [`new`](Self::new), with the data in `dir`, which may be on a simulated disk. The socket
    /// for commands stays in the configured directory.
    pub fn on(dir: Dir, storage: StorageConfig) -> Self {
        Self { storage, dir }
    }

    /// The config that it was made with.
    pub fn storage(&self) -> &StorageConfig {
        &self.storage
    }

    pub fn status(&self) -> Result<Status, Error> {
        match self.access()? {
            Access::Running(stream) => control::ask(stream, &Request::Status),
            Access::Stopped(lock) => {
                drop(lock);
                let log = Owed::stopped_log(&self.dir)?;
                let mut status = Status::of_data(&self.storage, &log, &self.quarantine());
                status.add_losses(PluginLosses::load(&self.dir)?);
                Ok(status)
            }
        }
    }

    /// Fails with [`Error::Usage`] if another pipeline runs in the data directory, or is owed
    /// something there. Every change is then refused.
    pub fn check_name(&self) -> Result<(), Error> {
        match self.access()? {
            Access::Running(stream) => self.check_running_name(stream),
            Access::Stopped(_lock) => self.check_stored_name(),
        }
    }

    /// Whether a pipeline listens for commands. It takes no lock, so it never hinders a start.
    pub fn is_running(&self) -> bool {
        socket::connect(&self.storage.data_dir).is_ok()
    }

    /// Shows `visit` each selected entry, oldest first within a sink, until it breaks. Returns what
    /// could not be read.
    pub fn quarantined(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Entry<'_>) -> ControlFlow<()>,
    ) -> Result<Unread, Error> {
        self.require_data()?;
        let mut quarantine = self.quarantine();
        let (mut shown, mut unread) = (0, Unread::default());
        for (sink, serial) in selection.files(&self.storage, &quarantine, &mut unread)? {
            let mut read = quarantine.read(&sink, serial);
            if let Ok(None) = read {
                // A running pipeline may have rewritten the file since it was listed.
                quarantine = self.quarantine();
                read = quarantine.read(&sink, serial);
            }
            if let Err(error) = &read {
                unread.add(quarantine.entries_in(&sink, serial), error);
            }
            let messages = read.iter().flatten().flatten();
            for entry in messages.flat_map(|message| entries_of(message, &sink, selection)) {
                shown += 1;
                if visit(entry).is_break() {
                    return Ok(unread);
                }
            }
        }
        selection.require_found(shown, &unread)?;
        Ok(unread)
    }

    /// Durably marks entries to be sent again, and returns how many.
    pub fn retry(&self, selection: &Selection) -> Result<u64, Error> {
        let request = self.request_retry(selection, None)?;
        all_read(request.entries, request.unread, "marked for a retry")
    }

    /// As [`retry`](Self::retry), but it can be followed. With `to`, that sink takes over the
    /// entries of the selected one, which is no longer configured.
    pub fn request_retry(
        &self,
        selection: &Selection,
        to: Option<&str>,
    ) -> Result<RetryRequest, Error> {
        let (selection, to, number) = (selection.clone(), to.map(str::to_owned), fastrand::u64(..));
        let Changed { count, unread } = self.change(Change::Retry { selection, to, number })?;
        Ok(RetryRequest { entries: count, unread, number })
    }

    /// What has become of a request's entries. `None` unless the pipeline that took it still runs.
    pub fn retry_counts(&self, request: &RetryRequest) -> Result<Option<RetryCounts>, Error> {
        match self.access()? {
            Access::Running(stream) => control::ask(stream, &Request::RetryCounts(request.number)),
            Access::Stopped(_) => Ok(None),
        }
    }

    /// Deletes entries, and returns how many.
    pub fn purge(&self, selection: &Selection) -> Result<u64, Error> {
        let Changed { count, unread } = self.change(Change::Purge(selection.clone()))?;
        all_read(count, unread, "purged")
    }

    /// Durably makes a sink send again what was captured since then. Returns how many messages.
    pub fn replay(&self, sink: &str, since: SystemTime) -> Result<u64, Error> {
        self.change(Change::Replay {
            sink: sink.to_owned(),
            since: since.max(SystemTime::UNIX_EPOCH),
        })
        .map(|changed| changed.count)
    }

    /// Durably gives up what waits for a sink, or only what was captured `before`. Returns how many
    /// messages.
    pub fn skip(&self, sink: &str, before: Option<SystemTime>) -> Result<u64, Error> {
        self.change(Change::Skip { sink: sink.to_owned(), before }).map(|changed| changed.count)
    }

    /// Has the running pipeline load its config again, and put it in force, all or nothing. `file`
    /// must be the one that it was started with. The sinks `to_skip`, which it removes, give up
    /// their backlog.
    pub fn reload(&self, file: &Path, to_skip: &[String]) -> Result<Reloaded, Error> {
        match self.access() {
            Ok(Access::Running(stream)) => control::ask(
                stream,
                &Request::Reload { file: FileIdentity::of(file), to_skip: to_skip.to_vec() },
            ),
            Ok(Access::Stopped(_)) | Err(Error::Usage(_)) => Err(Error::Failed(format!(
                "no pipeline is running on {}; start it with `thadam run`. If pipeline.data_dir \
                 was changed, that needs a restart",
                self.storage.data_dir.display()
            ))),
            Err(error) => Err(error),
        }
    }

    /// Whether the WAL holds anything that was captured since then, whichever sink takes it.
    pub fn holds_since(&self, since: SystemTime) -> Result<bool, Error> {
        Ok(Owed::stopped_log(&self.dir)?.holds_since(since)?)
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

    fn change(&self, change: Change) -> Result<Changed, Error> {
        self.check_name()?;
        match self.access()? {
            Access::Running(stream) => control::ask(stream, &Request::Change(change)),
            Access::Stopped(_lock) => {
                self.check_stored_name()?;
                change.apply(&self.storage, &self.quarantine(), || Owed::stopped_log(&self.dir))
            }
        }
    }

    fn check_running_name(&self, stream: UnixStream) -> Result<(), Error> {
        let status: Status = control::ask(stream, &Request::Status)?;
        status.written_name.map_or(Ok(()), |running| name::check_running(&running, &self.storage))
    }

    fn check_stored_name(&self) -> Result<(), Error> {
        name::check(&self.dir, &self.storage, || is_owed(&self.dir, &self.storage)).map(drop)
    }

    fn access(&self) -> Result<Access, Error> {
        let began = Instant::now();
        loop {
            // The socket comes first, since the disk may hang.
            let unreachable = match socket::connect(&self.storage.data_dir) {
                Ok(stream) => return Ok(Access::Running(stream)),
                Err(error) => error,
            };
            self.require_data()?;
            match self.dir.lock() {
                Err(thadam_wal::Error::Locked) if began.elapsed() < WAIT_FOR_PIPELINE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(thadam_wal::Error::Locked) => {
                    return Err(Error::Failed(format!(
                        "{} is in use, but its socket for commands does not answer \
                         ({unreachable}). If the pipeline is starting, or another command is at \
                         work, try again. If its log says that it cannot make the socket, run this \
                         command in its container, or use its admin port",
                        self.storage.data_dir.display()
                    )));
                }
                locked => return Ok(Access::Stopped(locked?)),
            }
        }
    }

    fn quarantine(&self) -> Quarantine {
        Quarantine::open(&self.dir, &self.storage)
    }
}

/// Whether any sink of a stopped pipeline, configured now or not, has something to send.
pub(super) fn is_owed(dir: &Dir, storage: &StorageConfig) -> Result<bool, Error> {
    let quarantine = Quarantine::open(dir, storage).summary();
    let has_retries = quarantine.sinks.values().any(|sink| sink.totals.retrying > 0);
    Ok(has_retries || Owed::stopped_log(dir)?.has_backlog())
}

fn entries_of<'a>(
    message: &'a RejectedMessage,
    sink: &'a str,
    selection: &'a Selection,
) -> impl Iterator<Item = Entry<'a>> {
    let captured = message.captured();
    let selected = message.entries.iter().filter(move |it| selection.takes(sink, captured.id, it));
    selected.map(move |entry| Entry {
        id: entry.id(sink, captured.id),
        sink,
        dataset: entry.dataset.as_deref(),
        topic: captured.message.topic,
        time: jiff::Timestamp::from_nanosecond(captured.time_ns.into()).unwrap_or_default(),
        reason: &entry.reason,
        payload: captured.message.payload,
        retrying: entry.retry,
    })
}

fn all_read(entries: u64, unread: Unread, done: &str) -> Result<u64, Error> {
    match unread.error {
        Some(error) => Err(Error::Failed(format!("{entries} entries were {done}, but {error}"))),
        None => Ok(entries),
    }
}
