//! One connection of a sink: publishes encoded ahead, sent as the window opens, and answered.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use thadam_plugin::event::{EventId, EventKey};
use thadam_plugin::units::Span;
use thadam_plugin::{Failure, Throttle};
use tokio::time::Instant;

use super::cap::Cap;
use super::message::{Message, Retain};
use super::status::{OFFLINE, Status};
use super::window::Window;
use crate::connection::{Grant, Link, Lost};
use crate::wire::{Malformed, Outgoing, Packet, Reason, Remarks};

/// Publishes are encoded ahead up to this size, and one more.
const AHEAD: usize = 64 << 10;

/// A broker that answers each publish by itself would wake the sink for every one. While it has
/// several times as many in hand as it last answered, its answers are left to gather this long.
const GATHER: Duration = Duration::from_micros(100);

/// While no answer comes, the link is asked this often whether bytes move.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Bytes cannot be seen to move beyond a proxy that has taken them all, so a message gets the time
/// that it would need from there at this many bytes a second.
const UNSEEN_RATE: u32 = 16 << 10;

/// A write at QoS 0 ends once the kernel has no more than this left to send.
const LITTLE_UNSENT: usize = 4 << 10;

/// The kernel does not say when that is, so it is asked, ever more seldom between these bounds.
const ASK_AFTER: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(32)];

/// The flag in a PUBLISH's first byte that marks it as sent before.
const DUP: u8 = 0x08;

/// How a sink is configured to publish.
#[derive(Clone, Copy)]
pub(super) struct Options {
    /// QoS 1.
    pub acknowledged: bool,
    pub retain: Retain,
    pub max_in_flight: u16,
    pub request_timeout: Duration,
}

/// After any error it is dropped whole, with its packet ids, and the next starts a clean session.
pub(super) struct Session {
    link: Link,
    grant: Grant,
    pub options: Options,
    cap: Cap,
    /// Until when the cap holds back what is queued, as of the last `send`.
    held_until: Option<Instant>,
    window: Window<InFlight>,
    /// The packets that the window has queued.
    queued: Vec<u8>,
    /// By packet id, the further answers that may come because a publish was resent.
    spare_answers: HashMap<u16, u32>,
    /// When an answer last came or bytes last moved, or else when the wait for them began.
    moved: Instant,
    next_look: Instant,
    /// The longest recent wait for an answer.
    latency: Duration,
    awaits_pong: bool,
    last_ping: Option<Instant>,
    answers_trickle: bool,
    has_sent: bool,
    has_accepted: bool,
}

/// The event that a publish carries.
#[derive(Clone, Copy)]
pub(super) struct EventRef {
    pub key: EventKey,
    pub id: EventId,
}

struct InFlight {
    event: EventRef,
    size: usize,
    sent: Instant,
}

/// What became of a publish.
pub(super) enum Answer {
    /// At QoS 0: it was written.
    Accepted,
    Failed(FailureCode),
}

/// What a PUBACK says against a publish.
#[derive(Debug, thiserror::Error)]
#[error("{0}{1}")]
pub(super) struct FailureCode(pub Reason, pub Remarks);

/// Why an attempt at a batch ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum PublishError {
    #[error(transparent)]
    Connect(#[from] Failure),
    #[error(transparent)]
    Lost(#[from] Lost),
    #[error("the broker did not take a message: {0}")]
    Declined(FailureCode),
    #[error("the broker acknowledged packet id {0}, which was not in flight")]
    UnknownId(u16),
    #[error("no acknowledgement within {0}, though the broker answers pings")]
    Ignored(Span),
    #[error("cannot make a pack: {0}")]
    Pack(#[from] std::io::Error),
}

impl PublishError {
    /// Whether it is a hang-up, or a silence, that could be the broker's way to say no to a message.
    pub fn may_be_refusal(&self) -> bool {
        match self {
            Self::Lost(Lost::Closed) | Self::Ignored(_) => true,
            Self::Lost(Lost::Disconnected(reason, _)) => !reason.is_passing(),
            _ => false,
        }
    }

    pub fn is_throttling(&self) -> bool {
        matches!(
            self,
            Self::Lost(Lost::Disconnected(Reason::RATE_TOO_HIGH | Reason::QUOTA_EXCEEDED, _))
        )
    }
}

impl Session {
    pub fn new(link: Link, grant: Grant, options: Options, framing_bytes: usize) -> Self {
        // Receive Maximum counts only what is acknowledged.
        let allowed = if options.acknowledged { grant.receive_maximum } else { u16::MAX };
        let now = Instant::now();
        Self {
            link,
            grant,
            options,
            cap: Cap { throttle: None, framing_bytes },
            held_until: None,
            window: Window::new(options.max_in_flight.min(allowed)),
            queued: Vec::new(),
            spare_answers: HashMap::new(),
            moved: now,
            next_look: now,
            latency: Duration::ZERO,
            awaits_pong: false,
            last_ping: None,
            answers_trickle: false,
            has_sent: false,
            has_accepted: false,
        }
    }

    pub fn set_throttle(&mut self, throttle: Option<Throttle>) {
        self.cap.throttle = throttle;
    }

    /// Until when the cap allows no more, if that is after `now`.
    pub fn capped_until(&self, now: Instant) -> Option<Instant> {
        self.cap.holds_until(now)
    }

    pub fn largest_packet(&self) -> usize {
        self.grant.largest_packet
    }

    pub fn has_sent(&self) -> bool {
        self.has_sent
    }

    pub fn has_accepted(&self) -> bool {
        self.has_accepted
    }

    /// When an answer last came or bytes last moved, or else when the wait for them began.
    pub fn moved(&self) -> Instant {
        self.moved
    }

    /// The longest recent wait for an answer.
    pub fn latency(&self) -> Duration {
        self.latency
    }

    /// The packet for a message, or the reason why this broker cannot take it.
    #[inline]
    pub fn packet<'a>(&self, message: Message<'a>) -> Result<Outgoing<'a>, String> {
        let Message { topic, payload, retain, properties, .. } = message;
        let retain = retain && self.grant.has_retain;
        let (version, acknowledged) = (self.grant.version, self.options.acknowledged);
        let packet = Outgoing { version, topic, payload, properties, acknowledged, retain };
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
        // Under a cap, what is encoded ahead could wait for longer than its expiry.
        self.window.can_queue() && self.queued.len() < if self.cap.is_set() { 1 } else { AHEAD }
    }

    /// Only when [`can_queue`](Self::can_queue).
    #[inline]
    pub fn queue(&mut self, event: EventRef, packet: Outgoing<'_>) {
        let in_flight = InFlight { event, size: packet.size(), sent: self.moved };
        let id = self.window.queue(in_flight).expect("the caller saw room in the window");
        packet.write(id, &mut self.queued);
    }

    /// Forgets what is queued and not sent.
    pub fn unqueue(&mut self) {
        self.window.unqueue();
        self.queued.clear();
        self.held_until = None;
    }

    pub fn has_room(&self) -> bool {
        self.link.room() > 0
    }

    pub fn can_send(&self) -> bool {
        self.window.can_send() && self.has_room() && self.held_until.is_none()
    }

    /// Sends up to `most` publishes from the queue in one write, and returns how many.
    pub fn send(&mut self, most: usize, now: Instant) -> usize {
        if self.window.in_flight_count() == 0 {
            self.moved = now;
        }
        let (room, mut size, mut count) = (self.link.room(), 0, 0);
        self.held_until = None;
        while size < room && count < most && self.window.can_send() {
            self.held_until = self.cap.holds_until(now);
            let None = self.held_until else { break };
            let Some(in_flight) = self.window.send() else { break };
            self.cap.count(in_flight.size, size, now);
            in_flight.sent = now;
            size += in_flight.size;
            count += 1;
        }
        if count > 0 {
            self.link.send(&self.queued[..size]);
            self.queued.drain(..size);
            self.has_sent = true;
        }
        count
    }

    /// Sends a publish again under the id that it is in flight with, so it takes no second place
    /// in the window.
    pub fn resend(&mut self, id: u16, packet: Outgoing<'_>) {
        let mut bytes = Vec::with_capacity(packet.size());
        packet.write(id, &mut bytes);
        bytes[0] |= DUP;
        self.cap.count(bytes.len(), 0, Instant::now());
        self.link.send(&bytes);
        *self.spare_answers.entry(id).or_default() += 1;
    }

    /// Everything queued has been answered.
    pub fn is_settled(&self) -> bool {
        self.window.is_empty()
    }

    /// With their packet ids, oldest first.
    pub fn in_flight(&self) -> impl Iterator<Item = (u16, EventRef)> {
        self.window.in_flight().map(|(id, sent)| (id, sent.event))
    }

    pub fn in_flight_count(&self) -> usize {
        self.window.in_flight_count()
    }

    /// Its answer shows that the broker has read everything before it.
    pub fn ping(&mut self) {
        self.awaits_pong = true;
        self.last_ping = Some(Instant::now());
        self.link.ping();
    }

    pub fn awaits_pong(&self) -> bool {
        self.awaits_pong
    }

    /// Waits for the broker once, until `until` at most, and shows `answered` each answer.
    pub async fn wait(
        &mut self,
        until: Option<Instant>,
        mut answered: impl FnMut(EventRef, Answer),
    ) -> Result<(), PublishError> {
        let in_flight = self.in_flight_count();
        let is_written =
            |session: &Self| !session.options.acknowledged && session.link.is_flushed();
        if in_flight == 0 || !is_written(self) {
            if self.answers_trickle {
                // The thread is the sink's own, and a timer would not keep each packet from waking it.
                std::thread::sleep(GATHER);
            }
            let look = (in_flight > 0).then(|| self.next_look());
            self.link
                .exchange([until, look, self.held_until.take()].into_iter().flatten().min())
                .await?;
            self.take_answers(&mut answered)?;
            let answers = in_flight - self.in_flight_count();
            self.answers_trickle = answers > 0 && self.in_flight_count() > 4 * answers;
        }
        if is_written(self) {
            while let Some((id, event)) = { self.in_flight().next() } {
                self.window.acknowledge(id);
                answered(event, Answer::Accepted);
            }
        }
        let now = Instant::now();
        if self.in_flight_count() < in_flight {
            self.moved = now;
        } else if now >= self.next_look() {
            self.check_movement(now)?;
        }
        Ok(())
    }

    /// Waits until the kernel has sent nearly all that was written. Nothing else tells at QoS 0, and
    /// its buffer can hold minutes of a slow link, which the next batch would have to wait behind.
    pub async fn drain(&mut self) -> Result<(), PublishError> {
        let [mut pause, longest_pause] = ASK_AFTER;
        while self.link.unsent_bytes() > LITTLE_UNSENT {
            self.link.exchange(Some(Instant::now() + pause)).await?;
            self.take_answers(&mut |_, _| {})?;
            pause = longest_pause.min(2 * pause);
            let timeout = self.options.request_timeout;
            if self.moved.max(self.link.outflow().moved).elapsed() > timeout {
                return Err(Lost::Timeout("room to write", Span(timeout)).into());
            }
        }
        Ok(())
    }

    /// Keeps the connection alive between batches. Cancel-safe.
    pub async fn idle(&mut self) -> Result<Infallible, PublishError> {
        self.queued.shrink_to(2 * AHEAD);
        loop {
            self.take_answers(&mut |_, _| {})?;
            self.link.exchange(None).await?;
        }
    }

    pub async fn leave(mut self, status: Option<&Status>) {
        // A broker drops the will of a client that disconnects.
        if let Some(status) = status {
            status.send(&mut self.link, self.grant.version, OFFLINE);
        }
        let until = self.link.disconnect();
        let _ = tokio::time::timeout_at(until, self.idle()).await;
    }

    #[inline]
    fn take_answers(
        &mut self,
        answered: &mut impl FnMut(EventRef, Answer),
    ) -> Result<(), PublishError> {
        let mut earliest_sent: Option<Instant> = None;
        while let Some(packet) = self.link.packet()? {
            match packet {
                // The broker's idea of what is in flight is not ours.
                Packet::PubAck { reason: reason @ Reason::ID_IN_USE, .. } => {
                    return Err(PublishError::Declined(FailureCode(reason, self.link.remarks())));
                }
                Packet::PubAck { id, reason } => {
                    let Some(in_flight) = self.window.acknowledge(id) else {
                        self.take_spare_answer(id)?;
                        continue;
                    };
                    earliest_sent.get_or_insert(in_flight.sent);
                    self.has_accepted |= !reason.is_failure();
                    let answer = match reason.is_failure() {
                        true => Answer::Failed(FailureCode(reason, self.link.remarks())),
                        false => Answer::Accepted,
                    };
                    answered(in_flight.event, answer);
                    if self.spare_answers.contains_key(&id) {
                        // There is no telling which copy was answered, and so how long it took.
                        earliest_sent = None;
                    }
                }
                Packet::PingResp => self.awaits_pong = false,
                // Some brokers subscribe their clients unasked.
                Packet::Publish(_) => {}
                _ => {
                    let stray = Malformed("a packet that is not meant for a publisher");
                    return Err(Lost::from(stray).into());
                }
            }
        }
        if let Some(sent) = earliest_sent {
            self.latency = sent.elapsed().max(self.latency - self.latency / 8);
        }
        Ok(())
    }

    fn take_spare_answer(&mut self, id: u16) -> Result<(), PublishError> {
        match self.spare_answers.remove(&id).ok_or(PublishError::UnknownId(id))? {
            1 => {}
            more => _ = self.spare_answers.insert(id, more - 1),
        }
        Ok(())
    }

    fn next_look(&self) -> Instant {
        self.next_look.max(self.moved + LOOK_EVERY)
    }

    /// Fails once nothing has moved for `request_timeout`.
    fn check_movement(&mut self, now: Instant) -> Result<(), PublishError> {
        self.next_look = now + LOOK_EVERY;
        let Some((_, oldest)) = self.window.in_flight().next() else { return Ok(()) };
        let outflow = self.link.outflow();
        self.moved = self.moved.max(outflow.moved);
        let unseen_bytes = if outflow.has_left { oldest.size as u64 } else { 0 };
        let timeout = self.options.request_timeout;
        let has_pinged = self.last_ping > Some(self.moved);
        if now < self.moved + timeout.max(Duration::from_secs(unseen_bytes) / UNSEEN_RATE) {
            // The answer tells a broker that ignores a message from a link that is dead.
            if self.options.acknowledged && !has_pinged && now >= self.moved + timeout / 2 {
                self.ping();
            }
            return Ok(());
        }
        if has_pinged && !self.awaits_pong {
            return Err(PublishError::Ignored(Span(timeout)));
        }
        let awaited = if self.options.acknowledged { "acknowledgement" } else { "room to write" };
        Err(Lost::Timeout(awaited, Span(timeout)).into())
    }
}

impl FailureCode {
    /// Other codes do not say whose fault it is, as with a quota.
    pub fn blames_message(&self) -> bool {
        self.0.refuses_message()
    }
}
