//! Who is connected and what each listens on. There is no I/O here, and no clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::event::{Action, Change, ClientEvent};

const TAKEN_OVER: u8 = 142;

/// A client that is absent from it is unknown, which is not to say offline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Table {
    /// Since when it knows: the last `started` or `gap`, or else its first event.
    pub since: Option<Timestamp>,
    #[serde(serialize_with = "as_list")]
    pub clients: BTreeMap<Arc<str>, Client>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Client {
    pub clientid: Arc<str>,
    pub username: Box<str>,
    pub connected: bool,
    /// When it connected or disconnected, by the broker's clock.
    pub since: Timestamp,
    /// Why it disconnected.
    pub reason: Option<u8>,
    /// The QoS granted for each filter.
    pub filters: BTreeMap<Box<str>, u8>,
    /// Whether its session was seen from the start, so that `filters` lacks none.
    pub complete: bool,
    /// It connected while it was connected. The end of the older connection may be reported late.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub took_over: bool,
}

/// Why a client disconnected, for the reasons that modbee documents.
pub fn reason_in_words(reason: u8) -> Option<&'static str> {
    match reason {
        0 => Some("left or vanished"),
        139 => Some("server shut down"),
        141 => Some("keep-alive ran out"),
        TAKEN_OVER => Some("session taken over"),
        _ => None,
    }
}

impl Table {
    pub(crate) fn apply(&mut self, event: &ClientEvent<'_>) {
        let Change::Client { id, username, action } = &event.change else {
            *self = Self { since: Some(event.time), clients: BTreeMap::new() };
            return;
        };
        self.since.get_or_insert(event.time);
        let update = |client: &mut Client| client.apply(action, username.as_deref(), event.time);
        if let Some(client) = self.clients.get_mut(&**id) {
            update(client);
        } else {
            let mut client = Client::unknown(id, event.time);
            update(&mut client);
            self.clients.insert(Arc::clone(&client.clientid), client);
        }
    }

    /// Drops the clients that disconnected at or before `time`, and returns when the first of the
    /// others did.
    pub(crate) fn forget_up_to(&mut self, time: Timestamp) -> Option<Timestamp> {
        self.clients.retain(|_, client| client.connected || client.since > time);
        self.clients.values().filter(|client| !client.connected).map(|client| client.since).min()
    }
}

impl Client {
    fn unknown(id: &str, since: Timestamp) -> Self {
        Self {
            clientid: id.into(),
            username: Box::default(),
            connected: false,
            since,
            reason: None,
            filters: BTreeMap::new(),
            complete: false,
            took_over: false,
        }
    }

    fn apply(&mut self, action: &Action<'_>, username: Option<&str>, time: Timestamp) {
        match action {
            // Whichever connection this was, another one has the session.
            Action::Disconnected { reason: TAKEN_OVER } if self.took_over => return,
            Action::Disconnected { reason } => {
                self.connected = false;
                self.since = time;
                self.reason = Some(*reason);
                self.took_over = false;
            }
            Action::Connected { resumed } => {
                self.took_over = self.connected;
                self.connect(time);
                if !resumed {
                    self.filters.clear();
                    self.complete = true;
                }
            }
            Action::Subscribed { filter, qos } => {
                self.seen_at(time);
                self.filters.insert((**filter).into(), *qos);
            }
            Action::Unsubscribed { filter } => {
                self.seen_at(time);
                self.filters.remove(&**filter);
            }
        }
        if let Some(username) = username.filter(|username| **username != *self.username) {
            self.username = username.into();
        }
    }

    fn connect(&mut self, time: Timestamp) {
        self.connected = true;
        self.since = time;
        self.reason = None;
    }

    /// Only a connected client changes its subscriptions.
    fn seen_at(&mut self, time: Timestamp) {
        if !self.connected {
            // Unless this is an old event that the broker sent again, a `connected` was missed.
            self.complete &= time <= self.since;
            self.connect(time);
        }
    }
}

fn as_list<S: Serializer>(
    clients: &BTreeMap<Arc<str>, Client>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(clients.values())
}
