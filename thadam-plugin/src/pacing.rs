//! The commit policy: when the messages that a source has gathered are synced.
//!
//! Syncs are spaced by `linger`, which spares flash. But a sender with a window of unacknowledged
//! messages stalls once it is used up, and waiting then gains nothing. Brokers do not tell their
//! window, so it is inferred: messages that stop well before the deadline mark its size.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

/// A frame of this size already shares its sync well.
pub const WORTH_A_SYNC: usize = 64 << 10;

/// A paced sender can look stalled, so an inferred window is tested again this often.
pub const WINDOW_TRUSTED_FOR: Duration = Duration::from_secs(1);

/// A broker that writes each packet by itself would wake the source for every few messages, which
/// costs both far more than the messages do. After this many arrivals the source rests between reads.
const TRICKLE_ARRIVALS: u32 = 8;
const REST: Duration = Duration::from_micros(500);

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
    /// How many reads brought them.
    pub arrivals: u32,
    pub last_arrival: Instant,
}

impl Pacing {
    pub fn new(linger: Duration) -> Self {
        Self { linger, last_commit: None, window: None }
    }

    pub fn linger(&self) -> Duration {
        self.linger
    }

    /// When to commit, or `None` for at once.
    pub fn deadline(&self, pending: Pending) -> Option<Instant> {
        let stalled = self.window_at(pending.last_arrival) == Some(pending.messages);
        let deadline = self.last_commit? + self.linger;
        (!stalled && pending.bytes < WORTH_A_SYNC && pending.last_arrival < deadline)
            .then_some(deadline)
    }

    /// How long to let input gather before the next read. Never while the sender may soon stall.
    pub fn rest(&self, pending: Pending) -> Option<Duration> {
        let left = self.deadline(pending)? - pending.last_arrival;
        let may_stall = self.window_at(pending.last_arrival) > Some(pending.messages);
        (pending.arrivals >= TRICKLE_ARRIVALS && !may_stall).then_some(REST.min(left))
    }

    fn window_at(&self, now: Instant) -> Option<u32> {
        let trusted = self.window.as_ref().filter(|it| now < it.inferred + WINDOW_TRUSTED_FOR);
        trusted.map(|window| window.messages)
    }

    /// Learns from a commit. Its acknowledgements leave when it ends, so the next wait starts there.
    pub fn committed(&mut self, pending: Pending, took: Range<Instant>) {
        if self.deadline(pending).is_some() {
            let went_quiet = took.start - pending.last_arrival >= self.linger / 2;
            let window = Window { messages: pending.messages, inferred: took.end };
            self.window = went_quiet.then_some(window);
        }
        self.last_commit = Some(took.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINGER: Duration = Duration::from_millis(20);
    const SYNC: Duration = Duration::from_micros(200);

    /// Plays a second of a sender that has a message ready every `gap`, and holds back beyond
    /// `window`. Returns the messages and the commits.
    fn play(pacing: &mut Pacing, now: &mut Instant, gap: Duration, window: u32) -> (u32, u32) {
        let (start, mut sent, mut commits) = (*now, 0, 0);
        while *now < start + Duration::from_secs(1) {
            *now = (start + gap * sent).max(*now);
            let mut pending = Pending { messages: 0, bytes: 0, arrivals: 1, last_arrival: *now };
            loop {
                while pending.messages < window && start + gap * sent <= *now {
                    (sent, pending.messages) = (sent + 1, pending.messages + 1);
                    pending.last_arrival = *now;
                }
                let Some(deadline) = pacing.deadline(pending) else { break };
                assert!(deadline <= pending.last_arrival + LINGER);
                let next = start + gap * sent;
                if pending.messages == window || next >= deadline {
                    *now = deadline;
                    break;
                }
                *now = next;
            }
            pacing.committed(pending, *now..*now + SYNC);
            (*now, commits) = (*now + SYNC, commits + 1);
        }
        (sent, commits)
    }

    #[test]
    fn a_paced_sender_shares_syncs() {
        let mut pacing = Pacing::new(LINGER);
        let (_, commits) = play(&mut pacing, &mut Instant::now(), Duration::from_millis(1), 1000);
        assert!((45..=52).contains(&commits), "{commits}");
    }

    #[test]
    fn a_stalled_sender_is_not_kept_waiting() {
        for window in [1, 20, 300] {
            let mut pacing = Pacing::new(LINGER);
            let (_, commits) = play(&mut pacing, &mut Instant::now(), Duration::ZERO, window);
            assert!(commits > 4800, "{commits} commits with a window of {window}");
        }
    }

    #[test]
    fn a_wrongly_inferred_window_is_forgotten() {
        let (mut pacing, mut now) = (Pacing::new(LINGER), Instant::now());
        play(&mut pacing, &mut now, Duration::ZERO, 1);
        play(&mut pacing, &mut now, Duration::from_millis(1), 1000);
        let (_, commits) = play(&mut pacing, &mut now, Duration::from_millis(1), 1000);
        assert!(commits <= 52, "{commits}");
    }

    #[test]
    fn only_a_trickle_from_a_sender_that_will_not_stall_is_left_to_gather() {
        let (mut pacing, mut now) = (Pacing::new(LINGER), Instant::now());
        pacing
            .committed(Pending { messages: 1, bytes: 0, arrivals: 1, last_arrival: now }, now..now);
        let ten =
            |arrivals, last_arrival| Pending { messages: 10, bytes: 0, arrivals, last_arrival };
        assert_eq!((pacing.rest(ten(1, now)), pacing.rest(ten(10, now))), (None, Some(REST)));

        pacing.committed(Pending { messages: 20, ..ten(10, now) }, now + LINGER..now + LINGER);
        now += LINGER;
        assert_eq!(pacing.rest(ten(10, now)), None);
    }

    #[test]
    fn nothing_waits_after_an_idle_spell_or_without_linger() {
        let now = Instant::now();
        let pending = |last_arrival| Pending { messages: 1, bytes: 100, arrivals: 1, last_arrival };
        for (linger, idle) in [(LINGER, LINGER), (Duration::ZERO, Duration::ZERO)] {
            let mut pacing = Pacing::new(linger);
            assert_eq!(pacing.deadline(pending(now)), None);
            pacing.committed(pending(now), now..now);
            assert_eq!(pacing.deadline(pending(now + idle)), None);
        }
    }
}
