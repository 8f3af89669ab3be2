//! Counts how many of a source's new messages each sink is owed, in one pass for all sinks.

use thadam_data::body::BodyWriter;
use thadam_data::router::Router;

use crate::config::BuiltSink;

pub struct Recipients {
    /// For each sink, whether it takes every message of the source.
    takes_all: Vec<bool>,
    /// Leads from a topic to the other sinks that take it, if there are any.
    router: Option<Router>,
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
            if !topics.contains(&None) {
                filters.extend(topics.into_iter().map(|topic| (index, topic)));
            }
        }
        let needs_topics = !filters.is_empty() || !takes_all.contains(&true);
        let router = needs_topics.then(|| Router::new(filters));
        Self { takes_all, router, found: Vec::new(), owed: Vec::new() }
    }

    /// Sets `owed`. Returns how many messages no sink takes, and the last one's topic.
    pub fn count<'a>(&mut self, body: &'a BodyWriter) -> Option<(u64, &'a str)> {
        self.owed.clear();
        self.owed.extend(self.takes_all.iter().map(|&all| if all { body.count() } else { 0 }));
        let router = self.router.as_ref()?;
        let (mut unmatched, mut last_topic) = (0, "");
        for captured in body.messages() {
            self.found.clear();
            router.find(captured.message.topic, &mut self.found);
            if self.found.len() > 1 {
                self.found.sort_unstable();
                self.found.dedup();
            }
            self.found.iter().for_each(|&sink| self.owed[sink as usize] += 1);
            if self.found.is_empty() {
                unmatched += 1;
                last_topic = captured.message.topic;
            }
        }
        (unmatched > 0 && !self.takes_all.contains(&true)).then_some((unmatched, last_topic))
    }
}
