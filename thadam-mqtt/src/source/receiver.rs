//! One connection of a source: from packets to the WAL, and from a commit to acknowledgements.

use std::time::Duration;

use thadam_plugin::Capture;
use thadam_plugin::units::Span;
use tokio::time::Instant;

use super::backlog::Outstanding;
use super::dialect::{Dialect, Review};
use super::discards::Discards;
use super::negotiation::{Action, Negotiation};
use super::recorder::Recorder;
use super::repeats::Repeats;
use crate::connection::{Link, Lost};
use crate::wire::{Malformed, Packet, Publication, Publish, Reply, Version};

/// As many as a broker may have in flight.
const MOST_REPLIES: usize = u16::MAX as usize;

/// How long acknowledgements wait for the answer to a request. A broker that hangs up on it would
/// not read them, and what was never acknowledged is recognised when it comes again.
const HOLD_REPLIES_FOR: Duration = Duration::from_secs(1);

/// A commit that takes longer gives messages the time to pile up at the broker.
const STALL: Duration = Duration::from_millis(250);

/// After a stall, how long a ping has to reach the broker before reading makes room there.
const PING_HEAD_START: Duration = Duration::from_millis(50);

/// How long a burst of messages must be followed by nothing, to be taken as cut off.
const SILENCE: Duration = Duration::from_millis(500);

/// Call [`process`](Self::process) and [`wait`](Self::wait) in turn. Acknowledgements live and die
/// with it, so none is ever sent on another connection.
pub(super) struct Receiver {
    link: Link,
    pub negotiation: Negotiation,
    pub discards: Discards,
    repeats: Repeats,
    /// In the order of arrival. They are sent after the next commit.
    replies: Vec<[u8; 4]>,
    /// Something was pushed since the last commit.
    unsynced: bool,
    pings_answered: u64,
    /// How long the broker may send nothing while the negotiation waits for it, and until when.
    patience: Duration,
    answer_due: Option<Instant>,
    /// The connection is to be closed, so no further message can be acknowledged.
    is_leaving: bool,
    /// When the dialect wants its next review.
    review_at: Option<Instant>,
}

impl Receiver {
    pub fn new(
        link: Link,
        negotiation: Negotiation,
        discards: Discards,
        repeats: Repeats,
        patience: Duration,
    ) -> Self {
        Self {
            link,
            negotiation,
            discards,
            repeats,
            replies: Vec::new(),
            unsynced: false,
            pings_answered: 0,
            patience,
            answer_due: None,
            is_leaving: false,
            review_at: None,
        }
    }

    /// The broker may hold messages that it will send only on a new connection.
    pub fn needs_reconnect(&self) -> bool {
        self.is_leaving
    }

    /// Pushes every whole packet that has been read, and sends any request that is due.
    pub fn process(
        &mut self,
        capture: &mut Capture,
        recorder: &mut Recorder<impl Dialect>,
    ) -> Result<(), Lost> {
        self.take_packets(capture, recorder)?;
        if self.is_leaving {
            return Ok(());
        }
        if self.discards.take_ping() {
            self.link.ping();
        }
        if !self.negotiation.is_idle() || self.negotiation.retry_at().is_some() {
            self.negotiate(Instant::now())?;
        }
        Ok(())
    }

    /// Reads once, or commits and acknowledges once, unless something falls due first. Cancel-safe.
    pub async fn wait(&mut self, capture: &mut Capture) -> Result<(), Lost> {
        let is_at_bound = self.replies.len() >= MOST_REPLIES;
        let held_until = self.negotiation.asked_at().map(|asked| asked + HOLD_REPLIES_FOR);
        let held_until = held_until.filter(|until| !is_at_bound && Instant::now() < *until);
        let cannot_wait = match self.unsynced {
            true => capture.is_full() || is_at_bound,
            false => !self.replies.is_empty() && held_until.is_none(),
        };
        if cannot_wait || self.read(capture, held_until).await? {
            self.commit(capture).await;
            if held_until.is_none() {
                self.acknowledge()?;
            }
        }
        Ok(())
    }

    /// Sends a message at QoS 0.
    pub fn publish(&mut self, message: Publication<'_>, version: Version) -> Result<(), Lost> {
        let mut packet = Vec::new();
        message.write_head(version, 0, &mut packet);
        packet.extend_from_slice(message.payload);
        self.link.reply(&packet)
    }

    /// Records a gap if the dialect finds one, once all that has come is acknowledged. Cancel-safe.
    pub async fn review(&mut self, capture: &mut Capture, dialect: &mut impl Dialect) {
        self.review_at = None;
        if self.unsynced || !self.replies.is_empty() {
            return;
        }
        match dialect.review() {
            Review::Complete => {}
            Review::AskAgainAt(time) => self.review_at = Some(time),
            Review::Gap => {
                if let Some(gap) = dialect.gap() {
                    capture.push(gap);
                    self.unsynced = true;
                    self.commit(capture).await;
                }
            }
        }
    }

    /// Makes what was pushed durable, however long that takes. Cancel-safe.
    pub async fn commit(&mut self, capture: &mut Capture) {
        if self.unsynced {
            let began = Instant::now();
            commit_and_keep_alive(&mut self.link, capture).await;
            self.unsynced = false;
            self.answer_due = None;
            if began.elapsed() >= STALL && !self.is_leaving {
                self.link.ping();
                self.discards.note_stall();
                tokio::time::sleep(PING_HEAD_START).await;
            }
        }
    }

    /// Acknowledges what has come, and disconnects. The session stays. With `patience` it waits that
    /// long for the broker to close its end, which shows that every acknowledgement was read.
    pub async fn leave(
        &mut self,
        capture: &mut Capture,
        recorder: &mut Recorder<impl Dialect>,
        patience: Option<Duration>,
    ) {
        self.commit(capture).await;
        if self.acknowledge().is_err() {
            return;
        }
        self.is_leaving = true;
        let soon = self.link.disconnect();
        let until = patience.map_or(soon, |patience| soon + patience);
        while Instant::now() < until && self.take_packets(capture, recorder).is_ok() {
            if capture.is_full() {
                self.commit(capture).await;
            }
            if self.link.exchange(Some(until)).await.is_err() {
                break;
            }
        }
        let _ = self.take_packets(capture, recorder);
        self.commit(capture).await;
    }

    /// The messages that the next connection will bring again. Only straight after a commit.
    pub fn unacknowledged(&self) -> Repeats {
        let ids = self.replies.iter().filter(|reply| reply[0] != Reply::Complete as u8);
        self.repeats.only(ids.map(|&[_, _, high, low]| u16::from_be_bytes([high, low])))
    }

    /// Returns true if a commit fell due instead.
    async fn read(&mut self, capture: &mut Capture, wake: Option<Instant>) -> Result<bool, Lost> {
        let silence_ends = self.discards.distrusts_silence().then(|| Instant::now() + SILENCE);
        let deadlines =
            [wake, silence_ends, self.answer_due, self.negotiation.retry_at(), self.review_at];
        let deadline = deadlines.into_iter().flatten().min();
        if self.link.exchange_unless(deadline, capture.due()).await? {
            return Ok(true);
        }
        if deadline.is_some() {
            let now = Instant::now();
            self.is_leaving |= silence_ends.is_some_and(|end| end <= now);
            // A large message on a slow link is progress too.
            if self.link.is_in_mid_packet() && deadline.is_some_and(|deadline| now < deadline) {
                self.answer_due = None;
            }
        }
        Ok(false)
    }

    fn negotiate(&mut self, now: Instant) -> Result<(), Lost> {
        let outstanding = Outstanding {
            acknowledgements: !self.replies.is_empty(),
            pings: self.pings_answered < self.link.pings_sent(),
        };
        if let Some(action) = self.negotiation.next(now, outstanding) {
            self.answer_due = None;
            match action {
                Action::Ping => self.link.ping(),
                Action::Send(requests) => self.link.send(&requests),
            }
        }
        if !self.negotiation.is_idle() && *self.answer_due.get_or_insert(now + self.patience) <= now
        {
            let awaited = match self.negotiation.asked_at() {
                Some(_) => "answer to a subscription",
                None => "answer to a ping",
            };
            return Err(Lost::Timeout(awaited, Span(self.patience)));
        }
        Ok(())
    }

    fn take_packets(
        &mut self,
        capture: &mut Capture,
        recorder: &mut Recorder<impl Dialect>,
    ) -> Result<(), Lost> {
        while let Some(packet) = self.link.packet()? {
            match packet {
                // The broker will send it again, which it will not do at QoS 0.
                Packet::Publish(Publish { qos: 1.., .. }) | Packet::PubRel { .. }
                    if self.is_leaving => {}
                Packet::Publish(publish) => {
                    self.answer_due = None;
                    self.negotiation.note_message(&publish);
                    if publish.qos == 0 || !self.repeats.is_repeat(&publish) {
                        if self.discards.is_after_jump(&publish) {
                            self.is_leaving = true;
                            continue;
                        }
                        self.unsynced |= recorder.push(&publish, capture);
                    }
                    // QoS 2 is never asked for, but a session that another program left may hold it.
                    match publish.qos {
                        0 => {}
                        1 => self.replies.push(Reply::Acknowledged.to(publish.id)),
                        _ => self.replies.push(Reply::Received.to(publish.id)),
                    }
                }
                Packet::PubRel { id } => self.replies.push(Reply::Complete.to(id)),
                Packet::SubAck { id, reason } | Packet::UnsubAck { id, reason } => {
                    self.answer_due = None;
                    self.negotiation.answered(id, reason, self.link.remarks());
                }
                Packet::PingResp => {
                    self.pings_answered += 1;
                    if self.pings_answered >= self.link.pings_sent() {
                        self.discards.note_caught_up();
                    }
                }
                _ => return Err(Malformed("a packet that is not meant for a subscriber").into()),
            }
        }
        Ok(())
    }

    fn acknowledge(&mut self) -> Result<(), Lost> {
        let sent = self.link.reply(self.replies.as_flattened());
        self.replies.clear();
        sent
    }
}

/// While the WAL has no room, nothing is read and the broker is pinged.
pub(super) async fn commit_and_keep_alive(link: &mut Link, capture: &mut Capture) {
    tokio::select! {
        biased;
        () = capture.commit() => {}
        () = link.hold() => {}
    }
}
