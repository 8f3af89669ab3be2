//! Counts what one connection writes against the caps of the sink's `delivery` block.

use thadam_plugin::Throttle;
use tokio::time::Instant;

/// The most that one TLS record holds.
const RECORD_BYTES: usize = 16 << 10;

pub(super) struct Cap {
    pub throttle: Option<Throttle>,
    /// What TLS and a WebSocket add to a write, and again for each record of a long one.
    pub framing_bytes: usize,
}

impl Cap {
    #[inline]
    pub fn is_set(&self) -> bool {
        self.throttle.is_some()
    }

    /// Until when nothing may be sent, if that is after `now`.
    #[inline]
    pub fn holds_until(&self, now: Instant) -> Option<Instant> {
        Some(self.throttle.as_ref()?.ready_at()).filter(|ready| *ready > now)
    }

    /// Counts a packet that is written `after` so many bytes of the same write.
    #[inline]
    pub fn count(&self, packet: usize, after: usize, now: Instant) {
        if let Some(throttle) = &self.throttle {
            let records = (after + packet).div_ceil(RECORD_BYTES) - after.div_ceil(RECORD_BYTES);
            throttle.spend((packet + records * self.framing_bytes) as u64, 1, now);
        }
    }
}
