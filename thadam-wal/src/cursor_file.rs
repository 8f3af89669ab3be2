//! The file that holds one cursor's position. It is overwritten in place, within one sector.

use crate::dir::NamedFile;
use crate::disk::Mode;
use crate::format::{ENVELOPE_BYTES, Fields};
use crate::segment::MAX_NUMBER;
use crate::{Dir, Error, Magic, Result};

/// The subdirectory of the data directory that holds the cursors.
pub const DIRECTORY: &str = "cursors";

const MAGIC: Magic = Magic::new(*b"THDCUR", 1);
const SUFFIX: &str = ".cursor";
const FILE_BYTES: usize = ENVELOPE_BYTES + 25;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record {
    /// The number of the first message that has not been delivered.
    pub position: u64,
    /// The number after the last synced message. It shows a later loss of the log's end.
    pub log_end: u64,
    /// How many messages before `position` were passed ahead of a delivery that has not ended.
    pub unconfirmed: u64,
    /// Its reader is gone, so it holds nothing back. It resumes from here if the reader returns.
    pub retired: bool,
}

impl Record {
    fn encode(self) -> Vec<u8> {
        let numbers = [self.position, self.log_end, self.unconfirmed].map(u64::to_le_bytes);
        MAGIC.wrap(&[numbers.as_flattened(), &[self.retired.into()]].concat())
    }

    fn load(dir: &Dir, file: &str) -> Result<Record> {
        let path = dir.path().join(file);
        let bytes = dir.read(file, FILE_BYTES)?.unwrap_or_default();
        let mut fields = Fields(MAGIC.open(&bytes, &path)?);
        match (fields.u64(), fields.u64(), fields.u64(), fields.array()) {
            (Some(position), Some(log_end @ ..MAX_NUMBER), Some(unconfirmed), Some([retired]))
                if position <= log_end =>
            {
                Ok(Record { position, log_end, unconfirmed, retired: retired != 0 })
            }
            _ => Err(Error::Damaged { path }),
        }
    }
}

/// Every cursor in `dir`, or why it cannot be read. Refuses all if one is of an unknown version.
pub fn list(dir: &Dir) -> Result<Vec<(String, Result<Record>)>> {
    let mut cursors = Vec::new();
    for (file, _) in dir.list()? {
        let Some(name) = file.strip_suffix(SUFFIX) else { continue };
        match Record::load(dir, &file) {
            Err(error @ Error::UnknownVersion { .. }) => return Err(error),
            record => cursors.push((name.to_owned(), record)),
        }
    }
    Ok(cursors)
}

/// How far the cursors know the log to have been synced.
pub fn log_end(cursors: &[(String, Result<Record>)]) -> u64 {
    let records = cursors.iter().filter_map(|(_, record)| record.as_ref().ok());
    records.map(|record| record.log_end).max().unwrap_or(0)
}

pub struct CursorFile {
    dir: Dir,
    name: String,
    record: Record,
    /// Absent until the file has been opened, or made.
    file: Option<NamedFile>,
    exists: bool,
    progress: Progress,
}

/// How far `record` has come.
#[derive(PartialEq)]
enum Progress {
    Unwritten,
    Written,
    Synced,
}

impl CursorFile {
    /// `found` is what the file holds, if it can be read. Touches nothing.
    pub fn new(dir: &Dir, cursor: &str, found: Option<Record>) -> CursorFile {
        CursorFile {
            dir: dir.clone(),
            name: format!("{cursor}{SUFFIX}"),
            record: found.unwrap_or_default(),
            file: None,
            exists: found.is_some(),
            // What was read may be in the cache only, and stay there, if its last sync failed.
            progress: Progress::Unwritten,
        }
    }

    /// Takes no new space. A file that has yet to be made is left for `sync`.
    pub fn write(&mut self, record: Record) -> Result<()> {
        if record != self.record {
            (self.record, self.progress) = (record, Progress::Unwritten);
        }
        if self.exists && self.progress == Progress::Unwritten {
            self.file()?.write(0, &record.encode())?;
            self.progress = Progress::Written;
        }
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if !self.exists {
            self.dir.create()?;
            self.dir.replace(&self.name, &self.record.encode())?;
            self.exists = true;
        } else if self.progress != Progress::Synced {
            self.write(self.record)?;
            // If this sync fails, the next means something only after a new write.
            self.progress = Progress::Unwritten;
            self.file()?.sync()?;
        }
        self.progress = Progress::Synced;
        Ok(())
    }

    fn file(&mut self) -> Result<&NamedFile> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let file =
                    self.dir.open(&self.name, Mode::Write).inspect_err(|_| self.exists = false)?;
                // The process that made it may have died before its name was synced.
                self.dir.sync()?;
                file
            }
        };
        Ok(self.file.insert(file))
    }
}
