//! The kinds of plugin that a program knows.

use thadam_plugin::command::{AnyCommand, Command};
use thadam_plugin::{Sink, SinkConfig, Source, SourceConfig};

use super::kinds::Kinds;

/// A kind that is added again replaces the earlier one.
pub struct Registry {
    pub(crate) sources: Kinds<dyn Source>,
    pub(crate) sinks: Kinds<dyn Sink>,
    commands: Vec<AnyCommand>,
    crates: Vec<&'static str>,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            sources: Kinds::new("source", &[]),
            sinks: Kinds::new("sink", &["datasets"]),
            commands: Vec::new(),
            crates: Vec::new(),
        }
    }
}

impl Registry {
    pub fn source<C: SourceConfig>(mut self) -> Self {
        self.sources.add(C::KIND, C::build);
        self.crates.push(crate_of::<C>());
        self
    }

    pub fn sink<C: SinkConfig>(mut self) -> Self {
        self.sinks.add(C::KIND, C::build);
        self.crates.push(crate_of::<C>());
        self
    }

    /// Adds a command to the command line. One of Thadam's own by that name keeps its place.
    pub fn command<C: Command>(mut self) -> Self {
        self.commands.retain(|command| command.name != C::NAME);
        self.commands.push(AnyCommand::of::<C>());
        self
    }

    /// As [`sink_left_out`](Self::sink_left_out), for a kind of source.
    pub fn source_left_out(mut self, kind: &'static str, feature: &'static str) -> Self {
        self.sources.left_out.push((kind, feature));
        self
    }

    /// Names a kind of sink that this build leaves out, and the cargo feature that brings it in.
    pub fn sink_left_out(mut self, kind: &'static str, feature: &'static str) -> Self {
        self.sinks.left_out.push((kind, feature));
        self
    }

    #[doc(hidden)]
    pub fn commands(&self) -> &[AnyCommand] {
        &self.commands
    }

    /// The crates that the plugins come from, whose lines belong in the log.
    #[doc(hidden)]
    pub fn crates(&self) -> &[&'static str] {
        &self.crates
    }
}

fn crate_of<T>() -> &'static str {
    let path = std::any::type_name::<T>();
    path.split_once("::").map_or(path, |(name, _)| name)
}
