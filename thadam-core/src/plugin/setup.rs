//! What a plugin is given while it is built, and where it reports what is wrong with its config.
#![allow(unused_variables)]

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Monitor;
use crate::dataset::Dataset;
use crate::filter::TopicFilter;
use crate::template::Template;

/// A `key` is a path within the plugin's `config` block, such as `tls.ca` or `topics.0`, and gives
/// a report its line and column. `""` is the block itself.
pub struct Setup<'a>(std::marker::PhantomData<&'a ()>);

impl Setup<'_> {
    /// The plugin's `id`.
    pub fn id(&self) -> &str {
        todo!()
    }

    pub fn monitor(&self) -> Monitor {
        todo!()
    }

    /// Resolves a path against the config file's folder.
    pub fn path(&self, path: &Path) -> PathBuf {
        todo!()
    }

    /// The datasets that this sink takes.
    pub fn datasets(&self) -> &[Arc<Dataset>] {
        todo!()
    }

    /// The pipeline does not start.
    pub fn error(&mut self, key: &str, message: impl Display) {
        todo!()
    }

    /// A credential file cannot be used now. This fails `validate`, but `run` starts all the same,
    /// since the plugin reads the file again each time it opens.
    pub fn unusable(&mut self, key: &str, message: impl Display) {
        todo!()
    }

    pub fn warn(&mut self, key: &str, message: impl Display) {
        todo!()
    }

    /// Reports each level that `template` names and none of this sink's datasets has.
    pub fn check_levels(&mut self, key: &str, template: &Template) {
        todo!()
    }

    /// No other plugin may claim the same thing, such as "client id `a` on broker:1883".
    pub fn claim(&mut self, key: &str, thing: String) {
        todo!()
    }

    /// This source reads `filter` at `endpoint`.
    pub fn reads(&mut self, endpoint: &str, filter: &TopicFilter) {
        todo!()
    }

    /// This sink writes to `topic` at `endpoint`. It is an error if a source would read that back.
    pub fn writes(&mut self, key: &str, endpoint: &str, topic: &Template) {
        todo!()
    }

    /// Dataset keys, such as `identity` and `time`, for this source's datasets that leave them out.
    pub fn dataset_defaults(&mut self, defaults: serde_json::Value) {
        todo!()
    }
}
