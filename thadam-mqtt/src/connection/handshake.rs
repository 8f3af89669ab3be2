//! The CONNECT, and what the broker answers.

use std::time::Duration;

use bytes::BytesMut;
use rumqttc::mqttbytes::{QoS, v4};
use rumqttc::v5::mqttbytes::{QoS as QoS5, v5};
use thadam_plugin::Failure;
use thadam_plugin::net::Stream;

use super::link::{Link, Lost};
use crate::wire::{Framer, LONGEST_BODY, Malformed, Packet, Reason, Remarks, Version};

pub(super) struct Connect<'a> {
    pub version: Version,
    pub client_id: &'a str,
    /// Empty if there is none, as the password may be too.
    pub username: &'a str,
    pub password: &'a str,
    pub keep_alive: Duration,
    pub persistence: Option<Persistence>,
    pub will: Option<&'a Will>,
}

/// A retained message that the broker publishes when it loses the client.
pub(crate) struct Will {
    pub topic: String,
    pub payload: &'static str,
    pub acknowledged: bool,
}

impl Will {
    fn v5(&self) -> v5::LastWill {
        let qos = if self.acknowledged { QoS5::AtLeastOnce } else { QoS5::AtMostOnce };
        v5::LastWill::new(&self.topic, self.payload, qos, true, None)
    }

    fn v311(&self) -> v4::LastWill {
        let qos = if self.acknowledged { QoS::AtLeastOnce } else { QoS::AtMostOnce };
        v4::LastWill::new(&self.topic, self.payload, qos, true)
    }
}

/// What a subscriber asks of its session. A publisher starts a clean one each time.
#[derive(Clone, Copy)]
pub(crate) struct Persistence {
    pub expiry: Duration,
    pub longest_payload: usize,
}

/// What a broker said when it accepted a connection.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub version: Version,
    pub session_present: bool,
    /// Set if the broker chose an expiry of its own.
    pub session_expiry: Option<Duration>,
    pub receive_maximum: u16,
    pub largest_packet: usize,
    pub has_qos_1: bool,
    pub has_retain: bool,
    pub has_subscription_ids: bool,
}

pub(super) enum HandshakeError {
    Refused {
        version: Version,
        reason: Reason,
        remarks: Remarks,
    },
    Lost(Lost),
    /// The proxy or the WebSocket did not lead to the broker.
    Unreached(Failure),
    /// Connecting is ruled out, as where it would feed one of the pipeline's own sources.
    RuledOut(Failure),
}

impl<E: Into<Lost>> From<E> for HandshakeError {
    fn from(error: E) -> Self {
        Self::Lost(error.into())
    }
}

impl Connect<'_> {
    /// Sends it, and waits for the CONNACK.
    pub async fn exchange(&self, stream: Stream) -> Result<(Link, Grant), HandshakeError> {
        let version = self.version;
        let longest_payload = self.persistence.map_or(0, |persistence| persistence.longest_payload);
        let mut link = Link::new(stream, Framer::new(version, longest_payload));
        link.send(&self.encode()?);

        let (session_present, properties) = loop {
            match link.packet()? {
                None => link.exchange(None).await?,
                Some(Packet::ConnAck { reason: Reason::NORMAL, session_present, bytes }) => {
                    break (session_present, properties(version, bytes)?);
                }
                Some(Packet::ConnAck { reason, .. }) => {
                    return Err(HandshakeError::Refused {
                        version,
                        reason,
                        remarks: link.remarks(),
                    });
                }
                Some(_) => return Err(Malformed("something other than a CONNACK").into()),
            }
        };
        let properties = properties.as_ref();
        let imposed = properties.and_then(|all| all.server_keep_alive).filter(|limit| *limit > 0);
        let imposed = imposed.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        link.keep_alive_within(self.keep_alive.min(imposed));
        Ok((link, Grant::new(version, session_present, properties)))
    }

    fn encode(&self) -> std::io::Result<BytesMut> {
        let mut bytes = BytesMut::new();
        let client_id = self.client_id.to_owned();
        let keep_alive = self.keep_alive.as_secs() as u16;
        let clean = self.persistence.is_none();
        match self.version {
            Version::V5 => {
                // No Maximum Packet Size: brokers would drop larger messages without a word.
                let properties = self.persistence.map(|persistence| v5::ConnectProperties {
                    session_expiry_interval: Some(persistence.expiry.as_secs() as u32),
                    receive_maximum: Some(u16::MAX),
                    ..v5::ConnectProperties::new()
                });
                let login = Some(v5::Login::new(self.username, self.password));
                v5::Connect { keep_alive, client_id, clean_start: clean, properties }
                    .write(&self.will.map(Will::v5), &login, &mut bytes)
                    .map_err(std::io::Error::other)?
            }
            Version::V311 => {
                let login = Some(v4::Login::new(self.username, self.password));
                v4::Connect {
                    keep_alive,
                    clean_session: clean,
                    login,
                    last_will: self.will.map(Will::v311),
                    ..v4::Connect::new(client_id)
                }
                .write(&mut bytes)
                .map_err(std::io::Error::other)?
            }
        };
        Ok(bytes)
    }
}

fn properties(
    version: Version,
    connack: &[u8],
) -> Result<Option<v5::ConnAckProperties>, Malformed> {
    if version == Version::V311 {
        return Ok(None);
    }
    match v5::Packet::read(&mut connack.into(), None) {
        Ok(v5::Packet::ConnAck(connack)) => Ok(connack.properties),
        _ => Err(Malformed("a CONNACK that is not valid MQTT 5")),
    }
}

impl Grant {
    fn new(version: Version, session_present: bool, said: Option<&v5::ConnAckProperties>) -> Self {
        let expiry = said.and_then(|said| said.session_expiry_interval);
        let largest_packet = said.and_then(|said| said.max_packet_size).filter(|size| *size > 0);
        Self {
            version,
            session_present,
            session_expiry: expiry.map(|seconds| Duration::from_secs(seconds.into())),
            receive_maximum: said.and_then(|said| said.receive_max).unwrap_or(u16::MAX).max(1),
            largest_packet: largest_packet
                .map_or(usize::MAX, |size| size as usize)
                .min(LONGEST_BODY),
            has_qos_1: said.and_then(|said| said.max_qos) != Some(0),
            has_retain: said.and_then(|said| said.retain_available) != Some(0),
            has_subscription_ids: version == Version::V5
                && said.and_then(|said| said.subscription_identifiers_available) != Some(0),
        }
    }
}
