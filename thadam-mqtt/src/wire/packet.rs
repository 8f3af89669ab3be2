//! The packets that a broker sends.

use super::{Reason, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

pub(super) const CUT_SHORT: Malformed = Malformed("a packet that is shorter than its own fields");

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
        let mut fields = Fields(self.properties);
        std::iter::from_fn(move || {
            loop {
                match fields.take(1)?[0] {
                    0x0b => return fields.variable().ok()?,
                    0x01 => fields.take(1)?,
                    0x23 => fields.take(2)?,
                    0x02 => fields.take(4)?,
                    0x03 | 0x08 | 0x09 => fields.sized()?,
                    0x26 => fields.sized().and_then(|_| fields.sized())?,
                    _ => return None,
                };
            }
        })
    }
}

/// Takes fields from the front of some bytes. `None` means that the bytes ran out.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.take(2)?.first_chunk().copied().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.u16()?;
        self.take(length.into())
    }

    /// A variable byte integer.
    #[inline]
    pub fn variable(&mut self) -> Result<Option<usize>, Malformed> {
        let mut value = 0;
        for shift in [0, 7, 14, 21] {
            let Some(&byte) = self.0.split_off_first() else { return Ok(None) };
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(Some(value));
            }
        }
        Err(Malformed("a length of more than four bytes"))
    }
}
