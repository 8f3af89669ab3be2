//! A filesystem in memory, as programs see it and as a power cut would leave it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

pub const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct File {
    pub live: Vec<u8>,
    durable: Vec<u8>,
    /// Sectors that a sync would write.
    dirty: BTreeSet<usize>,
    /// Sectors that cannot be read.
    pub bad: BTreeSet<usize>,
}

pub fn sectors(bytes: Range<usize>) -> Range<usize> {
    bytes.start / SECTOR_BYTES..bytes.end.div_ceil(SECTOR_BYTES)
}

impl File {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        self.resize(self.live.len().max(range.end));
        self.live[range.clone()].copy_from_slice(bytes);
        self.dirty.extend(sectors(range));
    }

    pub fn resize(&mut self, size: usize) {
        if size != self.live.len() {
            self.dirty.extend(sectors(size.min(self.live.len())..size.max(self.live.len())));
            self.live.resize(size, 0);
        }
    }

    pub fn sync(&mut self) {
        self.write_back(self.live.len(), || true);
    }

    /// Some dirty sectors reach the disk, in no order. The rest never will, as on Linux.
    pub fn sync_partly(&mut self, rng: &mut Rng) {
        let (old, new) = (self.durable.len(), self.live.len());
        let size = [old, new, new, rng.usize(old.min(new)..=old.max(new))][rng.usize(..4)];
        let quarters = rng.u8(..=4);
        self.write_back(size, || rng.u8(..4) < quarters);
    }

    fn write_back(&mut self, size: usize, mut lands: impl FnMut() -> bool) {
        self.durable.resize(size, 0);
        for sector in std::mem::take(&mut self.dirty) {
            let start = sector * SECTOR_BYTES;
            let end = (start + SECTOR_BYTES).min(size);
            if start < end && lands() {
                let live = self.live.get(start..end.min(self.live.len())).unwrap_or_default();
                self.durable[start..end].fill(0);
                self.durable[start..start + live.len()].copy_from_slice(live);
            }
        }
    }
}

/// Names, each set to a node or removed. All of one change survives a power cut, or none.
pub type Change = Vec<(String, Option<usize>)>;

#[derive(Clone, Default)]
pub struct Directory {
    pub live: BTreeMap<String, usize>,
    durable: BTreeMap<String, usize>,
    unsynced: Vec<Change>,
}

impl Directory {
    pub fn change(&mut self, change: Change) {
        apply(&mut self.live, &change);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.durable = self.live.clone();
        self.unsynced.clear();
    }
}

fn apply(names: &mut BTreeMap<String, usize>, change: &Change) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name.clone(), *node),
            None => names.remove(name),
        };
    }
}

#[derive(Clone)]
pub enum Node {
    File(Arc<File>),
    Directory(Arc<Directory>),
}

/// Cheap to copy, since copies share what neither has changed. Node 0 is the root.
#[derive(Clone)]
pub struct Image(pub Vec<Node>);

impl Image {
    pub fn empty() -> Image {
        Image(vec![Node::Directory(Arc::default())])
    }

    pub fn find(&self, path: &Path) -> io::Result<usize> {
        path.iter().skip(1).try_fold(0, |node, name| {
            let child = self.directory(node)?.live.get(&*name.to_string_lossy());
            child.copied().ok_or(ErrorKind::NotFound.into())
        })
    }

    pub fn file(&self, node: usize) -> io::Result<&File> {
        match &self.0[node] {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn file_mut(&mut self, node: usize) -> io::Result<&mut File> {
        match &mut self.0[node] {
            Node::File(file) => Ok(Arc::make_mut(file)),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn directory(&self, node: usize) -> io::Result<&Directory> {
        match &self.0[node] {
            Node::Directory(directory) => Ok(directory),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn directory_mut(&mut self, path: &Path) -> io::Result<&mut Directory> {
        let node = self.find(path)?;
        match &mut self.0[node] {
            Node::Directory(directory) => Ok(Arc::make_mut(directory)),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// The size of the files under a node.
    pub fn bytes(&self, node: usize) -> usize {
        match &self.0[node] {
            Node::File(file) => file.live.len(),
            Node::Directory(directory) => directory.live.values().map(|&it| self.bytes(it)).sum(),
        }
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        for node in &mut self.0 {
            match node {
                Node::File(file) if file.live != file.durable => {
                    let file = Arc::make_mut(file);
                    file.sync_partly(rng);
                    file.live = file.durable.clone();
                }
                Node::Directory(directory) if !directory.unsynced.is_empty() => {
                    let directory = Arc::make_mut(directory);
                    for change in directory.unsynced.drain(..).filter(|_| rng.bool()) {
                        apply(&mut directory.durable, &change);
                    }
                    directory.live = directory.durable.clone();
                }
                _ => {}
            }
        }
    }
}
