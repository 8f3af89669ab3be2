//! A message in quarantine, and how a file holds a run of them.
//!
//! A file's content is one line of JSON, a [`Head`] for each record, and then the records' bodies
//! end to end. Each body is a frame body that holds one message.

use serde::{Deserialize, Serialize};

use thadam_data::body::{BodyReader, BodyWriter};
use thadam_data::event::EventId;
use thadam_data::message::Captured;

/// A message is kept once, however many of its events failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub sequence: u64,
    pub body: Vec<u8>,
    pub faults: Vec<Fault>,
}

/// One failed event: an entry, as users see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// `None` if no dataset could look at the message.
    pub dataset: Option<String>,
    pub element: Option<u32>,
    pub reason: String,
    pub retry: bool,
}

#[derive(Serialize, Deserialize)]
struct Head<Faults> {
    sequence: u64,
    bytes: usize,
    faults: Faults,
}

impl Fault {
    /// Identifies the event among those of all messages.
    pub fn event(&self, message_id: u128) -> EventId {
        EventId::of(message_id, self.dataset.as_deref().unwrap_or_default(), self.element)
    }

    /// Differs from sink to sink, and from its neighbours' in the first digits.
    pub fn entry_id(&self, sink: &str, message_id: u128) -> EventId {
        let seed = xxhash_rust::xxh3::xxh3_64(sink.as_bytes());
        let event = self.event(message_id).0.to_le_bytes();
        EventId(xxhash_rust::xxh3::xxh3_128_with_seed(&event, seed))
    }
}

impl Record {
    pub fn new(captured: &Captured<'_>, faults: Vec<Fault>) -> Self {
        let mut body = BodyWriter::default();
        body.start(captured.source, captured.id);
        body.push(captured.time_ns, captured.message);
        Self { sequence: captured.sequence, body: body.bytes().to_vec(), faults }
    }

    pub fn captured(&self) -> Captured<'_> {
        BodyReader::new(&self.body, self.sequence).next().unwrap_or_default()
    }

    /// About its size in a file, before compression.
    pub fn weight(&self) -> u64 {
        let faults: usize = self.faults.iter().map(|fault| 64 + fault.reason.len()).sum();
        (self.body.len() + faults) as u64
    }
}

pub fn encode(records: &[&Record]) -> Vec<u8> {
    let heads: Vec<_> = records
        .iter()
        .map(|record| Head {
            sequence: record.sequence,
            bytes: record.body.len(),
            faults: &record.faults,
        })
        .collect();
    let mut bytes = serde_json::to_vec(&heads).expect("numbers and strings always serialize");
    bytes.push(b'\n');
    records.iter().for_each(|record| bytes.extend_from_slice(&record.body));
    bytes
}

pub fn decode(bytes: &[u8]) -> Option<Vec<Record>> {
    let (line, mut bodies) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
    let heads: Vec<Head<Vec<Fault>>> = serde_json::from_slice(line).ok()?;
    let record = |head: Head<Vec<Fault>>| {
        let body = bodies.split_off(..head.bytes)?.to_vec();
        Some(Record { sequence: head.sequence, body, faults: head.faults })
    };
    heads.into_iter().map(record).collect()
}
