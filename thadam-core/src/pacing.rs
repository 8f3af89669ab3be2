//! The commit policy: when the messages that a source has gathered are synced.
//!
//! Syncs are spaced by `linger`, which spares flash. But a sender with a window of unacknowledged
//! messages stalls once it is used up, and waiting then gains nothing. Brokers do not tell their
//! window, so it is inferred: messages that stop well before the deadline mark its size.

use std::time::Duration;

use tokio::time::Instant;

/// A frame of this size already shares its sync well.
const WORTH_A_SYNC: usize = 64 << 10;

/// A paced sender can look stalled, so an inferred window is tested again this often.
const WINDOW_TRUSTED_FOR: Duration = Duration::from_secs(1);

pub struct Pacing {
    linger: Duration,
    last_commit: Option<Instant>,
    window: Option<Window>,
}

struct Window {
    messages: u32,
    inferred: Instant,
}

/// What waits for the next commit.
#[derive(Clone, Copy)]
pub struct Pending {
    pub messages: u32,
    pub bytes: usize,
    pub last_arrival: Instant,
}

impl Pacing {
    pub fn new(linger: Duration) -> Self {
        Self { linger, last_commit: None, window: None }
    }

    /// When to commit, or `None` for at once.
    pub fn deadline(&self, pending: Pending) -> Option<Instant> {
        let stalled = self.window.as_ref().is_some_and(|window| {
            window.messages == pending.messages
                && pending.last_arrival < window.inferred + WINDOW_TRUSTED_FOR
        });
        let deadline = self.last_commit? + self.linger;
        (!stalled && pending.bytes < WORTH_A_SYNC && pending.last_arrival < deadline)
            .then_some(deadline)
    }

    /// Learns from a commit that began at `now`.
    pub fn committed(&mut self, pending: Pending, now: Instant) {
        if self.deadline(pending).is_some() {
            let went_quiet = now - pending.last_arrival >= self.linger / 2;
            self.window =
                went_quiet.then_some(Window { messages: pending.messages, inferred: now });
        }
        self.last_commit = Some(now);
    }
}
