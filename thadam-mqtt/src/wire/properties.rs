//! The properties of MQTT 5.

use std::fmt;
use std::time::Duration;

pub(super) use thadam_plugin::attribute::Properties;

use super::fields::Fields;

const MESSAGE_EXPIRY: u8 = 0x02;
pub(super) const SUBSCRIPTION_ID: u8 = 0x0b;
const SERVER_REFERENCE: u8 = 0x1c;
const REASON_STRING: u8 = 0x1f;
pub(super) const TOPIC_ALIAS: u8 = 0x23;

/// How many characters of a broker's text are shown.
const LONGEST_REMARK: usize = 200;

/// The properties of a whole packet that answers or disconnects.
fn of_answer(packet: &[u8]) -> Option<Properties<'_>> {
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
    fields.take(length).map(Properties::new)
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
    let end = properties.len() - rest.unread().len();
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
            let property = of_answer(packet)?.find(|property| property.id == id)?;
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
