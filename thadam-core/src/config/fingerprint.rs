//! Tells whether an entry of a config is the same as before, and keeps none of its secrets.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::mem::discriminant;

use xxhash_rust::xxh3::Xxh3Default;

use super::node::Node;

/// Of values with their references resolved. Comments, layout and line numbers do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u128);

/// By id.
#[derive(Clone, Default)]
pub(crate) struct Fingerprints {
    pub sources: BTreeMap<String, Fingerprint>,
    pub datasets: BTreeMap<String, Fingerprint>,
    /// They leave out the sink's `datasets`.
    pub sinks: BTreeMap<String, Fingerprint>,
}

impl Fingerprint {
    pub fn and(self, more: impl Hash) -> Self {
        let mut hasher = Xxh3Default::new();
        (self, more).hash(&mut hasher);
        Self(hasher.digest128())
    }

    /// Adds the members of a block, in any order. Within them order counts, as in `identity`.
    pub(super) fn and_members<'a>(self, members: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|member| &member.key);
        let nodes = members.into_iter().flat_map(Node::descendants);
        nodes.fold(self, |sum, node| {
            sum.and((&node.key, discriminant(&node.value), &node.text, node.children.len()))
        })
    }
}

impl From<Fingerprint> for u128 {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.0
    }
}
