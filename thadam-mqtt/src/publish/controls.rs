//! Chooses a control: the message that is sent to learn whether the broker takes others.
//!
//! The best is one that the broker has accepted, since a repeat overtakes nothing. But there may be
//! none, or the broker may have turned against it, so the batch's other events get their turns.

use std::collections::HashMap;

use thadam_plugin::event::EventId;
use thadam_plugin::{Batch, Progress};

use super::blame::Profile;
use super::message::Message;
use super::outbox::{Next, Outbox};
use super::session::{EventRef, Session};
use crate::wire::Expiry;

/// A message up to this size is cheap to copy, and to send several times.
const SMALL: usize = 64 << 10;

/// A message that was once accepted gets this many turns for each turn of one that was not.
const TURNS_OF_ACCEPTED: u32 = 3;

/// The most controls that are tried in a row, each of a new kind, before the runtime's back-off.
const WIDEST_SEARCH: u32 = 64;

/// A message that outlives the reading of its batch.
#[derive(Clone)]
pub(super) struct OwnedMessage {
    pub event: EventRef,
    topic: String,
    payload: Vec<u8>,
    retain: bool,
    properties: Vec<u8>,
    expiry: Expiry,
}

#[derive(Default)]
pub(super) struct Controls {
    /// A recent message that the broker accepted.
    kept: Option<OwnedMessage>,
    /// It has been accepted as a control, and no control has been denied since.
    is_kept_proven: bool,
    /// It takes the place of `kept` if the broker accepts it.
    sample: Option<OwnedMessage>,
    /// Brokers deny by topic and by size, so a denial counts against all that are alike in those.
    denials_by_kind: HashMap<(String, u32), u32>,
    denials_by_event: HashMap<EventId, u32>,
    /// The controls that were denied since the broker last accepted anything.
    denials_in_a_row: u32,
}

impl Controls {
    /// Shows it a message that is about to be sent. It copies one for each pass over a batch.
    #[inline]
    pub fn offer(&mut self, event: EventRef, message: Message<'_>) {
        if self.sample.is_none() && self.is_worth_keeping(message) {
            self.sample = Some(OwnedMessage::new(event, message));
        }
    }

    pub fn end_pass(&mut self, progress: &Progress) {
        if let Some(sample) = self.sample.take().filter(|it| progress.is_accepted(it.event.key)) {
            self.keep(sample);
        }
    }

    /// The broker has accepted it in its turn.
    pub fn keep(&mut self, accepted: OwnedMessage) {
        self.denials_in_a_row = 0;
        if !self.is_kept_proven && self.is_worth_keeping(accepted.message()) {
            self.kept = Some(accepted);
        }
    }

    pub fn has_kept(&self) -> bool {
        self.kept.is_some()
    }

    pub fn accepted(&mut self, control: OwnedMessage) {
        if control.expiry == Expiry::Never {
            self.kept = Some(control);
            self.is_kept_proven = true;
        }
        self.denials_in_a_row = 0;
    }

    pub fn denied(&mut self, control: Profile<'_>) {
        self.is_kept_proven = false;
        self.denials_in_a_row = self.denials_in_a_row.saturating_add(1);
        *self.denials_by_kind.entry(kind(control)).or_default() += 1;
        *self.denials_by_event.entry(control.id).or_default() += 1;
    }

    /// Whether it will take other events than the batch's to learn if the broker takes any.
    /// A few denials of a message that it once accepted are more likely a rate limit.
    pub fn keep_being_denied(&self) -> bool {
        self.denials_in_a_row > if self.has_kept() { TURNS_OF_ACCEPTED } else { 0 }
    }

    /// How many controls to try in a row. Each denial may cost the broker a connection, so while
    /// a rate limit is the likelier cause, it starts at one and doubles.
    pub fn search_width(&self) -> u32 {
        match self.has_kept() {
            true => self.denials_in_a_row.saturating_sub(TURNS_OF_ACCEPTED).clamp(1, WIDEST_SEARCH),
            false => WIDEST_SEARCH,
        }
    }

    /// Whether no control like this one has been denied.
    pub fn is_untried(&self, control: Profile<'_>) -> bool {
        !self.denials_by_kind.contains_key(&kind(control))
    }

    /// Forgets what became of controls during a batch, which is over.
    pub fn end_batch(&mut self) {
        *self = Self { kept: self.kept.take(), ..Self::default() };
    }

    /// The best control, or the earliest of equals, which overtakes the least.
    pub fn choose(
        &self,
        batch: &mut Batch,
        outbox: &mut Outbox,
        session: &Session,
        suspect: Option<&OwnedMessage>,
    ) -> Option<OwnedMessage> {
        let kept = self.kept.clone().filter(|kept| session.packet(kept.message()).is_ok());
        if self.is_kept_proven && kept.is_some() {
            return kept;
        }
        let rank = |control: Profile<'_>, was_accepted: bool| {
            let by_kind = self.denials_by_kind.get(&kind(control)).copied().unwrap_or(0);
            let by_event = self.denials_by_event.get(&control.id).copied().unwrap_or(0);
            let turns = if was_accepted { by_kind / TURNS_OF_ACCEPTED } else { by_kind };
            let shares_topic = suspect.is_some_and(|suspect| suspect.topic == control.topic);
            (turns, !was_accepted, by_event, was_accepted && shares_topic)
        };
        let mut best = kept.map(|kept| (rank(kept.profile(), true), kept));
        let (mut reader, progress) = outbox.reader(batch);
        let is_suspect = |key| suspect.is_some_and(|suspect| suspect.event.key == key);
        loop {
            let next =
                outbox.read(&mut reader, |key| !is_suspect(key) && !progress.is_rejected(key));
            let (event, message) = match next {
                Next::End => break,
                Next::Message(event, Ok(message))
                    if message.expiry != Expiry::Passed && !is_suspect(event.key) =>
                {
                    (event, message)
                }
                _ => continue,
            };
            let rank = rank(profile(event, message), progress.is_accepted(event.key));
            if best.as_ref().is_none_or(|(best, _)| rank < *best) && session.packet(message).is_ok()
            {
                best = Some((rank, OwnedMessage::new(event, message)));
            }
        }
        best.map(|(_, control)| control)
    }

    /// A large message is kept only for want of one that is nearly as small. One that expires
    /// is never kept, for it might be sent after its time.
    #[inline]
    fn is_worth_keeping(&self, message: Message<'_>) -> bool {
        let size = message.payload.len();
        message.expiry == Expiry::Never
            && (size <= SMALL
                || self.kept.as_ref().is_none_or(|kept| size < kept.payload.len() / 2))
    }
}

impl OwnedMessage {
    pub fn new(event: EventRef, message: Message<'_>) -> Self {
        let Message { topic, payload, retain, properties, expiry } = message;
        let (topic, payload, properties) = (topic.into(), payload.into(), properties.into());
        Self { event, topic, payload, retain, properties, expiry }
    }

    pub fn message(&self) -> Message<'_> {
        let Self { ref topic, ref payload, retain, ref properties, expiry, .. } = *self;
        Message { topic, payload, retain, properties, expiry }
    }

    pub fn profile(&self) -> Profile<'_> {
        profile(self.event, self.message())
    }
}

#[inline]
pub(super) fn profile(event: EventRef, message: Message<'_>) -> Profile<'_> {
    Profile { id: event.id, topic: message.topic, size: message.payload.len() }
}

/// The topic, and the size to within a factor of two.
fn kind(control: Profile<'_>) -> (String, u32) {
    (control.topic.to_owned(), control.size.checked_ilog2().unwrap_or(0))
}
