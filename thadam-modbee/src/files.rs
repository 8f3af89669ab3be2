//! The table on disk: a JSON file that is replaced whole, and a journal of what has happened since.
//!
//! Each line of the journal is one batch, and counts the revision up by one.
//!
//! | A line that | Is |
//! |---|---|
//! | is not JSON | passed over: the last one was torn, and never synced |
//! | has the file's revision or an earlier one | passed over: it is in the file |
//! | has the next revision | applied |
//! | has a later one | applied to an empty table, since damage has taken the events between |

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thadam_wal::{Dir, PlainFile};

use crate::event::ClientEvent;
use crate::position::Position;
use crate::table::{Client, Table};

const FORMAT: u32 = 1;

/// Where a table and its journal are kept.
#[derive(Clone)]
pub struct TableFiles {
    dir: Dir,
    name: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(from = "Members")]
pub(crate) struct Contents {
    #[serde(flatten)]
    pub table: Table,
    pub applied: Applied,
    /// Events were missing from the journal, so the table has started over.
    #[serde(skip)]
    pub had_damage: bool,
}

/// Reading through `flatten` would hold the whole file as a tree.
#[derive(Deserialize)]
struct Members {
    since: Option<Timestamp>,
    clients: Vec<Client>,
    applied: Applied,
}

impl From<Members> for Contents {
    fn from(Members { since, clients, applied }: Members) -> Self {
        let clients = clients.into_iter().map(|client| (client.clientid.clone(), client)).collect();
        Self { table: Table { since, clients }, applied, had_damage: false }
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Applied {
    format: u32,
    pub revision: u64,
    pub position: Position,
}

impl Default for Applied {
    fn default() -> Self {
        Self { format: FORMAT, revision: 0, position: Position::default() }
    }
}

/// A line of the journal.
type Line<'a> = (Vec<ClientEvent<'a>>, Applied);

impl TableFiles {
    /// The table at a sink's `path`.
    pub fn at(path: &Path) -> Self {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let dir = Dir::shared(folder.unwrap_or(Path::new(".")));
        Self::in_dir(dir, &path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// The table called `name` in a directory of a real or a simulated disk.
    pub fn in_dir(dir: Dir, name: &str) -> Self {
        Self { dir, name: name.to_owned() }
    }

    /// The table as of the last batch that its sink delivered, whether or not that is running.
    /// `None` if the sink has never run. A file that cannot be read is an error.
    pub fn read(&self) -> io::Result<Option<Table>> {
        Ok(self.read_contents()?.map(|contents| contents.table))
    }

    pub(crate) fn read_contents(&self) -> io::Result<Option<Contents>> {
        // The journal comes first, so that the file is at least as new as the journal's start.
        let mut journal = Vec::new();
        if let Some(mut file) = self.dir.read_plain(&self.journal_name())? {
            file.read_to_end(&mut journal)?;
        }
        let Some(mut contents) = self.read_file()? else { return Ok(None) };
        for line in journal.split(|byte| *byte == b'\n') {
            if let Ok(line) = serde_json::from_slice(line) {
                contents.follow(line);
            }
        }
        Ok(Some(contents))
    }

    fn read_file(&self) -> io::Result<Option<Contents>> {
        let Some(file) = self.dir.read_plain(&self.name)? else { return Ok(None) };
        let mut reader = BufReader::new(file);
        if reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        match serde_json::from_reader::<_, Contents>(reader) {
            Ok(contents) if contents.applied.format == FORMAT => Ok(Some(contents)),
            Ok(contents) => Err(not_a_table(&format!("its format is {}", contents.applied.format))),
            Err(error) if error.is_io() => Err(error.into()),
            Err(error) => Err(not_a_table(&error.to_string())),
        }
    }

    /// Durably replaces the file, and returns its size.
    pub(crate) fn write_file(&self, contents: &Contents) -> io::Result<u64> {
        self.dir.replace_plain(&self.name, |file| {
            serde_json::to_writer(&mut *file, contents)?;
            file.write_all(b"\n")
        })
    }

    pub(crate) fn open_journal(&self) -> io::Result<PlainFile> {
        self.dir.write_plain(&self.journal_name())
    }

    fn journal_name(&self) -> String {
        format!("{}.journal", self.name)
    }
}

impl Contents {
    fn follow(&mut self, (events, applied): Line<'_>) {
        match applied.revision.saturating_sub(self.applied.revision) {
            0 => return,
            1 => {}
            _ => {
                self.table = Table::default();
                self.had_damage = true;
            }
        }
        events.iter().for_each(|event| self.table.apply(event));
        self.applied = applied;
    }
}

fn not_a_table(why: &str) -> io::Error {
    let message = format!(
        "it is not a table of this version of Thadam ({why}); move it away to start a new one"
    );
    io::Error::new(ErrorKind::InvalidData, message)
}
