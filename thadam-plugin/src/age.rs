//! How old a message is, whatever the wall clock has done since its capture. No clock of its own.

use std::time::Duration;

use thadam_data::message::{CLOCK_SET_NS, Captured};

/// The clocks drift apart slowly. A difference of more than this between two looks is a step.
const STEP_NS: i64 = 1_000_000_000;
const MOST_STEPS: usize = 64;

/// The forward steps of the wall clock that were seen while running.
#[derive(Clone, Default)]
pub struct ClockSteps {
    /// The wall clock less the time since the start, at the last look.
    offset_ns: Option<i64>,
    /// Each with the number after the last message that was captured before it was seen.
    steps: Vec<(u64, i64)>,
}

impl ClockSteps {
    /// How long ago a message was captured, less the steps since. `None` if the clock had not been
    /// set then, or has been set back.
    #[inline]
    pub fn age(&self, captured: &Captured<'_>, wall_ns: i64) -> Option<Duration> {
        let later = self.steps.iter().filter(|(end, _)| captured.sequence < *end);
        let time = later.fold(captured.time_ns, |time, (_, step)| time.saturating_add(*step));
        let age = u64::try_from(wall_ns.saturating_sub(time)).ok();
        age.filter(|_| captured.time_ns >= CLOCK_SET_NS).map(Duration::from_nanos)
    }

    /// Looks at both clocks, while the log ends at `end`.
    #[doc(hidden)]
    pub fn observe(&mut self, wall_ns: i64, since_start: Duration, end: u64) {
        let offset = wall_ns.saturating_sub(since_start.as_nanos() as i64);
        let step = offset.saturating_sub(self.offset_ns.replace(offset).unwrap_or(offset));
        if step > STEP_NS {
            self.steps.push((end, step));
        }
        if self.steps.len() > MOST_STEPS {
            // Joining the two oldest makes some messages seem younger, and none older.
            let (_, first) = self.steps.remove(0);
            self.steps[0].1 = self.steps[0].1.saturating_add(first);
        }
    }
}

/// Tells which messages are too old at one moment.
pub struct Expiry {
    max_age: Duration,
    wall_ns: i64,
    steps: ClockSteps,
}

impl Expiry {
    pub fn new(max_age: Duration, wall_ns: i64, steps: ClockSteps) -> Self {
        Self { max_age, wall_ns, steps }
    }

    #[inline]
    pub fn has_passed(&self, captured: &Captured<'_>) -> bool {
        self.steps.age(captured, self.wall_ns).is_some_and(|age| age > self.max_age)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(hours: i64) -> i64 {
        CLOCK_SET_NS + hours * HOUR.as_nanos() as i64
    }

    #[test]
    fn neither_a_step_nor_an_unset_clock_adds_age() {
        let mut steps = ClockSteps::default();
        steps.observe(at(0), Duration::ZERO, 0);
        steps.observe(at(101), HOUR, 10);
        let has_expired = |now, sequence, time_ns| {
            let captured = Captured { sequence, time_ns, ..Captured::default() };
            Expiry::new(HOUR * 2, at(now), steps.clone()).has_passed(&captured)
        };
        assert!(!has_expired(101, 9, at(0)) && has_expired(103, 9, at(0)));
        assert!(!has_expired(102, 10, at(101)) && has_expired(104, 10, at(101)));
        assert!(!has_expired(1000, 0, at(-1)));
    }
}
