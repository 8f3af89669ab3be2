//! Keeps a repeating line from flooding the log. It reads no clock: the time is passed in.
//!
//! Lines are *alike* if one call site logs them for one plugin, and they differ only in digits.
//! What is held back is summed up after a minute, or before the next news of the plugin or of the
//! whole pipeline.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::Level;
use tracing::callsite::Identifier;

use super::line::{Line, Plugin};

const PERIOD: Duration = Duration::from_secs(60);
const ALIKE_IN_A_PERIOD: u32 = 5;

/// Beyond this many wordings, the rest from a call site and plugin count as alike. Call sites and
/// plugins are few, so this bounds the memory.
const WORDINGS: usize = 8;

#[derive(Default)]
pub struct Limiter {
    groups: Vec<Group>,
}

/// Lines that are alike.
struct Group {
    site: Identifier,
    plugin: Option<Plugin>,
    /// The text without its digits.
    wording: Option<String>,
    period_ends: Instant,
    shown: u32,
    /// What was last shown, and is not worth showing again.
    last_text: Option<String>,
    held: Option<Line>,
}

impl Limiter {
    /// Returns the lines to show now.
    pub fn admit(&mut self, site: Identifier, mut line: Line, now: Instant) -> Vec<Line> {
        let mut lines = self.expire(now);
        if line.level <= Level::INFO {
            let text = line.text();
            let group = self.group(site, &line.plugin, &text, now);
            if group.shown == ALIKE_IN_A_PERIOD || group.last_text.as_ref() == Some(&text) {
                line.repeats = 1 + group.held.as_ref().map_or(0, |held| held.repeats);
                group.held = Some(line);
                return lines;
            }
            group.shown += 1;
            group.last_text = Some(text);
        }
        if line.level == Level::INFO {
            // A failure must not be summed up after its recovery, and is news if it comes back.
            let concerned = |group: &Group| line.plugin.is_none() || group.plugin == line.plugin;
            let own = self.groups.iter_mut().filter(|group| concerned(group));
            lines.extend(summaries(own.filter_map(|group| {
                group.last_text = None;
                group.held.take()
            })));
        }
        line.time = Timestamp::now();
        lines.push(line);
        lines
    }

    /// Sums up each group whose period is over, and forgets those that have gone quiet.
    pub fn expire(&mut self, now: Instant) -> Vec<Line> {
        self.groups.retain(|group| group.period_ends > now || group.held.is_some());
        let over = self.groups.iter_mut().filter(|group| group.period_ends <= now);
        summaries(over.filter_map(|group| {
            (group.period_ends, group.shown) = (now + PERIOD, 0);
            group.held.take()
        }))
    }

    pub fn next_summary(&self) -> Option<Instant> {
        self.groups.iter().filter(|group| group.held.is_some()).map(|group| group.period_ends).min()
    }

    pub fn release_all(&mut self) -> Vec<Line> {
        summaries(self.groups.drain(..).filter_map(|group| group.held))
    }

    fn group(
        &mut self,
        site: Identifier,
        plugin: &Option<Plugin>,
        text: &str,
        now: Instant,
    ) -> &mut Group {
        let same_origin = |group: &Group| group.site == site && group.plugin == *plugin;
        let find = |wording: &Option<String>| {
            self.groups.iter().position(|group| same_origin(group) && group.wording == *wording)
        };
        let wordings = self.groups.iter().filter(|group| same_origin(group)).count();
        let wording = Some(text.replace(|letter: char| letter.is_ascii_digit(), ""));
        let wording = if wordings < WORDINGS || find(&wording).is_some() { wording } else { None };
        let index = find(&wording).unwrap_or_else(|| {
            self.groups.push(Group {
                site,
                plugin: plugin.clone(),
                wording,
                period_ends: now + PERIOD,
                shown: 0,
                last_text: None,
                held: None,
            });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }
}

/// Keeps the order in which they happened, so that the last one tells how things stand.
fn summaries(held: impl Iterator<Item = Line>) -> Vec<Line> {
    let mut lines: Vec<Line> = held.collect();
    lines.sort_by_key(|line| line.time);
    lines.iter_mut().for_each(|line| line.time = Timestamp::now());
    lines
}
