//! A WAL at its budget, a filesystem that is really full, and `retain_for`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use conformance::{Output, Process, holds_for};

use crate::numbers;
use crate::site::{BULKY, Site, files_under, without_repeats};

const BUDGET: u64 = 4 << 20;

/// This many bulky messages fill the budget three times.
const OVERFILL: u64 = 2500;

fn assert_within_budget(site: &Site) {
    let files = files_under(&site.thadam.path("data"));
    let bytes: u64 = files.iter().flat_map(fs::metadata).map(|file| file.blocks() * 512).sum();
    assert!((BUDGET / 2..=BUDGET).contains(&bytes), "{bytes} bytes");
}

fn heap_kibibytes(process: &Process) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn block_keeps_the_connection_and_the_budget_through_a_long_outage_and_loses_nothing() {
    let site = Site::new("max_disk: 4MiB, on_full: block", "");
    site.uplink.cut();
    let running = site.start();
    site.publish(0..OVERFILL, BULKY);
    let status = site.wait_for_source("blocked");
    assert_eq!(status["ready"], false);
    assert!(status["sources"][0]["last_error"].as_str().unwrap().contains("`out`"), "{status}");

    let heap = heap_kibibytes(&running);
    holds_for(Duration::from_secs(20), "the connection stays up, and memory flat", || {
        site.downlink.connections() == 1 && heap_kibibytes(&running) < heap + 1024
    });
    assert_within_budget(&site);

    site.uplink.restore().unwrap();
    assert_eq!(site.arrivals_through(OVERFILL - 1), numbers(0..OVERFILL));
    assert_eq!(site.downlink.connections(), 1);
    assert_within_budget(&site);
}

#[test]
fn drop_oldest_keeps_the_budget_and_counts_every_drop() {
    let site = Site::new("max_disk: 4MiB, on_full: drop_oldest", "");
    site.uplink.cut();
    let running = site.start();
    site.publish(0..OVERFILL, BULKY);
    let status = site.thadam.wait_status(|status| status["sources"][0]["captured"] == OVERFILL);
    let dropped = status["sinks"][0]["dropped"].as_u64().unwrap();
    assert!(dropped > OVERFILL / 2);
    assert_within_budget(&site);
    running.wait_for_log("dropped undelivered messages");

    site.uplink.restore().unwrap();
    assert_eq!(site.arrivals_through(OVERFILL - 1), numbers(dropped..OVERFILL));
}

#[test]
fn retain_for_removes_data_only_once_it_is_delivered() {
    let site = Site::new("retain_for: 1s", "");
    site.uplink.cut();
    let _running = site.start();
    site.publish(0..10, 0);
    site.thadam.wait_status(|status| status["sinks"][0]["oldest_seconds"].as_f64() > Some(4.0));
    site.uplink.restore().unwrap();
    assert_eq!(site.arrivals_through(9), numbers(0..10));
    site.thadam.wait_status(|status| status["disk"]["wal_bytes"] == 0);
}

/// A filesystem of 8 MiB, unmounted on drop.
struct Mounted(PathBuf);

impl Mounted {
    fn at(path: PathBuf) -> Mounted {
        fs::create_dir(&path).unwrap();
        let mut mount = Command::new("mount");
        Output::of(mount.args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&path), "")
            .expect_code(0);
        Mounted(path)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        Command::new("umount").arg(&self.0).status().ok();
    }
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_the_wal_fills_is_drained_bad_messages_and_all() {
    let site = Site::new("", "");
    let _mounted = Mounted::at(site.thadam.path("data"));
    site.uplink.cut();
    let mut running = site.start();
    site.publisher.publish_all("in", ["not json"; 5]).unwrap();
    site.publish(0..OVERFILL, BULKY);
    let status = site.wait_for_source("blocked");
    assert!(status["sources"][0]["last_error"].as_str().unwrap().contains("space"), "{status}");

    // What it acknowledged without saving would be missing after this.
    running.kill();
    site.uplink.restore().unwrap();
    let _running = site.thadam.start();
    assert_eq!(site.arrivals_through(OVERFILL - 1), numbers(0..OVERFILL));
    assert_eq!(site.thadam.wait_ready()["sinks"][0]["quarantined"], 5);
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_another_file_fills_is_drained_and_captures_again_once_cleared() {
    let site = Site::new("", "");
    let _mounted = Mounted::at(site.thadam.path("data"));
    site.uplink.cut();
    let mut running = site.start();
    site.publish(0..20, BULKY);
    site.wait_for_backlog(20);
    let filler = site.thadam.path("data/filler");
    io::copy(&mut io::repeat(1), &mut File::create(&filler).unwrap()).unwrap_err();
    site.publish(20..200, BULKY);
    site.wait_for_source("blocked");

    running.kill();
    site.uplink.restore().unwrap();
    let _running = site.thadam.start();
    let mut arrived = site.arrivals_through(19);
    site.wait_for_source("blocked");
    fs::remove_file(filler).unwrap();
    arrived.extend(site.arrivals_through(199));
    assert_eq!(without_repeats(arrived), numbers(0..200));
    site.thadam.wait_ready();
}
