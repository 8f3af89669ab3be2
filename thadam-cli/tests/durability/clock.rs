//! A wall clock that starts at 1970 and jumps about.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use conformance::{Authority, Output, Process, Relay, Thadam, holds_for};

use crate::site::Site;
use crate::{numbers, numbers_in};

const DAY: i64 = 24 * 60 * 60;

/// Sets how far the pipeline's wall clock is from the true one.
fn offset_clock(site: &Site, seconds: i64) {
    let next = site.thadam.write("clock.next", format!("{seconds:+}\n"));
    fs::rename(next, site.thadam.path("clock")).unwrap();
}

/// Preloads the library itself: the `faketime` command would stand between us and the process.
fn start_on_a_false_clock(site: &Site) -> Process {
    let mut ask = Command::new("faketime");
    let library =
        Output::of(ask.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]), "").expect_code(0);
    let mut command = site.thadam.command(&["run", Thadam::CONFIG]);
    command.env("LD_PRELOAD", library.stdout.trim());
    command.env("FAKETIME_TIMESTAMP_FILE", site.thadam.path("clock"));
    Process::spawn(command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

#[test]
#[ignore = "needs faketime"]
fn jumps_of_the_clock_lose_and_reorder_nothing() {
    let (mut site, authority) = (Site::new("", ""), Authority::default());
    let tls = authority.server(&["127.0.0.1"]).server_config(None, &[]);
    site.uplink = Relay::start_tls(site.broker, tls).unwrap();
    site.thadam.write("ca.pem", authority.pem());
    site.configure("retain_for: 1h", "tls: { ca: ca.pem }");

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    offset_clock(&site, 60 - now);
    let _running = start_on_a_false_clock(&site);
    site.wait_for_source("running");
    site.publish(0..10, 0);
    site.wait_for_backlog(10);
    site.thadam.wait_status(|status| {
        status["sinks"][0]["last_error"].as_str().is_some_and(|it| it.contains("clock reads 1970"))
    });

    site.uplink.cut();
    offset_clock(&site, 0);
    holds_for(Duration::from_secs(3), "nothing undelivered expires", || {
        site.thadam.status()["sinks"][0]["waiting"] == 10
    });
    site.publish(10..20, 0);
    site.wait_for_backlog(20);

    // The sink's next try is on a timer, which a wall clock would now put off for a day.
    offset_clock(&site, -DAY);
    site.publish(20..30, 0);
    site.uplink.restore().unwrap();
    let envelopes = site.envelopes_through(29);
    assert_eq!(numbers_in(&envelopes), numbers(0..30));
    for (n, envelope) in envelopes.iter().enumerate() {
        assert_eq!(envelope["_quality_status"], if n < 10 { "uncertain" } else { "good" });
    }
    assert!(envelopes[20]["_ingest_time"].as_str() < envelopes[19]["_ingest_time"].as_str());
    assert_eq!(site.downlink.connections(), 1);
}
