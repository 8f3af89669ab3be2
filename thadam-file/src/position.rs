//! A place in a file, and the proof that a file still has what was read up to there.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use thadam_plugin::message::nanoseconds;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A file is known by this many bytes at its start, and as many before the position.
pub const PROOF_BYTES: u64 = 4096;

/// It is stored as JSON, so its fields keep their names and their meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// A hash of the file name in the config's `path`.
    pub name: u64,
    pub inode: u64,
    pub offset: u64,
    pub fingerprint: u64,
    /// Within a line that was too long.
    pub skipping: bool,
    /// The file at the last read. Version 0.1.0 did not store it.
    pub seen: Option<Stat>,
    /// The rows of a CSV that were read. At offset 0, they are those of the file before.
    pub rows: Option<Rows>,
}

/// Proves that a table still has the rows that were read, whatever stands above them now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub first: u64,
    /// In bytes.
    pub length: u64,
    last: u64,
}

impl Rows {
    /// Of rows that end as `before` does.
    pub fn new(first: u64, length: u64, before: &[u8]) -> Self {
        let last = &before[before.len().saturating_sub(length.min(PROOF_BYTES) as usize)..];
        Self { first, length, last: xxh3_64(last) }
    }
}

/// A file's length, and its times in nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub length: u64,
    pub modified: i64,
    /// Not every filesystem keeps it.
    pub created: Option<i64>,
}

impl Stat {
    pub fn of(file: &Metadata) -> Self {
        Self {
            length: file.len(),
            modified: file.modified().map_or(0, nanoseconds),
            created: file.created().ok().map(nanoseconds),
        }
    }

    /// A copy may keep the time at which its original was modified.
    pub fn written(&self) -> i64 {
        self.began().max(self.modified)
    }

    /// What a log's files are ordered by.
    pub fn began(&self) -> i64 {
        self.created.unwrap_or(self.modified)
    }
}

impl Position {
    pub fn at_start(path: &Path, file: &Metadata) -> Self {
        Self {
            name: hash_of_name(path),
            inode: file.ino(),
            offset: 0,
            fingerprint: fingerprint(0, b"", b""),
            skipping: false,
            seen: Some(Stat::of(file)),
            rows: None,
        }
    }

    pub fn renamed(self, path: &Path) -> Self {
        Self { name: hash_of_name(path), ..self }
    }

    /// Whether the config had this `path` when the position was taken.
    pub fn is_for(&self, path: &Path) -> bool {
        self.name == hash_of_name(path)
    }

    /// Whether so much was read that no other file has the same by chance, as it may a header.
    pub fn is_distinctive(&self) -> bool {
        self.offset >= PROOF_BYTES
    }

    /// Whether the file had more than was read.
    pub fn has_unread(&self) -> bool {
        self.seen.is_some_and(|seen| seen.length > self.offset)
    }

    /// Whether `file` has the bytes that were read. Any file does, if none were.
    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        let mut before = Vec::new();
        self.read_around(file, 0, &mut before)?;
        Ok(self.is_proved_by(&read_head(file)?, &before))
    }

    /// Reads the bytes before the position that prove it, and up to `more` after it.
    /// Returns where the position is among them, unless the file is too short.
    pub fn read_around(&self, file: &File, more: usize, into: &mut Vec<u8>) -> io::Result<usize> {
        let proof = self.offset.min(PROOF_BYTES);
        read_at(file, self.offset - proof, proof + more as u64, into)?;
        Ok(into.len().min(proof as usize))
    }

    pub fn is_proved_by(&self, head: &[u8], before: &[u8]) -> bool {
        fingerprint(self.offset, head, before) == self.fingerprint
    }
}

/// Of a file that starts with `head`, and has `before` just before `offset`.
pub fn fingerprint(offset: u64, head: &[u8], before: &[u8]) -> u64 {
    let proof = offset.min(PROOF_BYTES) as usize;
    let head = &head[..proof.min(head.len())];
    xxh3_64_with_seed(&before[before.len().saturating_sub(proof)..], xxh3_64(head))
}

pub fn read_head(file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    read_at(file, 0, PROOF_BYTES, &mut head)?;
    Ok(head)
}

pub fn read_at(mut file: &File, offset: u64, most: u64, into: &mut Vec<u8>) -> io::Result<()> {
    into.clear();
    into.reserve(most as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(most).read_to_end(into).map(drop)
}

fn hash_of_name(path: &Path) -> u64 {
    xxh3_64(path.file_name().unwrap_or_default().as_encoded_bytes())
}
