//! From a checked config to an open connection.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use rumqttc::mqttbytes::v4;
use rumqttc::v5::mqttbytes::v5;
use thadam_plugin::units::Span;
use thadam_plugin::{Failure, Monitor};
use tokio::net::TcpStream;

use super::config::{Address, Protocol};
use super::credentials::{Credentials, Loaded};
use super::link::Transport;
use super::{Link, Lost, tls};
use crate::wire::{Framer, LONGEST_BODY, Malformed, Packet, Reason, Version};

/// Two clients with one id throw each other out for as long as the other's back-off lasts.
const SHORT_LIVED: Duration = Duration::from_secs(15);

/// Connects to one broker, as one client.
pub(crate) struct Client {
    pub(super) address: Address,
    pub(super) id: String,
    pub(super) protocol: Protocol,
    pub(super) credentials: Credentials,
    pub(super) keep_alive: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) monitor: Monitor,
    /// When the last connection was accepted.
    pub(super) connected: Option<Instant>,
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

/// Why a handshake came to nothing.
enum Denied {
    Refused(Reason),
    Lost(Lost),
}

impl<E: Into<Lost>> From<E> for Denied {
    fn from(error: E) -> Self {
        Self::Lost(error.into())
    }
}

impl Client {
    /// For messages: the host and the port.
    pub fn broker(&self) -> String {
        self.address.to_string()
    }

    /// For telling whether two plugins use the same broker.
    pub fn endpoint(&self) -> String {
        self.address.endpoint()
    }

    pub fn keep_alive(&self) -> Duration {
        self.keep_alive
    }

    pub fn connect_timeout(&self) -> Duration {
        self.connect_timeout
    }

    pub async fn connect(
        &mut self,
        persistence: Option<Persistence>,
    ) -> Result<(Link, Grant), Failure> {
        let credentials = self.credentials.load()?;
        let attempt = |version| self.attempt(version, &credentials, persistence);
        let negotiation = async {
            if self.protocol == Protocol::V311 {
                return attempt(Version::V311).await;
            }
            match attempt(Version::V5).await {
                Err(Denied::Refused(Reason::UNSUPPORTED_VERSION))
                    if self.protocol == Protocol::Auto =>
                {
                    attempt(Version::V311).await
                }
                outcome => outcome,
            }
        };
        let (link, grant) = tokio::time::timeout(self.connect_timeout, negotiation)
            .await
            .unwrap_or_else(|_| Err(Lost::Timeout("answer", Span(self.connect_timeout)).into()))
            .map_err(|denied| self.explain_denial(denied))?;
        self.monitor.detail("protocol", grant.version.name());
        self.connected = Some(Instant::now());
        Ok((link, grant))
    }

    /// Words for the end of a connection on which nothing was awaited.
    pub fn explain_loss(&self, lost: &Lost) -> String {
        let message = format!("lost {}: {lost}", self.address);
        let duplicate = self.duplicate_id();
        match lost {
            Lost::Dismissed(Reason::TAKEN_OVER) => format!("{message}; there is {duplicate}"),
            Lost::Closed if self.connected.is_some_and(|since| since.elapsed() < SHORT_LIVED) => {
                format!("{message} soon after accepting it; if this repeats, look for {duplicate}")
            }
            _ => message,
        }
    }

    pub fn duplicate_id(&self) -> String {
        format!("a duplicate client id `{}`: give each client its own `client_id`", self.id)
    }

    async fn attempt(
        &self,
        version: Version,
        credentials: &Loaded,
        persistence: Option<Persistence>,
    ) -> Result<(Link, Grant), Denied> {
        let socket = TcpStream::connect((self.address.host.as_str(), self.address.port)).await?;
        socket.set_nodelay(true)?;
        let transport: Box<dyn Transport> = match &credentials.tls {
            Some(tls) => Box::new(tls.connect(socket).await?),
            None => Box::new(socket),
        };
        let longest_payload = persistence.map_or(0, |persistence| persistence.longest_payload);
        let mut link = Link::new(transport, Framer::new(version, longest_payload));
        link.send(&self.connect_packet(version, credentials, persistence)?);

        let (session_present, properties) = loop {
            match link.packet()? {
                None => link.exchange(None).await?,
                Some(Packet::ConnAck { reason: Reason::NORMAL, session_present, bytes }) => {
                    break (session_present, properties(version, bytes)?);
                }
                Some(Packet::ConnAck { reason, .. }) => return Err(Denied::Refused(reason)),
                Some(_) => return Err(Malformed("something other than a CONNACK").into()),
            }
        };
        let properties = properties.as_ref();
        let imposed = properties.and_then(|all| all.server_keep_alive).filter(|limit| *limit > 0);
        let imposed = imposed.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        link.keep_alive_within(self.keep_alive.min(imposed));
        Ok((link, Grant::new(version, session_present, properties)))
    }

    fn connect_packet(
        &self,
        version: Version,
        credentials: &Loaded,
        persistence: Option<Persistence>,
    ) -> std::io::Result<BytesMut> {
        let mut bytes = BytesMut::new();
        let (client_id, keep_alive) = (self.id.clone(), self.keep_alive.as_secs() as u16);
        let (login, clean) = (credentials.login.clone(), persistence.is_none());
        match version {
            Version::V5 => {
                // No Maximum Packet Size: brokers would drop larger messages without a word.
                let properties = persistence.map(|persistence| v5::ConnectProperties {
                    session_expiry_interval: Some(persistence.expiry.as_secs() as u32),
                    receive_maximum: Some(u16::MAX),
                    ..v5::ConnectProperties::new()
                });
                let login = login.map(|(username, password)| v5::Login { username, password });
                v5::Connect { keep_alive, client_id, clean_start: clean, properties }
                    .write(&None, &login, &mut bytes)
                    .map_err(std::io::Error::other)?
            }
            Version::V311 => {
                let login = login.map(|(username, password)| v4::Login { username, password });
                v4::Connect {
                    keep_alive,
                    clean_session: clean,
                    login,
                    ..v4::Connect::new(client_id)
                }
                .write(&mut bytes)
                .map_err(std::io::Error::other)?
            }
        };
        Ok(bytes)
    }

    fn explain_denial(&self, denied: Denied) -> Failure {
        let broker = self.broker();
        let lost = match denied {
            Denied::Refused(reason) => return explain_refusal(&broker, reason),
            Denied::Lost(lost) => lost,
        };
        if let Lost::Io(error) = &lost
            && let Some(failure) = tls::explain(error, &broker)
        {
            return failure;
        }
        let advice = match lost {
            Lost::Closed => {
                "if the broker is up, check whether this port wants mqtts://, a client \
                 certificate, or `protocol: v311`"
            }
            Lost::Malformed(_) => "check that `url` names an MQTT port, with mqtts:// for TLS",
            _ => "check `url`, the network, and that the broker is running",
        };
        Failure::transient(format!("cannot connect to {broker}: {lost}; {advice}"))
    }
}

fn explain_refusal(broker: &str, reason: Reason) -> Failure {
    let message = format!("{broker} refused the connection: {reason}");
    let advice = match reason {
        _ if reason.is_passing() || reason.is_vague() => return Failure::transient(message),
        Reason::BAD_LOGIN | Reason::NOT_AUTHORISED => {
            "check `username` and `password_file`, or the client certificate"
        }
        Reason::BAD_CLIENT_ID => "choose a `client_id` that it allows",
        Reason::UNSUPPORTED_VERSION => "set `protocol` to `auto`, or to a version that it speaks",
        _ => "the broker's log should say more",
    };
    Failure::fatal(format!("{message}; {advice}"))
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
