//! Tells apart a message that was published twice, and one that came once for each of two filters.
//!
//! A copy names the subscriptions that it was sent for. Of equal messages, as many were published
//! as any one subscription brought. Whatever is forgotten here costs a duplicate, never a message.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use super::topics::Subscription;
use crate::wire::Publish;

const MOST_COUNTS: usize = 3_500;

/// No subscription has this identifier, so it counts the messages that were taken.
const TAKEN: usize = 0;

pub(super) struct Copies {
    /// A subscription that has been dropped stopped bringing messages before its successor began,
    /// so their counts cannot be compared.
    current: HashSet<usize>,
    /// By the hash of a recent message, and a subscription's identifier.
    counts: HashMap<(u64, usize), u64>,
}

impl Copies {
    pub fn new(subscriptions: &[Subscription]) -> Self {
        Self {
            current: subscriptions.iter().map(Subscription::id).collect(),
            counts: HashMap::new(),
        }
    }

    pub fn is_copy(&mut self, publish: &Publish<'_>) -> bool {
        let content = (publish.topic, publish.payload, publish.oversized, publish.retained);
        let hash = self.counts.hasher().hash_one(content);
        // If it can be helped, forget between two messages and not between the copies of one.
        let is_new = !self.counts.contains_key(&(hash, TAKEN));
        if self.counts.len() >= if is_new { MOST_COUNTS } else { 2 * MOST_COUNTS } {
            self.counts.clear();
        }
        let brought = publish.subscriptions().filter(|id| self.current.contains(id)).map(|id| {
            let count = self.counts.entry((hash, id)).or_default();
            *count += 1;
            *count
        });
        let Some(published) = brought.max() else { return false };
        let taken = self.counts.entry((hash, TAKEN)).or_default();
        let is_copy = published <= *taken;
        *taken += u64::from(!is_copy);
        is_copy
    }
}
