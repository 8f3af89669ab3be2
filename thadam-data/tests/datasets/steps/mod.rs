//! The steps of derived datasets, fed from a made-up log.

mod bad_input;
mod oracle;

use std::sync::Arc;

use serde_json::{Value, json};
use thadam_data::message::{Captured, Message};
use thadam_data::step::{Derived, Output, Stepper, TICKS, Tick};
use thadam_plugin::Batch;

use crate::sparkplug::stage::checkpoint;

/// The times of readings are in seconds after this.
const START: i64 = 1_800_000_000;
const AGGREGATE: &str =
    "aggregate: { every: 10s, fields: { v: [mean, min, max, sum, first, last] } }";

#[derive(Clone, Copy, Debug)]
struct Reading {
    key: u32,
    time: i64,
    captured: i64,
    value: Option<i64>,
    quality: &'static str,
}

#[derive(Clone, Copy, Debug)]
enum Input {
    Reading(Reading),
    Tick(Tick),
}

fn reading(key: u32, time: i64, captured: i64) -> Input {
    Input::Reading(Reading { key, time, captured, value: Some(time / 7 % 5), quality: "good" })
}

/// A step with its input, its checkpoints and all that it has given.
struct Stage {
    derived: Derived,
    batch: Batch,
    stepper: Stepper,
    output: Output,
    checkpoints: Vec<Vec<u8>>,
    now_ns: i64,
}

impl Stage {
    fn new(step: &str) -> Self {
        let input = crate::compile(
            "identity: { k: '{/k}' }, time: { field: /t, unit: s }, fields: [{ name: v, type: i64 }], \
             quality: { field: /q, map: { good: good, uncertain: uncertain, bad: bad } }",
        );
        let config = serde_yaml::from_str(&format!("{{ id: out, from: d, {step} }}")).unwrap();
        let derived = Derived::compile(config, &Arc::new(input.unwrap())).unwrap();
        let mut stepper = Stepper::new(&derived.definition, derived.max_keys, 0);
        Self {
            batch: Batch::new(&["s".to_owned(), TICKS.to_owned()], &derived.inputs),
            checkpoints: vec![checkpoint(&mut stepper, true)],
            output: Output::new("out", 0),
            now_ns: START * 1_000_000_000,
            derived,
            stepper,
        }
    }

    fn push(&mut self, sequence: usize, input: Input) {
        let (source, payload) = match input {
            Input::Tick(tick) => (TICKS, tick.payload()),
            Input::Reading(Reading { key, time, captured, value, quality }) => {
                self.now_ns = (START + captured) * 1_000_000_000;
                let payload =
                    json!({ "k": key.to_string(), "t": START + time, "v": value, "q": quality });
                ("s", payload.to_string())
            }
        };
        let (sequence, message) = (sequence as u64, Message::new("out", payload.as_bytes()));
        let captured =
            Captured { id: sequence.into(), sequence, source, time_ns: self.now_ns, message };
        self.batch.clear();
        self.batch.push(&captured, None);
        let mut events = self.batch.events();
        self.stepper.push(&events.read().unwrap(), false, &mut self.output).unwrap();
        while self.stepper.close_one(&mut self.output) {}
        self.stepper.set_next_message(self.stepper.next_message().max(sequence + 1));
    }

    /// Returns the checkpoint's size.
    fn save(&mut self, all: bool) -> usize {
        self.checkpoints.push(checkpoint(&mut self.stepper, all));
        self.checkpoints.last().unwrap().len()
    }

    fn restore(&mut self) {
        let apply =
            |before, bytes: &Vec<u8>| Stepper::restore(before, bytes, self.derived.max_keys);
        self.stepper = self.checkpoints.iter().fold(None, apply).unwrap();
    }

    /// Each once. An id that comes again must come with the same event.
    fn results(&self) -> Vec<Value> {
        let mut results: Vec<Value> = Vec::new();
        let mut places = std::collections::HashMap::new();
        for captured in self.output.body().messages() {
            let event: Value = serde_json::from_slice(captured.message.payload).unwrap();
            let place = *places.entry(event["_event_id"].to_string()).or_insert(results.len());
            match results.get(place) {
                Some(earlier) => assert_eq!(*earlier, event),
                None => results.push(event),
            }
        }
        results
    }
}

fn run(step: &str, inputs: impl IntoIterator<Item = Input>) -> Stage {
    let mut stage = Stage::new(step);
    inputs.into_iter().enumerate().for_each(|(sequence, input)| stage.push(sequence, input));
    stage
}

/// The results for a key, with no id or time of capture, and with `_event_time` as readings have it.
fn of_key(results: &[Value], key: u32) -> Vec<Value> {
    let name = key.to_string();
    let plain = |event: &Value| {
        let mut event = event.clone();
        let time = event["_event_time"].as_str().map(|it| it.parse::<jiff::Timestamp>().unwrap());
        event["_event_time"] = time.map(|it| it.as_second() - START).into();
        event
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !["_event_id", "_ingest_time", "k"].contains(&&**name));
        event
    };
    results.iter().filter(|event| event["k"] == name).map(plain).collect()
}

#[test]
fn a_checkpoint_costs_what_the_keys_that_changed_do() {
    let mut stage = run(AGGREGATE, (0..2000).map(|key| reading(key, 0, 0)));
    let whole = stage.save(true);
    (0..20).for_each(|key| stage.push(2000 + key, reading(key as u32 * 7, 1, 1)));
    let changes = stage.save(false);
    assert!(changes < whole / 80, "{changes} of {whole} bytes");
    assert!(stage.save(false) < 64);
}

#[test]
fn a_stored_result_keeps_its_levels_and_fields_after_its_step_has_changed() {
    let old = run(
        "aggregate: { every: 10s, fields: { v: [mean] } }",
        [reading(7, 8, 8), Input::Tick(Tick::Ended)],
    );
    let stored = old.output.body().messages().next().unwrap();
    let new = Stage::new("by: [], aggregate: { every: 10s, fields: { v: [max] } }").derived.dataset;
    let mut batch = Batch::new(&[stored.source.to_owned()], &[new]);
    batch.push(&stored, None);
    let mut events = batch.events();
    let event = events.read().unwrap();
    assert_eq!(event.json().unwrap(), stored.message.payload);
    let mut members = Vec::new();
    event.write_levels_and_record(&mut members).unwrap();
    assert_eq!(members, br#"{"k":"7","count":1,"v_mean":1.0}"#);
}
