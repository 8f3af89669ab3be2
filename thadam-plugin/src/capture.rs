//! A source's way into the WAL.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thadam_data::body::BodyWriter;
use thadam_data::message::{Message, nanoseconds};
use tokio::time::{Instant, sleep_until};

use crate::failure::Failure;
use crate::monitor::Monitor;
use crate::pacing::{Pacing, Pending};

const FRAME_BYTES: usize = 192 << 10;
const FRAME_MESSAGES: u32 = 2048;

/// The largest payload that is captured whole. It leaves room in its frame, and in a file of
/// quarantine, for what stands beside it.
pub const MAX_PAYLOAD_BYTES: usize = thadam_wal::MAX_BODY_BYTES / 2;

/// Where a [`Capture`] stores things: the runtime's WAL, or a test's stand-in for it.
#[async_trait]
pub trait Log: Send + Sync {
    /// Resolves once the messages, of which there may be none, are synced. If it is dropped before
    /// that, none is stored.
    async fn append(&mut self, body: &BodyWriter, time: SystemTime, when_full: WhenFull);

    fn load_state(&self) -> Result<Option<Vec<u8>>, Failure>;

    fn store_state(&self, state: &[u8]) -> Result<(), Failure>;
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
    log: Box<dyn Log>,
    source: String,
    monitor: Monitor,
    body: BodyWriter,
    next_id: u128,
    pacing: Pacing,
    /// The clocks are read once for all the messages that arrive between two waits.
    arrival: Arrival,
    arrival_is_current: bool,
    arrivals: u32,
}

#[derive(Clone, Copy)]
struct Arrival {
    monotonic: Instant,
    wall: SystemTime,
    wall_ns: i64,
}

impl Arrival {
    fn now() -> Self {
        let wall = SystemTime::now();
        Self { monotonic: Instant::now(), wall, wall_ns: nanoseconds(wall) }
    }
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
            source: source.to_owned(),
            monitor,
            body: BodyWriter::default(),
            next_id: first_id,
            pacing: Pacing::new(linger),
            arrival: Arrival::now(),
            arrival_is_current: false,
            arrivals: 0,
        }
    }

    /// Copies a message into the pending frame. It is not safe until the next commit.
    #[inline]
    pub fn push(&mut self, message: Message<'_>) {
        if message.payload.len() > MAX_PAYLOAD_BYTES {
            return self.push_too_large(message);
        }
        if !self.arrival_is_current {
            (self.arrival, self.arrival_is_current) = (Arrival::now(), true);
            self.arrivals += 1;
        }
        if self.body.count() == 0 {
            self.body.start(&self.source, self.next_id);
        }
        self.body.push(self.arrival.wall_ns, message);
        self.next_id = self.next_id.wrapping_add(1);
    }

    /// Whether the pending frame is at its bound: commit before reading more input.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.body.bytes().len() >= FRAME_BYTES || self.body.count() >= FRAME_MESSAGES
    }

    /// Resolves when the pending messages should be committed, and never while there are none.
    /// Cancel-safe. Poll it after the input: it may block for half a millisecond, to let a trickle gather.
    pub fn due(&mut self) -> impl Future<Output = ()> + Send + use<> {
        self.arrival_is_current = false;
        let deadline = (self.body.count() > 0).then(|| self.pacing.deadline(self.pending()));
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

    /// Durably keeps a small value, such as a position in a file. It costs several syncs.
    pub fn remember<T: Serialize>(&self, state: &T) -> Result<(), Failure> {
        self.log.store_state(&serde_json::to_vec(state).map_err(Failure::fatal)?)
    }

    /// Forgets the pending messages.
    #[doc(hidden)]
    pub fn reset(&mut self) {
        self.body.clear();
        self.arrivals = 0;
        self.arrival_is_current = false;
    }

    async fn append(&mut self, when_full: WhenFull) {
        self.arrival_is_current = false;
        let began = Instant::now();
        self.log.append(&self.body, self.arrival.wall, when_full).await;
        if self.body.count() > 0 {
            self.pacing.committed(self.pending(), began..Instant::now());
            self.reset();
        }
    }

    #[cold]
    fn push_too_large(&mut self, mut message: Message<'_>) {
        let size = message.payload.len();
        let fault = format!(
            "the message has {size} bytes, and the WAL takes {MAX_PAYLOAD_BYTES}; only its start is kept"
        );
        message.payload = &message.payload[..1024];
        self.monitor.count_loss("cut_short", 1);
        self.push(message.with_fault(&fault));
    }

    fn pending(&self) -> Pending {
        Pending {
            messages: self.body.count(),
            bytes: self.body.bytes().len(),
            arrivals: self.arrivals,
            last_arrival: self.arrival.monotonic,
        }
    }
}
