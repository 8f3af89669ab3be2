//! The conformance suite for sources.
//!
//! Describe a source and its input as a [`Target`], and run it:
//!
//! ```no_run
//! # use conformance::suite::source::{Case, Suite, Target};
//! # fn run<T: Target>(new_target: fn() -> T) {
//! Suite::new(new_target).skip(Case::AcknowledgeAfterSync, "a pipe cannot be read again").run();
//! # }
//! ```
//!
//! No pipeline runs. The source captures into a log in memory, which the suite fills up or stalls,
//! and which keeps through a crash only what was synced.

mod cases;
mod driver;
mod log;
mod target;

pub use cases::Case;
pub use target::Target;

/// Runs the cases for a source.
pub type Suite<F> = super::runner::Runner<Case, F>;
