//! `decode: sparkplug`: a step from Sparkplug B's messages to a record for each metric. Its keys are
//! the nodes, and its state is their births.
//!
//! | Module | Job |
//! |---|---|
//! | `protobuf`, `topic`, `payload`, `datatype` | Read a message |
//! | `catalog` | What a birth declares, and how an alias gets its name |
//! | `values`, `records` | Write a value, and a metric's record, as JSON |
//! | `births`, `rejected` | The state |

mod births;
mod catalog;
mod datatype;
mod payload;
mod protobuf;
mod records;
mod rejected;
mod topic;
mod values;

use std::collections::BTreeSet;

use self::births::{Birth, Births, Place};
use self::catalog::{Catalog, Problem};
use self::payload::Payload;
use self::protobuf::Broken;
use self::records::{Failed, Records};
use self::rejected::Rejected;
use self::topic::{Kind, Topic};
use super::checkpoint::Checkpoint;
use super::contract::{AllKeys, Clock, Findings};
use super::keys::Keys;
use super::output::Output;
use crate::buffer::free_if_large;
use crate::event::Event;
use crate::message::Captured;

/// Beyond this, the births of the node that is least missed give way.
const MOST_BIRTH_BYTES: usize = 64 << 20;

/// How a message comes to the step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    InOrder,
    /// After newer ones, as in a retry. It gives all its records or none, and brings no birth into
    /// force, since a later one may have come and gone.
    Late,
    /// A second time, after a crash. It is only checked.
    Repeat,
}

#[derive(Default)]
pub(super) struct Sparkplug {
    /// For each node, the `seq` of its last message.
    nodes: Keys<Option<u8>>,
    births: Births,
    rejected: Rejected,
    records: Records,
    /// `GROUP/NODE` of the message at work.
    node: String,
    inflated: Vec<u8>,
    sequence_gaps: u64,
    last_gap: Option<String>,
    stale_deaths: u64,
    missing_births: BTreeSet<String>,
}

impl Sparkplug {
    fn take(&mut self, captured: &Captured<'_>, turn: Turn) -> Result<(), String> {
        let topic = Topic::parse(captured.message.topic)?;
        self.node.clear();
        self.node.extend([topic.group, "/", topic.node]);
        self.records.start(captured, &topic);

        let mut inflated = std::mem::take(&mut self.inflated);
        let payload = Payload::read(captured.message.payload, &mut inflated);
        if turn == Turn::InOrder {
            self.follow_seq(&topic, payload.ok().and_then(|payload| payload.seq));
        }
        let place = Place::of(captured);
        let before = (turn != Turn::InOrder).then_some(place);
        let taken = match topic.kind {
            Kind::Data => payload.and_then(|payload| self.data(&topic, &payload, before)),
            Kind::Birth => self.birth(&topic, payload, place, turn),
            Kind::Death if turn == Turn::Repeat => payload.and_then(|it| it.bd_seq()).map(|_| None),
            Kind::Death => payload.and_then(|it| self.death(&topic, &it, before)).map(|()| None),
        };
        free_if_large(&mut inflated);
        self.inflated = inflated;

        let has_birth = || self.births.get(&self.node, topic.device, before).is_some();
        let reason = match taken {
            Ok(None) => return Ok(()),
            Ok(Some(failed)) if turn == Turn::InOrder => {
                return Err(explain(&failed, has_birth(), self.records.count()));
            }
            Ok(Some(failed)) => explain(&failed, has_birth(), 0),
            Err(broken) => format!("the payload cannot be read as Sparkplug B: {broken}"),
        };
        self.records.clear();
        Err(reason)
    }

    /// A node numbers its messages and its devices' from 0 to 255, all but its own death.
    fn follow_seq(&mut self, topic: &Topic<'_>, seq: Option<u64>) {
        if topic.is_of_node() && topic.kind == Kind::Death {
            return;
        }
        let (seq, mut last) = (seq.map(|seq| seq as u8), None);
        self.nodes.hear(self.node.as_bytes(), |it| last = std::mem::replace(&mut it.state, seq));
        let starts_afresh = topic.is_of_node() && topic.kind == Kind::Birth;
        // The same number again is a message that was sent twice.
        if let Some((last, seq)) = last.zip(seq).filter(|_| !starts_afresh)
            && seq.wrapping_sub(last) > 1
        {
            self.sequence_gaps += 1;
            self.last_gap = Some(format!("{}: {seq} after {last}", self.node.escape_debug()));
            // What was missed may have been a birth.
            self.note_missing_birth();
        }
    }

    fn data(
        &mut self,
        topic: &Topic<'_>,
        payload: &Payload<'_>,
        before: Option<Place>,
    ) -> Result<Option<Failed>, Broken> {
        let catalog = self.births.get(&self.node, topic.device, before).map(|it| &it.catalog);
        let failed = self.records.add_metrics(payload, catalog)?;
        if before.is_none()
            && (catalog.is_none() || failed.as_ref().is_some_and(|failed| failed.needs_birth))
        {
            self.note_missing_birth();
        }
        Ok(failed)
    }

    fn birth(
        &mut self,
        topic: &Topic<'_>,
        payload: Result<Payload<'_>, Broken>,
        place: Place,
        turn: Turn,
    ) -> Result<Option<Failed>, Broken> {
        // Even one that cannot be read may have given the aliases new meanings.
        if turn != Turn::Repeat {
            self.births.remove(&self.node, topic.device, (turn == Turn::Late).then_some(place));
        }
        let payload = payload?;
        let birth =
            Birth { place, bd_seq: payload.bd_seq()?, catalog: Catalog::of(payload.metrics())? };
        let failed = self.records.add_metrics(&payload, Some(&birth.catalog))?;
        if turn == Turn::InOrder {
            self.births.insert(&self.node, topic.device, birth);
            if topic.is_of_node() {
                self.missing_births.remove(&self.node);
            } else if self.births.get(&self.node, "", None).is_none() {
                self.note_missing_birth();
            }
        }
        Ok(failed)
    }

    fn death(
        &mut self,
        topic: &Topic<'_>,
        payload: &Payload<'_>,
        before: Option<Place>,
    ) -> Result<(), Broken> {
        let born = self.births.get(&self.node, "", None).and_then(|birth| birth.bd_seq);
        let numbers = born.zip(payload.bd_seq()?).filter(|_| topic.is_of_node());
        if numbers.is_some_and(|(born, died)| born != died) {
            // The will of a connection that the node has already replaced.
            self.stale_deaths += 1;
            return Ok(());
        }
        // A node's death is its will, which was written when it connected.
        let timestamp = payload.timestamp.filter(|_| !topic.is_of_node());
        self.records.add_deaths(self.births.remove(&self.node, topic.device, before), timestamp);
        Ok(())
    }

    fn note_missing_birth(&mut self) {
        if !self.missing_births.contains(&self.node) {
            self.missing_births.insert(self.node.clone());
        }
    }
}

fn explain(failed: &Failed, has_birth: bool, stored: usize) -> String {
    let Failed { first: (metric, problem), count, .. } = failed;
    let why = match problem {
        Problem::Broken(broken) => format!("{metric} cannot be read: {broken}"),
        Problem::Undeclared(what) => {
            let cause = match has_birth {
                true => "the birth that was in force at its capture does not declare it",
                false => "no birth is held that was in force at its capture",
            };
            format!(
                "{metric} {what}: {cause}, and a later birth may mean another metric by it; \
                 `rebirth: true` on the source asks for a missing birth"
            )
        }
    };
    match (count, stored) {
        (1, 0) => why,
        _ => format!("{why} (metrics not read: {count}; passed on: {stored})"),
    }
}

impl AllKeys for Sparkplug {
    fn count(&self) -> usize {
        self.nodes.len()
    }

    fn is_too_large(&self) -> bool {
        self.births.bytes() > MOST_BIRTH_BYTES && self.nodes.len() > 0
    }

    fn push(
        &mut self,
        _: &[u8],
        event: &Event<'_>,
        _: Clock,
        output: &mut Output,
    ) -> Result<(), String> {
        if output.is_late {
            return self.take(&event.captured, Turn::Late);
        }
        let taken = self.take(&event.captured, Turn::InOrder);
        taken.inspect_err(|_| self.rejected.add(event.captured.sequence))
    }

    fn check_repeat(&mut self, event: &Event<'_>) -> Result<(), String> {
        let was_rejected = self.rejected.contains(event.captured.sequence);
        if was_rejected == Some(false) {
            return Ok(());
        }
        let checked = self.take(&event.captured, Turn::Repeat);
        self.records.clear();
        checked?;
        match was_rejected {
            Some(_) => {
                Err("a metric did not fit the birth that was in force at its capture".into())
            }
            None => Ok(()),
        }
    }

    #[inline]
    fn give_some(&mut self, output: &mut Output) -> bool {
        self.records.give_some(output)
    }

    fn evict(&mut self, _: i64, _: &mut Output) {
        self.nodes.evict(|node, _| {
            self.births.remove(&String::from_utf8_lossy(node), "", None);
        });
    }

    fn take_findings(&mut self) -> Option<Findings> {
        Some(Findings {
            sequence_gaps: std::mem::take(&mut self.sequence_gaps),
            last_gap: self.last_gap.take(),
            stale_deaths: std::mem::take(&mut self.stale_deaths),
            missing_births: std::mem::take(&mut self.missing_births),
        })
    }

    fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()> {
        self.births.save(all, out)?;
        self.rejected.save(all, out)?;
        self.nodes.save(all, out)
    }

    fn restore(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.nodes.restore(self.rejected.restore(self.births.restore(bytes)?)?)
    }
}
