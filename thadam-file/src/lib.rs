//! The `file` source and sink.
//!
//! The source reads a regular file through `tail`, which keeps a `position` in it through
//! `rotation`. It reads a pipe or a device through `stream`. Both cut their bytes with `lines`.

mod bookmark;
mod failure;
mod lines;
mod path;
mod pipe;
mod position;
mod rotation;
mod sink;
mod source;
mod stream;
mod tail;

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;
