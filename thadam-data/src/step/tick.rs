//! The messages by which a step learns that time has passed.

use std::time::Duration;

use crate::event::Event;

/// The source of all ticks. A tick's topic is the id of the dataset that it is for.
pub const TICKS: &str = "stage:ticks";

/// What a step is told between its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tick {
    /// The source has been running for this much longer.
    Passed(Duration),
    /// The input has ended.
    Ended,
}

impl Tick {
    /// The payload of its message: milliseconds, or `end`.
    pub fn payload(self) -> String {
        match self {
            Self::Passed(time) => time.as_millis().to_string(),
            Self::Ended => "end".to_owned(),
        }
    }

    /// The tick that an event of a stage's batch is, if it is one.
    #[inline]
    pub fn of(event: &Event<'_>) -> Option<Self> {
        let payload = (event.captured.source == TICKS).then_some(event.captured.message.payload)?;
        let milliseconds = str::from_utf8(payload).ok().and_then(|text| text.parse().ok());
        Some(milliseconds.map_or(Self::Ended, |it| Self::Passed(Duration::from_millis(it))))
    }
}
