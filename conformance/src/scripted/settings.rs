//! How the scripted broker behaves.

use std::time::Duration;

use super::packet::{Connect, Subscription};
use super::wire;

/// The default is a well-behaved broker with no limits.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The CONNACK code, sent as it is under either version. Any but 0 ends the connection.
    pub connack_code: u8,
    /// How it turns away MQTT 5. `None` speaks it.
    pub refuses_v5: Option<Refusal>,
    /// Claims this in CONNACK, whatever the truth.
    pub session_present: Option<bool>,
    /// Closes each connection this long after its CONNACK.
    pub closes_after: Option<Duration>,
    /// Takes a client whose session is clean and connected for one that has a session, so that a
    /// newcomer with its id inherits it, with its filters.
    pub hands_over_clean_sessions: bool,
    /// The Reason String of each SUBACK, refusal and DISCONNECT, under MQTT 5.
    pub reason_string: Option<String>,
    /// The Server Reference of a refusing CONNACK and of each DISCONNECT, under MQTT 5.
    pub server_reference: Option<String>,
    pub answers_pings: bool,
    pub server_keep_alive: Option<u16>,

    pub receive_maximum: Option<u16>,
    /// Announces no greater Receive Maximum than the client did.
    pub mirrors_receive_maximum: bool,
    /// What it announces.
    pub maximum_packet_size: Option<u32>,
    /// What it enforces, with DISCONNECT 0x95 or, under 3.1.1, a bare close.
    pub disconnects_above: Option<usize>,
    /// A deeper topic gets DISCONNECT 0x90, and a deeper filter SUBACK 0x8F.
    pub most_levels: Option<usize>,
    /// It is announced only if it is 0.
    pub maximum_qos: u8,
    pub retain_available: bool,
    /// How many of its clients' retained messages it stores in a second. The rest are only passed on.
    pub retained_per_second: Option<usize>,
    /// Answers a publish that nobody subscribes to with the success code 0x10.
    pub reports_no_subscribers: bool,

    pub answers_subscribe: bool,
    /// Filters that get a failure code in SUBACK, shared or not.
    pub refused_filters: Vec<String>,
    /// So do the filters that start with one of these.
    pub refused_prefixes: Vec<String>,
    /// That code, under MQTT 5.
    pub refusal_code: u8,
    /// Sends that code in a DISCONNECT instead, or under 3.1.1 just closes.
    pub closes_on_refused_filter: bool,
    pub subscription_ids_available: bool,
    /// Sends a message once for each of a client's filters that it matches, rather than once.
    pub copy_per_filter: bool,
    /// Unacknowledged messages to a subscriber. The client's Receive Maximum can only lower it.
    pub window: u16,
    /// Messages that wait behind the window. Beyond it, the oldest is dropped.
    pub queue: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A 3.1.1 CONNACK with code 1.
    OldConnack,
    /// An MQTT 5 CONNACK with code 0x84.
    NewConnack,
    /// No answer but closing.
    Close,
}

/// What the broker does with one publish. At QoS 0 it sends no PUBACK in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Takes it, and acknowledges.
    Accept,
    /// Takes it, and holds back the PUBACK, and whatever is sent after it, for this long.
    AcceptAfter(Duration),
    /// Drops it, with this reason code in the PUBACK. Under 3.1.1 the PUBACK looks like success.
    Refuse(u8),
    /// Neither takes nor answers it. [`Connection::accept`](super::Connection::accept) can later.
    Withhold,
    /// Drops it and closes the connection.
    Close,
    /// As `Close`, after a DISCONNECT with this reason code under MQTT 5.
    Disconnect(u8),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            connack_code: 0,
            refuses_v5: None,
            session_present: None,
            closes_after: None,
            hands_over_clean_sessions: false,
            reason_string: None,
            server_reference: None,
            answers_pings: true,
            most_levels: None,
            closes_on_refused_filter: false,
            refused_prefixes: Vec::new(),
            refusal_code: 0x87,
            server_keep_alive: None,
            receive_maximum: None,
            mirrors_receive_maximum: false,
            maximum_packet_size: None,
            disconnects_above: None,
            maximum_qos: 1,
            retain_available: true,
            retained_per_second: None,
            reports_no_subscribers: false,
            answers_subscribe: true,
            refused_filters: Vec::new(),
            subscription_ids_available: true,
            copy_per_filter: false,
            window: u16::MAX,
            queue: 1_000_000,
        }
    }
}

impl Settings {
    /// EMQX 5.8.6 with its default settings, as a client on another host meets it.
    pub fn emqx() -> Self {
        Self {
            receive_maximum: Some(32),
            mirrors_receive_maximum: true,
            maximum_packet_size: Some(1 << 20),
            disconnects_above: Some(1 << 20),
            reports_no_subscribers: true,
            refused_filters: vec!["#".to_owned(), "+/#".to_owned()],
            refused_prefixes: vec!["$SYS/".to_owned()],
            hands_over_clean_sessions: true,
            most_levels: Some(128),
            retained_per_second: Some(1000),
            copy_per_filter: true,
            window: 32,
            queue: 1000,
            ..Self::default()
        }
    }

    pub(super) fn is_too_deep(&self, topic: &str) -> bool {
        self.most_levels.is_some_and(|most| topic.split('/').count() > most)
    }

    pub(super) fn refuses(&self, subscription: &Subscription) -> bool {
        [&subscription.filter, subscription.unshared()].into_iter().any(|filter| {
            self.refused_filters.iter().any(|refused| refused == filter)
                || self.refused_prefixes.iter().any(|prefix| filter.starts_with(prefix))
        })
    }

    /// The Reason String, as a property.
    pub(super) fn reason_property(&self) -> Vec<u8> {
        wire::text_property(wire::REASON_STRING, self.reason_string.as_deref())
    }

    /// The properties of a packet that ends a connection.
    pub(super) fn parting_properties(&self) -> Vec<u8> {
        let server = wire::text_property(wire::SERVER_REFERENCE, self.server_reference.as_deref());
        [self.reason_property(), server].concat()
    }

    pub(super) fn receive_maximum_for(&self, client: &Connect) -> Option<u16> {
        let mirrored = client.receive_maximum.filter(|_| self.mirrors_receive_maximum);
        self.receive_maximum.into_iter().chain(mirrored).min()
    }

    pub(super) fn connack_properties(&self, client: &Connect) -> Vec<u8> {
        let mut properties = Vec::new();
        let mut put = |id: u8, value: &[u8]| properties.extend([&[id], value].concat());
        if let Some(maximum) = self.receive_maximum_for(client) {
            put(wire::RECEIVE_MAXIMUM, &maximum.to_be_bytes());
        }
        if let Some(size) = self.maximum_packet_size {
            put(wire::MAXIMUM_PACKET_SIZE, &size.to_be_bytes());
        }
        if let Some(seconds) = self.server_keep_alive {
            put(wire::SERVER_KEEP_ALIVE, &seconds.to_be_bytes());
        }
        if self.maximum_qos == 0 {
            put(wire::MAXIMUM_QOS, &[0]);
        }
        put(wire::RETAIN_AVAILABLE, &[self.retain_available.into()]);
        put(wire::SUBSCRIPTION_IDS_AVAILABLE, &[self.subscription_ids_available.into()]);
        properties
    }
}
