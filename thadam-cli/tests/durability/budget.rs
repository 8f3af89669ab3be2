//! A WAL at its budget, a filesystem that is really full, and `retain_for`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use conformance::{Mounted, Thadam, holds_for};

use crate::fixture::{BULKY, Fixture, files_under, without_repeats};
use crate::{numbers, numbers_in};

const BUDGET: u64 = 4 << 20;

/// This many bulky messages fill the budget three times.
const OVERFILL: u64 = 2500;

fn assert_within_budget(fixture: &Fixture) {
    let files = files_under(&fixture.thadam.path("data"));
    let bytes: u64 = files.iter().flat_map(fs::metadata).map(|file| file.blocks() * 512).sum();
    assert!((BUDGET / 2..=BUDGET).contains(&bytes), "{bytes} bytes");
}

#[test]
fn block_keeps_the_connection_and_the_budget_through_a_long_outage_and_loses_nothing() {
    let fixture = Fixture::new("max_disk: 4MiB, on_full: block", "");
    fixture.uplink.cut();
    let running = fixture.start();
    fixture.publish(0..OVERFILL, BULKY);
    let status = fixture.wait_for_source("blocked");
    assert_eq!(status["ready"], false);
    assert!(status["sources"][0]["last_error"].as_str().unwrap().contains("`out`"), "{status}");

    let heap = running.heap_kibibytes();
    holds_for(Duration::from_secs(20), "the connection stays up, and memory flat", || {
        fixture.downlink.connections() == 1 && running.heap_kibibytes() < heap + 1024
    });
    assert_within_budget(&fixture);

    fixture.uplink.restore().unwrap();
    assert_eq!(fixture.arrivals_through(OVERFILL - 1), numbers(0..OVERFILL));
    assert_eq!(fixture.downlink.connections(), 1);
    assert_within_budget(&fixture);
}

#[test]
fn drop_oldest_keeps_the_budget_and_counts_every_drop() {
    let fixture = Fixture::new("max_disk: 4MiB, on_full: drop_oldest", "");
    fixture.uplink.cut();
    let running = fixture.start();
    fixture.publish(0..OVERFILL, BULKY);
    let status = fixture.thadam.wait_status(|status| status["sources"][0]["captured"] == OVERFILL);
    let dropped = status["sinks"][0]["dropped"].as_u64().unwrap();
    assert!(dropped > OVERFILL / 2);
    assert_within_budget(&fixture);
    running.wait_for_log("dropped undelivered messages");

    fixture.uplink.restore().unwrap();
    assert_eq!(fixture.arrivals_through(OVERFILL - 1), numbers(dropped..OVERFILL));
}

#[test]
fn retain_for_removes_data_only_once_it_is_delivered() {
    let fixture = Fixture::new("retain_for: 1s", "");
    fixture.uplink.cut();
    let _running = fixture.start();
    fixture.publish(0..10, 0);
    fixture.thadam.wait_status(|status| status["sinks"][0]["oldest_seconds"].as_f64() > Some(4.0));
    fixture.uplink.restore().unwrap();
    assert_eq!(fixture.arrivals_through(9), numbers(0..10));
    fixture.thadam.wait_status(|status| status["disk"]["wal_bytes"] == 0);
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_the_wal_fills_is_drained_bad_messages_and_all() {
    let fixture = Fixture::new("", "");
    let _mounted = Mounted::at(fixture.thadam.path("data"));
    fixture.uplink.cut();
    let mut running = fixture.start();
    fixture.publisher.publish_all("in", ["not json"; 5]).unwrap();
    fixture.publish(0..OVERFILL, BULKY);
    let status = fixture.wait_for_source("blocked");
    assert!(status["sources"][0]["last_error"].as_str().unwrap().contains("space"), "{status}");

    // What it acknowledged without saving would be missing after this.
    running.kill();
    fixture.uplink.restore().unwrap();
    let _running = fixture.thadam.start();
    assert_eq!(fixture.arrivals_through(OVERFILL - 1), numbers(0..OVERFILL));
    assert_eq!(fixture.thadam.wait_ready()["sinks"][0]["quarantined"], 5);
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_another_file_fills_is_drained_and_captures_again_once_cleared() {
    let fixture = Fixture::new("", "");
    let _mounted = Mounted::at(fixture.thadam.path("data"));
    fixture.uplink.cut();
    let mut running = fixture.start();
    fixture.publish(0..20, BULKY);
    fixture.wait_for_backlog(20);
    let filler = fixture.thadam.path("data/filler");
    io::copy(&mut io::repeat(1), &mut File::create(&filler).unwrap()).unwrap_err();
    fixture.publish(20..200, BULKY);
    fixture.wait_for_source("blocked");

    running.kill();
    fixture.uplink.restore().unwrap();
    let _running = fixture.thadam.start();
    let mut arrived = fixture.arrivals_through(19);
    fixture.wait_for_source("blocked");
    fs::remove_file(filler).unwrap();
    arrived.extend(fixture.arrivals_through(199));
    assert_eq!(without_repeats(arrived), numbers(0..200));
    fixture.thadam.wait_ready();
}

#[test]
#[ignore = "needs root"]
fn a_full_filesystem_is_drained_behind_a_bad_message_that_it_has_no_room_for() {
    let fixture = Fixture::new("", "");
    let _mounted = Mounted::at(fixture.thadam.path("data"));
    fixture.uplink.cut();
    let _running = fixture.start();
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(0).fill(&mut noise);
    fixture.publisher.publish("in", noise).unwrap();
    fixture.publish(0..OVERFILL, BULKY);
    fixture.wait_for_source("blocked");

    fixture.uplink.restore().unwrap();
    assert_eq!(fixture.arrivals_through(OVERFILL - 1), numbers(0..OVERFILL));
    let sink = &fixture.thadam.wait_ready()["sinks"][0];
    let ends = ["quarantined", "quarantine_dropped"].map(|end| sink[end].as_u64().unwrap());
    assert_eq!(ends.iter().sum::<u64>(), 1, "{sink}");
}

#[test]
#[ignore = "needs root"]
fn a_file_sink_on_the_same_filesystem_gets_the_space_of_delivered_data() {
    let fixture = Fixture::new("", "");
    let _mounted = Mounted::at(fixture.thadam.path("data"));
    let mut running = fixture.start();
    fixture.publish(0..900, BULKY);
    fixture.arrivals_through(899);
    fixture.wait_for_backlog(0);
    fixture.uplink.cut();
    fixture.publish(900..1200, BULKY);
    let held = fixture.wait_for_backlog(300)["disk"]["wal_bytes"].as_u64().unwrap();
    assert!(held + 300 * BULKY as u64 > Mounted::BYTES, "the output would fit beside {held} bytes");
    running.terminate();

    let config = fixture.thadam.read(Thadam::CONFIG);
    let (rest, _) = config.split_once("kind: mqtt_publish").unwrap();
    let to_a_file = "kind: file\n    config: { path: data/out.jsonl }\n";
    fixture.thadam.write(Thadam::CONFIG, format!("{rest}{to_a_file}"));
    let _running = fixture.start();
    fixture.wait_for_backlog(0);
    let written = numbers_in(&fixture.thadam.json_lines("data/out.jsonl"));
    assert_eq!(without_repeats(written), numbers(900..1200));
}

#[test]
#[ignore = "needs root"]
fn a_read_only_filesystem_is_drained_and_captures_again_once_it_is_writable() {
    let fixture = Fixture::new("", "");
    let mounted = Mounted::at(fixture.thadam.path("data"));
    fixture.leave_backlog(0..20);
    mounted.remount("ro");

    let _running = fixture.start();
    assert_eq!(fixture.arrivals_through(19), numbers(0..20));
    fixture.publish(20..30, 0);
    let status = fixture.wait_for_source("blocked");
    assert!(status["sources"][0]["last_error"].as_str().unwrap().contains("Read-only"), "{status}");

    mounted.remount("rw");
    assert_eq!(fixture.arrivals_through(29), numbers(20..30));
    fixture.thadam.wait_ready();
}
