//! Finds the packets in a stream of bytes, in bounded memory.

use std::ops::Range;

use super::fields::{CUT_SHORT, Fields, Malformed};
use super::packet::{Packet, Publish};
use super::properties::Remarks;
use super::version::Version;

/// What one read can bring.
const READ_SIZE: usize = 64 << 10;

/// The bound on a message's properties, and on any packet that is not a message.
const LONGEST_METADATA: usize = 128 << 10;

/// A buffer that a message made larger than this shrinks as soon as that message has been read.
const KEPT_BYTES: usize = 2 << 20;

/// How much of an oversized payload is kept.
const FIRST_BYTES: usize = 1024;

/// Read into [`space`](Self::space), call [`filled`](Self::filled), then call
/// [`packet`](Self::packet) until it gives `None`.
pub struct Framer {
    version: Version,
    longest_payload: usize,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// How much of the oversized message at the front has been thrown away.
    skipped: usize,
    /// The last packet that was not a message, until the next read.
    last_answer: Range<usize>,
}

/// Where the parts of a PUBLISH are, from its first byte.
struct Layout {
    topic: Range<usize>,
    id: u16,
    properties: Range<usize>,
}

impl Framer {
    /// A longer payload is not buffered: it comes out marked as [`Publish::oversized`].
    pub fn new(version: Version, longest_payload: usize) -> Self {
        Self {
            version,
            longest_payload,
            buffer: Vec::new(),
            unread: 0..0,
            skipped: 0,
            last_answer: 0..0,
        }
    }

    /// Never empty.
    pub fn space(&mut self) -> &mut [u8] {
        if self.unread.start > KEPT_BYTES {
            self.shrink();
        }
        self.compact();
        if self.buffer.len() < self.unread.end + READ_SIZE / 2 {
            self.buffer.resize(self.unread.end + READ_SIZE, 0);
        }
        &mut self.buffer[self.unread.end..]
    }

    /// The first `count` bytes of the last [`space`](Self::space) now hold input.
    pub fn filled(&mut self, count: usize) {
        self.unread.end += count;
    }

    /// Gives back the memory that a huge message took.
    pub fn shrink(&mut self) {
        self.compact();
        self.buffer.truncate(self.unread.end.max(READ_SIZE));
        self.buffer.shrink_to_fit();
    }

    /// The next whole packet. After an error the stream cannot be followed any further.
    #[inline]
    pub fn packet(&mut self) -> Result<Option<Packet<'_>>, Malformed> {
        let Some((&first, rest)) = self.buffer[self.unread.clone()].split_first() else {
            return Ok(None);
        };
        let mut fields = Fields(rest);
        let Some(length) = fields.variable()? else { return Ok(None) };
        let body = self.unread.len() - fields.0.len();
        if first >> 4 == 3 {
            return Ok(self.publish(first, body..body + length)?.map(Packet::Publish));
        }
        if length > LONGEST_METADATA {
            return Err(Malformed("a control packet of more than 128 KiB"));
        }
        if fields.0.len() < length {
            return Ok(None);
        }
        let bytes = &self.buffer[self.unread.start..][..body + length];
        self.last_answer = self.unread.start..self.unread.start + bytes.len();
        self.unread.start = self.last_answer.end;
        Packet::read(self.version, bytes, &bytes[body..]).map(Some)
    }

    /// The broker's own words in the answer or DISCONNECT that [`packet`](Self::packet) has just given.
    pub fn remarks(&self) -> Remarks {
        match self.version {
            Version::V5 => Remarks::of(&self.buffer[self.last_answer.clone()]),
            Version::V311 => Remarks::default(),
        }
    }

    /// Whether every byte that was read has come out in a packet.
    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    #[inline]
    pub(crate) fn is_at_disconnect(&self) -> bool {
        self.buffer[self.unread.clone()].first() == Some(&0xe0)
    }

    #[inline]
    fn publish(&mut self, first: u8, body: Range<usize>) -> Result<Option<Publish<'_>>, Malformed> {
        let qos = first >> 1 & 3;
        let Some(Layout { topic, id, mut properties }) = self.layout(qos, &body)? else {
            return Ok(None);
        };
        let mut payload = properties.end..body.end;
        let mut oversized = None;
        if properties.len() > LONGEST_METADATA {
            oversized = Some(body.end - properties.start);
            properties.end = properties.start;
            payload = properties.clone();
        } else if payload.len() > self.longest_payload {
            oversized = Some(payload.len());
            payload.end = payload.end.min(payload.start + FIRST_BYTES);
        }

        let (start, held) = (self.unread.start, self.unread.len());
        if held + self.skipped < body.end {
            let surplus = held.saturating_sub(payload.end);
            self.unread.end -= surplus;
            self.skipped += surplus;
            return Ok(None);
        }
        self.unread.start += body.end - std::mem::take(&mut self.skipped);
        let bytes = &self.buffer[start..];
        Ok(Some(Publish {
            topic: &bytes[topic],
            payload: &bytes[payload],
            oversized,
            qos,
            id,
            retained: first & 1 != 0,
            redelivered: first & 8 != 0,
            properties: &bytes[properties],
        }))
    }

    /// `None` until the fields before the properties have arrived.
    #[inline]
    fn layout(&self, qos: u8, body: &Range<usize>) -> Result<Option<Layout>, Malformed> {
        let held = self.unread.len().min(body.end);
        let ran_out = || if held == body.end { Err(CUT_SHORT) } else { Ok(None) };
        let mut fields = Fields(&self.buffer[self.unread.start..][body.start..held]);
        let Some(topic) = fields.sized() else { return ran_out() };
        let id = match qos {
            0 => Some(0),
            1 | 2 => fields.u16(),
            _ => return Err(Malformed("a message of QoS 3")),
        };
        let Some(id) = id else { return ran_out() };
        let properties = if self.version == Version::V5 { fields.variable()? } else { Some(0) };
        let Some(properties) = properties else { return ran_out() };
        let at = held - fields.0.len();
        if at + properties > body.end {
            return Err(CUT_SHORT);
        }
        let topic = body.start + 2..body.start + 2 + topic.len();
        Ok(Some(Layout { topic, id, properties: at..at + properties }))
    }

    fn compact(&mut self) {
        self.last_answer = 0..0;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
    }
}
