//! What the scripted broker knows: its connections, its sessions and its messages.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::net::TcpStream;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::packet::{Connect, Packet, Publish, Subscription, Version};
use super::settings::{Refusal, Settings};
use super::wire;

#[derive(Default)]
pub struct State {
    pub settings: Settings,
    pub peers: Vec<Peer>,
    pub sessions: BTreeMap<String, Session>,
    pub retained: BTreeMap<String, Publish>,
    /// When each of the last second's retained messages was stored.
    pub retained_at: VecDeque<Instant>,
    pub accepted: Vec<Publish>,
    pub violations: Vec<String>,
}

/// One connection, open or past.
pub struct Peer {
    pub socket: Option<TcpStream>,
    /// `None` once it is closed. The socket closes when what was queued here is written.
    pub outbox: Option<Sender<(Instant, Vec<u8>)>>,
    pub opened: Instant,
    pub connect: Connect,
    /// The settings that its CONNACK announced.
    pub announced: Option<Settings>,
    pub packets: Vec<Packet>,
    /// The ids of its publishes that have had no PUBACK.
    pub in_flight: HashSet<u16>,
    /// Ids that stay in flight until their PUBACK is due, in the order of sending.
    pub answered: VecDeque<(Instant, u16)>,
    pub most_in_flight: usize,
}

#[derive(Default)]
pub struct Session {
    /// The connection that holds it.
    peer: Option<usize>,
    pub subscriptions: Vec<Subscription>,
    pub queued: VecDeque<Publish>,
    pub unacknowledged: VecDeque<Publish>,
    last_id: u16,
}

impl Peer {
    pub fn send(&self, bytes: Vec<u8>) {
        self.send_after(Duration::ZERO, bytes);
    }

    pub fn acknowledge(&mut self, id: u16, code: u8, delay: Duration) {
        if self.in_flight.contains(&id) {
            self.answered.push_back((Instant::now() + delay, id));
        }
        let reason = self.announced.as_ref().map(Settings::reason_property).unwrap_or_default();
        self.send_after(delay, wire::puback(self.connect.version, id, code, &reason));
    }

    fn send_after(&self, delay: Duration, bytes: Vec<u8>) {
        if let Some(outbox) = &self.outbox {
            outbox.send((Instant::now() + delay, bytes)).ok();
        }
    }

    /// Counts a publish as in flight, and says which rule it breaks.
    pub fn admit(&mut self, publish: &Publish, size: usize) -> Option<&'static str> {
        while let Some((_, id)) = self.answered.pop_front_if(|(due, _)| *due <= Instant::now()) {
            self.in_flight.remove(&id);
        }
        if publish.qos > 0 && !self.in_flight.insert(publish.id) && !publish.duplicate {
            return Some("its packet id is still outstanding");
        }
        self.most_in_flight = self.most_in_flight.max(self.in_flight.len());
        let told = self.announced.as_ref().filter(|_| self.connect.version == Version::V5)?;
        let window = told.receive_maximum_for(&self.connect).unwrap_or(u16::MAX);
        let largest = told.maximum_packet_size.unwrap_or(u32::MAX);
        let rules = [
            (self.in_flight.len() > window.into(), "it exceeds Receive Maximum"),
            (size > largest as usize, "it exceeds Maximum Packet Size"),
            (publish.qos > told.maximum_qos, "it exceeds Maximum QoS"),
            (publish.retain && !told.retain_available, "retain is not available"),
        ];
        rules.into_iter().find_map(|(broken, rule)| broken.then_some(rule))
    }
}

impl Session {
    /// Says whether it had the filter.
    fn unsubscribe(&mut self, filter: &str) -> bool {
        self.subscriptions.extract_if(.., |held| held.filter == filter).count() > 0
    }

    fn enqueue(&mut self, message: &Publish, matched: &[Subscription], limit: usize) {
        let granted = matched.iter().map(|subscription| subscription.qos).max().unwrap_or(0);
        if self.queued.len() >= limit {
            self.queued.pop_front();
        }
        self.queued.push_back(Publish {
            id: 0,
            qos: message.qos.min(granted),
            duplicate: false,
            subscription_ids: matched.iter().filter_map(|subscription| subscription.id).collect(),
            ..message.clone()
        });
    }

    /// Sends what the window has room for.
    fn flush(&mut self, peers: &[Peer], window: u16) {
        let Some(peer) = self.peer.map(|index| &peers[index]) else { return };
        let window = window.min(peer.connect.receive_maximum.unwrap_or(u16::MAX));
        while self.unacknowledged.len() < window.into()
            && let Some(mut message) = self.queued.pop_front()
        {
            if message.qos > 0 {
                self.last_id = self.last_id % u16::MAX + 1;
                message.id = self.last_id;
            }
            let bytes = message.encode(peer.connect.version);
            if peer.connect.maximum_packet_size.is_none_or(|limit| bytes.len() <= limit as usize) {
                peer.send(bytes);
                self.unacknowledged.extend(Some(message).filter(|message| message.qos > 0));
            }
        }
    }
}

impl State {
    /// Answers a CONNECT, and says whether the client is now connected.
    pub fn connect(&mut self, index: usize, connect: &Connect) -> bool {
        let (settings, version) = (self.settings.clone(), connect.version);
        self.peers[index].connect = connect.clone();
        let refusal = match settings.refuses_v5.filter(|_| version == Version::V5) {
            Some(Refusal::OldConnack) => Some(wire::connack(Version::V311, false, 1, &[])),
            Some(Refusal::NewConnack) => Some(wire::connack(version, false, 0x84, &[])),
            Some(Refusal::Close) => Some(Vec::new()),
            None if settings.connack_code == 0 => None,
            None => Some(wire::connack(
                version,
                false,
                settings.connack_code,
                &settings.parting_properties(),
            )),
        };
        if let Some(refusal) = refusal {
            self.peers[index].send(refusal);
            self.close(index);
            return false;
        }

        let mut kept = self.sessions.remove(&connect.client_id);
        if let Some(holder) = kept.as_ref().and_then(|held| held.peer) {
            self.disconnect(holder, 0x8e);
            let is_persistent = self.peers[holder].connect.is_persistent();
            kept.take_if(|_| !is_persistent && !settings.hands_over_clean_sessions);
        }
        kept.take_if(|_| connect.clean_start);
        let present = settings.session_present.unwrap_or(kept.is_some());
        let peer = &mut self.peers[index];
        peer.send(wire::connack(version, present, 0, &settings.connack_properties(connect)));
        peer.announced = Some(settings);

        let session = Session { peer: Some(index), ..kept.unwrap_or_default() };
        for message in &session.unacknowledged {
            peer.send(Publish { duplicate: true, ..message.clone() }.encode(version));
        }
        self.sessions.insert(connect.client_id.clone(), session);
        self.flush();
        true
    }

    pub fn subscribe(&mut self, index: usize, id: u16, subscriptions: &[Subscription]) {
        let (settings, peer) = (&self.settings, &self.peers[index]);
        let Some(session) = self.sessions.get_mut(&peer.connect.client_id) else { return };
        let version = peer.connect.version;
        let mut codes = Vec::new();
        for wanted in subscriptions {
            if wanted.id.is_some() && !settings.subscription_ids_available {
                self.violations.push(format!("`{}` has a subscription identifier", wanted.filter));
            }
            if settings.refuses(wanted) && settings.closes_on_refused_filter {
                return self.disconnect(index, settings.refusal_code);
            }
            let refusal = settings.refuses(wanted).then_some(settings.refusal_code);
            if let Some(code) = refusal.or(settings.is_too_deep(&wanted.filter).then_some(0x8f)) {
                codes.push(if version == Version::V5 { code } else { 0x80 });
                continue;
            }
            let granted =
                [Subscription { qos: wanted.qos.min(settings.maximum_qos), ..wanted.clone() }];
            codes.push(granted[0].qos);
            let is_new = !session.unsubscribe(&wanted.filter);
            if wanted.retain_handling == 0 || wanted.retain_handling == 1 && is_new {
                for message in self.retained.values().filter(|kept| wanted.matches(&kept.topic)) {
                    session.enqueue(message, &granted, settings.queue);
                }
            }
            session.subscriptions.extend(granted);
        }
        if settings.answers_subscribe {
            peer.send(wire::suback(version, id, &settings.reason_property(), &codes));
        }
        self.flush();
    }

    pub fn unsubscribe(&mut self, index: usize, id: u16, filters: &[String]) {
        let peer = &self.peers[index];
        let Some(session) = self.sessions.get_mut(&peer.connect.client_id) else { return };
        let code = |filter: &String| if session.unsubscribe(filter) { 0 } else { 0x11 };
        let codes: Vec<u8> = filters.iter().map(code).collect();
        peer.send(wire::unsuback(peer.connect.version, id, &codes));
    }

    /// A subscriber has acknowledged a message.
    pub fn acknowledged(&mut self, index: usize, id: u16) {
        if let Some(session) = self.sessions.get_mut(&self.peers[index].connect.client_id)
            && let Some(place) = session.unacknowledged.iter().position(|sent| sent.id == id)
        {
            session.unacknowledged.remove(place);
            self.flush();
        }
    }

    /// Takes a client's publish, and acknowledges it.
    pub fn accept(&mut self, index: usize, publish: &Publish, delay: Duration) {
        if publish.retain && self.may_retain() {
            self.retain(publish);
        }
        let unheard = !self.route(publish) && self.settings.reports_no_subscribers;
        self.accepted.push(publish.clone());
        if publish.qos > 0 {
            self.peers[index].acknowledge(publish.id, if unheard { 0x10 } else { 0 }, delay);
        }
    }

    fn may_retain(&mut self) -> bool {
        let Some(most) = self.settings.retained_per_second else { return true };
        self.retained_at.retain(|stored| stored.elapsed() < Duration::from_secs(1));
        let has_room = self.retained_at.len() < most;
        self.retained_at.extend(has_room.then(Instant::now));
        has_room
    }

    /// Stores a message that has the retain flag.
    pub fn retain(&mut self, message: &Publish) {
        if message.payload.is_empty() {
            self.retained.remove(&message.topic);
        } else {
            self.retained.insert(message.topic.clone(), message.clone());
        }
    }

    /// Passes a message to its subscribers, and says whether it has any.
    pub fn route(&mut self, message: &Publish) -> bool {
        let mut heard = false;
        for session in self.sessions.values_mut() {
            let subscriptions = session.subscriptions.iter();
            let matched: Vec<_> =
                subscriptions.filter(|held| held.matches(&message.topic)).cloned().collect();
            for copy in matched.chunks(if self.settings.copy_per_filter { 1 } else { usize::MAX }) {
                let retain = message.retain && copy.iter().any(|held| held.retain_as_published);
                session.enqueue(&Publish { retain, ..message.clone() }, copy, self.settings.queue);
                heard = true;
            }
        }
        self.flush();
        heard
    }

    pub fn disconnect(&mut self, index: usize, code: u8) {
        let peer = &self.peers[index];
        peer.send(wire::disconnect(
            peer.connect.version,
            code,
            &self.settings.parting_properties(),
        ));
        self.close(index);
    }

    pub fn close(&mut self, index: usize) {
        let peer = &mut self.peers[index];
        peer.outbox = None;
        self.sessions.retain(|_, session| {
            session.peer.take_if(|holder| *holder == index).is_none()
                || peer.connect.is_persistent()
        });
    }

    fn flush(&mut self) {
        for session in self.sessions.values_mut() {
            session.flush(&self.peers, self.settings.window);
        }
    }
}
