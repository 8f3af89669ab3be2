//! How long until the WAL is full.

use std::collections::VecDeque;

use tokio::time::Instant;

const SAMPLES: usize = 15;

#[derive(Default)]
pub struct Forecast {
    samples: VecDeque<Sample>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub at: Instant,
    pub wal_bytes: u64,
    /// The longest backlog among the sinks that are behind.
    pub waiting: u64,
}

impl Forecast {
    pub fn record(&mut self, sample: Sample) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
    }

    /// `None` unless the backlog has grown since one of the last two samples.
    pub fn seconds_left(&self, now: Sample, room: u64) -> Option<u64> {
        let before_last = self.samples.get(self.samples.len().saturating_sub(2))?;
        if now.waiting <= before_last.waiting {
            return None;
        }
        // The WAL also shrinks, as delivered segments make room, so only its rises are summed.
        let sizes = self.samples.iter().chain([&now]).map(|sample| sample.wal_bytes);
        let rises = sizes.clone().zip(sizes.skip(1)).map(|(from, to)| to.saturating_sub(from));
        let written: u64 = rises.sum();
        let seconds = (now.at - self.samples.front()?.at).as_secs_f64();
        (written > 0).then(|| (room as f64 * seconds / written as f64) as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn divides_the_room_by_the_rate_only_while_the_backlog_grows() {
        let start = Instant::now();
        let sample = |second, waiting| Sample {
            at: start + Duration::from_secs(second),
            wal_bytes: 1000 * second,
            waiting,
        };
        let mut forecast = Forecast::default();
        (0..30).for_each(|second| forecast.record(sample(second, second)));
        assert_eq!(forecast.seconds_left(sample(30, 30), 20_000), Some(20));
        assert_eq!(forecast.seconds_left(sample(30, 30), 70_000), Some(70));
        assert_eq!(forecast.seconds_left(sample(30, 10), 20_000), None);
    }
}
