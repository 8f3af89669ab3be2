//! A simulated disk that forgets what was not synced, directory entries included.
//!
//! An *operation* is anything that changes the disk: a write, a sync, a new name. To crash at each
//! one, run a workload once, noting [`SimDisk::operations`] whenever something is promised, and
//! then look at the disk as it was before each:
//!
//! ```
//! use thadam_wal::{Magic, sim::SimDisk};
//!
//! let (disk, magic) = (SimDisk::new(7), Magic::new(*b"SAMPLE", 1));
//! disk.dir().create()?;
//! disk.dir().store("greeting", magic, b"hello")?;
//! let promised = disk.operations();
//!
//! for operation in 0..=disk.operations() {
//!     let found = disk.before(operation).power_cut().dir().load("greeting", magic)?;
//!     assert!(found == Some(b"hello".to_vec()) || found.is_none() && operation < promised);
//! }
//! # Ok::<(), thadam_wal::Error>(())
//! ```

mod device;
mod image;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use device::{Device, State};
use fastrand::Rng;
use image::{Image, SECTOR_BYTES};

use crate::dir::Dir;
use crate::error::Result;

/// Clones are the same disk. The seed decides every fault, and what survives a power cut.
#[derive(Clone)]
pub struct SimDisk(Device);

impl SimDisk {
    /// An empty disk of no fixed size, on which nothing fails.
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::holding(Image::empty(), Rng::with_seed(seed))
    }

    fn holding(image: Image, rng: Rng) -> SimDisk {
        SimDisk(Device(Arc::new(Mutex::new(State::new(image, rng)))))
    }

    /// A directory of this disk, which does not exist until it is created.
    pub fn dir(&self) -> Dir {
        Dir::on(Arc::new(self.0.clone()), "/data".as_ref())
    }

    /// How many operations have been tried.
    pub fn operations(&self) -> u64 {
        self.0.state().history.len() as u64
    }

    /// A new, sound disk: this one as a process killed just before `operation` left it. What was
    /// not synced is still there, and still not durable.
    pub fn before(&self, operation: u64) -> SimDisk {
        let mut state = self.0.state();
        let image = state.history.get(operation as usize).unwrap_or(&state.image).clone();
        SimDisk::holding(image, state.rng.fork())
    }

    /// A new, sound disk: this one after a power cut. Each unsynced sector, file size and change
    /// to a directory may or may not have survived. Every call gives another outcome.
    pub fn power_cut(&self) -> SimDisk {
        let mut state = self.0.state();
        let mut image = state.image.clone();
        image.cut_power(&mut state.rng);
        SimDisk::holding(image, state.rng.fork())
    }

    /// From `operation` on, every operation fails and changes nothing.
    pub fn crash_at(&self, operation: u64) {
        self.0.state().crash_at = operation;
    }

    /// Makes about one operation in `one_in` fail, or none for 0. A failed write ends at a sector.
    /// After a failed sync, a second succeeds without writing what the first did not.
    pub fn fail_one_in(&self, one_in: u32) {
        self.0.state().fail_one_in = one_in;
    }

    /// A write that would take all files past `bytes` stops there, for lack of space.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.state().capacity = bytes;
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        self.0.state().image.bytes(0) as u64
    }

    /// Makes each sync of a file take this long.
    pub fn set_sync_time(&self, time: Duration) {
        self.0.state().sync_time = time;
    }

    /// Durably sets a file to exactly `bytes`, with no header or checksum.
    pub fn put(&self, subdirectory: &str, name: &str, bytes: &[u8]) -> Result<()> {
        let dir = self.dir().join(subdirectory);
        dir.create().and_then(|()| dir.replace(name, bytes))
    }

    /// Makes every read fail in one file or directory, or with `None` in none.
    pub fn fail_reads_in(&self, path: Option<&Path>) {
        self.0.state().unreadable = path.map(Into::into);
    }

    /// Makes the sector that holds `offset` unreadable.
    pub fn spoil_sector(&self, file: &Path, offset: u64) -> std::io::Result<()> {
        let image = &mut self.0.state().image;
        let node = image.find(file)?;
        image.file_mut(node)?.bad.insert(offset as usize / SECTOR_BYTES);
        Ok(())
    }
}
