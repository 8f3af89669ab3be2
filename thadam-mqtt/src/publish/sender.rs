//! One attempt at a batch: streams its events, and tests each suspect alone.

use std::time::Duration;

use thadam_plugin::{Batch, Failure, Rejection};
use tokio::time::Instant;

use super::blame::{Denial, Turn};
use super::connector::{ADVICE, Connector};
use super::controls::OwnedMessage;
use super::message::Message;
use super::outbox::Outbox;
use super::session::{Answer, EventRef, FailureCode, PublishError, Session};
use super::stream::{BrokerKnowledge, End, Stream, refusal};
use crate::wire::{Reason, Remarks};

/// A batch that ends in this many refusals may have met a connection that has lost its rights.
const LONG_RUN_OF_REFUSALS: usize = 20;

pub(super) struct Sender<'a> {
    connector: &'a mut Connector,
    outbox: &'a mut Outbox,
    knowledge: &'a mut BrokerKnowledge,
    batch: &'a mut Batch,
    session: Session,
    /// The broker has ended `session`, or has ignored a publish on it. It is replaced before the next publish.
    is_hung_up: bool,
    /// A suspect is denied, and nothing at hand shows that the broker takes anything.
    lacks_control: bool,
}

/// A message that was sent alone, and was not accepted.
struct NotAccepted {
    denial: Denial,
    error: PublishError,
}

impl NotAccepted {
    fn blames_message(&self) -> bool {
        matches!(&self.error, PublishError::Declined(code) if code.blames_message())
    }
}

impl<'a> Sender<'a> {
    pub fn new(
        connector: &'a mut Connector,
        outbox: &'a mut Outbox,
        knowledge: &'a mut BrokerKnowledge,
        batch: &'a mut Batch,
        mut session: Session,
    ) -> Self {
        session.set_throttle(batch.throttle());
        let (is_hung_up, lacks_control) = (false, false);
        Self { connector, outbox, knowledge, batch, session, is_hung_up, lacks_control }
    }

    /// Gives the session back once every event of the batch is accepted or rejected.
    pub async fn send(mut self) -> Result<Session, Failure> {
        // The first retry is whole. Later ones go on from where the last got to, or a link that
        // keeps dropping would never drain. QoS 0 has no retry, so a second write is a replay.
        let is_whole = self.batch.progress().begin() <= 2 || !self.session.options.acknowledged;
        self.outbox.begin(self.batch, is_whole);
        let settled_before = self.batch.progress().settled();
        let Err(error) = self.send_all().await else {
            self.knowledge.controls.end_batch();
            return Ok(self.session);
        };
        if error.is_throttling() {
            self.knowledge.pace.slow_down();
        }
        let has_advanced = self.batch.progress().settled() > settled_before;
        Err(match error {
            PublishError::Connect(failure) => failure,
            _ if has_advanced => Failure::interrupted(self.connector.explain(&error)),
            _ if self.lacks_control => Failure::refused(self.connector.explain(&error)),
            _ => Failure::transient(self.connector.explain(&error)),
        })
    }

    async fn send_all(&mut self) -> Result<(), PublishError> {
        loop {
            self.reconnect_if_hung_up().await?;
            self.outbox.begin_pass(self.batch, &self.session)?;
            let mut refusals = Vec::new();
            let stream = Stream::new(&mut self.session, self.outbox, self.knowledge, &mut refusals);
            let end = stream.run(self.batch).await;
            let is_confirmed = matches!(end, Ok(End::Finished)) && self.confirm(&refusals).await?;
            for mut refusal in refusals {
                // The runtime need not wait for more proof that the broker takes others.
                refusal.refused = !is_confirmed;
                self.outbox.reject(self.batch.progress(), refusal);
            }
            match end {
                Ok(End::Finished) if self.outbox.end_pass() => {}
                Ok(End::Finished) if self.session.options.acknowledged => return Ok(()),
                Ok(End::Finished) => return self.session.drain().await,
                Ok(End::Throttled) => {}
                Ok(End::Suspect(suspect)) => self.test(suspect).await?,
                Err(error) => self.suspect_those_in_flight(error)?,
            }
        }
    }

    /// Checks with a control that a long run of refusals, with no acceptance after it, is the fault
    /// of its events. Returns whether it has shown that, and fails if the control is denied too.
    async fn confirm(&mut self, refusals: &[Rejection]) -> Result<bool, PublishError> {
        if refusals.len() < LONG_RUN_OF_REFUSALS || !self.knowledge.controls.has_kept() {
            return Ok(false);
        }
        let Some(control) = self.choose_control(None) else { return Ok(false) };
        self.send_control(&control).await?.map_or(Ok(true), |denied| Err(denied.error))
    }

    /// Gives the error back, unless the broker is known to refuse events this way.
    fn suspect_those_in_flight(&mut self, error: PublishError) -> Result<(), PublishError> {
        let (blame, session) = (&mut self.knowledge.blame, &self.session);
        if !error.may_be_refusal()
            || !session.options.acknowledged
            || session.in_flight_count() == 0
        {
            return Err(error);
        }
        let is_stuck = self.batch.progress().attempts() > 1 && !session.has_accepted();
        if is_stuck || blame.expects_hang_ups() {
            blame.suspect(session.in_flight().map(|(_, event)| event.id));
        }
        self.is_hung_up = true;
        if blame.expects_hang_ups() { Ok(()) } else { Err(error) }
    }

    /// Sends a suspect and controls as `blame` says, until the suspect is accepted, rejected or
    /// halved.
    async fn test(&mut self, suspect: OwnedMessage) -> Result<(), PublishError> {
        self.knowledge.blame.begin_test(suspect.event.id);
        let timeout = self.session.options.request_timeout;
        let mut last_accepted = Instant::now();
        let mut denied = None;
        while self.outbox.is_open(self.batch.progress(), suspect.event.key) {
            let (turn, pause) = self.knowledge.blame.next_turn();
            // Halving a pack loses nothing, so it takes no proof.
            let is_refused = denied.as_ref().is_some_and(NotAccepted::blames_message);
            if (turn == Turn::Control || is_refused)
                && let Some(halves) = self.outbox.halve(suspect.event.key)
            {
                self.knowledge.blame.suspect_halves(halves);
                return Ok(());
            }
            self.pause(pause).await?;
            if turn == Turn::Suspect {
                denied = self.send_suspect(&suspect).await?;
                continue;
            }
            let Some(control) = self.choose_control(Some(&suspect)) else {
                self.lacks_control = true;
                return denied.map_or(Ok(()), |denied| Err(denied.error));
            };
            match self.try_controls(control, &suspect).await? {
                None => last_accepted = Instant::now(),
                // A quota is waited out on the same connection, for as long as silence would be.
                Some(NotAccepted { denial: Denial::Code, .. })
                    if last_accepted.elapsed() < timeout => {}
                Some(denied) => return Err(denied.error),
            }
        }
        Ok(())
    }

    /// Settles the suspect if the broker's answer allows that.
    async fn send_suspect(
        &mut self,
        suspect: &OwnedMessage,
    ) -> Result<Option<NotAccepted>, PublishError> {
        self.reconnect_if_hung_up().await?;
        let (key, message) = (suspect.event.key, suspect.message());
        let was_first = !self.session.has_sent();
        let answer = self.send_alone(suspect.event, message).await?;
        let (BrokerKnowledge { blame, controls, pace, .. }, progress) =
            (&mut *self.knowledge, self.batch.progress());
        let Some(denied) = answer else {
            blame.suspect_answered(suspect.profile());
            controls.keep(suspect.clone());
            self.outbox.accept(progress, key);
            if message.retain {
                // It has overwritten any later event that was accepted on its topic.
                self.outbox.keep_newest_last(progress, key);
            }
            return Ok(None);
        };
        if let PublishError::Declined(code) = &denied.error
            && code.blames_message()
        {
            blame.suspect_answered(suspect.profile());
            if self.outbox.halve(key).is_none() {
                self.outbox.reject(progress, refusal(key, code));
            }
        } else if blame.suspect_denied(suspect.profile(), denied.denial, was_first, Instant::now())
        {
            if denied.denial == Denial::Code {
                pace.undo_slow_down();
            }
            let reason = format!(
                "the broker takes other events, but not this one of {} bytes for `{}` ({}); \
                 {ADVICE}",
                message.payload.len(),
                message.topic,
                denied.error
            );
            // Not marked as refused, for the runtime need not wait for proof: this is proved.
            self.outbox.reject(progress, Rejection::new(key, reason));
        }
        Ok(Some(denied))
    }

    /// Sends `control`, and while that is denied, others of kinds that have not been tried.
    async fn try_controls(
        &mut self,
        mut control: OwnedMessage,
        suspect: &OwnedMessage,
    ) -> Result<Option<NotAccepted>, PublishError> {
        let mut tries_left = self.knowledge.controls.search_width();
        while let Some(denied) = self.send_control(&control).await? {
            self.knowledge.blame.control_denied(denied.denial);
            if matches!(denied.error, PublishError::Ignored(_)) {
                // Each try would take a whole timeout, with no word to the operator.
                return Ok(Some(denied));
            }
            tries_left -= 1;
            let next = self.choose_control(Some(suspect));
            match next.filter(|next| self.knowledge.controls.is_untried(next.profile())) {
                Some(next) if tries_left > 0 => control = next,
                _ => return Ok(Some(denied)),
            }
        }
        self.knowledge.blame.control_accepted(control.profile(), suspect.profile());
        Ok(None)
    }

    fn choose_control(&mut self, suspect: Option<&OwnedMessage>) -> Option<OwnedMessage> {
        self.knowledge.controls.choose(self.batch, self.outbox, &self.session, suspect)
    }

    /// A control is a copy out of turn, so it settles nothing and is not retained.
    async fn send_control(
        &mut self,
        control: &OwnedMessage,
    ) -> Result<Option<NotAccepted>, PublishError> {
        self.reconnect_if_hung_up().await?;
        let copy = Message { retain: false, ..control.message() };
        let denied = self.send_alone(control.event, copy).await?;
        match denied {
            None => self.knowledge.controls.accepted(control.clone()),
            Some(_) => self.knowledge.controls.denied(control.profile()),
        }
        self.lacks_control = self.knowledge.controls.keep_being_denied();
        Ok(denied)
    }

    /// Returns `None` if the broker accepts the message.
    async fn send_alone(
        &mut self,
        event: EventRef,
        message: Message<'_>,
    ) -> Result<Option<NotAccepted>, PublishError> {
        let mut code = None;
        match self.session.packet(message) {
            Ok(packet) => self.session.queue(event, packet),
            // This connection has a lower Maximum Packet Size than the last.
            Err(_) => code = Some(FailureCode(Reason::TOO_LARGE, Remarks::default())),
        }
        while !self.session.is_settled() {
            self.session.send(1, Instant::now());
            let answered = |_, answer| match answer {
                Answer::Accepted => self.knowledge.pace.accepted(1, Instant::now()),
                Answer::Failed(failure) => code = Some(failure),
            };
            match self.session.wait(None, answered).await {
                Ok(()) => {}
                Err(error) if error.may_be_refusal() => {
                    self.is_hung_up = true;
                    if !self.session.is_settled() {
                        return Ok(Some(NotAccepted { denial: Denial::HangUp, error }));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(code
            .map(|code| NotAccepted { denial: Denial::Code, error: PublishError::Declined(code) }))
    }

    async fn pause(&mut self, length: Duration) -> Result<(), PublishError> {
        let until = Instant::now() + length;
        while Instant::now() < until {
            match self.is_hung_up {
                true => tokio::time::sleep_until(until).await,
                false => self.session.wait(Some(until), |_, _| {}).await?,
            }
        }
        Ok(())
    }

    /// A hang-up that a test provoked is an answer and not a fault, so it costs no back-off.
    async fn reconnect_if_hung_up(&mut self) -> Result<(), PublishError> {
        if self.is_hung_up {
            self.session = self.connector.connect().await?;
            self.session.set_throttle(self.batch.throttle());
            self.is_hung_up = false;
        }
        Ok(())
    }
}
