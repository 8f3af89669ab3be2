//! What waits to be written to one client.

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use super::stored::Stored;
use crate::wire::{Connect, Publication, Version};

/// A client for which this much waits is too slow. One message of any size may come on top.
const MOST_WAITING: usize = 4 << 20;

/// The most that is copied for one write. A larger payload is written from where it is.
const WRITE_BYTES: usize = 16 << 10;

/// A retained message's bytes are held anyway, so only its place in the queue counts.
const RETAINED_COST: usize = 16;

pub struct Outbox {
    /// Whole packets, which go before any message that has not begun.
    pub replies: Vec<u8>,
    version: Version,
    largest_packet: u32,
    queue: VecDeque<Delivery>,
    queued_cost: usize,
    /// What is being written: these bytes, and then the payload of `large`.
    writing: Vec<u8>,
    large: Option<Rc<Stored>>,
    written: usize,
    receive_maximum: u16,
    unacknowledged: u16,
    last_id: u16,
}

struct Delivery {
    stored: Rc<Stored>,
    qos: u8,
    retain: bool,
    cost: usize,
}

impl Outbox {
    pub fn new(connect: &Connect<'_>) -> Self {
        Self {
            replies: Vec::new(),
            version: connect.version,
            largest_packet: connect.largest_packet,
            queue: VecDeque::new(),
            queued_cost: 0,
            writing: Vec::new(),
            large: None,
            written: 0,
            receive_maximum: connect.receive_maximum,
            unacknowledged: 0,
            last_id: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.replies.len() + self.queued_cost >= MOST_WAITING
    }

    pub fn has_unread_replies(&self) -> bool {
        self.replies.len() >= MOST_WAITING / 4
    }

    pub fn push_live(&mut self, stored: &Rc<Stored>, qos: u8, retain: bool) {
        self.push(Delivery { stored: Rc::clone(stored), qos, retain, cost: stored.cost() });
    }

    pub fn push_retained(&mut self, stored: &Rc<Stored>, qos: u8) {
        self.push(Delivery { stored: Rc::clone(stored), qos, retain: true, cost: RETAINED_COST });
    }

    fn push(&mut self, delivery: Delivery) {
        // What the client cannot take is left out, as if it had been sent [MQTT-3.1.2-25].
        if delivery.message().size(self.version) <= self.largest_packet as usize {
            self.queued_cost += delivery.cost;
            self.queue.push_back(delivery);
        }
    }

    pub fn acknowledged(&mut self) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
    }

    /// Forgets the messages that have not begun.
    pub fn drop_messages(&mut self) {
        self.queue = VecDeque::new();
        self.queued_cost = 0;
    }

    /// The bytes to write next. Tell [`advance`](Self::advance) how many were.
    #[inline]
    pub fn next(&mut self) -> &[u8] {
        let large = self.large.as_ref().map_or(0, |large| large.message().payload.len());
        if self.written == self.writing.len() + large {
            self.refill();
        }
        match (self.written.checked_sub(self.writing.len()), &self.large) {
            (Some(done), Some(large)) => &large.message().payload[done..],
            _ => &self.writing[self.written..],
        }
    }

    pub fn advance(&mut self, count: usize) {
        self.written += count;
    }

    /// Frees the buffers that are not in use.
    pub fn shrink(&mut self) {
        self.replies.shrink_to_fit();
        self.writing.shrink_to_fit();
        if self.queue.is_empty() {
            self.queue = VecDeque::new();
        }
    }

    fn refill(&mut self) {
        self.written = 0;
        self.large = None;
        self.writing.clear();
        mem::swap(&mut self.writing, &mut self.replies);
        while self.writing.len() < WRITE_BYTES && self.large.is_none() {
            let has_window = self.unacknowledged < self.receive_maximum;
            let may_go = |next: &mut Delivery| has_window || next.message().qos == 0;
            let Some(delivery) = self.queue.pop_front_if(may_go) else { return };
            self.queued_cost -= delivery.cost;
            let message = delivery.message();
            if message.qos > 0 {
                self.unacknowledged += 1;
                self.last_id = self.last_id % u16::MAX + 1;
            }
            message.write_head(self.version, self.last_id, &mut self.writing);
            if message.payload.len() > WRITE_BYTES {
                self.large = Some(delivery.stored);
            } else {
                self.writing.extend_from_slice(message.payload);
            }
        }
    }
}

impl Delivery {
    fn message(&self) -> Publication<'_> {
        let message = self.stored.message();
        Publication { qos: message.qos.min(self.qos), retain: self.retain, ..message }
    }
}
