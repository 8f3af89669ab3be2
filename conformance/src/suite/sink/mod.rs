//! The suite for sinks.

mod cases;
mod driver;
mod expected;
mod target;

pub use cases::Case;
pub use driver::{Driver, Reading};
pub use target::{Flaw, Outage, Samples, Target};
