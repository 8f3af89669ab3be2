//! The traits of a source and of a sink.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thadam_data::event::Event;

use crate::batch::Batch;
use crate::capture::Capture;
use crate::failure::Failure;
use crate::rejection::Rejection;
use crate::setup::Setup;

/// The `config` block of a kind of source. Close it with `#[serde(deny_unknown_fields)]`.
pub trait SourceConfig: DeserializeOwned + JsonSchema + 'static {
    const KIND: &'static str;

    /// Checks the config and makes the source, without connecting or writing anything.
    /// `validate` and `run` both call it. Returns `None` only after reporting an error to `setup`.
    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Source>>;
}

/// The `config` block of a kind of sink, less its `datasets`, which every sink has.
pub trait SinkConfig: DeserializeOwned + JsonSchema + 'static {
    const KIND: &'static str;

    /// As [`SourceConfig::build`].
    fn build(self, setup: &mut Setup<'_>) -> Option<Box<dyn Sink>>;
}

/// The runtime calls `open`, `run` and `close` in turn, and again after a failure.
/// To stop a source it drops the `open` or `run` future, and calls `close`.
#[async_trait]
pub trait Source: Send {
    async fn open(&mut self, capture: &mut Capture) -> Result<(), Failure>;

    /// Captures until the input ends for good.
    async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure>;

    /// Has a second to commit and acknowledge what is pending. What it leaves is discarded.
    async fn close(&mut self, _capture: &mut Capture) {}
}

/// The runtime calls `open`, then `write` and `idle` until one fails, then `close`, and starts over.
/// To stop a sink it drops whichever future is running, and calls `close`.
#[async_trait]
pub trait Sink: Send {
    fn class(&self) -> Class;

    async fn open(&mut self) -> Result<(), Failure>;

    /// Returns once the destination has acknowledged every event but those rejected.
    /// After a failure, an at-least-once sink is given the same batch again, under the same id.
    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure>;

    /// Keeps the connection alive between batches, and returns when it is lost. Must be cancel-safe.
    async fn idle(&mut self) -> Failure {
        std::future::pending().await
    }

    /// Has a second, and may be called on a sink that is not open.
    async fn close(&mut self) {}

    /// What `write` would send for this event, or why it would reject it. Connects to nothing.
    fn preview(&mut self, event: &Event<'_>) -> Result<Preview, String> {
        Ok(Preview { attributes: Vec::new(), body: event.json()?.to_vec() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    AtLeastOnce,
    AtMostOnce,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preview {
    /// Where it goes and how, such as `topic` and `key`.
    pub attributes: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}
