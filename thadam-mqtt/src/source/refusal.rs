//! The filters that the broker will not grant, and what to tell the operator of them.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::topics::Topics;
use crate::wire::{Reason, Remarks};

/// How many refused filters are named, after the first.
const MOST_NAMED: usize = 5;

/// What the broker has refused. It is handed from one connection to the next.
#[derive(Default)]
pub(super) struct Refusals {
    /// By the filter's place in `topics`.
    pub by_filter: BTreeMap<usize, Refusal>,
    pub retry_at: Option<Instant>,
    /// The broker has hung up on a request, so each waits for the answer to the one before.
    pub one_at_a_time: bool,
}

pub(super) struct Refusal {
    /// `None` for a connection that was closed without a word.
    pub reason: Option<Reason>,
    pub remarks: Remarks,
    /// Asking for the filter costs the connection.
    pub closes: bool,
    /// It is time to ask again.
    pub is_due: bool,
}

impl Refusals {
    /// Sets the next try at whatever is refused, unless one is set.
    pub fn retry_after(&mut self, now: Instant, pause: Duration) {
        self.retry_at = match self.by_filter.is_empty() {
            true => None,
            false => self.retry_at.or(Some(now + pause)),
        };
    }

    /// Has each refused filter asked for once more, on whichever connection comes to it.
    pub fn make_due(&mut self) {
        self.by_filter.values_mut().for_each(|refusal| refusal.is_due = true);
        self.retry_at = None;
    }

    /// Whether some refusal speaks of the broker's state, and not of the filter.
    pub fn may_pass(&self) -> bool {
        self.by_filter.values().any(Refusal::may_pass)
    }

    /// Words that follow the broker's name, if anything is refused. `access_advice` is for a matter
    /// of access rules.
    pub fn explain(&self, topics: &Topics, access_advice: &str) -> Option<String> {
        let filter = |index: &usize| &topics.subscriptions[*index].filter;
        let mut refused = self.by_filter.iter();
        let (index, first) = refused.next()?;
        let mut words = first.explain(filter(index), access_advice);
        let others = refused.by_ref().take(MOST_NAMED);
        let others: Vec<_> = others.map(|(index, _)| format!("`{}`", filter(index))).collect();
        if !others.is_empty() {
            words += &format!(". It also refused {}", others.join(", "));
        }
        if refused.len() > 0 {
            words += &format!(" and {} more", refused.len());
        }
        Some(words)
    }
}

impl Refusal {
    fn may_pass(&self) -> bool {
        self.reason.is_some_and(Reason::is_passing)
    }

    fn explain(&self, filter: &str, access_advice: &str) -> String {
        const SHARING: &str = "turn on its shared subscriptions, or take `$share/GROUP/` off";
        const LIMITS: &str = "keep within its limits on the length and the levels of a filter";
        let how = if self.closes { " by closing the connection" } else { "" };
        let said =
            self.reason.map_or(String::new(), |reason| format!(": {reason}{}", self.remarks));
        let advice = match self.reason {
            Some(Reason::NOT_AUTHORISED) => access_advice,
            Some(Reason::NO_SHARED_SUBSCRIPTIONS) => SHARING,
            Some(Reason::NO_WILDCARDS) => "turn on its wildcards, or list each topic",
            Some(Reason::BAD_FILTER | Reason::BAD_TOPIC | Reason::TOO_LARGE) => LIMITS,
            Some(Reason::QUOTA_EXCEEDED) => "raise its limit on subscriptions, or list fewer",
            _ if self.may_pass() => "it will be asked again",
            // MQTT 3.1.1 has one code for every cause.
            _ if filter.starts_with("$share/") => {
                &format!("its log should say why: {SHARING}; or {access_advice}")
            }
            _ => &format!("its log should say why: {access_advice}; or {LIMITS}"),
        };
        format!("refused the subscription to `{filter}`{how}{said}; {advice}")
    }
}
