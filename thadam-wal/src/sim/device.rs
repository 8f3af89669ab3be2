//! The simulated disk's operations, and the faults that they meet.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use rustix::io::Errno;

use super::image::{Image, Node, SECTOR_BYTES, sectors};
use crate::disk::{DirEntry, Disk, File, Mapping, Mode};
use crate::lock::lock;

pub struct State {
    pub image: Image,
    /// The image before each operation.
    pub history: Vec<Image>,
    pub rng: Rng,
    pub crash_at: u64,
    pub fail_one_in: u32,
    pub capacity: u64,
    pub sync_time: Duration,
    /// A file or directory in which every read fails.
    pub unreadable: Option<PathBuf>,
    locked: BTreeSet<usize>,
}

impl State {
    pub fn new(image: Image, rng: Rng) -> State {
        State {
            image,
            history: Vec::new(),
            rng,
            crash_at: u64::MAX,
            fail_one_in: 0,
            capacity: u64::MAX,
            sync_time: Duration::ZERO,
            unreadable: None,
            locked: BTreeSet::new(),
        }
    }

    /// Counts an operation. The outer error means that it has no effect; the inner one is a fault.
    fn begin(&mut self) -> io::Result<io::Result<()>> {
        self.history.push(self.image.clone());
        if self.history.len() as u64 > self.crash_at {
            return Err(io::Error::other("the simulated machine has crashed"));
        }
        if self.fail_one_in > 0 && self.rng.u32(..self.fail_one_in) == 0 {
            return Ok(Err(if self.rng.bool() { Errno::NOSPC } else { Errno::IO }.into()));
        }
        Ok(Ok(()))
    }

    fn free_bytes(&self) -> u64 {
        self.capacity.saturating_sub(self.image.bytes(0) as u64)
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<()> {
        let (parent, name) = split(path)?;
        self.image.find(parent)?;
        if self.image.find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.begin()??;
        let number = self.image.0.len();
        self.image.0.push(node);
        self.image.directory_mut(parent)?.change(vec![(name, Some(number))]);
        Ok(())
    }
}

fn split(path: &Path) -> io::Result<(&Path, String)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((parent, name.to_string_lossy().into_owned()))
}

#[derive(Clone)]
pub struct Device(pub Arc<Mutex<State>>);

impl Device {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Disk for Device {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let mut state = self.state();
        if mode == Mode::Create {
            state.create(path, Node::File(Arc::default()))?;
        }
        Ok(Box::new(Handle {
            device: self.clone(),
            node: state.image.find(path)?,
            path: path.into(),
        }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.state().create(path, Node::Directory(Arc::default()))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let image = &self.state().image;
        let describe = |(name, &node): (&String, &usize)| DirEntry {
            name: name.clone(),
            is_dir: image.directory(node).is_ok(),
        };
        Ok(image.directory(image.find(dir)?)?.live.iter().map(describe).collect())
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let image = &self.state().image;
        Ok(image.bytes(image.find(path)?) as u64)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        let node = state.image.find(from)?;
        state.begin()??;
        let ((parent, from), (_, to)) = (split(from)?, split(to)?);
        state.image.directory_mut(parent)?.change(vec![(from, None), (to, Some(node))]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.image.file(state.image.find(path)?)?;
        state.begin()??;
        let (parent, name) = split(path)?;
        state.image.directory_mut(parent)?.change(vec![(name, None)]);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.begin()??;
        state.image.directory_mut(dir)?.sync();
        Ok(())
    }

    fn free_bytes(&self, _: &Path) -> Option<u64> {
        Some(self.state().free_bytes())
    }

    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let mut state = self.state();
        let node = state.image.find(dir)?;
        let held = || Box::new(Held { device: self.clone(), node }) as _;
        Ok(state.locked.insert(node).then(held))
    }
}

struct Held {
    device: Device,
    node: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.device.state().locked.remove(&self.node);
    }
}

struct Handle {
    device: Device,
    path: PathBuf,
    node: usize,
}

impl File for Handle {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let state = self.device.state();
        if state.unreadable.as_ref().is_some_and(|within| self.path.starts_with(within)) {
            return Err(Errno::IO.into());
        }
        let file = state.image.file(self.node)?;
        let start = file.live.len().min(offset as usize);
        let range = start..file.live.len().min(start + into.len());
        if file.bad.range(sectors(range.clone())).next().is_some() {
            return Err(Errno::IO.into());
        }
        into[..range.len()].copy_from_slice(&file.live[range.clone()]);
        Ok(range.len())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.device.state();
        let fault = state.begin()?;
        let size = state.image.file(self.node)?.live.len() as u64;
        let room = state.free_bytes().saturating_add(size).saturating_sub(offset);
        let mut wanted = bytes.len();
        if fault.is_err() {
            let end = offset as usize + state.rng.usize(..=wanted);
            wanted = (end - end % SECTOR_BYTES).saturating_sub(offset as usize);
        }
        let count = room.min(wanted as u64) as usize;
        state.image.file_mut(self.node)?.write(offset as usize, &bytes[..count]);
        if count < wanted { Err(Errno::NOSPC.into()) } else { fault }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.device.state();
        state.begin()??;
        state.image.file_mut(self.node)?.resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let time = self.device.state().sync_time;
        std::thread::sleep(time);
        let state = &mut *self.device.state();
        let fault = state.begin()?;
        let file = state.image.file_mut(self.node)?;
        match fault {
            Ok(()) => file.sync(),
            Err(_) => file.sync_partly(&mut state.rng),
        }
        fault
    }

    fn has_name(&self) -> io::Result<bool> {
        Ok(self.device.state().image.find(&self.path).is_ok_and(|node| node == self.node))
    }

    fn map(&self) -> io::Result<Mapping> {
        let mut content = vec![0; self.device.state().image.bytes(self.node)];
        self.read(0, &mut content)?;
        Ok(Box::new(content))
    }
}
