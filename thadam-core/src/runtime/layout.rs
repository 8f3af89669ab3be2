//! The plugins that run now, and what each takes. A reload puts another layout in its place.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use thadam_data::dataset::Dataset;
use thadam_data::step::Derived;
use thadam_plugin::{Batch, Class};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::health::Health;
use crate::config::StorageConfig;

pub struct Layout {
    pub storage: StorageConfig,
    /// In the order of `storage.sources`.
    pub sources: Vec<Arc<Plugin>>,
    /// In the order of `storage.sinks`.
    pub sinks: Vec<Arc<SinkShared>>,
    /// What each of `sinks` takes.
    pub datasets: Vec<Vec<Arc<Dataset>>>,
    pub stages: Vec<Derived>,
    pub loaded: Instant,
}

/// In the order in which threads end once their input has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Source,
    /// With its place in a chain, from 1.
    Stage(usize),
    Sink,
}

/// A source, stage or sink, from the start or reload that built it until it is stopped.
pub struct Plugin {
    pub role: Role,
    pub id: String,
    /// Shared with those that had its id before it.
    pub health: Arc<Health>,
    /// Fires when the pipeline stops, or a reload replaces or removes it.
    pub stop: CancellationToken,
    /// From then on `health` tells of it, and not of the one that it replaces.
    pub has_begun: AtomicBool,
    /// Fires when its thread has ended.
    pub ended: CancellationToken,
}

pub struct SinkShared {
    pub plugin: Arc<Plugin>,
    pub class: Class,
    /// Fires when there may be more to deliver, or more room in quarantine.
    pub wake: Notify,
    /// Nothing more will be captured or derived for it.
    pub input_ended: CancellationToken,
    /// Batches that decode by edited datasets. A reload holds the lock while it changes what is
    /// owed, so a sink that finds none here has read nothing that needs them.
    pub edited: Mutex<Option<[Batch; 2]>>,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Stage(_) => "stage",
            Self::Sink => "sink",
        }
    }
}

impl Plugin {
    /// Whether the two have one state file, or one cursor, and so must not run together.
    pub fn shares_files_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.health, &other.health)
    }
}

impl Layout {
    /// Before any plugin has started.
    pub fn empty(storage: StorageConfig) -> Self {
        let (sources, sinks, datasets, stages) = Default::default();
        Self { storage, sources, sinks, datasets, stages, loaded: Instant::now() }
    }

    pub fn source(&self, id: &str) -> Option<&Arc<Plugin>> {
        self.sources.iter().find(|source| source.id == id)
    }

    pub fn sink(&self, id: &str) -> Option<&Arc<SinkShared>> {
        self.sinks.iter().find(|sink| sink.plugin.id == id)
    }

    /// Tells a stage from a sink.
    pub fn role_of_sink(&self, id: &str) -> Role {
        self.sink(id).map_or(Role::Sink, |sink| sink.plugin.role)
    }

    /// Such as "sink `uplink`" or "stage `minutes`".
    pub fn name_of_sink(&self, id: &str) -> String {
        format!("{} `{id}`", self.role_of_sink(id).name())
    }
}
