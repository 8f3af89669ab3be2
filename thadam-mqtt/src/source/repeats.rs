//! Recognises a message that the broker sends again, because its acknowledgement was slow to come.
//!
//! Such a repeat has the DUP flag, and the packet id and the content of a message that came before.
//! The id alone would not do: it may have been acknowledged and used again.

use xxhash_rust::xxh3::xxh3_64;

use crate::wire::Publish;

pub(super) struct Repeats {
    /// By packet id, a hash of the last message that had it, or 0.
    hashes: Vec<u32>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { hashes: vec![0; 1 << 16] }
    }
}

impl Repeats {
    /// For each message of QoS 1 or 2.
    #[inline]
    pub fn is_repeat(&mut self, publish: &Publish<'_>) -> bool {
        let hash = (xxh3_64(publish.payload) ^ xxh3_64(publish.topic).rotate_left(1)) as u32 | 1;
        let before = std::mem::replace(&mut self.hashes[usize::from(publish.id)], hash);
        publish.redelivered && before == hash
    }

    /// What the next connection may rely on: the ids that are stored and were never acknowledged.
    /// Any other may since have gone to a new message, whose first sending the link swallowed.
    pub fn only(&self, ids: impl Iterator<Item = u16>) -> Self {
        let mut kept = Self::default();
        for id in ids.map(usize::from) {
            kept.hashes[id] = self.hashes[id];
        }
        kept
    }
}
