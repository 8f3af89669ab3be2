//! The `modbee_clients` sink.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::event::Event;
use thadam_plugin::units::Span;
use thadam_plugin::{
    Batch, Class, Failure, Monitor, Preview, Rejection, Setup, Sink, SinkConfig, async_trait,
};
use tokio::time::{Instant, sleep_until};

use crate::event::ClientEvent;
use crate::store::Store;

/// After a rewrite the file rests, and events go to the journal. It rests for this long for each
/// byte, which spares flash, up to the longest that a reader should wait for news.
const REST_PER_BYTE: Duration = Duration::from_micros(1);
const LONGEST_REST: Duration = Duration::from_secs(5);

/// Keeps a table of who is connected to a modbee broker, and what each listens on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModbeeClientsConfig {
    /// The JSON file that holds the table.
    path: PathBuf,
    /// How long a disconnected client stays in the table.
    #[serde(default = "default_forget_after")]
    forget_after: Span,
}

fn default_forget_after() -> Span {
    Span::seconds(7 * 86_400)
}

impl SinkConfig for ModbeeClientsConfig {
    const KIND: &'static str = "modbee_clients";

    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        let path = setup.path(&self.path);
        if self.path.file_name().is_none() || path.is_dir() {
            setup.error("path", "must name a file, such as `clients.json`");
        }
        setup.claim("path", format!("the file {}", path.display()));
        if setup.datasets().windows(2).any(|pair| pair[0].source() != pair[1].source()) {
            setup.error(
                "datasets",
                "a table follows one broker, so its `datasets` must all be of one source",
            );
        }
        Some(Box::new(ClientsSink {
            path,
            forget_after: self.forget_after.0,
            monitor: setup.monitor(),
            store: None,
            rested: Instant::now(),
            next_forgetting: None,
        }))
    }
}

struct ClientsSink {
    path: PathBuf,
    forget_after: Duration,
    monitor: Monitor,
    /// `None` after a failure, when memory may be ahead of the disk.
    store: Option<Store>,
    rested: Instant,
    next_forgetting: Option<Instant>,
}

impl ClientsSink {
    /// Runs `work` on the store, and gives the store up if that fails.
    fn with_store<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Store) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let attempt = || {
            let mut store = match self.store.take() {
                Some(store) => store,
                None => {
                    let mut store = Store::open(&self.path)?;
                    self.rewrite(&mut store)?;
                    store
                }
            };
            let result = work(self, &mut store)?;
            self.store = Some(store);
            Ok(result)
        };
        attempt().map_err(|error: io::Error| {
            let message = format!("cannot keep the table in {}: {error}", self.path.display());
            match error.kind() {
                io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied => {
                    Failure::fatal(message)
                }
                _ => Failure::transient(message),
            }
        })
    }

    fn record(&mut self, store: &mut Store, batch: &mut Batch) -> io::Result<Vec<Rejection>> {
        let mut rejections = Vec::new();
        let mut events = batch.events();
        while let Some(Event { key, captured, .. }) = events.read() {
            let position = &mut store.contents.applied.position;
            match ClientEvent::parse(captured.message.payload) {
                Ok(Some(event)) if position.advance(&captured, event.time) => {
                    store.apply(&event)?
                }
                Ok(_) => {}
                Err(reason) => rejections.push(Rejection::new(key, reason)),
            }
        }
        if store.has_unsaved() {
            if Instant::now() < self.rested {
                store.append()?;
            } else {
                self.rewrite(store)?;
            }
        }
        Ok(rejections)
    }

    fn rewrite(&mut self, store: &mut Store) -> io::Result<()> {
        let (table, position) = (&mut store.contents.table, &store.contents.applied.position);
        self.next_forgetting = position.clocks.and_then(|(broker, captured)| {
            // The table's times are the broker's, and the two clocks need not agree.
            let elapsed = Timestamp::now().duration_since(captured).max(Default::default());
            let limit = broker.checked_add(elapsed).ok()?.checked_sub(self.forget_after).ok()?;
            let first = table.forget_up_to(limit)?;
            Instant::now().checked_add(first.duration_since(limit).unsigned_abs())
        });
        self.monitor.detail("clients", table.clients.len().to_string());
        let bytes = u32::try_from(store.rewrite()?).unwrap_or(u32::MAX);
        self.rested = Instant::now() + (REST_PER_BYTE * bytes).min(LONGEST_REST);
        Ok(())
    }

    fn is_behind(&self) -> bool {
        self.store.as_ref().is_some_and(Store::is_behind)
    }
}

#[async_trait]
impl Sink for ClientsSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.with_store(|_, _| Ok(()))
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.with_store(|sink, store| sink.record(store, batch))
    }

    async fn idle(&mut self) -> Failure {
        loop {
            match if self.is_behind() { Some(self.rested) } else { self.next_forgetting } {
                Some(due) => sleep_until(due.max(self.rested)).await,
                None => std::future::pending().await,
            }
            if let Err(failure) = self.with_store(Self::rewrite) {
                return failure;
            }
        }
    }

    async fn close(&mut self) {
        if self.is_behind()
            && let Err(failure) = self.with_store(Self::rewrite)
        {
            tracing::warn!("{failure}; its journal has the latest events");
        }
        self.store = None;
    }

    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        let payload = event.captured.message.payload;
        let effect = match ClientEvent::parse(payload)? {
            Some(_) => "applied to the table",
            None => "none, for this kind of event",
        };
        let attributes = vec![("path", self.path.display().to_string()), ("effect", effect.into())];
        Ok(Preview { attributes, body: payload.to_vec() })
    }
}
