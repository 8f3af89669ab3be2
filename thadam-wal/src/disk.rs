//! The one way to the disk, so that a simulated one can take its place.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown, lchown};
use std::path::Path;

use memmap2::{Advice, Mmap};
use rustix::fs::{AtFlags, StatxFlags, statx};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
    /// Makes a new file, which must not exist yet.
    Create,
}

pub type Mapping = Box<dyn AsRef<[u8]>>;

pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

/// No change is durable before its file is synced, and no name before its directory is.
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>>;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;
    fn size(&self, path: &Path) -> io::Result<u64>;
    /// Renames a file within its directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn free_bytes(&self, dir: &Path) -> Option<u64>;
    /// Returns what holds the lock until it is dropped, or `None` if somebody else has it.
    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>>;
}

pub trait File: Send + Sync {
    /// Fills `into`, or as much of it as the file has. Returns how much that was.
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize>;
    /// After an error, any part of `bytes` may have been written.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// After an error, what was written may never reach the disk, even if a later sync succeeds.
    fn sync(&self) -> io::Result<()>;
    /// Whether some directory still lists it.
    fn has_name(&self) -> io::Result<bool>;
    /// The whole of a file that is never written or cut again.
    fn map(&self) -> io::Result<Mapping>;
}

pub struct RealDisk {
    /// The permission bits that a new file or directory may have.
    pub permissions: u32,
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(mode != Mode::Read)
            .create_new(mode == Mode::Create)
            .mode(self.permissions & 0o666);
        let file = options.open(path)?;
        if mode == Mode::Create
            && let Some((user, group)) = rightful_owner(path)
        {
            fchown(&file, Some(user), Some(group)).ok();
        }
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(self.permissions).create(path)?;
        if let Some((user, group)) = rightful_owner(path) {
            lchown(path, Some(user), Some(group)).ok();
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let describe = |entry: fs::DirEntry| DirEntry {
            name: entry.file_name().to_string_lossy().into_owned(),
            is_dir: entry.file_type().is_ok_and(|kind| kind.is_dir()),
        };
        fs::read_dir(dir)?.map(|entry| entry.map(describe)).collect()
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn free_bytes(&self, dir: &Path) -> Option<u64> {
        // One of no fixed size, such as ramfs, reports no blocks at all.
        let filesystem = rustix::fs::statvfs(dir).ok().filter(|it| it.f_blocks > 0)?;
        Some(filesystem.f_bavail.saturating_mul(filesystem.f_frsize))
    }

    /// Locks the directory itself, which takes no space and leaves nothing behind.
    fn lock(&self, dir: &Path) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let dir = fs::File::open(dir)?;
        match dir.try_lock() {
            Ok(()) => Ok(Some(Box::new(dir))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// What root has just made in another user's directory is meant for that user: a service must be
/// able to read what a command under `sudo` left. Some filesystems refuse, having no owners.
fn rightful_owner(made: &Path) -> Option<(u32, u32)> {
    fs::symlink_metadata(made).ok().filter(|made| made.uid() == 0)?;
    let parent = fs::metadata(made.parent()?).ok().filter(|parent| parent.uid() != 0)?;
    Some((parent.uid(), parent.gid()))
}

impl File for fs::File {
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < into.len() {
            match self.read_at(&mut into[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn has_name(&self) -> io::Result<bool> {
        // Asking for the times as well would make Linux update them at every later write.
        Ok(statx(self, "", AtFlags::EMPTY_PATH, StatxFlags::NLINK)?.stx_nlink > 0)
    }

    fn map(&self) -> io::Result<Mapping> {
        // SAFETY: only sealed segments are mapped. Their files are private to this user, and are
        // never written or cut again; removing one leaves a mapping whole.
        let mapping = unsafe { Mmap::map(self)? };
        // A bad block is an error here, where at the first touch it would be SIGBUS.
        mapping.advise(Advice::PopulateRead)?;
        Ok(Box::new(mapping))
    }
}
