//! How an event is named: for good, and within its batch.

use std::fmt;

/// The same on every retry, restart, replay and sink. Displays as 32 lowercase hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventId(pub u128);

impl EventId {
    /// The default id of the event that `dataset` makes of a message, or of one of its elements.
    pub fn of(message_id: u128, dataset: &str, element: Option<u32>) -> Self {
        let seed = element.map_or(0, |element| u64::from(element) + 1);
        Self(message_id ^ xxhash_rust::xxh3::xxh3_128_with_seed(dataset.as_bytes(), seed))
    }

    /// As it displays, with no allocation.
    pub fn hex(self) -> const_hex::Buffer<16> {
        let mut buffer = const_hex::Buffer::new();
        buffer.format(&self.0.to_be_bytes());
        buffer
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.hex().as_str())
    }
}

/// Names an event within its batch. Keys rise through a batch, and are the same on every attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventKey {
    /// The message's place in the batch.
    #[doc(hidden)]
    pub message: u32,
    #[doc(hidden)]
    pub part: Part,
    /// Its place among all that the batch's messages gave.
    #[doc(hidden)]
    pub number: u32,
}

impl EventKey {
    /// Stands for all that its dataset made of its message.
    #[doc(hidden)]
    pub fn whole(self) -> Self {
        Self { part: Part { element: None, ..self.part }, number: 0, ..self }
    }
}

/// Which of a message's events is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub struct Part {
    /// An index into the sink's datasets; `None` for a message that no dataset could look at.
    pub dataset: Option<u32>,
    /// The element of an exploded array; `None` for the whole message.
    ///
    /// In a payload of several records, it is the byte at which the record starts, and the record's
    /// own elements count on from there. So no mending of `explode` renumbers other records.
    pub element: Option<u32>,
}

/// The [`Part::element`] of an event whose record starts at `record`, and whose index is `index`.
#[inline]
pub(crate) fn element_number(record: Option<u32>, index: Option<u32>) -> Option<u32> {
    match (record, index) {
        (Some(start), Some(index)) => Some(start.saturating_add(index).saturating_add(1)),
        _ => record.or(index),
    }
}
