//! Opening a log, and what its owner can ask of it.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use tracing::warn;

use crate::appender::{Appender, Commits};
use crate::claims::Claims;
use crate::cursor::Cursor;
use crate::cursor_file::{CursorFile, FoundCursor, SavedCursor};
use crate::disk::Mode;
use crate::error::Result;
use crate::format::Magic;
use crate::found::Found;
use crate::lock::lock;
use crate::log::{COUNT_AT_ONCE_BYTES, Log};
use crate::numbers::numbers;
use crate::options::{Options, Resume};
use crate::writer::Writer;

/// Has a file for each cursor that resumes at the newest frame, to tell a lost one from a new one.
const MARKS: &str = "sinks";
const MARK: Magic = Magic::new(*b"THDSNK", 1);

#[derive(Clone)]
pub struct Wal {
    log: Arc<Log>,
    commits: Arc<Commits>,
    /// The first so many cursors have readers.
    readers: usize,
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
        let mut log = Log::new(&data_dir, index, claims);
        let marks = data_dir.join(MARKS);
        let mut unmarked = Vec::new();
        for &(name, resume) in cursors {
            let mark = format!("{name}.seen");
            let marked = resume == Resume::Newest && marks.names()?.contains(&mark);
            unmarked.push((resume == Resume::Newest && !marked).then_some(mark));
            let (saved, file) = match stored.extract_if(.., |it| it.name == name).next() {
                Some(FoundCursor { saved, file, .. }) => (Some(saved), file),
                None => (None, CursorFile::new(&data_dir, name)),
            };
            let terms = log.claims.terms(name);
            let first = terms.owed_from.min(terms.history_from).clamp(held.start, held.end);
            log.add_cursor(
                name,
                &starting_point(name, saved, resume, marked, first..held.end),
                file,
            );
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
        let writer = Writer::recover(log.clone(), options, tail);
        log.count(COUNT_AT_ONCE_BYTES)?;

        for (slot, mark) in unmarked.into_iter().enumerate() {
            // The cursor comes first, or a crash would make a new sink pass for one that lost it.
            let saved = log.save(slot).and_then(|mut file| file.sync());
            despite_disk_fault(saved.and_then(|()| match mark {
                Some(mark) => marks.create().and_then(|()| marks.store(&mark, MARK, &[])).map(drop),
                None => Ok(()),
            }))?;
        }
        for (sink, slot) in removed {
            let undelivered = log.backlog(&sink).waiting;
            warn!(
                sink,
                undelivered, "the sink was removed; its cursor no longer holds anything back"
            );
            despite_disk_fault(log.save(slot).and_then(|mut file| file.sync()))?;
        }
        let readers = cursors.iter().zip(0..);
        let readers =
            Vec::from_iter(readers.map(|((name, _), slot)| Cursor::new(log.clone(), slot, name)));
        let commits = Arc::new(Commits::new(writer));
        Ok((Wal { log, commits, readers: readers.len() }, readers))
    }

    pub fn appender(&self) -> Appender {
        Appender::new(self.commits.clone())
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Writes down each cursor that has changed, without a sync. That of a sink which is down has
    /// a count of what waits, so the next start need not read it all.
    pub fn save_cursors(&self) -> Result<()> {
        (0..self.readers).try_for_each(|slot| self.log.save(slot).map(drop))
    }

    /// Reclaims delivered segments older than `retain_for`, short of the message `keep_from`.
    pub fn expire(&self, now: SystemTime, keep_from: Option<u64>) -> Result<()> {
        lock(&self.commits.writer).expire(now, keep_from.unwrap_or(u64::MAX))
    }

    /// Reclaims all that is delivered, for when another file has found the disk full.
    pub fn reclaim(&self) -> Result<()> {
        lock(&self.commits.writer).reclaim_delivered()
    }
}

fn starting_point(
    sink: &str,
    found: Option<Result<SavedCursor>>,
    resume: Resume,
    marked: bool,
    held: Range<u64>,
) -> SavedCursor {
    let at = |first| SavedCursor { pending: numbers(first..u64::MAX), ..SavedCursor::default() };
    let problem = match found {
        Some(Ok(saved)) => return SavedCursor { retired: false, ..saved },
        None if !marked => return at(held.start),
        None => "is gone".to_owned(),
        Some(Err(error)) => format!("is unreadable ({error})"),
    };
    if resume == Resume::Oldest {
        warn!(sink, "the cursor {problem}; resuming at the oldest frame");
        return at(held.start);
    }
    let mut saved = at(held.end);
    saved.losses.possibly_lost = held.end - held.start;
    let at_most = saved.losses.possibly_lost;
    warn!(
        sink,
        at_most,
        "the cursor {problem}; resuming at the newest frame, so what was waiting is skipped"
    );
    saved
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
