//! A wall clock that starts at 1970 and jumps about.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use conformance::{Authority, Output, Process, Relay, Thadam, holds_for};

use crate::fixture::Fixture;
use crate::{numbers, numbers_in};

const HOUR: i64 = 60 * 60;
const DAY: i64 = 24 * HOUR;

/// Sets how far the pipeline's wall clock is from the true one.
fn offset_clock(fixture: &Fixture, seconds: i64) {
    let next = fixture.thadam.write("clock.next", format!("{seconds:+}\n"));
    fs::rename(next, fixture.thadam.path("clock")).unwrap();
}

/// Preloads the library itself: the `faketime` command would stand between us and the process.
fn start_on_a_false_clock(fixture: &Fixture) -> Process {
    let mut ask = Command::new("faketime");
    let library =
        Output::of(ask.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]), "").expect_code(0);
    let mut command = fixture.thadam.command(&["run", Thadam::CONFIG]);
    command.env("LD_PRELOAD", library.stdout.trim());
    command.env("FAKETIME_TIMESTAMP_FILE", fixture.thadam.path("clock"));
    Process::spawn(command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

#[test]
#[ignore = "needs faketime"]
fn jumps_of_the_clock_lose_and_reorder_nothing() {
    let (mut fixture, authority) = (Fixture::new("", ""), Authority::default());
    let tls = authority.server(&["127.0.0.1"]).server_config(None, &[]);
    fixture.uplink = Relay::start_tls(fixture.broker, tls).unwrap();
    fixture.thadam.write("ca.pem", authority.pem());
    fixture.configure("retain_for: 1h", "tls: { ca: ca.pem }");

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    offset_clock(&fixture, 60 - now);
    let _running = start_on_a_false_clock(&fixture);
    fixture.wait_for_source("running");
    fixture.publish(0..10, 0);
    fixture.wait_for_backlog(10);
    fixture.thadam.wait_status(|status| {
        status["sinks"][0]["last_error"].as_str().is_some_and(|it| it.contains("clock reads 1970"))
    });

    fixture.uplink.cut();
    offset_clock(&fixture, 0);
    holds_for(Duration::from_secs(3), "nothing undelivered expires", || {
        fixture.thadam.status()["sinks"][0]["waiting"] == 10
    });
    fixture.publish(10..20, 0);
    fixture.wait_for_backlog(20);

    // The sink's next try is on a timer, which a wall clock would now put off for a day.
    offset_clock(&fixture, -DAY);
    fixture.publish(20..30, 0);
    fixture.uplink.restore().unwrap();
    let envelopes = fixture.envelopes_through(29);
    assert_eq!(numbers_in(&envelopes), numbers(0..30));
    for (n, envelope) in envelopes.iter().enumerate() {
        assert_eq!(envelope["_quality_status"], if n < 10 { "uncertain" } else { "good" });
    }
    assert!(envelopes[20]["_ingest_time"].as_str() < envelopes[19]["_ingest_time"].as_str());
    assert_eq!(fixture.downlink.connections(), 1);
}

#[test]
#[ignore = "needs faketime"]
fn a_message_from_next_year_neither_widens_a_replay_nor_stops_retain_for() {
    let fixture = Fixture::new("retain_for: 1h", "");
    offset_clock(&fixture, 365 * DAY);
    let _running = start_on_a_false_clock(&fixture);
    fixture.wait_for_source("running");
    for (offset, messages) in [(365 * DAY, 0..1), (-HOUR / 2, 1..10), (0, 10..12)] {
        offset_clock(&fixture, offset);
        fixture.publish(messages.clone(), 0);
        fixture.arrivals_through(messages.end - 1);
    }
    fixture.wait_for_backlog(0);
    assert_eq!(fixture.replay("10m"), 2);
    assert_eq!(fixture.arrivals_through(11), [10, 11]);

    offset_clock(&fixture, 2 * HOUR);
    fixture.thadam.wait_status(|status| status["disk"]["wal_bytes"] == 0);
}
