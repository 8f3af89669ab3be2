//! An open connection: its buffers, and its keep-alive.
//!
//! Writes and reads go on side by side, so neither can hold up the other. Every wait is
//! cancel-safe.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use thadam_plugin::net::{Stream, unconfirmed_bytes, unsent_bytes};
use thadam_plugin::units::Span;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use crate::wire::{DISCONNECT, Framer, Malformed, PINGREQ, Packet, Reason, Remarks};

/// Output is gathered up to this size, and one packet more.
const WRITE_SIZE: usize = 64 << 10;

/// Several times the acknowledgements of the largest window.
const MOST_UNSENT_REPLIES: usize = 1 << 20;

/// How long a broker has to close its end after a DISCONNECT.
const CLOSE_WITHIN: Duration = Duration::from_millis(250);

/// Why a connection cannot be used any longer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("the broker closed the connection")]
    Closed,
    #[error("the broker closed the connection: {0}{1}")]
    Disconnected(Reason, Remarks),
    #[error("{0}")]
    Io(io::Error),
    #[error("no {0} within {1}")]
    Timeout(&'static str, Span),
    #[error("the broker sent {0}")]
    Malformed(#[from] Malformed),
}

impl From<io::Error> for Lost {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WriteZero};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof | WriteZero => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

/// How a link's output moves.
pub(crate) struct Outflow {
    /// When the other end was last seen to take bytes that had been waiting.
    pub moved: Instant,
    /// TCP has confirmed every byte. The other end may be a proxy that still holds them.
    pub has_left: bool,
}

pub(crate) struct Link {
    transport: Stream,
    framer: Framer,
    output: Vec<u8>,
    written: usize,
    /// The last write had to wait for room.
    congested: bool,
    /// Input has arrived since the last write, which would have carried TCP's acknowledgement.
    owes_tcp_ack: bool,
    keep_alive: Duration,
    /// Set for a deadline that may have moved on since. That spares re-arming it on every packet.
    timer: Pin<Box<Sleep>>,
    last_sent: Instant,
    last_heard: Instant,
    unanswered_ping: Option<Instant>,
    pings_sent: u64,
    /// What the kernel held for the other end when it was last asked.
    in_kernel: usize,
    /// When the other end was last seen to take bytes that had been waiting.
    last_drained: Instant,
}

impl Link {
    pub(super) fn new(transport: Stream, framer: Framer) -> Self {
        let now = Instant::now();
        Self {
            transport,
            framer,
            output: Vec::new(),
            written: 0,
            congested: false,
            owes_tcp_ack: false,
            // Nothing may be sent before the CONNACK, which also has a say in the interval.
            keep_alive: Duration::from_secs(u32::MAX.into()),
            timer: Box::pin(sleep(Duration::from_secs(u32::MAX.into()))),
            last_sent: now,
            last_heard: now,
            unanswered_ping: None,
            pings_sent: 0,
            in_kernel: 0,
            last_drained: now,
        }
    }

    pub(super) fn keep_alive_within(&mut self, interval: Duration) {
        self.keep_alive = interval;
    }

    /// The next packet that has been read. A DISCONNECT is an error.
    #[inline]
    pub fn packet(&mut self) -> Result<Option<Packet<'_>>, Lost> {
        if !self.framer.is_at_disconnect() {
            return Ok(self.framer.packet()?);
        }
        match self.framer.packet()? {
            Some(Packet::Disconnect(reason)) => Err(Lost::Disconnected(reason, self.remarks())),
            _ => Ok(None),
        }
    }

    /// The broker's own words in the answer that [`packet`](Self::packet) has just given.
    pub fn remarks(&self) -> Remarks {
        self.framer.remarks()
    }

    /// Whether a part of a packet has been read, and its rest has yet to come.
    pub fn is_in_mid_packet(&self) -> bool {
        !self.framer.is_empty()
    }

    /// By [`ping`](Self::ping), and for the keep-alive.
    pub fn pings_sent(&self) -> u64 {
        self.pings_sent
    }

    /// Queues whole packets, and writes what the socket takes at once.
    pub fn send(&mut self, packets: &[u8]) {
        self.output.extend_from_slice(packets);
        // A failed write fails again in the next wait, after what the broker said last is read.
        let _ = self.poll_send(&mut Context::from_waker(Waker::noop()));
    }

    /// As [`send`](Self::send), for packets whose number the broker decides.
    pub fn reply(&mut self, packets: &[u8]) -> Result<(), Lost> {
        if self.output.len() > MOST_UNSENT_REPLIES {
            return Err(Malformed("message after message, and read no acknowledgement").into());
        }
        self.send(packets);
        Ok(())
    }

    pub fn ping(&mut self) {
        self.queue_ping();
        self.send(&[]);
    }

    /// How many more bytes are worth queueing.
    pub fn room(&self) -> usize {
        WRITE_SIZE.saturating_sub(self.output.len())
    }

    pub fn is_flushed(&self) -> bool {
        self.output.is_empty()
    }

    /// Looks at how the output moves. A write only reaches the kernel, whose buffer can hold
    /// minutes of a slow link, so this asks the kernel, and sees movement from one look to the next.
    pub fn outflow(&mut self) -> Outflow {
        let in_kernel = unconfirmed_bytes(self.transport.socket());
        if in_kernel < std::mem::replace(&mut self.in_kernel, in_kernel) {
            self.saw_draining(Instant::now());
        }
        Outflow { moved: self.last_drained, has_left: in_kernel == 0 && self.is_flushed() }
    }

    /// What the kernel has yet to send for the first time.
    pub fn unsent_bytes(&self) -> usize {
        unsent_bytes(self.transport.socket())
    }

    /// The other end is taking bytes, and a ping may be far back in the queue.
    fn saw_draining(&mut self, now: Instant) {
        self.last_drained = now;
        self.last_heard = now;
        self.unanswered_ping = None;
    }

    /// Waits until there is input, the output has drained, or `deadline` has passed.
    pub async fn exchange(&mut self, deadline: Option<Instant>) -> Result<(), Lost> {
        self.exchange_unless(deadline, std::future::pending()).await.map(drop)
    }

    /// As [`exchange`](Self::exchange), but returns `true` if `other` resolves instead.
    pub async fn exchange_unless(
        &mut self,
        deadline: Option<Instant>,
        other: impl Future<Output = ()>,
    ) -> Result<bool, Lost> {
        let mut other = pin!(other);
        poll_fn(|cx| {
            let sent = if self.is_flushed() { Poll::Pending } else { self.poll_send(cx) };
            if self.poll_receive(cx)?.is_ready() || sent?.is_ready() {
                return Poll::Ready(Ok(false));
            }
            if other.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Ok(true));
            }
            self.acknowledge_at_once();
            self.poll_timers(cx, deadline).map_ok(|()| false)
        })
        .await
    }

    /// Keeps the connection alive without reading from it, for ever. Failures show afterwards.
    pub async fn hold(&mut self) {
        poll_fn(|cx| {
            loop {
                let _ = self.poll_send(cx);
                ready!(self.poll_timer(cx, self.last_sent + self.ping_interval()));
                self.last_sent = Instant::now();
                (self.last_heard, self.unanswered_ping) = (self.last_sent, None);
                if self.is_flushed() {
                    self.queue_ping();
                }
            }
        })
        .await
    }

    /// Sends a DISCONNECT, and returns until when to go on reading. Closing a socket with unread
    /// input resets it, and the broker might then miss what was sent last.
    pub fn disconnect(&mut self) -> Instant {
        self.send(&DISCONNECT);
        Instant::now() + CLOSE_WITHIN
    }

    fn queue_ping(&mut self) {
        self.output.extend_from_slice(&PINGREQ);
        self.pings_sent += 1;
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.output.len() {
            let polled = Pin::new(&mut self.transport).poll_write(cx, &self.output[self.written..]);
            let was_congested = std::mem::replace(&mut self.congested, polled.is_pending());
            match ready!(polled)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
            self.last_sent = Instant::now();
            self.owes_tcp_ack = false;
            if was_congested {
                self.saw_draining(self.last_sent);
            }
        }
        ready!(Pin::new(&mut self.transport).poll_flush(cx))?;
        self.output.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Lost>> {
        let mut space = ReadBuf::new(self.framer.space());
        ready!(Pin::new(&mut self.transport).poll_read(cx, &mut space))?;
        let count = space.filled().len();
        if count == 0 {
            return Poll::Ready(Err(Lost::Closed));
        }
        self.framer.filled(count);
        (self.last_heard, self.unanswered_ping) = (Instant::now(), None);
        self.owes_tcp_ack = true;
        // Input that never pauses keeps the timer from its turn, and at QoS 0 nothing answers it.
        if self.last_heard >= self.last_sent + self.ping_interval() && self.is_flushed() {
            self.ping();
        }
        Poll::Ready(Ok(()))
    }

    /// A broker that uses Nagle's algorithm holds back small packets until TCP has acknowledged
    /// the last one, and Linux delays that by 40 ms in the hope of something to send with it.
    fn acknowledge_at_once(&mut self) {
        if std::mem::take(&mut self.owes_tcp_ack) {
            // Only speed depends on it.
            let _ = rustix::net::sockopt::set_tcp_quickack(self.transport.socket(), true);
        }
    }

    /// Pings when it is time to. Ready at `deadline`, or when a ping has gone unanswered.
    fn poll_timers(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Instant>,
    ) -> Poll<Result<(), Lost>> {
        loop {
            let due = match self.unanswered_ping {
                Some(pinged) => pinged + self.keep_alive,
                None => self.last_sent.min(self.last_heard) + self.ping_interval(),
            };
            if let Some(deadline) = deadline.filter(|deadline| *deadline <= due) {
                return self.poll_timer(cx, deadline).map(Ok);
            }
            ready!(self.poll_timer(cx, due));
            // A ping that waits behind bytes that move has not gone unanswered.
            self.outflow();
            if self.unanswered_ping.replace(Instant::now()).is_some() {
                return Poll::Ready(Err(Lost::Timeout("answer to a ping", Span(self.keep_alive))));
            }
            self.queue_ping();
            let _ = self.poll_send(cx)?;
        }
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(cx));
            // The timer rings a few times a minute, busy or idle: often enough to tidy up.
            self.framer.shrink();
            self.output.shrink_to(2 * WRITE_SIZE);
            if self.timer.deadline() == deadline {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(deadline);
        }
    }

    /// Early, since some brokers measure the keep-alive in whole seconds.
    fn ping_interval(&self) -> Duration {
        self.keep_alive * 3 / 4
    }
}
