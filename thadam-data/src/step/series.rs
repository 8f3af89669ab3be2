//! Numbers a step's results, so that the next step of a chain takes each of them once.
//!
//! A crash before a checkpoint makes a stage store some results again. They get the same message ids
//! as before: the upper half names the step's series of results, and the lower half counts them.

use serde::{Deserialize, Serialize};

/// Marks the result of a late event. Those come in no fixed order, so they are in no series.
const LATE: u128 = 1 << 127;

/// The id that starts the series of the step with this `description`, whose first input this is.
pub(super) fn first_id(description: &str, first_input: u128) -> u128 {
    let bytes = [description.as_bytes(), &first_input.to_le_bytes()].concat();
    (u128::from(xxhash_rust::xxh3::xxh3_64(&bytes)) << 64) & !LATE
}

pub(super) fn late_id(random: u128) -> u128 {
    random | LATE
}

/// The id of the last result that a step has taken from the one before it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Taken(Option<u128>);

impl Taken {
    /// Notes a result, and returns whether it is new.
    pub fn take(&mut self, id: u128) -> bool {
        if id & LATE != 0 {
            return true;
        }
        let is_new = self.0.is_none_or(|last| id >> 64 != last >> 64 || id > last);
        if is_new {
            self.0 = Some(id);
        }
        is_new
    }
}
