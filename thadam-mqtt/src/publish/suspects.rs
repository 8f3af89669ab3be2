//! The rule for events that a broker refuses by closing the connection. No socket, and no clock.
//!
//! A bad link and a sick broker close connections too, so the blame must be proved:
//!
//! 1. When a retry ends with nothing answered, the events that were in flight become suspects, and
//!    each is sent alone, after a ping.
//! 2. A close on a suspect is a strike if nothing was accepted before it on its connection. A link
//!    that dies after a few messages always dies on some suspect, which proves nothing.
//! 3. The third strike rejects it, and must instead come on a connection that accepted a *witness*:
//!    some other event. A broker that refuses everything never gets that far.
//!
//! A topic is then on probation until an event on it is accepted: its events go alone, and two
//! strikes are enough. After three rejections in a row they are rejected unsent for a minute, but
//! for those smaller than all of the three, since size may have been the cause.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use thadam_plugin::event::EventId;

const STRIKES: u32 = 3;
const REJECTIONS_TO_BAR: u32 = 3;
const BARRED_FOR: Duration = Duration::from_secs(60);
/// Each costs two round trips. If the culprit is further on, the next close finds it.
const MOST_SUSPECTS: usize = 128;
const MOST_TOPICS: usize = 1024;

/// What the rule needs to know of an event.
#[derive(Clone, Copy)]
pub(super) struct Profile<'a> {
    pub id: EventId,
    pub topic: &'a str,
    pub size: usize,
}

impl Profile<'_> {
    /// Whether a broker that has turned against `refused`, which it once took, might take this.
    pub fn differs_from(self, refused: Self) -> bool {
        self.topic != refused.topic || self.size < refused.size - refused.size / 8
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Ordinary,
    Alone,
    Barred,
}

#[derive(Default)]
pub(super) struct Suspects {
    strikes: HashMap<EventId, u32>,
    probation: HashMap<String, Record>,
    witnesses: Witnesses,
}

struct Record {
    rejections: u32,
    smallest: usize,
    latest: Instant,
}

/// The witnesses that the broker would not take either.
#[derive(Default)]
struct Witnesses {
    failures: u32,
    by_topic: HashMap<String, u32>,
    by_event: HashMap<EventId, u32>,
    /// The suspect has the next turn, in case the broker would take it by now.
    just_failed: bool,
}

impl Suspects {
    #[inline]
    pub fn treatment(&self, event: Profile<'_>, now: Instant) -> Treatment {
        match self.probation.get(event.topic) {
            Some(record) if record.bars(event.size, now) => Treatment::Barred,
            None if !self.strikes.contains_key(&event.id) => Treatment::Ordinary,
            _ => Treatment::Alone,
        }
    }

    pub fn suspect(&mut self, events: impl Iterator<Item = EventId>) {
        events.take(MOST_SUSPECTS).for_each(|event| _ = self.strikes.entry(event).or_default());
    }

    /// The broker has accepted or refused it with a PUBACK.
    pub fn answered(&mut self, event: Profile<'_>) {
        self.strikes.remove(&event.id);
        self.probation.remove(event.topic);
    }

    pub fn wants_witness(&self, event: Profile<'_>) -> bool {
        self.is_on_last_strike(event) && !self.witnesses.just_failed
    }

    /// Counts a close on `event`, sent alone. Returns whether that rejects it.
    pub fn strike(&mut self, event: Profile<'_>, witnessed: bool, now: Instant) -> bool {
        self.witnesses.just_failed = false;
        if !(witnessed && self.is_on_last_strike(event)) {
            *self.strikes.entry(event.id).or_default() += u32::from(!witnessed);
            return false;
        }
        // This one explains the closes, so those that were in flight with it go free.
        self.close_cases();
        if self.probation.len() >= MOST_TOPICS {
            self.probation.clear();
        }
        let first = Record { rejections: 0, smallest: event.size, latest: now };
        let record = self.probation.entry(event.topic.to_owned()).or_insert(first);
        record.rejections = record.rejections.saturating_add(1);
        record.smallest = record.smallest.min(event.size);
        record.latest = now;
        true
    }

    /// An event that was accepted before is the best witness, since it overtakes nothing. But the
    /// broker may have turned against that one too, so others get a turn.
    pub fn prefers_accepted_witness(&self) -> bool {
        self.witnesses.failures % 4 != 3
    }

    /// Orders the events that could be a witness for `suspect`. The least is the best, and
    /// the earliest of equals, so the first choice overtakes nothing.
    pub fn rank_witness(&self, witness: Profile<'_>, suspect: Profile<'_>) -> (u32, u32, bool) {
        let by_topic = self.witnesses.by_topic.get(witness.topic).copied().unwrap_or(0);
        let by_event = self.witnesses.by_event.get(&witness.id).copied().unwrap_or(0);
        let size_may_matter = !self.witnesses.by_event.is_empty();
        (by_topic, by_event, size_may_matter && witness.size > suspect.size / 2)
    }

    pub fn no_witness(&mut self) {
        self.witnesses.failures += 1;
    }

    pub fn witness_failed(&mut self, witness: Profile<'_>) {
        self.witnesses.failures += 1;
        self.witnesses.just_failed = true;
        *self.witnesses.by_topic.entry(witness.topic.to_owned()).or_default() += 1;
        *self.witnesses.by_event.entry(witness.id).or_default() += 1;
    }

    /// Forgets all about single events. Topics stay on probation.
    pub fn close_cases(&mut self) {
        self.strikes.clear();
        self.witnesses = Witnesses::default();
    }

    fn is_on_last_strike(&self, event: Profile<'_>) -> bool {
        let needed = STRIKES - u32::from(self.probation.contains_key(event.topic));
        self.strikes.get(&event.id).is_some_and(|strikes| strikes + 1 >= needed)
    }
}

impl Record {
    fn bars(&self, size: usize, now: Instant) -> bool {
        self.rejections >= REJECTIONS_TO_BAR
            && size >= self.smallest
            && now < self.latest + BARRED_FOR
    }
}
