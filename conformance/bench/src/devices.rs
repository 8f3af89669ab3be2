//! Devices that send readings to a listener, each on a connection of its own, all from one thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};

use crate::link::{self, packet_id};
use crate::load::{Listener, Load};
use crate::readings::{self, Readings};

/// How long after the end of sending the last acknowledgement may come.
const PATIENCE: Duration = Duration::from_secs(60);

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

const PUBACK_BYTES: usize = 4;

/// A listener sends this unasked to a device that it keeps waiting.
const PINGRESP: u16 = 0xd000;

pub struct Devices {
    devices: Vec<Device>,
    runtime: Runtime,
    patience: Duration,
}

#[derive(Default)]
pub struct Sent {
    pub readings: u64,
    /// How many of them were sent again, after a connection was lost.
    pub repeats: u64,
    /// From each message to its acknowledgement, if the load has a rate.
    pub waits: Vec<Duration>,
}

struct Device {
    address: SocketAddr,
    pump: usize,
    stream: BufReader<TcpStream>,
    load: Arc<Load>,
    readings: Arc<Readings>,
    topic: String,
    /// The number of its next reading.
    next: u64,
    /// How many of its messages on this connection are unacknowledged.
    in_flight: u64,
    sent: Sent,
}

impl Devices {
    /// Returns once each has connected and, under MQTT, been accepted.
    pub fn connect(address: SocketAddr, load: &Load, readings: &Arc<Readings>) -> Result<Self> {
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let load = Arc::new(load.clone());
        let connect = |pump| {
            let device = Device::connect(address, pump, Arc::clone(&load), Arc::clone(readings));
            let connected = runtime.block_on(async { timeout(PATIENCE, device).await? });
            connected.with_context(|| format!("device {pump} cannot connect; see `ulimit -Hn`"))
        };
        let devices = (0..load.topics).map(connect).collect::<Result<_>>()?;
        Ok(Self { devices, runtime, patience: load.duration + PATIENCE })
    }

    /// Sends the load, and returns once all of it is acknowledged.
    pub fn send(self) -> Result<Sent> {
        let sending = async {
            let began = Instant::now();
            let mut tasks: JoinSet<_> =
                self.devices.into_iter().map(|device| device.send(began)).collect();
            // Connections stay open to the end, so that closing them is no part of a latency.
            let mut finished = Vec::new();
            while let Some(device) = tasks.join_next().await {
                finished.push(device??);
            }
            let mut all = Sent::default();
            for Device { sent, .. } in finished {
                all.readings += sent.readings;
                all.repeats += sent.repeats;
                all.waits.extend(sent.waits);
            }
            Ok(all)
        };
        let sent = self.runtime.block_on(async { timeout(self.patience, sending).await });
        sent.context("some messages were never acknowledged")?
    }
}

impl Device {
    async fn connect(
        address: SocketAddr,
        pump: usize,
        load: Arc<Load>,
        readings: Arc<Readings>,
    ) -> Result<Self> {
        let (stream, topic) = (open(address, pump, &load).await?, load.topic(pump));
        let (next, sent) = (pump as u64, Sent::default());
        Ok(Self { address, pump, stream, load, readings, topic, next, in_flight: 0, sent })
    }

    async fn send(mut self, began: Instant) -> Result<Self> {
        while let Err(error) = self.send_while_connected(began).await {
            // A wrong answer is never excused.
            ensure!(self.load.reconnects && error.is::<io::Error>(), error);
            let again = std::mem::take(&mut self.in_flight) * self.load.per_message;
            self.next -= again * self.load.senders();
            self.sent.readings -= again;
            self.sent.repeats += again;
            self.stream = loop {
                sleep(RECONNECT_PAUSE).await;
                match open(self.address, self.pump, &self.load).await {
                    Err(error) if error.is::<io::Error>() => {}
                    opened => break opened?,
                }
            };
        }
        Ok(self)
    }

    async fn send_while_connected(&mut self, began: Instant) -> Result<()> {
        let (mut sent, mut acknowledged) = (0, 0);
        let (mut payload, mut output) = (Vec::new(), Vec::new());
        let topic = link::text(&self.topic);
        let is_http = self.load.listener == Some(Listener::Http);
        loop {
            if let Some(rate) = self.load.rate.filter(|_| self.next < self.load.count) {
                sleep_until((began + Duration::from_secs(self.next) / rate as u32).into()).await;
            }
            let (now, stamp) = (Instant::now(), readings::now());
            let is_sending = now - began < self.load.duration;
            while is_sending
                && self.next < self.load.count
                && sent < acknowledged + self.load.window
            {
                self.next_payload(stamp, &mut payload);
                if is_http {
                    let (path, length) = (&self.topic, payload.len());
                    let head = format!(
                        "POST /{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n\r\n"
                    );
                    output.extend_from_slice(head.as_bytes());
                    output.extend_from_slice(&payload);
                } else {
                    link::frame(&mut output, 0x32, &[&topic, &packet_id(sent), &payload]);
                }
                sent += 1;
            }
            self.in_flight = sent - acknowledged;
            if self.in_flight == 0 {
                return Ok(());
            }
            self.stream.write_all(&output).await?;
            output.clear();
            acknowledged += match is_http {
                true => self.read_response().await?,
                false => self.read_pubacks(acknowledged).await?,
            };
            self.sent.waits.extend(self.load.rate.map(|_| now.elapsed()));
        }
    }

    fn next_payload(&mut self, stamp: u64, payload: &mut Vec<u8>) {
        payload.clear();
        for _ in 0..self.load.per_message {
            self.readings.write(self.next, stamp, payload);
            self.next += self.load.senders();
        }
        self.sent.readings += self.load.per_message;
    }

    /// Reads one or more, from that of message `first` on, and returns how many.
    async fn read_pubacks(&mut self, first: u64) -> Result<u64> {
        let mut count = 0;
        while count == 0 || self.stream.buffer().len() >= PUBACK_BYTES {
            let header = self.stream.read_u16().await?;
            if header == PINGRESP {
                continue;
            }
            let id = self.stream.read_u16().await?;
            let is_due = header == 0x4002 && id.to_be_bytes() == packet_id(first + count);
            ensure!(is_due, "{header:04x}{id:04x} is not the PUBACK that is due");
            count += 1;
        }
        Ok(count)
    }

    async fn read_response(&mut self) -> Result<u64> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.stream.read_line(&mut head).await? > 0, "the listener hung up");
        }
        ensure!(head.starts_with("HTTP/1.1 204"), "the listener answered {head}");
        Ok(1)
    }
}

async fn open(address: SocketAddr, pump: usize, load: &Load) -> Result<BufReader<TcpStream>> {
    let mut stream = BufReader::with_capacity(512, TcpStream::connect(address).await?);
    stream.get_ref().set_nodelay(true)?;
    if load.listener == Some(Listener::Mqtt) {
        stream.write_all(&link::connect(&format!("pump-{pump}"))).await?;
        let answer = stream.read_u32().await?;
        ensure!(answer == 0x2002_0000, "the CONNACK was {answer:#x}");
    }
    Ok(stream)
}
