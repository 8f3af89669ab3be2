//! The frame that a source is filling: its bounds, and the ids of its messages.

use std::time::SystemTime;

use thadam_data::body::BodyWriter;
use thadam_data::message::{Message, nanoseconds};
use tokio::time::Instant;

use crate::monitor::Monitor;

const FRAME_BYTES: usize = 192 << 10;
const FRAME_MESSAGES: u32 = 2048;

/// The largest payload that is captured whole. It leaves room in its frame, and in a file of
/// quarantine, for what stands beside it.
pub const MAX_PAYLOAD_BYTES: usize = thadam_wal::MAX_BODY_BYTES / 2;

/// A reading of both clocks.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub monotonic: Instant,
    pub wall: SystemTime,
    pub wall_ns: i64,
}

impl Arrival {
    pub fn now() -> Self {
        let wall = SystemTime::now();
        Self { monotonic: Instant::now(), wall, wall_ns: nanoseconds(wall) }
    }
}

pub struct OpenFrame {
    pub body: BodyWriter,
    source: String,
    monitor: Monitor,
    next_id: u128,
}

impl OpenFrame {
    pub fn new(source: &str, monitor: Monitor, first_id: u128) -> Self {
        Self { body: BodyWriter::default(), source: source.to_owned(), monitor, next_id: first_id }
    }

    /// Another frame of the same source, with ids that this one will never reach.
    pub fn split(&mut self) -> Self {
        let other = Self::new(&self.source, self.monitor.clone(), self.next_id);
        self.next_id = self.next_id.wrapping_add(1 << 64);
        other
    }

    #[inline]
    pub fn push(&mut self, time_ns: i64, message: Message<'_>) {
        if message.payload.len() > MAX_PAYLOAD_BYTES {
            return self.push_too_large(time_ns, message);
        }
        if self.body.count() == 0 {
            self.body.start(&self.source, self.next_id);
        }
        self.body.push(time_ns, message);
        self.next_id = self.next_id.wrapping_add(1);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.body.bytes().len() >= FRAME_BYTES || self.body.count() >= FRAME_MESSAGES
    }

    #[cold]
    fn push_too_large(&mut self, time_ns: i64, mut message: Message<'_>) {
        let size = message.payload.len();
        let fault = format!(
            "the message has {size} bytes, and the WAL takes {MAX_PAYLOAD_BYTES}; only its start is kept"
        );
        message.payload = &message.payload[..1024];
        self.monitor.count_loss("cut_short", 1);
        self.push(time_ns, message.with_fault(&fault));
    }
}
