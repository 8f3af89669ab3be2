//! The caps of a sink's `delivery` block.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Unused allowance is kept for this long, which makes up for timers that ring late.
const SLACK: Duration = Duration::from_millis(20);

/// Keeps what a sink sends under so many bytes and messages a second. Clones share one account.
///
/// Send once [`ready_at`](Self::ready_at) has come, and then [`spend`](Self::spend) what it took.
#[derive(Clone, Debug)]
pub struct Throttle {
    bytes_per_second: Option<u64>,
    messages_per_second: Option<u64>,
    /// When all that was sent so far has been paid for.
    paid_at: Arc<Mutex<Instant>>,
}

impl Throttle {
    /// `None` without any cap.
    pub fn new(bytes_per_second: Option<u64>, messages_per_second: Option<u64>) -> Option<Self> {
        bytes_per_second.or(messages_per_second)?;
        Some(Self {
            bytes_per_second,
            messages_per_second,
            paid_at: Arc::new(Instant::now().into()),
        })
    }

    pub fn bytes_per_second(&self) -> Option<u64> {
        self.bytes_per_second
    }

    pub fn messages_per_second(&self) -> Option<u64> {
        self.messages_per_second
    }

    /// When more may be sent.
    pub fn ready_at(&self) -> Instant {
        *self.lock()
    }

    /// Notes what was sent at `now`.
    pub fn spend(&self, bytes: u64, messages: u64, now: Instant) {
        let time = |amount: u64, cap: Option<u64>| {
            cap.map_or(Duration::ZERO, |cap| {
                Duration::from_secs_f64(amount as f64 / cap.max(1) as f64)
            })
        };
        let cost = time(bytes, self.bytes_per_second).max(time(messages, self.messages_per_second));
        let mut paid_at = self.lock();
        *paid_at = (*paid_at).max(now.checked_sub(SLACK).unwrap_or(now)) + cost;
    }

    fn lock(&self) -> MutexGuard<'_, Instant> {
        self.paid_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
