//! What the real binary keeps through kills, damaged files, full disks and a wrong clock.

mod budget;
mod clock;
mod damage;
mod deleted;
mod directory;
mod faults;
mod fixture;
mod formats;
mod inspecting;
mod kills;
mod offline;
mod slow_link;
mod syncs;
mod trickle;

use std::ops::Range;

use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_thadam");

fn numbers(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

/// Every message of these tests carries its number as `n`.
fn numbers_in(envelopes: &[Value]) -> Vec<u64> {
    envelopes.iter().map(|envelope| envelope["n"].as_u64().expect("it was sent")).collect()
}
