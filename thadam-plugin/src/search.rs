//! Finds the events to blame when a destination refuses many at once.

use std::ops::Range;

use thadam_data::event::EventKey;

use crate::failure::Failure;
use crate::progress::Progress;
use crate::rejection::Rejection;

/// While nothing has been accepted, this many events are refused one by one before a group is left.
const MOST_UNPROVEN_REFUSALS: usize = 8;

/// So many of the events that are left are then tried alone, in case the destination takes any.
const PROBES: usize = 8;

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
        self.passes == 1 || self.is_proven && self.left_for.take().is_some()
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

    /// Which of the group to send, at first all of it. Tell [`accepted`](Self::accepted) or
    /// [`refused`](Self::refused) before asking again.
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
        self.group.events[self.sent.clone()].iter().for_each(|&event| progress.accept(event));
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

    /// Gives what `write` returns.
    pub fn finish(mut self, progress: &mut Progress) -> Result<Vec<Rejection>, Failure> {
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
