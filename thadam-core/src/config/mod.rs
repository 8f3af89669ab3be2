//! From a config file to a pipeline that is ready to start.
//!
//! `yaml` and `passes` make a `document`, whose nodes know their positions and collect the
//! problems. `interpolate` resolves its references, and `reader` reads its blocks into serde types:
//! those of `sections` and `admin`, of the datasets in the `catalog`, and of the plugins that
//! `assembly` builds.

mod admin;
mod assembly;
mod catalog;
mod document;
mod feedback;
mod interpolate;
mod kinds;
mod passes;
mod problem;
mod reader;
mod registry;
mod schema;
mod sections;
mod unresolved;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use admin::Admin;
pub use problem::{Position, Problem, Problems};
pub use registry::Registry;
pub use schema::schema;
pub use sections::QuarantineOnFull;
use thadam_data::suggest;
use thadam_plugin::host::beside;

use thadam_data::dataset::Dataset;
use thadam_plugin::{Monitor, Sink, Source};

/// What the commands that work on data need of a config. Reading it builds no plugin, and resolves
/// no secret.
#[derive(Clone, Debug)]
pub struct StorageConfig {
    pub name: String,
    /// `name` before its references were resolved, which is what the data directory remembers.
    pub written_name: String,
    /// As it was written.
    pub renamed_from: Option<String>,
    pub data_dir: PathBuf,
    pub wal: thadam_wal::Options,
    pub linger: Duration,
    pub quarantine: Budget,
    pub sources: Vec<Label>,
    pub sinks: Vec<Label>,
}

#[derive(Clone, Debug)]
pub struct Label {
    /// Safe as a file name.
    pub id: String,
    pub kind: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub max_disk: u64,
    pub on_full: QuarantineOnFull,
}

/// A checked config, with its plugins built and not yet open.
pub struct Pipeline {
    pub storage: StorageConfig,
    pub admin: Option<Admin>,
    pub datasets: Vec<Arc<Dataset>>,
    /// In the order of `storage.sources`.
    pub sources: Vec<BuiltSource>,
    /// In the order of `storage.sinks`.
    pub sinks: Vec<BuiltSink>,
    pub warnings: Vec<Problem>,
}

pub struct BuiltSource {
    pub source: Box<dyn Source>,
    pub monitor: Monitor,
}

pub struct BuiltSink {
    pub sink: Box<dyn Sink>,
    pub monitor: Monitor,
    pub datasets: Vec<Arc<Dataset>>,
}

/// How much a config's surroundings must be in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// For `validate`: an unusable credential file is an error.
    Validate,
    /// For `run`: an unusable credential file is a warning.
    Run,
    /// For `validate --allow-unresolved` and `preview`: so is a `${...}` that cannot be resolved.
    AllowUnresolved,
}

impl StorageConfig {
    pub fn load(file: &Path) -> Result<Self, Problems> {
        let (mut document, root) = yaml::parse(&yaml::read_file(file)?, file)?;
        let storage = sections::read(&mut document, root, Strictness::Run).storage;
        document.finish(storage).map(|(storage, _)| storage)
    }

    /// The id of each sink of one kind, with the path that `key` holds in its `config`.
    pub fn sink_paths(
        file: &Path,
        kind: &str,
        key: &str,
    ) -> Result<Vec<(String, PathBuf)>, Problems> {
        let (mut document, root) = yaml::parse(&yaml::read_file(file)?, file)?;
        let sinks = sections::read(&mut document, root, Strictness::Run).sinks;
        let of_kind = sinks.into_iter().filter(|entry| entry.label.kind == kind);
        let paths = of_kind.filter_map(|entry| {
            let node = document.require(entry.config, key)?;
            interpolate::resolve(&mut document, node, Strictness::Run);
            Some((entry.label.id, beside(&document.folder, &document.read::<PathBuf>(node)?)))
        });
        let paths = paths.collect();
        document.finish(Some(paths)).map(|(paths, _)| paths)
    }
}

impl Pipeline {
    pub fn load(
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        Self::parse(&yaml::read_file(file)?, file, registry, strictness)
    }

    /// As `load`, for text that stands in for `file`.
    pub fn parse(
        text: &str,
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        let (mut document, root) = yaml::parse(text, file)?;
        interpolate::resolve(&mut document, root, strictness);
        let pipeline = assembly::assemble(&mut document, root, registry, strictness);
        document.finish(pipeline).map(|(pipeline, warnings)| Self { warnings, ..pipeline })
    }

    /// An empty batch for the sink at `index`.
    pub fn batch_for(&self, index: usize) -> thadam_plugin::Batch {
        let sources: Vec<String> =
            self.storage.sources.iter().map(|label| label.id.clone()).collect();
        thadam_plugin::Batch::new(&sources, &self.sinks[index].datasets)
    }
}
