//! The end that sends readings, and keeps each until it is acknowledged.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::link::{self, Link, PUBACK, SUBSCRIBE, packet_id};
use crate::load::Load;
use crate::readings::{self, Readings};

const WRITE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Feeder {
    pub subscribed: AtomicBool,
    /// Readings are sent up to this number.
    pub limit: AtomicU64,
    pub sent: AtomicU64,
    pub acknowledged: AtomicU64,
    pub misordered_acks: AtomicU64,
}

impl Feeder {
    /// Serves one connection. A new one starts again at the first reading not acknowledged.
    pub fn serve(&self, mut link: Link, load: &Load, readings: &Arc<Readings>) -> io::Result<()> {
        let topic = |pump| link::text(&load.topic(pump));
        let topics: Vec<Vec<u8>> = (0..load.topics).map(topic).collect();
        let properties: &[u8] = if link.v5 { &[0] } else { &[] };
        let mut acknowledged = self.acknowledged.load(SeqCst);
        let (mut next, mut paced_from, mut payload) = (acknowledged, None, Vec::new());
        loop {
            let limit = if self.subscribed.load(SeqCst) { self.limit.load(SeqCst) } else { 0 };
            let mut allowed = limit.max(self.sent.load(SeqCst));
            if let Some(rate) = load.rate.filter(|_| next < allowed) {
                let (since, from) = *paced_from.get_or_insert((Instant::now(), next));
                allowed =
                    allowed.min(from + 1 + (since.elapsed().as_secs_f64() * rate as f64) as u64);
            }
            let window_end = if load.qos == 0 { u64::MAX } else { acknowledged + load.window };
            let now = readings::now();
            while next < allowed.min(window_end) && link.output.len() < WRITE_BYTES {
                payload.clear();
                readings.write(next, now, &mut payload);
                let id = &packet_id(next)[..2 * usize::from(load.qos)];
                let topic = &topics[next as usize % topics.len()];
                link::frame(
                    &mut link.output,
                    0x30 | load.qos << 1,
                    &[topic, id, properties, &payload],
                );
                next += 1;
            }
            self.sent.fetch_max(next, SeqCst);
            link.flush()?;
            if next < allowed.min(window_end) {
                continue;
            }

            let stalled = next == window_end;
            if !stalled {
                link.socket.set_nonblocking(true)?;
            }
            let received = link.receive(|packet, _| match packet.kind {
                SUBSCRIBE => self.subscribed.store(true, SeqCst),
                PUBACK if packet.body.starts_with(&packet_id(acknowledged)) => acknowledged += 1,
                PUBACK => drop(self.misordered_acks.fetch_add(1, SeqCst)),
                _ => {}
            });
            if !stalled {
                link.socket.set_nonblocking(false)?;
            }
            self.acknowledged.store(acknowledged, SeqCst);
            match received {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_micros(250))
                }
                other => other?,
            }
        }
    }
}
