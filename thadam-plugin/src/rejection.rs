//! Events that cannot be delivered, and a bound on what one message's can take.

use std::collections::HashMap;

use thadam_data::event::EventKey;

/// So that one exploded message cannot fill the memory, or quarantine, with reasons.
const MOST_FAILED_ELEMENTS: u64 = 1000;

/// One event that can never be delivered as it is. It goes to quarantine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    pub event: EventKey,
    pub reason: String,
    /// The destination said no. That counts against the event only while it takes others.
    pub refused: bool,
    /// How many events it stands for: one, but for an array with very many failed elements.
    pub events: u64,
}

impl Rejection {
    /// The event was never sent.
    pub fn new(event: EventKey, reason: impl Into<String>) -> Self {
        Self { event, reason: reason.into(), refused: false, events: 1 }
    }

    /// The event was sent, and the destination refused it.
    pub fn refused(event: EventKey, reason: impl Into<String>) -> Self {
        Self { refused: true, ..Self::new(event, reason) }
    }
}

/// Gathers a batch's rejections. Too many in one array become one, of the whole array.
#[derive(Default)]
pub struct Rejections {
    list: Vec<Rejection>,
    /// How many elements of each array have failed.
    failed: HashMap<EventKey, u64>,
}

impl Rejections {
    pub fn push(&mut self, rejection: Rejection) {
        if rejection.event.part.element.is_none() {
            return self.list.push(rejection);
        }
        let failed = self.failed.entry(rejection.event.whole()).or_default();
        *failed += 1;
        if *failed <= MOST_FAILED_ELEMENTS {
            self.list.push(rejection);
        }
    }

    /// Takes them all, in the order of their events, each once.
    pub fn take(&mut self) -> Vec<Rejection> {
        let Self { mut list, failed } = std::mem::take(self);
        list.sort_by_key(|rejection| rejection.event);
        for rejection in &mut list {
            let array = rejection.event.whole();
            if let Some(&events) = failed.get(&array).filter(|&&it| it > MOST_FAILED_ELEMENTS) {
                rejection.event = array;
                rejection.events = events;
                rejection.reason = format!(
                    "{events} elements failed, so this entry stands for them all, and a retry of \
                     it sends every element; the first was {}",
                    rejection.reason
                );
            }
        }
        list.dedup_by_key(|rejection| rejection.event);
        list
    }
}
