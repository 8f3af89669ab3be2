//! The session rules. There is no socket here, and the time is passed in.
//!
//! A client is known by its slot in the table, from [`Broker::connect`] to [`Broker::remove`].
//! This file has a session's start and end, `requests` what it asks for, and `delivery` what it gets.

mod delivery;
mod requests;

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::mem;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use thadam_plugin::Monitor;
use thadam_plugin::filter::TopicFilter;
use thadam_plugin::listen::{QuietLog, Ticket};
use tokio::time::Instant;

use super::acl::{Acl, Identity};
use super::client::Client;
use super::passwords::Passwords;
use super::recorder::Recorder;
use super::retained::Retained;
use super::stored::Stored;
use super::subscriptions::{self, Subscriptions};
use crate::rebirth::RebirthCommands;
use crate::wire::{Connect, Options, Reason, response};

/// What a packet may hold beside its payload. Any packet but a PUBLISH has at most this.
pub const LARGEST_HEADERS: usize = 192 << 10;

/// How long a client whose session has ended is given to take its last replies.
const LAST_REPLIES_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Settings {
    pub topics: Option<Vec<TopicFilter>>,
    pub largest_payload: usize,
    pub client_events: bool,
    pub rebirth: Option<RebirthCommands>,
    pub monitor: Monitor,
}

pub struct Broker {
    pub clients: Clients,
    pub recorder: Recorder,
    pub retained: Retained,
    settings: Settings,
    log: QuietLog,
    passwords: Option<Arc<Passwords>>,
    acl: Option<Arc<Acl>>,
    by_id: HashMap<Box<str>, usize>,
    last_serial: u64,
    subscriptions: Subscriptions,
    subscriptions_cost: usize,
    found: Vec<(usize, Options)>,
    /// The clients that have acknowledgements held.
    awaiting_sync: Vec<usize>,
    /// Captured messages that subscribers get once they are synced, with their publishers' serials.
    unsynced: VecDeque<(Ticket, u64, Rc<Stored>)>,
}

#[derive(Default)]
pub struct Clients {
    slots: Vec<Option<Client>>,
    free: Vec<usize>,
}

impl Clients {
    pub fn get_mut(&mut self, slot: usize) -> Option<&mut Client> {
        self.slots.get_mut(slot)?.as_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.len() == self.free.len()
    }

    fn insert(&mut self, client: Client) -> usize {
        let slot = self.free.pop().unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(slot + 1), || None);
        self.slots[slot] = Some(client);
        slot
    }
}

impl Index<usize> for Clients {
    type Output = Client;

    fn index(&self, slot: usize) -> &Client {
        self.slots[slot].as_ref().expect("a client stays until its connection removes it")
    }
}

impl IndexMut<usize> for Clients {
    fn index_mut(&mut self, slot: usize) -> &mut Client {
        self.get_mut(slot).expect("a client stays until its connection removes it")
    }
}

impl Broker {
    pub fn new(
        settings: Settings,
        mut recorder: Recorder,
        retained: Retained,
        log: QuietLog,
        now: Instant,
    ) -> Self {
        recorder.event("started", None, json!({}), now);
        Self {
            clients: Clients::default(),
            recorder,
            retained,
            settings,
            log,
            passwords: None,
            acl: None,
            by_id: HashMap::new(),
            last_serial: 0,
            subscriptions: Subscriptions::default(),
            subscriptions_cost: 0,
            found: Vec::new(),
            awaiting_sync: Vec::new(),
            unsynced: VecDeque::new(),
        }
    }

    /// Starts the session of a client that has been admitted.
    pub fn connect(
        &mut self,
        connect: &Connect<'_>,
        login: Option<&str>,
        peer: SocketAddr,
        now: Instant,
    ) -> usize {
        self.last_serial += 1;
        let assigned = connect
            .client_id
            .is_empty()
            .then(|| format!("thadam-{:x}-{}", self.recorder.milliseconds(now), self.last_serial));
        let client_id = assigned.as_deref().unwrap_or(connect.client_id);
        if let Some(&old) = self.by_id.get(client_id) {
            let why = format_args!("{peer} connected with the same id");
            self.expel(old, Reason::TAKEN_OVER, "takeovers", why, now);
        }
        let who = Identity { client_id: client_id.into(), login: login.map(Into::into) };
        self.recorder.event("connected", Some(&who), json!({ "resumed": false }), now);

        let mut client = Client::new(self.last_serial, connect, who, peer, now);
        let largest = u32::try_from(self.largest_packet()).unwrap_or(u32::MAX);
        response::accept(connect.version, largest, assigned.as_deref(), &mut client.outbox.replies);
        let slot = self.clients.insert(client);
        self.by_id.insert(client_id.into(), slot);
        slot
    }

    /// Ends a session for what its client did, and logs that under the counter `kind`.
    pub fn expel(
        &mut self,
        slot: usize,
        reason: Reason,
        kind: &'static str,
        why: impl Display,
        now: Instant,
    ) {
        let client = &self.clients[slot];
        if client.ended.is_none() {
            self.log.warn(kind, format_args!("disconnected {client}: {why}"));
            self.end(slot, reason, now);
        }
    }

    /// Ends a session, once. The reason is `NORMAL` if the client went by itself.
    pub fn end(&mut self, slot: usize, reason: Reason, now: Instant) {
        let client = &mut self.clients[slot];
        if client.ended.is_some() {
            return;
        }
        client.ended = Some(now);
        client.outbox.drop_messages();
        client.waker.wake_by_ref();
        if reason != Reason::NORMAL {
            response::disconnect(client.version, reason, &mut client.held.bytes);
        }
        self.by_id.remove(&client.who.client_id);
        for filter in mem::take(&mut client.filters) {
            self.subscriptions.remove(&filter, slot);
            self.subscriptions_cost -= subscriptions::cost(&filter);
        }
        // At a stop the device has not failed, and its will would say that it has.
        if let Some(will) = client.will.take().filter(|_| reason != Reason::SHUTTING_DOWN) {
            self.publish_will(slot, &will, now);
        }
        let who = &self.clients[slot].who;
        self.recorder.event("disconnected", Some(who), json!({ "reason": reason.0 }), now);
        self.hold(slot, Ticket::default());
    }

    /// Frees the slot of a client whose connection is closed.
    pub fn remove(&mut self, slot: usize, now: Instant) {
        self.end(slot, Reason::NORMAL, now);
        if self.clients[slot].held.is_waiting() {
            self.awaiting_sync.retain(|other| *other != slot);
        }
        self.clients.slots[slot] = None;
        self.clients.free.push(slot);
    }

    pub fn shut_down(&mut self, now: Instant) {
        for slot in 0..self.clients.slots.len() {
            if self.clients.get_mut(slot).is_some() {
                self.end(slot, Reason::SHUTTING_DOWN, now);
            }
        }
    }

    /// Called every second, in place of a timer for each client.
    pub fn sweep(&mut self, now: Instant) {
        for slot in 0..self.clients.slots.len() {
            let Some(client) = self.clients.get_mut(slot) else { continue };
            if let Some(ended) = client.ended {
                client.is_given_up = now >= ended + LAST_REPLIES_WITHIN;
                client.waker.wake_by_ref();
            } else if client.has_timed_out(now) {
                self.expel(slot, Reason::KEEP_ALIVE_TIMEOUT, "timeouts", "it fell silent", now);
            }
        }
        self.retained.expire(self.recorder.milliseconds(now));
        self.settings.monitor.detail("clients", self.by_id.len().to_string());
    }

    /// Applies the files as they are now. A login that is gone or changed loses its sessions.
    pub fn set_access(
        &mut self,
        passwords: Option<Arc<Passwords>>,
        acl: Option<Arc<Acl>>,
        now: Instant,
    ) {
        self.acl = acl;
        let old = mem::replace(&mut self.passwords, passwords.clone());
        let Some((old, new)) = old.zip(passwords).filter(|(old, new)| !Arc::ptr_eq(old, new))
        else {
            return;
        };
        for slot in 0..self.clients.slots.len() {
            let login = self.clients.get_mut(slot).and_then(|client| client.who.login.as_ref());
            if login.is_some_and(|login| old.of(login) != new.of(login)) {
                let why = "its login was removed or changed";
                self.expel(slot, Reason::NOT_AUTHORISED, "logins_revoked", why, now);
            }
        }
    }

    /// Whether a login is as it was in the file that it was `checked` against.
    pub fn still_admits(&self, login: &str, checked: &Passwords) -> bool {
        self.passwords.as_ref().is_some_and(|current| current.of(login) == checked.of(login))
    }

    fn largest_packet(&self) -> usize {
        self.settings.largest_payload + LARGEST_HEADERS
    }

    /// Makes the client's new acknowledgements wait for `ticket`.
    fn hold(&mut self, slot: usize, ticket: Ticket) {
        let (client, capture) = (&mut self.clients[slot], &self.recorder.capture);
        let was_waiting = client.held.is_waiting();
        client.held.seal(ticket);
        if !was_waiting {
            client.held.release(|ticket| capture.is_synced(ticket), &mut client.outbox.replies);
            self.awaiting_sync.extend(client.held.is_waiting().then_some(slot));
        }
    }
}
