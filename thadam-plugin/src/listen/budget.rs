//! The memory that the unfinished messages of all connections share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

/// Room for four of the largest messages. When it runs out, the message that has come slowest loses
/// its place, so clients that stall cannot keep the others out. Clones share it.
#[derive(Clone)]
pub struct Budget(Rc<RefCell<Holders>>);

struct Holders {
    limit: usize,
    held: usize,
    next_id: u64,
    by_id: HashMap<u64, Holder>,
}

struct Holder {
    bytes: usize,
    since: Instant,
    waker: Option<Waker>,
}

/// One unfinished message's part of a [`Budget`]. Dropping it gives that back.
pub struct Share {
    budget: Budget,
    id: u64,
}

impl Budget {
    pub fn new(max_message_bytes: usize) -> Self {
        // Headers need room too, however small the largest message is.
        let limit = max_message_bytes.max(1 << 20).saturating_mul(4);
        Self(Rc::new(RefCell::new(Holders { limit, held: 0, next_id: 0, by_id: HashMap::new() })))
    }

    /// An empty share, for a message that begins `now`.
    pub fn share(&self, now: Instant) -> Share {
        let mut holders = self.0.borrow_mut();
        let id = holders.next_id;
        holders.next_id += 1;
        holders.by_id.insert(id, Holder { bytes: 0, since: now, waker: None });
        Share { budget: self.clone(), id }
    }
}

impl Holders {
    fn remove(&mut self, id: u64) -> Option<Holder> {
        self.by_id.remove(&id).inspect(|holder| self.held -= holder.bytes)
    }

    fn slowest(&self, now: Instant) -> Option<u64> {
        let slowness = |holder: &Holder| (now - holder.since).as_secs_f64() / holder.bytes as f64;
        let holding = self.by_id.iter().filter(|(_, holder)| holder.bytes > 0);
        holding.max_by(|a, b| slowness(a.1).total_cmp(&slowness(b.1))).map(|(id, _)| *id)
    }
}

impl Share {
    /// Notes that the message now holds `bytes`: those that have come, not those that it announced.
    /// Returns false if it has lost its place, and must be given up.
    #[must_use]
    pub fn hold(&self, bytes: usize, now: Instant) -> bool {
        let holders = &mut *self.budget.0.borrow_mut();
        let Some(holder) = holders.by_id.get_mut(&self.id) else { return false };
        holders.held = holders.held - holder.bytes + bytes;
        holder.bytes = bytes;
        while holders.held > holders.limit
            && let Some(slowest) = holders.slowest(now)
        {
            if let Some(waker) = holders.remove(slowest).and_then(|holder| holder.waker) {
                waker.wake();
            }
        }
        holders.by_id.contains_key(&self.id)
    }

    /// Resolves when the message has lost its place. Wait for it beside the next read.
    pub async fn lost(&self) {
        std::future::poll_fn(|cx| self.poll_lost(cx)).await;
    }

    /// As [`lost`](Self::lost).
    pub fn poll_lost(&self, cx: &mut Context<'_>) -> Poll<()> {
        match self.budget.0.borrow_mut().by_id.get_mut(&self.id) {
            Some(holder) => {
                holder.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.borrow_mut().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const LARGEST: usize = 16 << 20;

    #[test]
    fn the_slowest_message_makes_room_and_a_finished_one_gives_its_room_back() {
        let (budget, start) = (Budget::new(LARGEST), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let stalled: Vec<_> = (0..4).map(|second| budget.share(at(second))).collect();
        assert!(stalled.iter().all(|share| share.hold(LARGEST, at(4))));

        let quick = budget.share(at(60));
        assert!(quick.hold(LARGEST, at(61)));
        drop(quick);
        assert!(budget.share(at(62)).hold(LARGEST, at(63)));
        let kept: Vec<_> = stalled.iter().map(|share| share.hold(LARGEST, at(64))).collect();
        assert_eq!(kept, [false, true, true, true]);
    }
}
