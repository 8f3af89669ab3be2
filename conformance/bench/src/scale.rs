//! How many readings a scenario sends, and in what sizes.

use crate::fields::USUAL_BYTES;

/// The sizes of message at which a format or a sink is timed, with the end of the scenario's name.
pub const SIZES: [(&str, usize); 3] = [("", USUAL_BYTES), ("-2KB", 2000), ("-200KB", 200_000)];

#[derive(Clone, Copy, clap::Args)]
pub struct Scale {
    /// Send this many times as much: more readings, more keys, or for longer
    #[arg(long = "scale", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub times: u32,
    /// Send about this many readings at most, to see that a scenario works
    #[arg(long, value_parser = clap::value_parser!(u64).range(100..))]
    count: Option<u64>,
}

impl Scale {
    /// How many to send in place of the `usual` number.
    pub fn of(self, usual: u64) -> u64 {
        self.at_most(usual.saturating_mul(self.times.into()))
    }

    pub fn at_most(self, count: u64) -> u64 {
        count.min(self.count.unwrap_or(u64::MAX))
    }

    /// How many messages of this size hold as much as the `usual` number of readings.
    pub fn of_size(self, usual: u64, bytes: usize) -> usize {
        (self.of(usual) as usize * USUAL_BYTES).div_ceil(bytes)
    }
}
