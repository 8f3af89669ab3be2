//! A file of a few numbers that is overwritten in place, which works on a full disk.

use crate::dir::{Dir, NamedFile};
use crate::disk::Mode;
use crate::error::Result;
use crate::format::Magic;

/// A disk writes this much whole or not at all.
const SECTOR_BYTES: usize = 512;

/// Its content stays within one sector, at 500 bytes or less. A change of size replaces the file.
pub struct SectorFile {
    dir: Dir,
    name: String,
    magic: Magic,
    content: Vec<u8>,
    /// Absent until the file has been opened.
    file: Option<NamedFile>,
    /// The size of the content on the disk, if the file is there and can be read.
    stored_bytes: Option<usize>,
    progress: Progress,
}

/// How far `content` has come.
#[derive(PartialEq)]
enum Progress {
    Unwritten,
    Written,
    Synced,
}

impl SectorFile {
    /// The content of such a file, or `None` if there is no file.
    pub fn load(dir: &Dir, name: &str, magic: Magic) -> Result<Option<Vec<u8>>> {
        let Some(bytes) = dir.read(name, SECTOR_BYTES)? else { return Ok(None) };
        Ok(Some(magic.open(&bytes, &dir.path().join(name))?.to_vec()))
    }

    /// `found` is what [`load`](Self::load) gave. Touches nothing.
    pub fn new(dir: &Dir, name: &str, magic: Magic, found: Option<Vec<u8>>) -> SectorFile {
        SectorFile {
            dir: dir.clone(),
            name: name.to_owned(),
            magic,
            stored_bytes: found.as_ref().map(Vec::len),
            content: found.unwrap_or_default(),
            file: None,
            // What was read may be in the cache only, and stay there, if its last sync failed.
            progress: Progress::Unwritten,
        }
    }

    /// Outlives the process, but not a power cut. It takes no new space, so a file that has yet to
    /// be made is left for `sync`.
    pub fn write(&mut self, content: &[u8]) -> Result<()> {
        if content != self.content {
            content.clone_into(&mut self.content);
            self.progress = Progress::Unwritten;
        }
        self.overwrite()
    }

    /// Makes the last `write` outlive a power cut. Does nothing if it already would.
    pub fn sync(&mut self) -> Result<()> {
        if !self.fits() {
            self.file = None;
            self.stored_bytes = None;
            self.dir.create()?;
            self.dir.replace(&self.name, &self.magic.wrap(&self.content))?;
            self.stored_bytes = Some(self.content.len());
        } else if self.progress != Progress::Synced {
            self.overwrite()?;
            // If this sync fails, the next means something only after a new write.
            self.progress = Progress::Unwritten;
            self.file()?.sync()?;
        }
        self.progress = Progress::Synced;
        Ok(())
    }

    /// Gives its file descriptor back, until it is next written.
    pub(crate) fn close(&mut self) {
        self.file = None;
    }

    fn fits(&self) -> bool {
        self.stored_bytes == Some(self.content.len())
    }

    fn overwrite(&mut self) -> Result<()> {
        if self.fits() && self.progress == Progress::Unwritten {
            let bytes = self.magic.wrap(&self.content);
            self.file()?.write(0, &bytes)?;
            self.progress = Progress::Written;
        }
        Ok(())
    }

    fn file(&mut self) -> Result<&NamedFile> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let opened = self.dir.open(&self.name, Mode::Write);
                let file = opened.inspect_err(|_| self.stored_bytes = None)?;
                // The process that made it may have died before its name was synced.
                self.dir.sync()?;
                file
            }
        };
        Ok(self.file.insert(file))
    }
}
