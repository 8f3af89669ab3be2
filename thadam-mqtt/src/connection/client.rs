//! From a checked config to an open connection.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_plugin::net::{Address, Credentials, Proxy, Secrets, Stream, dial, open_websocket};
use thadam_plugin::units::Span;
use thadam_plugin::{Failure, LoopGuard, Monitor};
use url::Url;

use super::handshake::{Connect, Grant, HandshakeError, Persistence, Will};
use super::link::{Link, Lost};
use super::refusal::{explain_no_answer, explain_refusal};
use crate::wire::{Reason, Version};

/// How long a broker that could not be reached may then take to start.
const STARTING_FOR: Duration = Duration::from_secs(30);

/// Two clients with one id throw each other out for as long as the other's back-off lasts.
const SHORT_LIVED: Duration = Duration::from_secs(15);

pub(super) const PASSWORD_ALONE: &str = "MQTT 3.1.1 allows no password without a username";

/// Connects to one broker, as one client.
pub(crate) struct Client {
    pub(super) address: Address,
    /// The whole URL, if MQTT goes over a WebSocket.
    pub(super) websocket: Option<Url>,
    pub(super) proxy: Option<Proxy>,
    pub(super) id: String,
    pub(super) username: Option<String>,
    pub(super) protocol: Protocol,
    pub(super) credentials: Credentials,
    pub(super) keep_alive: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) monitor: Monitor,
    pub(super) loop_guard: LoopGuard,
    pub(super) will: Option<Will>,
    pub(super) framing_bytes: usize,
    /// When the last connection was accepted.
    pub(super) connected: Option<Instant>,
    /// When the broker last failed to answer, unless it has accepted a connection since.
    pub(super) unreachable: Option<Instant>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Protocol {
    #[default]
    Auto,
    V5,
    V311,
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

    /// Names the session that the broker keeps for this client.
    pub fn identity(&self) -> String {
        format!("{} on {}", self.id, self.endpoint())
    }

    /// Has each connect fail at a broker where `guard` finds a loop.
    pub fn guard_against_loops(&mut self, guard: LoopGuard) {
        self.loop_guard = guard;
    }

    pub fn set_will(&mut self, will: Will) {
        self.will = Some(will);
    }

    /// About what TLS and a WebSocket add to each write.
    pub fn framing_bytes(&self) -> usize {
        self.framing_bytes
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
        let secrets = self.credentials.load()?;
        let attempt = |version| self.attempt(version, &secrets, persistence);
        let negotiation =
            async {
                if self.protocol == Protocol::V311 {
                    return attempt(Version::V311).await;
                }
                match attempt(Version::V5).await {
                    Err(HandshakeError::Refused {
                        reason: Reason::UNSUPPORTED_VERSION, ..
                    }) if self.protocol == Protocol::Auto => attempt(Version::V311).await,
                    outcome => outcome,
                }
            };
        let (link, grant) = tokio::time::timeout(self.connect_timeout, negotiation)
            .await
            .unwrap_or_else(|_| Err(Lost::Timeout("answer", Span(self.connect_timeout)).into()))
            .map_err(|error| self.explain(error, persistence.is_some()))?;
        self.monitor.detail("protocol", grant.version.name());
        self.connected = Some(Instant::now());
        self.unreachable = None;
        Ok((link, grant))
    }

    /// Words for the end of a connection on which nothing was awaited.
    pub fn explain_loss(&self, lost: &Lost) -> String {
        let message = format!("lost {}: {lost}", self.address);
        let duplicate = self.duplicate_id();
        match lost {
            Lost::Disconnected(Reason::TAKEN_OVER, _) => format!("{message}; there is {duplicate}"),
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
        secrets: &Secrets,
        persistence: Option<Persistence>,
    ) -> Result<(Link, Grant), HandshakeError> {
        if version == Version::V311 && self.username.is_none() && secrets.password().is_some() {
            return Err(HandshakeError::RuledOut(Failure::fatal(format!(
                "{} refuses MQTT 5, and {PASSWORD_ALONE}; set `username`",
                self.address
            ))));
        }
        let stream = self.reach(secrets).await?;
        let connect = Connect {
            version,
            client_id: &self.id,
            username: self.username.as_deref().unwrap_or_default(),
            password: secrets.password().unwrap_or_default(),
            keep_alive: self.keep_alive,
            persistence,
            will: self.will.as_ref(),
        };
        connect.exchange(stream).await
    }

    async fn reach(&self, secrets: &Secrets) -> Result<Stream, HandshakeError> {
        let socket = match &self.proxy {
            Some(proxy) => proxy.tunnel(&self.address).await.map_err(HandshakeError::Unreached)?,
            None => {
                let socket = dial(&self.address).await?;
                let checked = self.loop_guard.check(socket.peer_addr()?, secrets.names_server());
                checked.await.map_err(HandshakeError::RuledOut)?;
                socket
            }
        };
        let stream = secrets.secure(socket).await?;
        let Some(url) = &self.websocket else { return Ok(stream) };
        open_websocket(stream, &self.address, url, "mqtt").await.map_err(HandshakeError::Unreached)
    }

    fn explain(&mut self, error: HandshakeError, is_subscriber: bool) -> Failure {
        match error {
            HandshakeError::Refused { version, reason, remarks } => {
                let failure = explain_refusal(&self.address, version, reason, &remarks);
                // EMQX says this until it has loaded its logins, and by a subscriber's next try
                // after a fatal failure its queue would have overflowed.
                let may_be_starting = reason == Reason::NOT_AUTHORISED
                    && self.unreachable.is_some_and(|since| since.elapsed() < STARTING_FOR);
                if is_subscriber && may_be_starting { Failure::transient(failure) } else { failure }
            }
            HandshakeError::RuledOut(failure) => failure,
            HandshakeError::Unreached(failure) => {
                self.unreachable = Some(Instant::now());
                failure
            }
            HandshakeError::Lost(lost) => {
                self.unreachable = Some(Instant::now());
                explain_no_answer(&self.address, self.proxy.as_ref(), &lost)
            }
        }
    }
}
