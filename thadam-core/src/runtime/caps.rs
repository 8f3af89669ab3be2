//! A sink's caps, and what they make a write cost.

use std::time::Duration;

use thadam_plugin::{Batch, Needs, Throttle};
use tokio::time::Instant;

use super::delivery::WriteTime;
use super::feed::OVERHEAD_BYTES;

pub struct Caps {
    throttle: Option<Throttle>,
    /// The sink counts what it sends, and pauses within a write.
    sink_counts: bool,
    /// Its messages are packs, so their number says nothing of a batch's weight.
    sink_packs: bool,
}

impl Caps {
    pub fn new(throttle: Option<Throttle>, needs: &Needs) -> Self {
        let sink_counts = needs.throttles_itself;
        Self { throttle, sink_counts, sink_packs: sink_counts && !needs.max_wait.is_zero() }
    }

    /// The weight that they let through in a second, at the least.
    pub fn weight_per_second(&self) -> usize {
        let Some(throttle) = &self.throttle else { return usize::MAX };
        let messages = throttle.messages_per_second().filter(|_| !self.sink_packs);
        let weights = messages.map(|it| it.saturating_mul(OVERHEAD_BYTES as u64));
        let least = weights.into_iter().chain(throttle.bytes_per_second()).min();
        least.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX)
    }

    /// Until when nothing may be sent, if that is still to come.
    pub fn hold_until(&self) -> Option<Instant> {
        self.throttle.as_ref().map(Throttle::ready_at).filter(|ready| *ready > Instant::now())
    }

    /// Unless the sink counts, each event is one message the size of its envelope or its payload.
    pub fn spend(&self, batch: &mut Batch, now: Instant) {
        let Some(throttle) = self.throttle.as_ref().filter(|_| !self.sink_counts) else { return };
        let (mut events, mut bytes, mut messages) = (batch.events(), 0, 0);
        while let Some(event) = events.read() {
            bytes += event.json().unwrap_or(event.captured.message.payload).len() as u64;
            messages += 1;
        }
        throttle.spend(bytes, messages, now);
    }

    /// Times the write of `batch`, which has just ended.
    pub fn time(&self, batch: &Batch, began: Instant) -> WriteTime {
        let mut time = WriteTime { took: began.elapsed(), ..WriteTime::default() };
        if let Some(throttle) = self.throttle.as_ref().filter(|_| self.sink_counts) {
            time.capped = throttle.ready_at().saturating_duration_since(began);
            if let Some(cap) = throttle.messages_per_second() {
                let seconds = f64::from(batch.fewest_packs()) / cap.max(1) as f64;
                time.fixed = Duration::from_secs_f64(seconds);
            }
        }
        time
    }
}
