//! What a scenario measured.

use std::fmt;
use std::time::Duration;

pub const RATE: &str = "events/s";

#[derive(Clone, Default)]
pub struct Figures(Vec<(&'static str, f64)>);

impl Figures {
    /// The three figures that every flow of events has.
    pub fn of_flow(events: u64, elapsed: Duration, cpu: Duration, peak_mib: f64) -> Self {
        Self::default()
            .with(RATE, events as f64 / elapsed.as_secs_f64())
            .with_cpu(events, cpu)
            .with("MiB peak", peak_mib)
    }

    pub fn with_cpu(self, events: u64, cpu: Duration) -> Self {
        self.with("µs CPU/event", cpu.as_secs_f64() * 1e6 / events as f64)
    }

    pub fn with(mut self, unit: &'static str, value: f64) -> Self {
        self.0.push((unit, value));
        self
    }

    /// Adds the rate of a bare client that `took` so long for the same events, and our share of it.
    pub fn beside_bare(self, events: usize, took: Duration) -> Self {
        let bare = events as f64 / took.as_secs_f64();
        let share = self.get(RATE).unwrap_or_default() / bare;
        self.with("bare events/s", bare).with("% of bare", 100.0 * share)
    }

    pub fn with_ms(self, unit: &'static str, time: Duration) -> Self {
        self.with(unit, time.as_secs_f64() * 1000.0)
    }

    /// Adds the median and the 99th percentile, if there are any times.
    pub fn with_percentiles(self, [p50, p99]: [&'static str; 2], times: &mut [Duration]) -> Self {
        if times.is_empty() {
            return self;
        }
        times.sort();
        self.with_ms(p50, times[times.len() / 2]).with_ms(p99, times[times.len() * 99 / 100])
    }

    pub fn get(&self, wanted: &str) -> Option<f64> {
        self.0.iter().find(|(unit, _)| *unit == wanted).map(|(_, value)| *value)
    }

    /// Each figure's own median.
    pub fn median(runs: &[Self]) -> Self {
        let median = |&(unit, _): &(&'static str, f64)| {
            let mut values: Vec<f64> = runs.iter().filter_map(|run| run.get(unit)).collect();
            values.sort_by(f64::total_cmp);
            (unit, values[values.len() / 2])
        };
        Self(runs.iter().take(1).flat_map(|first| &first.0).map(median).collect())
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figure = |&(unit, value): &(&str, f64)| {
            let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
            format!("{value:.decimals$} {unit}")
        };
        f.write_str(&self.0.iter().map(figure).collect::<Vec<_>>().join(", "))
    }
}
