//! The data directory through a pipeline's life: its lock, and configs that change.

use std::fs;
use std::time::Duration;

use conformance::{Thadam, holds_for, wait_until};

use crate::fixture::{Fixture, files_under};
use crate::numbers;
use crate::offline::{Offline, PRINTING, lines, printed};

#[test]
fn a_second_pipeline_is_refused_until_the_first_is_dead() {
    let offline = Offline::new();
    let mut first = offline.thadam.start();
    offline.thadam.wait_ready();
    let second = offline.thadam.exec(&["run", Thadam::CONFIG]).expect_code(1);
    assert!(second.stderr.contains("another"), "{}", second.stderr);
    offline.thadam.wait_ready();
    first.kill();
    assert_eq!(printed(&offline.run(&lines(0..1).concat())), [0]);
}

#[test]
fn an_added_sink_starts_at_the_oldest_frame() {
    let offline = Offline::new();
    offline.run(&lines(0..3).concat());
    let added = "kind: file, config: { path: added.jsonl }";
    offline.configure("in", &[("out", PRINTING), ("added", added)]);
    assert_eq!(printed(&offline.run(&lines(3..4).concat())), [3]);
    assert_eq!(crate::numbers_in(&offline.thadam.json_lines("added.jsonl")), numbers(0..4));
}

#[test]
fn a_removed_sink_is_logged_once_and_holds_nothing_back() {
    let offline = Offline::with_backlog(0..2);
    offline.configure("in", &[("other", PRINTING)]);
    assert!(offline.run("").stderr.contains("the sink was removed"));
    assert!(!offline.run("").stderr.contains("the sink was removed"));
    assert_eq!(offline.thadam.status()["disk"]["wal_owed_bytes"], 0);
}

#[test]
fn the_backlog_of_a_removed_source_goes_to_quarantine_under_its_id() {
    let offline = Offline::with_backlog(0..2);
    offline.configure("renamed", &[("out", PRINTING)]);
    assert_eq!(printed(&offline.run(&lines(2..3).concat())), [2]);
    let entries = offline.quarantine();
    assert_eq!(entries.len(), 2);
    assert!(entries.iter().all(|entry| entry["reason"].as_str().unwrap().contains("`in`")));
}

fn nothing_is_written_while_idle(period: Duration) {
    let fixture = Fixture::new("retain_for: 1h", "");
    let _running = fixture.start();
    fixture.publish(0..10, 0);
    fixture.arrivals_through(9);
    wait_until("the cursor is written", || {
        let report = fixture.verify().json();
        report["cursors"][0]["next_message"] == 10
    });
    let stamps = || {
        let files = files_under(&fixture.thadam.path("data"));
        let stamp = |file| (fs::metadata(&file).and_then(|it| it.modified()).unwrap(), file);
        files.into_iter().map(stamp).collect::<Vec<_>>()
    };
    let before = stamps();
    holds_for(period, "an idle pipeline writes nothing", || stamps() == before);
    fixture.uplink.cut();
    fixture.thadam.wait_status(|status| status["sinks"][0]["state"] == "retrying");
    holds_for(period / 2, "a sink that is down writes nothing", || stamps() == before);
}

#[test]
fn an_idle_pipeline_writes_nothing() {
    nothing_is_written_while_idle(Duration::from_secs(4));
}

#[test]
#[ignore = "takes a minute and a half"]
fn a_pipeline_that_is_idle_for_a_minute_writes_nothing() {
    nothing_is_written_while_idle(Duration::from_secs(60));
}
