//! Tells a slow link and a throttling cluster from a dead one, by librdkafka's statistics.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Statistics;

#[derive(Default)]
pub struct Traffic {
    /// Each broker's counters in the last statistics.
    brokers: HashMap<String, Counters>,
    busy_until: Option<Instant>,
}

struct Counters {
    bytes_sent: u64,
    responses: u64,
}

impl Traffic {
    /// Until then there is a good reason for hearing nothing.
    pub fn busy_until(&self) -> Option<Instant> {
        self.busy_until
    }

    pub fn observe(&mut self, statistics: Statistics, now: Instant) {
        let earlier = std::mem::take(&mut self.brokers);
        for (name, broker) in statistics.brokers {
            let counters = Counters { bytes_sent: broker.txbytes, responses: broker.rx };
            // Bytes that were answered with no report are retries, which get nowhere.
            let is_uploading = earlier.get(&name).is_some_and(|earlier| {
                counters.bytes_sent > earlier.bytes_sent && counters.responses == earlier.responses
            });
            if is_uploading && broker.outbuf_msg_cnt + broker.waitresp_msg_cnt > 0 {
                self.busy_until = self.busy_until.max(Some(now));
            }
            // A broker says for how long it will read nothing more from a client over its quota.
            let throttle_ms = broker.throttle.map_or(0, |window| window.max);
            if throttle_ms > 0 {
                let end = now.checked_add(Duration::from_millis(throttle_ms.unsigned_abs()));
                self.busy_until = self.busy_until.max(end);
            }
            self.brokers.insert(name, counters);
        }
    }
}
