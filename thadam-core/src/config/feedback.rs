//! Finds the sinks that would feed their own sources.

use std::collections::{HashMap, HashSet};

use thadam_data::dataset::Dataset;
use thadam_data::filter::TopicFilter;
use thadam_data::template::{Piece, Template};

/// Each filter is compared with each topic, and `{_topic}` stands for each filter, so the search
/// needs a bound.
const MOST_STEPS: usize = 1_000_000;

/// What each source reads, and which sources feed which through a sink.
#[derive(Default)]
pub(super) struct Flows {
    subscriptions: Vec<Subscription>,
    feeds: HashMap<String, HashSet<String>>,
    steps: usize,
}

pub(super) struct Subscription {
    pub source: String,
    pub endpoint: String,
    pub filter: TopicFilter,
    /// The filter as the config has it.
    pub shown: String,
}

impl Flows {
    pub fn read(&mut self, subscription: Subscription) {
        self.subscriptions.push(subscription);
    }

    /// Whether the search was given up, so that a loop may have been missed.
    pub fn is_exhausted(&self) -> bool {
        self.steps > MOST_STEPS
    }

    /// Records that a sink writes the events of `dataset`. Returns the reading that would take
    /// them round in a loop, at once or by way of other sinks.
    pub fn write(
        &mut self,
        endpoint: &str,
        topic: &Template,
        dataset: &Dataset,
    ) -> Option<&Subscription> {
        let origin = dataset.origin().source();
        let is_there = |subscription: &Subscription| subscription.endpoint == endpoint;
        for subscription in fed(&self.subscriptions, is_there, topic, dataset, &mut self.steps) {
            if leads_to(&self.feeds, &subscription.source, origin) {
                return Some(subscription);
            }
            self.feeds.entry(origin.to_owned()).or_default().insert(subscription.source.clone());
        }
        None
    }

    /// The readings that would make such a loop if their host were the one of `endpoint`.
    pub fn loops_by_another_name(
        &mut self,
        endpoint: &str,
        topic: &Template,
        dataset: &Dataset,
    ) -> Vec<&Subscription> {
        let port = endpoint.rsplit(':').next();
        let may_be_there = |subscription: &Subscription| {
            subscription.endpoint != endpoint && subscription.endpoint.rsplit(':').next() == port
        };
        let mut loops = fed(&self.subscriptions, may_be_there, topic, dataset, &mut self.steps);
        loops.retain(|subscription| {
            leads_to(&self.feeds, &subscription.source, dataset.origin().source())
        });
        loops
    }
}

/// Of the readings that are `there`, those that take some of what `topic` renders for `dataset`.
fn fed<'a>(
    subscriptions: &'a [Subscription],
    is_there: impl Fn(&Subscription) -> bool,
    topic: &Template,
    dataset: &Dataset,
    steps: &mut usize,
) -> Vec<&'a Subscription> {
    let own = subscriptions
        .iter()
        .filter(|subscription| subscription.source == dataset.origin().source());
    // Only a filter that starts with `$` matches a topic that does.
    let is_reserved = |filter: &TopicFilter| filter.as_str().starts_with('$');
    let may_be = |reserved: bool| match (topic.pieces().first(), dataset.origin().topic()) {
        (Some(Piece::Text(text)), _) => text.starts_with('$') == reserved,
        (Some(Piece::Topic), Some(filter)) => is_reserved(filter) == reserved,
        (Some(Piece::Topic), None) => !reserved || own.clone().any(|it| is_reserved(&it.filter)),
        _ => !reserved,
    };
    let may_be = [false, true].map(may_be);
    let is_open = |subscription: &&Subscription| {
        is_there(subscription) && may_be[usize::from(is_reserved(&subscription.filter))]
    };
    let mut fed: Vec<_> = subscriptions.iter().filter(is_open).collect();
    if fed.is_empty() {
        return fed;
    }
    // `{_topic}` fits one of its source's filters, and its dataset's as well.
    let repeats = topic.pieces().iter().filter(|piece| **piece == Piece::Topic).count();
    let filters =
        own.clone().map(|subscription| &subscription.filter).chain(dataset.origin().topic());
    // Writing the patterns out costs about a step for ten bytes.
    *steps += repeats * filters.map(|filter| filter.as_str().len()).sum::<usize>() / 10;
    if *steps > MOST_STEPS {
        return Vec::new();
    }
    let bounds = [
        renderings(topic, dataset, own.map(|subscription| &subscription.filter)),
        renderings(topic, dataset, dataset.origin().topic().into_iter()),
    ];
    fed.retain(|subscription| {
        if *steps > MOST_STEPS {
            return false;
        }
        let wanted = matched_by(&subscription.filter);
        let mut is_wanted =
            |ours: &Vec<Token>| wanted.iter().any(|theirs| overlap(ours, theirs, steps));
        bounds.iter().all(|patterns| patterns.iter().any(&mut is_wanted))
    });
    fed
}

fn leads_to(feeds: &HashMap<String, HashSet<String>>, from: &str, to: &str) -> bool {
    let (mut pending, mut seen) = (vec![from], HashSet::from([from]));
    while let Some(source) = pending.pop() {
        let next = feeds.get(source).into_iter().flatten().map(String::as_str);
        pending.extend(next.filter(|source| seen.insert(source)));
    }
    seen.contains(to)
}

/// Part of a pattern that stands for a set of topics.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    Byte(u8),
    /// Any text without a `/`.
    WithinLevel,
    Anything,
}

fn bytes(text: &str) -> impl Iterator<Item = Token> {
    text.bytes().map(Token::Byte)
}

/// `a/#` takes two patterns, since it also matches `a`.
fn matched_by(filter: &TopicFilter) -> Vec<Vec<Token>> {
    let token = |byte| match byte {
        b'+' => Token::WithinLevel,
        b'#' => Token::Anything,
        other => Token::Byte(other),
    };
    let spellings = [Some(filter.as_str()), filter.as_str().strip_suffix("/#")];
    spellings.into_iter().flatten().map(|text| text.bytes().map(token).collect()).collect()
}

/// What `template` renders for messages that match one of `filters`, or for any if there is none.
fn renderings<'a>(
    template: &Template,
    dataset: &Dataset,
    filters: impl Iterator<Item = &'a TopicFilter>,
) -> Vec<Vec<Token>> {
    let mut captured: Vec<_> = filters.flat_map(matched_by).collect();
    if captured.is_empty() || !template.pieces().contains(&Piece::Topic) {
        captured = vec![vec![Token::Anything]];
    }
    captured.iter().map(|captured| rendered_by(template, dataset, captured)).collect()
}

fn rendered_by(template: &Template, dataset: &Dataset, captured: &[Token]) -> Vec<Token> {
    let mut pattern = Vec::new();
    for piece in template.pieces() {
        match piece {
            Piece::Text(text) => pattern.extend(bytes(text)),
            Piece::Dataset => pattern.extend(bytes(dataset.id())),
            Piece::Topic => pattern.extend(captured),
            Piece::Level(name) if dataset.is_path_level(name) => pattern.push(Token::Anything),
            Piece::Level(_) | Piece::EventId => pattern.push(Token::WithinLevel),
        }
    }
    pattern
}

/// Whether some topic fits both patterns. A state is how much of each has been used up.
fn overlap(left: &[Token], right: &[Token], steps: &mut usize) -> bool {
    let takes = |wildcard, byte| wildcard == Token::Anything || byte != b'/';
    let (mut pending, mut seen) = (vec![(0, 0)], HashSet::new());
    while let Some((l, r)) = pending.pop().filter(|_| *steps <= MOST_STEPS) {
        *steps += 1;
        let (ours, theirs) = (left.get(l).copied(), right.get(r).copied());
        let (advance_left, advance_right) = match (ours, theirs) {
            (None, None) => return true,
            (Some(Token::Byte(a)), Some(Token::Byte(b))) if a == b => {
                pending.push((l + 1, r + 1));
                continue;
            }
            (Some(Token::Byte(_)) | None, Some(Token::Byte(_)) | None) => continue,
            (Some(Token::Byte(byte)), Some(wildcard)) => (takes(wildcard, byte), true),
            (Some(wildcard), Some(Token::Byte(byte))) => (true, takes(wildcard, byte)),
            _ => (ours.is_some(), theirs.is_some()),
        };
        let next = [advance_left.then_some((l + 1, r)), advance_right.then_some((l, r + 1))];
        pending.extend(next.into_iter().flatten().filter(|state| seen.insert(*state)));
    }
    false
}
