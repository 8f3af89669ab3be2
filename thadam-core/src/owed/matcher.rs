//! One sink's account, compiled to sort messages quickly.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use thadam_data::body::BodyReader;
use thadam_data::filter::TopicFilter;
use thadam_data::message::Captured;
use thadam_data::router::Router;
use thadam_wal::{Claimed, Numbers, Terms, numbers};

use super::rules::{Account, Routes};

struct RoutesMatcher {
    by_source: Vec<(String, Router)>,
    sources_other_than: Option<BTreeSet<String>>,
}

impl RoutesMatcher {
    fn new(routes: &Routes) -> Self {
        let mut filters: BTreeMap<&String, Vec<Option<TopicFilter>>> = BTreeMap::new();
        for (source, filter) in &routes.matches {
            // A stored filter that is no longer legal takes everything, which loses nothing.
            filters
                .entry(source)
                .or_default()
                .push(filter.clone().and_then(|it| it.try_into().ok()));
        }
        let by_source = filters.into_iter().map(|(source, filters)| {
            (source.clone(), Router::new(filters.iter().map(|filter| (0, filter.as_ref()))))
        });
        Self {
            by_source: by_source.collect(),
            sources_other_than: routes.sources_other_than.clone(),
        }
    }

    #[inline]
    fn matches(&self, captured: &Captured<'_>) -> bool {
        match self.by_source.iter().find(|(source, _)| source == captured.source) {
            Some((_, router)) => router.matches_any(captured.message.topic),
            None => {
                self.sources_other_than.as_ref().is_some_and(|it| !it.contains(captured.source))
            }
        }
    }
}

pub struct Matcher {
    current: RoutesMatcher,
    /// The numbers that were captured under the current routes.
    under_current: Range<u64>,
    earlier: Vec<(Range<u64>, Vec<RoutesMatcher>)>,
    history: Numbers,
    pub terms: Terms,
}

impl Matcher {
    pub fn new(account: &Account) -> Self {
        let earlier = account.earlier.iter().map(|rule| {
            (rule.numbers.clone(), rule.all_of.iter().map(RoutesMatcher::new).collect())
        });
        let starts = account.earlier.iter().map(|rule| rule.numbers.start);
        let history_end = account.history.last().map_or(0, |range| range.end);
        Self {
            current: RoutesMatcher::new(&account.routes),
            under_current: account.since..if account.removed { account.since } else { u64::MAX },
            earlier: earlier.collect(),
            history: account.history(),
            terms: Terms {
                version: xxhash_rust::xxh3::xxh3_64(
                    &serde_json::to_vec(account).unwrap_or_default(),
                ),
                owed_from: starts.fold(account.since, u64::min),
                history_from: account.history.first().map_or(u64::MAX, |range| range.start),
                history_end,
                end: account.removed.then_some(account.since.max(history_end)),
            },
        }
    }

    /// Whether a claimed message was owed under an earlier config, and no dataset takes it now.
    #[inline]
    pub fn is_orphan(&self, captured: &Captured<'_>) -> bool {
        captured.sequence < self.under_current.start && !self.current.matches(captured)
    }

    pub fn claimed(&self, body: &[u8], first: u64) -> Claimed {
        let (mut owed, mut history, mut first_time) = (Runs::default(), Runs::default(), None);
        for captured in BodyReader::new(body, first) {
            let number = captured.sequence;
            if self.is_owed(&captured) {
                owed.push(number);
            } else if number < self.terms.history_end
                && self.history.contains(&number)
                && self.current.matches(&captured)
            {
                history.push(number);
            } else {
                continue;
            }
            first_time.get_or_insert(captured.time_ns as u64);
        }
        Claimed { owed: owed.finish(), history: history.finish(), first_time }
    }

    #[inline]
    fn is_owed(&self, captured: &Captured<'_>) -> bool {
        if self.under_current.contains(&captured.sequence) {
            return self.current.matches(captured);
        }
        self.earlier.iter().any(|(numbers, all_of)| {
            numbers.contains(&captured.sequence) && all_of.iter().all(|it| it.matches(captured))
        })
    }
}

/// Gathers rising numbers, and touches the set only once for each run of them.
#[derive(Default)]
struct Runs {
    set: Numbers,
    run: Range<u64>,
}

impl Runs {
    #[inline]
    fn push(&mut self, number: u64) {
        if number != self.run.end {
            self.set.extend(numbers(std::mem::replace(&mut self.run, number..number)));
        }
        self.run.end += 1;
    }

    fn finish(mut self) -> Numbers {
        self.set.extend(numbers(self.run));
        self.set
    }
}
