//! `decode: sparkplug` in a running pipeline.

use std::collections::HashSet;

use conformance::sparkplug::{bd_seq, birth, data};
use thadam_wal::sim::SimDisk;

use super::crashes::{arrived_by, at_each_operation, deduplicated, finish, readings_held};
use super::*;

const METRICS: &str = "{ id: metrics, match: { source: in }, decode: sparkplug }";

fn send(plant: &Plant, kind: &str, payload: Vec<u8>) {
    plant.input.send_bytes(&format!("spBv1.0/g/{kind}/n"), vec![payload]);
}

#[test]
fn data_gets_its_names_after_a_restart_an_edit_and_the_reclaiming_of_its_birth() {
    let others = "{ id: others, match: { source: in, topic: a/b } }";
    let mut plant = Plant::new(&[METRICS, others], "metrics, others");
    send(&plant, "NBIRTH", birth(0, ["temp"]));
    // So that the birth's event is stored before all that follows, and is reclaimed first.
    plant.run_to_the_end();
    send_padded(&plant.input, 0..3000);
    plant.run_to_the_end();
    plant.output.get().envelopes.clear();
    plant.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    plant.run_to_the_end();
    assert_eq!(plant.members("metric"), json!([]), "the birth's event is still in the WAL");

    plant.datasets[0] = "{ id: metrics, match: { source: in, topic: 'spBv1.0/g/#' }, \
        decode: sparkplug, fields: [{ name: value, type: f64, scale: 0.1 }] }";
    send(&plant, "NDATA", data(1, &[(0, -215)]));
    plant.run_to_the_end();
    assert_eq!(
        (plant.members("metric"), plant.members("value")),
        (json!(["temp"]), json!([-21.5]))
    );
}

#[test]
fn a_reload_that_edits_the_dataset_keeps_its_births() {
    let mut plant = Plant::new(&[METRICS], "metrics");
    send(&plant, "NBIRTH", birth(0, ["temp"]));
    let pipeline = plant.start();
    pipeline.until(|status| row(status, "a").delivered == 1);
    plant.datasets[0] = "{ id: metrics, match: { source: in }, decode: sparkplug, \
        fields: [{ name: celsius, type: f64, from: /value, scale: 0.1 }] }";
    pipeline.reloader.apply(plant.pipeline()).unwrap();
    send(&plant, "NDATA", data(1, &[(0, 215)]));
    let last = finish(&plant, pipeline).pop().unwrap();
    assert_eq!([&last["metric"], &last["celsius"]], [&json!("temp"), &json!(21.5)]);
}

#[test]
fn an_unknown_alias_stays_in_quarantine_through_a_retry_after_a_later_birth() {
    let plant = Plant::new(&[METRICS], "metrics");
    send(&plant, "NDATA", data(7, &[(0, 99)]));
    send(&plant, "NBIRTH", birth(0, ["temp"]));
    plant.run_to_the_end();
    assert_eq!(plant.operator().retry(&of_sink("metrics")).unwrap(), 1);
    plant.run_to_the_end();
    let [entry] = quarantined(&plant.operator(), "metrics").try_into().unwrap();
    assert!(entry.reason.starts_with("the alias 0 is unknown"), "{}", entry.reason);
    assert_eq!(plant.members("value"), json!([0]));
}

#[test]
fn the_status_of_the_stage_has_its_gaps_stale_deaths_and_filtered_messages() {
    let plant = Plant::new(&[METRICS], "metrics");
    send(&plant, "NBIRTH", [birth(0, ["temp"]), bd_seq(1)].concat());
    send(&plant, "NCMD", Vec::new());
    send(&plant, "NDEATH", bd_seq(0));
    send(&plant, "NDATA", data(30, &[(0, 5)]));
    let pipeline = plant.start();
    let status = pipeline.until(|status| {
        let stage = row(status, "metrics");
        (row(status, "a").delivered, stage.delivered, stage.filtered) == (3, 3, 1)
    });
    pipeline.stop();
    let stage = row(&status, "metrics");
    let report = &stage.plugin.report;
    assert!(stage.is_stage());
    let counts = ["sequence_gaps", "stale_deaths", "values_in_doubt"].map(|it| report.counters[it]);
    assert_eq!(counts, [1; 3]);
    assert_eq!(report.details["last_gap"], "g/n: 30 after 0");
    assert_eq!(report.details["last_in_doubt"], "g/n");
    assert!(report.losses.is_empty(), "{:?}", report.losses);
}

#[test]
fn the_death_of_a_node_whose_nulls_exceed_the_wal_gets_through_it() {
    const COUNT: usize = 6000;
    let mut random = fastrand::Rng::with_seed(1);
    let plant = Plant::new(&[METRICS], "metrics");
    send(&plant, "NBIRTH", birth(0, [""; 0]));
    for device in 0..20 {
        let mut name = || String::from_iter((0..400).map(|_| random.alphanumeric()));
        let names = (0..COUNT / 20).map(|_| name());
        plant
            .input
            .send_bytes(&format!("spBv1.0/g/DBIRTH/n/{device}"), vec![birth(device + 1, names)]);
    }
    plant.run_to_the_end();

    plant.output.get().open_fails = Some(Failure::transient("down"));
    send(&plant, "NDEATH", Vec::new());
    let pipeline = plant.start();
    let status = pipeline.until(|status| row(status, "metrics").plugin.state == State::Blocked);
    assert!(status.disk.wal_bytes <= 1 << 20, "{status:#?}");
    plant.output.get().open_fails = None;
    finish(&plant, pipeline);
    let dead = plant.arrived().split_off(COUNT);
    assert!(dead.iter().all(|it| it["value"].is_null() && it["_quality_status"] == "bad"));
    let ids: HashSet<_> = dead.iter().map(|event| event["_event_id"].as_str()).collect();
    assert_eq!((dead.len(), ids.len()), (COUNT, COUNT));
}

#[test]
fn a_step_takes_every_element_of_an_exploded_metric() {
    let datasets = [
        "{ id: parts, match: { source: in }, decode: sparkplug, explode: { path: /value } }",
        "{ id: sums, from: parts, aggregate: { every: 1m, fields: { value: [sum] } } }",
    ];
    let plant = Plant::new(&datasets, "sums");
    let array = conformance::sparkplug::named("a").number(4, 22).bytes(16, [1, 2, 4]);
    send(&plant, "NDATA", conformance::sparkplug::payload(0, [array]));
    plant.run_to_the_end();
    assert_eq!((plant.members("metric"), plant.members("value_sum")), (json!(["a"]), json!([7.0])));
}

#[test]
fn a_power_cut_at_any_point_changes_no_name_no_sum_and_no_entry() {
    let sums = "{ id: sums, from: metrics, aggregate: { every: 1m, fields: { value: [sum] } } }";
    let messages = [
        ("NDATA", data(9, &[(0, 1)])),
        ("NBIRTH", birth(0, ["a", "b"])),
        ("NDATA", data(1, &[(0, 2), (1, 4)])),
        ("NBIRTH", birth(0, ["b", "a"])),
        ("NDATA", data(1, &[(0, 8), (1, 16)])),
    ];
    let start_on = |disk: &SimDisk| {
        let plant = Plant::new(&[METRICS, sums], "metrics, sums");
        plant.output.get().disk = Some(disk.clone());
        let pipeline = plant.pipeline();
        // The real folder holds only the socket for commands.
        Dir::at(&pipeline.storage.data_dir).create().unwrap();
        let started = start(pipeline, disk.dir());
        (plant, started)
    };
    let disk = SimDisk::new(0);
    let (uncut, pipeline) = start_on(&disk);
    for ((kind, payload), captured) in messages.iter().zip(1..) {
        send(&uncut, kind, payload.clone());
        pipeline.settled(captured);
    }
    let expected = deduplicated(finish(&uncut, pipeline));
    assert_eq!((expected.len(), uncut.members("value_sum")), (8 + 2, json!([12.0, 18.0])));

    let recover = |operation: u64| {
        let cut = disk.before(operation).power_cut();
        let rest = &messages[readings_held(&cut) as usize..];
        let (plant, pipeline) = start_on(&cut);
        rest.iter().for_each(|(kind, payload)| send(&plant, kind, payload.clone()));
        let status = pipeline.settled(rest.len() as u64);
        assert_eq!(row(&status, "metrics").quarantined, 1, "power cut before {operation}");
        let events = [arrived_by(&uncut, operation), finish(&plant, pipeline)].concat();
        assert_eq!(deduplicated(events), expected, "power cut before operation {operation}");
    };
    at_each_operation(&disk, recover);
}
