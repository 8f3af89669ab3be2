//! Group commit. Whoever finds no write in progress writes for all who wait; there is no thread.

use std::mem;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::SystemTime;

use crate::error::Result;
use crate::format::{Packer, nanoseconds, recycle};
use crate::index::RECENT_BYTES;
use crate::lock::lock;
use crate::notes::Note;
use crate::writer::{Draft, Writer};

/// Holds at most one frame for each appender.
pub struct Commits {
    pub writer: Mutex<Writer>,
    queue: Mutex<Queue>,
    finished: Condvar,
}

impl Commits {
    pub fn new(writer: Writer) -> Commits {
        Commits { writer: writer.into(), queue: Mutex::default(), finished: Condvar::new() }
    }
}

/// Messages to be appended as one frame.
#[derive(Clone, Copy)]
pub struct NewFrame<'a> {
    pub body: &'a [u8],
    pub count: u32,
    /// When the last of them was captured.
    pub time: SystemTime,
    /// How many of them each cursor is owed, by its slot. One left out is owed all.
    pub owed: &'a [u32],
    /// A log that is at its `max_disk` takes it all the same, unless it is this many bytes beyond.
    pub beyond_budget: u64,
    /// The one that `body` holds, if any. [`Wal::note`](crate::Wal::note) gives back the latest.
    pub note: Option<Note<'a>>,
}

impl<'a> NewFrame<'a> {
    pub fn new(body: &'a [u8], count: u32, time: SystemTime) -> Self {
        NewFrame { body, count, time, owed: &[], beyond_budget: 0, note: None }
    }
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Draft>,
    /// How many drafts have ever been taken to be written. Each one's ticket is its place in line.
    taken: u64,
    writing: bool,
    /// Outcomes by ticket, each with a buffer to be used again.
    outcomes: Vec<(u64, Result<()>, Vec<u8>)>,
}

/// One thread's way to append. Appenders that commit together share a sync.
pub struct Appender {
    commits: Arc<Commits>,
    packer: Packer,
    packed: Vec<u8>,
    group: Vec<Draft>,
}

impl Appender {
    pub(crate) fn new(commits: Arc<Commits>) -> Appender {
        Appender { commits, packer: Packer::default(), packed: Vec::new(), group: Vec::new() }
    }

    /// Appends a frame, and blocks until it is synced.
    ///
    /// After an error, calling again is safe, and succeeds once the cause is gone, unless the body
    /// is over [`MAX_BODY_BYTES`](crate::MAX_BODY_BYTES). A frame larger than `max_disk` is taken
    /// once the log is no more than half full.
    pub fn commit(&mut self, frame: NewFrame<'_>) -> Result<()> {
        let NewFrame { body, count, time, owed, beyond_budget, note } = frame;
        if count == 0 {
            return Ok(());
        }
        self.packer.pack(body, &mut self.packed)?;
        let draft = Draft {
            packed: mem::take(&mut self.packed),
            body: (body.len() < RECENT_BYTES).then(|| Arc::from(body)),
            count,
            time: nanoseconds(time),
            owed: owed.into(),
            beyond_budget,
            note: note.map(|note| (note.owner.to_owned(), note.bytes.to_vec())),
        };
        let commits = &*self.commits;
        let mut queue = lock(&commits.queue);
        let ticket = queue.taken + queue.waiting.len() as u64;
        queue.waiting.push(draft);
        loop {
            if let Some(slot) = queue.outcomes.iter().position(|(of, ..)| *of == ticket) {
                let (_, outcome, packed) = queue.outcomes.swap_remove(slot);
                self.packed = packed;
                recycle(&mut self.packed);
                return outcome;
            }
            if queue.writing {
                queue = commits.finished.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            mem::swap(&mut queue.waiting, &mut self.group);
            let tickets = queue.taken..;
            queue.taken += self.group.len() as u64;
            queue.writing = true;
            drop(queue);

            let outcome = lock(&commits.writer).append(&self.group);

            queue = lock(&commits.queue);
            queue.writing = false;
            if self.group.len() + queue.waiting.len() > 1 {
                commits.finished.notify_all();
            }
            for (draft, ticket) in self.group.drain(..).zip(tickets) {
                queue.outcomes.push((ticket, outcome.clone(), draft.packed));
            }
        }
    }
}
