//! What follows a sync: acknowledgements for publishers, and messages for subscribers.

use std::rc::Rc;

use tokio::time::Instant;

use super::Broker;
use crate::listen::acl::Action;
use crate::listen::stored::Stored;
use crate::wire::{Publication, Reason};

impl Broker {
    /// Called after each sync.
    pub fn synced(&mut self, now: Instant) {
        let capture = self.recorder.capture.clone();
        while let Some((_, publisher, stored)) =
            self.unsynced.pop_front_if(|(ticket, ..)| capture.is_synced(*ticket))
        {
            self.deliver(publisher, &stored, now);
        }
        self.awaiting_sync.retain(|slot| {
            let client = &mut self.clients[*slot];
            client.held.release(|ticket| capture.is_synced(ticket), &mut client.outbox.replies);
            if !client.outbox.replies.is_empty() {
                client.waker.wake_by_ref();
            }
            client.held.is_waiting()
        });
    }

    /// Gives subscribers a message of the listener's own, which is not captured.
    pub fn publish_own(&mut self, message: Publication<'_>, now: Instant) {
        // The serials of clients start at 1.
        self.deliver(0, &Rc::new(Stored::new(message)), now);
    }

    /// Retains a message if it asks for that, and queues it once for each client that subscribes.
    pub(super) fn deliver(&mut self, publisher: u64, stored: &Rc<Stored>, now: Instant) {
        let message = stored.message();
        if message.retain && !self.retained.set(stored, self.recorder.milliseconds(now)) {
            let topic = message.topic;
            let line = format_args!("`{topic:.200}` is not retained: raise `max_retained_bytes`");
            self.log.warn("not_retained", line);
        }
        self.subscriptions.find(message.topic, &mut self.found);
        self.found.retain(|(slot, it)| !it.no_local || self.clients[*slot].serial != publisher);
        self.found.sort_unstable_by_key(|(slot, options)| (*slot, u8::MAX - options.qos));
        self.found.dedup_by_key(|(slot, _)| *slot);
        for &(slot, options) in &self.found {
            let client = &mut self.clients[slot];
            let acl = self.acl.as_ref();
            if acl.is_some_and(|acl| !acl.allows(&client.who, Action::Read, message.topic)) {
                continue;
            }
            if client.outbox.is_full() {
                client.is_too_slow = true;
            } else if !client.is_too_slow {
                let retain = message.retain && options.retain_as_published;
                client.outbox.push_live(stored, options.qos, retain);
            }
            client.waker.wake_by_ref();
        }
    }

    /// For a client that is found [too slow](crate::listen::client::Client::is_too_slow).
    pub fn expel_as_slow(&mut self, slot: usize, now: Instant) {
        let why = "it does not read what is sent to it, or too slowly";
        self.expel(slot, Reason::QUOTA_EXCEEDED, "slow_clients", why, now);
    }
}
