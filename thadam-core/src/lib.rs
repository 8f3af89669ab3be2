//! The pipeline: sources capture messages into the WAL, datasets turn them into events, and sinks
//! deliver those.
//!
//! To run a pipeline, add the kinds of plugin to a [`plugin::Registry`], load a
//! [`config::Pipeline`], and hand it to [`runtime`]. A plugin itself needs only `thadam-plugin`,
//! which the other modules here repeat.

pub mod config;
mod lock;
mod owed;
mod quarantine;
pub mod runtime;

pub use thadam_file as file;
pub use thadam_plugin::{attribute, dataset, event, filter, template, units};

/// A message, as a source hands it over and as the WAL holds it.
pub mod message {
    pub use thadam_data::body::{BodyReader, BodyWriter};
    pub use thadam_data::message::*;
}

/// What a source or a sink implements, and the registry that it is added to.
pub mod plugin {
    pub use thadam_plugin::*;

    pub use crate::config::Registry;
}

/// What a sink is handed.
pub mod batch {
    pub use thadam_plugin::{Batch, BatchId, Events};
}

/// What a source is handed.
pub mod capture {
    pub use thadam_plugin::{Capture, MAX_PAYLOAD_BYTES};
}
