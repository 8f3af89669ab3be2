//! How a run of messages is laid out in the body of a WAL frame. `docs/storage.md` has the bytes.
//!
//! A message takes its number and id by counting on from the one before, and has the same source,
//! time and attributes unless it says otherwise.

use std::ops::Range;

use crate::attribute::Attributes;
use crate::buffer::free_if_over;
use crate::message::{Captured, Message, is_set_apart};

const UNCERTAIN: u8 = 1;
const HAS_FAULT: u8 = 2;
const HAS_TIME: u8 = 4;
const HAS_ATTRIBUTES: u8 = 8;
/// Stands alone, before a number, an id and a source to count on from. It marks messages left out.
const JUMP: u8 = 16;
/// Stands alone, before what the source says of the messages so far. A copy leaves it out.
const NOTE: u8 = 32;

/// A body that a rare huge message has grown past this is freed when it is done.
const KEPT_BYTES: usize = 4 << 20;

/// Writes one body.
#[derive(Default)]
pub struct BodyWriter {
    bytes: Vec<u8>,
    count: u32,
    set_apart: u32,
    first_sequence: u64,
    next_sequence: u64,
    next_id: u128,
    time_ns: i64,
    /// Where in `bytes` the source and the attributes that carry over are.
    source: Range<usize>,
    attributes: Range<usize>,
    note: Option<Range<usize>>,
}

impl BodyWriter {
    /// Starts over. Messages get the ids from `first_id` upwards.
    pub fn start(&mut self, source: &str, first_id: u128) {
        self.clear();
        self.put_origin(source, first_id);
    }

    /// Adds the next message of the source.
    #[inline]
    pub fn push(&mut self, time_ns: i64, message: Message<'_>) {
        let new_time = time_ns != self.time_ns;
        let attributes = message.attributes.bytes();
        let new_attributes = *attributes != self.bytes[self.attributes.clone()];
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        self.bytes.push(
            flag(message.uncertain, UNCERTAIN)
                | flag(message.fault.is_some(), HAS_FAULT)
                | flag(new_time, HAS_TIME)
                | flag(new_attributes, HAS_ATTRIBUTES),
        );
        if new_time {
            self.bytes.extend_from_slice(&time_ns.to_le_bytes());
            self.time_ns = time_ns;
        }
        if new_attributes {
            self.attributes = self.put_bytes(attributes);
        }
        if let Some(fault) = message.fault {
            self.put_text(fault);
        }
        self.put_text(message.topic);
        self.put_bytes(message.payload);
        self.count += 1;
        self.set_apart += u32::from(is_set_apart(message.topic));
        self.next_sequence = self.next_sequence.wrapping_add(1);
        self.next_id = self.next_id.wrapping_add(1);
    }

    /// Adds a message that keeps its own number, id and source.
    #[inline]
    pub fn copy(&mut self, captured: &Captured<'_>) {
        if self.bytes.is_empty() {
            self.put_origin(captured.source, captured.id);
            self.first_sequence = captured.sequence;
            self.next_sequence = captured.sequence;
        } else if captured.sequence != self.next_sequence
            || captured.id != self.next_id
            || *captured.source.as_bytes() != self.bytes[self.source.clone()]
        {
            self.put_jump(captured.sequence, captured.source, captured.id);
        }
        self.push(captured.time_ns, captured.message);
    }

    /// Leaves out the numbers before `sequence`. An empty body starts there.
    pub fn skip_to(&mut self, sequence: u64) {
        if self.bytes.is_empty() {
            self.put_origin("", 0);
            self.first_sequence = sequence;
            self.next_sequence = sequence;
        } else if sequence != self.next_sequence {
            self.put_jump(sequence, "", 0);
        }
    }

    /// Adds what the source says of the messages so far, such as its position. The last one counts.
    pub fn push_note(&mut self, note: &[u8]) {
        self.bytes.push(NOTE);
        self.note = Some(self.put_bytes(note));
    }

    /// The last note, and the source that it is of.
    pub fn note(&self) -> Option<(&str, &[u8])> {
        let note = &self.bytes[self.note.clone()?];
        Some((std::str::from_utf8(&self.bytes[self.source.clone()]).ok()?, note))
    }

    /// The body so far.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many messages it holds.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// How many of those have a topic that [`is_set_apart`].
    pub fn set_apart(&self) -> u32 {
        self.set_apart
    }

    /// Reads back what it holds.
    pub fn messages(&self) -> BodyReader<'_> {
        BodyReader::new(&self.bytes, self.first_sequence)
    }

    /// Empties it, and frees what a large message made it allocate.
    pub fn clear(&mut self) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        free_if_over(&mut bytes, KEPT_BYTES);
        *self = Self { bytes, ..Self::default() };
    }

    fn put_jump(&mut self, sequence: u64, source: &str, id: u128) {
        self.bytes.push(JUMP);
        self.bytes.extend_from_slice(&sequence.to_le_bytes());
        self.next_sequence = sequence;
        self.put_origin(source, id);
    }

    fn put_origin(&mut self, source: &str, id: u128) {
        self.bytes.extend_from_slice(&id.to_le_bytes());
        self.next_id = id;
        self.source = self.put_text(source);
    }

    /// Text is cut at the length of the longest MQTT topic.
    #[inline]
    fn put_text(&mut self, text: &str) -> Range<usize> {
        let length = text.floor_char_boundary(u16::MAX.into());
        self.bytes.extend_from_slice(&(length as u16).to_le_bytes());
        self.bytes.extend_from_slice(&text.as_bytes()[..length]);
        self.bytes.len() - length..self.bytes.len()
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) -> Range<usize> {
        // A body too long for this size is too long for a frame, so the WAL refuses it.
        self.bytes.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}

/// Reads the messages of one body. It ends early on bytes that no [`BodyWriter`] wrote, which
/// [`is_sound`] tells.
#[derive(Clone, Default)]
pub struct BodyReader<'a> {
    rest: &'a [u8],
    source: &'a str,
    id: u128,
    sequence: u64,
    time_ns: i64,
    attributes: Attributes<'a>,
    note: Option<&'a [u8]>,
    /// Every byte has been read, and understood.
    finished: bool,
}

/// Whether all of `body` can be read, and it accounts for exactly the numbers `messages`, in order.
pub fn is_sound(body: &[u8], messages: Range<u64>) -> bool {
    let mut reader = BodyReader::new(body, messages.start);
    let mut next = messages.start;
    for captured in &mut reader {
        if !(next..messages.end).contains(&captured.sequence) {
            return false;
        }
        next = captured.sequence + 1;
    }
    reader.finished && reader.sequence == messages.end
}

impl<'a> BodyReader<'a> {
    /// Numbers the messages from `first_sequence`, which their frame holds.
    pub fn new(body: &'a [u8], first_sequence: u64) -> Self {
        let mut reader = Self { rest: body, sequence: first_sequence, ..Self::default() };
        match reader.origin() {
            Some(()) => Self { finished: reader.rest.is_empty(), ..reader },
            None => Self::default(),
        }
    }

    /// The last note, and the source that it is of.
    pub fn note(mut self) -> Option<(&'a str, &'a [u8])> {
        self.by_ref().for_each(drop);
        self.note.filter(|_| self.finished).map(|note| (self.source, note))
    }

    fn origin(&mut self) -> Option<()> {
        self.id = u128::from_le_bytes(self.array()?);
        self.source = self.text()?;
        Some(())
    }

    /// Reads past any jumps and notes, to the flags of a message.
    #[inline]
    fn flags(&mut self) -> Option<u8> {
        loop {
            match self.array()? {
                [flags @ ..JUMP] => return Some(flags),
                [JUMP] => {
                    self.sequence = u64::from_le_bytes(self.array()?);
                    self.origin()?;
                    self.finished = self.rest.is_empty();
                }
                [NOTE] => {
                    self.note = Some(self.bytes()?);
                    self.finished = self.rest.is_empty();
                }
                _ => return None,
            }
        }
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

    #[inline]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?);
        self.rest.split_off(..length as usize)
    }
}

impl<'a> Iterator for BodyReader<'a> {
    type Item = Captured<'a>;

    #[inline]
    fn next(&mut self) -> Option<Captured<'a>> {
        let flags = self.flags()?;
        if flags & HAS_TIME != 0 {
            self.time_ns = i64::from_le_bytes(self.array()?);
        }
        if flags & HAS_ATTRIBUTES != 0 {
            self.attributes = Attributes::parse(self.bytes()?)?;
        }
        let fault = if flags & HAS_FAULT != 0 { Some(self.text()?) } else { None };
        let topic = self.text()?;
        let payload = self.bytes()?;
        let uncertain = flags & UNCERTAIN != 0;
        let captured = Captured {
            id: self.id,
            sequence: self.sequence,
            source: self.source,
            time_ns: self.time_ns,
            message: Message { topic, payload, attributes: self.attributes, uncertain, fault },
        };
        self.id = self.id.wrapping_add(1);
        self.sequence = self.sequence.wrapping_add(1);
        self.finished = self.rest.is_empty();
        Some(captured)
    }
}
