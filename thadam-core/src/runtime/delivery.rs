//! What one sink does next, how large its batches are, and whose fault a refusal is.
//!
//! No socket, disk or clock: `sink` does each [`Step`], and reports how it went. The order of the
//! steps is what keeps the promises. At least once: write, store what failed, pass the batch. At
//! most once: pass it durably, write, store.

use std::collections::HashSet;
use std::time::Duration;

use thadam_plugin::{Class, Severity};

/// A batch's *weight* is about what it takes on the wire. A new connection starts with this much.
const FIRST_WEIGHT: usize = 8 << 10;
const MOST_WEIGHT: usize = 1 << 20;
const MOST_GROWTH: usize = 8;

/// A sink that gathers sends packs, which take a fraction of their weight.
const PACKED_WEIGHT: usize = 8;

/// A write should take this long, since a cut link repeats one. Where even one message is
/// slow, it may take a multiple of that, or a far link would spend its time on round trips.
const WRITE_TIME: Duration = Duration::from_secs(1);
const ROUND_TRIPS: u32 = 4;

/// So many refusals in a row are still put down to the events, on a connection that took others.
const REFUSALS_IN_A_ROW: u64 = 20;
const MOST_REFUSED_TOPICS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Fill the empty batch to about this weight, or with `None` as far as a batch goes.
    Fill(Option<usize>),
    /// Add what waits behind the refused batch, to learn whether the destination takes anything.
    Widen,
    Write {
        /// The cursor must first pass the batch, durably.
        pass_first: bool,
    },
    /// Store what is for quarantine, and then let the cursor pass.
    Store,
}

/// What a write that came to its end tells.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub accepted: u64,
    pub refused: u64,
    /// Hashes of the topics of the messages with a refused event, and of those with no rejection.
    /// Needed only with refusals, or while [`Delivery::tracks_topics`].
    pub refused_topics: HashSet<u64>,
    pub accepted_topics: HashSet<u64>,
    pub time: WriteTime,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteTime {
    pub took: Duration,
    /// From its start until the caps allow another, if the sink keeps to them itself.
    pub capped: Duration,
    /// What a cap on messages asks for one pack to each destination, however light the batch.
    pub fixed: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The batch is done, and its rejections are final.
    Done,
    /// The destination took nothing, which may be its own fault. It is time for a new connection.
    /// The batch waits, unless it is sent at most once.
    AllRefused,
}

/// What is known of the present connection.
#[derive(Default)]
struct Link {
    /// `None` until a write has ended.
    weight: Option<usize>,
    quickest: Option<Duration>,
    probe: Probe,
    /// `None` until it has accepted an event.
    refusals_in_a_row: Option<u64>,
    /// Topics that it refused while it took others.
    refused_topics: HashSet<u64>,
}

/// A slow write may mean a far link, which needs larger batches, or a narrow one, which needs
/// smaller ones. A write of one message tells them apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Probe {
    #[default]
    NotSent,
    Due,
    Sent,
}

pub struct Delivery {
    class: Class,
    least_weight: usize,
    first_weight: usize,
    most_weight: usize,
    /// `None` with nothing in hand.
    next: Option<Step>,
    batch_weight: usize,
    link: Link,
}

impl Delivery {
    /// `capped_weight` is what the sink's caps let through in a second.
    pub fn new(class: Class, gathers: bool, capped_weight: usize) -> Self {
        let factor = if gathers { PACKED_WEIGHT } else { 1 };
        // Packs of a few events compress badly.
        let least_weight =
            if gathers { FIRST_WEIGHT } else { capped_weight.clamp(1, FIRST_WEIGHT) };
        Self {
            class,
            least_weight,
            first_weight: capped_weight.clamp(least_weight, FIRST_WEIGHT * factor),
            most_weight: MOST_WEIGHT * factor,
            next: None,
            batch_weight: 0,
            link: Link::default(),
        }
    }

    pub fn step(&self) -> Step {
        let weight = match self.link.probe {
            Probe::Due => 1,
            _ => self.link.weight.unwrap_or(self.first_weight),
        };
        self.next.unwrap_or(Step::Fill((weight < self.most_weight).then_some(weight)))
    }

    pub fn is_idle(&self) -> bool {
        self.next.is_none()
    }

    pub fn tracks_topics(&self) -> bool {
        !self.link.refused_topics.is_empty()
    }

    /// After `Fill` or `Widen` has read something. With no weight there is only a cursor to move.
    pub fn filled(&mut self, weight: usize) {
        self.batch_weight = weight;
        let pass_first = self.class == Class::AtMostOnce;
        self.next = Some(if weight == 0 { Step::Store } else { Step::Write { pass_first } });
    }

    pub fn answered(&mut self, answer: Answer) -> Verdict {
        self.resize(answer.time);
        let verdict = self.link.judge(answer);
        let waits = verdict == Verdict::AllRefused && self.class == Class::AtLeastOnce;
        self.next = Some(if waits { Step::Widen } else { Step::Store });
        verdict
    }

    /// After a write that failed, or was cut short.
    pub fn failed(&mut self, severity: Severity) {
        self.next = Some(match (self.class, severity) {
            (Class::AtMostOnce, _) => Step::Store,
            (Class::AtLeastOnce, Severity::Refused) => Step::Widen,
            (Class::AtLeastOnce, _) => Step::Write { pass_first: false },
        });
    }

    /// Nothing is in hand any more: it was stored and passed, or put back.
    pub fn emptied(&mut self) {
        self.next = None;
    }

    /// The next connection may be to another server, over another link.
    pub fn disconnected(&mut self) {
        self.link = Link::default();
    }

    fn resize(&mut self, WriteTime { took, capped, fixed }: WriteTime) {
        let link = &mut self.link;
        let is_large = self.batch_weight > 2 * self.first_weight;
        if link.quickest.is_none() && is_large && took > WRITE_TIME / ROUND_TRIPS {
            // A batch from the last connection: its time is not that of a round trip.
            return;
        }
        let quickest = link.quickest.map_or(took, |quickest| quickest.min(took));
        link.quickest = Some(quickest);
        let round_trips = quickest.saturating_mul(ROUND_TRIPS);
        link.probe = match link.probe {
            Probe::NotSent if round_trips > WRITE_TIME => Probe::Due,
            Probe::NotSent => Probe::NotSent,
            Probe::Due | Probe::Sent => Probe::Sent,
        };
        let target =
            if link.probe == Probe::Due { WRITE_TIME } else { WRITE_TIME.max(round_trips) };
        let (target, took) = (target + fixed, took.max(capped));
        let fitting = (self.batch_weight as f64 * target.div_duration_f64(took)) as usize;
        let before = link.weight.unwrap_or(self.first_weight);
        let weight = if took > target {
            fitting.min(before)
        } else {
            // A small batch that was quick says little about a large one.
            fitting.min(self.batch_weight.saturating_mul(MOST_GROWTH)).max(before)
        };
        link.weight = Some(weight.clamp(self.least_weight, self.most_weight));
    }
}

impl Link {
    fn judge(&mut self, answer: Answer) -> Verdict {
        let Answer { accepted, refused, refused_topics, accepted_topics, .. } = answer;
        if accepted > 0 {
            self.refusals_in_a_row = Some(0);
            let room = MOST_REFUSED_TOPICS - self.refused_topics.len();
            self.refused_topics.extend(refused_topics.into_iter().take(room));
            self.refused_topics.retain(|topic| !accepted_topics.contains(topic));
            return Verdict::Done;
        }
        if refused == 0 || refused_topics.is_subset(&self.refused_topics) {
            return Verdict::Done;
        }
        self.refusals_in_a_row = self.refusals_in_a_row.map(|before| before + refused);
        match self.refusals_in_a_row {
            Some(..=REFUSALS_IN_A_ROW) => Verdict::Done,
            _ => Verdict::AllRefused,
        }
    }
}

#[cfg(test)]
mod tests;
