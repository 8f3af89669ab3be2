//! What has become of each event of one batch, over all the attempts at it.

use std::collections::BTreeMap;

use rdkafka::error::RDKafkaErrorCode as Code;
use thadam_plugin::BatchId;
use thadam_plugin::Rejection;
use thadam_plugin::event::EventKey;

use crate::reports::Refusal;

/// Events are numbered in the order that the batch gives them.
#[derive(Default)]
pub struct Ledger {
    batch: BatchId,
    entries: Vec<Entry>,
    rejections: Vec<Rejection>,
    settled: usize,
}

struct Entry {
    event: EventKey,
    settled: bool,
}

impl Ledger {
    /// Carries on with `batch` if it is the one in hand, and otherwise starts over.
    pub fn turn_to(&mut self, batch: BatchId) {
        if self.batch != batch {
            *self = Self { batch, ..Self::default() };
        }
    }

    /// Whether an event has yet to be acknowledged or rejected. Ask of each in turn.
    pub fn is_open(&mut self, number: usize, event: EventKey) -> bool {
        if number == self.entries.len() {
            self.entries.push(Entry { event, settled: false });
        }
        !self.entries[number].settled
    }

    pub fn settled(&self) -> usize {
        self.settled
    }

    pub fn settle(&mut self, number: usize) {
        self.entries[number].settled = true;
        self.settled += 1;
    }

    pub fn reject(&mut self, number: usize, rejection: impl FnOnce(EventKey) -> Rejection) {
        self.rejections.push(rejection(self.entries[number].event));
        self.settle(number);
    }

    /// Rejects the records that are themselves to blame for being refused.
    ///
    /// Kafka refuses a whole record batch for its size, and does not say which record is too
    /// large. So one is blamed only if it travelled alone; otherwise `batch_size` is halved.
    /// Returns whether there is now something different to try.
    pub fn judge(&mut self, refusals: &[Refusal], batch_size: &mut usize) -> bool {
        let before = (self.settled, *batch_size);
        let mut too_large: BTreeMap<_, Vec<&Refusal>> = BTreeMap::new();
        for refusal in refusals {
            if refusal.code == Code::InvalidRecord {
                let reason = format!(
                    "Kafka found the record invalid for topic `{}`; a compacted topic, for one, \
                     takes no record without a key",
                    refusal.topic
                );
                self.reject(refusal.number, |event| Rejection::refused(event, reason));
            } else if refusal.is_for_size() {
                too_large.entry((&refusal.topic, refusal.partition)).or_default().push(refusal);
            }
        }
        for ((topic, _), group) in too_large {
            let settled = self.settled;
            for alone in group.iter().filter(|one| group.len() == 1 || one.size >= before.1) {
                let reason = format!(
                    "the record has {} bytes, too many for topic `{topic}`; raise the topic's \
                     `max.message.bytes`, or lower the sink's `max_message_bytes` to match it",
                    alone.size
                );
                self.reject(alone.number, |event| Rejection::refused(event, reason));
            }
            if self.settled == settled {
                let together: usize = group.iter().map(|refusal| refusal.size).sum();
                *batch_size = (together.min(before.1) / 2).clamp(1, *batch_size);
            }
        }
        (self.settled, *batch_size) != before
    }

    /// Ends the batch, so that a replay of it is sent again.
    pub fn finish(&mut self) -> Vec<Rejection> {
        let mut rejections = std::mem::take(self).rejections;
        rejections.sort_by_key(|rejection| rejection.event);
        rejections
    }
}
