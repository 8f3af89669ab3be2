//! The `file` source and sink.

mod sink;
mod source;

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;
