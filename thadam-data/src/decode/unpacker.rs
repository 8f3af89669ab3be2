//! Gives the JSON of a payload that is compressed, or in another format: one record at a time.

use super::formats::Format;
use crate::buffer::free_if_large;
use crate::compression::{Compression, Inflater, advice_to_decompress};
use crate::dataset::Dataset;
use crate::dataset::size::MAX_REPEATED_BYTES;
use crate::message::Message;
use crate::quality::Quality;

/// One of the records of a payload that has several.
#[derive(Clone, Copy)]
pub(super) struct RecordPlace {
    /// From 1.
    pub number: u32,
    /// Where it is in the inflated payload.
    pub start: u32,
    pub end: u32,
}

pub(super) struct Unpacker {
    compression: Compression,
    format: Option<Format>,
    inflater: Inflater,
    inflated: Vec<u8>,
    json: Vec<u8>,
    state: State,
    /// The record that was read last. `None` stands for the whole payload.
    pub record: Option<RecordPlace>,
    /// What the format says of that record.
    pub quality: Quality,
    /// What the payload's records have taken as JSON, each with the topic.
    given_bytes: usize,
}

#[derive(Clone, Copy)]
enum State {
    Unread,
    /// Where to look for the next record.
    At(usize),
    Ended,
}

impl Unpacker {
    /// `None` for a dataset that reads its payloads as they are.
    pub fn of(dataset: &Dataset) -> Option<Box<Self>> {
        let (compression, format) = (dataset.decompress, Format::of(dataset));
        (compression != Compression::None || format.is_some()).then(|| {
            Box::new(Self {
                compression,
                format,
                inflater: Inflater::default(),
                inflated: Vec::new(),
                json: Vec::new(),
                state: State::Ended,
                record: None,
                quality: Quality::Good,
                given_bytes: 0,
            })
        })
    }

    pub fn start(&mut self) {
        self.state = State::Unread;
        self.record = None;
        self.given_bytes = 0;
    }

    /// What `advance` has read.
    #[inline]
    pub fn unpacked(&self) -> &[u8] {
        if self.format.is_some() { &self.json } else { &self.inflated }
    }

    /// Reads the next record, or says why it cannot.
    pub fn advance(&mut self, message: &Message<'_>) -> Option<Result<(), String>> {
        self.json.clear();
        let state = std::mem::replace(&mut self.state, State::Ended);
        if let State::Unread = state
            && let Err(reason) = self.inflate(message.payload)
        {
            return Some(Err(reason));
        }
        let is_plain = self.compression == Compression::None;
        let payload = if is_plain { message.payload } else { &self.inflated };
        let (records, at) = match (state, &mut self.format) {
            (State::Unread, None) => return Some(Ok(())),
            (State::Unread, Some(Format::Value(write))) => {
                let written = write(payload, &mut self.json);
                return Some(
                    written.map_err(|reason| advice_to_decompress(payload).unwrap_or(reason)),
                );
            }
            (State::Unread, Some(Format::Source(format))) => {
                let written = format.write_record(message, &mut self.json);
                return Some(written.map(|quality| self.quality = quality));
            }
            (State::Unread, Some(Format::Records(records))) => {
                match advice_to_decompress(payload).map_or_else(|| records.start(payload), Err) {
                    Ok(at) => (records, at),
                    Err(reason) => return Some(Err(reason)),
                }
            }
            (State::At(at), Some(Format::Records(records))) => (records, at),
            _ => return None,
        };
        let record = records.next(payload, at, &mut self.json)?;
        self.record = Some(RecordPlace {
            number: self.record.map_or(1, |last| last.number + 1),
            start: record.bytes.start as u32,
            end: record.bytes.end as u32,
        });
        self.given_bytes += message.topic.len() + self.json.len();
        if self.given_bytes > MAX_REPEATED_BYTES + payload.len() {
            return Some(Err(format!(
                "the records have repeated over {} MiB of the topic and of names, so this one and \
                 the rest are not read",
                MAX_REPEATED_BYTES >> 20
            )));
        }
        self.state = State::At(record.bytes.end);
        Some(record.written)
    }

    /// Ends a payload, and says how much JSON it gave.
    pub fn finish(&mut self) -> usize {
        let bytes = self.json.capacity().max(self.inflated.len());
        free_if_large(&mut self.json);
        free_if_large(&mut self.inflated);
        bytes
    }

    fn inflate(&mut self, payload: &[u8]) -> Result<(), String> {
        match self.compression {
            _ if payload.is_empty() => Err("the payload is empty".to_owned()),
            Compression::None => Ok(()),
            wanted => self.inflater.inflate(wanted, payload, &mut self.inflated),
        }
    }
}
