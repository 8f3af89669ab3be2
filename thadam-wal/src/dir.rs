//! Directories, their lock, and small files that are replaced in one step.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::{DirEntry, Disk, File, Mapping, Mode, RealDisk};
use crate::error::{Context, Error, Result, if_found};
use crate::format::{ENVELOPE_BYTES, Magic, Packer, Unpacker};

/// Ends the name of a file that has yet to replace another.
const UNFINISHED: &str = ".unfinished";

/// How many levels of subdirectories are searched for unfinished files.
const SWEEP_DEPTH: u32 = 2;

/// A directory on a real or simulated disk. Every change is durable when the call returns.
#[derive(Clone)]
pub struct Dir {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
    /// How many of the directories around it are ours too.
    depth: usize,
}

/// Held by the one process that may change a data directory.
pub struct Lock {
    _held: Box<dyn Send + Sync>,
}

impl Dir {
    /// Names a directory of the real disk, without touching it.
    pub fn at(path: &Path) -> Dir {
        Dir::on(Arc::new(RealDisk { permissions: 0o700 }), path)
    }

    /// As [`at`](Self::at), but what is made there is as open to other users as the umask allows.
    pub fn shared(path: &Path) -> Dir {
        Dir::on(Arc::new(RealDisk { permissions: 0o777 }), path)
    }

    pub(crate) fn on(disk: Arc<dyn Disk>, path: &Path) -> Dir {
        Dir { disk, path: path.into(), depth: 0 }
    }

    pub fn join(&self, name: &str) -> Dir {
        Dir { disk: self.disk.clone(), path: self.path.join(name), depth: self.depth + 1 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the directory and its parents, private to this user.
    pub fn create(&self) -> Result<()> {
        let Some(parent) = self.path.parent() else { return Ok(()) };
        let path = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        let depth = self.depth.saturating_sub(1);
        let parent = Dir { disk: self.disk.clone(), path: path.into(), depth };
        if self.depth > 0 {
            // Its name may never have been synced, and a power cut would take this one with it.
            parent.create()?;
        }
        let mut made = self.disk.create_dir(&self.path);
        if made.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            parent.create()?;
            made = self.disk.create_dir(&self.path);
        }
        made.or_else(|error| error.ignoring(ErrorKind::AlreadyExists))
            .cannot("create", &self.path)?;
        // Also when it was there: whoever made it may have died before this sync. A parent that we
        // may not open is not one that we write to.
        self.disk
            .sync_dir(&parent.path)
            .or_else(|error| error.ignoring(ErrorKind::PermissionDenied))
            .or_else(|error| error.ignoring(ErrorKind::InvalidInput))
            .cannot("sync", &parent.path)
    }

    /// Takes the lock of a directory that exists, and clears away what interrupted stores left.
    pub fn lock(&self) -> Result<Lock> {
        let held = self.disk.lock(&self.path).cannot("lock", &self.path)?.ok_or(Error::Locked)?;
        self.sweep(SWEEP_DEPTH);
        Ok(Lock { _held: held })
    }

    /// A leftover only wastes space, so failing to remove one stops nothing.
    fn sweep(&self, depth: u32) {
        for DirEntry { name, is_dir } in self.entries().unwrap_or_default() {
            if is_dir && depth > 0 {
                self.join(&name).sweep(depth - 1);
            } else if is_unfinished(&name) {
                self.disk.remove(&self.path.join(name)).ok();
            }
        }
    }

    /// The names in it, sorted. A directory that does not exist is empty.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.entries()?.into_iter().map(|entry| entry.name);
        let mut names: Vec<_> = names.filter(|name| !is_unfinished(name)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Replaces a file in one step with `bytes`, compressed and checksummed. Returns its size.
    pub fn store(&self, name: &str, magic: Magic, bytes: &[u8]) -> Result<u64> {
        let mut packed = Vec::new();
        Packer::default().pack(bytes, &mut packed)?;
        let content = magic.wrap(&packed);
        self.replace(name, &content)?;
        Ok(content.len() as u64)
    }

    /// Reads what `store` wrote, or `None` if there is no such file.
    pub fn load(&self, name: &str, magic: Magic) -> Result<Option<Vec<u8>>> {
        let Some(content) = self.read(name, usize::MAX)? else { return Ok(None) };
        let (path, mut bytes) = (self.path.join(name), Vec::new());
        if Unpacker::default().unpack(magic.open(&content, &path)?, &mut bytes) {
            Ok(Some(bytes))
        } else {
            Err(Error::Damaged { path })
        }
    }

    /// Fails only if the file is known to be in a format that this program does not read.
    pub fn check_version(&self, name: &str, magic: Magic) -> Result<()> {
        let start = self.read(name, ENVELOPE_BYTES).ok().flatten().unwrap_or_default();
        match magic.open(&start, &self.path.join(name)) {
            Err(error @ Error::UnknownVersion { .. }) => Err(error),
            _ => Ok(()),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if_found(self.disk.remove(&path).cannot("remove", &path))?;
        if_found(self.sync()).map(drop)
    }

    /// Free space on the directory's filesystem, if that can be learned.
    pub(crate) fn free_bytes(&self) -> Option<u64> {
        self.disk.free_bytes(&self.path)
    }

    /// Reads the first `limit` bytes of a file.
    pub(crate) fn read(&self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let Some(file) = if_found(self.open(name, Mode::Read))? else { return Ok(None) };
        let mut content = Vec::new();
        loop {
            let start = content.len();
            content.resize(limit.min((start * 2).max(4096)), 0);
            let count = file.read(start as u64, &mut content[start..])?;
            if start + count < content.len() || content.len() == limit {
                content.truncate(start + count);
                return Ok(Some(content));
            }
        }
    }

    pub(crate) fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        let file = self.start_replacing(name)?;
        file.write(0, content)?;
        file.finish()
    }

    pub(crate) fn start_replacing(&self, name: &str) -> Result<Replacement> {
        let from = self.path.join(format!(".{:016x}{UNFINISHED}", fastrand::u64(..)));
        let path = self.path.join(name);
        let file = self.disk.open(&from, Mode::Create);
        let file = file.inspect_err(|_| drop(self.disk.remove(&from))).cannot("write", &path)?;
        Ok(Replacement { dir: self.clone(), file, from, path, is_renamed: false })
    }

    pub(crate) fn open(&self, name: &str, mode: Mode) -> Result<NamedFile> {
        let path = self.path.join(name);
        let action = if mode == Mode::Create { "create" } else { "open" };
        Ok(NamedFile { file: self.disk.open(&path, mode).cannot(action, &path)?, path })
    }

    /// Makes its names durable, such as those that a killed process left.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).cannot("sync", &self.path)
    }

    /// `None` if there is no such file.
    pub fn size(&self, name: &str) -> Result<Option<u64>> {
        let path = self.path.join(name);
        if_found(self.disk.size(&path).cannot("examine", &path))
    }

    fn entries(&self) -> Result<Vec<DirEntry>> {
        Ok(if_found(self.disk.list(&self.path).cannot("list", &self.path))?.unwrap_or_default())
    }
}

fn is_unfinished(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(UNFINISHED)
}

trait Ignoring {
    fn ignoring(self, kind: ErrorKind) -> std::io::Result<()>;
}

impl Ignoring for std::io::Error {
    fn ignoring(self, kind: ErrorKind) -> std::io::Result<()> {
        if self.kind() == kind { Ok(()) } else { Err(self) }
    }
}

/// A file under a temporary name, which is removed unless it is finished.
pub(crate) struct Replacement {
    dir: Dir,
    file: Box<dyn File>,
    from: PathBuf,
    path: PathBuf,
    is_renamed: bool,
}

impl Replacement {
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write(offset, bytes).cannot("write", &self.path)
    }

    /// Gives it its name, durably. After an error it may have that name all the same.
    pub fn finish(mut self) -> Result<()> {
        self.file.sync().cannot("write", &self.path)?;
        self.dir.disk.rename(&self.from, &self.path).cannot("write", &self.path)?;
        self.is_renamed = true;
        self.dir.sync()
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.is_renamed {
            self.dir.disk.remove(&self.from).ok();
        }
    }
}

/// An open file whose errors name it.
pub(crate) struct NamedFile {
    file: Box<dyn File>,
    path: PathBuf,
}

impl NamedFile {
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.file.read(offset, into).cannot("read", &self.path)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write(offset, bytes).cannot("write", &self.path)
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).cannot("truncate", &self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().cannot("sync", &self.path)
    }

    /// Fails if the file was deleted, since what is written to it would be lost.
    pub fn check_name(&self) -> Result<()> {
        match self.file.has_name().cannot("examine", &self.path)? {
            true => Ok(()),
            false => Err(Error::Deleted { path: self.path.clone() }),
        }
    }

    pub fn map(&self) -> Result<Mapping> {
        self.file.map().cannot("map", &self.path)
    }
}
