//! From a config file to a pipeline that is ready to start.
#![allow(unused_variables)]

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::dataset::Dataset;
use crate::plugin::{Monitor, Registry, Sink, Source};

/// What the commands that work on data need of a config. Reading it builds no plugin, and resolves
/// no secret.
#[derive(Clone, Debug)]
pub struct Outline {
    pub name: String,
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
    pub on_full: thadam_wal::OnFull,
}

#[derive(Clone, Debug)]
pub struct Admin {
    pub listen: SocketAddr,
    pub token_file: Option<PathBuf>,
}

/// A checked config, with its plugins built and not yet open.
pub struct Pipeline {
    pub outline: Outline,
    pub admin: Option<Admin>,
    pub datasets: Vec<Arc<Dataset>>,
    /// In the order of `outline.sources`.
    pub sources: Vec<BuiltSource>,
    /// In the order of `outline.sinks`.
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

/// Displays as `FILE:LINE:COLUMN: ...`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("")]
pub struct Problem {}

/// Every problem of a config that cannot be used, one a line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("")]
pub struct Problems(pub Vec<Problem>);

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

impl Outline {
    pub fn load(file: &Path) -> Result<Self, Problems> {
        todo!()
    }
}

impl Pipeline {
    pub fn load(
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        todo!()
    }

    /// As `load`, for text that stands in for `file`.
    pub fn parse(
        text: &str,
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        todo!()
    }

    /// An empty batch for the sink at `index`.
    pub fn batch_for(&self, index: usize) -> crate::batch::Batch {
        let sources: Vec<String> =
            self.outline.sources.iter().map(|label| label.id.clone()).collect();
        crate::batch::Batch::new(&sources, &self.sinks[index].datasets)
    }
}
