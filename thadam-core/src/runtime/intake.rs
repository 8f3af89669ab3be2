//! The runtime's end of a source's [`Capture`](thadam_plugin::Capture): the WAL, and its state file.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use thadam_data::body::BodyWriter;
use thadam_data::router::Router;
use thadam_plugin::host::{Log, WhenFull};
use thadam_plugin::{Failure, async_trait};
use thadam_wal::{Appender, Dir, Error, Magic};
use tokio::time::{Instant, timeout};

use super::shared::Shared;
use super::status::State;

/// A WAL that is full for less than this is only pacing the source to its sinks.
const BLOCKED_AFTER: Duration = Duration::from_millis(250);

const SOURCE_STATE: Magic = Magic::new(*b"THDSRC", 1);

pub struct Intake {
    shared: Arc<Shared>,
    index: usize,
    appender: Appender,
    /// The datasets that some sink takes.
    taken: Router,
    failing_since: Option<Instant>,
}

impl Intake {
    pub fn new(shared: Arc<Shared>, index: usize, taken: Router) -> Self {
        Self { appender: shared.wal.appender(), shared, index, taken, failing_since: None }
    }

    fn state_file(&self) -> (Dir, String) {
        let id = &self.shared.storage.sources[self.index].id;
        (self.shared.dir.join("sources"), format!("{id}.state"))
    }

    fn committed(&mut self, body: &BodyWriter) {
        self.shared.wake_sinks();
        let health = &self.shared.sources[self.index];
        health.moved(body.count().into(), Instant::now());
        if self.failing_since.take().is_some() {
            health.running();
        }
        let topics = body.messages().map(|captured| captured.message.topic);
        let unmatched = topics.filter(|topic| !self.taken.matches_any(topic));
        if let Some((index, topic)) = unmatched.enumerate().last() {
            self.shared.count_unmatched(index as u64 + 1, topic);
        }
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

#[async_trait]
impl Log for Intake {
    async fn append(&mut self, body: &BodyWriter, time: SystemTime, _: WhenFull) {
        let shared = Arc::clone(&self.shared);
        if shared.stop.is_cancelled() {
            // A source that never has to wait must still give the runtime a turn to stop it.
            tokio::task::yield_now().await;
        }
        while body.count() > 0 {
            let delivery = shared.delivery.notified();
            let began = Instant::now();
            match self.appender.commit(body.bytes(), body.count(), time) {
                Ok(()) => return self.committed(body),
                Err(error) => self.report(&error, began),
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

    fn store_state(&self, state: &[u8]) -> Result<(), Failure> {
        let (dir, name) = self.state_file();
        let stored = dir.create().and_then(|()| dir.store(&name, SOURCE_STATE, state));
        stored
            .inspect_err(|error| self.shared.make_room_after(error))
            .map_err(Failure::transient)?;
        Ok(())
    }
}
