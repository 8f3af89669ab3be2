//! A source's way into the WAL.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thadam_data::body::BodyWriter;
use thadam_data::message::Message;
use tokio::time::{Instant, sleep_until};

use crate::failure::Failure;
use crate::monitor::Monitor;
use crate::open_frame::{Arrival, OpenFrame};
use crate::pacing::{Pacing, Pending};

/// Where a [`Capture`] stores things: the runtime's WAL, or a test's stand-in for it.
#[async_trait]
pub trait Log: Send + Sync {
    /// Resolves once the messages, of which there may be none, are synced. If it is dropped before
    /// that, none is stored.
    async fn append(&mut self, body: &BodyWriter, time: SystemTime, when_full: WhenFull);

    fn load_state(&self) -> Result<Option<Vec<u8>>, Failure>;

    fn store_state(&self, state: &[u8]) -> Result<(), Failure>;

    /// The note of the last body that was appended with one.
    fn load_note(&self) -> Option<Vec<u8>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Wait,
    Overdraw,
}

/// Gathers a source's messages into a frame, and syncs it.
///
/// A source pushes what it has read, waits for more input or for [`due`](Self::due), calls
/// [`commit`](Self::commit), and only then acknowledges.
pub struct Capture {
    pub(crate) log: Box<dyn Log>,
    pub(crate) frame: OpenFrame,
    pub(crate) pacing: Pacing,
    /// The clocks are read once for all the messages that arrive between two waits.
    arrival: Arrival,
    arrival_is_current: bool,
    arrivals: u32,
}

impl Capture {
    /// `first_id` is fresh randomness, and never comes from the disk, which may be a clone.
    #[doc(hidden)]
    pub fn new(
        log: Box<dyn Log>,
        source: &str,
        monitor: Monitor,
        linger: Duration,
        first_id: u128,
    ) -> Self {
        Self {
            log,
            frame: OpenFrame::new(source, monitor, first_id),
            pacing: Pacing::new(linger),
            arrival: Arrival::now(),
            arrival_is_current: false,
            arrivals: 0,
        }
    }

    /// Copies a message into the pending frame. It is not safe until the next commit.
    #[inline]
    pub fn push(&mut self, message: Message<'_>) {
        if !self.arrival_is_current {
            (self.arrival, self.arrival_is_current) = (Arrival::now(), true);
            self.arrivals += 1;
        }
        self.frame.push(self.arrival.wall_ns, message);
    }

    /// Whether the pending frame is at its bound: commit before reading more input.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.frame.is_full()
    }

    /// Resolves when the pending messages should be committed, and never while there are none.
    /// Cancel-safe. Poll it after the input: it may block for half a millisecond, to let a trickle gather.
    pub fn due(&mut self) -> impl Future<Output = ()> + Send + use<> {
        self.arrival_is_current = false;
        let deadline = (self.frame.body.count() > 0).then(|| self.pacing.deadline(self.pending()));
        let rest = self.pacing.rest(self.pending());
        async move {
            if let Some(rest) = rest {
                // The thread is the source's own, and a timer would not keep each packet from waking it.
                std::thread::sleep(rest);
            }
            match deadline {
                None => std::future::pending().await,
                Some(Some(deadline)) => sleep_until(deadline).await,
                Some(None) => {}
            }
        }
    }

    /// Resolves when every pushed message is synced. While the WAL is full or the disk fails it
    /// waits, with the source shown as `blocked`, so keep the connection alive beside it.
    /// Cancel-safe: a commit that was dropped has stored nothing, and the messages stay pending.
    pub async fn commit(&mut self) {
        self.append(WhenFull::Wait).await;
    }

    /// As [`commit`](Self::commit), but a WAL at its `max_disk` takes the messages all the same.
    /// It is for `close`, and for input that cannot be read a second time, such as a pipe's.
    pub async fn commit_beyond_budget(&mut self) {
        self.append(WhenFull::Overdraw).await;
    }

    /// What this source last passed to [`remember`](Self::remember), in this run or an earlier one.
    pub fn recall<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        Ok(self.log.load_state()?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// What this source last passed to [`SharedCapture::remember`](crate::listen::SharedCapture::remember).
    pub fn recall_bytes(&self) -> Result<Option<Vec<u8>>, Failure> {
        self.log.load_state()
    }

    /// Durably keeps a small value, such as a position in a file. It costs several syncs.
    pub fn remember<T: Serialize>(&self, state: &T) -> Result<(), Failure> {
        self.log.store_state(&serde_json::to_vec(state).map_err(Failure::fatal)?)
    }

    /// Stores a small value with the pending messages, if there are any, at no further sync: a crash
    /// keeps both or neither. Call it just before the commit, with the position after them.
    pub fn note<T: Serialize>(&mut self, note: &T) -> Result<(), Failure> {
        if self.frame.body.count() > 0 {
            self.frame.body.push_note(&serde_json::to_vec(note).map_err(Failure::fatal)?);
        }
        Ok(())
    }

    /// The last [`note`](Self::note) that was committed, in this run or an earlier one. After damage
    /// or on a failing disk it may be an older one.
    pub fn recall_note<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.log.load_note()?).ok()
    }

    /// Forgets the pending messages.
    #[doc(hidden)]
    pub fn reset(&mut self) {
        self.frame.body.clear();
        self.arrivals = 0;
        self.arrival_is_current = false;
    }

    async fn append(&mut self, when_full: WhenFull) {
        self.arrival_is_current = false;
        let began = Instant::now();
        self.log.append(&self.frame.body, self.arrival.wall, when_full).await;
        if self.frame.body.count() > 0 {
            self.pacing.committed(self.pending(), began..Instant::now());
            self.reset();
        }
    }

    fn pending(&self) -> Pending {
        Pending {
            messages: self.frame.body.count(),
            bytes: self.frame.body.bytes().len(),
            arrivals: self.arrivals,
            last_arrival: self.arrival.monotonic,
        }
    }
}
