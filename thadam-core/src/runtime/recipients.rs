//! Counts how many of a source's new messages each sink is owed, in one pass for all sinks.

use thadam_data::body::BodyWriter;
use thadam_data::message::is_set_apart;
use thadam_data::router::Router;

use crate::config::BuiltSink;

pub struct Recipients {
    /// For each sink, whether it takes every message that the source asked for.
    takes_all: Vec<bool>,
    /// Leads from a topic to the sinks that have a filter for it.
    router: Router,
    /// Even the messages that the source asked for must be told apart.
    needs_topics: bool,
    found: Vec<u32>,
    /// For each sink, how many messages of the last body it is owed.
    pub owed: Vec<u32>,
}

impl Recipients {
    pub fn new(source: &str, sinks: &[BuiltSink]) -> Self {
        let (mut takes_all, mut filters) = (Vec::new(), Vec::new());
        for (index, sink) in (0..).zip(sinks) {
            let own = sink.datasets.iter().filter(|dataset| dataset.source() == source);
            let topics: Vec<_> = own.map(|dataset| dataset.topic()).collect();
            takes_all.push(topics.contains(&None));
            filters.extend(topics.into_iter().flatten().map(|topic| (index, Some(topic))));
        }
        let needs_topics = !takes_all.contains(&true)
            || filters.iter().any(|(sink, _)| !takes_all[*sink as usize]);
        let router = Router::new(filters);
        Self { takes_all, router, needs_topics, found: Vec::new(), owed: Vec::new() }
    }

    /// Sets `owed`. Returns how many messages no sink takes, and the last one's topic.
    pub fn count<'a>(&mut self, body: &'a BodyWriter) -> Option<(u64, &'a str)> {
        self.owed.clear();
        let requested = body.count() - body.set_apart();
        self.owed.extend(self.takes_all.iter().map(|&all| if all { requested } else { 0 }));
        if !self.needs_topics && body.set_apart() == 0 {
            return None;
        }
        let some_take_all = self.takes_all.contains(&true);
        let (mut unmatched, mut last_topic) = (0, "");
        for captured in body.messages() {
            let topic = captured.message.topic;
            let is_requested = !is_set_apart(topic);
            self.found.clear();
            self.router.find(topic, &mut self.found);
            if self.found.len() > 1 {
                self.found.sort_unstable();
                self.found.dedup();
            }
            for &sink in &self.found {
                let is_counted = is_requested && self.takes_all[sink as usize];
                self.owed[sink as usize] += u32::from(!is_counted);
            }
            if self.found.is_empty() && !(is_requested && some_take_all) {
                unmatched += 1;
                last_topic = topic;
            }
        }
        (unmatched > 0).then_some((unmatched, last_topic))
    }
}
