//! Captures clients' messages with their attributes, and the events about the clients.

use serde_json::{Value, json};
use thadam_plugin::attribute::{Attribute, AttributeWriter};
use thadam_plugin::listen::SharedCapture;
use thadam_plugin::message::{CLIENT_EVENTS, Message};
use tokio::time::Instant;

use super::acl::Identity;
use super::client::Client;
use crate::wire::Publication;

/// Wills and events cannot wait for room. Once a full frame has taken this much of them, clients
/// wait before they connect or subscribe.
const MOST_OVERDRAWN: usize = 4 << 20;

pub struct Recorder {
    pub capture: SharedCapture,
    has_events: bool,
    attributes: AttributeWriter,
    /// The client, QoS and retain flag that `attributes` holds, if it holds no properties.
    attributes_of: Option<(u64, u8, bool)>,
    overdrawn: usize,
    /// One moment on both clocks, the second in milliseconds since 1970.
    clocks: (Instant, u64),
}

impl Recorder {
    pub fn new(capture: SharedCapture, has_events: bool, clocks: (Instant, u64)) -> Self {
        let attributes = AttributeWriter::default();
        Self { capture, has_events, attributes, attributes_of: None, overdrawn: 0, clocks }
    }

    pub fn set_clocks(&mut self, clocks: (Instant, u64)) {
        self.clocks = clocks;
    }

    pub fn milliseconds(&self, now: Instant) -> u64 {
        self.clocks.1 + (now - self.clocks.0).as_millis() as u64
    }

    /// Whether a client may do what leads to an event or a will.
    pub fn takes_events(&self) -> bool {
        self.capture.has_room() || self.overdrawn < MOST_OVERDRAWN
    }

    pub fn overdraw(&mut self, bytes: usize) {
        self.overdrawn = if self.capture.has_room() { 0 } else { self.overdrawn + bytes };
    }

    #[inline]
    pub fn message(
        &mut self,
        client: &Client,
        sent: &Publication<'_>,
        fault: Option<&str>,
        now: Instant,
    ) {
        let plain = sent.properties.is_empty().then_some((client.serial, sent.qos, sent.retain));
        if plain.is_none() || plain != self.attributes_of {
            self.attributes_of = plain;
            self.attributes.clear();
            let attributes = [
                Some(Attribute::Qos(sent.qos)),
                sent.retain.then_some(Attribute::Retain),
                plain.is_none().then_some(Attribute::Properties(sent.properties)),
                Some(Attribute::ClientId(&client.who.client_id)),
                client.who.login.as_deref().map(Attribute::Login),
            ];
            attributes.into_iter().flatten().for_each(|one| self.attributes.push(one));
        }
        let mut message = Message::new(sent.topic, sent.payload);
        message.attributes = self.attributes.attributes();
        message.fault = fault;
        self.capture.push(now, message);
    }

    /// One event in modbee's form. `members` is an object with what only this kind has.
    pub fn event(&mut self, kind: &str, who: Option<&Identity>, members: Value, now: Instant) {
        if !self.has_events {
            return;
        }
        let mut event = json!({ "event": kind });
        if let Some(who) = who {
            event["clientid"] = json!(who.client_id);
            event["username"] = json!(who.login.as_deref().unwrap_or_default());
        }
        for (name, value) in members.as_object().into_iter().flatten() {
            event[name] = value.clone();
        }
        event["time"] = self.milliseconds(now).into();
        let payload = event.to_string();
        self.overdraw(payload.len());
        self.capture.push(now, Message::new(&format!("{CLIENT_EVENTS}{kind}"), payload.as_bytes()));
    }
}
