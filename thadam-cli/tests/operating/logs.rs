use std::time::Duration;

use conformance::{Process, assert_has, holds_for, json};
use serde_json::Value;

use crate::fixture::{CONFIG, Fixture, HOSTILE, assert_harmless, files};

fn start_with_json(fixture: &Fixture) -> Process {
    Process::spawn(&mut fixture.command(&["run", CONFIG, "--log-format", "json"]))
}

fn failures(status: &Value) -> u64 {
    status["sinks"][0]["failures"].as_u64().unwrap_or(0)
}

#[test]
fn a_repeated_error_is_shown_once_and_summed_up_before_the_recovery() {
    let fixture = Fixture::new();
    fixture.uplink.cut();
    let mut running = start_with_json(&fixture);
    fixture.wait_status(|status| failures(status) >= 4);
    fixture.uplink.restore().unwrap();
    let failed = failures(&fixture.wait_ready());
    running.terminate();

    let lines = running.log().lines().map(json).collect::<Vec<_>>();
    let of_sink: Vec<&Value> = lines.iter().filter(|line| line["sink"] == "uplink").collect();
    let [first, summary, recovery] = of_sink[..] else { panic!("{of_sink:#?}") };
    assert_eq!(first["level"], "warn");
    assert!(first["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(summary["message"], first["message"]);
    assert_eq!(summary["held_back"], failed - 1);
    assert_has(recovery["message"].as_str().unwrap(), "recovered after");
}

#[test]
fn another_error_or_another_plugins_is_not_held_back() {
    let fixture = Fixture::new();
    let uplink = fixture.uplink.url();
    let fixture = fixture.with(&format!(
        "  - {{ id: twin, kind: mqtt_publish, config: {{ url: '{uplink}', client_id: twin, topic: t }} }}"
    ));
    fixture.uplink.cut();
    let running = fixture.start();
    fixture.wait_status(|status| failures(status) >= 3);
    running.wait_for_log("WARN sink twin: ");

    // From now on a connection is accepted, and then closed.
    let refused = fixture.status()["sinks"][0]["last_error"].clone();
    let nobody = conformance::Port::reserve().unwrap();
    fixture.uplink.retarget(nobody.address());
    fixture.uplink.restore().unwrap();
    let status = fixture.wait_status(|status| status["sinks"][0]["last_error"] != refused);
    let error = status["sinks"][0]["last_error"].as_str().unwrap();
    running.wait_for_log(&format!("WARN sink uplink: {error}\n"));
}

#[test]
fn what_is_still_held_back_is_summed_up_at_the_stop() {
    let fixture = Fixture::new();
    fixture.uplink.cut();
    let mut running = fixture.start();
    fixture.wait_status(|status| failures(status) >= 3);
    running.terminate();
    assert_has(running.log().split("stopped").next().unwrap(), " (repeated ");
}

#[test]
#[ignore = "takes a minute"]
fn a_lasting_error_is_summed_up_each_minute() {
    let fixture = Fixture::new();
    fixture.uplink.cut();
    let running = fixture.start();
    holds_for(Duration::from_secs(50), "nothing is summed up", || {
        !running.log().contains("repeated")
    });
    running.wait_for_log(" times)");
    assert_eq!(running.log().matches("sink uplink").count(), 2);
}

#[test]
fn lines_that_differ_only_in_numbers_are_limited_too() {
    let fixture = Fixture::new();
    let mut running = start_with_json(&fixture);
    fixture.wait_ready();
    for sent in 1..=8 {
        fixture.send(0..1);
        fixture.wait_status(|status| {
            status["sources"][0]["captured"] == sent && status["sinks"][0]["waiting"] == 0
        });
        fixture.ask("replay --sink uplink --since 1h", 0);
    }
    running.terminate();
    let log = running.log();
    let replays: Vec<Value> =
        log.lines().filter(|line| line.contains("replay")).map(json).collect();
    assert_eq!(replays.len(), 6, "{log}");
    assert_eq!(replays[5]["held_back"], 3);
}

#[test]
fn a_flood_of_rejections_is_a_handful_of_lines() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write("in.jsonl", "not json\n".repeat(2000));
    let log = thadam.exec(&["run", CONFIG]).expect_code(0).stderr;
    assert!(log.lines().count() < 12, "{log}");
    assert_has(&log, "quarantined=2000");
}

#[test]
fn the_level_filters_and_a_configs_warnings_are_logged() {
    let thadam = files("in.jsonl", "out.jsonl");
    thadam.write("in.jsonl", "");
    let admin = "admin: { listen: '127.0.0.1:0', token_file: missing }";
    thadam.write(CONFIG, thadam.read(CONFIG) + admin);
    let log = thadam.exec(&["run", CONFIG, "--log-level", "warn"]).expect_code(0).stderr;
    assert_eq!(log.lines().count(), 1, "{log}");
    assert_has(&log, "WARN thadam.yaml:6:");
}

#[test]
fn control_characters_are_escaped_in_both_formats() {
    for start in [Fixture::start_ready, start_with_json] {
        let fixture = Fixture::new();
        let mut running = start(&fixture);
        fixture.wait_ready();
        fixture.robots.publish(&format!("robots/{HOSTILE}"), "{}").unwrap();
        fixture.send_bad(HOSTILE);
        running.wait_for_log("sent to quarantine");
        running.wait_for_log("no sink takes");
        running.terminate();
        assert_harmless(&running.log());
        assert_has(&running.log(), "9b");
    }
}
