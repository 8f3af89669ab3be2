//! Commands that are given the config of another pipeline, with the same data directory.

use conformance::{Output, Process, assert_has};

use crate::fixture::{CONFIG, Fixture};

const OTHER: &str = "other.yaml";

const CHANGES: [&str; 4] = [
    "skip --sink uplink --yes",
    "replay --sink uplink --since 1h",
    "quarantine retry",
    "quarantine purge --yes",
];

fn ask_as_other(fixture: &Fixture, words: &str) -> Output {
    fixture.exec(&Vec::from_iter(words.split(' ').chain([OTHER])))
}

/// Leaves one entry in quarantine, and two messages waiting.
fn with_backlog(fixture: &Fixture) -> Process {
    fixture.write(OTHER, fixture.read(CONFIG).replace("line-3", "central"));
    let running = fixture.start_ready();
    fixture.send_bad("seven");
    fixture.wait_sink("quarantined", 1);
    fixture.wait_sink("waiting", 0);
    fixture.uplink.cut();
    fixture.send(0..2);
    fixture.wait_sink("waiting", 2);
    running
}

fn expect_refusals(fixture: &Fixture) {
    for change in CHANGES {
        assert_has(&ask_as_other(fixture, change).expect_code(2).stderr, "`line-3`");
    }
    for look in ["status", "status --json", "quarantine list"] {
        assert_has(&ask_as_other(fixture, look).stderr, "`line-3`, and this one is `central`");
    }
    let sink = &fixture.status()["sinks"][0];
    assert_eq!([&sink["waiting"], &sink["quarantined"], &sink["retrying"]], [2, 1, 0]);
    assert_eq!(fixture.ask("status", 1).stderr, "");
}

#[test]
fn another_pipelines_config_changes_nothing_and_is_warned_of() {
    let fixture = Fixture::new();
    let mut running = with_backlog(&fixture);
    expect_refusals(&fixture);
    assert_has(&ask_as_other(&fixture, "reload").expect_code(2).stderr, "another config");
    running.terminate();
    expect_refusals(&fixture);
}

#[test]
fn a_backlog_can_be_skipped_to_rename_a_pipeline() {
    let fixture = Fixture::new();
    with_backlog(&fixture).terminate();
    fixture.ask("skip --sink uplink --yes", 0);
    fixture.edit("line-3", "central");
    let _running = fixture.start();
    fixture.wait_status(|status| status["uptime_seconds"].is_u64() && status["name"] == "central");
}

#[test]
fn a_config_that_gives_the_old_name_may_change_the_running_pipeline() {
    let fixture = Fixture::new();
    let _running = with_backlog(&fixture);
    fixture.edit("name: line-3", "name: central, renamed_from: line-3");
    assert_eq!(fixture.ask("skip --sink uplink --yes --json", 0).json()["skipped"], 2);
}

#[test]
fn commands_work_in_a_shell_that_resolves_the_name_otherwise_or_not_at_all() {
    let fixture = Fixture::new();
    fixture.edit("name: line-3", "name: '${env:BOX}'");
    let mut running = Process::spawn(fixture.command(&["run", CONFIG]).env("BOX", "one"));
    assert_eq!(fixture.wait_ready()["name"], "one");
    let purge = || {
        assert_eq!(fixture.ask("quarantine purge --yes", 0).stderr, "");
        let mut command = fixture.command(&["quarantine", "purge", "--yes", CONFIG]);
        Output::of(command.env("BOX", "two"), "").expect_code(0);
    };
    purge();
    running.terminate();
    purge();
    assert_eq!(fixture.status()["name"], "${env:BOX}");
}
