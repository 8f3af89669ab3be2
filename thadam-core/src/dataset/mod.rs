//! Datasets: which messages become which events.
#![allow(unused_variables, dead_code)]

use std::sync::Arc;

use crate::event::{Event, EventKey, Part};
use crate::message::Captured;

/// One entry of `datasets`, as written.
#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
pub struct DatasetConfig {
    pub id: String,
}

/// What is wrong with a dataset. `key` is a path within it, such as `fields.2.type`.
#[derive(Debug)]
pub struct Mistake {
    pub key: String,
    pub message: String,
}

#[derive(Debug)]
pub struct Dataset {}

impl Dataset {
    pub fn compile(config: DatasetConfig) -> Result<Self, Vec<Mistake>> {
        todo!()
    }
    pub fn id(&self) -> &str {
        todo!()
    }
    /// The id of the source that it takes messages from.
    pub fn source(&self) -> &str {
        todo!()
    }
    /// The names of its identity levels, in order.
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }
    /// Whether its events have an envelope.
    pub fn has_records(&self) -> bool {
        todo!()
    }
}

/// Finds the datasets that a message of one source matches.
pub(crate) struct Router {}

impl Router {
    pub fn new(source: &str, datasets: &[Arc<Dataset>]) -> Self {
        todo!()
    }
    pub fn matches_any(&self, topic: &str) -> bool {
        todo!()
    }
}

/// Turns messages into the events of one sink's datasets, reusing its buffers.
pub(crate) struct Decoder {}

impl Decoder {
    pub fn new(sources: &[String], datasets: &[Arc<Dataset>]) -> Self {
        todo!()
    }

    /// Begins a message, and abandons the one before.
    pub fn start(&mut self, captured: &Captured<'_>) {
        todo!()
    }

    /// Decodes the next event of the started message, or says why it cannot. Parts rise.
    /// A message of a source that is not configured gives one error, with no dataset.
    /// A message with a `fault` gives that error for each dataset that it matches.
    pub fn advance(&mut self, captured: &Captured<'_>) -> Option<(Part, Result<(), String>)> {
        todo!()
    }

    /// The event that `advance` last decoded.
    pub fn event<'a>(&'a self, key: EventKey, captured: Captured<'a>) -> Event<'a> {
        todo!()
    }
}
