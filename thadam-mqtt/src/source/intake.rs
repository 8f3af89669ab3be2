//! One connection of a source: from packets to the WAL, and from a commit to acknowledgements.

use std::borrow::Cow;
use std::time::Duration;

use thadam_plugin::Capture;
use thadam_plugin::message::Message;
use thadam_plugin::units::Span;
use tokio::time::Instant;

use super::Dialect;
use super::copies::Copies;
use super::session::{Negotiation, RetainedRule};
use crate::connection::{Link, Lost};
use crate::wire::{Malformed, Packet, Publish, Reply};

/// As many as a broker may have in flight.
const MOST_REPLY_BYTES: usize = 4 * u16::MAX as usize;

/// Acknowledgements live and die with it, so none is ever sent on another connection.
pub(super) struct Intake {
    link: Link,
    pub negotiation: Negotiation,
    sieve: Sieve,
    /// In the order of arrival. They are sent after the next commit.
    replies: Vec<u8>,
    /// Something was pushed since the last commit.
    unsynced: bool,
    /// A DISCONNECT is on its way, so nothing more can be acknowledged.
    leaving: bool,
}

/// Decides what of a PUBLISH is captured.
pub(super) struct Sieve {
    pub retained: RetainedRule,
    /// Only where filters overlap.
    pub copies: Option<Copies>,
    pub longest_payload: usize,
}

impl Intake {
    pub fn new(link: Link, sieve: Sieve) -> Self {
        let negotiation = Negotiation::default();
        Self { link, negotiation, sieve, replies: Vec::new(), unsynced: false, leaving: false }
    }

    pub fn send(&mut self, requests: &[u8]) {
        self.link.send(requests);
    }

    /// Captures until the broker has answered every subscription. A backlog may come first, so
    /// `patience` runs from the last message or commit.
    pub async fn subscribe(
        &mut self,
        capture: &mut Capture,
        dialect: &mut impl Dialect,
        patience: Duration,
    ) -> Result<(), Lost> {
        self.take_packets(capture, dialect)?;
        let mut deadline = Instant::now() + patience;
        while !self.negotiation.is_over() {
            let was_busy = self.unsynced || !self.replies.is_empty();
            self.step(capture, dialect, Some(deadline)).await?;
            if was_busy || self.unsynced {
                deadline = Instant::now() + patience;
            } else if Instant::now() >= deadline && !self.negotiation.is_over() {
                return Err(Lost::Timeout("answer to a subscription", Span(patience)));
            }
        }
        Ok(())
    }

    /// Reads once or commits once, unless `deadline` comes first. Cancel-safe.
    pub async fn step(
        &mut self,
        capture: &mut Capture,
        dialect: &mut impl Dialect,
        deadline: Option<Instant>,
    ) -> Result<(), Lost> {
        let cannot_wait = match self.unsynced {
            true => capture.is_full() || self.replies.len() >= MOST_REPLY_BYTES,
            false => !self.replies.is_empty(),
        };
        if cannot_wait || self.link.exchange_unless(deadline, capture.due()).await? {
            self.commit(capture).await;
            return self.acknowledge();
        }
        self.take_packets(capture, dialect)
    }

    /// Makes what was pushed durable, however long that takes. Cancel-safe.
    pub async fn commit(&mut self, capture: &mut Capture) {
        if self.unsynced {
            commit_beside(&mut self.link, capture).await;
            self.unsynced = false;
        }
    }

    /// Acknowledges what has come, and disconnects. The session stays.
    pub async fn leave(mut self, capture: &mut Capture, dialect: &mut impl Dialect) {
        self.commit(capture).await;
        if self.acknowledge().is_err() {
            return;
        }
        self.leaving = true;
        let until = self.link.disconnect();
        while Instant::now() < until && self.step(capture, dialect, Some(until)).await.is_ok() {}
        self.commit(capture).await;
    }

    /// Pushes every whole packet that has been read.
    fn take_packets(
        &mut self,
        capture: &mut Capture,
        dialect: &mut impl Dialect,
    ) -> Result<(), Lost> {
        while let Some(packet) = self.link.packet()? {
            match packet {
                // The broker will send it again, which it will not do at QoS 0.
                Packet::Publish(Publish { qos: 1.., .. }) | Packet::PubRel { .. }
                    if self.leaving => {}
                Packet::Publish(publish) => {
                    self.unsynced |= self.sieve.push(&publish, capture, dialect);
                    // QoS 2 is never asked for, but a session that another program left may hold it.
                    match publish.qos {
                        0 => {}
                        1 => self.replies.extend(Reply::Acknowledged.to(publish.id)),
                        _ => self.replies.extend(Reply::Received.to(publish.id)),
                    }
                }
                Packet::PubRel { id } => self.replies.extend(Reply::Complete.to(id)),
                Packet::SubAck { id, reason } | Packet::UnsubAck { id, reason } => {
                    self.negotiation.answered(id, reason);
                }
                Packet::PingResp => {}
                _ => return Err(Malformed("a packet that is not meant for a subscriber").into()),
            }
        }
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<(), Lost> {
        let sent = self.link.reply(&self.replies);
        self.replies.clear();
        sent
    }
}

/// While the WAL has no room, nothing is read and the broker is pinged.
pub(super) async fn commit_beside(link: &mut Link, capture: &mut Capture) {
    tokio::select! {
        biased;
        () = capture.commit() => {}
        () = link.hold() => {}
    }
}

impl Sieve {
    /// Returns whether the message was taken.
    #[inline]
    fn push(
        &mut self,
        publish: &Publish<'_>,
        capture: &mut Capture,
        dialect: &mut impl Dialect,
    ) -> bool {
        let topic = match std::str::from_utf8(publish.topic) {
            Ok(topic) => Cow::Borrowed(topic),
            Err(_) => String::from_utf8_lossy(publish.topic),
        };
        if publish.redelivered {
            self.retained.heed_redelivery(publish);
        }
        if publish.retained && !self.retained.takes(&topic)
            || self.copies.as_mut().is_some_and(|copies| copies.is_copy(publish))
        {
            return false;
        }
        let message = Message::new(&topic, publish.payload);
        if let Some(size) = publish.oversized {
            let fault = self.too_large(size, publish.payload.len());
            capture.push(message.with_fault(&fault));
        } else if matches!(topic, Cow::Owned(_)) {
            let fault = "the message's topic is not UTF-8: mend the device that publishes it";
            capture.push(message.with_fault(fault));
        } else {
            capture.push(dialect.inspect(message));
        }
        true
    }

    #[cold]
    fn too_large(&self, size: usize, kept: usize) -> String {
        if kept == 0 {
            return format!("the message has {size} bytes, with over 128 KiB of MQTT properties");
        }
        format!(
            "the message has {size} bytes, over the source's `max_message_bytes` of {}; only its \
             first {kept} bytes were kept",
            self.longest_payload
        )
    }
}
