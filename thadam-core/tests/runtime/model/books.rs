//! What each sink is owed, message by message, as the guarantees have it. It shares no code with
//! the runtime. Which delivered messages the WAL keeps is the runtime's choice, so it is told those.

use std::collections::{BTreeMap, BTreeSet};

/// Messages, by their numbers.
pub type Set = BTreeSet<u64>;

/// For each source that a sink takes, the first level of the topics that it takes, or all.
pub type Matches = BTreeMap<&'static str, Option<&'static str>>;

#[derive(Clone, Debug)]
pub struct Message {
    pub source: &'static str,
    pub level: &'static str,
    /// Every sink rejects it, except in a retry after a mend.
    pub is_bad: bool,
}

impl Message {
    pub fn is_in(&self, matches: &Matches) -> bool {
        matches.get(self.source).is_some_and(|level| level.is_none_or(|it| it == self.level))
    }
}

#[derive(Clone, Default)]
pub struct Account {
    pub matches: Matches,
    /// How many messages there were when the sink was removed.
    pub removed_at: Option<u64>,
    pub owed: Set,
    /// It is also to send those of these that it matches, unless they give way to capture.
    pub history: Set,
    /// What it has passed and a power cut may bring back, and whether each was owed.
    pub repeatable: BTreeMap<u64, bool>,
    pub ever_rejected: Set,
    pub quarantined: Set,
    pub skipped: u64,
    pub purged: u64,
    pub dropped: u64,
}

#[derive(Clone, Default)]
pub struct Books {
    pub messages: Vec<Message>,
    pub accounts: BTreeMap<&'static str, Account>,
}

impl Books {
    pub fn end(&self) -> u64 {
        self.messages.len() as u64
    }

    pub fn account(&mut self, sink: &'static str) -> &mut Account {
        self.accounts.entry(sink).or_insert(Account { removed_at: Some(0), ..Account::default() })
    }

    pub fn capture(&mut self, message: Message) {
        let number = self.end();
        for account in self.accounts.values_mut() {
            if account.removed_at.is_none() && message.is_in(&account.matches) {
                account.owed.insert(number);
            }
        }
        self.messages.push(message);
    }

    /// What is owed to any sink that is configured.
    pub fn all_owed(&self) -> Set {
        let configured = self.accounts.values().filter(|it| it.removed_at.is_none());
        configured.flat_map(|it| &it.owed).copied().collect()
    }

    /// Those of `numbers` that the sink matches today.
    pub fn matching(&self, sink: &str, numbers: &Set) -> Set {
        let matches = &self.accounts[sink].matches;
        numbers.iter().copied().filter(|&it| self.messages[it as usize].is_in(matches)).collect()
    }

    pub fn waiting(&self, sink: &str) -> Set {
        &self.accounts[sink].owed | &self.matching(sink, &self.accounts[sink].history)
    }

    pub fn orphans(&self, sink: &str) -> Set {
        &self.accounts[sink].owed - &self.matching(sink, &self.accounts[sink].owed)
    }

    pub fn configure(&mut self, sinks: &BTreeMap<&'static str, Matches>, in_wal: &Set) {
        let (owed_before, end) = (self.all_owed(), self.end());
        for (sink, account) in &mut self.accounts {
            if !sinks.contains_key(sink) {
                account.removed_at.get_or_insert(end);
            }
        }
        for (sink, matches) in sinks {
            self.account(sink).matches = matches.clone();
            if let Some(removed_at) = self.account(sink).removed_at.take() {
                self.add_history(sink, in_wal.range(removed_at..).copied().collect(), &owed_before);
            }
        }
    }

    pub fn replay(&mut self, sink: &'static str, first: u64, in_wal: &Set) {
        self.add_history(sink, in_wal.range(first..).copied().collect(), &self.all_owed());
        self.account(sink).repeatable.clear();
    }

    /// What was owed to some sink does not give way.
    fn add_history(&mut self, sink: &'static str, numbers: Set, owed_to_any: &Set) {
        let owed = self.matching(sink, &(&numbers & owed_to_any));
        let account = self.account(sink);
        account.owed.extend(owed);
        account.history = &(&account.history | &numbers) - &account.owed;
    }

    /// Counts what has given way. All that waited for a removed sink may.
    pub fn skip_all_but(&mut self, sink: &'static str, kept: &Set) {
        let gone = &self.waiting(sink) - kept;
        let account = self.account(sink);
        let lost = &gone & &account.owed;
        assert!(lost.is_empty() || account.removed_at.is_some(), "{sink} has lost {lost:?}");
        account.skipped += gone.len() as u64;
        account.owed = &account.owed & kept;
        account.history = &account.history & kept;
    }

    /// The sink has been through all that waited. Returns what it delivered and what it rejected.
    pub fn pass(&mut self, sink: &'static str) -> (Set, Set) {
        let (waiting, mut rejected) = (self.waiting(sink), self.orphans(sink));
        rejected.extend(waiting.iter().filter(|&&it| self.messages[it as usize].is_bad));
        let Account { owed, history, repeatable, .. } = self.account(sink);
        repeatable.extend(std::mem::take(history).into_iter().map(|number| (number, false)));
        repeatable.extend(std::mem::take(owed).into_iter().map(|number| (number, true)));
        (&waiting - &rejected, rejected)
    }

    /// After a power cut, the sink has yet to pass the numbers in `rest`. Whatever else waited was
    /// `sent` just before the cut, or gave way.
    pub fn resume(&mut self, sink: &'static str, rest: &Set, sent: &Set) {
        let first = rest.first().copied().unwrap_or(self.end());
        let Account { owed, history, repeatable, removed_at, .. } = self.account(sink);
        *owed = &*owed - &(sent - rest);
        repeatable.retain(|number, _| rest.contains(number));
        for (number, was_owed) in std::mem::take(repeatable) {
            if was_owed { &mut *owed } else { &mut *history }.insert(number);
        }
        *removed_at = removed_at.map(|removed_at| removed_at.max(first));
        self.skip_all_but(sink, rest);
    }
}
