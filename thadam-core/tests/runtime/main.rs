//! The runtime, driven through plugins that live in memory and do as each test says.

mod control;
mod delivery;
mod delivery_block;
mod derived;
mod keep_going;
mod memory;
mod model;
mod name;
mod owed;
mod power_cuts;
mod quarantine;
mod reload;
mod retry_counts;
mod unreadable;
