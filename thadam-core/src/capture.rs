//! A source's way into the WAL.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use thadam_wal::{Appender, Dir, Error, Magic};
use tokio::time::{Instant, sleep_until, timeout};

use crate::dataset::Router;
use crate::message::{BodyWriter, Message, nanoseconds};
use crate::pacing::{Pacing, Pending};
use crate::plugin::Failure;
use crate::runtime::shared::Shared;
use crate::runtime::status::State;

const FRAME_BYTES: usize = 192 << 10;
const FRAME_MESSAGES: u32 = 2048;

/// The largest payload that is captured whole. It leaves room in its frame, and in a file of
/// quarantine, for what stands beside it.
pub const MAX_PAYLOAD_BYTES: usize = thadam_wal::MAX_BODY_BYTES / 2;

/// A WAL that is full for less than this is only pacing the source to its sinks.
const BLOCKED_AFTER: Duration = Duration::from_millis(250);

const SOURCE_STATE: Magic = Magic(*b"THDSRC");

/// Gathers a source's messages into a frame, and syncs it.
///
/// A source pushes what it has read, waits for more input or for [`due`](Self::due), calls
/// [`commit`](Self::commit), and only then acknowledges.
pub struct Capture {
    shared: Arc<Shared>,
    index: usize,
    appender: Appender,
    /// The datasets that some sink takes.
    taken: Router,
    body: BodyWriter,
    next_id: u128,
    pacing: Pacing,
    /// The clocks are read once for all the messages that arrive between two waits.
    arrival: Arrival,
    arrival_is_current: bool,
    arrivals: u32,
    unmatched: u64,
    unmatched_topic: String,
    failing_since: Option<Instant>,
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
    pub(crate) fn new(shared: Arc<Shared>, index: usize, taken: Router, first_id: u128) -> Self {
        Self {
            index,
            appender: shared.wal.appender(),
            taken,
            body: BodyWriter::default(),
            next_id: first_id,
            pacing: Pacing::new(shared.outline.linger),
            arrival: Arrival::now(),
            arrival_is_current: false,
            arrivals: 0,
            unmatched: 0,
            unmatched_topic: String::new(),
            failing_since: None,
            shared,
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
            self.body.start(&self.shared.outline.sources[self.index].id, self.next_id);
        }
        self.body.push(self.arrival.wall_ns, message);
        self.next_id = self.next_id.wrapping_add(1);
        if !self.taken.matches_any(message.topic) {
            self.unmatched += 1;
            message.topic.clone_into(&mut self.unmatched_topic);
        }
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
        self.arrival_is_current = false;
        let shared = Arc::clone(&self.shared);
        if shared.stop.is_cancelled() {
            // A source that never has to wait must still give the runtime a turn to stop it.
            tokio::task::yield_now().await;
        }
        while self.body.count() > 0 {
            let delivery = shared.delivery.notified();
            let began = Instant::now();
            match self.appender.commit(self.body.bytes(), self.body.count(), self.arrival.wall) {
                Ok(()) => self.committed(began),
                Err(error) => {
                    self.report(&error, began);
                    timeout(BLOCKED_AFTER, delivery).await.ok();
                }
            }
        }
    }

    /// What this source last passed to [`remember`](Self::remember), in this run or an earlier one.
    pub fn recall<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        let (dir, name) = self.state_file();
        match dir.load(&name, SOURCE_STATE) {
            Ok(bytes) => Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok())),
            Err(error @ Error::Damaged { .. }) => {
                tracing::warn!(
                    "{error}; the source starts afresh, and may capture some input twice"
                );
                Ok(None)
            }
            Err(error) => Err(Failure::transient(error)),
        }
    }

    /// Durably keeps a small value, such as a position in a file. It costs several syncs.
    pub fn remember<T: Serialize>(&self, state: &T) -> Result<(), Failure> {
        let (dir, name) = self.state_file();
        let bytes = serde_json::to_vec(state).map_err(Failure::fatal)?;
        dir.create()
            .and_then(|()| dir.store(&name, SOURCE_STATE, &bytes))
            .inspect_err(|error| self.shared.make_room_after(error))
            .map_err(Failure::transient)?;
        Ok(())
    }

    /// Forgets the pending messages.
    pub(crate) fn reset(&mut self) {
        self.body.clear();
        (self.unmatched, self.arrivals) = (0, 0);
        (self.failing_since, self.arrival_is_current) = (None, false);
    }

    #[cold]
    fn push_too_large(&mut self, message: Message<'_>) {
        let size = message.payload.len();
        let fault = format!(
            "the message has {size} bytes, and the WAL takes {MAX_PAYLOAD_BYTES}; only its start is kept"
        );
        self.push(Message { payload: &message.payload[..1024], fault: Some(&fault), ..message });
    }

    fn state_file(&self) -> (Dir, String) {
        let id = &self.shared.outline.sources[self.index].id;
        (self.shared.dir.join("sources"), format!("{id}.state"))
    }

    fn pending(&self) -> Pending {
        Pending {
            messages: self.body.count(),
            bytes: self.body.bytes().len(),
            arrivals: self.arrivals,
            last_arrival: self.arrival.monotonic,
        }
    }

    fn committed(&mut self, began: Instant) {
        self.shared.wake_sinks();
        let ended = Instant::now();
        self.pacing.committed(self.pending(), began..ended);
        let health = &self.shared.sources[self.index];
        health.moved(self.body.count().into(), ended);
        if self.failing_since.is_some() {
            health.running();
        }
        if self.unmatched > 0 {
            self.shared.count_unmatched(self.unmatched, &self.unmatched_topic);
        }
        self.reset();
    }

    fn report(&mut self, error: &Error, now: Instant) {
        let failing_for = now - *self.failing_since.get_or_insert(now);
        let cause = match error {
            Error::Full { .. } if failing_for < BLOCKED_AFTER => return,
            Error::Full { holder, .. } => format!(
                "the WAL is full, held by sink `{holder}`: get that sink delivering, or raise wal.max_disk"
            ),
            _ => error.to_string(),
        };
        let message = format!(
            "{cause}. Nothing is acknowledged meanwhile, so a broker may now be dropping messages"
        );
        self.shared.sources[self.index].held(State::Blocked, message);
    }
}
