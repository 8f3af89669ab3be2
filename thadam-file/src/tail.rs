//! Reads a regular file from a position, through rotation and overwriting.
//!
//! Each read starts a little before the position, and so proves that the bytes before it are still
//! the ones that were captured. Half a line is never held: it is read again.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::lines::Lines;
use crate::{CHUNK_BYTES, folder_of, is_same_file};
use thadam_plugin::Capture;

/// A file is known by this many bytes at its start, and as many before the position.
const PROOF_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// A hash of the `path` that the file had.
    name: u64,
    inode: u64,
    pub offset: u64,
    fingerprint: u64,
    /// Within a line that was too long.
    skipping: bool,
}

#[derive(PartialEq, Eq)]
pub enum Progress {
    More,
    /// There is no whole line left to read, for now.
    AtEnd,
}

pub struct Tail {
    path: PathBuf,
    file: File,
    /// Every line before it has been pushed.
    pub position: Position,
    head: Vec<u8>,
    /// The bytes before the position that prove it, and then new ones.
    window: Vec<u8>,
    /// How many new bytes to read: more than a line.
    wanted: usize,
}

impl Tail {
    /// Resumes at `position` if the file, or the one that it was rotated to, still has what was read.
    pub fn open(path: &Path, position: Option<Position>) -> io::Result<Self> {
        if let Some(position) = position
            && let Some(file) = find_by_inode(path, position)
        {
            let mut tail = Self { position, ..Self::at_start(path, file)? };
            if tail.fill()?.is_some() {
                return Ok(tail);
            }
        }
        let mut tail = Self::at_start(path, File::open(path)?)?;
        if let Some(position) = position {
            // A copy of the file has another inode, and is resumed all the same.
            let Position { name, inode, .. } = tail.position;
            tail.position = Position { name, inode, ..position };
        }
        Ok(tail)
    }

    fn at_start(path: &Path, file: File) -> io::Result<Self> {
        let (name, inode) = (name_of(path), file.metadata()?.ino());
        let position = Position {
            name,
            inode,
            offset: 0,
            fingerprint: fingerprint(b"", b""),
            skipping: false,
        };
        let (head, window) = (Vec::new(), Vec::new());
        Ok(Self { path: path.to_owned(), file, position, head, window, wanted: CHUNK_BYTES })
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Captures some lines. While it `follow`s, the last line waits for its newline.
    pub fn read(
        &mut self,
        lines: &Lines,
        follow: bool,
        capture: &mut Capture,
    ) -> io::Result<Progress> {
        // Asked before the read, so that the read sees all that the writer left in the old file.
        let rotated = self.is_rotated()?;
        let Some(new) = self.fill()? else {
            tracing::warn!("{} has new content, which is read from its start", self.path.display());
            *self = Self::at_start(&self.path, self.file.try_clone()?)?;
            return Ok(Progress::More);
        };
        let input = &self.window[new..];
        let at_end = input.len() < self.wanted;
        let ended = at_end && (rotated || !follow);
        let done = lines.capture(input, ended, &mut self.position.skipping, capture);
        self.position.offset += done as u64;
        self.position.fingerprint = self.fingerprint(self.position.offset, new + done);

        if !at_end || capture.is_full() {
            let next = 2 * if done == 0 { self.wanted } else { done };
            self.wanted = next.min(lines.most_to_hold() + 1).max(CHUNK_BYTES);
            return Ok(Progress::More);
        }
        if rotated {
            tracing::info!("{} was rotated; reading the new file", self.path.display());
            *self = Self::at_start(&self.path, File::open(&self.path)?)?;
            return Ok(Progress::More);
        }
        self.wanted = CHUNK_BYTES;
        Ok(Progress::AtEnd)
    }

    /// A writer keeps to the old file until it is told of the new, which is empty until then.
    fn is_rotated(&self) -> io::Result<bool> {
        let open = self.file.metadata()?;
        Ok(fs::metadata(&self.path).is_ok_and(|now| !is_same_file(&now, &open) && now.len() > 0))
    }

    /// Returns where the new bytes start in the window, or `None` if the old ones have changed.
    fn fill(&mut self) -> io::Result<Option<usize>> {
        let offset = self.position.offset;
        let proof = offset.min(PROOF_BYTES);
        self.window.clear();
        self.window.shrink_to(4 * self.wanted);
        read_at(&self.file, offset - proof, proof + self.wanted as u64, &mut self.window)?;
        let new = proof as usize;
        self.head.clear();
        if offset == proof {
            self.head.extend(self.window.iter().take(PROOF_BYTES as usize));
        } else {
            read_at(&self.file, 0, PROOF_BYTES, &mut self.head)?;
        }
        let intact =
            self.window.len() >= new && self.fingerprint(offset, new) == self.position.fingerprint;
        Ok(intact.then_some(new))
    }

    /// For the `offset` that is at `end` in the window.
    fn fingerprint(&self, offset: u64, end: usize) -> u64 {
        let proof = offset.min(PROOF_BYTES) as usize;
        fingerprint(self.head.get(..proof).unwrap_or_default(), &self.window[end - proof..end])
    }
}

fn fingerprint(head: &[u8], before: &[u8]) -> u64 {
    xxh3_64_with_seed(before, xxh3_64(head))
}

fn name_of(path: &Path) -> u64 {
    xxh3_64(path.file_name().unwrap_or_default().as_encoded_bytes())
}

fn read_at(mut file: &File, offset: u64, most: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.reserve(most as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(most).read_to_end(buffer).map(drop)
}

/// The file that `position` is in, under whichever name a rotation has given it.
fn find_by_inode(path: &Path, position: Position) -> Option<File> {
    // At offset 0 there is no content to tell it from a new file that was given its inode.
    if position.name != name_of(path) || position.offset == 0 {
        return None;
    }
    let mut entries = fs::read_dir(folder_of(path)).ok()?.flatten();
    let entry = entries.find(|entry| entry.ino() == position.inode)?;
    entry.file_type().ok()?.is_file().then(|| File::open(entry.path()).ok())?
}
