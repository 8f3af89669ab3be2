//! The runtime, driven through plugins that live in memory and do as each test says.

mod delivery;
mod memory;
mod power_cuts;
mod quarantine;
