//! What a sink sends for its events: the form of each, and packs of many in one message.

mod config;
mod writer;

pub use config::{PackConfig, PackFormat, Payload};
pub use writer::PackWriter;
