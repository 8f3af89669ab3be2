//! What one topic's messages say of it, in whatever order they are read.

use thadam_data::attribute::Attribute;
use thadam_data::message::Captured;

const SECOND: i64 = 1_000_000_000;

/// How many of the newest seconds with a message are kept, to tell how long a topic pauses.
const KEPT_SECONDS: usize = 16;

/// A topic is silent once it has been quiet for this many of its longest recent pauses.
const SILENT_AFTER_PAUSES: i64 = 3;
const SILENT_AFTER_SECONDS: i64 = 5;

pub struct Activity {
    pub count: u64,
    pub first_ns: i64,
    pub last_ns: i64,
    /// The highest that a message came with.
    pub qos: Option<u8>,
    /// In rising order.
    seconds: Vec<i64>,
}

impl Default for Activity {
    fn default() -> Self {
        Self { count: 0, first_ns: i64::MAX, last_ns: 0, qos: None, seconds: Vec::new() }
    }
}

impl Activity {
    pub fn add(&mut self, captured: &Captured<'_>) {
        let time_ns = captured.time_ns.max(0);
        self.count += 1;
        self.first_ns = self.first_ns.min(time_ns);
        self.last_ns = self.last_ns.max(time_ns);
        for attribute in captured.message.attributes {
            if let Attribute::Qos(qos) = attribute {
                self.qos = self.qos.max(Some(qos));
            }
        }
        let second = time_ns / SECOND;
        match self.seconds.binary_search(&second) {
            Err(at) if self.seconds.len() < KEPT_SECONDS => self.seconds.insert(at, second),
            Err(at @ 1..) => {
                self.seconds[..at].rotate_left(1);
                self.seconds[at - 1] = second;
            }
            _ => {}
        }
    }

    /// One burst shows no habit, so it takes three different seconds to have one.
    pub fn is_silent(&self, now_ns: i64) -> bool {
        let pauses = self.seconds.windows(2).map(|pair| pair[1] - pair[0]);
        let allowed = (pauses.max().unwrap_or(0) * SILENT_AFTER_PAUSES).max(SILENT_AFTER_SECONDS);
        self.seconds.len() >= 3 && (now_ns - self.last_ns) / SECOND >= allowed
    }

    /// Messages a second, from the first one until now.
    pub fn rate(&self, now_ns: i64) -> f64 {
        let elapsed_ns = (now_ns.max(self.last_ns) - self.first_ns).max(SECOND);
        (self.count - 1) as f64 * SECOND as f64 / elapsed_ns as f64
    }
}
