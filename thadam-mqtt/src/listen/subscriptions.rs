//! Which clients a topic leads to.

use std::collections::HashMap;
use std::str::Split;

use crate::wire::Options;

/// A tree of filters' levels. A filter has at most 256, which bounds the recursion.
#[derive(Default)]
pub struct Subscriptions {
    subscribers: Vec<(usize, Options)>,
    children: HashMap<Box<str>, Subscriptions>,
}

/// The memory that a subscription takes, at most.
pub fn cost(filter: &str) -> usize {
    2 * filter.len() + 400 * filter.split('/').count()
}

impl Subscriptions {
    pub fn insert(&mut self, filter: &str, client: usize, options: Options) {
        let levels = filter.split('/');
        let node = levels.fold(self, |node, level| node.children.entry(level.into()).or_default());
        node.subscribers.retain(|(other, _)| *other != client);
        node.subscribers.push((client, options));
    }

    pub fn remove(&mut self, filter: &str, client: usize) {
        self.remove_below(filter.split('/'), client);
    }

    fn remove_below(&mut self, mut levels: Split<'_, char>, client: usize) {
        let Some(level) = levels.next() else {
            return self.subscribers.retain(|(other, _)| *other != client);
        };
        let Some(child) = self.children.get_mut(level) else { return };
        child.remove_below(levels, client);
        if child.subscribers.is_empty() && child.children.is_empty() {
            self.children.remove(level);
        }
    }

    /// Replaces `found` with the subscriptions that match, of which one client may have several.
    #[inline]
    pub fn find(&self, topic: &str, found: &mut Vec<(usize, Options)>) {
        found.clear();
        if !self.children.is_empty() {
            // A leading wildcard never matches a broker's own topics [MQTT-4.7.2-1].
            self.find_below(topic.split('/'), !topic.starts_with('$'), found);
        }
    }

    fn find_below(
        &self,
        mut levels: Split<'_, char>,
        wild: bool,
        found: &mut Vec<(usize, Options)>,
    ) {
        if wild && let Some(rest) = self.children.get("#") {
            found.extend(&rest.subscribers);
        }
        let Some(level) = levels.next() else { return found.extend(&self.subscribers) };
        for name in [level].into_iter().chain(wild.then_some("+")) {
            if let Some(child) = self.children.get(name) {
                child.find_below(levels.clone(), true, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use thadam_plugin::filter::TopicFilter;

    use super::*;

    #[test]
    fn it_agrees_with_each_filter_alone_and_forgets_what_is_removed() {
        let filters = ["#", "+", "a", "a/#", "a/+", "+/b", "a/b", "a//b", "+/+/#", "$x/#", "/+"];
        let options =
            Options { qos: 0, no_local: false, retain_as_published: false, retain_handling: 0 };
        let (mut tree, mut found) = (Subscriptions::default(), Vec::new());
        (0..).zip(filters).for_each(|(client, filter)| tree.insert(filter, client, options));
        for topic in ["a", "a/", "a/b", "a//b", "a/b/c", "b/b", "/b", "$x", "$x/b"] {
            tree.find(topic, &mut found);
            found.sort_by_key(|(client, _)| *client);
            let matches =
                |text: &&str| TopicFilter::try_from(text.to_string()).unwrap().matches(topic);
            let found: Vec<_> = found.iter().map(|(client, _)| filters[*client]).collect();
            assert_eq!(found, filters.into_iter().filter(matches).collect::<Vec<_>>(), "{topic}");
        }
        (0..).zip(filters).for_each(|(client, filter)| tree.remove(filter, client));
        assert!(tree.children.is_empty());
    }
}
