//! The `modbee_clients` sink.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::event::Event;
use thadam_plugin::units::Span;
use thadam_plugin::{
    Batch, Class, Failure, Monitor, Needs, Preview, Rejection, Setup, Severity, Sink, SinkConfig,
    async_trait,
};
use tokio::time::{Instant, sleep_until};

use crate::event::ClientEvent;
use crate::files::TableFiles;
use crate::store::Store;

/// The pause between rewrites of the file grows with its size, which spares flash, up to the longest
/// that a reader should wait for news.
const PAUSE_PER_BYTE: Duration = Duration::from_micros(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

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
            next_rewrite: Instant::now(),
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
    /// Until then, events go to the journal.
    next_rewrite: Instant,
    next_forgetting: Option<Instant>,
}

impl ClientsSink {
    /// Runs `work` on the store, and gives the store up if that fails.
    fn with_store<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut Store) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let store = self.store.take().map_or_else(|| self.open_store(), Ok);
        let mut store = store.map_err(|error| self.failure(&error))?;
        let result = work(self, &mut store).map_err(|error| self.failure(&error))?;
        self.store = Some(store);
        Ok(result)
    }

    fn open_store(&mut self) -> io::Result<Store> {
        let mut store = Store::open(TableFiles::at(&self.path))?;
        self.rewrite(&mut store)?;
        if store.had_damage() {
            self.monitor.count_loss("journals_damaged", 1);
            tracing::warn!(
                "the journal of {} was damaged, so the table has started over from the events \
                 after the damage; check the disk",
                self.path.display()
            );
        }
        Ok(store)
    }

    fn failure(&self, error: &io::Error) -> Failure {
        let severity = match error.kind() {
            ErrorKind::InvalidData | ErrorKind::PermissionDenied => Severity::Fatal,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Severity::DiskFull,
            _ => Severity::Transient,
        };
        Failure::new(severity, format!("cannot keep the table in {}: {error}", self.path.display()))
    }

    fn record(&mut self, store: &mut Store, batch: &mut Batch) -> io::Result<Vec<Rejection>> {
        let rejections = store.apply(batch)?;
        if store.has_unsaved() && Instant::now() >= self.next_rewrite {
            self.rewrite(store)?;
        } else {
            store.append()?;
        }
        Ok(rejections)
    }

    fn rewrite(&mut self, store: &mut Store) -> io::Result<()> {
        let next = store.forget(self.forget_after, Timestamp::now());
        self.next_forgetting = next.and_then(|wait| Instant::now().checked_add(wait));
        self.monitor.detail("clients", store.table().clients.len().to_string());
        let bytes = u32::try_from(store.rewrite()?).unwrap_or(u32::MAX);
        self.next_rewrite = Instant::now() + (PAUSE_PER_BYTE * bytes).min(LONGEST_PAUSE);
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

    fn needs(&self) -> Needs {
        Needs::in_order("an older event would overwrite a client's newer state")
    }

    async fn open(&mut self) -> Result<(), Failure> {
        self.with_store(|_, _| Ok(()))
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        self.with_store(|sink, store| sink.record(store, batch))
    }

    async fn idle(&mut self) -> Failure {
        loop {
            let due = if self.is_behind() { Some(self.next_rewrite) } else { self.next_forgetting };
            match due {
                Some(due) => sleep_until(due.max(self.next_rewrite)).await,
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
