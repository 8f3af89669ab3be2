//! MQTT's bytes, written from the specifications and sharing no codec with the clients under test.

use std::io::{self, Read};

use super::packet::{Connect, Packet, Publish, Subscription, Version};

pub const PINGRESP: [u8; 2] = [0xd0, 0];

pub const SUBSCRIPTION_ID: u8 = 0x0b;
const SESSION_EXPIRY: u8 = 0x11;
pub const SERVER_KEEP_ALIVE: u8 = 0x13;
pub const SERVER_REFERENCE: u8 = 0x1c;
pub const REASON_STRING: u8 = 0x1f;
pub const RECEIVE_MAXIMUM: u8 = 0x21;
pub const MAXIMUM_QOS: u8 = 0x24;
pub const RETAIN_AVAILABLE: u8 = 0x25;
pub const MAXIMUM_PACKET_SIZE: u8 = 0x27;
pub const SUBSCRIPTION_IDS_AVAILABLE: u8 = 0x29;

/// A packet that is not yet decoded.
pub struct Frame {
    first: u8,
    body: Vec<u8>,
    /// With its fixed header.
    pub size: usize,
}

impl Frame {
    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        let mut size = 0;
        let mut byte = || {
            let mut byte = [0];
            size += 1;
            stream.read_exact(&mut byte).ok().map(|()| byte[0])
        };
        let header = byte().and_then(|first| Some((first, varint(&mut byte)?)));
        let (first, length) = header.ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut body = vec![0; length as usize];
        stream.read_exact(&mut body)?;
        Ok(Self { first, size: size + body.len(), body })
    }

    /// `None` if it is malformed, or of a kind that no client at QoS 0 or 1 sends.
    pub fn decode(&self, version: Version) -> Option<Packet> {
        let mut body = Reader { rest: &self.body, version };
        let packet = match self.first {
            0x10 => Packet::Connect(body.connect()?),
            0x30..=0x3f => Packet::Publish(body.publish(self.first)?),
            0x40 => Packet::PubAck { id: body.u16()?, code: body.reason()? },
            0x82 => body.subscribe()?,
            0xa2 => {
                let (id, _) = (body.u16()?, body.properties()?);
                Packet::Unsubscribe { id, filters: body.list(Reader::text)? }
            }
            0xc0 => Packet::Ping,
            0xe0 => Packet::Disconnect { code: body.reason()? },
            _ => return None,
        };
        body.rest.is_empty().then_some(packet)
    }
}

fn varint(mut byte: impl FnMut() -> Option<u8>) -> Option<u32> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = byte()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

struct Reader<'a> {
    rest: &'a [u8],
    version: Version,
}

/// The properties that hold numbers.
#[derive(Default)]
struct Properties(Vec<(u8, u32)>);

impl Properties {
    fn get(&self, wanted: u8) -> Option<u32> {
        self.0.iter().find(|(id, _)| *id == wanted).map(|(_, value)| *value)
    }
}

impl<'a> Reader<'a> {
    fn connect(&mut self) -> Option<Connect> {
        self.version = match (self.binary()?, self.u8()?) {
            (b"MQTT", 4) => Version::V311,
            (b"MQTT", 5) => Version::V5,
            _ => return None,
        };
        let (flags, keep_alive, properties) = (self.u8()?, self.u16()?, self.properties()?);
        let client_id = self.text()?;
        if flags & 0x04 != 0 {
            let _will = (self.properties()?, self.text()?, self.binary()?);
        }
        Some(Connect {
            version: self.version,
            client_id,
            clean_start: flags & 0x02 != 0,
            keep_alive,
            username: if flags & 0x80 != 0 { Some(self.text()?) } else { None },
            password: if flags & 0x40 != 0 { Some(self.binary()?.to_vec()) } else { None },
            session_expiry: properties.get(SESSION_EXPIRY),
            receive_maximum: properties.get(RECEIVE_MAXIMUM).map(|value| value as u16),
            maximum_packet_size: properties.get(MAXIMUM_PACKET_SIZE),
        })
    }

    fn publish(&mut self, first: u8) -> Option<Publish> {
        let (qos, topic) = (first >> 1 & 3, self.text()?);
        let id = if qos > 0 { self.u16().filter(|&id| id != 0)? } else { 0 };
        let mut listed = Reader { ..*self };
        self.properties()?;
        let properties = match self.version {
            Version::V5 => varint(|| listed.u8()).map(|length| &listed.rest[..length as usize])?,
            Version::V311 => &[],
        };
        (qos < 2 && !topic.is_empty() && !topic.contains(['+', '#'])).then(|| Publish {
            id,
            topic,
            properties: properties.to_vec(),
            payload: std::mem::take(&mut self.rest).to_vec(),
            qos,
            retain: first & 0x01 != 0,
            duplicate: first & 0x08 != 0,
            ..Publish::default()
        })
    }

    fn subscribe(&mut self) -> Option<Packet> {
        let (id, properties) = (self.u16()?, self.properties()?);
        let subscriptions = self.list(|body| {
            let (filter, options) = (body.text()?, body.u8()?);
            (body.version == Version::V5 || options < 3).then(|| Subscription {
                filter,
                qos: options & 3,
                retain_handling: options >> 4 & 3,
                retain_as_published: options & 0x08 != 0,
                id: properties.get(SUBSCRIPTION_ID),
            })
        })?;
        Some(Packet::Subscribe { id, subscriptions })
    }

    /// One item or more, to the end of the packet.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while !self.rest.is_empty() {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// A reason code and its properties, each of which may be left off the end of a packet.
    fn reason(&mut self) -> Option<u8> {
        let code = if self.version == Version::V5 { self.u8().unwrap_or(0) } else { 0 };
        if !self.rest.is_empty() {
            self.properties()?;
        }
        Some(code)
    }

    fn properties(&mut self) -> Option<Properties> {
        let mut numbers = Properties::default();
        if self.version == Version::V311 {
            return Some(numbers);
        }
        let length = varint(|| self.u8())?;
        let mut block = Reader { rest: self.rest.split_off(..length as usize)?, ..*self };
        while let Some(id) = block.u8() {
            match id {
                0x01 | 0x17 | 0x19 => numbers.0.push((id, block.u8()?.into())),
                0x21..=0x23 => numbers.0.push((id, block.u16()?.into())),
                0x02 | 0x11 | 0x18 | 0x27 => {
                    numbers.0.push((id, u32::from_be_bytes(block.array()?)));
                }
                SUBSCRIPTION_ID => numbers.0.push((id, varint(|| block.u8())?)),
                0x03 | 0x08 | 0x09 | 0x15 | 0x16 | 0x1f => _ = block.binary()?,
                0x26 => _ = (block.text()?, block.text()?),
                _ => return None,
            }
        }
        Some(numbers)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    fn binary(&mut self) -> Option<&'a [u8]> {
        let length = self.u16()?;
        self.rest.split_off(..length.into())
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.binary()?.to_vec()).ok().filter(|text| !text.contains('\0'))
    }
}

fn put_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// `head`, then the properties under MQTT 5, then `tail`, behind a fixed header.
fn packet(first: u8, version: Version, head: &[u8], properties: &[u8], tail: &[u8]) -> Vec<u8> {
    let mut body = head.to_vec();
    if version == Version::V5 {
        put_varint(&mut body, properties.len());
        body.extend(properties);
    }
    let mut bytes = vec![first];
    put_varint(&mut bytes, body.len() + tail.len());
    [&bytes, &body, tail].concat()
}

pub fn connack(version: Version, session_present: bool, code: u8, properties: &[u8]) -> Vec<u8> {
    packet(0x20, version, &[session_present.into(), code], properties, &[])
}

/// Uses the short forms, as real brokers do. Only a failure has the properties.
pub fn puback(version: Version, id: u16, code: u8, properties: &[u8]) -> Vec<u8> {
    let [high, low] = id.to_be_bytes();
    match (version, code) {
        (Version::V311, _) | (_, 0) => vec![0x40, 2, high, low],
        _ if code < 0x80 || properties.is_empty() => vec![0x40, 3, high, low, code],
        _ => packet(0x40, version, &[high, low, code], properties, &[]),
    }
}

pub fn suback(version: Version, id: u16, properties: &[u8], codes: &[u8]) -> Vec<u8> {
    packet(0x90, version, &id.to_be_bytes(), properties, codes)
}

pub fn unsuback(version: Version, id: u16, codes: &[u8]) -> Vec<u8> {
    packet(0xb0, version, &id.to_be_bytes(), &[], if version == Version::V5 { codes } else { &[] })
}

/// Nothing under 3.1.1, where a broker can only close.
pub fn disconnect(version: Version, code: u8, properties: &[u8]) -> Vec<u8> {
    match (version, properties) {
        (Version::V311, _) => Vec::new(),
        (_, []) => vec![0xe0, 1, code],
        _ => packet(0xe0, version, &[code], properties, &[]),
    }
}

/// Nothing, if there is no text.
pub fn text_property(id: u8, text: Option<&str>) -> Vec<u8> {
    let written =
        |text: &str| [&[id][..], &(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    text.map(written).unwrap_or_default()
}

impl Publish {
    /// Its bytes, to cut up or damage for [`Connection::send_raw`](super::Connection::send_raw).
    pub fn encode(&self, version: Version) -> Vec<u8> {
        let length = u16::try_from(self.topic.len()).expect("a topic has at most 65,535 bytes");
        let mut head = [&length.to_be_bytes(), self.topic.as_bytes()].concat();
        if self.qos > 0 {
            head.extend(self.id.to_be_bytes());
        }
        let mut properties = self.properties.clone();
        for &id in &self.subscription_ids {
            properties.push(SUBSCRIPTION_ID);
            put_varint(&mut properties, id as usize);
        }
        let first = 0x30 | u8::from(self.duplicate) << 3 | self.qos << 1 | u8::from(self.retain);
        packet(first, version, &head, &properties, &self.payload)
    }
}
