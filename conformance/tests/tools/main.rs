//! The test tools themselves, so that a pass or a failure under them means what it says.

mod relay;
mod scripted;
mod servers;
