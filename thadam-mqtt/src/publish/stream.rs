//! One pass over a batch, which sends its open messages in order, many at once.

use std::time::Duration;

use thadam_plugin::event::EventKey;
use thadam_plugin::{Batch, Progress, Rejection};
use tokio::time::Instant;

use super::blame::{Blame, Handling};
use super::connector::ADVICE;
use super::controls::{Controls, OwnedMessage, profile};
use super::outbox::{Next, Outbox, Reader};
use super::pace::Pace;
use super::session::{Answer, EventRef, FailureCode, PublishError, Session};
use crate::wire::Expiry;

/// The least silence after which publishes may have been dropped, from a broker that has not been
/// seen to drop any, and from one that has.
const FIRST_SILENCE: Duration = Duration::from_secs(1);
const LATER_SILENCE: Duration = Duration::from_millis(100);

/// More than a batch has events, unless its messages explode into many.
const MOST_HELD_REFUSALS: usize = 10_000;

/// What a sink has learnt of its broker. It outlasts batches and connections.
#[derive(Default)]
pub(super) struct BrokerKnowledge {
    pub pace: Pace,
    pub blame: Blame,
    pub controls: Controls,
    /// The broker throttles by leaving publishes unanswered.
    drops_publishes: bool,
}

pub(super) struct Stream<'a> {
    session: &'a mut Session,
    outbox: &'a mut Outbox,
    knowledge: &'a mut BrokerKnowledge,
    /// The refusals since the last acceptance, which are not in the batch's progress yet.
    refusals: &'a mut Vec<Rejection>,
    has_queued: bool,
    first_declined: Option<EventRef>,
}

/// Where a pass ended. Nothing is in flight then.
pub(super) enum End {
    Finished,
    /// At an event that must go alone.
    Suspect(OwnedMessage),
    /// The broker left some events untaken, so it needs another pass.
    Throttled,
}

impl<'a> Stream<'a> {
    pub fn new(
        session: &'a mut Session,
        outbox: &'a mut Outbox,
        knowledge: &'a mut BrokerKnowledge,
        refusals: &'a mut Vec<Rejection>,
    ) -> Self {
        let (has_queued, first_declined) = (false, None);
        Self { session, outbox, knowledge, refusals, has_queued, first_declined }
    }

    pub async fn run(mut self, batch: &mut Batch) -> Result<End, PublishError> {
        let mut end = self.send_open_events(batch).await;
        self.knowledge.controls.end_pass(batch.progress());
        let unanswered = self.session.in_flight().next().filter(|_| end.is_ok());
        if let Some((_, oldest)) = unanswered {
            end = self.resend_dropped(batch).await.map(|()| End::Throttled);
            self.outbox.keep_newest_last(batch.progress(), oldest.key);
        }
        if let Some(declined) = self.first_declined {
            self.knowledge.pace.slow_down();
            self.knowledge.blame.suspect([declined.id]);
        }
        end
    }

    /// Leaves publishes in flight only if they seem to have been dropped.
    async fn send_open_events(&mut self, batch: &mut Batch) -> Result<End, PublishError> {
        let (mut reader, progress) = self.outbox.reader(batch);
        let mut end = None;
        loop {
            let now = Instant::now();
            let pace = &mut self.knowledge.pace;
            let sent = self.session.send(pace.allowance(now), now);
            pace.sent(sent, now);
            self.outbox.format.look_at_clock();
            // The next window's worth is decoded while the broker works on this one.
            while end.is_none() && self.session.can_queue() {
                end = self.queue_next(&mut reader, progress, now);
            }
            if let Some(end) = end.take_if(|_| self.session.is_settled()) {
                return Ok(end);
            }
            let pace = &self.knowledge.pace;
            if self.session.can_send() && pace.allowance(now) > 0 {
                continue;
            }
            let next_send = pace.due().filter(|_| self.session.can_send());
            let dropped_at = self.dropped_at();
            if dropped_at.is_some_and(|at| at <= now) {
                self.session.unqueue();
                return Ok(End::Throttled);
            }
            self.wait(progress, next_send.into_iter().chain(dropped_at).min()).await?;
            if self.first_declined.is_some() {
                self.session.unqueue();
                end = Some(End::Throttled);
            }
        }
    }

    /// Queues the next message, rejects it, or passes it over, unless the pass must end there.
    #[inline]
    fn queue_next(
        &mut self,
        reader: &mut Reader<'_>,
        progress: &mut Progress,
        now: Instant,
    ) -> Option<End> {
        let (event, message) = match self.outbox.read(reader, |key| progress.is_open(key)) {
            Next::Message(event, message) => (event, message),
            Next::Unwanted => return None,
            Next::End => return Some(End::Finished),
        };
        let (message, packet) = match message.and_then(|it| Ok((it, self.session.packet(it)?))) {
            Ok(rendered) => rendered,
            Err(reason) => {
                self.outbox.reject(progress, Rejection::new(event.key, reason));
                return None;
            }
        };
        if message.expiry == Expiry::Passed {
            self.outbox.expire(progress, event.key);
            return None;
        }
        match self.knowledge.blame.handling(profile(event, message), now) {
            Handling::Together => {
                self.knowledge.controls.offer(event, message);
                self.session.queue(event, packet);
                if !std::mem::replace(&mut self.has_queued, true) {
                    self.outbox.keep_newest_last(progress, event.key);
                }
            }
            Handling::Alone => return Some(End::Suspect(OwnedMessage::new(event, message))),
            Handling::Barred => {
                let reason = format!(
                    "not sent: the broker takes other events, but has just kept denying those for \
                     `{}`; {ADVICE}",
                    message.topic
                );
                self.outbox.reject(progress, Rejection::new(event.key, reason));
            }
        }
        None
    }

    /// Waits for the broker once, and notes its answers.
    async fn wait(
        &mut self,
        progress: &mut Progress,
        until: Option<Instant>,
    ) -> Result<(), PublishError> {
        let mut accepted = 0;
        let answered = |event: EventRef, answer| match answer {
            Answer::Accepted => {
                accepted += 1;
                self.outbox.accept(progress, event.key);
                while let Some(refusal) = self.refusals.pop() {
                    self.outbox.reject(progress, refusal);
                }
            }
            Answer::Failed(code) if code.blames_message() => match self.refusals.len() {
                _ if self.outbox.halve(event.key).is_some() => {}
                ..MOST_HELD_REFUSALS => self.refusals.push(refusal(event.key, &code)),
                _ => self.outbox.reject(progress, refusal(event.key, &code)),
            },
            Answer::Failed(_) => {
                if self.first_declined.is_none_or(|first| event.key < first.key) {
                    self.first_declined = Some(event);
                }
            }
        };
        let waited = self.session.wait(until, answered).await;
        self.knowledge.pace.accepted(accepted, self.session.moved());
        waited
    }

    /// When the publishes in flight will seem to have been dropped, if nothing moves until then.
    /// A broker that has taken nothing, or has lost just one, is left to `request_timeout`.
    fn dropped_at(&self) -> Option<Instant> {
        let (session, in_flight) = (&*self.session, self.session.in_flight_count());
        let may_be_quota = match self.knowledge.drops_publishes {
            true => in_flight > 0,
            false => in_flight > 1 && session.has_accepted(),
        };
        may_be_quota.then(|| session.moved() + self.silence())
    }

    fn silence(&self) -> Duration {
        let least = match self.knowledge.drops_publishes {
            true => LATER_SILENCE,
            false => FIRST_SILENCE.max(self.session.options.request_timeout / 10),
        };
        least.max(4 * self.session.latency())
    }

    /// Gets an answer to everything in flight. Only a broker that has read a publish and then
    /// answers a copy of it has dropped it: one that is slow or stalled gets a few copies at most.
    async fn resend_dropped(&mut self, batch: &mut Batch) -> Result<(), PublishError> {
        let mut copies_unanswered = 0;
        while !self.session.is_settled() {
            let silence = self.silence() * (1 << copies_unanswered.min(16));
            if self.is_answered_by(batch.progress(), self.session.moved() + silence).await?
                || self.is_answered_before_pong(batch.progress()).await?
            {
                copies_unanswered = 0;
                continue;
            }
            if copies_unanswered == 0 {
                self.knowledge.pace.slow_down();
            }
            self.resend(batch, 1).await?;
            copies_unanswered += 1;
            if self.is_answered_by(batch.progress(), Instant::now() + silence).await? {
                copies_unanswered = 0;
                if !self.is_answered_before_pong(batch.progress()).await? {
                    self.knowledge.drops_publishes |= !self.session.is_settled();
                    self.resend(batch, usize::MAX).await?;
                }
            }
        }
        Ok(())
    }

    /// Waits for any answer.
    async fn is_answered_by(
        &mut self,
        progress: &mut Progress,
        deadline: Instant,
    ) -> Result<bool, PublishError> {
        let in_flight = self.session.in_flight_count();
        while self.session.in_flight_count() == in_flight && Instant::now() < deadline {
            self.wait(progress, Some(deadline)).await?;
        }
        Ok(self.session.in_flight_count() < in_flight)
    }

    /// Pings, and waits until the broker has read everything, or has answered everything.
    async fn is_answered_before_pong(
        &mut self,
        progress: &mut Progress,
    ) -> Result<bool, PublishError> {
        let in_flight = self.session.in_flight_count();
        self.session.ping();
        while self.session.awaits_pong() && !self.session.is_settled() {
            self.wait(progress, None).await?;
        }
        Ok(self.session.in_flight_count() < in_flight)
    }

    /// Sends the `most` oldest publishes in flight again, at the pace.
    async fn resend(&mut self, batch: &mut Batch, most: usize) -> Result<(), PublishError> {
        let unanswered: Vec<_> = self.session.in_flight().take(most).collect();
        let (mut reader, progress) = self.outbox.reader(batch);
        for (id, sent) in unanswered {
            self.wait_for_turn(progress).await?;
            let message = loop {
                match self.outbox.read(&mut reader, |key| key == sent.key) {
                    Next::Message(event, message) if event.key == sent.key => break message,
                    Next::End => return Ok(()),
                    _ => {}
                }
            };
            if let Ok(packet) = message.and_then(|message| self.session.packet(message)) {
                self.session.resend(id, packet);
                self.knowledge.pace.sent(1, Instant::now());
            }
        }
        Ok(())
    }

    /// Waits until the link, the pace and the cap all allow one more publish.
    async fn wait_for_turn(&mut self, progress: &mut Progress) -> Result<(), PublishError> {
        loop {
            let (now, pace) = (Instant::now(), &self.knowledge.pace);
            let paced_until = pace.due().filter(|_| pace.allowance(now) == 0);
            let until = paced_until.max(self.session.capped_until(now));
            if until.is_none() && self.session.has_room() {
                return Ok(());
            }
            self.wait(progress, until).await?;
        }
    }
}

pub(super) fn refusal(event: EventKey, code: &FailureCode) -> Rejection {
    Rejection::refused(event, format!("the broker refused it: {code}; {ADVICE}"))
}
