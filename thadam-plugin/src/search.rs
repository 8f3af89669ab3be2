//! Finds the events to blame when a destination refuses many at once.

use std::collections::HashMap;
use std::ops::Range;

use thadam_data::event::EventKey;

use crate::failure::Failure;
use crate::progress::Progress;
use crate::rejection::Rejection;

/// While nothing has been accepted, this many events are refused one by one before a group is left.
const MOST_UNPROVEN_REFUSALS: usize = 8;

/// So many of the events that are left are then tried alone, in case the destination takes any.
const PROBES: usize = 8;

/// How often in a row an event must fail alone to be passed over, and later again to be rejected.
const TRIES: u32 = 5;

/// Says which events to send next, for a sink whose requests each carry a group of them, and are
/// accepted or refused whole. It has no socket and no clock. Make one for each `write`.
///
/// One bad event among n costs about log₂ n more requests, and a run of bad ones a request each. A
/// destination that takes nothing gets about 30, and then the batch waits.
///
/// ```
/// # use thadam_plugin::{Batch, Failure, Rejection, Search, event::EventKey};
/// # fn open_groups(batch: &mut Batch) -> Vec<Vec<EventKey>> { Vec::new() }
/// # fn send(events: &[EventKey]) -> Result<Result<(), String>, Failure> { Ok(Ok(())) }
/// # fn write(batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
/// let mut search = Search::default();
/// while search.start_pass() {
///     for group in open_groups(batch) {
///         search.begin(&group);
///         while let Some(range) = search.next_range() {
///             match send(&group[range])? {
///                 Ok(()) => search.accepted(batch.progress()),
///                 Err(reason) => search.refused(batch.progress(), reason),
///             }
///         }
///     }
/// }
/// search.finish(batch.progress())
/// # }
/// ```
#[derive(Default)]
pub struct Search {
    group: Group,
    /// The events of the request that is under way.
    sent: Range<usize>,
    passes: u32,
    /// The destination has accepted something, so a refusal is the event's own fault.
    is_proven: bool,
    /// Refusals that count only once it is proven, or once every event has had its own.
    held: Vec<Rejection>,
    /// Why a group was left unfinished, if one was.
    left_for: Option<String>,
    has_probed: bool,
    /// How many requests were accepted: so far, and before this pass.
    accepted: u64,
    accepted_before_pass: u64,
    /// The events that have [`failed`](Self::failed) alone.
    suspects: HashMap<EventKey, Suspect>,
    /// How many of those were passed over since a request was accepted.
    passed_in_a_row: usize,
    /// The destination has accepted a suspect, so its failures say nothing about events.
    is_erratic: bool,
}

#[derive(Default)]
struct Suspect {
    reason: String,
    tries: u32,
    /// [`Search::accepted`] when it was passed over.
    passed_at: Option<u64>,
}

impl Suspect {
    /// Whether the destination has accepted other events since this one was passed over.
    fn is_due(&self, accepted: u64) -> bool {
        self.passed_at.is_some_and(|then| then < accepted)
    }
}

#[derive(Default)]
struct Group {
    events: Vec<EventKey>,
    /// The events before this one are settled.
    start: usize,
    /// The events from `start` to here were in a refused request, so one of them should be bad.
    suspect_end: usize,
    /// How many to send when none is suspect.
    step: usize,
    /// Each request has room for one event.
    is_one_by_one: bool,
    /// The event after the last bad one.
    good_from: usize,
    /// The events still to try alone, the next one last, once the group is left.
    probes: Option<Vec<usize>>,
}

impl Search {
    /// Whether to go through the events that [`Progress`] has open. There is a second pass only if
    /// the first left some, and then found that the destination takes others.
    pub fn start_pass(&mut self) -> bool {
        self.passes += 1;
        let before = std::mem::replace(&mut self.accepted_before_pass, self.accepted);
        let has_due =
            before < self.accepted && self.suspects.values().any(|it| it.is_due(self.accepted));
        self.passes == 1 || self.is_proven && (self.left_for.take().is_some() || has_due)
    }

    /// Starts on events that can go in one request, in their order.
    pub fn begin(&mut self, events: &[EventKey]) {
        let mut keys = std::mem::take(&mut self.group.events);
        events.clone_into(&mut keys);
        self.group = Group { events: keys, step: events.len(), ..Group::default() };
    }

    /// Starts on events that each take a request of their own, in their order.
    pub fn begin_one_by_one(&mut self, events: &[EventKey]) {
        self.begin(events);
        self.group.is_one_by_one = true;
    }

    /// Which of the group to send, at first all of it. Tell [`accepted`](Self::accepted),
    /// [`refused`](Self::refused) or [`failed`](Self::failed) before asking again.
    pub fn next_range(&mut self) -> Option<Range<usize>> {
        self.sent = match &mut self.group.probes {
            Some(_) if self.is_proven => return None,
            Some(probes) => probes.pop().map(|probe| probe..probe + 1)?,
            None => self.group.next_range()?,
        };
        Some(self.sent.clone())
    }

    /// The destination has those events for good.
    pub fn accepted(&mut self, progress: &mut Progress) {
        let events = &self.group.events[self.sent.clone()];
        events.iter().for_each(|&event| progress.accept(event));
        if !self.suspects.is_empty() {
            self.is_erratic |= events.iter().any(|event| self.suspects.contains_key(event));
            self.suspects.retain(|&event, _| progress.is_open(event));
        }
        self.accepted += 1;
        self.passed_in_a_row = 0;
        self.group.start = self.sent.end;
        self.group.step = self.group.step.saturating_mul(2);
        self.is_proven = true;
        self.release(progress);
    }

    /// The destination refused the request for what was in it. It may have kept some of the events,
    /// if sending them again does no harm.
    pub fn refused(&mut self, progress: &mut Progress, reason: impl Into<String>) {
        let reason = reason.into();
        if let [event] = self.group.events[self.sent.clone()] {
            self.held.push(Rejection::refused(event, reason.clone()));
            self.suspects.remove(&event);
            self.group.pass_bad(self.sent.start);
        } else {
            self.group.suspect_end = self.sent.end;
        }
        if self.is_proven {
            self.release(progress);
        } else if self.held.len() >= MOST_UNPROVEN_REFUSALS && self.group.probes.is_none() {
            self.leave_group(reason);
        }
    }

    /// The request failed in a way that either an event or an outage may cause, as with HTTP's 500.
    ///
    /// An event is rejected only if it fails alone, the destination then accepts others, and it
    /// then fails five times more. An error ends the write: the destination fails at random.
    pub fn failed(&mut self, progress: &mut Progress, reason: String) -> Result<(), Failure> {
        if self.is_erratic {
            return Err(Failure::transient(reason));
        }
        // Unless it is passed over below, a single event is thus the next to be sent.
        self.group.suspect_end = self.sent.end;
        let [event] = self.group.events[self.sent.clone()] else { return Ok(()) };
        // A destination that takes nothing is not asked again and again about each event.
        let is_first = self.suspects.keys().all(|&other| other == event);
        let suspect = self.suspects.entry(event).or_default();
        let is_due = suspect.is_due(self.accepted);
        suspect.tries += 1;
        if suspect.tries < TRIES && (is_due || is_first || self.is_proven) {
            suspect.reason = reason;
            return Ok(());
        }
        self.group.pass_bad(self.sent.start);
        if is_due {
            self.suspects.remove(&event);
            progress.reject(Rejection::refused(event, reason));
            return Ok(());
        }
        *suspect = Suspect { reason: reason.clone(), tries: 0, passed_at: Some(self.accepted) };
        self.passed_in_a_row += 1;
        if self.passed_in_a_row >= MOST_UNPROVEN_REFUSALS && self.group.probes.is_none() {
            self.is_proven = false;
            self.leave_group(reason);
        }
        Ok(())
    }

    /// Gives what `write` returns.
    pub fn finish(mut self, progress: &mut Progress) -> Result<Vec<Rejection>, Failure> {
        if let Some((_, suspect)) = self.suspects.iter().find(|(it, _)| progress.is_open(**it)) {
            return Err(Failure::refused(&suspect.reason));
        }
        if let Some(reason) = self.left_for {
            return Err(Failure::refused(format!("the destination refuses every event: {reason}")));
        }
        self.release(progress);
        Ok(progress.finish())
    }

    fn release(&mut self, progress: &mut Progress) {
        self.held.drain(..).for_each(|rejection| progress.reject(rejection));
    }

    fn leave_group(&mut self, reason: String) {
        let rest = self.group.start..self.group.events.len();
        // A few more requests settle a small rest, and in order.
        if rest.is_empty() || self.held.len() + rest.len() <= MOST_UNPROVEN_REFUSALS + PROBES {
            return;
        }
        self.left_for.get_or_insert(reason);
        // The last event is the newest. The others are random, so each attempt tries different ones.
        let mut probes = vec![rest.end - 1];
        if !std::mem::replace(&mut self.has_probed, true) {
            probes.extend(fastrand::choose_multiple(rest.start..rest.end - 1, PROBES - 1));
            probes.sort_unstable_by_key(|&probe| std::cmp::Reverse(probe));
        }
        self.group.probes = Some(probes);
    }
}

impl Group {
    fn next_range(&self) -> Option<Range<usize>> {
        let count = match self.suspect_end.saturating_sub(self.start) {
            0 => self.step.min(self.events.len() - self.start),
            suspects => suspects.div_ceil(2),
        };
        let count = if self.is_one_by_one { count.min(1) } else { count };
        (count > 0).then_some(self.start..self.start + count)
    }

    /// After the first bad event the rest is likely good. After another, expect as long a gap again.
    fn pass_bad(&mut self, bad: usize) {
        let gap = bad.saturating_sub(self.good_from);
        self.step = if self.good_from == 0 && gap > 0 { self.events.len() } else { gap.max(1) };
        self.start = bad + 1;
        self.good_from = bad + 1;
        self.suspect_end = 0;
    }
}
