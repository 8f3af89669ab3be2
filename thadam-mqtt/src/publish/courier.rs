//! Gets the events of a batch through a connection: many at once, but a suspect alone.

use std::time::Instant;

use thadam_plugin::event::Event;
use thadam_plugin::{Batch, Events};

use super::form::Form;
use super::progress::{Progress, Ticket};
use super::session::{Session, Setback};
use super::suspects::{Profile, Suspects, Treatment};
use crate::wire::Outgoing;

/// A larger event is not kept as a witness.
const LARGEST_SAMPLE: usize = 64 << 10;

/// What a sink knows, from one attempt and one connection to the next.
pub(super) struct Courier {
    pub form: Form,
    pub progress: Progress,
    pub needs_other_events: bool,
    suspects: Suspects,
    /// The first event of this attempt, which becomes `accepted` if the broker takes it.
    sample: Option<Held>,
    /// A recent event that the broker took, to send again as a witness.
    accepted: Option<Held>,
}

/// An event that outlives the reading of its batch.
#[derive(Clone)]
struct Held {
    ticket: Ticket,
    topic: String,
    payload: Vec<u8>,
}

/// How far the reading of a batch has come.
struct Reading<'a> {
    events: Events<'a>,
    index: usize,
    /// It ended, at the last event or at a suspect.
    ended: bool,
    suspect: Option<Held>,
}

impl Courier {
    pub fn new(form: Form) -> Self {
        let (progress, suspects) = Default::default();
        Self { form, progress, needs_other_events: false, suspects, sample: None, accepted: None }
    }

    /// Returns once every event of the batch is accepted or rejected.
    pub async fn deliver(
        &mut self,
        session: &mut Session,
        batch: &mut Batch,
    ) -> Result<(), Setback> {
        self.progress.begin(batch.id());
        self.sample = None;
        self.needs_other_events = false;
        let attempt = self.attempt(session, batch).await;
        match attempt {
            Ok(()) => self.suspects.close_cases(),
            // Nothing is retried at QoS 0, so if the batch comes again it is a replay.
            Err(_) if !session.is_acknowledged() => _ = self.progress.finish(),
            Err(Setback::Unattributable(_)) => self.progress.distrust(),
            Err(_) => {}
        }
        attempt
    }

    async fn attempt(&mut self, session: &mut Session, batch: &mut Batch) -> Result<(), Setback> {
        loop {
            let streamed = self.stream(session, batch).await;
            if let Some(sample) =
                self.sample.take_if(|held| self.progress.is_accepted(held.ticket.index))
            {
                self.accepted = Some(sample);
            }
            if streamed.as_ref().is_err_and(Setback::may_be_refusal)
                && self.progress.is_retry()
                && !self.progress.advanced
            {
                self.suspects.suspect(session.in_flight().map(|ticket| ticket.id));
            }
            let Some(suspect) = streamed? else { return Ok(()) };
            self.try_alone(session, batch, suspect).await?;
        }
    }

    /// Sends the open events through the window, up to the first suspect, which it returns.
    async fn stream(
        &mut self,
        session: &mut Session,
        batch: &mut Batch,
    ) -> Result<Option<Held>, Setback> {
        let mut reading = Reading { events: batch.events(), index: 0, ended: false, suspect: None };
        let now = Instant::now();
        loop {
            session.send();
            // The next window's worth is decoded while the broker works on this one.
            while !reading.ended && session.can_queue() {
                self.queue_next(session, &mut reading, now);
            }
            if reading.ended && session.is_settled() {
                return Ok(reading.suspect);
            }
            if !session.can_send() {
                self.settle(session).await?;
            }
        }
    }

    #[inline]
    fn queue_next(&mut self, session: &mut Session, reading: &mut Reading<'_>, now: Instant) {
        let Some(event) = reading.events.read() else {
            reading.ended = true;
            return;
        };
        let ticket = Ticket::new(reading.index, &event);
        reading.index += 1;
        if !self.progress.is_open(ticket.index) {
            return;
        }
        let packet = match packet(&mut self.form, session, &event) {
            Ok(packet) => packet,
            Err(reason) => return self.progress.reject(ticket, reason),
        };
        if !session.is_acknowledged() {
            return session.queue(Some(ticket), packet);
        }
        match self.suspects.treatment(profile(ticket, &packet), now) {
            Treatment::Ordinary => {
                if self.sample.is_none() && packet.payload.len() <= LARGEST_SAMPLE {
                    self.sample = Some(Held::new(ticket, &packet));
                }
                session.queue(Some(ticket), packet);
            }
            Treatment::Alone => {
                (reading.suspect, reading.ended) = (Some(Held::new(ticket, &packet)), true);
            }
            Treatment::Barred => {
                let reason = format!(
                    "not sent: the broker has just closed the connection on several events for \
                     `{}`; {ADVICE}",
                    packet.topic
                );
                self.progress.refuse(ticket, reason);
            }
        }
    }

    async fn settle(&mut self, session: &mut Session) -> Result<(), Setback> {
        let progress = &mut self.progress;
        session
            .settle(|ticket, answer| match answer {
                Ok(()) => progress.accept(ticket),
                Err(reason) => {
                    progress.refuse(ticket, format!("the broker refused it: {reason}; {ADVICE}"));
                }
            })
            .await
    }

    async fn try_alone(
        &mut self,
        session: &mut Session,
        batch: &mut Batch,
        suspect: Held,
    ) -> Result<(), Setback> {
        if !session.has_accepted && self.suspects.wants_witness(suspect.profile()) {
            self.call_witness(session, batch, &suspect).await?;
        }
        session.ping().await?;
        let sent = self.send_alone(session, &suspect, Some(suspect.ticket)).await;
        if !self.progress.is_open(suspect.ticket.index) {
            self.suspects.answered(suspect.profile());
            if self.progress.is_accepted(suspect.ticket.index) {
                self.keep_as_witness(suspect);
            }
        } else if let Err(setback) = &sent
            && setback.may_be_refusal()
            && self.suspects.strike(suspect.profile(), session.has_accepted, Instant::now())
        {
            let reason = format!(
                "the broker takes other events, but not this one of {} bytes for `{}` \
                 ({setback}); {ADVICE}",
                suspect.payload.len(),
                suspect.topic
            );
            self.progress.refuse(suspect.ticket, reason);
        }
        sent
    }

    /// Gives the broker a copy of another event to accept, if there is one.
    async fn call_witness(
        &mut self,
        session: &mut Session,
        batch: &mut Batch,
        suspect: &Held,
    ) -> Result<(), Setback> {
        if let Some(witness) = self.accepted.clone()
            && self.suspects.prefers_accepted_witness()
        {
            return self.hear(session, witness).await;
        }
        let heard = match self.best_witness(session, batch, suspect) {
            Some(witness) => self.hear(session, witness).await,
            None => {
                self.suspects.no_witness();
                Ok(())
            }
        };
        if !session.has_accepted {
            // The batch may hold nothing but events that the broker refuses.
            self.needs_other_events = true;
        }
        heard
    }

    async fn hear(&mut self, session: &mut Session, witness: Held) -> Result<(), Setback> {
        let sent = self.send_alone(session, &witness, None).await;
        match session.has_accepted {
            true => self.keep_as_witness(witness),
            false => self.suspects.witness_failed(witness.profile()),
        }
        sent
    }

    fn keep_as_witness(&mut self, accepted: Held) {
        if accepted.payload.len() <= LARGEST_SAMPLE {
            self.accepted = Some(accepted);
        }
    }

    fn best_witness(
        &mut self,
        session: &Session,
        batch: &mut Batch,
        suspect: &Held,
    ) -> Option<Held> {
        // It has had its turns by now.
        let refused = self.accepted.as_ref().map(Held::profile);
        let mut best = None;
        let mut events = batch.events();
        for index in 0.. {
            let Some(event) = events.read() else { break };
            if index == suspect.ticket.index || self.progress.is_rejected(index) {
                continue;
            }
            let Ok(packet) = packet(&mut self.form, session, &event) else { continue };
            let ticket = Ticket::new(index, &event);
            let witness = profile(ticket, &packet);
            let rank = self.suspects.rank_witness(witness, suspect.profile());
            if refused.is_none_or(|refused| witness.differs_from(refused))
                && best.as_ref().is_none_or(|(best, _)| rank < *best)
            {
                best = Some((rank, Held::new(ticket, &packet)));
            }
        }
        best.map(|(_, witness)| witness)
    }

    /// Without a ticket it is a copy out of turn, which settles nothing and is not retained.
    async fn send_alone(
        &mut self,
        session: &mut Session,
        held: &Held,
        ticket: Option<Ticket>,
    ) -> Result<(), Setback> {
        // Only a witness from an earlier connection can fail here, if the limit has been lowered.
        let Ok(mut packet) = session.packet(&held.topic, &held.payload) else { return Ok(()) };
        packet.retain &= ticket.is_some();
        session.queue(ticket, packet);
        while !session.is_settled() {
            session.send();
            self.settle(session).await?;
        }
        Ok(())
    }
}

pub(super) const ADVICE: &str = "check the broker's access rules and its size limit";

#[inline]
fn packet<'a>(
    form: &'a mut Form,
    session: &Session,
    event: &Event<'a>,
) -> Result<Outgoing<'a>, String> {
    let (topic, payload) = form.fill(event)?;
    session.packet(topic, payload)
}

#[inline]
fn profile<'a>(ticket: Ticket, packet: &Outgoing<'a>) -> Profile<'a> {
    Profile { id: ticket.id, topic: packet.topic, size: packet.payload.len() }
}

impl Held {
    fn new(ticket: Ticket, packet: &Outgoing<'_>) -> Self {
        Self { ticket, topic: packet.topic.to_owned(), payload: packet.payload.to_vec() }
    }

    fn profile(&self) -> Profile<'_> {
        Profile { id: self.ticket.id, topic: &self.topic, size: self.payload.len() }
    }
}
