//! What has become of each event of a batch, over all the attempts at it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use thadam_data::event::EventKey;

use crate::rejection::{Rejection, Rejections};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Open,
    Accepted,
    /// Open again after it was accepted, so it is not counted a second time.
    Reopened,
    Rejected,
    Expired,
}

/// A sink that learns of its events one by one notes each here. The batch keeps that through failed
/// writes, so a retry can go on from where the last attempt got to, and `status` counts as it goes.
/// A sink that delivers all or nothing has no need of it.
#[derive(Default)]
pub struct Progress {
    states: Vec<State>,
    rejections: Rejections,
    attempts: u32,
    settled: u64,
    /// The sink's count of delivered events, and how many of those are of this batch.
    pub(crate) delivered: Arc<AtomicU64>,
    pub(crate) counted: u64,
    pub(crate) expired: u64,
    /// The fewest packs that could hold the batch: one for each dataset and destination.
    pub(crate) fewest_packs: u32,
    /// The messages from this place in the batch on count only when they come again.
    pub(crate) early_from: Option<u32>,
}

impl Progress {
    /// Counts an attempt at the batch, and returns its number, from 1.
    pub fn begin(&mut self) -> u32 {
        self.attempts = self.attempts.saturating_add(1);
        self.attempts
    }

    /// How often `begin` was called.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Rises with every `accept` and `reject`, so it shows whether an attempt got anywhere.
    pub fn settled(&self) -> u64 {
        self.settled
    }

    /// Whether the event has yet to be accepted or rejected.
    #[inline]
    pub fn is_open(&self, event: EventKey) -> bool {
        matches!(self.state(event), State::Open | State::Reopened)
    }

    pub fn is_accepted(&self, event: EventKey) -> bool {
        self.state(event) == State::Accepted
    }

    pub fn is_rejected(&self, event: EventKey) -> bool {
        self.state(event) == State::Rejected
    }

    /// The destination has the event for good.
    #[inline]
    pub fn accept(&mut self, event: EventKey) {
        if self.set(event, State::Accepted) == State::Open && self.is_in_turn(event) {
            self.counted += 1;
            self.delivered.fetch_add(1, Relaxed);
        }
    }

    /// The event is too old by a rule of its own, such as MQTT's message expiry, and is not sent.
    pub fn expire(&mut self, event: EventKey) {
        if self.set(event, State::Expired) == State::Open && self.is_in_turn(event) {
            self.expired += 1;
        }
    }

    /// Keeps one of the runtime's own messages out of the count of delivered events.
    #[doc(hidden)]
    pub fn leave_uncounted(&mut self, event: EventKey) {
        self.counted += u64::from(self.set(event, State::Accepted) == State::Open);
    }

    pub fn reject(&mut self, rejection: Rejection) {
        if self.set(rejection.event, State::Rejected) != State::Rejected {
            self.rejections.push(rejection);
        }
    }

    /// Opens every accepted event again, for a retry that sends the batch whole.
    pub fn reopen_accepted(&mut self) {
        self.reopen_from(0);
    }

    /// Opens the accepted events after `event` again, where the last to arrive must be the newest.
    pub fn reopen_after(&mut self, event: EventKey) {
        self.reopen_from(event.number as usize + 1);
    }

    fn reopen_from(&mut self, first: usize) {
        for state in self.states.iter_mut().skip(first).filter(|state| **state == State::Accepted) {
            *state = State::Reopened;
        }
    }

    /// Ends the batch, and gives what `write` returns. Another write of it starts afresh.
    pub fn finish(&mut self) -> Vec<Rejection> {
        self.states.clear();
        self.attempts = 0;
        self.rejections.take()
    }

    #[doc(hidden)]
    #[inline]
    pub fn is_in_turn(&self, event: EventKey) -> bool {
        self.early_from.is_none_or(|early| event.message < early)
    }

    #[inline]
    fn state(&self, event: EventKey) -> State {
        self.states.get(event.number as usize).copied().unwrap_or_default()
    }

    /// Returns the state before.
    #[inline]
    fn set(&mut self, event: EventKey, state: State) -> State {
        let index = event.number as usize;
        if self.states.len() <= index {
            self.states.resize(index + 256, State::Open);
        }
        self.settled += 1;
        std::mem::replace(&mut self.states[index], state)
    }
}
