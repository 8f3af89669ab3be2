//! How far the table has read, so that it can ignore the messages of a retry or a replay.
//!
//! A message's place in the WAL is not enough, since places start over when the data directory is
//! wiped, and the box's clock may say anything. But the ids of a source's messages count up from a
//! random start in each run of the pipeline, so an id tells both the run and the place in it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thadam_plugin::message::Captured;

/// The messages of earlier runs than these are known to be old only by their place and their times.
const RUNS_KEPT: usize = 64;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Position {
    /// The id of the last message of each run, oldest first.
    runs: Vec<Id>,
    /// The last message's place in the WAL.
    sequence: u64,
    /// The last event's time by the broker's clock, and by the box's.
    pub clocks: Option<(Timestamp, Timestamp)>,
}

/// Kept as hex, since not every reader of JSON takes a number of 128 bits.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
struct Id(u128);

impl TryFrom<String> for Id {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        format!("{:032x}", id.0)
    }
}

impl Id {
    /// How far `id` is past this one, if they are of one run.
    fn distance_to(self, id: u128) -> Option<i64> {
        i64::try_from(id.wrapping_sub(self.0).cast_signed()).ok()
    }
}

impl Position {
    /// Moves on to a message whose event has `time`, unless it is at or behind the position.
    pub fn advance(&mut self, message: &Captured<'_>, time: Timestamp) -> bool {
        let captured = Timestamp::from_nanosecond(message.time_ns.into()).unwrap_or_default();
        let went_back = message.sequence <= self.sequence;
        let is_older = self.clocks.is_some_and(|last| time < last.0 && captured < last.1);
        let mut runs = self.runs.iter().rev().enumerate();
        match runs.find_map(|(age, last)| Some((age, last.distance_to(message.id)?))) {
            Some((0, 1..)) => _ = self.runs.pop(),
            Some(_) => return false,
            // From a run that is forgotten, or whose events all went to quarantine.
            None if went_back && is_older => return false,
            // From another WAL: all that follows must be applied.
            None if went_back => self.runs.clear(),
            None if self.runs.len() >= RUNS_KEPT => _ = self.runs.remove(0),
            None => {}
        }
        self.runs.push(Id(message.id));
        self.sequence = message.sequence;
        self.clocks = Some((time, captured));
        true
    }
}
