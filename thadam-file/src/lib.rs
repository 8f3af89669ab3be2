//! The `file` source and sink.
//!
//! The source reads a regular file through `tail`, which keeps a `position` in it through
//! `rotation`. It reads a pipe or a device through `stream`. Both cut their bytes with `lines`,
//! which decodes them with `text` and `csv`. `files` has a `tail` for each file of a `pattern`.

mod bookmark;
mod csv;
mod failure;
mod files;
mod lines;
mod path;
mod pattern;
mod pipe;
mod position;
mod rotation;
mod sink;
mod source;
mod stream;
mod tail;
mod text;

pub use sink::FileSinkConfig;
pub use source::FileSourceConfig;
