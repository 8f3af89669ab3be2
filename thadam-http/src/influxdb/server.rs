//! Which server it is, and what that cannot store.
//!
//! VictoriaMetrics answers 204 to what it drops or alters, so its limits are checked here.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use super::time::MILLISECOND;
use crate::client::Answer;

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// How far ahead of its clock VictoriaMetrics takes a point.
const MOST_AHEAD: SignedDuration = SignedDuration::from_hours(48);

/// For the time that a request is under way, and a clock that was read to the second.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);

/// A kind of server that reads line protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "InfluxDbServer")]
pub enum Server {
    /// InfluxDB 1, 2 or 3.
    InfluxDb,
    /// VictoriaMetrics, which stores only numbers.
    VictoriaMetrics,
}

impl Server {
    /// VictoriaMetrics gives a version of InfluxDB as its own, but with its host and no build.
    pub fn that_gave(answer: &Answer) -> Self {
        match (answer.header("x-server-hostname"), answer.header("x-influxdb-build")) {
            (Some(_), None) => Self::VictoriaMetrics,
            _ => Self::InfluxDb,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::InfluxDb => "InfluxDB",
            Self::VictoriaMetrics => "VictoriaMetrics",
        }
    }

    /// The least difference between two times that it keeps, in nanoseconds.
    pub fn resolution(self) -> u64 {
        match self {
            Self::InfluxDb => 1,
            Self::VictoriaMetrics => MILLISECOND,
        }
    }
}

/// The settings of a VictoriaMetrics, beyond which it drops a point or cuts it short.
pub struct Limits {
    pub labels: usize,
    pub label_bytes: usize,
    /// Unknown unless the server that is written to also stores the data.
    pub retention: Option<SignedDuration>,
    /// Its clock, and when that was read.
    clock: (Timestamp, Instant),
    /// The times that it takes now, in nanoseconds.
    times: (i128, i128),
}

impl Limits {
    /// Reads the flags among its `metrics`. One that is not there gets the lowest default of any
    /// version.
    pub fn new(metrics: &str, clock: Timestamp) -> Self {
        let flags: HashMap<&str, &str> = metrics.lines().filter_map(flag).collect();
        let number = |name| flags.get(name)?.parse().ok().filter(|&number| number > 0);
        let mut limits = Self {
            labels: number("maxLabelsPerTimeseries").unwrap_or(30),
            label_bytes: number("maxLabelValueLen").unwrap_or(4096),
            retention: flags.get("retentionPeriod").copied().and_then(retention),
            clock: (clock, Instant::now()),
            times: (0, 0),
        };
        limits.look_at_clock();
        limits
    }

    pub fn look_at_clock(&mut self) {
        let now = self.clock.0.as_nanosecond() + self.clock.1.elapsed().as_nanos() as i128;
        let oldest = self.retention.map_or(0, |kept| now - kept.as_nanos() + MARGIN.as_nanos());
        // It takes a time of 0 for now.
        self.times = (oldest.max(MILLISECOND.into()), now + (MOST_AHEAD - MARGIN).as_nanos());
    }

    #[inline]
    pub fn check_time(&self, nanoseconds: i128) -> Result<(), &'static str> {
        if nanoseconds < self.times.0 {
            return Err("is before the retention period of VictoriaMetrics, which would drop it; \
                        check the clock that it is from, or raise `-retentionPeriod`");
        }
        if nanoseconds > self.times.1 {
            return Err("is over two days ahead of the clock of VictoriaMetrics, which would \
                        drop it; check the clock that it is from");
        }
        Ok(())
    }
}

/// Reads `flag{name="NAME", value="VALUE", ...} 1`.
fn flag(line: &str) -> Option<(&str, &str)> {
    let mut quoted = line.strip_prefix("flag{name=")?.split('"').skip(1).step_by(2);
    quoted.next().zip(quoted.next())
}

/// A bare number counts months of 31 days.
fn retention(text: &str) -> Option<SignedDuration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "h" => DAY / 24,
        "d" => DAY,
        "w" => DAY * 7,
        "" | "M" => DAY * 31,
        "y" => DAY * 365,
        _ => return None,
    };
    SignedDuration::try_from_secs_f64(unit.as_secs_f64() * number.parse::<f64>().ok()?).ok()
}
