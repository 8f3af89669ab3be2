//! Sums up what came of a write.

use std::collections::HashSet;

use thadam_plugin::{Batch, Rejection};

use super::delivery::{Answer, WriteTime};
use super::feed::topic_hash;

pub struct Written {
    /// The sink's and the decoder's, in order, each once.
    pub rejections: Vec<Rejection>,
    /// The events that the sink read, and neither rejected nor found expired.
    accepted: u64,
    /// Those of them that were not sent early, and that the sink has not counted itself.
    pub uncounted: u64,
}

impl Written {
    pub fn of(batch: &mut Batch, mut rejections: Vec<Rejection>) -> Self {
        rejections.sort_by_key(|rejection| rejection.event);
        rejections.dedup_by_key(|rejection| rejection.event);
        let accepted = batch.event_count().saturating_sub(events(&rejections) + batch.expired());
        let in_turn = rejections.partition_point(|it| batch.progress().is_in_turn(it.event));
        let settled = events(&rejections[..in_turn]) + batch.expired() + batch.counted();
        let uncounted = batch.events_in_turn().saturating_sub(settled);
        rejections.extend_from_slice(batch.undecodable());
        rejections.sort_by_key(|rejection| rejection.event);
        rejections.dedup_by(|second, first| {
            // Many elements of one array failed in both places.
            let same = first.event == second.event;
            first.events += if same { second.events } else { 0 };
            same
        });
        Self { rejections, accepted, uncounted }
    }

    pub fn first_refusal(&self) -> Option<&Rejection> {
        self.rejections.iter().find(|rejection| rejection.refused)
    }

    pub fn answer(&self, batch: &mut Batch, time: WriteTime, with_topics: bool) -> Answer {
        let refusals = self.rejections.iter().filter(|rejection| rejection.refused);
        let refused = refusals.clone().map(|rejection| rejection.events).sum();
        let mut answer = Answer { accepted: self.accepted, refused, time, ..Answer::default() };
        if refused > 0 || with_topics {
            let refused: HashSet<u32> = refusals.map(|it| it.event.message).collect();
            let rejected: HashSet<u32> =
                self.rejections.iter().map(|it| it.event.message).collect();
            // A message that was filtered out says nothing of what the destination takes.
            let sent = (batch.filtered_in_turn() > 0).then(|| messages_with_events(batch));
            for (captured, index) in batch.messages().zip(0..) {
                if refused.contains(&index) {
                    answer.refused_topics.insert(topic_hash(&captured));
                } else if !rejected.contains(&index)
                    && sent.as_ref().is_none_or(|it| it.contains(&index))
                {
                    answer.accepted_topics.insert(topic_hash(&captured));
                }
            }
        }
        answer
    }
}

fn messages_with_events(batch: &mut Batch) -> HashSet<u32> {
    let mut events = batch.events().without_envelopes();
    std::iter::from_fn(|| events.read().map(|event| event.key.message)).collect()
}

/// How many events these stand for.
pub fn events(rejections: &[Rejection]) -> u64 {
    rejections.iter().map(|rejection| rejection.events).sum()
}
