//! Tells when a resumed session has handed over what was queued in it.
//!
//! MQTT has no packet for that. But a broker answers in order, so if it is pinged when it has every
//! acknowledgement, and sends no message before its answer, then its queue is empty.

/// Under steady traffic on a distant link no round is ever empty. Each takes a window of messages,
/// and this many take a default queue twice over.
const MOST_ROUNDS: u32 = 100;

#[derive(Default)]
pub(super) struct Backlog {
    rounds: u32,
    round_had_message: bool,
}

/// What the broker and the source owe each other on a connection.
#[derive(Clone, Copy)]
pub(super) struct Outstanding {
    pub acknowledgements: bool,
    pub pings: bool,
}

pub(super) enum Step {
    Wait,
    Ping,
    Drained,
}

impl Backlog {
    /// For each message that needs an acknowledgement.
    pub fn note_message(&mut self) {
        self.round_had_message = true;
    }

    pub fn next(&mut self, outstanding: Outstanding) -> Step {
        if outstanding.pings {
            Step::Wait
        } else if self.rounds == MOST_ROUNDS || self.rounds > 0 && !self.round_had_message {
            Step::Drained
        } else if outstanding.acknowledgements {
            Step::Wait
        } else {
            self.rounds += 1;
            self.round_had_message = false;
            Step::Ping
        }
    }
}
