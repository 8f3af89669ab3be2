//! What a source or a sink implements, and what it is handed.
//!
//! A plugin is a config struct ([`SourceConfig`] or [`SinkConfig`]), its `build`, and a [`Source`]
//! or [`Sink`]. Retry, back-off, cursors, quarantine and metrics are the runtime's. Each plugin runs
//! on a thread of its own, inside a single-threaded tokio runtime, so a short blocking call holds up
//! nothing else.

mod age;
mod batch;
mod capture;
pub mod command;
mod contract;
mod failure;
pub mod listen;
mod loop_guard;
mod monitor;
pub mod net;
mod open_frame;
mod pacing;
pub mod pack;
mod progress;
mod rebirths;
mod rejection;
mod search;
pub mod secret;
mod setup;
mod throttle;

pub use age::ClockSteps;
pub use async_trait::async_trait;
pub use batch::{Batch, BatchId, Events, Filtered};
pub use capture::Capture;
pub use contract::{Class, Needs, Preview, Sink, SinkConfig, Source, SourceConfig};
pub use failure::{Failure, Severity};
pub use loop_guard::LoopGuard;
pub use monitor::{Monitor, Report};
pub use open_frame::MAX_PAYLOAD_BYTES;
pub use progress::Progress;
pub use rebirths::Rebirths;
pub use rejection::Rejection;
pub use search::Search;
pub use setup::Setup;
pub use thadam_data::{attribute, cell, dataset, event, filter, message, router, template, units};
pub use throttle::Throttle;

/// The other side of the API, for the runtime and the conformance suites. Plugins need none of it.
#[doc(hidden)]
pub mod host {
    pub use crate::age::Expiry;
    pub use crate::batch::Treatment;
    pub use crate::capture::{Log, WhenFull};
    pub use crate::rejection::Rejections;
    pub use crate::setup::{Claimed, DatasetDefaults, Note, Reference, beside};
}
