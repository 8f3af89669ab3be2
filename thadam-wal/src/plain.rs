//! Files with no header, compression or checksum, which other programs can read.
//!
//! They lie outside the data directory, so their errors are the system's own, without the advice
//! about `data_dir` that an [`Error`](crate::Error) gives.

use std::io::{self, BufWriter, ErrorKind, Read, Write};

use crate::dir::Dir;
use crate::disk::{File, Mode};
use crate::error::Error;

const BUFFER_BYTES: usize = 64 << 10;

/// An open file, read or written from its start on. Nothing is durable before [`sync`](Self::sync).
pub struct PlainFile {
    file: Box<dyn File>,
    offset: u64,
}

impl Dir {
    /// Opens a file to read, or gives `None` if there is no such file.
    pub fn read_plain(&self, name: &str) -> io::Result<Option<PlainFile>> {
        unless_missing(self.open_plain(name, Mode::Read))
    }

    /// Opens a file to write over, and makes it and the directory if they do not exist.
    /// Its name is durable when this returns.
    pub fn write_plain(&self, name: &str) -> io::Result<PlainFile> {
        self.create().map_err(|error| match &error {
            Error::Io { action, path, cause } => {
                let message = format!("cannot {action} {}: {cause}", path.display());
                io::Error::new(cause.kind(), message)
            }
            _ => io::Error::other(error),
        })?;
        let file = match unless_missing(self.open_plain(name, Mode::Write))? {
            Some(file) => file,
            None => self.open_plain(name, Mode::Create)?,
        };
        self.disk.sync_dir(&self.path)?;
        Ok(file)
    }

    /// Durably replaces a file, in one step, with what `write` writes. Returns its size.
    ///
    /// The draft is always `NAME.new`, so crashes leave one at most.
    pub fn replace_plain(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<PlainFile>) -> io::Result<()>,
    ) -> io::Result<u64> {
        let draft = format!("{name}.new");
        let draft_path = self.path.join(&draft);
        unless_missing(self.disk.remove(&draft_path))?;
        let replace = || {
            let file = self.open_plain(&draft, Mode::Create)?;
            let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
            write(&mut writer)?;
            let file = writer.into_inner()?;
            file.sync()?;
            self.disk.rename(&draft_path, &self.path.join(name))?;
            self.disk.sync_dir(&self.path)?;
            Ok(file.offset)
        };
        // On a full disk, a draft that stayed would hold the last of the space.
        replace().inspect_err(|_| drop(self.disk.remove(&draft_path)))
    }

    fn open_plain(&self, name: &str, mode: Mode) -> io::Result<PlainFile> {
        Ok(PlainFile { file: self.disk.open(&self.path.join(name), mode)?, offset: 0 })
    }
}

impl PlainFile {
    /// After an error, what was written may never reach the disk, even if a later sync succeeds.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    /// Durably empties the file. Without its sync, a power cut could mix old sectors with new ones.
    pub fn clear(&mut self) -> io::Result<()> {
        self.offset = 0;
        self.file.truncate(0)?;
        self.sync()
    }
}

impl Read for PlainFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(self.offset, into)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Write for PlainFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
