//! The runtime's end of a source's [`Capture`](thadam_plugin::Capture): the WAL, and its state file.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use thadam_data::body::{BodyReader, BodyWriter};
use thadam_plugin::host::{Log, WhenFull};
use thadam_plugin::{Failure, async_trait};
use thadam_wal::{Dir, Error, Magic, Note};
use tokio::time::{Instant, timeout};

use super::frames::FrameWriter;
use super::layout::Plugin;
use super::shared::Shared;
use super::status::State;

/// A WAL that is full for less than this is only pacing the source to its sinks.
const BLOCKED_AFTER: Duration = Duration::from_millis(250);

const WAL: &str = "the WAL";

const SOURCE_STATE: Magic = Magic::new(*b"THDSRC", 1);

pub fn note_in(body: &[u8]) -> Option<Note<'_>> {
    BodyReader::new(body, 0).note().map(|(owner, bytes)| Note { owner, bytes })
}

pub struct Intake {
    shared: Arc<Shared>,
    own: Arc<Plugin>,
    frames: FrameWriter,
    failing_since: Option<Instant>,
}

impl Intake {
    pub fn new(shared: Arc<Shared>, own: Arc<Plugin>) -> Self {
        Self { frames: FrameWriter::new(&shared, &own.id), shared, own, failing_since: None }
    }

    fn state_file(&self) -> (Dir, String) {
        let id = &self.own.id;
        (self.shared.dir.join("sources"), format!("{id}.state"))
    }

    fn commit(
        &mut self,
        body: &BodyWriter,
        time: SystemTime,
        when_full: WhenFull,
    ) -> Result<(), Error> {
        let health = &self.own.health;
        let beyond_budget = if when_full == WhenFull::Overdraw { u64::MAX } else { 0 };
        let unmatched =
            health.while_writing(WAL, || self.frames.commit(body, time, beyond_budget))?;
        if let Some((count, topic)) = unmatched {
            self.shared.count_unmatched(count, topic);
        }
        health.moved(body.count().into());
        if self.failing_since.take().is_some() {
            self.shared.wal_is_full.store(false, Relaxed);
            health.running();
        }
        Ok(())
    }

    fn report(&mut self, error: &Error, now: Instant) {
        let failing_for = now - *self.failing_since.get_or_insert(now);
        if matches!(error, Error::Full { .. }) && !self.shared.wal_is_full.swap(true, Relaxed) {
            self.shared.wake_sinks();
        }
        let cause = match error {
            Error::Full { .. } if failing_for < BLOCKED_AFTER => return,
            Error::Full { holder, .. } => format!(
                "the WAL is full, held by {}: get that delivering, or raise wal.max_disk",
                self.shared.layout().name_of_sink(holder)
            ),
            _ => error.to_string(),
        };
        let message = format!(
            "{cause}. Nothing is acknowledged meanwhile, so whatever sends to this source must keep its messages, or drop them"
        );
        self.own.health.held(State::Blocked, message);
    }
}

#[async_trait]
impl Log for Intake {
    async fn append(&mut self, body: &BodyWriter, time: SystemTime, when_full: WhenFull) {
        let shared = Arc::clone(&self.shared);
        if self.own.stop.is_cancelled() {
            // A source that never has to wait must still give the runtime a turn to stop it.
            tokio::task::yield_now().await;
        }
        while body.count() > 0 {
            let delivery = shared.delivery.notified();
            let began = Instant::now();
            // A source that is closing has only a second for what it holds.
            if !shared.capture_is_held.load(Relaxed) || self.own.stop.is_cancelled() {
                match self.commit(body, time, when_full) {
                    Ok(()) => return,
                    Err(error) => self.report(&error, began),
                }
            }
            timeout(BLOCKED_AFTER, delivery).await.ok();
        }
    }

    fn load_state(&self) -> Result<Option<Vec<u8>>, Failure> {
        let (dir, name) = self.state_file();
        match dir.load(&name, SOURCE_STATE) {
            Err(error @ Error::Damaged { .. }) => {
                tracing::warn!(
                    "{error}; the source starts afresh, and may capture some input twice"
                );
                Ok(None)
            }
            loaded => loaded.map_err(Failure::transient),
        }
    }

    fn load_note(&self) -> Option<Vec<u8>> {
        self.shared.wal.note(&self.own.id)
    }

    fn store_state(&self, state: &[u8]) -> Result<(), Failure> {
        let (dir, name) = self.state_file();
        let stored = dir.create().and_then(|()| dir.store(&name, SOURCE_STATE, state));
        stored
            .inspect_err(|error| self.shared.make_room_after(error))
            .map_err(Failure::transient)?;
        Ok(())
    }
}
