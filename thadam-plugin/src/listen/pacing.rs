//! The commit policy for many senders: when the frame that they share is synced.
//!
//! Syncs are spaced by `linger`, unless a sender is held up by that. Such a sender falls silent
//! while its messages wait, and sends again as soon as they are acknowledged.

use std::time::Duration;

use tokio::time::Instant;

use crate::pacing::{WINDOW_TRUSTED_FOR, WORTH_A_SYNC};

/// What the commit policy knows of one connection that waits for acknowledgements.
#[derive(Debug, Default)]
pub struct Sender {
    /// When it last sent, and into which frame.
    last: Option<(Instant, u64)>,
    held_up_until: Option<Instant>,
}

pub struct Pacing {
    linger: Duration,
    /// When the last commit ended, and of which frame.
    last_commit: Option<(Instant, u64)>,
    /// The open frame has a message of a sender that is held up.
    urgent: bool,
}

impl Pacing {
    pub fn new(linger: Duration) -> Self {
        Self { linger, last_commit: None, urgent: false }
    }

    pub fn arrived(&mut self, sender: &mut Sender, frame: u64, now: Instant) {
        let pause = self.linger / 2;
        let trusted = now + WINDOW_TRUSTED_FOR;
        match sender.last.replace((now, frame)) {
            None => sender.held_up_until = Some(trusted),
            Some((sent, _)) if now < sent + pause => {}
            Some((_, earlier)) => {
                let answers = |(ended, synced)| synced == earlier && now < ended + pause;
                sender.held_up_until = self.last_commit.is_some_and(answers).then_some(trusted);
            }
        }
        self.urgent |= sender.held_up_until.is_some_and(|until| now < until);
    }

    /// When to commit an open frame of this size, or `None` for at once.
    pub fn deadline(&self, bytes: usize) -> Option<Instant> {
        let (ended, _) = self.last_commit?;
        (!self.urgent && bytes < WORTH_A_SYNC).then_some(ended + self.linger)
    }

    pub fn began_commit(&mut self) {
        self.urgent = false;
    }

    pub fn committed(&mut self, frame: u64, now: Instant) {
        self.last_commit = Some((now, frame));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINGER: Duration = Duration::from_millis(20);
    const STEP: Duration = Duration::from_micros(100);

    /// Plays ten seconds in which `paced` senders each send every `gap` steps, beside one that
    /// waits for each acknowledgement, if `waiting`. A commit takes a step. Returns the commits.
    fn play(paced: usize, gap: usize, waiting: bool) -> u64 {
        let (mut pacing, mut now) = (Pacing::new(LINGER), Instant::now());
        let mut senders: Vec<_> = (0..paced).map(|_| Sender::default()).collect();
        let (mut waiter, mut is_acknowledged) = (Sender::default(), waiting);
        let (mut frame, mut bytes) = (0, 0);
        for step in 0..100_000 {
            let due = senders.get_mut(step % gap).into_iter();
            for sender in due.chain(is_acknowledged.then_some(&mut waiter)) {
                pacing.arrived(sender, frame, now);
                bytes += 100;
            }
            is_acknowledged = false;
            now += STEP;
            if bytes > 0 && pacing.deadline(bytes).is_none_or(|deadline| deadline <= now) {
                pacing.began_commit();
                pacing.committed(frame, now);
                (frame, bytes, is_acknowledged) = (frame + 1, 0, waiting);
            }
        }
        frame
    }

    #[test]
    fn a_sender_that_waits_for_each_acknowledgement_is_not_made_to_linger() {
        for paced in [0, 100] {
            let commits = play(paced, 1000, true);
            assert!(commits > 95_000, "{commits} commits beside {paced} paced senders");
        }
    }

    #[test]
    fn paced_senders_share_syncs() {
        // Each is taken to be held up when it is new: for a second, or until it pauses.
        for (senders, gap) in [(1, 10), (1000, 10_000), (100, 1000)] {
            let commits = play(senders, gap, false);
            assert!(commits < 1550, "{commits} commits for {senders} senders");
        }
    }
}
