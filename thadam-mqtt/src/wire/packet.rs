//! The packets that a broker sends.

use super::fields::{CUT_SHORT, Fields, Malformed};
use super::properties::{Properties, SUBSCRIPTION_ID, TOPIC_ALIAS};
use super::reason::Reason;
use super::version::Version;

/// Borrows from the [`Framer`](super::Framer) that found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    /// `bytes` is the whole packet, for its properties.
    ConnAck {
        session_present: bool,
        reason: Reason,
        bytes: &'a [u8],
    },
    Publish(Publish<'a>),
    PubAck {
        id: u16,
        reason: Reason,
    },
    PubRel {
        id: u16,
    },
    /// The answer to a SUBSCRIBE of one filter. A reason below 0x80 is the QoS granted.
    SubAck {
        id: u16,
        reason: Reason,
    },
    UnsubAck {
        id: u16,
        reason: Reason,
    },
    PingResp,
    Disconnect(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publish<'a> {
    /// Some brokers pass on topics that are not UTF-8.
    pub topic: &'a [u8],
    /// Only its first bytes, if the message is oversized.
    pub payload: &'a [u8],
    /// The size of a message that was over the limit.
    pub oversized: Option<usize>,
    pub qos: u8,
    /// Zero at QoS 0.
    pub id: u16,
    pub retained: bool,
    pub redelivered: bool,
    pub(super) properties: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Reads any whole packet but a PUBLISH. `body` is the end of `bytes`.
    #[inline]
    pub(super) fn read(version: Version, bytes: &'a [u8], body: &[u8]) -> Result<Self, Malformed> {
        let id = || Fields(body).u16().ok_or(CUT_SHORT);
        // Success may be left out.
        let reason_at = |at: usize| Reason(body.get(at).copied().unwrap_or(0));
        let last_reason = || body.iter().skip(2).next_back().copied().map(Reason).ok_or(CUT_SHORT);
        Ok(match bytes[0] {
            0x40 => Self::PubAck { id: id()?, reason: reason_at(2) },
            0x20 => {
                let [flags, code] = *body.first_chunk().ok_or(CUT_SHORT)?;
                let reason = Reason::of_connack(code);
                Self::ConnAck { session_present: flags & 1 == 1, reason, bytes }
            }
            0x62 => Self::PubRel { id: id()? },
            0x90 => Self::SubAck { id: id()?, reason: last_reason()? },
            0xb0 if version == Version::V311 => {
                Self::UnsubAck { id: id()?, reason: Reason::NORMAL }
            }
            0xb0 => Self::UnsubAck { id: id()?, reason: last_reason()? },
            0xd0 => Self::PingResp,
            0xe0 => Self::Disconnect(reason_at(0)),
            _ => return Err(Malformed("a packet of a type that no broker sends")),
        })
    }
}

impl<'a> Publish<'a> {
    /// The identifiers of the subscriptions that it was sent for.
    pub fn subscriptions(&self) -> impl Iterator<Item = usize> + use<'a> {
        let ids = Properties::new(self.properties).filter(|one| one.id == SUBSCRIPTION_ID);
        ids.filter_map(|one| Fields(one.value).variable().ok()?)
    }

    /// Appends the properties that its publisher gave it, as MQTT 5 writes them. Those that mean
    /// something only on this connection are left out.
    #[inline]
    pub fn copy_properties(&self, out: &mut Vec<u8>) {
        for property in Properties::new(self.properties) {
            if !matches!(property.id, SUBSCRIPTION_ID | TOPIC_ALIAS) {
                out.push(property.id);
                out.extend_from_slice(property.value);
            }
        }
    }
}
