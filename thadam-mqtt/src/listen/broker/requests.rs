//! What is done with each packet of a client.

use std::rc::Rc;

use serde_json::json;
use thadam_plugin::filter::TopicFilter;
use thadam_plugin::listen::Ticket;
use thadam_plugin::message::OWN_TOPICS;
use tokio::time::Instant;

use super::{Broker, LARGEST_HEADERS};
use crate::listen::acl::Action;
use crate::listen::stored::Stored;
use crate::listen::subscriptions;
use crate::wire::{
    Options, Publication, Reason, Reply, Request, Version, Violation, packet_size, response,
};

/// How many subscriptions one client may have, the memory for one, and that for all of all clients.
const MOST_FILTERS: usize = 1000;
const LARGEST_FILTER_COST: usize = 16 << 10;
const SUBSCRIPTIONS_OF_ALL: usize = 128 << 20;

const TOO_LARGE: Violation =
    Violation::new(Reason::TOO_LARGE, "a packet that is over `max_message_bytes`");

/// How far [`Broker::receive`] got.
#[derive(Default)]
pub struct Received {
    pub bytes: usize,
    /// The next packet is whole, and must wait until the WAL has room.
    pub needs_room: bool,
    /// Some acknowledgement must wait for the next sync.
    awaits_sync: bool,
}

impl Broker {
    /// Acts on the whole packets at the start of `input`.
    pub fn receive(&mut self, slot: usize, input: &[u8], now: Instant) -> Received {
        let mut received = Received::default();
        let outcome = self.take_packets(slot, input, now, &mut received);
        let client = &mut self.clients[slot];
        client.last_heard = now;
        client.is_within_packet = received.bytes < input.len();
        let ticket = match received.awaits_sync {
            true => self.recorder.capture.ticket_for(&mut client.sender, now),
            false => Ticket::default(),
        };
        let is_deaf = client.outbox.has_unread_replies();
        self.hold(slot, ticket);
        match outcome {
            Ok(true) => self.end(slot, Reason::NORMAL, now),
            Err(Violation { reason, what }) => {
                let kind = if reason == Reason::TOO_LARGE { "oversized" } else { "bad_packets" };
                self.expel(slot, reason, kind, format_args!("it sent {what}"), now);
            }
            Ok(false) if is_deaf => self.expel_as_slow(slot, now),
            Ok(false) => {}
        }
        received
    }

    /// Returns whether the client has said goodbye.
    fn take_packets(
        &mut self,
        slot: usize,
        input: &[u8],
        now: Instant,
        received: &mut Received,
    ) -> Result<bool, Violation> {
        // One read is taken whole or not at all, so that nothing of it need be kept.
        let has_room = self.recorder.capture.has_room();
        let version = self.clients[slot].version;
        while self.clients[slot].ended.is_none() {
            let rest = &input[received.bytes..];
            let Some(size) = packet_size(rest)? else { return Ok(false) };
            if size > LARGEST_HEADERS && (size > self.largest_packet() || rest[0] >> 4 != 3) {
                return Err(TOO_LARGE);
            }
            let Some(packet) = rest.get(..size) else { return Ok(false) };
            let request = Request::read(version, packet)?;
            if !has_room && self.needs_room(slot, &request) {
                received.needs_room = true;
                return Ok(false);
            }
            received.bytes += size;
            let client = &mut self.clients[slot];
            match request {
                Request::Publish { message, .. }
                    if message.payload.len() > self.settings.largest_payload =>
                {
                    return Err(TOO_LARGE);
                }
                Request::Publish { id, message } => {
                    received.awaits_sync |= self.publish(slot, id, &message, now);
                }
                Request::PubAck => client.outbox.acknowledged(),
                Request::PubRel { id } => {
                    client.unreleased.remove(&id);
                    client.outbox.replies.extend(Reply::Complete.to(id));
                }
                Request::Subscribe { id, filters } => {
                    let subscribe = |(text, options)| self.subscribe(slot, text, options, now);
                    let codes = filters.into_iter().map(subscribe).collect();
                    response::subscribed(
                        version,
                        id,
                        codes,
                        &mut self.clients[slot].outbox.replies,
                    );
                }
                Request::Unsubscribe { id, filters } => {
                    let existed: Vec<_> =
                        filters.into_iter().map(|text| self.unsubscribe(slot, text, now)).collect();
                    let replies = &mut self.clients[slot].outbox.replies;
                    response::unsubscribed(version, id, &existed, replies);
                }
                Request::Ping => client.outbox.replies.extend(response::PINGRESP),
                Request::Disconnect { keeps_will } => {
                    client.will.take_if(|_| !keeps_will);
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn needs_room(&self, slot: usize, request: &Request<'_>) -> bool {
        match request {
            Request::Publish { message, .. } => {
                self.is_captured(message.topic) || !self.may_publish(slot, message.topic)
            }
            Request::Subscribe { .. } | Request::Unsubscribe { .. } => {
                !self.recorder.takes_events()
            }
            _ => false,
        }
    }

    #[inline]
    fn is_captured(&self, topic: &str) -> bool {
        let topics = self.settings.topics.as_ref();
        topics.is_none_or(|filters| filters.iter().any(|filter| filter.matches(topic)))
    }

    #[inline]
    fn may_publish(&self, slot: usize, topic: &str) -> bool {
        !topic.starts_with(OWN_TOPICS)
            && self
                .acl
                .as_ref()
                .is_none_or(|acl| acl.allows(&self.clients[slot].who, Action::Write, topic))
    }

    /// Returns whether its acknowledgement must wait for a sync.
    #[inline]
    fn publish(&mut self, slot: usize, id: u16, message: &Publication<'_>, now: Instant) -> bool {
        let reply = if message.qos == 2 { Reply::Received } else { Reply::Acknowledged };
        let is_allowed = self.may_publish(slot, message.topic);
        let client = &mut self.clients[slot];
        if !is_allowed && (message.qos == 0 || client.version == Version::V5) {
            if message.qos > 0 {
                response::deny(reply, id, &mut client.held.bytes);
            }
            self.report_denial(slot, message.topic);
            return false;
        }
        if message.qos > 0 {
            client.held.bytes.extend_from_slice(&reply.to(id));
        }
        if message.qos == 2 && !client.unreleased.insert(id) {
            return false;
        }
        if !is_allowed {
            // MQTT 3.1.1 cannot refuse it, and the client would send it again for ever.
            let fault = self.report_denial(slot, message.topic);
            self.recorder.message(&self.clients[slot], message, Some(&fault), now);
            return true;
        }
        self.accept(slot, message, now) && message.qos > 0
    }

    pub(super) fn publish_will(&mut self, slot: usize, will: &Stored, now: Instant) {
        let message = will.message();
        if self.may_publish(slot, message.topic) {
            self.recorder.overdraw(will.cost());
            self.accept(slot, &message, now);
        } else {
            self.report_denial(slot, message.topic);
        }
    }

    /// Returns whether the message is captured. Subscribers then get it after its sync.
    #[inline]
    fn accept(&mut self, slot: usize, message: &Publication<'_>, now: Instant) -> bool {
        let (client, is_captured) = (&self.clients[slot], self.is_captured(message.topic));
        if is_captured {
            self.recorder.message(client, message, None, now);
        }
        self.subscriptions.find(message.topic, &mut self.found);
        if message.retain || !self.found.is_empty() {
            let stored = Rc::new(Stored::new(*message));
            if is_captured {
                self.unsynced.push_back((self.recorder.capture.ticket(), client.serial, stored));
            } else {
                self.deliver(client.serial, &stored, now);
            }
        }
        is_captured
    }

    /// Returns the reason, for quarantine.
    #[cold]
    fn report_denial(&self, slot: usize, topic: &str) -> String {
        let client = &self.clients[slot];
        let login = client.who.login.as_ref();
        let login = login.map_or("no login".to_owned(), |name| format!("the login `{name:.100}`"));
        let rule = if topic.starts_with(OWN_TOPICS) { "Thadam" } else { "`acl_file`" };
        let reason =
            format!("{rule} does not let {client}, with {login}, publish to `{topic:.200}`");
        self.log.warn("publishes_denied", &reason);
        reason
    }

    /// Returns the QoS granted, or the code of a refusal.
    fn subscribe(&mut self, slot: usize, text: &str, mut options: Options, now: Instant) -> u8 {
        let client = &mut self.clients[slot];
        let is_new = !client.filters.iter().any(|filter| **filter == *text);
        let cost = if is_new { subscriptions::cost(text) } else { 0 };
        let fits = client.filters.len() + usize::from(is_new) <= MOST_FILTERS
            && cost <= LARGEST_FILTER_COST
            && self.subscriptions_cost + cost <= SUBSCRIPTIONS_OF_ALL
            && !client.outbox.is_full();
        let checked = match TopicFilter::try_from(text.to_owned()) {
            Err(_) => Err(Reason::BAD_FILTER),
            Ok(_) if text.starts_with("$share/") => Err(Reason::NO_SHARED_SUBSCRIPTIONS),
            Ok(filter) => fits.then_some(filter).ok_or(Reason::QUOTA_EXCEEDED),
        };
        let filter = match checked {
            Ok(filter) => filter,
            Err(reason) => {
                let line = format_args!("refused {client} the filter `{text:.200}`: {reason}");
                self.log.warn("subscriptions_refused", line);
                return reason.0;
            }
        };

        options.qos = options.qos.min(1);
        // A bridge asks for these by its protocol level, so that it makes no loop.
        options.no_local |= client.is_bridge;
        options.retain_as_published |= client.is_bridge;
        self.subscriptions.insert(text, slot, options);
        self.subscriptions_cost += cost;
        client.filters.extend(is_new.then(|| text.into()));
        if options.retain_handling == 0 || (options.retain_handling == 1 && is_new) {
            for stored in self.retained.matching(&filter) {
                let topic = stored.message().topic;
                if self.acl.as_ref().is_none_or(|acl| acl.allows(&client.who, Action::Read, topic))
                {
                    client.outbox.push_retained(stored, options.qos);
                }
            }
        }
        let members = json!({ "filter": text, "qos": options.qos });
        self.recorder.event("subscribed", Some(&client.who), members, now);
        options.qos
    }

    /// Returns whether the client had the filter.
    fn unsubscribe(&mut self, slot: usize, text: &str, now: Instant) -> bool {
        let client = &mut self.clients[slot];
        let Some(at) = client.filters.iter().position(|it| **it == *text) else { return false };
        client.filters.swap_remove(at);
        self.subscriptions.remove(text, slot);
        self.subscriptions_cost -= subscriptions::cost(text);
        self.recorder.event("unsubscribed", Some(&client.who), json!({ "filter": text }), now);
        true
    }
}
