//! Whether the broker's queue for the source may have overflowed. There is no I/O here, and no clock.
//!
//! A broker drops what its queue has no room for, and does not say so. The only sign is a backlog as
//! long as the queue. Nothing marks the end of a backlog either, and the broker's clock need not agree
//! with ours. So it is taken to be over when the broker falls silent, or when events have come for a
//! while at the pace at which they happened.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

/// How long silence, or the pace of live events, must last.
const PROOF_TIME: Duration = Duration::from_secs(1);

/// How much the delay of live events may vary.
const JITTER: SignedDuration = SignedDuration::from_millis(500);

/// The messages that have come since the source fell behind.
pub struct Backlog {
    received: u64,
    /// How long the broker may take to answer an acknowledgement with more.
    round_trip: Duration,
    silent_since: Instant,
    live_since: Option<Mark>,
}

/// A point in the stream, from which all that came after may have been live.
#[derive(Clone, Copy)]
struct Mark {
    received: u64,
    at: Instant,
    event_time: Timestamp,
}

impl Backlog {
    /// `received` is what had come of an earlier backlog that was not over.
    pub fn new(received: u64, now: Instant, round_trip: Duration) -> Self {
        Self { received, round_trip, silent_since: now, live_since: None }
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    /// Notes `count` more messages as they are acknowledged, with the time of the last event in them.
    pub fn add(&mut self, count: u64, event_time: Option<Timestamp>, now: Instant) {
        self.received += count;
        self.silent_since = now;
        let Some(event_time) = event_time else { return };
        if !self.live_since.is_some_and(|mark| mark.keeps_pace(event_time, now)) {
            self.live_since = Some(Mark { received: self.received, at: now, event_time });
        }
    }

    /// When it is over, unless more comes.
    pub fn deadline(&self) -> Instant {
        self.silent_since + PROOF_TIME + self.round_trip
    }

    /// How many messages it had at most, once it is over.
    pub fn length(&self, now: Instant) -> Option<u64> {
        match self.live_since {
            Some(mark) if self.silent_since - mark.at >= PROOF_TIME => Some(mark.received),
            _ => (now >= self.deadline()).then_some(self.received),
        }
    }
}

impl Mark {
    fn keeps_pace(self, event_time: Timestamp, now: Instant) -> bool {
        let by_us = SignedDuration::try_from(now - self.at).unwrap_or(SignedDuration::MAX);
        let by_the_broker = event_time.duration_since(self.event_time);
        by_us.saturating_sub(by_the_broker).abs() <= JITTER
    }
}
