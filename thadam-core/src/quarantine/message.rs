//! A message in quarantine with its entries, and how a file holds a run of them.
//!
//! A file's content is one line of JSON, a [`Head`] for each message, and then their bodies end to
//! end. Each body is a frame body that holds one message, with its attributes.

use serde::{Deserialize, Serialize};
use thadam_data::body::{BodyReader, BodyWriter, is_sound};
use thadam_data::event::EventId;
use thadam_data::message::Captured;

/// A message is kept once, however many of its events failed.
#[derive(Clone, Debug)]
pub struct RejectedMessage {
    sequence: u64,
    body: Vec<u8>,
    pub entries: Vec<StoredEntry>,
}

/// One failed event, as a file holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredEntry {
    /// `None` if no dataset could look at the message.
    pub dataset: Option<String>,
    pub element: Option<u32>,
    /// The [layout](thadam_data::dataset::Dataset::layout) in which `element` has its number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<u32>,
    pub reason: String,
    /// Whether it is marked to be sent again.
    pub retry: bool,
    /// More than one if it stands for an array with very many failed elements.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub events: u64,
    /// The retry requests that wait to hear what becomes of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<u64>,
}

fn one() -> u64 {
    1
}

fn is_one(events: &u64) -> bool {
    *events == 1
}

#[derive(Serialize, Deserialize)]
struct Head<Entries> {
    sequence: u64,
    bytes: usize,
    #[serde(rename = "faults")]
    entries: Entries,
}

impl StoredEntry {
    pub fn new(dataset: Option<String>, element: Option<u32>, reason: String) -> Self {
        Self {
            dataset,
            element,
            layout: None,
            reason,
            retry: false,
            events: 1,
            requests: Vec::new(),
        }
    }

    /// Identifies the event among those of all messages.
    pub fn event(&self, message_id: u128) -> EventId {
        EventId::of(message_id, self.dataset.as_deref().unwrap_or_default(), self.element)
    }

    /// Differs from sink to sink, and from its neighbours' in the first digits.
    pub fn id(&self, sink: &str, message_id: u128) -> EventId {
        let seed = xxhash_rust::xxh3::xxh3_64(sink.as_bytes());
        let event = self.event(message_id).0.to_le_bytes();
        EventId(xxhash_rust::xxh3::xxh3_128_with_seed(&event, seed))
    }

    /// Whether two entries of one message share an event. With no dataset an entry stands for the
    /// whole message, and with no element for all that its dataset makes of it.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.dataset, &other.dataset) else { return true };
        ours == theirs && self.element.zip(other.element).is_none_or(|(a, b)| a == b)
    }
}

impl RejectedMessage {
    pub fn new(captured: &Captured<'_>, entries: Vec<StoredEntry>) -> Self {
        let mut body = BodyWriter::default();
        body.copy(captured);
        Self { sequence: captured.sequence, body: body.bytes().to_vec(), entries }
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub fn captured(&self) -> Captured<'_> {
        BodyReader::new(&self.body, self.sequence).next().unwrap_or_default()
    }

    /// How many events its entries stand for.
    pub fn events(&self) -> u64 {
        self.entries.iter().map(|entry| entry.events).fold(0, u64::saturating_add)
    }

    /// About its size in a file, before compression.
    pub fn weight(&self) -> u64 {
        let entries: usize = self.entries.iter().map(|entry| 64 + entry.reason.len()).sum();
        (self.body.len() + entries) as u64
    }
}

pub fn encode(messages: &[&RejectedMessage]) -> Vec<u8> {
    let heads: Vec<_> = messages
        .iter()
        .map(|message| Head {
            sequence: message.sequence,
            bytes: message.body.len(),
            entries: &message.entries,
        })
        .collect();
    let mut bytes = serde_json::to_vec(&heads).expect("numbers and strings always serialize");
    bytes.push(b'\n');
    messages.iter().for_each(|message| bytes.extend_from_slice(&message.body));
    bytes
}

/// `None` unless [`encode`] made the bytes.
pub fn decode(bytes: &[u8]) -> Option<Vec<RejectedMessage>> {
    let (line, mut bodies) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
    let heads: Vec<Head<Vec<StoredEntry>>> = serde_json::from_slice(line).ok()?;
    let message = |Head { sequence, bytes, entries }| {
        let body = bodies.split_off(..bytes)?;
        is_sound(body, sequence..sequence.checked_add(1)?).then(|| RejectedMessage {
            sequence,
            body: body.to_vec(),
            entries,
        })
    };
    heads.into_iter().map(message).collect()
}
