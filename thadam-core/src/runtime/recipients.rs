//! Counts how many of a source's new messages each sink is owed, in one pass for all sinks.

use std::sync::{PoisonError, RwLockReadGuard};

use thadam_data::body::BodyWriter;
use thadam_data::message::is_set_apart;
use thadam_data::router::Router;

use super::shared::Shared;

pub struct Recipients {
    source: String,
    /// The value of [`Shared::routing`] that the rest was made under.
    routing: Option<u64>,
    /// For each sink, by its cursor's slot, whether it takes every message that the source asked for.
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
    pub fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            routing: None,
            takes_all: Vec::new(),
            router: Router::new([]),
            needs_topics: true,
            found: Vec::new(),
            owed: Vec::new(),
        }
    }

    /// Catches up with any reload. Keep the guard until the frame that is counted is committed.
    pub fn hold<'a>(&mut self, shared: &'a Shared) -> RwLockReadGuard<'a, u64> {
        let routing = shared.routing.read().unwrap_or_else(PoisonError::into_inner);
        if self.routing.replace(*routing) != Some(*routing) {
            self.route(shared);
        }
        routing
    }

    #[cold]
    fn route(&mut self, shared: &Shared) {
        let layout = shared.layout();
        let (mut takes_all, mut filters) = (Vec::new(), Vec::new());
        for (sink, datasets) in layout.sinks.iter().zip(&layout.datasets) {
            let Some(slot) = shared.wal.log().slot_of(&sink.plugin.id) else { continue };
            let own = datasets.iter().filter(|dataset| dataset.source() == self.source);
            let topics: Vec<_> = own.map(|dataset| dataset.topic()).collect();
            takes_all.resize(takes_all.len().max(slot + 1), false);
            takes_all[slot] = topics.contains(&None);
            filters.extend(topics.into_iter().flatten().map(|topic| (slot as u32, Some(topic))));
        }
        self.needs_topics = !takes_all.contains(&true)
            || filters.iter().any(|(sink, _)| !takes_all[*sink as usize]);
        self.router = Router::new(filters);
        self.takes_all = takes_all;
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
