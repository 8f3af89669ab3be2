//! What a step implements. It deals with one key at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::checkpoint::Checkpoint;
use super::output::{Emitter, Output};
use crate::event::Event;

pub(super) trait Step: Send + 'static {
    /// What it keeps for a key. A checkpoint holds it, so a change needs a new version of those.
    type State: Default + Serialize + DeserializeOwned + Send;

    /// Whether the end of the input closes every key.
    const CLOSES_AT_END: bool = false;

    /// Takes from `event` what `push` needs, or says why it belongs in quarantine.
    fn read(&mut self, _event: &Event<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Applies the event that was just read.
    fn push(&self, state: &mut Self::State, event: &Event<'_>, clock: Clock, out: &mut Emitter<'_>);

    /// How long a key may send nothing before it is closed.
    fn quiet_after(&self) -> Option<Duration> {
        None
    }

    fn close(&self, _state: &mut Self::State, _why: Closing, _out: &mut Emitter<'_>) {}
}

/// A step with the state of all its keys, whatever their type.
pub(super) trait AllKeys: Send {
    fn count(&self) -> usize;

    /// Whether a key must give way, however few there are.
    fn is_too_large(&self) -> bool {
        false
    }

    fn quiet_after(&self) -> Option<Duration> {
        None
    }

    fn closes_at_end(&self) -> bool {
        false
    }

    fn quietest(&self) -> Option<u64> {
        None
    }

    /// As [`Step::read`].
    fn read(&mut self, _event: &Event<'_>) -> Result<(), String> {
        Ok(())
    }

    /// An error is one that depends on the state. A part of the event may still give results.
    fn push(
        &mut self,
        key: &[u8],
        event: &Event<'_>,
        clock: Clock,
        output: &mut Output,
    ) -> Result<(), String>;

    /// Fails for an event whose `push` failed.
    fn check_repeat(&mut self, _event: &Event<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Gives a few more of the last event's results, and returns whether there were any.
    fn give_some(&mut self, _output: &mut Output) -> bool {
        false
    }

    fn close_quietest(&mut self, _why: Closing, _now_ns: i64, _output: &mut Output) {}

    fn evict(&mut self, now_ns: i64, output: &mut Output);

    fn take_findings(&mut self) -> Option<Findings> {
        None
    }

    fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()>;

    fn restore(&mut self, bytes: &[u8]) -> postcard::Result<()>;
}

/// What the stage of a Sparkplug dataset has noticed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Findings {
    /// How often a node's `seq` has skipped.
    pub sequence_gaps: u64,
    /// The node and the numbers of the last of those.
    pub last_gap: Option<String>,
    /// The last node whose births were put in doubt, since a later one may have been lost, and why.
    pub new_doubt: Option<String>,
    /// How many values are not `good` because they rest on such a birth.
    pub values_in_doubt: u64,
    /// A node that sent some of those.
    pub node_in_doubt: Option<String>,
    /// How many deaths were of an earlier connection, and were ignored.
    pub stale_deaths: u64,
    /// `GROUP/NODE` of each node of which a birth is missing, or may have been missed.
    pub missing_births: BTreeSet<String>,
}

/// The time for which the source has been running, as the ticks tell it, in milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub now: u64,
    /// What was last heard of before this has been quiet for long enough.
    pub quiet_before: u64,
    /// If state was ever given up: a key that has none may have had events with times up to this.
    pub forgot_ns: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Closing {
    Quiet,
    InputEnded,
    /// The key has to give way, or the step was changed. More might have come for it.
    CutShort,
}

/// An event's own time, or else that of its capture, in nanoseconds since 1970.
#[inline]
pub(super) fn time_of(event: &Event<'_>) -> i128 {
    event.time().unwrap_or(event.ingest_time()).unix_nanoseconds()
}

/// The number of the period that holds a time. A period is at least a millisecond, so that fits.
#[inline]
pub(super) fn period_of(time_ns: i128, every: Duration) -> i64 {
    time_ns.div_euclid(every.as_nanos().max(1) as i128) as i64
}
