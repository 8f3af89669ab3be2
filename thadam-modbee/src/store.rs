//! The table on disk: a JSON file that is replaced whole, and a journal of what has happened since.
//!
//! Each line of the journal is one batch, and counts the revision up by one. A line that is torn,
//! or does not follow on, was never synced or is already in the file.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::ClientEvent;
use crate::position::Position;
use crate::table::{Client, Table};

const FORMAT: u32 = 1;

#[derive(Default, Deserialize, Serialize)]
#[serde(from = "Members")]
pub struct Contents {
    #[serde(flatten)]
    pub table: Table,
    pub applied: Applied,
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
        Self { table: Table { since, clients }, applied }
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Applied {
    format: u32,
    revision: u64,
    pub position: Position,
}

impl Default for Applied {
    fn default() -> Self {
        Self { format: FORMAT, revision: 0, position: Position::default() }
    }
}

/// A line of the journal.
type Line<'a> = (Vec<ClientEvent<'a>>, Applied);

pub struct Store {
    path: PathBuf,
    journal: File,
    journal_bytes: u64,
    /// The start of the journal's next line.
    line: Vec<u8>,
    pub contents: Contents,
}

/// The table as of the last batch that its sink delivered, whether or not that is running.
/// `None` if the sink has never run.
pub fn read_table(path: &Path) -> io::Result<Option<Table>> {
    Ok(read(path)?.map(|contents| contents.table))
}

fn read(path: &Path) -> io::Result<Option<Contents>> {
    // The journal comes first, so that the file is at least as new as the journal's start.
    let journal = unless_missing(fs::read(beside(path, "journal")))?.unwrap_or_default();
    let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
    if file.metadata()?.len() == 0 {
        return Ok(None);
    }
    let unknown = |why: &dyn std::fmt::Display| {
        let message = format!(
            "it is not a table of this version of Thadam ({why}); move it away to start a new one"
        );
        io::Error::new(ErrorKind::InvalidData, message)
    };
    let mut contents: Contents = serde_json::from_reader(BufReader::new(file))
        .map_err(|error| if error.is_io() { error.into() } else { unknown(&error) })?;
    if contents.applied.format != FORMAT {
        return Err(unknown(&format_args!("its format is {}", contents.applied.format)));
    }
    let lines = serde_json::Deserializer::from_slice(&journal).into_iter::<Line<'_>>();
    for (events, applied) in lines.map_while(Result::ok) {
        if applied.revision.checked_sub(1) == Some(contents.applied.revision) {
            events.iter().for_each(|event| contents.table.apply(event));
            contents.applied = applied;
        }
    }
    Ok(Some(contents))
}

impl Store {
    /// Call [`rewrite`](Self::rewrite) next, which clears the journal of a torn line.
    pub fn open(path: &Path) -> io::Result<Self> {
        let contents = read(path)?;
        fs::create_dir_all(folder(path))?;
        let mut options = File::options();
        let journal = options.write(true).create(true).truncate(contents.is_none());
        let journal = journal.open(beside(path, "journal"))?;
        journal.sync_all()?;
        let contents = contents.unwrap_or_default();
        Ok(Self { path: path.to_owned(), journal, journal_bytes: 0, line: Vec::new(), contents })
    }

    /// Whether the journal holds events that the file does not.
    pub fn is_behind(&self) -> bool {
        self.journal_bytes > 0
    }

    /// Changes the table in memory. After the last event of a batch, call `append` or `rewrite`.
    pub fn apply(&mut self, event: &ClientEvent<'_>) -> io::Result<()> {
        self.contents.table.apply(event);
        if self.line.is_empty() {
            self.contents.applied.revision = self.contents.applied.revision.saturating_add(1);
            self.line.extend_from_slice(b"[[");
        } else {
            self.line.push(b',');
        }
        Ok(serde_json::to_writer(&mut self.line, event)?)
    }

    /// Whether events were applied that are neither in the journal nor in the file.
    pub fn has_unsaved(&self) -> bool {
        !self.line.is_empty()
    }

    /// Syncs the unsaved events to the journal.
    pub fn append(&mut self) -> io::Result<()> {
        let mut line = std::mem::take(&mut self.line);
        writeln!(line, "],{}]", serde_json::to_string(&self.contents.applied)?)?;
        self.journal.write_all_at(&line, self.journal_bytes)?;
        self.journal_bytes += line.len() as u64;
        self.journal.sync_data()
    }

    /// Durably replaces the file, empties the journal, and returns the file's size.
    pub fn rewrite(&mut self) -> io::Result<u64> {
        let draft = beside(&self.path, "new");
        let mut writer = BufWriter::with_capacity(64 << 10, File::create(&draft)?);
        serde_json::to_writer(&mut writer, &self.contents)?;
        writer.write_all(b"\n")?;
        let mut file = writer.into_inner()?;
        file.sync_data()?;
        fs::rename(&draft, &self.path)?;
        File::open(folder(&self.path))?.sync_all()?;
        self.journal.set_len(0)?;
        (self.journal_bytes, self.line) = (0, Vec::new());
        file.stream_position()
    }
}

fn beside(path: &Path, extension: &str) -> PathBuf {
    path.with_added_extension(extension)
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
