//! Carries out exchanges on a link. It has the socket and the clock, and `protocol` has the decisions.

use std::io;
use std::time::Duration;

use thadam_plugin::Failure;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::link::{Endpoint, Link};
use crate::protocol::{Exchanges, Framing, NoData, Reply, Request};

/// A timeout starts again with each byte, but for no longer than the largest reply takes at 600 baud.
const SLOWEST_REPLY: Duration = Duration::from_secs(5);

/// Many devices close a connection that is idle, or after each request. A read may then take the
/// old one, one for a probe, and one for itself.
const CONNECTIONS_PER_READ: usize = 3;

const READ_BYTES: usize = 512;

pub struct Client {
    endpoint: Endpoint,
    timeout: Duration,
    pause: Duration,
    exchanges: Exchanges,
    link: Option<Link>,
    /// When the link was opened, or its last exchange ended.
    idle_since: Instant,
}

impl Client {
    pub fn new(endpoint: Endpoint, timeout: Duration, pause: Duration) -> Self {
        let exchanges = Exchanges::new(endpoint.framing());
        Self { endpoint, timeout, pause, exchanges, link: None, idle_since: Instant::now() }
    }

    pub async fn open(&mut self) -> Result<(), Failure> {
        self.link = Some(self.take_link().await?);
        Ok(())
    }

    pub fn close(&mut self) {
        self.link = None;
    }

    /// The block's values as its reply has them, or why there are none. It fails only if the link
    /// cannot be opened.
    pub async fn read(&mut self, request: Request) -> Result<Result<&[u8], NoData>, Failure> {
        for _ in 0..CONNECTIONS_PER_READ {
            let mut link = self.take_link().await?;
            if let Ok(reply) = self.read_on(&mut link, request).await {
                let is_network = matches!(link, Link::Network(_));
                let reconnects = self.exchanges.take_need_to_reconnect() && is_network;
                self.link = (!reconnects).then_some(link);
                return Ok(reply.map(|values| &self.exchanges.received()[values]));
            }
        }
        Ok(Err(NoData::Closed))
    }

    async fn take_link(&mut self) -> Result<Link, Failure> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let link = self.endpoint.open().await?;
        self.idle_since = Instant::now();
        Ok(link)
    }

    async fn read_on(&mut self, link: &mut Link, request: Request) -> io::Result<Reply> {
        while let Some(probe) = self.exchanges.probe_before(request, Instant::now().into()) {
            match self.exchange(link, probe).await? {
                Err(failure) if failure.is_silence() => return Ok(Err(failure)),
                _ => {}
            }
        }
        self.exchange(link, request).await
    }

    async fn exchange(&mut self, link: &mut Link, request: Request) -> io::Result<Reply> {
        let mut buffer = [0; READ_BYTES];
        if !self.pause.is_zero() {
            sleep_until(self.idle_since + self.pause).await;
        }
        if self.endpoint.framing() == Framing::Rtu && !self.wait_for_silence(link).await? {
            return Ok(Err(NoData::Garbled));
        }
        let mut deadline = Instant::now() + self.timeout;
        let latest = deadline + SLOWEST_REPLY;
        timeout_at(deadline, link.write(self.exchanges.begin(request, deadline.into()))).await??;
        let reply = loop {
            let Ok(bytes) = timeout_at(deadline, link.read(&mut buffer)).await else {
                break Err(self.exchanges.time_out());
            };
            if let Some(reply) = self.exchanges.receive(request, bytes?) {
                break reply;
            }
            deadline = latest.min(Instant::now() + self.timeout);
        };
        self.idle_since = Instant::now();
        Ok(reply)
    }

    /// Throws away what is on the line, and says whether it has fallen silent.
    async fn wait_for_silence(&self, link: &mut Link) -> io::Result<bool> {
        let (mut buffer, deadline) = ([0; READ_BYTES], Instant::now() + self.timeout);
        while let Ok(noise) = timeout(self.endpoint.gap(), link.read(&mut buffer)).await {
            noise?;
            if Instant::now() > deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
