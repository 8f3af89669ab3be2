//! A draft's `identity`: a level for each part of the topic that may differ between devices.

use std::collections::BTreeSet;

use thadam_data::filter::TopicFilter;

use super::item::{Line, quoted};
use super::names;

/// Under a `#`, more levels than this become one path level.
const MOST_LEVELS: usize = 8;
const SHORTEST_NAME: usize = 3;

/// Each `+` of the filter is a level, and so is whatever varies under its `#`.
pub fn of(
    filter: Option<&TopicFilter>,
    topics: &BTreeSet<&str>,
    mut taken: Vec<String>,
) -> Vec<Line> {
    let wanted = Vec::from_iter(filter.map_or("#", TopicFilter::as_str).split('/'));
    let values = |at: usize| BTreeSet::from_iter(topics.iter().map(|it| it.split('/').nth(at)));
    let varies = |at: &usize| values(*at).len() > 1;

    let mut single = Vec::from_iter((0..wanted.len()).filter(|&at| wanted[at] == "+"));
    let mut rest = None;
    if wanted.last() == Some(&"#") {
        let start = wanted.len() - 1;
        let depths = BTreeSet::from_iter(topics.iter().map(|topic| topic.split('/').count()));
        let deepest = depths.last().copied().unwrap_or(0);
        let varying = Vec::from_iter((start..deepest.min(start + MOST_LEVELS)).filter(varies));
        if depths.len() == 1 && deepest <= start + MOST_LEVELS && !varying.is_empty() {
            single.extend(varying);
        } else if single.is_empty() || !varying.is_empty() {
            rest = Some(varying.first().copied().unwrap_or(start));
        }
    }

    taken.push("dataset".to_owned());
    let mut levels: Vec<Line> = Vec::new();
    for (at, dots) in single.into_iter().map(|at| (at, "")).chain(rest.map(|at| (at, ".."))) {
        let own = Vec::from_iter(values(at).into_iter().flatten());
        let before = at.checked_sub(1).map(values).filter(|before| before.len() == 1);
        let name = match dots {
            "" => before.and_then(|it| singular((*it.first()?)?)).or_else(|| numbered(&own)),
            _ => Some("path".to_owned()),
        };
        let other = if levels.is_empty() { "device".to_owned() } else { format!("level_{at}") };
        let name = names::free(&name.unwrap_or(other), &taken);
        levels.push(Line::new(&name, quoted(&format!("{{topic.{at}{dots}}}")), "guess: its name"));
        taken.push(name);
    }
    levels
}

fn is_word(text: &str) -> bool {
    (SHORTEST_NAME..32).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphabetic())
}

/// `robot` for what follows `robots`.
fn singular(before: &str) -> Option<String> {
    let word = before.to_ascii_lowercase();
    let is_plural = !["ss", "us", "ies", "ches", "xes"].iter().any(|end| word.ends_with(end));
    word.strip_suffix('s').filter(|it| is_plural && is_word(it)).map(str::to_owned)
}

/// `line` for `line1` and `line-2`.
fn numbered(values: &[&str]) -> Option<String> {
    let stem = |value: &&str| {
        let (stem, _) = value.split_once(|it: char| it.is_ascii_digit())?;
        Some(stem.trim_end_matches(['-', '_']).to_ascii_lowercase())
    };
    let mut stems = BTreeSet::from_iter(values.iter().map(stem));
    stems.pop_first()?.filter(|stem| stems.is_empty() && is_word(stem))
}
