//! When rounds of polls are due. They keep to their grid, and one that has passed is never made up.

use std::time::{Duration, Instant};

pub struct Schedule {
    every: Duration,
    /// The grid starts with the first round.
    next: Option<Instant>,
}

impl Schedule {
    /// `every` is above zero.
    pub fn new(every: Duration) -> Self {
        Self { every, next: None }
    }

    pub fn due(&self, now: Instant) -> Instant {
        self.next.unwrap_or(now)
    }

    /// Begins the latest round that is due, and says how many before it are left out.
    pub fn begin_round(&mut self, now: Instant) -> u32 {
        let skipped = self.miss(&mut self.due(now), now);
        self.next = Some(self.due(now) + self.every);
        skipped
    }

    /// When a wait that began at `since` first costs a round.
    pub fn first_miss(&self, since: Instant) -> Instant {
        self.due(since).max(since) + self.every
    }

    /// Gives up the rounds that a wait has cost, says how many, and moves `since` past them.
    pub fn miss(&mut self, since: &mut Instant, now: Instant) -> u32 {
        let due = self.due(*since);
        let from = due.max(*since);
        let rounds = now.saturating_duration_since(from).as_nanos() / self.every.as_nanos();
        let rounds = u32::try_from(rounds).unwrap_or(u32::MAX);
        self.next = Some(due + self.every * rounds);
        *since = from + self.every * rounds;
        rounds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_is_made_or_missed_or_skipped_and_a_wait_is_blamed_only_for_its_own() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut schedule = Schedule::new(Duration::from_secs(1));
        assert_eq!(schedule.begin_round(start), 0);
        assert_eq!(schedule.miss(&mut at(50), at(1900)), 0);
        assert_eq!((schedule.begin_round(at(1900)), schedule.due(start)), (0, at(2000)));

        // The bus takes until 4.99 s, and a short wait then crosses the next tick.
        assert_eq!(schedule.miss(&mut at(4990), at(5010)), 0);
        assert_eq!(schedule.begin_round(at(5010)), 3);

        let mut since = at(5100);
        assert_eq!(schedule.first_miss(since), at(7000));
        assert_eq!(schedule.miss(&mut since, at(7000)), 1);
        assert_eq!(schedule.miss(&mut since, at(60_500)), 53);
        assert_eq!((schedule.begin_round(at(60_500)), schedule.due(start)), (0, at(61_000)));
    }
}
