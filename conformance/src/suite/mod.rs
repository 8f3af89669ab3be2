//! The conformance suite for sinks, and in [`source`] the one for sources.
//!
//! Describe a sink and its destination as a [`Target`], and run it:
//!
//! ```no_run
//! # use conformance::suite::{Case, Suite, Target};
//! # fn run<T: Target>(new_target: fn() -> T) {
//! Suite::new(new_target)
//!     .skip(Case::WithheldAcknowledgement, "a file sends no acknowledgements")
//!     .run();
//! # }
//! ```
//!
//! Each case gets a new target. A case that needs an outage that the target cannot cause fails,
//! unless it is skipped by name.

mod runner;
mod sink;
pub mod source;

pub use anyhow::Result;
pub use runner::Runner;
pub use sink::{Case, Driver, Flaw, Outage, Reading, Samples, Target};

/// Runs the cases for a sink.
pub type Suite<F> = Runner<Case, F>;
