//! A table that is open for changes, and the order in which they reach the disk.

use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use thadam_plugin::event::Event;
use thadam_plugin::{Batch, Rejection};
use thadam_wal::PlainFile;

use crate::event::ClientEvent;
use crate::files::{Contents, TableFiles};
use crate::table::Table;

/// The table in memory, and its files. It has no clock: the sink says when to do what.
///
/// After an error, memory may be ahead of the disk: drop the store, and open it again.
pub struct Store {
    files: TableFiles,
    contents: Contents,
    journal: PlainFile,
    journal_holds: Journal,
    /// The start of the journal's next line.
    unsaved: Vec<u8>,
}

#[derive(PartialEq)]
enum Journal {
    /// What an earlier store left, which may end in a torn line, and may not be synced.
    Leftovers,
    Nothing,
    Events,
}

impl Store {
    pub fn open(files: TableFiles) -> io::Result<Self> {
        let contents = files.read_contents()?;
        let mut journal = files.open_journal()?;
        if contents.is_none() {
            // Its lines are of a table that was deleted, and must not be applied to the new one.
            journal.clear()?;
        }
        Ok(Self {
            files,
            contents: contents.unwrap_or_default(),
            journal,
            journal_holds: Journal::Leftovers,
            unsaved: Vec::new(),
        })
    }

    pub fn table(&self) -> &Table {
        &self.contents.table
    }

    /// Whether the table started over as it was opened, since its journal was damaged.
    pub fn had_damage(&self) -> bool {
        self.contents.had_damage
    }

    /// Applies the events that are new to the table in memory, and returns those that are invalid.
    /// Call [`append`](Self::append) or [`rewrite`](Self::rewrite) next.
    pub fn apply(&mut self, batch: &mut Batch) -> io::Result<Vec<Rejection>> {
        let mut rejections = Vec::new();
        let mut events = batch.events();
        while let Some(Event { key, captured, .. }) = events.read() {
            let position = &mut self.contents.applied.position;
            match ClientEvent::parse(captured.message.payload) {
                Ok(Some(event)) if position.advance(&captured, event.time) => {
                    self.apply_event(&event)?;
                }
                Ok(_) => {}
                Err(reason) => rejections.push(Rejection::new(key, reason)),
            }
        }
        Ok(rejections)
    }

    fn apply_event(&mut self, event: &ClientEvent<'_>) -> io::Result<()> {
        self.contents.table.apply(event);
        if self.unsaved.is_empty() {
            self.contents.applied.revision = self.contents.applied.revision.saturating_add(1);
            self.unsaved.extend_from_slice(b"[[");
        } else {
            self.unsaved.push(b',');
        }
        Ok(serde_json::to_writer(&mut self.unsaved, event)?)
    }

    /// Drops the clients that had been gone for `age` at `now`, by the box's clock. Returns how long
    /// it is until the next one has.
    pub(crate) fn forget(&mut self, age: Duration, now: Timestamp) -> Option<Duration> {
        // The table's times are the broker's, and the two clocks need not agree.
        let (broker, captured) = self.contents.applied.position.clocks?;
        let elapsed = now.duration_since(captured).max(Default::default());
        let limit = broker.checked_add(elapsed).ok()?.checked_sub(age).ok()?;
        let next = self.contents.table.forget_up_to(limit)?;
        Some(next.duration_since(limit).unsigned_abs())
    }

    /// Whether events were applied that are neither in the journal nor in the file.
    pub(crate) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// Whether the journal holds events that the file does not.
    pub(crate) fn is_behind(&self) -> bool {
        self.journal_holds == Journal::Events
    }

    /// Makes the table durable by a line in the journal. The first save is a rewrite all the same.
    pub fn append(&mut self) -> io::Result<()> {
        if self.journal_holds == Journal::Leftovers {
            return self.rewrite().map(drop);
        }
        if !self.has_unsaved() {
            return Ok(());
        }
        let mut line = std::mem::take(&mut self.unsaved);
        writeln!(line, "],{}]", serde_json::to_string(&self.contents.applied)?)?;
        self.journal_holds = Journal::Events;
        self.journal.write_all(&line)?;
        self.journal.sync()
    }

    /// Makes the table durable by replacing the file, empties the journal, and returns the file's size.
    pub fn rewrite(&mut self) -> io::Result<u64> {
        let size = self.files.write_file(&self.contents)?;
        self.unsaved = Vec::new();
        if self.journal_holds != Journal::Nothing {
            self.journal.clear()?;
            self.journal_holds = Journal::Nothing;
        }
        Ok(size)
    }
}
