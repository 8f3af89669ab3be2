//! Who may take what is left of quarantine's budget under `keep_going`. No I/O.
//!
//! The first three quarters go to whoever comes. The last quarter is for topics that have few
//! entries, so that a flood on one topic leaves room for the rest. A share is also kept for each
//! sink, so that a flood on many topics leaves room for the other sinks.

use std::collections::HashMap;

use super::files::BLOCK;
use super::message::RejectedMessage;

/// A topic whose recent entries weigh this much is flooding, however large the budget.
pub const FLOOD_BYTES: u64 = 1 << 20;

const MOST_TOPICS: usize = 16_384;

/// The budget, as one sink finds it.
#[derive(Clone, Copy)]
pub struct Room {
    max_disk: u64,
    used: u64,
    kept_for_other_sinks: u64,
}

impl Room {
    /// `other_sinks` gives the bytes that each of the other configured sinks uses.
    pub fn new(max_disk: u64, used: u64, other_sinks: &[u64]) -> Self {
        let share = (max_disk / 8 / (other_sinks.len() as u64 + 1)).max(BLOCK);
        let unused: u64 = other_sinks.iter().map(|bytes| share.saturating_sub(*bytes)).sum();
        Self { max_disk, used, kept_for_other_sinks: unused.min(max_disk / 8) }
    }

    pub fn is_empty(self) -> bool {
        self.used == 0
    }

    /// Whether a new file of this weight stays within the budget.
    pub fn fits(self, file: u64) -> bool {
        self.used_with(file) <= self.max_disk
    }

    /// Whether it stays within the part that goes to whoever comes.
    pub fn fits_anyone(self, file: u64) -> bool {
        self.used_with(file) <= self.max_disk / 4 * 3
    }

    /// Whether a `message` may go beyond that part, into a `file` that has this weight with it,
    /// when its `topic` has this weight without it.
    pub fn fits_topic(self, file: u64, message: u64, topic: u64) -> bool {
        let free = self.max_disk.saturating_sub(self.used);
        let share = match topic {
            0 => (free / 2).max(BLOCK),
            _ => (free / 4).min(FLOOD_BYTES),
        };
        topic + message <= share
            && self.used_with(file) + self.kept_for_other_sinks <= self.max_disk
    }

    fn used_with(self, file: u64) -> u64 {
        self.used + file.next_multiple_of(BLOCK)
    }
}

/// The weight of each topic among a sink's recent entries, by the topic's hash.
#[derive(Default)]
pub struct TopicWeights(HashMap<u64, u64>);

impl TopicWeights {
    pub fn of(&self, message: &RejectedMessage) -> u64 {
        self.0.get(&topic_hash(message)).copied().unwrap_or(0)
    }

    pub fn add(&mut self, message: &RejectedMessage) {
        if self.0.len() >= MOST_TOPICS {
            // Forgetting the lighter half keeps whichever topic floods.
            let mut weights = Vec::from_iter(self.0.values().copied());
            let median = *weights.select_nth_unstable(MOST_TOPICS / 2).1;
            self.0.retain(|_, weight| *weight > median);
        }
        *self.0.entry(topic_hash(message)).or_default() += message.weight();
    }
}

fn topic_hash(message: &RejectedMessage) -> u64 {
    xxhash_rust::xxh3::xxh3_64(message.captured().message.topic.as_bytes())
}
