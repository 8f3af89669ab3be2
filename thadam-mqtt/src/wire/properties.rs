//! The properties of MQTT 5.

use std::fmt;
use std::time::Duration;

use super::fields::Fields;

const MESSAGE_EXPIRY: u8 = 0x02;
pub(super) const SUBSCRIPTION_ID: u8 = 0x0b;
const SERVER_REFERENCE: u8 = 0x1c;
const REASON_STRING: u8 = 0x1f;
pub(super) const TOPIC_ALIAS: u8 = 0x23;

/// How many characters of a broker's text are shown.
const LONGEST_REMARK: usize = 200;

/// Reads a list of properties, up to the first that is unknown or cut short.
pub(super) struct Properties<'a>(Fields<'a>);

pub(super) struct Property<'a> {
    pub id: u8,
    /// As it is written, with any length.
    pub value: &'a [u8],
}

impl<'a> Properties<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Fields(bytes))
    }

    /// Of a whole packet that answers or disconnects.
    fn of_answer(packet: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(packet);
        let before_properties = match fields.take(1)?[0] {
            0xe0 => 1,
            0x20 | 0x90 | 0xb0 => 2,
            0x40 => 3,
            _ => return None,
        };
        fields.variable().ok()??;
        fields.take(before_properties)?;
        let length = fields.variable().ok()??;
        fields.take(length).map(Self::new)
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = Property<'a>;

    #[inline]
    fn next(&mut self) -> Option<Property<'a>> {
        let fields = &mut self.0;
        let id = fields.take(1)?[0];
        let rest = fields.0;
        match id {
            0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => _ = fields.take(1)?,
            0x13 | 0x21..=0x23 => _ = fields.take(2)?,
            0x02 | 0x11 | 0x18 | 0x27 => _ = fields.take(4)?,
            0x03 | 0x08 | 0x09 | 0x12 | 0x15 | 0x16 | 0x1a | 0x1c | 0x1f => _ = fields.sized()?,
            0x26 => _ = (fields.sized()?, fields.sized()?),
            SUBSCRIPTION_ID => _ = fields.variable().ok()??,
            _ => return None,
        }
        Some(Property { id, value: &rest[..rest.len() - fields.0.len()] })
    }
}

/// What a message's Message Expiry Interval says of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Never,
    Later,
    Passed,
}

/// A message's properties after it has `waited`. An expiry that has passed is left at one second.
#[inline]
pub(crate) fn age_properties<'a>(
    properties: &'a [u8],
    waited: impl FnOnce() -> Duration,
    buffer: &'a mut Vec<u8>,
) -> (&'a [u8], Expiry) {
    let mut rest = Properties::new(properties);
    let found = rest.find(|property| property.id == MESSAGE_EXPIRY);
    let Some(&interval) = found.and_then(|property| property.value.first_chunk()) else {
        return (properties, Expiry::Never);
    };
    let waited = u32::try_from(waited().as_secs()).unwrap_or(u32::MAX);
    if waited == 0 {
        return (properties, Expiry::Later);
    }
    let left = u32::from_be_bytes(interval).saturating_sub(waited);
    let end = properties.len() - rest.0.0.len();
    buffer.clear();
    buffer.extend_from_slice(properties);
    buffer[end - interval.len()..end].copy_from_slice(&left.max(1).to_be_bytes());
    (buffer, if left == 0 { Expiry::Passed } else { Expiry::Later })
}

/// What a broker said beside a reason code: its Reason String and its Server Reference. It is
/// displayed straight after the [`Reason`](super::Reason), and as nothing if there is neither.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remarks {
    reason_string: Option<String>,
    server_reference: Option<String>,
}

impl Remarks {
    /// Of a whole MQTT 5 packet.
    pub(super) fn of(packet: &[u8]) -> Self {
        let text = |id| {
            let property = Properties::of_answer(packet)?.find(|property| property.id == id)?;
            let bytes = Fields(property.value).sized().filter(|bytes| !bytes.is_empty())?;
            Some(String::from_utf8_lossy(bytes).chars().take(LONGEST_REMARK).collect())
        };
        Self { reason_string: text(REASON_STRING), server_reference: text(SERVER_REFERENCE) }
    }
}

impl fmt::Display for Remarks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Quoting escapes control characters, which must not reach a log or a terminal.
        if let Some(text) = &self.reason_string {
            write!(f, ", saying {text:?}")?;
        }
        if let Some(server) = &self.server_reference {
            write!(f, ", and refers to the server {server:?}")?;
        }
        Ok(())
    }
}
