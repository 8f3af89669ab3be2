//! A write-ahead log of opaque frames, with one cursor for each reader.
//!
//! Messages are numbered in the order they were appended; a frame holds a run of them.
#![allow(unused_variables)]

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another process uses the data directory")]
    Locked,
    /// `max_disk` is reached, and the cursor `holder` is still owed the oldest segment.
    #[error("the WAL is full")]
    Full { holder: String },
    #[error("the file is damaged")]
    Damaged,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A directory on a real or simulated disk. Every change is durable when the call returns.
#[derive(Clone)]
pub struct Dir;

/// Held by the one process that may change a data directory.
pub struct Lock;

/// What the first bytes of a file say it is.
#[derive(Clone, Copy)]
pub struct Magic(pub [u8; 6]);

impl Dir {
    /// Names a directory of the real disk, without touching it.
    pub fn at(path: &Path) -> Dir {
        todo!()
    }
    pub fn join(&self, name: &str) -> Dir {
        todo!()
    }
    pub fn path(&self) -> &Path {
        todo!()
    }
    /// Makes the directory and its parents, private to this user.
    pub fn create(&self) -> Result<()> {
        todo!()
    }
    pub fn lock(&self) -> Result<Lock> {
        todo!()
    }
    /// Names and sizes, sorted by name. A directory that does not exist is empty.
    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        todo!()
    }
    /// Replaces a file in one step with `bytes`, compressed and checksummed. Returns its size.
    pub fn store(&self, name: &str, magic: Magic, bytes: &[u8]) -> Result<u64> {
        todo!()
    }
    /// Reads what `store` wrote, or `None` if there is no such file.
    pub fn load(&self, name: &str, magic: Magic) -> Result<Option<Vec<u8>>> {
        todo!()
    }
    pub fn remove(&self, name: &str) -> Result<()> {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFull {
    Block,
    DropOldest,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub max_disk: u64,
    pub on_full: OnFull,
    pub retain_for: Option<Duration>,
}

/// Where a cursor resumes when its file cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    Oldest,
    Newest,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub bytes: u64,
    /// The part of `bytes` that cannot be reclaimed, because a cursor is owed it.
    pub owed_bytes: u64,
    /// Free space on the filesystem.
    pub free_bytes: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Backlog {
    pub waiting: u64,
    /// When the oldest waiting frame was captured.
    pub oldest: Option<SystemTime>,
    /// Messages that `drop_oldest` took from this cursor before it had read them.
    pub dropped: u64,
}

#[derive(Clone)]
pub struct Wal;

impl Wal {
    /// Recovers the log under `dir`, whose lock the caller holds. Returns the cursors in order.
    pub fn open(
        dir: &Dir,
        options: Options,
        cursors: &[(&str, Resume)],
    ) -> Result<(Wal, Vec<Cursor>)> {
        todo!()
    }
    pub fn appender(&self) -> Appender {
        todo!()
    }
    pub fn usage(&self) -> Usage {
        todo!()
    }
    pub fn backlog(&self, cursor: &str) -> Backlog {
        todo!()
    }
    /// Durably moves a cursor back to the first frame that may hold a message captured at or after
    /// `since`, never forward. Returns how many messages it will read again.
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        todo!()
    }
    /// Reclaims delivered segments older than `retain_for`.
    pub fn expire(&self, now: SystemTime) -> Result<()> {
        todo!()
    }
}

/// The log of a pipeline that is not running. Only `rewind` writes, and it needs the lock.
pub struct Survey;

impl Survey {
    pub fn take(dir: &Dir) -> Result<Survey> {
        todo!()
    }
    pub fn usage(&self) -> Usage {
        todo!()
    }
    pub fn backlog(&self, cursor: &str) -> Backlog {
        todo!()
    }
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        todo!()
    }
}

/// One thread's way to append. Appenders that commit together share a sync.
pub struct Appender;

impl Appender {
    /// Appends `count` messages as one frame, and blocks until it is synced.
    /// After an error, calling again is safe, and succeeds once the cause is gone.
    pub fn commit(&mut self, body: &[u8], count: u32, time: SystemTime) -> Result<()> {
        todo!()
    }
}

/// What a cursor read.
#[derive(Debug)]
pub enum Read {
    /// A frame, whose body was appended to the buffer.
    Frame { messages: Range<u64> },
    /// Synced bytes that fail their checksum; at most 1 MiB of them were appended to the buffer.
    Damage { messages: Range<u64>, place: String },
    /// Everything synced has been read.
    End,
}

pub struct Cursor;

impl Cursor {
    /// Reads the next synced frame.
    pub fn read(&mut self, into: &mut Vec<u8>) -> Result<Read> {
        todo!()
    }
    /// Marks everything read so far as delivered. This outlives the process, but not a power cut.
    pub fn advance(&mut self) -> Result<()> {
        todo!()
    }
    /// Makes the last `advance` outlive a power cut. Does nothing if it already would.
    pub fn sync(&mut self) -> Result<()> {
        todo!()
    }
}
