//! A batch as the messages to publish, and what becomes of the events that each stands for.
//!
//! A message stands for one event, for a pack of them, or, if it is raw, for all the events that
//! were made of it. It goes by the key of the first.

use std::io;

use thadam_plugin::event::{Event, EventId, EventKey};
use thadam_plugin::pack::{PackConfig, Payload};
use thadam_plugin::{Batch, Events, Progress, Rejection};

use super::message::{Message, MessageFormat, Retain, check_size};
use super::packs::HeldPacks;
use super::session::{EventRef, Session};

/// What a pack leaves for its topic and header in a broker's largest packet, at first.
const HEADER_BYTES: usize = 128;

/// Under a cap, a pack takes about a second of it, but smaller ones than this compress badly.
const LEAST_CAPPED_PACK: u64 = 4 << 10;

pub(super) struct Outbox {
    pub format: MessageFormat,
    packs: Option<HeldPacks>,
    /// A late message is not retained, since its topic may have a newer value.
    is_late: bool,
    /// Some raw message of the batch has several events.
    has_shared_messages: bool,
    /// Some message of the batch was rejected, or has expired.
    has_unsent: bool,
}

/// A place in one reading of an outbox.
pub(super) struct Reader<'a> {
    events: Events<'a>,
    next_pack: usize,
    last_message: Option<u32>,
}

pub(super) enum Next<'a> {
    /// With the reason to reject it, if it cannot be made.
    Message(EventRef, Result<Message<'a>, String>),
    Unwanted,
    End,
}

impl Outbox {
    pub fn new(format: MessageFormat, pack: Option<PackConfig>) -> Self {
        let packs = pack.map(HeldPacks::new);
        Self { format, packs, is_late: false, has_shared_messages: false, has_unsent: false }
    }

    pub fn pack_config(&self) -> Option<&PackConfig> {
        self.packs.as_ref().map(|packs| &packs.config)
    }

    /// Begins an attempt at a batch, which sends every event if it `is_whole`.
    pub fn begin(&mut self, batch: &mut Batch, is_whole: bool) {
        self.is_late = batch.is_late();
        self.format.clock_steps = batch.clock_steps();
        if batch.progress().attempts() == 1 {
            (self.has_shared_messages, self.has_unsent) = (false, false);
        }
        match &mut self.packs {
            Some(packs) => packs.begin(batch, is_whole),
            None if is_whole => batch.progress().reopen_accepted(),
            None => {}
        }
    }

    /// Makes the packs for the next pass, to suit the broker.
    pub fn begin_pass(&mut self, batch: &mut Batch, session: &Session) -> io::Result<()> {
        let Some(packs) = &mut self.packs else { return Ok(()) };
        let cap = batch.throttle().and_then(|throttle| throttle.bytes_per_second());
        let cap = cap.map_or(usize::MAX, |cap| cap.max(LEAST_CAPPED_PACK) as usize);
        let largest = session.largest_packet();
        let room = largest - HEADER_BYTES.min(largest / 2);
        packs.fill(batch, &self.format, room.min(cap).min(self.format.longest_payload))?;
        packs.halve(|pack| {
            session.packet(Message::new(pack.destination(), pack.bytes(), false)).is_ok()
        })
    }

    /// After a pass that came to its end. Returns whether it takes another.
    pub fn end_pass(&mut self) -> bool {
        self.packs.as_mut().is_some_and(HeldPacks::end_pass)
    }

    /// Ends a batch whose every message is settled, and gives its rejections.
    pub fn finish(&mut self, batch: &mut Batch) -> Vec<Rejection> {
        if self.has_shared_messages && self.has_unsent {
            settle_shared_messages(batch);
        }
        self.packs.iter_mut().for_each(HeldPacks::clear);
        self.format.shrink();
        batch.progress().finish()
    }

    pub fn reader<'a>(&mut self, batch: &'a mut Batch) -> (Reader<'a>, &'a mut Progress) {
        self.format.look_at_clock();
        let (events, progress) = batch.events_and_progress();
        let events =
            if self.format.payload.needs_envelopes() { events } else { events.without_envelopes() };
        (Reader { events, next_pack: 0, last_message: None }, progress)
    }

    /// Steps to the next message, in the order of their keys.
    #[inline]
    pub fn read<'a>(
        &'a mut self,
        reader: &'a mut Reader<'_>,
        is_wanted: impl FnOnce(EventKey) -> bool,
    ) -> Next<'a> {
        let may_retain = !self.is_late;
        if let Some(packs) = &self.packs {
            let Some(held) = packs.get(reader.next_pack) else { return Next::End };
            reader.next_pack += 1;
            let (key, pack) = (held.key(), &held.pack);
            if !is_wanted(key) && !held.is_due_again {
                return Next::Unwanted;
            }
            let retain = may_retain && self.format.retain == Retain::Always;
            let message = check_size("pack", pack.bytes(), self.format.longest_payload)
                .map(|()| Message::new(pack.destination(), pack.bytes(), retain));
            return Next::Message(EventRef { key, id: packs.id(key) }, message);
        }
        let Some(event) = reader.events.read() else { return Next::End };
        let Event { key, id, .. } = event;
        if self.format.payload == Payload::Raw
            && reader.last_message.replace(key.message) == Some(key.message)
        {
            self.has_shared_messages = true;
            return Next::Unwanted;
        }
        if !is_wanted(key) {
            return Next::Unwanted;
        }
        let message = self.format.render(&event);
        let message = message.map(|it| Message { retain: it.retain && may_retain, ..it });
        Next::Message(EventRef { key, id }, message)
    }

    /// Whether a message has yet to be accepted or rejected.
    pub fn is_open(&mut self, progress: &Progress, key: EventKey) -> bool {
        let held = self.packs.as_mut().and_then(|packs| packs.find(key));
        progress.is_open(key) || held.is_some_and(|held| held.is_due_again)
    }

    #[inline]
    pub fn accept(&mut self, progress: &mut Progress, key: EventKey) {
        let Some(held) = self.packs.as_mut().and_then(|packs| packs.find(key)) else {
            return progress.accept(key);
        };
        held.is_due_again = false;
        held.pack.accept(progress);
    }

    pub fn expire(&mut self, progress: &mut Progress, key: EventKey) {
        self.has_unsent = true;
        progress.expire(key);
    }

    /// Rejects every event of a message.
    pub fn reject(&mut self, progress: &mut Progress, rejection: Rejection) {
        self.has_unsent = true;
        let Some(held) = self.packs.as_mut().and_then(|packs| packs.find(rejection.event)) else {
            return progress.reject(rejection);
        };
        held.is_due_again = false;
        for &event in held.pack.events() {
            let mut own = rejection.clone();
            own.event = event;
            progress.reject(own);
        }
    }

    /// If a message is a pack of several events, has it halved for the next pass, and gives the ids
    /// of its halves.
    pub fn halve(&mut self, key: EventKey) -> Option<[EventId; 2]> {
        let packs = self.packs.as_mut()?;
        packs.refuse(key).then(|| packs.ids_of_halves(key))?
    }

    /// `sent` may reach the broker after later ones did, and must not stay as the retained value.
    pub fn keep_newest_last(&mut self, progress: &mut Progress, sent: EventKey) {
        if self.format.retain == Retain::Never || self.is_late {
            return;
        }
        let Some(packs) = &mut self.packs else { return progress.reopen_after(sent) };
        for held in packs.after(sent) {
            held.is_due_again = progress.is_accepted(held.key());
        }
    }
}

/// Gives the further events of each raw message that was not sent the fate of its first.
fn settle_shared_messages(batch: &mut Batch) {
    const REASON: &str = "not sent: its message is sent once for all its events, and the first of \
                          those was rejected";
    let (events, progress) = batch.events_and_progress();
    let (mut events, mut first) = (events.without_envelopes(), None::<EventKey>);
    while let Some(Event { key, .. }) = events.read() {
        match first.filter(|first| first.message == key.message) {
            None => first = Some(key),
            Some(first) if progress.is_accepted(first) => {}
            Some(first) if progress.is_rejected(first) => {
                progress.reject(Rejection::new(key, REASON));
            }
            Some(_) => progress.expire(key),
        }
    }
}
