//! MQTT 5 and 3.1.1 on the wire, with no socket.
//!
//! What passes for every message is read and written here, without allocating. What passes once
//! for each of a client's connections is left to rumqttc's codec. `connect`, `request` and
//! `response` are the server's side.

mod connect;
mod fields;
mod framer;
mod packet;
mod properties;
mod reason;
mod request;
pub(crate) mod response;
mod version;

pub use connect::Connect;
pub use fields::Malformed;
pub use framer::Framer;
pub use packet::{Packet, Publish};
pub use properties::Remarks;
pub(crate) use properties::{Expiry, age_properties};
pub use reason::Reason;
pub use request::{Options, Publication, Request, Violation, packet_size};
pub use version::Version;

/// The most that a packet can hold after its fixed header.
pub(crate) const LONGEST_BODY: usize = (1 << 28) - 1;

pub(crate) const PINGREQ: [u8; 2] = [0xc0, 0];
pub(crate) const DISCONNECT: [u8; 2] = [0xe0, 0];

/// A reply that holds only a packet id. It is the same in both versions.
#[derive(Clone, Copy)]
pub(crate) enum Reply {
    Acknowledged = 0x40,
    Received = 0x50,
    Complete = 0x70,
}

impl Reply {
    #[inline]
    pub fn to(self, id: u16) -> [u8; 4] {
        let [high, low] = id.to_be_bytes();
        [self as u8, 2, high, low]
    }
}

/// A PUBLISH to be sent. Its topic has at most 65,535 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing<'a> {
    pub version: Version,
    pub topic: &'a str,
    pub payload: &'a [u8],
    /// As MQTT 5 writes them, less their total size. 3.1.1 has no place for them.
    pub properties: &'a [u8],
    pub acknowledged: bool,
    pub retain: bool,
}

impl Outgoing<'_> {
    /// The size of the whole packet.
    #[inline]
    pub fn size(&self) -> usize {
        let body = self.body_size();
        1 + length_size(body) + body
    }

    /// `id` is used only at QoS 1.
    #[inline]
    pub fn write(&self, id: u16, out: &mut Vec<u8>) {
        out.push(0x30 | u8::from(self.acknowledged) << 1 | u8::from(self.retain));
        write_length(self.body_size(), out);
        out.extend_from_slice(&(self.topic.len() as u16).to_be_bytes());
        out.extend_from_slice(self.topic.as_bytes());
        if self.acknowledged {
            out.extend_from_slice(&id.to_be_bytes());
        }
        if self.version == Version::V5 {
            write_length(self.properties.len(), out);
            out.extend_from_slice(self.properties);
        }
        out.extend_from_slice(self.payload);
    }

    #[inline]
    fn body_size(&self) -> usize {
        let id = 2 * usize::from(self.acknowledged);
        let properties = match self.version {
            Version::V5 => length_size(self.properties.len()) + self.properties.len(),
            Version::V311 => 0,
        };
        2 + self.topic.len() + id + properties + self.payload.len()
    }
}

#[inline]
fn write_length(mut length: usize, out: &mut Vec<u8>) {
    while length > 0x7f {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
fn length_size(length: usize) -> usize {
    1 + (length | 1).ilog2() as usize / 7
}
