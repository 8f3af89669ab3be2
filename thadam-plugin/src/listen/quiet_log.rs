//! Warnings about clients, which no client can turn into a flood.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::monitor::Monitor;

const ONE_LINE_IN: Duration = Duration::from_secs(10);
const LONGEST_LINE: usize = 600;

/// Counts every incident, and logs one of each kind in ten seconds. Clones share that limit.
#[derive(Clone)]
pub struct QuietLog {
    monitor: Monitor,
    kinds: Rc<RefCell<HashMap<&'static str, Kind>>>,
}

struct Kind {
    next_line: Instant,
    unlogged: u64,
}

impl QuietLog {
    pub fn new(monitor: Monitor) -> Self {
        Self { monitor, kinds: Rc::default() }
    }

    /// Adds one to the counter `kind`, such as `logins_refused`. `line` may quote a client: it is
    /// cut short, and its control characters are replaced.
    pub fn warn(&self, kind: &'static str, line: impl Display) {
        self.monitor.count(kind, 1);
        let Some(unlogged) = self.admit(kind, Instant::now()) else { return };
        let printable = |char: char| if char.is_control() { '\u{fffd}' } else { char };
        let line: String = line.to_string().chars().take(LONGEST_LINE).map(printable).collect();
        match unlogged {
            0 => tracing::warn!("{line}"),
            more => tracing::warn!("{line} (and {more} more `{kind}` since the last such line)"),
        }
    }

    /// How many were left out since the last line, if one is to be logged now.
    fn admit(&self, kind: &'static str, now: Instant) -> Option<u64> {
        let mut kinds = self.kinds.borrow_mut();
        let kind = kinds.entry(kind).or_insert(Kind { next_line: now, unlogged: 0 });
        if now < kind.next_line {
            kind.unlogged += 1;
            return None;
        }
        kind.next_line = now + ONE_LINE_IN;
        Some(std::mem::take(&mut kind.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_is_one_line_and_hides_no_other_kind() {
        let (log, now) = (QuietLog::new(Monitor::default()), Instant::now());
        assert_eq!((0..1000).filter_map(|_| log.admit("flood", now)).count(), 1);
        assert_eq!(log.admit("other", now), Some(0));
        assert_eq!(log.admit("flood", now + ONE_LINE_IN), Some(999));
    }
}
