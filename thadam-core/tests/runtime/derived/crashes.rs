//! The same log gives the same results, wherever a run is cut off.

use std::collections::BTreeMap;
use std::sync::Arc;

use thadam_core::message::BodyReader;
use thadam_wal::sim::SimDisk;
use thadam_wal::{Everything, Found, OnFull, Options, Read, Resume, Wal};

use super::*;

const THINNED: &str = "{ id: thinned, from: raw, sample: { every: 1m } }";
const CHANGES: &str = "{ id: changes, from: thinned, on_change: { fields: { n: 4 } } }";

fn start_on(disk: &SimDisk, taken: &'static str) -> (Plant, Started) {
    let plant = Plant::new(&[RAW, MINUTES, HOURS, THINNED, CHANGES], taken);
    plant.input.queue().disk = Some(disk.clone());
    plant.output.get().disk = Some(disk.clone());
    let mut pipeline = plant.pipeline();
    pipeline.storage.wal.max_disk = 64 << 20;
    // The real folder holds only the socket for commands.
    Dir::at(&pipeline.storage.data_dir).create().unwrap();
    let started = start(pipeline, disk.dir());
    (plant, started)
}

pub fn finish(plant: &Plant, pipeline: Started) -> Vec<Value> {
    plant.input.end();
    pipeline.ended().unwrap();
    plant.arrived()
}

pub fn arrived_by(plant: &Plant, operation: u64) -> Vec<Value> {
    let count = plant.output.get().arrivals.partition_point(|arrival| *arrival <= operation);
    plant.arrived()[..count].to_vec()
}

pub fn readings_held(disk: &SimDisk) -> u64 {
    let found = Found::in_dir(&disk.before(disk.operations()).dir()).unwrap();
    let options = Options { max_disk: 64 << 20, on_full: OnFull::Block, retain_for: None };
    let (_wal, mut cursors) =
        Wal::open(found, options, &[("counter", Resume::Oldest)], Arc::new(Everything)).unwrap();
    let (mut body, mut count) = (Vec::new(), 0);
    while matches!(cursors[0].read(&mut body).unwrap(), Read::Frame { .. }) {
        count += BodyReader::new(&body, 0).filter(|it| it.source == "in").count() as u64;
        body.clear();
    }
    count
}

/// One event for each id, sorted, and without what differs from one capture to the next.
pub fn deduplicated(events: Vec<Value>) -> Vec<String> {
    let mut by_id = BTreeMap::new();
    for mut event in events {
        let (id, _) = (event["_event_id"].take(), event["_ingest_time"].take());
        let event = event.to_string();
        assert_eq!(*by_id.entry(id.to_string()).or_insert(event.clone()), event);
    }
    let mut events = Vec::from_iter(by_id.into_values());
    events.sort();
    events
}

pub fn at_each_operation(disk: &SimDisk, recover: impl Fn(u64) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..4 {
            let (recover, last) = (&recover, disk.operations());
            scope.spawn(move || (first..=last).step_by(4).for_each(recover));
        }
    });
}

#[test]
fn a_power_cut_at_any_point_of_a_chains_work_changes_no_result() {
    const READINGS: u64 = 20;
    let (disk, taken) = (SimDisk::new(0), "minutes, hours, changes");
    let (uncut, pipeline) = start_on(&disk, taken);
    for frame in 0..READINGS / 5 {
        uncut.input.send(readings(frame * 5..frame * 5 + 5, 25));
        pipeline.settled(frame * 5 + 5);
    }
    let expected = deduplicated(finish(&uncut, pipeline));
    assert_eq!(expected.len(), 8 + 1 + 4);

    let recover = |operation: u64| {
        let cut = disk.before(operation).power_cut();
        // The source goes on after the last reading that the WAL has, and so repeats nothing.
        let held = readings_held(&cut);
        let (plant, pipeline) = start_on(&cut, taken);
        readings(held..READINGS, 25).chunks(5).for_each(|frame| plant.input.send(frame));
        let events = [arrived_by(&uncut, operation), finish(&plant, pipeline)].concat();
        assert_eq!(deduplicated(events), expected, "power cut before operation {operation}");
    };
    at_each_operation(&disk, recover);
}

#[test]
fn a_day_gives_the_same_windows_live_from_a_recording_and_through_ten_kills() {
    const PART: u64 = 24 * 3600 / 20 / 12;
    let (part, taken) =
        (|number: u64| readings(number * PART..(number + 1) * PART, 20), "minutes, hours");

    let (recording, pipeline) = start_on(&SimDisk::new(0), taken);
    recording.input.send((0..12).flat_map(part));
    let expected = deduplicated(finish(&recording, pipeline));
    assert_eq!(expected.len(), 24 * 60 + 24);

    let (live, pipeline) = start_on(&SimDisk::new(0), taken);
    for number in 0..12 {
        part(number).chunks(7).for_each(|frame| live.input.send(frame));
        pipeline.settled((number + 1) * PART);
    }
    assert_eq!(deduplicated(finish(&live, pipeline)), expected);

    let (mut disk, mut events, mut random) =
        (SimDisk::new(1), Vec::new(), fastrand::Rng::with_seed(1));
    for number in 0..10 {
        let (plant, pipeline) = start_on(&disk, taken);
        plant.input.send(part(number));
        pipeline.settled(PART);
        pipeline.stop();
        let kill = random.u64(plant.input.queue().acknowledged[0].1..=disk.operations());
        events.extend(arrived_by(&plant, kill));
        disk = disk.before(kill);
    }
    let (plant, pipeline) = start_on(&disk, taken);
    plant.input.send((10..12).flat_map(part));
    events.extend(finish(&plant, pipeline));
    assert_eq!(deduplicated(events), expected);
}
