//! A quarantine that is full, under the default of `quarantine.on_full`.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use thadam_core::plugin::Failure;
use thadam_core::runtime::status::{SinkStatus, Status};
use thadam_wal::Dir;
use thadam_wal::sim::SimDisk;

use crate::memory::*;

const SMALL: &str = "quarantine: { max_disk: 64KiB }";

fn small_fixture(datasets: &'static str) -> Fixture {
    Fixture { settings: SMALL, ..Fixture::new(datasets) }
}

fn accounted(sink: &SinkStatus) -> u64 {
    sink.quarantined + sink.quarantine_dropped + sink.quarantine_purged
}

fn holds(fixture: &Fixture, sink: &str, payload: &str) -> bool {
    fixture.quarantined(sink).iter().any(|entry| entry.payload == payload)
}

#[test]
fn a_flooding_topic_stops_no_sink_and_leaves_room_for_other_topics_through_restarts() {
    let fixture = small_fixture(ANY);
    for run in 1..=6 {
        let (pipeline, quiet) = (fixture.start(), format!("quiet {run}"));
        fixture.input.send_on("flood", noise(300));
        fixture.input.send_on(&format!("device/{run}"), [&quiet]);
        fixture.input.send(numbered([run]));
        let status = pipeline.settled(302);
        pipeline.stop();

        assert!(status.disk.quarantine_bytes <= 64 << 10);
        for sink in &status.sinks {
            assert!(holds(&fixture, &sink.plugin.id, &quiet), "run {run}: {status:#?}");
            assert_eq!(accounted(sink), run * 301);
        }
    }
    assert_eq!((fixture.a.numbers(), fixture.b.numbers()), ((1..=6).collect(), (1..=6).collect()));
}

#[test]
fn a_sink_that_floods_on_many_topics_leaves_room_for_another_sink() {
    let fixture = small_fixture(ANY);
    fixture.a.get().refuses = Some("noise");
    fixture.b.get().refuses = Some("rare");
    fixture.a.get().never_sends_them = true;
    let pipeline = fixture.start();
    for (device, noise) in noise(100).iter().enumerate() {
        fixture.input.send_on(&format!("device/{device}"), [format!(r#"{{"noise":"{noise}"}}"#)]);
    }
    assert!(pipeline.settled(100).sinks[0].quarantine_dropped > 0);
    fixture.input.send([r#"{"rare":1}"#]);
    pipeline.settled(101);
    assert!(holds(&fixture, "b", r#"{"rare":1}"#));
}

#[test]
fn a_message_larger_than_the_budget_is_dropped_and_leaves_the_room_to_others() {
    let fixture = small_fixture(ANY);
    let pipeline = fixture.start();
    fixture.input.send([noise(200).concat(), "small".to_owned()]);
    let status = pipeline.settled(2);
    assert_eq!((status.sinks[0].quarantine_dropped, status.sinks[0].quarantined), (1, 1));
    assert!(holds(&fixture, "a", "small"));
}

#[test]
fn only_a_replay_that_covers_the_dropped_messages_clears_them() {
    let mut fixture = small_fixture(INTEGERS);
    let pipeline = fixture.start();
    let wrong = noise(200).into_iter().enumerate();
    fixture.input.send(wrong.map(|(n, noise)| format!(r#"{{"n":-{},"pad":"{noise}"}}"#, n + 1)));
    let before = pipeline.settled(200).sinks.remove(0);
    pipeline.stop();
    let dropped = before.quarantine_dropped_messages.unwrap();
    assert!(dropped.first > 0 && dropped.last == 199, "{dropped:?}");

    let remembered = |fixture: &Fixture| fixture.operator().status().unwrap().sinks.remove(0);
    let since = SystemTime::try_from(dropped.since).unwrap();
    fixture.operator().replay("a", since + Duration::from_secs(3600)).unwrap();
    assert_eq!(remembered(&fixture).quarantine_dropped_messages, Some(dropped));

    fixture.datasets = ANY;
    fixture.operator().replay("a", since).unwrap();
    let after = remembered(&fixture);
    assert_eq!(after.quarantine_dropped_messages, None);
    assert_eq!(after.quarantine_dropped, before.quarantine_dropped);
    fixture.operator().retry(&of_sink("a")).unwrap();
    fixture.start().settled(0);
    let delivered = fixture.a.get().envelopes.clone();
    assert!((1..=200).all(|n| delivered.iter().any(|envelope| envelope["n"] == -n)));
}

#[test]
fn a_replay_that_meets_a_full_quarantine_again_leaves_its_messages_to_be_fetched() {
    let fixture = small_fixture(ANY);
    let pipeline = fixture.start();
    fixture.input.send(noise(200));
    let dropped = pipeline.settled(200).sinks[0].quarantine_dropped_messages.unwrap();
    fixture.operator().replay("a", dropped.since.try_into().unwrap()).unwrap();
    let again = pipeline.settled(200).sinks[0].quarantine_dropped_messages.unwrap();
    assert_eq!(again.last, dropped.last);
}

/// With a WAL of 1 MiB.
fn start_small(fixture: &Fixture, retain_for: Option<Duration>) -> Started {
    let mut pipeline = fixture.pipeline();
    (pipeline.storage.wal.max_disk, pipeline.storage.wal.retain_for) = (1 << 20, retain_for);
    let dir = Dir::at(&pipeline.storage.data_dir);
    start(pipeline, dir)
}

#[test]
fn the_message_of_a_dropped_entry_outlasts_retain_for() {
    let fixture = small_fixture(ANY);
    fixture.a.get().refuses = Some("bad");
    fixture.a.get().never_sends_them = true;
    let pipeline = start_small(&fixture, None);
    padded(0..200).chunks(10).for_each(|frame| fixture.input.send(frame));
    let bad = Vec::from_iter(padded(200..400).iter().map(|it| it.replacen("pad", "bad", 1)));
    pipeline.settled(200);
    bad.chunks(10).for_each(|frame| fixture.input.send(frame));
    let before = pipeline.settled(400);
    pipeline.stop();

    let pipeline = start_small(&fixture, Some(Duration::ZERO));
    pipeline.until(|status| status.disk.wal_bytes < before.disk.wal_bytes);
    pipeline.stop();
    fixture.a.get().refuses = None;
    let since = before.sinks[0].quarantine_dropped_messages.unwrap().since;
    fixture.operator().replay("a", since.try_into().unwrap()).unwrap();
    fixture.operator().retry(&of_sink("a")).unwrap();
    let pipeline = start_small(&fixture, Some(Duration::ZERO));
    pipeline.settled(0);
    assert_eq!(BTreeSet::from_iter(fixture.a.numbers()), (0..400).collect());
    pipeline.until(|status| status.disk.wal_bytes == 0);
}

#[test]
fn an_entry_of_many_events_counts_as_many_when_purged_or_dropped() {
    let mut fixture = Fixture::new("[{ id: all, match: { source: in }, explode: { path: '' } }]");
    fixture.a.get().refuses = Some("n");
    fixture.a.get().never_sends_them = true;
    let array = format!("[{}]", numbered(0..1500).join(","));
    let pipeline = fixture.start();
    fixture.input.send([&array, &array]);
    assert_eq!(pipeline.settled(2).sinks[0].quarantined, 2);
    pipeline.stop();
    fixture.operator().purge(&with_id(&fixture.quarantined("a")[0].id)).unwrap();
    assert_eq!(fixture.operator().purge(&of_sink("a")).unwrap(), 1);

    fixture.settings = SMALL;
    let pipeline = fixture.start();
    fixture.input.send([format!("{array}{}", " ".repeat(64 << 10))]);
    let sink = pipeline.settled(1).sinks.remove(0);
    assert_eq!((sink.quarantine_purged, sink.quarantine_dropped), (3000, 1500));
}

/// Runs sink `a` until it has nothing waiting. Sink `b` is down, so the WAL keeps everything.
fn drain(fixture: &Fixture, disk: &SimDisk) -> Status {
    fixture.a.get().open_fails = None;
    let pipeline = fixture.start_on(disk.dir());
    pipeline.until(|status| status.sinks[0].waiting == 0);
    let status = pipeline.until(|_| true);
    pipeline.stop();
    status
}

fn capture_in_an_outage(fixture: &Fixture, disk: &SimDisk, payloads: Vec<String>) {
    for sink in [&fixture.a, &fixture.b] {
        sink.get().open_fails = Some(Failure::fatal("down"));
    }
    let (pipeline, count) = (fixture.start_on(disk.dir()), payloads.len() as u64);
    fixture.input.send(payloads);
    pipeline.until(|status| status.sources[0].captured == count);
    pipeline.stop();
}

#[test]
fn an_entry_that_a_full_filesystem_cannot_take_is_counted_and_its_sink_drains() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    capture_in_an_outage(&fixture, &disk, [vec![noise(1024).concat()], numbered(0..3)].concat());
    disk.set_capacity(disk.bytes());
    drain(&fixture, &disk);
    assert_eq!(fixture.a.numbers(), [0, 1, 2]);

    let sink = drain(&fixture, &disk.power_cut()).sinks.remove(0);
    assert_eq!((sink.quarantine_dropped, sink.quarantined), (1, 0));
    assert_eq!(sink.quarantine_dropped_messages.map(|it| (it.first, it.last)), Some((0, 0)));
}

#[test]
fn a_dropped_entry_is_counted_once_wherever_the_power_is_cut() {
    let (fixture, disk) = (small_fixture(ANY), SimDisk::new(1));
    capture_in_an_outage(&fixture, &disk, noise(100));
    drain(&fixture, &disk);
    capture_in_an_outage(&fixture, &disk, noise(50));
    let first = disk.operations();
    drain(&fixture, &disk);
    for operation in first..=disk.operations() {
        for _ in 0..4 {
            let status = drain(&fixture, &disk.before(operation).power_cut());
            assert_eq!(accounted(&status.sinks[0]), 150, "before operation {operation}");
        }
    }
}

#[test]
fn a_batch_that_is_dropped_costs_one_write_and_one_sync() {
    const BATCHES: u64 = 30;
    let (fixture, disk) = (small_fixture(ANY), SimDisk::new(0));
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let pipeline = fixture.start_on(disk.dir());
    let mut captured = 0;
    let mut operations_for = |batches: u64, payloads: Vec<String>| {
        let before = disk.operations();
        for _ in 0..batches {
            fixture.input.send(&payloads);
            captured += payloads.len() as u64;
            pipeline.until(|status| status.sources[0].captured == captured);
            pipeline.until(|status| status.sinks[0].waiting == 0);
        }
        disk.operations() - before
    };
    operations_for(1, noise(100));
    let [delivered, dropped] = [numbered(0..5), noise(5)].map(|it| operations_for(BATCHES, it));
    // The third is for the cursor's syncs, which go by the clock. A new file takes five.
    assert!(dropped <= delivered + 3 * BATCHES, "{dropped} against {delivered}");
}
