//! What a source or a sink implements.
//!
//! A plugin is a config struct, its `build`, and a [`Source`] or [`Sink`]. Retry, back-off, cursors,
//! quarantine and metrics are the runtime's. Each plugin runs on a thread of its own, inside a
//! single-threaded tokio runtime, so a short blocking call holds up nothing else.

mod monitor;
mod registry;
pub mod secret;
mod setup;

use std::fmt::Display;

pub use async_trait::async_trait;
pub use monitor::{Monitor, Report};
pub use registry::Registry;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use setup::Setup;

use crate::batch::Batch;
use crate::capture::Capture;
use crate::event::{Event, EventKey};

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

/// One event that can never be delivered as it is. It goes to quarantine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub event: EventKey,
    pub reason: String,
    /// The destination said no. A sink whose destination refuses everything is not ready.
    pub refused: bool,
}

impl Rejection {
    /// The event was never sent.
    pub fn new(event: EventKey, reason: impl Into<String>) -> Self {
        Self { event, reason: reason.into(), refused: false }
    }

    /// The event was sent, and the destination refused it.
    pub fn refused(event: EventKey, reason: impl Into<String>) -> Self {
        Self { refused: true, ..Self::new(event, reason) }
    }
}

/// Why a plugin cannot go on. The message says what failed, where, and what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub severity: Severity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Tried again soon: something got through before it failed, so the back-off starts over.
    Interrupted,
    /// Tried again after a growing pause.
    Transient,
    /// Needs a person. The plugin is shown as `failed`, and reopened once a minute.
    Fatal,
    /// As `Fatal`, but a source is not reopened: it ends, and the run fails once it is over.
    Final,
    /// The other end wants no more, like a pipe whose reader has left. The pipeline stops with
    /// success, and what was not delivered stays owed.
    Closed,
}

impl Failure {
    pub fn interrupted(message: impl Display) -> Self {
        Self { message: message.to_string(), severity: Severity::Interrupted }
    }

    pub fn transient(message: impl Display) -> Self {
        Self { message: message.to_string(), severity: Severity::Transient }
    }

    pub fn fatal(message: impl Display) -> Self {
        Self { message: message.to_string(), severity: Severity::Fatal }
    }

    pub fn closed(message: impl Display) -> Self {
        Self { message: message.to_string(), severity: Severity::Closed }
    }

    pub fn is_fatal(&self) -> bool {
        matches!(self.severity, Severity::Fatal | Severity::Final)
    }
}
