//! The keys that an object had last time. A device sends the same ones in the same order, so most
//! are known by one comparison, with no lookup and no check for repeats.

use super::paths::{Branch, Node};

/// How many keys are remembered as a rule, and while one large message follows another.
pub(crate) const FEW_KEYS: usize = 256;
pub(crate) const MANY_KEYS: usize = 32 * 1024;
/// How long a remembered key may be, with its quotes and colon.
const MOST_BYTES: usize = 48;

#[derive(Clone, Default)]
pub(crate) struct KeyOrder {
    keys: Vec<KnownKey>,
    /// This many of the first keys are known to be distinct, and none of them reserved.
    distinct: usize,
}

#[derive(Clone)]
pub(crate) struct KnownKey {
    /// `"name":` and then zeros.
    text: [u8; MOST_BYTES],
    /// 0 for a key that cannot be remembered.
    pub length: usize,
    /// For a key of up to 16 bytes, the bits that it takes of those.
    mask: u128,
    pub child: Node,
    /// No pointer leads below it, and it is not reserved.
    pub is_leaf: bool,
}

impl KnownKey {
    /// `text` is `"name":`, or empty for a key that is spelled in any other way.
    pub fn new(text: &[u8], child: Node, branch: &Branch) -> Self {
        let is_leaf = branch.descendants.is_empty() && !branch.reserved;
        let mut key = Self { text: [0; MOST_BYTES], length: 0, mask: 0, child, is_leaf };
        if let Some(room) = key.text.get_mut(..text.len()) {
            room.copy_from_slice(text);
            key.length = text.len();
            key.mask = !u128::MAX.unbounded_shl(8 * text.len() as u32);
        }
        key
    }

    #[inline(always)]
    pub fn is_at(&self, json: &[u8], at: usize) -> bool {
        let rest = json.get(at..).unwrap_or_default();
        match (rest.first_chunk(), self.text.first_chunk()) {
            (Some(found), Some(text)) if (1..=16).contains(&self.length) => {
                u128::from_le_bytes(*found) & self.mask == u128::from_le_bytes(*text)
            }
            _ => self.length != 0 && rest.starts_with(&self.text[..self.length]),
        }
    }
}

impl KeyOrder {
    /// The keys that are expected from `index` on.
    #[inline(always)]
    pub fn starting_at(&self, index: usize) -> &[KnownKey] {
        self.keys.get(index..).unwrap_or_default()
    }

    pub fn remember(&mut self, index: usize, key: KnownKey, most_keys: usize) {
        self.distinct = self.distinct.min(index);
        if let Some(slot) = self.keys.get_mut(index) {
            *slot = key;
        } else if index < most_keys {
            self.keys.push(key);
        }
    }

    /// Forgets all but a few keys, and frees their memory.
    pub fn shrink(&mut self) {
        self.keys.truncate(FEW_KEYS);
        self.keys.shrink_to(FEW_KEYS);
        self.distinct = self.distinct.min(FEW_KEYS);
    }

    /// Whether an object of `count` members, just read, is known to have none to drop.
    #[inline]
    pub fn is_known_distinct(&self, count: usize) -> bool {
        count <= self.distinct
    }

    /// Notes that such an object had none.
    pub fn mark_distinct(&mut self, count: usize) {
        self.distinct = count.min(self.keys.len());
    }
}
