//! The suites themselves, on plugins in memory.

mod memory_sink;
mod memory_source;
mod sinks;
mod sources;
