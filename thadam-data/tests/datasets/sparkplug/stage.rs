//! The stage of a Sparkplug dataset and a sink behind it, with no runtime.

use std::sync::Arc;

use thadam_data::dataset::Dataset;
use thadam_data::message::{Captured, Message};
use thadam_data::step::{Derived, Output, Stepper, source_of};
use thadam_plugin::Batch;

const NOW_NS: i64 = 1_700_000_001_000_000_000;

pub struct Stage {
    pub derived: Derived,
    pub stepper: Stepper,
    pub output: Output,
    /// Each topic and payload, by its number.
    log: Vec<(String, Vec<u8>)>,
    checkpoints: Vec<Vec<u8>>,
}

/// What one message gave.
#[derive(Debug, Default, PartialEq)]
pub struct Given {
    pub envelopes: Vec<String>,
    /// Why it is in the stage's quarantine, or a metric in the sink's.
    pub reasons: Vec<String>,
    pub filtered: usize,
}

impl Stage {
    /// For a dataset `d` of the source `s`.
    pub fn new(dataset: Dataset) -> Self {
        let derived = Derived::behind(&Arc::new(dataset)).unwrap();
        let mut stepper = Stepper::new(&derived.definition, derived.max_keys, 0);
        let checkpoints = vec![checkpoint(&mut stepper, true)];
        Self { derived, stepper, output: Output::new("d", 0), log: Vec::new(), checkpoints }
    }

    /// `topic` is what follows the group.
    pub fn send(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> Given {
        self.send_on(&format!("spBv1.0/g/{topic}"), payload)
    }

    pub fn send_on(&mut self, topic: &str, payload: impl AsRef<[u8]>) -> Given {
        self.log.push((topic.to_owned(), payload.as_ref().to_vec()));
        self.again(self.log.len() - 1, false)
    }

    /// Brings a message as a retry does if it `is_late`, and otherwise as after a crash.
    pub fn again(&mut self, number: usize, is_late: bool) -> Given {
        let (topic, payload) = &self.log[number];
        let (sequence, message) = (number as u64, Message::new(topic, payload));
        let mut input = Batch::new(&["s".to_owned()], &self.derived.inputs);
        let id = sequence.into();
        input.push(&Captured { id, sequence, source: "s", time_ns: NOW_NS, message }, None);
        let mut given = Given { filtered: input.filtered().len(), ..Given::default() };
        self.output.clear();
        if let Some(event) = input.events().read() {
            given.reasons.extend(self.stepper.push(&event, is_late, &mut self.output).err());
        }
        while self.stepper.close_one(&mut self.output) {}
        self.stepper.set_next_message(self.stepper.next_message().max(sequence + 1));

        let mut sink = Batch::new(&[source_of("d")], std::slice::from_ref(&self.derived.dataset));
        self.output.body().messages().for_each(|stored| sink.push(&stored, None));
        let mut events = sink.events();
        while let Some(event) = events.read() {
            given.envelopes.push(String::from_utf8(event.json().unwrap().to_vec()).unwrap());
        }
        given.reasons.extend(sink.undecodable().iter().map(|it| it.reason.clone()));
        given.filtered += sink.filtered().len();
        given
    }

    /// Saves a checkpoint, and goes on with what the checkpoints restore. Returns its size.
    pub fn restart(&mut self, save_all: bool) -> usize {
        self.checkpoints.push(checkpoint(&mut self.stepper, save_all));
        let restore =
            |before, bytes: &Vec<u8>| Stepper::restore(before, bytes, self.derived.max_keys);
        self.stepper = self.checkpoints.iter().fold(None, restore).unwrap();
        self.checkpoints.last().map_or(0, Vec::len)
    }
}

/// A step's checkpoint, with its pieces joined.
pub fn checkpoint(stepper: &mut Stepper, all: bool) -> Vec<u8> {
    let mut pieces = Vec::new();
    let last = stepper.save(all, |piece| pieces.extend_from_slice(piece)).unwrap();
    [pieces, last].concat()
}
