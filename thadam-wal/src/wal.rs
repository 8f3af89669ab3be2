//! Opening a log, and what its owner can ask of it.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tracing::warn;

use crate::appender::Commits;
use crate::cursor_file::{self, CursorFile, Record};
use crate::format::nanoseconds;
use crate::log::{Found, Log};
use crate::writer::Writer;
use crate::{Appender, Backlog, Cursor, Dir, Magic, Options, Result, Resume, Usage, lock};

/// Has a file for each cursor that resumes at the newest frame, to tell a lost one from a new one.
const MARKS: &str = "sinks";
const MARK: Magic = Magic::new(*b"THDSNK", 1);

#[derive(Clone)]
pub struct Wal {
    log: Arc<Log>,
    pub(crate) writer: Arc<Mutex<Writer>>,
    pub(crate) commits: Arc<Commits>,
}

impl Wal {
    /// Recovers the log under `dir`, whose lock the caller holds. Returns the cursors in order.
    /// A full or failing disk does not stop it: what is held can still be delivered.
    pub fn open(
        dir: &Dir,
        options: Options,
        cursors: &[(&str, Resume)],
    ) -> Result<(Wal, Vec<Cursor>)> {
        let Found { index, tail, cursors: mut stored } = Found::in_dir(dir)?;
        for segment in index.segments.iter().filter(|it| it.header_damaged && it.bytes > 0) {
            warn!(segment = %segment.name, "a segment's header is damaged; its frames are still read");
        }
        let mut log = Log::new(dir, index);
        let marks = dir.join(MARKS);
        let mut unmarked = Vec::new();
        for &(name, resume) in cursors {
            let mark = format!("{name}.seen");
            let marked = resume == Resume::Newest && marks.size(&mark)?.is_some();
            unmarked.push((resume == Resume::Newest && !marked).then_some(mark));
            let record = stored.extract_if(.., |(stored, _)| stored == name).next();
            let record = record.map(|(_, record)| record);
            let position = starting_position(&log, name, record.as_ref(), resume, marked);
            log.add_cursor(name, record.and_then(Result::ok), position);
        }
        let log = Arc::new(log);
        despite_disk_fault(log.dir.create())?;
        let writer = Writer::recover(log.clone(), options, tail);
        for (slot, mark) in unmarked.into_iter().enumerate() {
            // The cursor comes first, or a crash would make a new sink pass for one that lost it.
            let saved = log.record(slot).and_then(|mut file| file.sync());
            despite_disk_fault(saved.and_then(|()| match mark {
                Some(mark) => marks.create().and_then(|()| marks.store(&mark, MARK, &[])).map(drop),
                None => Ok(()),
            }))?;
        }
        for (name, record) in stored {
            despite_disk_fault(retire(dir, &log, &name, record))?;
        }
        let cursors = (0..cursors.len()).map(|slot| Cursor::new(log.clone(), slot)).collect();
        Ok((Wal { log, writer: Arc::new(writer.into()), commits: Arc::default() }, cursors))
    }

    pub fn appender(&self) -> Appender {
        Appender::new(self.clone())
    }

    pub fn usage(&self) -> Usage {
        self.log.usage()
    }

    pub fn backlog(&self, cursor: &str) -> Backlog {
        self.log.backlog(cursor)
    }

    /// Durably moves a cursor back to the first frame that may hold a message captured at or after
    /// `since`, never forward. Returns how many messages it will read again.
    pub fn rewind(&self, cursor: &str, since: SystemTime) -> Result<u64> {
        self.log.rewind(cursor, since)
    }

    /// Reclaims delivered segments older than `retain_for`.
    pub fn expire(&self, now: SystemTime) -> Result<()> {
        lock(&self.writer).expire(nanoseconds(now))
    }

    /// Reclaims every delivered segment, for when another file has found the disk full.
    pub fn reclaim(&self) -> Result<()> {
        lock(&self.writer).reclaim_delivered()
    }
}

fn starting_position(
    log: &Log,
    sink: &str,
    found: Option<&Result<Record>>,
    resume: Resume,
    marked: bool,
) -> u64 {
    let index = log.index();
    match (found, resume) {
        (None, _) if marked => {
            let at_most = index.next - index.first();
            warn!(
                sink,
                at_most,
                "the cursor is gone; resuming at the newest frame, so what was waiting is skipped"
            );
            index.next
        }
        (None, _) => index.first(),
        (Some(Ok(record)), _) if record.position >= index.first() => record.position,
        (Some(Ok(record)), _) => {
            let messages = index.first() - record.position;
            warn!(
                sink,
                messages, "the cursor points at deleted data; resuming at the oldest frame"
            );
            index.first()
        }
        (Some(Err(error)), Resume::Oldest) => {
            warn!(sink, %error, "the cursor is unreadable; resuming at the oldest frame");
            index.first()
        }
        (Some(Err(error)), Resume::Newest) => {
            let at_most = index.next - index.first();
            warn!(sink, at_most, %error, "the cursor is unreadable; resuming at the newest frame, so what was waiting is skipped");
            index.next
        }
    }
}

/// The file stays, so that a sink which comes back is not sent everything again.
fn retire(dir: &Dir, log: &Log, sink: &str, found: Result<Record>) -> Result<()> {
    let Ok(record @ Record { retired: false, .. }) = found else { return Ok(()) };
    let undelivered = log.index().next - record.position;
    warn!(sink, undelivered, "the sink was removed; its cursor no longer holds anything back");
    let mut file = CursorFile::new(&dir.join(cursor_file::DIRECTORY), sink, Some(record));
    file.write(Record { retired: true, ..record })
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
