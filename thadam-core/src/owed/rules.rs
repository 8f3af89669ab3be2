//! Which messages each sink is to deliver, as plain data that outlasts the config that gave it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use thadam_wal::{Numbers, numbers, within};

/// The `match` of each dataset that a sink takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Routes {
    /// A source's id, and a topic filter if there is one.
    pub matches: BTreeSet<(String, Option<String>)>,
    /// Also every message of a source that is not one of these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources_other_than: Option<BTreeSet<String>>,
}

/// The messages among `numbers` that match all of some routes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub numbers: Range<u64>,
    pub all_of: BTreeSet<Routes>,
}

/// What one sink is to deliver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// It is owed what matches these, from the number `since` on, unless it was `removed` there.
    pub routes: Routes,
    pub since: u64,
    pub removed: bool,
    /// What it is owed from before that.
    pub earlier: Vec<Rule>,
    /// It also sends what matches `routes` among these, unless capture needs the space. In order.
    pub history: Vec<Range<u64>>,
}

impl Account {
    pub fn history(&self) -> Numbers {
        self.history.iter().cloned().flat_map(numbers).collect()
    }

    /// All that it is owed, among `pending`.
    fn owed_among(&self, pending: &Numbers) -> Vec<Rule> {
        let all_of = BTreeSet::from([self.routes.clone()]);
        let current = (!self.removed).then_some(Rule { numbers: self.since..u64::MAX, all_of });
        let rules = self.earlier.iter().cloned().chain(current);
        let parts = rules.flat_map(|Rule { numbers, all_of }| {
            let ranges = within(pending, &numbers).into_iter();
            ranges.map(move |numbers| Rule { numbers, all_of: all_of.clone() })
        });
        parts.collect()
    }

    /// Fixes what it is owed so far, and forgets what it has passed.
    fn close_at(&mut self, end: u64, pending: &Numbers) {
        let pending = within(pending, &(0..end));
        self.earlier = merged(self.owed_among(&pending));
        self.since = end;
        self.history = Vec::from_iter(&pending & &self.history());
    }
}

/// What each cursor has yet to pass.
pub type Pending = BTreeMap<String, Numbers>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Accounts(pub BTreeMap<String, Account>);

impl Accounts {
    /// For a data directory that kept none. Its sinks were owed whatever they take today, and the
    /// messages of sources that are gone. A sink that is gone too was owed anything.
    pub fn assumed<'a>(
        cursors: impl Iterator<Item = &'a str>,
        configured: &BTreeMap<String, Routes>,
        sources: &BTreeSet<String>,
        end: u64,
    ) -> Self {
        let account = |sink: &str| {
            let routes = configured.get(sink).cloned();
            let others = if routes.is_some() { sources.clone() } else { BTreeSet::new() };
            let routes = routes.unwrap_or_default();
            let owed = Routes { sources_other_than: Some(others), ..routes.clone() };
            let earlier = vec![Rule { numbers: 0..end, all_of: BTreeSet::from([owed]) }];
            (sink.to_owned(), Account { routes, since: end, earlier, ..Account::default() })
        };
        Self(cursors.map(account).collect())
    }

    /// Applies a config, at a start or a reload that finds the log ending at `end`. A sink that is new or back
    /// gets what it has missed as history, unless it is `from_now`.
    pub fn configure(
        &mut self,
        configured: &BTreeMap<String, Routes>,
        from_now: impl Fn(&str) -> bool,
        pending: &Pending,
        end: u64,
    ) {
        self.0.retain(|sink, _| pending.contains_key(sink));
        let before = self.clone();
        for (sink, own) in pending {
            let routes = configured.get(sink);
            let account = self.0.entry(sink.clone());
            let account = account.or_insert(Account { removed: true, ..Account::default() });
            let missed = account.removed.then_some(account.since.min(end)..end);
            if (!account.removed).then_some(&account.routes) == routes && account.since <= end {
                continue;
            }
            account.close_at(end, own);
            account.removed = routes.is_none();
            let Some(routes) = routes else { continue };
            account.routes = routes.clone();
            if let Some(missed) = missed.filter(|_| !from_now(sink)) {
                before.share_history(sink, account, missed, pending);
            }
        }
    }

    /// Lets a sink send `messages`, which reach to the log's end, again.
    pub fn replay(&mut self, sink: &str, messages: Range<u64>, pending: &Pending) {
        let (Some(mut account), Some(own)) = (self.0.get(sink).cloned(), pending.get(sink)) else {
            return;
        };
        if !account.removed {
            account.close_at(messages.end, own);
        }
        self.share_history(sink, &mut account, messages, pending);
        self.0.insert(sink.to_owned(), account);
    }

    /// Adds `messages` to a sink's history. Those that another sink is owed, it is owed too, so a
    /// sink that was renamed keeps its backlog.
    fn share_history(
        &self,
        sink: &str,
        account: &mut Account,
        messages: Range<u64>,
        pending: &Pending,
    ) {
        let others = self.0.iter().filter(|(other, it)| *other != sink && !it.removed);
        let others = others.filter_map(|(other, it)| Some((it, pending.get(other)?)));
        for (other, pending) in others {
            for mut rule in other.owed_among(&within(pending, &messages)) {
                rule.all_of.insert(account.routes.clone());
                account.earlier.push(rule);
            }
        }
        account.earlier = merged(std::mem::take(&mut account.earlier));
        account.history = Vec::from_iter(&account.history() | &numbers(messages));
    }
}

/// Joins rules that differ only in their numbers, so that repeated edits do not pile them up.
fn merged(rules: Vec<Rule>) -> Vec<Rule> {
    let mut by_routes: BTreeMap<BTreeSet<Routes>, Numbers> = BTreeMap::new();
    for rule in rules {
        by_routes.entry(rule.all_of).or_default().extend(numbers(rule.numbers));
    }
    let rules = by_routes.into_iter().flat_map(|(all_of, set)| {
        set.into_iter().map(move |numbers| Rule { numbers, all_of: all_of.clone() })
    });
    rules.collect()
}
