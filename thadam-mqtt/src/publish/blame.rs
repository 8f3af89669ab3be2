//! When an event is to blame for a hang-up, or for a failure code that does not say whose fault it
//! is. No socket, and no clock.
//!
//! A bad link, a sick broker and a rate limit deny messages in the same ways, so blame takes an
//! experiment. The *suspect* is sent alone, beside *controls*: copies of another message. A *round*
//! against the suspect is:
//!
//! 1. It is denied. A hang-up counts only if it was the first message of its connection, which a
//!    limit on each connection would have let through.
//! 2. Some controls in a row are accepted, which a broker that denies everything would not do.
//! 3. Straight after them it is denied again. The number of controls differs from round to round,
//!    so a rate limit cannot run out on the suspect each time.
//!
//! One acceptance clears the suspect. The rounds that it takes to blame it depend on [`DenialHistory`].
//!
//! After a blame, the events of that topic go alone until one is accepted. If they keep being
//! blamed, the topic is *barred* for a while: its events are rejected unsent.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use thadam_plugin::event::EventId;
use tokio::time::Instant;

/// The controls of each round, in turn.
const CONTROLS: [u32; 3] = [3, 1, 2];

/// A failure code is most often a quota, so the suspect is first retried after each of these.
const RETRY_PAUSES_MS: [u64; 6] = [50, 100, 200, 400, 400, 400];

/// Bounds of the gap that slows a test down until a rate limit lets its controls through.
const SHORTEST_GAP: Duration = Duration::from_millis(25);
const LONGEST_GAP: Duration = Duration::from_secs(5);

const BLAMES_TO_BAR: u32 = 3;
/// With this many topics blamed, the broker plainly denies by topic, and one blame bars another.
const MANY_TOPICS: usize = 8;
const LONGEST_BAR: Duration = Duration::from_secs(60);
/// A failure code may be a queue that is full for a moment, and testing it costs no connection.
const FIRST_BAR_AFTER_CODE: Duration = Duration::from_secs(5);

/// Each costs a round trip. If the culprit is further on, the next hang-up finds it.
const MOST_SUSPECTS: usize = 128;
const MOST_TOPICS: usize = 4096;

/// What the rule needs to know of an event's message.
#[derive(Clone, Copy, Debug)]
pub struct Profile<'a> {
    pub id: EventId,
    pub topic: &'a str,
    pub size: usize,
}

/// How a broker said no, without saying that the message is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// Or no answer at all, from a broker that answers pings.
    HangUp,
    Code,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Together,
    Alone,
    Barred,
}

/// What a test sends next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Suspect,
    Control,
}

#[derive(Default)]
pub struct Blame {
    suspects: HashSet<EventId>,
    test: Test,
    history: DenialHistory,
    topics: HashMap<String, BlamedTopic>,
    last_blame: Option<Instant>,
}

/// What the broker's earlier denials turned out to mean.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum DenialHistory {
    /// It has denied a message that it accepted at another time.
    Erratic,
    #[default]
    Unknown,
    /// Its last hang-up was proved to be an event's fault.
    HangsUpToRefuse,
}

#[derive(Default)]
struct Test {
    suspect: Option<EventId>,
    stage: Stage,
    rounds: usize,
    retries: usize,
    /// Before the next message only, if it is longer than `gap`.
    pause: Duration,
    gap: Duration,
    accepted_control: Option<AcceptedControl>,
    has_denied_control: bool,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    BeforeControls,
    Controls {
        left: u32,
    },
    AfterControls,
}

/// How a control compares with the suspect.
#[derive(Clone, Copy)]
struct AcceptedControl {
    has_same_topic: bool,
    is_smaller: bool,
}

struct BlamedTopic {
    blames: u32,
    /// Smaller events are not barred, since size may have been the cause.
    smallest: usize,
    barred_until: Option<Instant>,
}

impl Blame {
    #[inline]
    pub fn handling(&self, event: Profile<'_>, now: Instant) -> Handling {
        match self.topics.get(event.topic) {
            Some(topic) if topic.barred_until > Some(now) && event.size >= topic.smallest => {
                Handling::Barred
            }
            None if !self.suspects.contains(&event.id) => Handling::Together,
            _ => Handling::Alone,
        }
    }

    /// Whether the next hang-up is more likely a refusal than a bad link.
    pub fn expects_hang_ups(&self) -> bool {
        self.history == DenialHistory::HangsUpToRefuse
    }

    /// Each of `events` may have caused a denial, and is to be sent alone.
    pub fn suspect(&mut self, events: impl IntoIterator<Item = EventId>) {
        self.suspects = events.into_iter().take(MOST_SUSPECTS).collect();
    }

    /// The suspect was a pack, and its halves take its place. That ends its test.
    pub fn suspect_halves(&mut self, halves: [EventId; 2]) {
        self.suspects.extend(halves);
        self.test = Test::default();
    }

    /// Starts or resumes the test of a suspect. A round that was interrupted starts over.
    pub fn begin_test(&mut self, suspect: EventId) {
        if self.test.suspect != Some(suspect) {
            self.test = Test { suspect: Some(suspect), ..Test::default() };
        }
        self.test.stage = Stage::BeforeControls;
    }

    /// What to send next, and how long to wait first.
    pub fn next_turn(&mut self) -> (Turn, Duration) {
        let turn = match self.test.stage {
            Stage::Controls { .. } => Turn::Control,
            Stage::BeforeControls | Stage::AfterControls => Turn::Suspect,
        };
        (turn, std::mem::take(&mut self.test.pause).max(self.test.gap))
    }

    pub fn control_accepted(&mut self, control: Profile<'_>, suspect: Profile<'_>) {
        self.test.accepted_control = Some(AcceptedControl {
            has_same_topic: control.topic == suspect.topic,
            is_smaller: control.size < suspect.size,
        });
        match self.test.stage {
            Stage::Controls { left: 1 } => self.test.stage = Stage::AfterControls,
            Stage::Controls { left } => self.test.stage = Stage::Controls { left: left - 1 },
            Stage::BeforeControls | Stage::AfterControls => {}
        }
    }

    pub fn control_denied(&mut self, denial: Denial) {
        let test = &mut self.test;
        test.stage = Stage::BeforeControls;
        test.has_denied_control = true;
        if test.accepted_control.take().is_some() {
            self.history = DenialHistory::Erratic;
            // If even the longest gap fails, it is no rate limit, and gaps only invite the fault.
            test.gap = match test.gap {
                LONGEST_GAP => Duration::ZERO,
                gap => (2 * gap).clamp(SHORTEST_GAP, LONGEST_GAP),
            };
        }
        if denial == Denial::Code {
            test.pause = Duration::from_millis(RETRY_PAUSES_MS[RETRY_PAUSES_MS.len() - 1]);
        }
    }

    /// The broker has accepted the suspect, or has refused it in so many words.
    pub fn suspect_answered(&mut self, suspect: Profile<'_>) {
        self.topics.remove(suspect.topic);
        let was_suspected = self.suspects.remove(&suspect.id);
        if std::mem::take(&mut self.test).retries > 0 {
            // That explains the denial, so those that were in flight with it are cleared too.
            self.suspects.clear();
            self.history = DenialHistory::Erratic;
        } else if was_suspected && self.suspects.is_empty() && self.expects_hang_ups() {
            self.history = DenialHistory::Unknown;
        }
    }

    /// Returns whether that proves the suspect to be at fault. `was_first` on its connection.
    pub fn suspect_denied(
        &mut self,
        suspect: Profile<'_>,
        denial: Denial,
        was_first: bool,
        now: Instant,
    ) -> bool {
        let blamed_lately = self.last_blame.is_some_and(|then| now < then + LONGEST_BAR);
        let test = &mut self.test;
        let retry_pause = RETRY_PAUSES_MS.get(test.retries).filter(|_| !blamed_lately);
        test.retries += 1;
        match (test.stage, denial, retry_pause) {
            (Stage::AfterControls, ..) => {
                test.rounds += 1;
                test.gap /= 2;
                test.stage = Stage::BeforeControls;
            }
            (_, Denial::Code, Some(pause)) => test.pause = Duration::from_millis(*pause),
            (_, Denial::HangUp, _) if !was_first => {}
            _ => test.stage = Stage::Controls { left: CONTROLS[test.rounds % CONTROLS.len()] },
        }
        let is_proved = self.test.rounds >= self.rounds_needed(denial);
        if is_proved {
            self.blame(suspect, denial, now);
        }
        is_proved
    }

    fn rounds_needed(&self, denial: Denial) -> usize {
        match self.history {
            DenialHistory::Erratic => 9,
            DenialHistory::HangsUpToRefuse
                if denial == Denial::HangUp && !self.test.has_denied_control =>
            {
                1
            }
            DenialHistory::HangsUpToRefuse | DenialHistory::Unknown => 3,
        }
    }

    fn blame(&mut self, suspect: Profile<'_>, denial: Denial, now: Instant) {
        let test = std::mem::take(&mut self.test);
        self.suspects.clear();
        self.last_blame = Some(now);
        self.history = match self.history {
            history if test.has_denied_control => history,
            DenialHistory::Erratic => DenialHistory::Unknown,
            _ if denial == Denial::HangUp => DenialHistory::HangsUpToRefuse,
            history => history,
        };
        match test.accepted_control {
            Some(AcceptedControl { is_smaller: true, .. }) => {
                self.blame_topic(suspect.topic, suspect.size, denial, now);
            }
            Some(AcceptedControl { has_same_topic: false, .. }) => {
                self.blame_topic(suspect.topic, 0, denial, now);
            }
            // Neither its size nor its topic was the cause, so it says nothing of other events.
            _ => {}
        }
    }

    fn blame_topic(&mut self, name: &str, from_size: usize, denial: Denial, now: Instant) {
        if self.topics.len() >= MOST_TOPICS {
            self.topics.clear();
        }
        let is_one_of_many = self.topics.len() >= MANY_TOPICS;
        let first = BlamedTopic { blames: 0, smallest: from_size, barred_until: None };
        let topic = self.topics.entry(name.to_owned()).or_insert(first);
        topic.blames = topic.blames.saturating_add(1);
        topic.smallest = topic.smallest.min(from_size);
        if topic.blames >= BLAMES_TO_BAR || is_one_of_many {
            let doublings = topic.blames.saturating_sub(BLAMES_TO_BAR).min(8);
            let length = match denial {
                Denial::HangUp => LONGEST_BAR,
                Denial::Code => LONGEST_BAR.min(FIRST_BAR_AFTER_CODE * (1 << doublings)),
            };
            topic.barred_until = Some(now + length);
        }
    }
}
