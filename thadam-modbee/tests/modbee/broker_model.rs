//! A broker that holds sessions, lets clients act at random, and tells what modbee would.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{START, connected, disconnected, event, subscribed};

#[derive(Debug, Default)]
pub struct Session {
    pub online: bool,
    pub filters: BTreeMap<Box<str>, u8>,
    /// When and why it last came or went.
    pub since: i64,
    pub reason: Option<u8>,
    /// It has expired, which no event tells.
    pub expired: bool,
    /// The reader has been told something of this client since it last started over.
    pub known: bool,
    /// The reader has been told of the session from its start.
    pub followed: bool,
}

pub struct BrokerModel {
    random: Rng,
    now: i64,
    pub sessions: BTreeMap<String, Session>,
}

impl BrokerModel {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), now: 0, sessions: BTreeMap::new() }
    }

    /// Lets `count` things happen, and returns the events that the reader gets.
    pub fn steps(&mut self, count: usize) -> Vec<Value> {
        (0..count).flat_map(|_| self.step()).collect()
    }

    fn step(&mut self) -> Vec<Value> {
        self.now += self.random.i64(0..3);
        match self.random.u8(0..100) {
            0 => self.restart(),
            1 => self.gap(),
            _ => self.act(),
        }
    }

    fn restart(&mut self) -> Vec<Value> {
        let online = std::mem::take(&mut self.sessions).into_iter().filter(|(_, s)| s.online);
        let goodbyes = online.map(|(id, _)| disconnected(&id, self.now, 139));
        goodbyes.chain([json!({ "event": "started", "time": START + self.now })]).collect()
    }

    /// The reader's own session is lost, and things happen that it never hears of.
    fn gap(&mut self) -> Vec<Value> {
        for _ in 0..10 {
            self.act();
        }
        for session in self.sessions.values_mut() {
            (session.known, session.followed) = (false, false);
        }
        vec![json!({ "event": "gap", "time": START + self.now })]
    }

    fn act(&mut self) -> Vec<Value> {
        let (random, now) = (&mut self.random, self.now);
        let id = format!("pump-{}", random.u8(0..8));
        let filter = format!("plant/{id}/cmd/{}", random.u8(0..4));
        let held = self.sessions.get(&id).is_some_and(|session| !session.expired);
        if held && !self.sessions[&id].online && random.u8(0..5) == 0 {
            self.sessions.get_mut(&id).unwrap().expired = true;
            return Vec::new();
        }
        let session = self.sessions.entry(id.clone()).or_default();
        let events = match if session.online { random.u8(0..8) } else { 0 } {
            0 | 1 => {
                let resumed = held && random.bool();
                let mut events = vec![connected(&id, now, resumed)];
                if session.online {
                    // The old connection's end may be told after the new one's start. Only a
                    // reader that knew of the old one can tell which is meant.
                    let late = session.known && random.bool();
                    events.insert(usize::from(late), disconnected(&id, now, 142));
                }
                if !resumed {
                    *session = Session { followed: true, ..Session::default() };
                }
                (session.online, session.since, session.reason) = (true, now, None);
                events
            }
            2 => {
                let reason = if random.bool() { 0 } else { 141 };
                (session.online, session.since, session.reason) = (false, now, Some(reason));
                vec![disconnected(&id, now, reason)]
            }
            3 => match session.filters.remove(&*filter) {
                Some(_) => vec![event("unsubscribed", &id, now, json!({ "filter": filter }))],
                None => Vec::new(),
            },
            4 => return vec![event("subscribe-refused", &id, now, json!({ "filter": "#" }))],
            _ => {
                let granted = random.u8(0..=2);
                session.filters.insert(filter.as_str().into(), granted);
                vec![subscribed(&id, now, &filter, granted)]
            }
        };
        session.known |= !events.is_empty();
        events
    }
}
