//! The kinds of plugin that a program knows.

use thadam_plugin::{Sink, SinkConfig, Source, SourceConfig};

use super::kinds::Kinds;

/// A kind that is added again replaces the earlier one.
pub struct Registry {
    pub(crate) sources: Kinds<dyn Source>,
    pub(crate) sinks: Kinds<dyn Sink>,
}

impl Default for Registry {
    fn default() -> Self {
        Self { sources: Kinds::new("source", &[]), sinks: Kinds::new("sink", &["datasets"]) }
    }
}

impl Registry {
    pub fn source<C: SourceConfig>(mut self) -> Self {
        self.sources.add(C::KIND, C::build);
        self
    }

    pub fn sink<C: SinkConfig>(mut self) -> Self {
        self.sinks.add(C::KIND, C::build);
        self
    }

    /// Names a kind of sink that this build leaves out, and the cargo feature that brings it in.
    pub fn sink_left_out(mut self, kind: &'static str, feature: &'static str) -> Self {
        self.sinks.left_out.push((kind, feature));
        self
    }
}
