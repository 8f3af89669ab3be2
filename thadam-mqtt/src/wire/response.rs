//! The packets that a server sends.

use super::Reply;
use super::reason::Reason;
use super::request::Publication;
use super::version::Version;

pub const PINGRESP: [u8; 2] = [0xd0, 0];

fn variable(mut number: usize, out: &mut Vec<u8>) {
    while number > 0x7f {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn variable_size(number: usize) -> usize {
    1 + number.max(1).ilog2() as usize / 7
}

fn packet(first: u8, parts: &[&[u8]], out: &mut Vec<u8>) {
    out.push(first);
    variable(parts.iter().map(|part| part.len()).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

fn no_properties(version: Version) -> &'static [u8] {
    if version == Version::V5 { &[0] } else { &[] }
}

/// A CONNACK with no session present. Under MQTT 5 it also says what the server does not have.
pub fn accept(version: Version, largest_packet: u32, assigned_id: Option<&str>, out: &mut Vec<u8>) {
    let mut body = vec![0, 0];
    if version == Version::V5 {
        // No session outlives its connection, and no subscription is numbered or shared.
        let mut properties = vec![0x11, 0, 0, 0, 0, 0x29, 0, 0x2a, 0, 0x27];
        properties.extend(largest_packet.to_be_bytes());
        if let Some(id) = assigned_id {
            properties.push(0x12);
            properties.extend((id.len() as u16).to_be_bytes());
            properties.extend(id.bytes());
        }
        variable(properties.len(), &mut body);
        body.extend(properties);
    }
    packet(0x20, &[&body], out);
}

/// A CONNACK that refuses. It is empty if MQTT 3.1.1 has no code for the reason.
pub fn refuse(version: Version, reason: Reason) -> Vec<u8> {
    if version == Version::V5 {
        return vec![0x20, 3, 0, reason.0, 0];
    }
    let reason = if reason == Reason::BUSY { Reason::UNAVAILABLE } else { reason };
    let code = (1..=5).find(|code| Reason::of_connack(*code) == reason);
    code.map_or_else(Vec::new, |code| vec![0x20, 2, 0, code])
}

/// A PUBACK or PUBREC of MQTT 5 that refuses its message.
pub(crate) fn deny(reply: Reply, id: u16, out: &mut Vec<u8>) {
    packet(reply as u8, &[&id.to_be_bytes(), &[Reason::NOT_AUTHORISED.0]], out);
}

/// Each code is the QoS granted, or an MQTT 5 reason.
pub fn subscribed(version: Version, id: u16, mut codes: Vec<u8>, out: &mut Vec<u8>) {
    if version != Version::V5 {
        codes.iter_mut().for_each(|code| *code = (*code).min(0x80));
    }
    packet(0x90, &[&id.to_be_bytes(), no_properties(version), &codes], out);
}

/// `existed` tells for each filter whether the client had it.
pub fn unsubscribed(version: Version, id: u16, existed: &[bool], out: &mut Vec<u8>) {
    let codes = existed.iter().filter(|_| version == Version::V5);
    let codes: Vec<u8> = codes.map(|existed| if *existed { 0 } else { 0x11 }).collect();
    packet(0xb0, &[&id.to_be_bytes(), no_properties(version), &codes], out);
}

/// Only MQTT 5 lets a server say why it closes.
pub fn disconnect(version: Version, reason: Reason, out: &mut Vec<u8>) {
    if version == Version::V5 {
        packet(0xe0, &[&[reason.0, 0]], out);
    }
}

impl Publication<'_> {
    /// The size of its whole PUBLISH.
    pub(crate) fn size(&self, version: Version) -> usize {
        let body = self.body_size(version);
        1 + variable_size(body) + body
    }

    /// Writes its PUBLISH up to the payload, which need not be copied. `id` is unused at QoS 0.
    pub(crate) fn write_head(&self, version: Version, id: u16, out: &mut Vec<u8>) {
        out.push(0x30 | self.qos << 1 | u8::from(self.retain));
        variable(self.body_size(version), out);
        out.extend((self.topic.len() as u16).to_be_bytes());
        out.extend_from_slice(self.topic.as_bytes());
        if self.qos > 0 {
            out.extend(id.to_be_bytes());
        }
        if version == Version::V5 {
            variable(self.properties.len(), out);
            out.extend_from_slice(self.properties);
        }
    }

    fn body_size(&self, version: Version) -> usize {
        let properties = variable_size(self.properties.len()) + self.properties.len();
        let properties = if version == Version::V5 { properties } else { 0 };
        2 + self.topic.len() + 2 * usize::from(self.qos > 0) + properties + self.payload.len()
    }
}
