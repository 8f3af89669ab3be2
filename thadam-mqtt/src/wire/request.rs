//! The packets that a client sends. They borrow from the bytes that they were read from.

use super::fields::{Fields, Malformed};
use super::properties::{Properties, TOPIC_ALIAS};
use super::reason::Reason;
use super::version::Version;

/// What a client did wrong, and the code with which its connection is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation {
    pub reason: Reason,
    /// Completes "it sent ...".
    pub what: &'static str,
}

impl Violation {
    pub(crate) const fn new(reason: Reason, what: &'static str) -> Self {
        Self { reason, what }
    }

    pub(super) const fn malformed(what: &'static str) -> Self {
        Self::new(Reason::MALFORMED_PACKET, what)
    }
}

impl From<Malformed> for Violation {
    fn from(Malformed(what): Malformed) -> Self {
        Self::malformed(what)
    }
}

pub(super) const SHORT: Violation = Violation::malformed(super::fields::CUT_SHORT.0);

const MESSAGE_EXPIRY: u8 = 0x02;
const USER_PROPERTY: u8 = 0x26;

/// The properties of a message, which pass from its publisher to its subscribers.
pub(super) const MESSAGE_PROPERTIES: [u8; 6] = [1, MESSAGE_EXPIRY, 3, 8, 9, USER_PROPERTY];

/// Any packet that may follow a [`Connect`](super::Connect).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    /// `id` is zero at QoS 0.
    Publish {
        id: u16,
        message: Publication<'a>,
    },
    PubAck,
    PubRel {
        id: u16,
    },
    Subscribe {
        id: u16,
        filters: Vec<(&'a str, Options)>,
    },
    Unsubscribe {
        id: u16,
        filters: Vec<&'a str>,
    },
    Ping,
    Disconnect {
        keeps_will: bool,
    },
}

/// A message as a client publishes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Publication<'a> {
    pub topic: &'a str,
    pub payload: &'a [u8],
    pub qos: u8,
    pub retain: bool,
    /// As MQTT 5 writes them, less their total size.
    pub properties: &'a [u8],
}

/// What a subscriber asks for beside a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub qos: u8,
    pub no_local: bool,
    pub retain_as_published: bool,
    /// Retained messages are sent always (0), for a new subscription (1), or never (2).
    pub retain_handling: u8,
}

/// The size of the packet that `bytes` begin with, once its fixed header has come.
#[inline]
pub fn packet_size(bytes: &[u8]) -> Result<Option<usize>, Violation> {
    let mut fields = Fields(bytes.get(1..).unwrap_or_default());
    Ok(fields.variable()?.map(|body| bytes.len() - fields.0.len() + body))
}

/// The first byte of a whole packet, and its body.
#[inline]
pub(super) fn split(packet: &[u8]) -> Result<(u8, Fields<'_>), Violation> {
    let mut fields = Fields(packet);
    let first = fields.byte()?;
    fields.variable()?.ok_or(SHORT)?;
    Ok((first, fields))
}

impl<'a> Request<'a> {
    /// Reads one whole packet.
    #[inline]
    pub fn read(version: Version, packet: &'a [u8]) -> Result<Self, Violation> {
        let (first, mut fields) = split(packet)?;
        if first >> 4 != 3 {
            return Self::read_other(version, first, fields);
        }
        let (qos, retain) = (first >> 1 & 3, first & 1 == 1);
        if qos == 3 {
            return Err(Violation::malformed("a message at QoS 3"));
        }
        let topic = fields.topic();
        let id = if qos > 0 { fields.packet_id()? } else { 0 };
        // An alias stands for an empty topic, and is the better thing to name.
        let properties = fields.properties(version, |id| MESSAGE_PROPERTIES.contains(&id))?;
        let message = Publication { topic: topic?, payload: fields.0, qos, retain, properties };
        Ok(Self::Publish { id, message })
    }

    fn read_other(version: Version, first: u8, mut fields: Fields<'a>) -> Result<Self, Violation> {
        Ok(match first {
            0x40 => fields.packet_id().map(|_| Self::PubAck)?,
            // MQTT 3.1 sets the DUP flag on these three when it repeats them.
            0x62 | 0x6a => Self::PubRel { id: fields.packet_id()? },
            0x82 | 0x8a => {
                let filter = |fields: &mut Fields<'a>| {
                    Ok((fields.text()?, Options::read(version, fields.byte()?)?))
                };
                let (id, filters) = fields.filters(version, filter)?;
                Self::Subscribe { id, filters }
            }
            0xa2 | 0xaa => {
                let (id, filters) = fields.filters(version, Fields::text)?;
                Self::Unsubscribe { id, filters }
            }
            0xc0 if fields.0.is_empty() => Self::Ping,
            0xe0 => {
                Self::Disconnect { keeps_will: fields.0.first().is_some_and(|code| *code != 0) }
            }
            _ => {
                return Err(Violation::new(
                    Reason::PROTOCOL_ERROR,
                    "a packet that is out of place",
                ));
            }
        })
    }
}

impl Publication<'_> {
    /// Its Message Expiry Interval, in seconds.
    pub(crate) fn expiry(&self) -> Option<u32> {
        let property = Properties::new(self.properties).find(|one| one.id == MESSAGE_EXPIRY)?;
        property.value.try_into().ok().map(u32::from_be_bytes)
    }
}

impl Options {
    fn read(version: Version, byte: u8) -> Result<Self, Violation> {
        let (qos, retain_handling) = (byte & 3, byte >> 4);
        if qos == 3 || retain_handling > 2 || (version != Version::V5 && byte != qos) {
            return Err(Violation::malformed("subscription options that mean nothing"));
        }
        let (no_local, retain_as_published) = (byte & 4 != 0, byte & 8 != 0);
        Ok(Self { qos, no_local, retain_as_published, retain_handling })
    }
}

/// The fields of a client's packets, each checked.
impl<'a> Fields<'a> {
    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Violation> {
        self.0.split_off_first().copied().ok_or(SHORT)
    }

    pub(super) fn text(&mut self) -> Result<&'a str, Violation> {
        let text = std::str::from_utf8(self.sized().ok_or(SHORT)?).ok();
        text.filter(|text| !text.contains('\0'))
            .ok_or(Violation::malformed("text that is not UTF-8"))
    }

    #[inline]
    pub(super) fn topic(&mut self) -> Result<&'a str, Violation> {
        let bytes = self.sized().ok_or(SHORT)?;
        let is_odd = bytes.iter().fold(false, |odd, byte| odd | matches!(byte, 0 | b'+' | b'#'));
        let what = "a topic that is empty, has a wildcard, or is not UTF-8";
        let topic = std::str::from_utf8(bytes).ok().filter(|topic| !is_odd && !topic.is_empty());
        topic.ok_or(Violation::new(Reason::BAD_TOPIC, what))
    }

    #[inline]
    fn packet_id(&mut self) -> Result<u16, Violation> {
        match self.u16().ok_or(SHORT)? {
            0 => Err(Violation::malformed("a packet id of zero")),
            id => Ok(id),
        }
    }

    #[inline]
    pub(super) fn properties(
        &mut self,
        version: Version,
        is_allowed: fn(u8) -> bool,
    ) -> Result<&'a [u8], Violation> {
        if version != Version::V5 {
            return Ok(&[]);
        }
        let length = self.variable()?.ok_or(SHORT)?;
        let bytes = self.take(length).ok_or(SHORT)?;
        if !bytes.is_empty() {
            check_properties(bytes, is_allowed)?;
        }
        Ok(bytes)
    }

    fn filters<T>(
        &mut self,
        version: Version,
        read: impl Fn(&mut Self) -> Result<T, Violation>,
    ) -> Result<(u16, Vec<T>), Violation> {
        let id = self.packet_id()?;
        self.properties(version, |id| id == USER_PROPERTY)?;
        let mut filters = vec![read(self)?];
        while !self.0.is_empty() {
            filters.push(read(self)?);
        }
        Ok((id, filters))
    }
}

/// A subscriber would close its connection on bad properties, so their publisher must not pass.
fn check_properties(bytes: &[u8], is_allowed: fn(u8) -> bool) -> Result<(), Violation> {
    let (mut read, mut seen) = (0, 0u64);
    for property in Properties::new(bytes) {
        let (id, mut value) = (property.id, Fields(property.value));
        if id == TOPIC_ALIAS {
            return Err(Violation::new(Reason(0x94), "a topic alias, though none is offered"));
        }
        if !is_allowed(id) || (seen >> id & 1 == 1 && id != USER_PROPERTY) {
            let what = "a property that is repeated or out of place";
            return Err(Violation::new(Reason::PROTOCOL_ERROR, what));
        }
        match id {
            1 if property.value > [1].as_slice() => {
                return Err(Violation::malformed("an unknown payload format"));
            }
            3 => _ = value.text()?,
            8 => _ = value.topic()?,
            USER_PROPERTY => _ = (value.text()?, value.text()?),
            _ => {}
        }
        seen |= 1 << id;
        read += 1 + property.value.len();
    }
    if read == bytes.len() { Ok(()) } else { Err(Violation::malformed("an unknown property")) }
}
