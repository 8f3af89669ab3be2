//! What a source keeps on disk about its session at the broker.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedSession {
    /// The filters that the broker has granted, and has not been told to drop.
    pub filters: BTreeSet<String>,
    /// A session was lost or its queue may have overflowed, and the WAL does not say so yet.
    pub owes_gap: bool,
    /// The last connection added a filter to a session that may have had a backlog.
    #[serde(default)]
    pub has_grown: bool,
    /// The client id and the broker that `terms` hold for.
    #[serde(default)]
    pub client: String,
    /// How each filter was last subscribed to, where that is known.
    #[serde(default)]
    pub terms: BTreeMap<String, Terms>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub is_v5: bool,
    pub qos: u8,
}

impl SavedSession {
    /// What is left once the broker has lost the session.
    pub fn lost() -> Self {
        Self { owes_gap: true, ..Self::default() }
    }

    pub fn is_lost(&self) -> bool {
        self.owes_gap && self.filters.is_empty()
    }

    /// Another client id, or another broker, has a session of which nothing is certain.
    pub fn belongs_to(&mut self, client: String) {
        if self.client != client {
            self.client = client;
            self.terms.clear();
        }
    }

    pub fn add(&mut self, filter: &str, terms: Terms) {
        self.filters.insert(filter.to_owned());
        self.terms.insert(filter.to_owned(), terms);
    }

    pub fn remove(&mut self, filter: &str) {
        self.filters.remove(filter);
        self.terms.remove(filter);
    }
}
