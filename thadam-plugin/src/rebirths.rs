//! Requests for the births of Sparkplug nodes, on their way from a stage to its source.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// A rebirth reaches every host of the plant, so a node that it does not mend is asked less and less.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The most nodes that wait to be asked, and the most whose pause is kept.
const MOST_NODES: usize = 10_000;

/// The Sparkplug nodes that a source should ask for a birth. Clones share them.
#[derive(Clone, Default)]
pub struct Rebirths(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// `None` unless the source asks for births.
    requests: Mutex<Option<Requests>>,
    added: Notify,
}

#[derive(Default)]
struct Requests {
    waiting: VecDeque<String>,
    /// When each node was last asked, and how long it is then left alone.
    asked: HashMap<String, (Instant, Duration)>,
    /// When those that were asked long ago may next be looked for.
    sweep_after: Option<Instant>,
}

impl Rebirths {
    pub(crate) fn enabled(self) -> Self {
        self.lock().get_or_insert_default();
        self
    }

    /// Has `GROUP/NODE` asked, unless it was asked lately.
    #[doc(hidden)]
    pub fn ask(&self, node: &str) {
        if self.lock().as_mut().is_some_and(|requests| requests.add(node, Instant::now())) {
            self.0.added.notify_one();
        }
    }

    /// Resolves to `GROUP/NODE` of the next node to ask. Cancel-safe.
    pub async fn next(&self) -> String {
        loop {
            let node = self.lock().as_mut().and_then(|requests| requests.waiting.pop_front());
            match node {
                Some(node) => return node,
                None => self.0.added.notified().await,
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Requests>> {
        self.0.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Requests {
    fn add(&mut self, node: &str, now: Instant) -> bool {
        let is_recent = |at: Instant| now - at < 2 * LONGEST_PAUSE;
        if self.asked.len() >= MOST_NODES && self.sweep_after.is_none_or(|after| after <= now) {
            self.asked.retain(|_, (at, _)| is_recent(*at));
            self.sweep_after = Some(now + FIRST_PAUSE);
        }
        let pause = match self.asked.get(node) {
            Some(&(at, pause)) if now - at < pause => return false,
            Some(&(at, pause)) if is_recent(at) => LONGEST_PAUSE.min(2 * pause),
            None if self.asked.len() >= MOST_NODES => return false,
            _ => FIRST_PAUSE,
        };
        if self.waiting.len() >= MOST_NODES || self.waiting.iter().any(|it| it == node) {
            return false;
        }
        self.asked.insert(node.to_owned(), (now, pause));
        self.waiting.push_back(node.to_owned());
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_asked_less_and_less_until_it_has_been_well_for_ten_minutes() {
        let (mut requests, start) = (Requests::default(), Instant::now());
        let mut is_asked = |second: &u64| {
            requests.waiting.clear();
            requests.add("g/n", start + Duration::from_secs(*second))
        };
        let asked: Vec<u64> = (0..1000).chain(2000..2010).filter(&mut is_asked).collect();
        assert_eq!(asked, [0, 5, 15, 35, 75, 155, 315, 615, 915, 2000, 2005]);
    }

    #[test]
    fn a_flood_of_nodes_takes_bounded_room_and_frees_it_again() {
        let (mut requests, start) = (Requests::default(), Instant::now());
        let mut add = |node: usize, at| {
            requests.waiting.clear();
            requests.add(&node.to_string(), at)
        };
        assert_eq!((0..2 * MOST_NODES).filter(|&node| add(node, start)).count(), MOST_NODES);
        assert!(add(2 * MOST_NODES, start + 2 * LONGEST_PAUSE));
    }
}
