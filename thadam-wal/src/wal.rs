//! Opening a log, and what its owner can ask of it.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tracing::warn;

use crate::appender::{Appender, Commits};
use crate::claims::Claims;
use crate::cursor::Cursor;
use crate::cursor_file::{CursorFile, FoundCursor, SavedCursor};
use crate::disk::Mode;
use crate::error::Result;
use crate::found::Found;
use crate::lock::lock;
use crate::log::{COUNT_AT_ONCE_BYTES, Log};
use crate::merger::Merger;
use crate::notes::{Note, warn_of_repeats};
use crate::numbers::Numbers;
use crate::options::{Options, Resume};
use crate::readers::Readers;
use crate::reclaim::Reclaimer;
use crate::writer::Writer;

#[derive(Clone)]
pub struct Wal {
    log: Arc<Log>,
    commits: Arc<Commits>,
    merger: Arc<Mutex<Merger>>,
}

impl Wal {
    /// Recovers a log, whose directory's lock the caller holds. Returns the cursors in order.
    /// A full, failing or read-only disk does not stop it: what is held can still be delivered.
    pub fn open(
        found: Found,
        options: Options,
        cursors: &[(&str, Resume)],
        claims: Arc<dyn Claims>,
    ) -> Result<(Wal, Vec<Cursor>)> {
        let held = found.held();
        let Found { data_dir, index, tail, cursors: mut stored, missing } = found;
        for segment in index.segments.iter().filter(|it| it.header_damaged && it.bytes > 0) {
            warn!(segment = %segment.name, "a segment's header is damaged; its frames are still read");
        }
        let log = Log::new(&data_dir, index, claims);
        let readers = Readers::look_up(&data_dir, cursors)?;
        for reader in &readers.0 {
            let name = &reader.name;
            let (saved, file) = match stored.extract_if(.., |it| it.name == *name).next() {
                Some(FoundCursor { saved, file, .. }) => (Some(saved), file),
                None => (None, CursorFile::new(&data_dir, name)),
            };
            log.add_cursor(name, &reader.starting_point(&log, saved, &held), file);
        }
        let mut removed = Vec::new();
        for FoundCursor { name, saved, file } in stored {
            // The file stays, so that a sink which comes back is not sent everything again.
            let Ok(saved) = saved else { continue };
            if !saved.retired || saved.left_out.messages > 0 {
                removed.push((name.clone(), log.index().cursors.len()));
            }
            log.add_cursor(&name, &SavedCursor { retired: true, ..saved }, file);
        }
        let log = Arc::new(log);
        despite_disk_fault(log.dir.create())?;
        if let Some(name) = missing {
            warn!(
                from_message = name.first,
                "segments of the WAL were deleted before their delivery"
            );
            // An empty file in their place keeps the loss in sight, like any other damage.
            let made = log.dir.open(&name.to_string(), Mode::Create);
            despite_disk_fault(made.and_then(|_| log.dir.sync()))?;
        }
        let reclaimer = Arc::new(Mutex::new(Reclaimer::new(log.clone(), options.segment_bytes())));
        let merger = Arc::new(Merger::new(log.clone(), options.clone(), reclaimer.clone()).into());
        let writer = Writer::recover(log.clone(), options, reclaimer, tail);
        log.count(COUNT_AT_ONCE_BYTES)?;

        for (slot, reader) in readers.0.iter().enumerate() {
            despite_disk_fault(reader.save(&log, slot))?;
        }
        for (sink, slot) in removed {
            let undelivered = log.backlog(&sink).waiting;
            warn!(
                sink,
                undelivered, "the sink was removed; its cursor no longer holds anything back"
            );
            despite_disk_fault(log.save_durably(slot))?;
        }
        let readers = cursors.iter().zip(0..);
        let readers =
            Vec::from_iter(readers.map(|((name, _), slot)| Cursor::new(log.clone(), slot, name)));
        let commits = Arc::new(Commits::new(writer));
        Ok((Wal { log, commits, merger }, readers))
    }

    /// Makes `readers` the cursors that have one, as opening the log again with them would.
    /// `change_claims` is told what each cursor has yet to pass, and where the log ends. Nothing may
    /// be appended or rewound meanwhile. It writes nothing: follow it with `save_readers`.
    pub fn set_readers(
        &self,
        readers: &Readers,
        options: Options,
        change_claims: impl FnOnce(Vec<(String, Numbers)>, u64),
    ) {
        lock(&self.merger).set_options(options.clone());
        // Reclaiming works on a copy of the cursors, so it must wait.
        let mut writer = lock(&self.commits.writer);
        writer.set_options(options);
        let (log, index) = (&self.log, self.log.index());
        let pending = index.cursors.iter().map(|it| (it.name.clone(), it.pending().clone()));
        let (pending, held) = (pending.collect(), index.first()..index.next);
        drop(index);
        change_claims(pending, held.end);

        for reader in readers.0.iter().filter(|reader| log.slot_of(&reader.name).is_none()) {
            let file = CursorFile::new(&log.data_dir, &reader.name);
            log.add_cursor(&reader.name, &reader.starting_point(log, None, &held), file);
        }
        let mut index = log.index();
        index.rewinds += 1;
        for cursor in &mut index.cursors {
            cursor.retired = readers.0.iter().all(|reader| reader.name != cursor.name);
            cursor.set_terms(log.claims.terms(&cursor.name));
        }
    }

    /// Makes [`set_readers`](Self::set_readers) durable for the `changed` cursors, and counts what
    /// waits. It goes on past an error, and returns the first.
    pub fn save_readers(&self, readers: &Readers, changed: &[&str]) -> Result<()> {
        let mut result = self.log.count(COUNT_AT_ONCE_BYTES).map(drop);
        for (name, slot) in changed.iter().filter_map(|it| Some((it, self.log.slot_of(it)?))) {
            result = result.and(match readers.0.iter().find(|reader| reader.name == *name) {
                Some(reader) => reader.save(&self.log, slot),
                None => {
                    let saved = self.log.save_durably(slot);
                    self.log.with_file(slot, CursorFile::close);
                    saved
                }
            });
        }
        result
    }

    /// A cursor for a new reader. Drop that of the last one first.
    pub fn cursor(&self, name: &str) -> Option<Cursor> {
        let slot = self.log.slot_of(name)?;
        self.log.index().cursors[slot].change_reader();
        Some(Cursor::new(self.log.clone(), slot, name))
    }

    pub fn appender(&self) -> Appender {
        Appender::new(self.commits.clone())
    }

    /// Finds the notes of earlier runs. Call it before anything is appended, merged or reclaimed.
    pub fn recover_notes(&self, note_in: impl Fn(&[u8]) -> Option<Note<'_>>) {
        let mut writer = lock(&self.commits.writer);
        let index = self.log.index();
        // A note must not outlast a frame that a power cut can still take.
        let last = index.segments.back().filter(|_| writer.has_synced_tail);
        let unfiled = last.map_or(index.next, |last| last.name.first)..index.next;
        drop(index);
        writer.notes.recover(unfiled, note_in).unwrap_or_else(|error| warn_of_repeats(&error));
    }

    /// The note of the last frame that had one of this owner, even if that frame is gone.
    pub fn note(&self, owner: &str) -> Option<Vec<u8>> {
        lock(&self.commits.writer).notes.get(owner)
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Writes down each cursor that has changed, without a sync. That of a sink which is down has
    /// a count of what waits, so the next start need not read it all.
    pub fn save_cursors(&self) -> Result<()> {
        let index = self.log.index();
        let slots =
            Vec::from_iter((0..index.cursors.len()).filter(|&it| !index.cursors[it].retired));
        drop(index);
        slots.into_iter().try_for_each(|slot| self.log.save(slot))
    }

    /// Reclaims delivered segments older than `retain_for`, short of the message `keep_from`.
    pub fn expire(&self, now: SystemTime, keep_from: Option<u64>) -> Result<()> {
        lock(&self.commits.writer).expire(now, keep_from.unwrap_or(u64::MAX))
    }

    /// Merges small frames that wait for a cursor which has been behind since the last call. That
    /// loses nothing and changes no number. It is meant to be called every few seconds.
    pub fn merge_small_frames(&self) -> Result<()> {
        lock(&self.merger).merge_due(&self.commits.writer)
    }

    /// Reclaims all that is delivered, for when another file has found the disk full.
    pub fn reclaim(&self) -> Result<()> {
        lock(&self.commits.writer).reclaim_delivered()
    }
}

fn despite_disk_fault(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.is_disk_fault() => {
            warn!("{error}; starting all the same");
            Ok(())
        }
        result => result,
    }
}
