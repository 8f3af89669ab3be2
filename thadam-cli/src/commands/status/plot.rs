//! The recent past of rate and backlog.

use std::collections::VecDeque;

use console::style;
use thadam_core::runtime::status::Status;

use crate::figures::{compact, rate, sparkline};
use crate::pipeline::{senders, total};

const SAMPLES: usize = 50;

#[derive(Default)]
pub struct Plot {
    /// Captured and delivered a second, and waiting, summed over the plugins.
    samples: VecDeque<[f64; 3]>,
}

impl Plot {
    /// Adds a sample, and returns the plot.
    pub fn draw(&mut self, status: &Status) -> String {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back([
            status.sources.iter().map(|source| source.plugin.rate).sum(),
            senders(status).map(|sink| sink.plugin.rate).sum(),
            total(status, |sink| sink.waiting) as f64,
        ]);
        let row = |name: &str, series: usize, show: fn(f64) -> String| {
            let values = self.samples.iter().map(move |sample| sample[series]);
            let peak = show(values.clone().fold(0.0, f64::max));
            let bars = style(format!("{:SAMPLES$}", sparkline(values))).cyan();
            format!("{name:12}{bars}  peak {peak}")
        };
        let waiting = row("Waiting", 2, |count| compact(count as u64));
        [row("Captured", 0, rate), row("Delivered", 1, rate), waiting].join("\n")
    }
}
