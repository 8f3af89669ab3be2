//! A message, as a source hands it over and as the WAL holds it.

use std::time::SystemTime;

use crate::attribute::Attributes;

/// A source puts this before the topic of a message that it did not ask for. Only a filter that
/// names it matches such a message, so that no dataset takes one by accident.
pub const UNREQUESTED: &str = "$thadam/unrequested/";

/// A listener's events about its own clients have topics under this.
pub const CLIENT_EVENTS: &str = "$thadam/events/";

/// Whether only a dataset whose filter names `topic` takes it.
#[inline]
pub fn is_set_apart(topic: &str) -> bool {
    topic.starts_with('$') && (topic.starts_with(UNREQUESTED) || topic.starts_with(CLIENT_EVENTS))
}

/// What the topics start with that Thadam gives messages itself. No client may publish under it.
pub const OWN_TOPICS: &str = "$thadam/";

const SOURCE_START: &str = "derived:";

/// The source under which a derived dataset's events are stored. No configured source has a colon.
pub fn source_of(dataset: &str) -> String {
    format!("{SOURCE_START}{dataset}")
}

/// The derived dataset whose events are stored under `source`, if there is one.
pub fn dataset_of(source: &str) -> Option<&str> {
    source.strip_prefix(SOURCE_START)
}

/// The start of 2020, in nanoseconds since 1970. A box whose clock reads less has not had it set.
pub const CLOCK_SET_NS: i64 = 1_577_836_800_000_000_000;

/// What a source hands over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// Empty for a source whose messages have none.
    pub topic: &'a str,
    /// The bytes as they came.
    pub payload: &'a [u8],
    /// What else came with it, such as MQTT's retain flag.
    pub attributes: Attributes<'a>,
    /// Caps the quality of its events at `uncertain`.
    pub uncertain: bool,
    /// Why the source already knows that it cannot be delivered. It goes to quarantine.
    pub fault: Option<&'a str>,
}

impl<'a> Message<'a> {
    /// A message with no attributes, and nothing wrong with it.
    pub fn new(topic: &'a str, payload: &'a [u8]) -> Self {
        Self { topic, payload, ..Self::default() }
    }

    /// Sets [`attributes`](Self::attributes).
    pub fn with_attributes(self, attributes: Attributes<'a>) -> Self {
        Self { attributes, ..self }
    }

    /// Sets [`fault`](Self::fault).
    pub fn with_fault(self, fault: &'a str) -> Self {
        Self { fault: Some(fault), ..self }
    }

    /// Sets [`uncertain`](Self::uncertain).
    pub fn as_uncertain(self) -> Self {
        Self { uncertain: true, ..self }
    }
}

/// A message as the WAL holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Captured<'a> {
    /// Random, so that no two messages share it, whichever box or run captured them.
    pub id: u128,
    /// Its place in the WAL.
    pub sequence: u64,
    /// The id of the source that captured it.
    pub source: &'a str,
    /// The box's clock at capture, in nanoseconds since 1970.
    pub time_ns: i64,
    /// What the source handed over.
    pub message: Message<'a>,
}

/// Nanoseconds since 1970, or 0 for a clock that is set before it.
pub fn nanoseconds(time: SystemTime) -> i64 {
    let elapsed = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_nanos()).unwrap_or(i64::MAX)
}
