//! What has become of each event of the batch in hand, over all its attempts.

use thadam_plugin::BatchId;
use thadam_plugin::Rejection;
use thadam_plugin::event::{Event, EventId, EventKey};

/// Names an event.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    /// Its place among the batch's events.
    pub index: usize,
    pub key: EventKey,
    pub id: EventId,
}

impl Ticket {
    #[inline]
    pub fn new(index: usize, event: &Event<'_>) -> Self {
        Self { index, key: event.key, id: event.id }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Open,
    Accepted,
    /// Accepted in the first attempt, and part of the whole retry all the same.
    DueAgain,
    Rejected,
}

#[derive(Default)]
pub(super) struct Progress {
    batch: Option<BatchId>,
    attempts: u32,
    outcomes: Vec<Outcome>,
    rejections: Vec<Rejection>,
    /// The broker has answered for some event in this attempt.
    pub advanced: bool,
}

impl Progress {
    /// Begins an attempt on an open connection. The first retry sends the whole batch again. Later
    /// ones skip what the broker has accepted, or a link that keeps dropping would never drain.
    pub fn begin(&mut self, batch: BatchId) {
        if self.batch.replace(batch) != Some(batch) {
            self.attempts = 0;
            self.outcomes.clear();
            self.rejections.clear();
        }
        self.attempts = self.attempts.saturating_add(1);
        self.advanced = false;
        match self.attempts {
            2 => self.change(Outcome::Accepted, Outcome::DueAgain),
            3 => self.change(Outcome::DueAgain, Outcome::Accepted),
            _ => {}
        }
    }

    /// The broker's acknowledgements made no sense, so those of a first attempt do not count.
    /// Later ones must, or such a broker would never be got past.
    pub fn distrust(&mut self) {
        if !self.is_retry() {
            self.change(Outcome::Accepted, Outcome::Open);
        }
    }

    /// Ends the batch. If it comes again, as in a replay, it is a new one.
    pub fn finish(&mut self) -> Vec<Rejection> {
        self.batch = None;
        self.rejections.sort_unstable_by_key(|rejection| rejection.event);
        std::mem::take(&mut self.rejections)
    }

    pub fn is_retry(&self) -> bool {
        self.attempts > 1
    }

    #[inline]
    pub fn is_open(&self, index: usize) -> bool {
        self.outcomes
            .get(index)
            .is_none_or(|outcome| matches!(outcome, Outcome::Open | Outcome::DueAgain))
    }

    pub fn is_accepted(&self, index: usize) -> bool {
        self.outcomes.get(index) == Some(&Outcome::Accepted)
    }

    pub fn is_rejected(&self, index: usize) -> bool {
        self.outcomes.get(index) == Some(&Outcome::Rejected)
    }

    #[inline]
    pub fn accept(&mut self, ticket: Ticket) {
        self.advanced = true;
        self.set(ticket, Outcome::Accepted);
    }

    /// The event cannot be sent.
    pub fn reject(&mut self, ticket: Ticket, reason: String) {
        self.set(ticket, Outcome::Rejected);
        self.rejections.push(Rejection::new(ticket.key, reason));
    }

    /// The broker will not have the event.
    pub fn refuse(&mut self, ticket: Ticket, reason: String) {
        self.advanced = true;
        self.set(ticket, Outcome::Rejected);
        self.rejections.push(Rejection::refused(ticket.key, reason));
    }

    fn change(&mut self, from: Outcome, to: Outcome) {
        self.outcomes.iter_mut().filter(|known| **known == from).for_each(|outcome| *outcome = to);
    }

    #[inline]
    fn set(&mut self, ticket: Ticket, outcome: Outcome) {
        if self.outcomes.len() <= ticket.index {
            self.outcomes.resize(ticket.index + 256, Outcome::Open);
        }
        self.outcomes[ticket.index] = outcome;
    }
}
