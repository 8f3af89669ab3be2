//! One connection of a sink: publishes encoded ahead, sent as the window opens, and answered.

use std::convert::Infallible;
use std::time::Duration;

use thadam_plugin::units::Span;
use tokio::time::Instant;

use super::Window;
use super::progress::Ticket;
use crate::connection::{Grant, Link, Lost};
use crate::wire::{Malformed, Outgoing, PINGREQ, Packet, Reason};

/// Publishes are encoded ahead up to this size, and one more.
const AHEAD: usize = 64 << 10;

/// A broker that answers each publish by itself would wake the sink for every one. While it has
/// several times as many in hand as it last answered, its answers are left to gather this long.
const GATHER: Duration = Duration::from_micros(100);

/// How a sink is configured to publish.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// QoS 1.
    pub acknowledged: bool,
    pub retain: bool,
    pub max_in_flight: u16,
    pub request_timeout: Duration,
}

/// After any error it is dropped whole, with its packet ids, and the next starts a clean session.
pub(super) struct Session {
    link: Link,
    grant: Grant,
    terms: Terms,
    window: Window<Flight>,
    /// The packets that the window has queued.
    queued: Vec<u8>,
    /// When the queue was last sent from.
    now: Instant,
    heard_pong: bool,
    answers_trickle: bool,
    /// The broker has accepted an event on this connection.
    pub has_accepted: bool,
}

struct Flight {
    /// `None` for a witness.
    ticket: Option<Ticket>,
    size: usize,
    sent: Instant,
}

/// Why an attempt at a batch ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    #[error(transparent)]
    Lost(#[from] Lost),
    #[error("the broker did not take a message: {0}")]
    Declined(Reason),
    #[error("the broker acknowledged packet id {0}, which was not in flight")]
    Unattributable(u16),
}

impl Setback {
    /// Whether it could be the broker's way to say no to a message.
    pub fn may_be_refusal(&self) -> bool {
        match self {
            Self::Lost(Lost::Closed) => true,
            Self::Lost(Lost::Disconnected(reason, _)) | Self::Declined(reason) => {
                !reason.is_passing()
            }
            _ => false,
        }
    }
}

impl Session {
    pub fn new(link: Link, grant: Grant, terms: Terms) -> Self {
        // Receive Maximum counts only what is acknowledged.
        let allowed = if terms.acknowledged { grant.receive_maximum } else { u16::MAX };
        Self {
            link,
            grant,
            terms,
            window: Window::new(terms.max_in_flight.min(allowed)),
            queued: Vec::new(),
            now: Instant::now(),
            heard_pong: false,
            answers_trickle: false,
            has_accepted: false,
        }
    }

    pub fn is_acknowledged(&self) -> bool {
        self.terms.acknowledged
    }

    /// The packet for a message, or the reason why this broker cannot take it.
    #[inline]
    pub fn packet<'a>(&self, topic: &'a str, payload: &'a [u8]) -> Result<Outgoing<'a>, String> {
        let Terms { acknowledged, retain, .. } = self.terms;
        let packet = Outgoing { version: self.grant.version, topic, payload, acknowledged, retain };
        if packet.size() > self.grant.largest_packet {
            return Err(format!(
                "its packet has {} bytes, over the broker's Maximum Packet Size of {}",
                packet.size(),
                self.grant.largest_packet
            ));
        }
        Ok(packet)
    }

    #[inline]
    pub fn can_queue(&self) -> bool {
        self.window.can_queue() && self.queued.len() < AHEAD
    }

    /// Only when [`can_queue`](Self::can_queue).
    #[inline]
    pub fn queue(&mut self, ticket: Option<Ticket>, packet: Outgoing<'_>) {
        let flight = Flight { ticket, size: packet.size(), sent: self.now };
        let id = self.window.queue(flight).expect("the caller saw room in the window");
        packet.write(id, &mut self.queued);
    }

    pub fn can_send(&self) -> bool {
        self.window.can_send() && self.link.room() > 0
    }

    /// Sends as much of the queue as the window and the socket have room for, in one write.
    pub fn send(&mut self) {
        self.now = Instant::now();
        let (room, mut size) = (self.link.room(), 0);
        while size < room
            && let Some(flight) = self.window.send()
        {
            flight.sent = self.now;
            size += flight.size;
        }
        if size > 0 {
            self.link.send(&self.queued[..size]);
            self.queued.drain(..size);
        }
    }

    /// Everything queued has been answered.
    pub fn is_settled(&self) -> bool {
        self.window.is_empty()
    }

    pub fn in_flight(&self) -> impl Iterator<Item = Ticket> {
        self.window.in_flight().filter_map(|flight| flight.ticket)
    }

    /// Waits for the broker once, and shows `answered` each event that it accepted or refused.
    pub async fn settle(
        &mut self,
        mut answered: impl FnMut(Ticket, Result<(), Reason>),
    ) -> Result<(), Setback> {
        let deadline = self.deadline();
        if self.terms.acknowledged || !self.link.is_flushed() {
            if self.answers_trickle {
                // The thread is the sink's own, and a timer would not keep each packet from waking it.
                std::thread::sleep(GATHER);
            }
            self.link.exchange(deadline).await?;
            let answers = self.take_answers(&mut answered)?;
            self.answers_trickle =
                answers > 0 && self.window.in_flight().nth(4 * answers).is_some();
        }
        if !self.terms.acknowledged && self.link.is_flushed() {
            while let Some(id) = self.window.oldest_id() {
                self.window.acknowledge(id);
            }
        }
        if self.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            let awaited = if self.terms.acknowledged { "acknowledgement" } else { "room to write" };
            return Err(self.timeout(awaited));
        }
        Ok(())
    }

    /// Shows that the connection is alive, with nothing in flight.
    pub async fn ping(&mut self) -> Result<(), Setback> {
        self.heard_pong = false;
        self.link.send(&PINGREQ);
        let deadline = Instant::now() + self.terms.request_timeout;
        while !self.heard_pong {
            if Instant::now() >= deadline {
                return Err(self.timeout("answer to a ping"));
            }
            self.link.exchange(Some(deadline)).await?;
            self.take_answers(&mut |_, _| {})?;
        }
        Ok(())
    }

    /// Keeps the connection alive between batches. Cancel-safe.
    pub async fn idle(&mut self) -> Result<Infallible, Setback> {
        self.queued.shrink_to(2 * AHEAD);
        loop {
            self.take_answers(&mut |_, _| {})?;
            self.link.exchange(None).await?;
        }
    }

    pub async fn leave(mut self) {
        let until = self.link.disconnect();
        let _ = tokio::time::timeout_at(until, self.idle()).await;
    }

    /// Returns how many publishes were answered.
    #[inline]
    fn take_answers(
        &mut self,
        answered: &mut impl FnMut(Ticket, Result<(), Reason>),
    ) -> Result<usize, Setback> {
        let mut answers = 0;
        while let Some(packet) = self.link.packet()? {
            match packet {
                Packet::PubAck { id, reason } => {
                    if reason.is_failure() && !reason.refuses_message() {
                        return Err(Setback::Declined(reason));
                    }
                    let flight = self.window.acknowledge(id).ok_or(Setback::Unattributable(id))?;
                    answers += 1;
                    self.has_accepted |= !reason.is_failure();
                    if let Some(ticket) = flight.ticket {
                        answered(ticket, if reason.is_failure() { Err(reason) } else { Ok(()) });
                    }
                }
                Packet::PingResp => self.heard_pong = true,
                // Some brokers subscribe their clients unasked.
                Packet::Publish(_) => {}
                _ => {
                    let stray = Malformed("a packet that is not meant for a publisher");
                    return Err(Lost::from(stray).into());
                }
            }
        }
        Ok(answers)
    }

    fn deadline(&self) -> Option<Instant> {
        self.window.in_flight().next().map(|oldest| oldest.sent + self.terms.request_timeout)
    }

    fn timeout(&self, awaited: &'static str) -> Setback {
        Lost::Timeout(awaited, Span(self.terms.request_timeout)).into()
    }
}
