//! The end that receives deliveries, and checks each one's content and place.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::link::{self, Link, PUBLISH};
use crate::load::Load;
use crate::readings::{self, Readings};

#[derive(Default)]
pub struct Collector {
    pub down: AtomicBool,
    arrivals: Mutex<Arrivals>,
}

#[derive(Default)]
pub struct Arrivals {
    /// How many readings have arrived, each after all the earlier ones of its sender.
    pub delivered: u64,
    /// The number that is due from each sender.
    due: Vec<u64>,
    pub duplicates: u64,
    /// Deliveries that were altered, or that came before an earlier reading.
    pub wrong: u64,
    pub first: Option<Instant>,
    pub last: Option<Instant>,
    pub latencies: Vec<Duration>,
}

impl Collector {
    pub fn arrivals(&self) -> MutexGuard<'_, Arrivals> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn serve(&self, mut link: Link, load: &Load, readings: &Readings) -> io::Result<()> {
        let delayed = load.round_trip.map(|delay| delay_line(&link, delay)).transpose()?;
        let (v5, senders) = (link.v5, load.senders());
        if self.arrivals().due.is_empty() {
            self.arrivals().due = (0..senders).collect();
        }
        let sender = |number: u64| (number % senders) as usize;
        while !self.down.load(SeqCst) {
            let mut reading = None;
            link.receive(|packet, output| {
                let Some([topic, id, payload]) =
                    packet.published(v5).filter(|_| packet.kind == PUBLISH)
                else {
                    return;
                };
                let (arrivals, now) =
                    reading.get_or_insert_with(|| (self.arrivals(), readings::now()));
                match readings.check(topic, payload, *now) {
                    Some((number, age)) if number == arrivals.due[sender(number)] => {
                        arrivals.due[sender(number)] += senders;
                        arrivals.delivered += 1;
                        arrivals.latencies.extend(load.rate.map(|_| age));
                    }
                    Some((number, _)) if number < arrivals.due[sender(number)] => {
                        arrivals.duplicates += 1
                    }
                    _ => arrivals.wrong += 1,
                }
                if !id.is_empty() {
                    link::frame(output, 0x40, &[id]);
                }
            })?;
            if let Some((mut arrivals, _)) = reading {
                arrivals.last = Some(Instant::now());
                arrivals.first = arrivals.first.or(arrivals.last);
            }
            match &delayed {
                Some(line) => line
                    .send((Instant::now(), std::mem::take(&mut link.output)))
                    .map_err(io::Error::other)?,
                None => link.flush()?,
            }
        }
        Ok(())
    }
}

/// Writes each reply `delay` after it was made, as a distant broker's would arrive.
fn delay_line(link: &Link, delay: Duration) -> io::Result<mpsc::SyncSender<(Instant, Vec<u8>)>> {
    let (line, replies) = mpsc::sync_channel::<(Instant, Vec<u8>)>(100_000);
    let mut socket = link.socket.try_clone()?;
    std::thread::spawn(move || -> io::Result<()> {
        for (made, reply) in replies {
            std::thread::sleep(delay.saturating_sub(made.elapsed()));
            socket.write_all(&reply)?;
        }
        Ok(())
    });
    Ok(line)
}
