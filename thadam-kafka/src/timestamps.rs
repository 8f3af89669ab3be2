//! The time that records are stamped with.
//!
//! Kafka deletes records by their timestamps, and refuses those too far from its own clock. So while
//! this box's clock is known to be wrong, records have none, and Kafka goes by when they arrived.

use std::time::{Duration, Instant, SystemTime};

use thadam_plugin::Monitor;

/// The protocol's value for a record without a timestamp.
const NO_TIMESTAMP: i64 = -1;

/// A clock that reads earlier than 2020 was never set.
const EARLIEST_MS: i64 = thadam_plugin::message::CLOCK_SET_NS / 1_000_000;

/// Each try with a clock that is still wrong costs a reconnection.
const RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Timestamps {
    refused_at: Option<Instant>,
    are_left_out: bool,
    monitor: Monitor,
}

impl Timestamps {
    pub fn new(monitor: Monitor) -> Self {
        Self { refused_at: None, are_left_out: false, monitor }
    }

    /// For the records that are sent now.
    pub fn now(&mut self) -> i64 {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let is_wrong =
            now_ms < EARLIEST_MS || self.refused_at.is_some_and(|at| at.elapsed() < RETRY_AFTER);
        if is_wrong != self.are_left_out {
            self.are_left_out = is_wrong;
            if is_wrong {
                tracing::warn!("this box's clock is wrong, so records have no timestamp; set it");
            }
            let state = if is_wrong { "left out: set this box's clock" } else { "sent" };
            self.monitor.detail("timestamps", state);
        }
        if is_wrong { NO_TIMESTAMP } else { now_ms }
    }

    /// Kafka refused the last one. Returns whether leaving it out is something new to try.
    pub fn note_refusal(&mut self) -> bool {
        self.refused_at = Some(Instant::now());
        !self.are_left_out
    }
}
