//! Sums up a write that came to its end.

use std::collections::HashSet;
use std::time::Duration;

use thadam_plugin::{Batch, Rejection};

use super::delivery::Answer;
use super::feed::topic_hash;

pub struct Written {
    /// The sink's and the decoder's, in order, each once.
    pub rejections: Vec<Rejection>,
    /// The events that the sink read and did not reject.
    pub accepted: u64,
}

impl Written {
    pub fn of(batch: &mut Batch, mut rejections: Vec<Rejection>) -> Self {
        rejections.sort_by_key(|rejection| rejection.event);
        rejections.dedup_by_key(|rejection| rejection.event);
        let accepted = batch.event_count().saturating_sub(events(&rejections));
        rejections.extend_from_slice(batch.undecodable());
        rejections.sort_by_key(|rejection| rejection.event);
        rejections.dedup_by(|second, first| {
            // Many elements of one array failed in both places.
            let same = first.event == second.event;
            first.events += if same { second.events } else { 0 };
            same
        });
        Self { rejections, accepted }
    }

    pub fn first_refusal(&self) -> Option<&Rejection> {
        self.rejections.iter().find(|rejection| rejection.refused)
    }

    pub fn answer(&self, batch: &Batch, took: Duration, with_topics: bool) -> Answer {
        let refusals = self.rejections.iter().filter(|rejection| rejection.refused);
        let refused = refusals.clone().map(|rejection| rejection.events).sum();
        let mut answer = Answer { accepted: self.accepted, refused, took, ..Answer::default() };
        if refused > 0 || with_topics {
            let refused: HashSet<u32> = refusals.map(|it| it.event.message).collect();
            let rejected: HashSet<u32> =
                self.rejections.iter().map(|it| it.event.message).collect();
            for (captured, index) in batch.messages().zip(0..) {
                if refused.contains(&index) {
                    answer.refused_topics.insert(topic_hash(&captured));
                } else if !rejected.contains(&index) {
                    answer.accepted_topics.insert(topic_hash(&captured));
                }
            }
        }
        answer
    }
}

/// How many events these stand for.
pub fn events(rejections: &[Rejection]) -> u64 {
    rejections.iter().map(|rejection| rejection.events).sum()
}
