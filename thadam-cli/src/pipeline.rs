//! The pipeline that `status`, `quarantine` and `replay` work on, running or not, and how to read
//! its status.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use thadam_core::config::StorageConfig;
use thadam_core::runtime::status::{PluginStatus, SinkStatus, State, Status};
use thadam_core::runtime::{Error, Operator};

use crate::logging::{self, Log};
use crate::terminal;

pub struct Target<'a> {
    pub operator: Operator,
    config: &'a Path,
    /// Reading the data directory may turn up damage.
    _log: Log,
}

impl<'a> Target<'a> {
    pub fn open(config: &'a Path) -> anyhow::Result<Self> {
        let operator = Operator::new(StorageConfig::load(config)?);
        Ok(Self { operator, config, _log: logging::start(logging::Options::default(), &[])? })
    }

    /// For a command that only looks, and would otherwise pass off another pipeline's data.
    pub fn warn_of_another_pipeline(&self) {
        if self.operator.require_data().is_ok()
            && let Err(Error::Usage(why)) = self.operator.check_name()
        {
            writeln!(io::stderr(), "warning: {}", terminal::printable(&why)).ok();
        }
    }

    /// A command on the same config, to suggest.
    pub fn command(&self, words: &str) -> String {
        format!("{} {words} {}", terminal::program(), terminal::argument(self.config))
    }

    /// Whether the config was saved after the running pipeline read it.
    pub fn needs_reload(&self, status: &Status) -> bool {
        let saved = self.config.metadata().and_then(|file| file.modified()).ok();
        let age = saved.and_then(|saved| saved.elapsed().ok());
        age.zip(status.config_age_seconds)
            .is_some_and(|(age, read)| age < Duration::from_secs(read))
    }
}

pub const STATES: [State; 5] =
    [State::Running, State::Retrying, State::Blocked, State::Failed, State::Stopped];

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Running => "running",
        State::Retrying => "retrying",
        State::Blocked => "blocked",
        State::Failed => "failed",
        State::Stopped => "stopped",
    }
}

/// Each source and then each sink and stage, with the word for which it is.
pub fn plugins(status: &Status) -> impl Iterator<Item = (&'static str, &PluginStatus)> {
    let sources = status.sources.iter().map(|source| ("source", &source.plugin));
    let role = |sink: &SinkStatus| if sink.is_stage() { "stage" } else { "sink" };
    sources.chain(status.sinks.iter().map(move |sink| (role(sink), &sink.plugin)))
}

pub fn captured(status: &Status) -> u64 {
    status.sources.iter().map(|source| source.captured).sum()
}

/// The sinks without the stages, whose events do not leave the box.
pub fn senders(status: &Status) -> impl Iterator<Item = &SinkStatus> {
    status.sinks.iter().filter(|sink| !sink.is_stage())
}

pub fn delivered(status: &Status) -> u64 {
    senders(status).map(|sink| sink.delivered).sum()
}

/// Sums a figure over the sinks and stages.
pub fn total(status: &Status, of_sink: impl Fn(&SinkStatus) -> u64) -> u64 {
    status.sinks.iter().map(of_sink).sum()
}

/// Such as `sink uplink is retrying`, for each plugin that keeps the pipeline from being ready.
pub fn troubles(status: &Status) -> Vec<String> {
    let troubled = plugins(status).filter(|(_, plugin)| plugin.state != State::Running);
    let trouble = |(role, plugin): (_, &PluginStatus)| match plugin.state {
        State::Failed => format!("{role} {} has failed", plugin.id),
        state => format!("{role} {} is {}", plugin.id, state_name(state)),
    };
    troubled.map(trouble).collect()
}
