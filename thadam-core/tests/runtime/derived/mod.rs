//! Derived datasets in a running pipeline.

mod crashes;
mod sparkplug;
mod time;

use std::ops::Range;
use std::time::SystemTime;

use serde_json::{Value, json};
use tempfile::TempDir;
use thadam_core::config::Pipeline;
use thadam_core::plugin::Failure;
use thadam_core::runtime::Operator;
use thadam_core::runtime::status::{SinkStatus, State, Status};
use thadam_wal::Dir;

use crate::memory::*;

/// A whole hour, in the past.
const START: u64 = 1_699_999_200;

const RAW: &str = "{ id: raw, match: { source: in }, identity: { k: '{/k}' }, \
                   time: { field: /t, unit: s }, fields: [{ name: n, type: u32 }] }";
const MINUTES: &str = "{ id: minutes, from: raw, aggregate: { every: 1m, fields: { n: [mean] } } }";
const HOURS: &str =
    "{ id: hours, from: minutes, aggregate: { every: 1h, fields: { count: [sum] } } }";

/// A source, some datasets, and the sink `a`, which takes some of them.
struct Plant {
    folder: TempDir,
    input: Input,
    output: Output,
    datasets: Vec<&'static str>,
    taken: &'static str,
}

impl Plant {
    fn new(datasets: &[&'static str], taken: &'static str) -> Self {
        let (input, output) = Default::default();
        Self { folder: TempDir::new().unwrap(), input, output, datasets: datasets.to_vec(), taken }
    }

    fn pipeline(&self) -> Pipeline {
        let (datasets, taken) = (self.datasets.join(", "), self.taken);
        let text = format!(
            "version: 1\npipeline: {{ name: test, data_dir: data }}\n\
             sources: [{{ id: in, kind: memory, config: {{}} }}]\ndatasets: [{datasets}]\n\
             sinks: [{{ id: a, kind: memory, config: {{ datasets: [{taken}] }} }}]"
        );
        let mut pipeline = parse(&text, &self.folder);
        pipeline.storage.wal.max_disk = 1 << 20;
        pipeline.sources[0].source = Box::new(self.input.clone());
        pipeline.sinks[0].sink = Box::new(self.output.clone());
        pipeline
    }

    fn start(&self) -> Started {
        let pipeline = self.pipeline();
        let dir = Dir::at(&pipeline.storage.data_dir);
        start(pipeline, dir)
    }

    fn run_to_the_end(&self) {
        self.input.end();
        self.start().ended().unwrap();
    }

    fn operator(&self) -> Operator {
        Operator::new(self.pipeline().storage)
    }

    fn arrived(&self) -> Vec<Value> {
        self.output.get().envelopes.clone()
    }

    /// That member of each event that has it.
    fn members(&self, name: &str) -> Value {
        self.arrived().iter().filter_map(|event| event.get(name).cloned()).collect()
    }
}

/// The reading `n` is taken `n` times `every` seconds after the start.
fn readings(numbers: Range<u64>, every: u64) -> Vec<Value> {
    numbers.map(|n| json!({ "k": "r", "t": START + n * every, "n": n })).collect()
}

/// A reading each second, which takes about 750 bytes of the WAL.
fn send_padded(input: &Input, numbers: Range<u64>) {
    for first in numbers.step_by(50) {
        let with_time = |(payload, n): (String, u64)| {
            format!(r#"{{"k":"r","t":{},{}"#, START + n, &payload[1..])
        };
        input.send(padded(first..first + 50).into_iter().zip(first..).map(with_time));
    }
}

fn row<'a>(status: &'a Status, id: &str) -> &'a SinkStatus {
    status.sinks.iter().find(|sink| sink.plugin.id == id).unwrap()
}

#[test]
fn one_sink_takes_raw_and_derived_events_and_the_books_count_each() {
    let high = "{ id: high, from: raw, sample: { every: 1m }, where: 'n > 2' }";
    let plant = Plant::new(&[RAW, MINUTES, high], "raw, minutes, high");
    plant.input.send(readings(0..7, 30));
    let pipeline = plant.start();
    let status = pipeline.until(|status| {
        let [sink, stage] = [row(status, "a"), row(status, "minutes")];
        (sink.delivered, sink.filtered, sink.waiting, stage.delivered) == (7 + 2 + 2, 2, 0, 7)
    });
    pipeline.stop();
    assert!(row(&status, "minutes").is_stage() && !row(&status, "a").is_stage());
    assert_eq!(status.unmatched.count, 0);
    assert_eq!(plant.members("n"), json!([0, 1, 2, 3, 4, 5, 6, 4, 6]));
    assert_eq!(plant.members("n_mean"), json!([0.5, 2.5]));
}

#[test]
fn with_the_sink_down_capture_goes_on_through_twenty_budgets_and_every_average_arrives() {
    for (taken, member, expected) in
        [("minutes", "count", json!(vec![60; 480])), ("hours", "count_sum", json!(vec![3600.0; 8]))]
    {
        let plant = Plant::new(&[RAW, MINUTES, HOURS], taken);
        plant.output.get().open_fails = Some(Failure::transient("down"));
        send_padded(&plant.input, 0..8 * 3600);
        let pipeline = plant.start();
        let status = pipeline.until(|status| status.sources[0].captured == 8 * 3600);
        assert!(status.disk.wal_bytes <= 1 << 20, "{status:#?}");
        pipeline.stop();
        plant.output.get().open_fails = None;
        plant.run_to_the_end();
        assert_eq!(plant.members(member), expected);
    }
}

#[test]
fn a_new_step_starts_at_the_oldest_data_and_a_changed_one_starts_afresh() {
    let mut plant = Plant::new(&[RAW], "raw");
    plant.input.send(readings(0..5, 20));
    let pipeline = plant.start();
    pipeline.settled(5);
    pipeline.stop();

    (plant.datasets, plant.taken) = (vec![RAW, MINUTES], "minutes");
    let pipeline = plant.start();
    pipeline.until(|status| row(status, "a").delivered == 1);
    pipeline.stop();

    plant.datasets[1] =
        "{ id: minutes, from: raw, aggregate: { every: 2m, fields: { n: [mean] } } }";
    plant.input.send(readings(6..12, 20));
    plant.run_to_the_end();
    assert_eq!(plant.members("n_mean"), json!([1.0, 3.5, 8.5]));
    let qualities = plant.members("_quality_status");
    assert_eq!(qualities.as_array().unwrap()[5..], ["good", "uncertain", "good"]);
}

/// Leaves the second minute open, with two of its three readings.
fn stopped_within_a_window() -> Plant {
    let plant = Plant::new(&[RAW, MINUTES], "minutes");
    plant.input.send(readings(0..5, 20));
    let pipeline = plant.start();
    pipeline
        .until(|status| (row(status, "a").delivered, row(status, "minutes").delivered) == (1, 5));
    pipeline.stop();
    plant
}

#[test]
fn no_good_window_mixes_values_from_both_sides_of_an_edit() {
    let mut plant = stopped_within_a_window();
    plant.datasets[0] = RAW.replace("type: u32", "type: f64, scale: 10").leak();
    plant.input.send(readings(5..9, 20));
    plant.run_to_the_end();
    assert_eq!(plant.members("n_mean"), json!([1.0, 3.5, 50.0, 70.0]));
    assert_eq!(plant.members("_quality_status"), json!(["good", "uncertain", "uncertain", "good"]));
}

#[test]
fn a_window_that_lost_input_is_uncertain() {
    let plant = stopped_within_a_window();
    // A file in the place of its folder keeps the stage from opening, so its input waits.
    let stages = plant.pipeline().storage.data_dir.join("stages");
    let aside = plant.folder.path().join("aside");
    std::fs::rename(&stages, &aside).unwrap();
    std::fs::write(&stages, "").unwrap();
    plant.input.send(readings(5..7, 20));
    let running = plant.start();
    running.until(|status| row(status, "minutes").waiting == 2);
    running.stop();
    std::fs::remove_file(&stages).unwrap();
    std::fs::rename(&aside, &stages).unwrap();
    assert_eq!(plant.operator().skip("minutes", None).unwrap(), 2);

    plant.input.send(readings(7..12, 20));
    plant.run_to_the_end();
    assert_eq!(plant.members("count"), json!([3, 2, 2, 3]));
    assert_eq!(plant.members("_quality_status"), json!(["good", "uncertain", "uncertain", "good"]));
}

#[test]
fn a_checkpoint_of_many_pieces_is_restored_whole() {
    const KEYS: u64 = 8000;
    let plant = Plant::new(&[RAW, MINUTES], "minutes");
    let round =
        |n: u64| (0..KEYS).map(move |key| json!({ "k": format!("{key:040}"), "t": START, "n": n }));
    // The second start saves all keys at once, and the third reads that.
    for n in 0..2 {
        let pipeline = plant.start();
        plant.input.send(round(n));
        pipeline.until(|status| row(status, "minutes").delivered == KEYS);
        pipeline.stop();
    }
    plant.run_to_the_end();
    assert_eq!(plant.members("n_mean"), json!(vec![0.5; KEYS as usize]));
}

#[test]
fn derived_events_are_quarantined_retried_and_replayed_under_their_ids() {
    let plant = Plant::new(&[RAW, MINUTES], "minutes");
    plant.output.get().refuses = Some(r#""n_mean":2.5"#);
    plant.output.get().never_sends_them = true;
    plant.input.send(readings(0..6, 30));
    plant.run_to_the_end();
    let [entry] = quarantined(&plant.operator(), "a").try_into().unwrap();

    plant.output.get().refuses = None;
    assert_eq!(plant.operator().retry(&of_sink("a")).unwrap(), 1);
    plant.run_to_the_end();
    let first = plant.arrived();
    assert_eq!(plant.members("n_mean"), json!([0.5, 4.5, 2.5]));
    assert_eq!(first[2], serde_json::from_str::<Value>(&entry.payload).unwrap());

    assert!(plant.operator().replay("minutes", SystemTime::UNIX_EPOCH).is_err());
    assert_eq!(plant.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap(), 3);
    plant.run_to_the_end();
    assert_eq!(plant.arrived()[3..], [0, 2, 1].map(|at| first[at].clone()));
}

#[test]
fn what_a_stage_cannot_read_is_in_its_quarantine_and_a_retry_makes_a_late_window() {
    let narrow = "{ id: raw, match: { source: in }, identity: { k: '{/k}' }, \
                  time: { field: /t, unit: s }, fields: [{ name: n, type: u8, required: true }] }";
    let mut plant = Plant::new(&[narrow, MINUTES, HOURS], "minutes, hours");
    plant.input.send(readings(254..257, 1));
    plant.run_to_the_end();
    assert_eq!(quarantined(&plant.operator(), "minutes").len(), 1);

    plant.datasets[0] = RAW;
    assert_eq!(plant.operator().retry(&of_sink("minutes")).unwrap(), 1);
    plant.run_to_the_end();
    // The retry may have come after that run's end of input.
    plant.run_to_the_end();
    assert_eq!(plant.members("n_mean"), json!([254.5, 256.0]));
    assert_eq!(plant.members("count_sum"), json!([2.0, 1.0]));
    assert_eq!(plant.members("_quality_status"), json!(["good", "good", "uncertain", "uncertain"]));
}

#[test]
fn what_is_derived_from_a_topic_that_is_set_apart_reaches_its_sink() {
    let datasets = [
        "{ id: events, match: { source: in, topic: '$thadam/events/#' } }",
        "{ id: changes, from: events, on_change: {} }",
        "{ id: again, from: changes, on_change: {} }",
    ];
    let plant = Plant::new(&datasets, "again");
    plant.input.send_on("$thadam/events/connected", numbered([1, 1, 2]));
    plant.run_to_the_end();
    assert_eq!(plant.output.numbers(), [1, 2]);
}

#[test]
fn a_chain_that_passes_everything_on_works_off_a_full_wal() {
    let datasets = [
        "{ id: raw, match: { source: in } }",
        "{ id: once, from: raw, on_change: {} }",
        "{ id: twice, from: once, on_change: {} }",
    ];
    let plant = Plant::new(&datasets, "twice");
    plant.output.get().open_fails = Some(Failure::transient("down"));
    send_padded(&plant.input, 0..4000);
    let pipeline = plant.start();
    pipeline.until(|status| status.sources[0].plugin.state == State::Blocked);
    plant.output.get().open_fails = None;
    pipeline.until(|status| row(status, "a").delivered == 4000);
    pipeline.stop();
    assert!(plant.output.numbers().into_iter().eq(0..4000));
}

#[test]
fn the_status_of_a_stage_has_its_keys_and_evictions() {
    let few = "{ id: few, from: raw, max_keys: 2, sample: { every: 1m } }";
    let plant = Plant::new(&[RAW, few], "few");
    plant.input.send((0..5).map(|key| json!({ "k": key, "t": START, "n": key })));
    let pipeline = plant.start();
    let status = pipeline.until(|status| row(status, "few").delivered == 5);
    pipeline.stop();
    let report = &row(&status, "few").plugin.report;
    assert_eq!((&*report.details["keys"], report.counters["evictions"]), ("2", 3));
}
