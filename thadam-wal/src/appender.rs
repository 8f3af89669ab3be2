//! Group commit. Whoever finds no write in progress writes for all who wait; there is no thread.

use std::mem;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::SystemTime;

use crate::format::{Packer, nanoseconds, recycle};
use crate::index::RECENT_BYTES;
use crate::writer::Draft;
use crate::{Result, Wal, lock};

/// Holds at most one frame for each appender.
#[derive(Default)]
pub struct Commits {
    queue: Mutex<Queue>,
    finished: Condvar,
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
    wal: Wal,
    packer: Packer,
    packed: Vec<u8>,
    group: Vec<Draft>,
}

impl Appender {
    pub(crate) fn new(wal: Wal) -> Appender {
        Appender { wal, packer: Packer::default(), packed: Vec::new(), group: Vec::new() }
    }

    /// Appends `count` messages as one frame, and blocks until it is synced. `time` is when the
    /// last of them was captured.
    ///
    /// After an error, calling again is safe, and succeeds once the cause is gone, unless the body
    /// is over [`MAX_BODY_BYTES`](crate::MAX_BODY_BYTES). A frame larger than `max_disk` is taken
    /// once the log holds nothing else.
    pub fn commit(&mut self, body: &[u8], count: u32, time: SystemTime) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.packer.pack(body, &mut self.packed)?;
        let draft = Draft {
            packed: mem::take(&mut self.packed),
            body: (body.len() < RECENT_BYTES).then(|| Arc::from(body)),
            count,
            time: nanoseconds(time),
        };
        let commits = &*self.wal.commits;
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

            let outcome = lock(&self.wal.writer).append(&self.group);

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
