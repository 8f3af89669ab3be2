//! A client's first packet.

use super::properties::Properties;
use super::reason::Reason;
use super::request::{MESSAGE_PROPERTIES, Publication, SHORT, Violation, split};
use super::version::Version;

const AUTHENTICATION_METHOD: u8 = 0x15;
const WILL_DELAY: u8 = 0x18;
const RECEIVE_MAXIMUM: u8 = 0x21;
const MAXIMUM_PACKET_SIZE: u8 = 0x27;

/// A Mosquitto bridge sets this bit of the protocol level.
const BRIDGE: u8 = 0x80;

/// A CONNECT. MQTT 3.1 differs from 3.1.1 only in this packet, and is read as that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connect<'a> {
    pub version: Version,
    pub is_bridge: bool,
    pub clean: bool,
    /// In seconds.
    pub keep_alive: u16,
    pub client_id: &'a str,
    pub username: Option<&'a str>,
    pub password: &'a [u8],
    pub receive_maximum: u16,
    pub largest_packet: u32,
    will: Option<Publication<'a>>,
    will_properties: Vec<u8>,
}

impl<'a> Connect<'a> {
    /// Reads one whole packet. An error comes with the version in which to answer it.
    pub fn read(packet: &'a [u8]) -> Result<Self, (Version, Violation)> {
        let mut version = Version::V311;
        Self::read_noting(packet, &mut version).map_err(|violation| (version, violation))
    }

    pub fn will(&self) -> Option<Publication<'_>> {
        self.will.map(|will| Publication { properties: &self.will_properties, ..will })
    }

    fn read_noting(packet: &'a [u8], version: &mut Version) -> Result<Self, Violation> {
        let (0x10, mut fields) = split(packet)? else {
            return Err(Violation::new(Reason::PROTOCOL_ERROR, "something other than CONNECT"));
        };
        let (name, level) = (fields.sized().ok_or(SHORT)?, fields.byte()?);
        *version = match (name, level & !BRIDGE) {
            (b"MQIsdp", 3) | (b"MQTT", 4) => Version::V311,
            (b"MQTT", 5) => Version::V5,
            _ => return Err(Violation::new(Reason::UNSUPPORTED_VERSION, "an unknown version")),
        };
        let version = *version;
        let flags = fields.byte()?;
        let has = |bit: u8| flags >> bit & 1 == 1;
        let (has_will, qos, retain) = (has(2), flags >> 3 & 3, has(5));
        if has(0) || qos == 3 || (!has_will && (qos > 0 || retain)) {
            return Err(Violation::malformed("CONNECT flags that mean nothing"));
        }
        let keep_alive = fields.u16().ok_or(SHORT)?;

        let (mut receive_maximum, mut largest_packet) = (u16::MAX, u32::MAX);
        for property in Properties::new(fields.properties(version, |_| true)?) {
            match (property.id, property.value) {
                (RECEIVE_MAXIMUM, &[a, b]) => receive_maximum = u16::from_be_bytes([a, b]),
                (MAXIMUM_PACKET_SIZE, &[a, b, c, d]) => {
                    largest_packet = u32::from_be_bytes([a, b, c, d]);
                }
                (AUTHENTICATION_METHOD, _) => {
                    let what = "an authentication method, and only passwords are known";
                    return Err(Violation::new(Reason::BAD_AUTHENTICATION_METHOD, what));
                }
                _ => {}
            }
        }
        if receive_maximum == 0 || largest_packet == 0 {
            return Err(Violation::new(Reason::PROTOCOL_ERROR, "a limit of zero"));
        }

        let client_id = fields.text()?;
        let (mut will, mut will_properties) = (None, Vec::new());
        if has_will {
            let is_allowed = |id| id == WILL_DELAY || MESSAGE_PROPERTIES.contains(&id);
            let properties = Properties::new(fields.properties(version, is_allowed)?);
            // A session ends with its connection, and that cuts any delay short.
            for property in properties.filter(|property| property.id != WILL_DELAY) {
                will_properties.push(property.id);
                will_properties.extend_from_slice(property.value);
            }
            let (topic, payload) = (fields.topic()?, fields.sized().ok_or(SHORT)?);
            will = Some(Publication { topic, payload, qos, retain, properties: &[] });
        }
        let username = has(7).then(|| fields.text()).transpose()?;
        let password = if has(6) { fields.sized().ok_or(SHORT)? } else { &[] };
        if !fields.0.is_empty() {
            return Err(Violation::malformed("a CONNECT that is longer than its fields"));
        }
        Ok(Self {
            version,
            is_bridge: level & BRIDGE != 0,
            clean: has(1),
            keep_alive,
            client_id,
            username,
            password,
            receive_maximum,
            largest_packet,
            will,
            will_properties,
        })
    }
}
