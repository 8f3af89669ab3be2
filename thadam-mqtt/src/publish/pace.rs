//! How fast to send to a broker that throttles. No socket, and no clock.
//!
//! There is no limit until the broker throttles. The limit is then a little under what the broker
//! took in its last second, and rises as messages are accepted, so that a quota that was misjudged
//! or has been lifted is found again.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// The share of the broker's measured rate at which a limit starts.
const MARGIN: f64 = 0.9;

/// In messages a second. One throttled message says little, so the first limit is mild.
const LOWEST_FIRST_RATE: f64 = 10.0;
const LOWEST_RATE: f64 = 1.0;

/// A limit that has doubled this often is lifted.
const MOST_DOUBLINGS: f64 = 20.0;

/// A sender that wakes late may catch up this much.
const CATCH_UP: Duration = Duration::from_millis(50);

/// Acceptances are counted in periods of this length.
const PERIOD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Pace {
    limit: Option<Limit>,
    before_slowing: Option<Limit>,
    /// When the next message may go, under a limit.
    due: Option<Instant>,
    /// The start and the count of each period, in the second up to the latest acceptance.
    accepted: VecDeque<(Instant, usize)>,
}

#[derive(Clone, Copy)]
struct Limit {
    first_rate: f64,
    /// The seconds of sending at the limit that the broker has accepted since.
    age: f64,
    /// The broker throttled under an earlier limit too, so it has a quota.
    is_confirmed: bool,
}

impl Limit {
    /// Near a quota it lingers, since passing one costs a pause: it takes 2.3 s to use up the margin.
    fn doublings(self) -> f64 {
        if self.is_confirmed { (self.age / 6.0).powi(2) } else { self.age * 2.0 }
    }

    fn rate(self) -> f64 {
        self.first_rate * self.doublings().exp2()
    }
}

impl Pace {
    /// How many messages may go at `now`.
    pub fn allowance(&self, now: Instant) -> usize {
        let Some(limit) = self.limit else { return usize::MAX };
        let Some(late) = now.checked_duration_since(self.due.unwrap_or(now)) else { return 0 };
        (late.min(CATCH_UP).as_secs_f64() * limit.rate()) as usize + 1
    }

    /// When the allowance is next above 0. `None` if it always is.
    pub fn due(&self) -> Option<Instant> {
        self.limit.and(self.due)
    }

    pub fn sent(&mut self, messages: usize, now: Instant) {
        let Some(limit) = self.limit else { return };
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        let from = self.due.map_or(now, |due| due.max(earliest));
        self.due = Some(from + Duration::from_secs_f64(messages as f64 / limit.rate()));
    }

    pub fn accepted(&mut self, messages: usize, now: Instant) {
        if messages == 0 {
            return;
        }
        match self.accepted.back_mut() {
            Some((start, count)) if now < *start + PERIOD => *count += messages,
            _ => self.accepted.push_back((now, messages)),
        }
        let second = Duration::from_secs(1);
        while self.accepted.pop_front_if(|(start, _)| *start + second <= now).is_some() {}
        if let Some(limit) = &mut self.limit {
            limit.age += messages as f64 / limit.rate();
        }
        self.limit.take_if(|limit| limit.doublings() > MOST_DOUBLINGS);
    }

    /// The broker has throttled. Call it once for all the messages that were in flight together.
    pub fn slow_down(&mut self) {
        let taken = self.accepted.iter().map(|(_, count)| *count).sum::<usize>() as f64;
        let first_rate = match self.limit {
            None => (MARGIN * taken).max(LOWEST_FIRST_RATE),
            // The last second may have been mostly a pause, so the limit falls by half at most.
            Some(limit) => {
                (MARGIN * taken.min(limit.rate())).max(limit.first_rate / 2.0).max(LOWEST_RATE)
            }
        };
        let is_confirmed = self.limit.is_some();
        self.before_slowing = self.limit.replace(Limit { first_rate, age: 0.0, is_confirmed });
        self.due = None;
    }

    /// Takes back the last [`slow_down`](Self::slow_down): its cause was one event, not the rate.
    pub fn undo_slow_down(&mut self) {
        self.limit = self.before_slowing;
    }
}
