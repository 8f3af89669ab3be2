//! The traits of a source and of a sink.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thadam_data::event::Event;
use thadam_data::message::Message;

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

    /// Hands `each` the messages that it would capture from a file of these bytes, and returns
    /// `true`. With `false`, `thadam preview` takes the bytes as one message.
    fn preview(&self, _file: &[u8], _each: &mut dyn FnMut(Message<'_>)) -> Result<bool, Failure> {
        Ok(false)
    }
}

/// The runtime calls `open`, then `write` and `idle` until one fails, then `close`, and starts over.
/// To stop a sink it drops whichever future is running, and calls `close`.
#[async_trait]
pub trait Sink: Send {
    fn class(&self) -> Class;

    /// Asked once, before it is opened.
    fn needs(&self) -> Needs {
        Needs::default()
    }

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

/// What a sink asks of the runtime. Start from the default, and set what differs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Why it must get events in the order of capture, which rules out `live_first`.
    pub order: Option<String>,
    /// How long a message may wait in the WAL for others to join its batch. Such batches are larger.
    pub max_wait: Duration,
    /// It keeps to [`Batch::throttle`] itself, as it knows what goes on the wire. Otherwise the
    /// runtime pauses between batches, and counts each event as a message the size of its envelope.
    pub throttles_itself: bool,
    /// Of [`Setup::datasets`] it keeps at most the ids and their order, and it takes the rest from
    /// each event. A reload that edits one of them then leaves it open. Otherwise it is built anew.
    pub follows_dataset_edits: bool,
}

impl Needs {
    pub fn in_order(why: &str) -> Self {
        Self { order: Some(why.to_owned()), ..Self::default() }
    }
}
