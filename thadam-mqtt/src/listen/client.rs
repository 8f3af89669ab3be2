//! What is kept for one connected client.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::net::SocketAddr;
use std::task::Waker;
use std::time::Duration;

use thadam_plugin::listen::{Sender, Ticket};
use tokio::time::Instant;

use super::acl::Identity;
use super::outbox::Outbox;
use super::stored::Stored;
use crate::wire::{Connect, Version, response};

/// How long a packet may stand unfinished with no more of it coming, whatever the keep-alive.
const LONGEST_PAUSE_IN_PACKET: Duration = Duration::from_secs(30);

/// After this long, a silent client's buffers are freed.
const IDLE_AFTER: Duration = Duration::from_secs(2);

pub struct Client {
    /// Unlike its slot in the table, no other client ever has this.
    pub serial: u64,
    pub who: Identity,
    pub peer: SocketAddr,
    pub version: Version,
    pub is_bridge: bool,
    pub will: Option<Box<Stored>>,
    pub filters: Vec<Box<str>>,
    /// The QoS 2 messages that are taken, and whose PUBREL has not come.
    pub unreleased: HashSet<u16>,
    pub outbox: Outbox,
    pub held: Held,
    pub sender: Sender,
    keep_alive: Duration,
    pub last_heard: Instant,
    pub is_within_packet: bool,
    /// Its input is left unread until the WAL has room.
    pub waits_for_room: bool,
    /// A message did not fit in its outbox. Its connection ends the session, since that may
    /// publish a will, and so must not happen within the delivery of another message.
    pub is_too_slow: bool,
    /// When its session ended. Its connection stays until the replies are written.
    pub ended: Option<Instant>,
    /// Its connection is to be closed now.
    pub is_given_up: bool,
    pub waker: Waker,
}

/// Acknowledgements that wait for their sync, in the order that their messages came.
#[derive(Default)]
pub struct Held {
    pub bytes: Vec<u8>,
    /// How many of the bytes wait for each ticket. Two frames at most are unsynced.
    runs: VecDeque<(Ticket, usize)>,
}

impl Client {
    pub fn new(
        serial: u64,
        connect: &Connect<'_>,
        who: Identity,
        peer: SocketAddr,
        now: Instant,
    ) -> Self {
        Self {
            serial,
            who,
            peer,
            version: connect.version,
            is_bridge: connect.is_bridge,
            will: connect.will().map(|will| Box::new(Stored::new(will))),
            filters: Vec::new(),
            unreleased: HashSet::new(),
            outbox: Outbox::new(connect),
            held: Held::default(),
            sender: Sender::default(),
            keep_alive: Duration::from_secs(connect.keep_alive.into()),
            last_heard: now,
            is_within_packet: false,
            waits_for_room: false,
            is_too_slow: false,
            ended: None,
            is_given_up: false,
            waker: Waker::noop().clone(),
        }
    }

    /// Called every second. Returns whether the client has been silent for too long.
    pub fn has_timed_out(&mut self, now: Instant) -> bool {
        let silence = now - self.last_heard;
        let has_keep_alive = !self.keep_alive.is_zero();
        if self.waits_for_room {
            // Its pings are behind what is left unread, and it would hang up without an answer.
            if silence >= self.keep_alive / 4 {
                self.last_heard = now;
                if has_keep_alive && !self.outbox.has_unread_replies() {
                    self.outbox.replies.extend(response::PINGRESP);
                    self.waker.wake_by_ref();
                }
            }
            return false;
        }
        if self.held.is_waiting() {
            // The wait is for the WAL, and simple clients send no ping until they are acknowledged.
            self.last_heard = now;
            return false;
        }
        if silence >= IDLE_AFTER {
            self.outbox.shrink();
            self.held.bytes.shrink_to_fit();
            self.held.runs.shrink_to_fit();
        }
        (has_keep_alive && silence > self.keep_alive * 3 / 2)
            || (self.is_within_packet && silence > LONGEST_PAUSE_IN_PACKET)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the client `{:.100}` at {}", self.who.client_id, self.peer)
    }
}

impl Held {
    pub fn is_waiting(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Makes the bytes added since the last call wait for `ticket`, and for those before them.
    #[inline]
    pub fn seal(&mut self, ticket: Ticket) {
        let new = self.bytes.len() - self.runs.iter().map(|(_, count)| count).sum::<usize>();
        match self.runs.back_mut() {
            Some((last, count)) if *last >= ticket => *count += new,
            _ if new > 0 => self.runs.push_back((ticket, new)),
            _ => {}
        }
    }

    /// Moves what is synced to `replies`.
    #[inline]
    pub fn release(&mut self, is_synced: impl Fn(Ticket) -> bool, replies: &mut Vec<u8>) {
        while let Some((_, count)) = self.runs.pop_front_if(|(ticket, _)| is_synced(*ticket)) {
            replies.extend_from_slice(&self.bytes[..count]);
            self.bytes.drain(..count);
        }
    }
}
