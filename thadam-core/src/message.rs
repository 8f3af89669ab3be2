//! A captured message, and how a run of them is laid out in the body of a WAL frame.

use std::time::SystemTime;

use thadam_wal::recycle;

const UNCERTAIN: u8 = 1;
const HAS_FAULT: u8 = 2;
const HAS_TIME: u8 = 4;

/// What a source hands over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    /// Caps the quality of its events at `uncertain`.
    pub uncertain: bool,
    /// Why the source already knows that it cannot be delivered. It goes to quarantine.
    pub fault: Option<&'a str>,
}

impl<'a> Message<'a> {
    pub fn new(topic: &'a str, payload: &'a [u8]) -> Self {
        Self { topic, payload, ..Self::default() }
    }
}

/// A message as the WAL holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Captured<'a> {
    /// Random, so that no two messages share it, whichever box or run captured them.
    pub id: u128,
    /// Its place in the WAL.
    pub sequence: u64,
    pub source: &'a str,
    /// The box's clock at capture, in nanoseconds since 1970.
    pub time_ns: i64,
    pub message: Message<'a>,
}

/// Nanoseconds since 1970, or 0 for a clock that is set before it.
pub fn nanoseconds(time: SystemTime) -> i64 {
    i64::try_from(thadam_wal::nanoseconds(time)).unwrap_or(i64::MAX)
}

/// Writes the body of one frame.
#[derive(Default)]
pub struct BodyWriter {
    bytes: Vec<u8>,
    count: u32,
    time_ns: i64,
}

impl BodyWriter {
    /// Starts over. Messages get the ids from `first_id` upwards.
    pub fn start(&mut self, source: &str, first_id: u128) {
        self.clear();
        self.bytes.extend_from_slice(&first_id.to_le_bytes());
        self.put_text(source);
    }

    #[inline]
    pub fn push(&mut self, time_ns: i64, message: Message<'_>) {
        let new_time = time_ns != self.time_ns;
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        self.bytes.push(
            flag(message.uncertain, UNCERTAIN)
                | flag(message.fault.is_some(), HAS_FAULT)
                | flag(new_time, HAS_TIME),
        );
        if new_time {
            self.bytes.extend_from_slice(&time_ns.to_le_bytes());
            self.time_ns = time_ns;
        }
        if let Some(fault) = message.fault {
            self.put_text(fault);
        }
        self.put_text(message.topic);
        // A body too long for this length is too long for a frame, so the WAL refuses it.
        self.bytes.extend_from_slice(&(message.payload.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(message.payload);
        self.count += 1;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn clear(&mut self) {
        recycle(&mut self.bytes);
        (self.count, self.time_ns) = (0, 0);
    }

    /// Text is cut at the length of the longest MQTT topic.
    #[inline]
    fn put_text(&mut self, text: &str) {
        let length = text.floor_char_boundary(u16::MAX.into());
        self.bytes.extend_from_slice(&(length as u16).to_le_bytes());
        self.bytes.extend_from_slice(&text.as_bytes()[..length]);
    }
}

/// Reads the messages of one frame's body. It ends early on bytes that no [`BodyWriter`] wrote.
#[derive(Clone, Default)]
pub struct BodyReader<'a> {
    rest: &'a [u8],
    source: &'a str,
    id: u128,
    sequence: u64,
    time_ns: i64,
}

impl<'a> BodyReader<'a> {
    pub fn new(body: &'a [u8], first_sequence: u64) -> Self {
        Self::open(body, first_sequence).unwrap_or_default()
    }

    fn open(rest: &'a [u8], sequence: u64) -> Option<Self> {
        let mut reader = Self { rest, sequence, ..Self::default() };
        reader.id = u128::from_le_bytes(reader.array()?);
        reader.source = reader.text()?;
        Some(reader)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*array)
    }

    #[inline]
    fn text(&mut self) -> Option<&'a str> {
        let length = u16::from_le_bytes(self.array()?);
        std::str::from_utf8(self.rest.split_off(..length.into())?).ok()
    }
}

impl<'a> Iterator for BodyReader<'a> {
    type Item = Captured<'a>;

    #[inline]
    fn next(&mut self) -> Option<Captured<'a>> {
        let [flags] = self.array()?;
        if flags & HAS_TIME != 0 {
            self.time_ns = i64::from_le_bytes(self.array()?);
        }
        let fault = if flags & HAS_FAULT != 0 { Some(self.text()?) } else { None };
        let topic = self.text()?;
        let length = u32::from_le_bytes(self.array()?);
        let payload = self.rest.split_off(..length as usize)?;
        let captured = Captured {
            id: self.id,
            sequence: self.sequence,
            source: self.source,
            time_ns: self.time_ns,
            message: Message { topic, payload, uncertain: flags & UNCERTAIN != 0, fault },
        };
        self.id = self.id.wrapping_add(1);
        self.sequence = self.sequence.wrapping_add(1);
        Some(captured)
    }
}
