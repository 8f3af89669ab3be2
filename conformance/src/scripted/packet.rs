//! The packets that a client sends, as the scripted broker records them.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    #[default]
    V311,
    V5,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    Connect(Connect),
    Publish(Publish),
    PubAck { id: u16, code: u8 },
    Subscribe { id: u16, subscriptions: Vec<Subscription> },
    Unsubscribe { id: u16, filters: Vec<String> },
    Ping,
    Disconnect { code: u8 },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Connect {
    pub version: Version,
    pub client_id: String,
    pub clean_start: bool,
    pub keep_alive: u16,
    pub username: Option<String>,
    pub password: Option<Vec<u8>>,
    pub session_expiry: Option<u32>,
    pub receive_maximum: Option<u16>,
    pub maximum_packet_size: Option<u32>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Publish {
    /// 0 at QoS 0.
    pub id: u16,
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: u8,
    pub retain: bool,
    pub duplicate: bool,
    /// Left out under 3.1.1.
    pub subscription_ids: Vec<u32>,
    /// Any others, as MQTT 5 writes them.
    pub properties: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    pub filter: String,
    pub qos: u8,
    /// Retained messages are sent: 0, always; 1, if the subscription is new; 2, never.
    pub retain_handling: u8,
    pub retain_as_published: bool,
    pub id: Option<u32>,
}

impl Connect {
    /// Whether the session outlasts the connection.
    pub(super) fn is_persistent(&self) -> bool {
        match self.version {
            Version::V311 => !self.clean_start,
            Version::V5 => self.session_expiry.is_some_and(|seconds| seconds > 0),
        }
    }
}

impl Publish {
    /// At QoS 1, with no id yet.
    pub fn new(topic: &str, payload: impl Into<Vec<u8>>) -> Self {
        Self { topic: topic.to_owned(), payload: payload.into(), qos: 1, ..Self::default() }
    }

    pub fn retained(self) -> Self {
        Self { retain: true, ..self }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        crate::json(&self.payload)
    }
}

impl fmt::Debug for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, topic, payload, qos, retain, .. } = self;
        let start = String::from_utf8_lossy(&payload[..payload.len().min(200)]);
        write!(f, "#{id} {topic:?} qos={qos} retain={retain} {} bytes: {start}", payload.len())
    }
}

impl Subscription {
    /// The filter, less any `$share/GROUP/`.
    pub(super) fn unshared(&self) -> &str {
        let shared = self.filter.strip_prefix("$share/").and_then(|rest| rest.split_once('/'));
        shared.map_or(self.filter.as_str(), |(_, filter)| filter)
    }

    /// A shared subscription matches as its filter alone would.
    pub(super) fn matches(&self, topic: &str) -> bool {
        let filter = self.unshared();
        if topic.starts_with('$') && filter.starts_with(['+', '#']) {
            return false;
        }
        let mut levels = topic.split('/');
        for wanted in filter.split('/') {
            if wanted == "#" {
                return true;
            }
            if !levels.next().is_some_and(|level| wanted == "+" || wanted == level) {
                return false;
            }
        }
        levels.next().is_none()
    }
}
