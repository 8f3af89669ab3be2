//! The publishes in flight on one connection, and their packet ids. No socket, and no clock.

use std::collections::VecDeque;

/// Packet ids run from 1 to this.
const IDS: usize = u16::MAX as usize;

/// An item is queued, then sent, then acknowledged.
///
/// Ids are given out in turn, and never pass the oldest that is outstanding. So no id is in use
/// twice, and an id rests as long as it can before it is used again.
pub struct Window<T> {
    limit: usize,
    /// From the oldest outstanding item on. An acknowledged item leaves a hole.
    slots: VecDeque<Option<T>>,
    /// The id of the first slot, less one.
    first: usize,
    /// How many of the slots have been sent.
    sent: usize,
    in_flight: usize,
}

impl<T> Window<T> {
    /// At most `limit` items are in flight, and as many more are queued.
    pub fn new(limit: u16) -> Self {
        Self { limit: limit.into(), slots: VecDeque::new(), first: 0, sent: 0, in_flight: 0 }
    }

    #[inline]
    pub fn can_queue(&self) -> bool {
        self.slots.len() < IDS && self.slots.len() - self.sent < self.limit
    }

    /// Returns the item's packet id, or `None` unless [`can_queue`](Self::can_queue).
    #[inline]
    pub fn queue(&mut self, item: T) -> Option<u16> {
        self.can_queue().then(|| {
            self.slots.push_back(Some(item));
            self.id_at(self.slots.len() - 1)
        })
    }

    #[inline]
    pub fn can_send(&self) -> bool {
        self.in_flight < self.limit && self.sent < self.slots.len()
    }

    /// Puts the next queued item in flight, if there is room.
    #[inline]
    pub fn send(&mut self) -> Option<&mut T> {
        if !self.can_send() {
            return None;
        }
        self.sent += 1;
        self.in_flight += 1;
        self.slots[self.sent - 1].as_mut()
    }

    /// Gives back the item in flight under `id`, or `None` if there is no such item.
    #[inline]
    pub fn acknowledge(&mut self, id: u16) -> Option<T> {
        let index = (usize::from(id).checked_sub(1)? + IDS - self.first) % IDS;
        let item = self.slots.get_mut(index).filter(|_| index < self.sent)?.take()?;
        self.in_flight -= 1;
        while let Some(None) = self.slots.front() {
            self.slots.pop_front();
            self.first = (self.first + 1) % IDS;
            self.sent -= 1;
        }
        Some(item)
    }

    /// Forgets what is queued and not sent. Its ids are given out again.
    pub fn unqueue(&mut self) {
        self.slots.truncate(self.sent);
    }

    /// The items in flight with their ids, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = (u16, &T)> {
        let sent = self.slots.iter().take(self.sent).enumerate();
        sent.filter_map(|(index, slot)| Some((self.id_at(index), slot.as_ref()?)))
    }

    pub fn in_flight_count(&self) -> usize {
        self.in_flight
    }

    /// Nothing is queued or in flight.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    fn id_at(&self, index: usize) -> u16 {
        ((self.first + index) % IDS + 1) as u16
    }
}
