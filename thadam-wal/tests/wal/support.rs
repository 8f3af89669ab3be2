//! Frames that say who they are, and shorthands for the tests.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use thadam_wal::{
    Cursor, Dir, Everything, Finding, Found, Inspection, Log, NewFrame, OnFull, Options, Read,
    Result, Resume, Wal,
};

/// Holds about 50 frames, in segments of 3 or 4.
pub const SMALL: u64 = 16 << 10;
/// Never fills, and keeps a test's frames in one segment.
pub const LARGE: u64 = 1 << 30;

pub fn options(max_disk: u64) -> Options {
    Options { max_disk, on_full: OnFull::Block, retain_for: None }
}

pub fn open_all(
    dir: &Dir,
    options: Options,
    cursors: &[(&str, Resume)],
) -> Result<(Wal, Vec<Cursor>)> {
    Wal::open(Found::in_dir(dir)?, options, cursors, Arc::new(Everything))
}

pub fn stopped(dir: &Dir) -> Result<Log> {
    Log::stopped(Found::in_dir(dir)?, Arc::new(Everything))
}

/// Opens a log whose one cursor is `out`.
pub fn open(dir: &Dir, options: Options) -> (Wal, Cursor) {
    let (wal, mut cursors) = open_all(dir, options, &[("out", Resume::Oldest)]).unwrap();
    (wal, cursors.remove(0))
}

/// The id, then up to 600 bytes that do not compress.
pub fn body(id: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(id);
    let mut body = vec![0; rng.usize(16..600)];
    rng.fill(&mut body);
    body[..8].copy_from_slice(&id.to_le_bytes());
    body
}

/// Which frame this is, having checked every byte.
pub fn id_of(bytes: &[u8]) -> u64 {
    let id = u64::from_le_bytes(*bytes.first_chunk().unwrap());
    assert!(bytes == body(id), "a frame was altered or invented");
    id
}

/// Every frame of these tests holds this many messages.
pub const COUNT: u64 = 3;

pub fn time(id: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000) + Duration::from_millis(id)
}

pub fn commit(wal: &Wal, id: u64) -> Result<()> {
    wal.appender().commit(NewFrame::new(&body(id), COUNT as u32, time(id)))
}

pub fn commit_all(wal: &Wal, ids: Range<u64>) {
    ids.for_each(|id| commit(wal, id).unwrap());
}

#[derive(Debug, Default, PartialEq)]
pub struct Drained {
    pub ids: Vec<u64>,
    /// The messages that each stretch of damage cost, and its bytes.
    pub damage: Vec<(Range<u64>, Vec<u8>)>,
}

/// Reads to the end, and does not advance.
pub fn read_all(cursor: &mut Cursor) -> Drained {
    let mut drained = Drained::default();
    loop {
        let mut bytes = Vec::new();
        match cursor.read(&mut bytes).unwrap() {
            Read::Frame { .. } => drained.ids.push(id_of(&bytes)),
            Read::Damage { messages, .. } => drained.damage.push((messages, bytes)),
            Read::End => return drained,
        }
    }
}

/// Delivers all that waits, none of which may be damaged.
pub fn deliver(cursor: &mut Cursor) -> Vec<u64> {
    let drained = read_all(cursor);
    assert_eq!(drained.damage, []);
    cursor.advance().unwrap();
    drained.ids
}

pub fn ids(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

/// A data directory on the real disk.
pub struct Scratch {
    pub dir: Dir,
    _folder: TempDir,
}

impl Scratch {
    pub fn new() -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        Scratch { dir: Dir::at(&folder.path().join("data")), _folder: folder }
    }

    pub fn cursor_file(&self) -> PathBuf {
        self.dir.path().join("cursors/out.cursor")
    }

    /// Every file with its content, in order.
    pub fn snapshot(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let files = ["cursors", "wal"].into_iter().flat_map(|part| {
            let dir = self.dir.join(part);
            dir.names().unwrap().into_iter().map(move |name| dir.path().join(name))
        });
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    pub fn restore(&self, snapshot: &[(PathBuf, Vec<u8>)]) {
        self.snapshot().into_iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
        snapshot.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }
}

/// Where each intact frame lies.
pub fn frames(dir: &Dir) -> Vec<(PathBuf, Range<usize>)> {
    let mut frames = Vec::new();
    let note = |finding: Finding<'_>| -> Result<()> {
        if let Finding::Frame { file, bytes, .. } = finding {
            frames.push((file.into(), bytes.start as usize..bytes.end as usize));
        }
        Ok(())
    };
    Inspection::of(dir).unwrap().scan(0, note).unwrap();
    frames
}

pub fn edit(path: &PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
