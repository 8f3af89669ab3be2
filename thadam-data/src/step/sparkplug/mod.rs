//! `decode: sparkplug`: a step from Sparkplug B's messages to a record for each metric. Its keys are
//! the nodes, and its state is their births.
//!
//! | Module | Job |
//! |---|---|
//! | `protobuf`, `topic`, `payload`, `datatype` | Read a message |
//! | `catalog` | What a birth declares, and how an alias gets its name |
//! | `values`, `records` | Write a value, and a metric's record, as JSON |
//! | `births`, `seq`, `rejected` | The state |

mod births;
mod catalog;
mod datatype;
mod payload;
mod protobuf;
mod records;
mod rejected;
mod seq;
mod topic;
mod values;

use self::births::{Birth, Births, LogPosition};
use self::catalog::{Catalog, Problem};
use self::payload::Payload;
use self::protobuf::Broken;
use self::records::{Failed, Fit, Records};
use self::rejected::Rejected;
use self::seq::{Gap, Seq};
use self::topic::{Kind, Topic};
use super::checkpoint::Checkpoint;
use super::contract::{AllKeys, Clock, Findings};
use super::keys::Keys;
use super::output::Output;
use crate::buffer::free_if_large;
use crate::event::Event;
use crate::message::Captured;
use crate::quality::Quality::{Good, Uncertain};

/// Beyond this, the births of the node that is least missed give way.
const MOST_BIRTH_BYTES: usize = 64 << 20;

/// How a message comes to the step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    InOrder,
    /// After newer ones, as in a retry. It gives all its records or none, and brings no birth into
    /// force, since a later one may have come and gone.
    Late,
    /// A second time, after a crash. It is only checked.
    Repeat,
}

#[derive(Default)]
pub(super) struct Sparkplug {
    nodes: Keys<Seq>,
    births: Births,
    rejected: Rejected,
    records: Records,
    /// `GROUP/NODE` of the message at work.
    node: String,
    inflated: Vec<u8>,
    findings: Findings,
}

impl Sparkplug {
    fn take(&mut self, captured: &Captured<'_>, timing: Timing) -> Result<(), String> {
        let topic = Topic::parse(captured.message.topic)?;
        self.node.clear();
        self.node.extend([topic.group, "/", topic.node]);
        self.records.start(captured, &topic);

        let mut inflated = std::mem::take(&mut self.inflated);
        let payload = Payload::read(captured.message.payload, &mut inflated);
        if timing == Timing::InOrder {
            self.follow_seq(&topic, payload.ok().and_then(|payload| payload.seq));
        }
        let position = LogPosition::of(captured);
        let before = (timing != Timing::InOrder).then_some(position);
        let taken = match topic.kind {
            Kind::Data => payload.and_then(|payload| self.data(&topic, &payload, before)),
            Kind::Birth => self.birth(&topic, payload, position, timing),
            Kind::Death if timing == Timing::Repeat => {
                payload.and_then(|it| it.bd_seq()).map(|_| None)
            }
            Kind::Death => payload.and_then(|it| self.death(&topic, &it, before)).map(|()| None),
        };
        free_if_large(&mut inflated);
        self.inflated = inflated;

        let has_birth = || self.births.get(&self.node, topic.device, before).is_some();
        let reason = match taken {
            Ok(None) => return Ok(()),
            Ok(Some(failed)) if timing == Timing::InOrder => {
                return Err(explain(&failed, has_birth(), self.records.count()));
            }
            Ok(Some(failed)) => explain(&failed, has_birth(), 0),
            Err(broken) => format!("the payload cannot be read as Sparkplug B: {broken}"),
        };
        self.records.clear();
        Err(reason)
    }

    fn follow_seq(&mut self, topic: &Topic<'_>, seq: Option<u64>) {
        let (seq, mut gap) = (seq.map(|seq| seq as u8), None);
        let node = self.node.as_bytes();
        match (topic.is_of_node(), topic.kind) {
            // A will has no number.
            (true, Kind::Death) => {}
            (true, Kind::Birth) => self.nodes.hear(node, |it| it.state.start(seq)),
            _ => self.nodes.hear(node, |it| gap = it.state.follow(seq)),
        }
        let (Some(Gap::Short { after } | Gap::Long { after }), Some(seq)) = (&gap, seq) else {
            return;
        };
        self.findings.sequence_gaps += 1;
        self.findings.last_gap = Some(format!("{}: {seq} after {after}", self.node.escape_debug()));
        // What was missed may have been a birth.
        self.note_missing_birth();
        if let Some(Gap::Long { .. }) = gap {
            self.doubt(&format!("`seq` {seq} after {after}"));
        }
    }

    fn data(
        &mut self,
        topic: &Topic<'_>,
        payload: &Payload<'_>,
        before: Option<LogPosition>,
    ) -> Result<Option<Failed>, Broken> {
        let birth = self.births.get(&self.node, topic.device, before);
        let catalog = birth.map(|it| &it.catalog);
        let was_in_doubt = birth.is_some_and(|it| it.is_in_doubt);
        let of_birth = if was_in_doubt { Uncertain } else { Good };
        let mut failed = self.records.add_metrics(payload, catalog, of_birth)?;
        let Fit { resting, is_contradicted } = self.records.fit;
        let is_new_doubt = is_contradicted && birth.is_some() && !was_in_doubt;
        if is_new_doubt {
            // The metrics before the one that showed it are no more certain than those after.
            self.records.clear();
            failed = self.records.add_metrics(payload, catalog, Uncertain)?;
        }
        if before.is_some() {
            return Ok(failed);
        }
        let values_in_doubt = if was_in_doubt || is_new_doubt { resting } else { 0 };
        if birth.is_none() || is_contradicted || values_in_doubt > 0 {
            self.note_missing_birth();
        }
        if is_new_doubt {
            self.doubt("a metric is not as the birth declares it");
        }
        if values_in_doubt > 0 {
            self.findings.values_in_doubt += values_in_doubt;
            self.findings.node_in_doubt.get_or_insert_with(|| self.node.escape_debug().to_string());
        }
        Ok(failed)
    }

    /// Aliases are a node's and its devices' together, so a sign from one counts for all.
    fn doubt(&mut self, why: &str) {
        if self.births.doubt(&self.node) {
            self.findings.new_doubt = Some(format!("{}: {why}", self.node.escape_debug()));
        }
    }

    fn birth(
        &mut self,
        topic: &Topic<'_>,
        payload: Result<Payload<'_>, Broken>,
        position: LogPosition,
        timing: Timing,
    ) -> Result<Option<Failed>, Broken> {
        // Even one that cannot be read may have given the aliases new meanings.
        if timing != Timing::Repeat {
            self.births.remove(
                &self.node,
                topic.device,
                (timing == Timing::Late).then_some(position),
            );
        }
        let payload = payload?;
        let (bd_seq, catalog) = (payload.bd_seq()?, Catalog::of(payload.metrics())?);
        let birth = Birth { position, bd_seq, catalog, is_in_doubt: false };
        let failed = self.records.add_metrics(&payload, Some(&birth.catalog), Good)?;
        if timing == Timing::InOrder {
            self.births.insert(&self.node, topic.device, birth);
            if topic.is_of_node() {
                self.findings.missing_births.remove(&self.node);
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
        before: Option<LogPosition>,
    ) -> Result<(), Broken> {
        // After a birth that was lost, the death with another number is the true one.
        let birth = self.births.get(&self.node, "", None).filter(|birth| !birth.is_in_doubt);
        let born = birth.and_then(|birth| birth.bd_seq);
        let numbers = born.zip(payload.bd_seq()?).filter(|_| topic.is_of_node());
        // The next number is of no earlier connection, and pysparkplug says goodbye with it.
        let is_next = |born: u64, died: u64| died.wrapping_sub(born) as u8 == 1;
        if numbers.is_some_and(|(born, died)| born != died && !is_next(born, died)) {
            // The will of a connection that the node has already replaced.
            self.findings.stale_deaths += 1;
            return Ok(());
        }
        // A node's death is its will, which was written when it connected.
        let timestamp = payload.timestamp.filter(|_| !topic.is_of_node());
        self.records.add_deaths(self.births.remove(&self.node, topic.device, before), timestamp);
        Ok(())
    }

    fn note_missing_birth(&mut self) {
        if !self.findings.missing_births.contains(&self.node) {
            self.findings.missing_births.insert(self.node.clone());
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
            return self.take(&event.captured, Timing::Late);
        }
        let taken = self.take(&event.captured, Timing::InOrder);
        taken.inspect_err(|_| self.rejected.add(event.captured.sequence))
    }

    fn check_repeat(&mut self, event: &Event<'_>) -> Result<(), String> {
        let was_rejected = self.rejected.contains(event.captured.sequence);
        if was_rejected == Some(false) {
            return Ok(());
        }
        let checked = self.take(&event.captured, Timing::Repeat);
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
        Some(std::mem::take(&mut self.findings))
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
