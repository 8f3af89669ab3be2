//! What comes with a message beside its topic and payload.
//!
//! Each attribute is stored as a tag of one byte, a size of four, and its value.

use crate::buffer::free_if_large;
use crate::property::USER_PROPERTY;
pub use crate::property::{Properties, Property};

const RETAIN: u8 = 1;
const QOS: u8 = 2;
const PROPERTIES: u8 = 3;
const CLIENT_ID: u8 = 4;
const LOGIN: u8 = 5;
const FILE: u8 = 6;
const EVENT_ID: u8 = 7;

/// One fact about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// It had MQTT's retain flag.
    Retain,
    /// The MQTT QoS that it came with.
    Qos(u8),
    /// Its MQTT 5 properties as the protocol writes them, less their total size and those that
    /// belong to one connection.
    Properties(&'a [u8]),
    /// The client that published it.
    ClientId(&'a str),
    /// The login that published it.
    Login(&'a str),
    /// The file that it was read from.
    File(&'a str),
    /// What its events' default ids are made from, in place of the message's random id.
    EventId(u128),
}

/// A message's attributes. Iterate to read them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    /// `None` if no [`AttributeWriter`] wrote these bytes.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Self(bytes);
        while !rest.0.is_empty() {
            rest.next()?;
        }
        Some(Self(bytes))
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// What `{meta.NAME}` stands for: `client_id`, `username`, `file`, or else the first MQTT 5 user
    /// property of that name. A publisher chooses its properties, so none can pose as those three.
    pub fn named(mut self, name: &str) -> Option<&'a str> {
        self.find_map(|attribute| match (name, attribute) {
            ("client_id", Attribute::ClientId(text))
            | ("username", Attribute::Login(text))
            | ("file", Attribute::File(text)) => Some(text),
            ("client_id" | "username" | "file", _) => None,
            (_, Attribute::Properties(properties)) => Properties::new(properties).user(name),
            _ => None,
        })
    }

    /// The first [`Attribute::EventId`]. It is sought for every event, so no other value is read.
    #[inline]
    pub(crate) fn event_id(mut self) -> Option<u128> {
        loop {
            if let (EVENT_ID, value) = self.next_tagged()? {
                return value.try_into().ok().map(u128::from_le_bytes);
            }
        }
    }

    #[inline]
    fn next_tagged(&mut self) -> Option<(u8, &'a [u8])> {
        let (&tag, rest) = self.0.split_first()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        self.0 = rest;
        Some((tag, value))
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = Attribute<'a>;

    #[inline]
    fn next(&mut self) -> Option<Attribute<'a>> {
        let (tag, value) = self.next_tagged()?;
        let text = || std::str::from_utf8(value).ok();
        match (tag, value) {
            (RETAIN, []) => Some(Attribute::Retain),
            (QOS, &[qos]) => Some(Attribute::Qos(qos)),
            (PROPERTIES, _) => Some(Attribute::Properties(value)),
            (CLIENT_ID, _) => text().map(Attribute::ClientId),
            (LOGIN, _) => text().map(Attribute::Login),
            (FILE, _) => text().map(Attribute::File),
            (EVENT_ID, _) => value.try_into().ok().map(u128::from_le_bytes).map(Attribute::EventId),
            _ => None,
        }
    }
}

/// A buffer that a source reuses for the attributes of each message.
#[derive(Clone, Debug, Default)]
pub struct AttributeWriter(Vec<u8>);

impl AttributeWriter {
    /// Starts on the next message.
    #[inline]
    pub fn clear(&mut self) {
        free_if_large(&mut self.0);
        self.0.clear();
    }

    /// Adds one, after those that it has.
    #[inline]
    pub fn push(&mut self, attribute: Attribute<'_>) {
        match attribute {
            Attribute::Retain => self.put(RETAIN, &[]),
            Attribute::Qos(qos) => self.put(QOS, &[qos]),
            Attribute::Properties(bytes) => self.put(PROPERTIES, bytes),
            Attribute::ClientId(text) => self.put(CLIENT_ID, text.as_bytes()),
            Attribute::Login(text) => self.put(LOGIN, text.as_bytes()),
            Attribute::File(text) => self.put(FILE, text.as_bytes()),
            Attribute::EventId(id) => self.put(EVENT_ID, &id.to_le_bytes()),
        }
    }

    /// Adds the attributes from which [`Attributes::named`] reads these names and values. `None`
    /// if a user property is longer than MQTT allows.
    pub fn push_named(&mut self, pairs: &[(String, String)]) -> Option<()> {
        let mut properties = Vec::new();
        for (name, value) in pairs {
            match name.as_str() {
                "client_id" => self.push(Attribute::ClientId(value)),
                "username" => self.push(Attribute::Login(value)),
                "file" => self.push(Attribute::File(value)),
                _ => {
                    properties.push(USER_PROPERTY);
                    for text in [name, value] {
                        properties.extend(u16::try_from(text.len()).ok()?.to_be_bytes());
                        properties.extend(text.bytes());
                    }
                }
            }
        }
        if !properties.is_empty() {
            self.push(Attribute::Properties(&properties));
        }
        Some(())
    }

    /// Those added since it was cleared.
    pub fn attributes(&self) -> Attributes<'_> {
        Attributes(&self.0)
    }

    #[inline]
    fn put(&mut self, tag: u8, value: &[u8]) {
        self.0.push(tag);
        // A value too long for this size is too long for a frame, so the WAL refuses it.
        self.0.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.0.extend_from_slice(value);
    }
}
