//! Finds the datasets that a topic matches, at a cost that the others do not add to.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::ControlFlow;

use crate::filter::TopicFilter;
use crate::message::is_set_apart;

/// Finds the datasets that a message of one source matches. It is a trie of their filters, and keeps
/// nothing of the topics that it sees.
pub struct Router {
    /// The datasets that have no filter. Unlike `#`, they take `$` topics too.
    unfiltered: Vec<u32>,
    /// The first is the root.
    branches: Vec<Branch>,
}

#[derive(Default)]
struct Branch {
    literal: HashMap<Box<[u8]>, usize, BuildHasherDefault<LevelHasher>>,
    /// Where `+` leads.
    any: Option<usize>,
    /// The datasets whose filter ends here, and those whose filter goes on with `#`.
    ending: Vec<u32>,
    open_ended: Vec<u32>,
}

impl Router {
    /// Takes the number and the filter of each dataset.
    pub fn new<'a>(datasets: impl IntoIterator<Item = (u32, Option<&'a TopicFilter>)>) -> Self {
        let mut router = Self { unfiltered: Vec::new(), branches: vec![Branch::default()] };
        for (index, filter) in datasets {
            match filter {
                Some(filter) => router.insert(filter.as_str(), index),
                None => router.unfiltered.push(index),
            }
        }
        router
    }

    fn insert(&mut self, filter: &str, dataset: u32) {
        let mut at = 0;
        for level in filter.split('/') {
            let new = self.branches.len();
            let branch = &mut self.branches[at];
            at = match level {
                "#" => return branch.open_ended.push(dataset),
                "+" => *branch.any.get_or_insert(new),
                _ => *branch.literal.entry(level.as_bytes().into()).or_insert(new),
            };
            if at == new {
                self.branches.push(Branch::default());
            }
        }
        self.branches[at].ending.push(dataset);
    }

    /// The datasets that take `topic` for having no filter.
    #[inline]
    fn unfiltered(&self, topic: &str) -> &[u32] {
        if is_set_apart(topic) { &[] } else { &self.unfiltered }
    }

    /// Whether some dataset takes `topic`.
    pub fn matches_any(&self, topic: &str) -> bool {
        let mut stop = |datasets: &[u32]| match datasets {
            [] => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        !self.unfiltered(topic).is_empty() || self.visit(0, topic.as_bytes(), &mut stop).is_break()
    }

    /// Appends the indexes of the datasets that match, in no order.
    #[inline]
    pub fn find(&self, topic: &str, found: &mut Vec<u32>) {
        let mut add = |datasets: &[u32]| {
            datasets.iter().for_each(|&dataset| found.push(dataset));
            ControlFlow::Continue(())
        };
        let _ = add(self.unfiltered(topic));
        let _ = self.visit(0, topic.as_bytes(), &mut add);
    }

    /// `rest` is one level or more. This recurses no deeper than a filter has levels.
    fn visit(
        &self,
        at: usize,
        rest: &[u8],
        found: &mut impl FnMut(&[u32]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let branch = &self.branches[at];
        // A leading wildcard never matches a broker's own topics [MQTT-4.7.2-1].
        let wildcards = at != 0 || !rest.starts_with(b"$");
        if wildcards {
            found(&branch.open_ended)?;
        }
        if branch.literal.is_empty() && branch.any.is_none() {
            return ControlFlow::Continue(());
        }
        let end = rest.iter().position(|&byte| byte == b'/');
        let literal = branch.literal.get(&rest[..end.unwrap_or(rest.len())]).copied();
        for next in [literal, branch.any.filter(|_| wildcards)].into_iter().flatten() {
            match end {
                Some(end) => self.visit(next, &rest[end + 1..], found)?,
                None => {
                    found(&self.branches[next].ending)?;
                    found(&self.branches[next].open_ended)?;
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// Only the config puts keys in the table, so a fast hash is safe.
#[derive(Default)]
struct LevelHasher(u64);

impl Hasher for LevelHasher {
    fn write(&mut self, level: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64(level);
    }

    fn write_usize(&mut self, _length: usize) {}

    fn finish(&self) -> u64 {
        self.0
    }
}
