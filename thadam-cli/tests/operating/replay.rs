use jiff::Timestamp;

use crate::site::{Site, assert_has};

#[test]
fn a_running_pipeline_sends_the_same_events_again_from_the_time_given() {
    let site = Site::new();
    let _running = site.start_ready();
    site.send(0..2);
    site.envelopes(2);
    let between = Timestamp::now();
    site.send(2..5);
    let first = site.envelopes(5);
    site.wait_sink("waiting", 0);

    let told = site.ask(&format!("replay --sink uplink --since {between}"), 0).stdout;
    assert_has(&told, "will send 3 messages again");
    assert_eq!(site.envelopes(8)[5..], first[2..]);
}

#[test]
fn a_replay_through_a_config_that_has_since_changed_says_so() {
    let site = Site::new();
    let _running = site.start_ready();
    site.send(0..1);
    site.wait_sink("delivered", 1);
    let replay = || site.ask("replay --sink uplink --since 1h", 0).stdout;
    assert!(!replay().contains("has changed"));
    site.wait_status(|status| status["uptime_seconds"].as_u64() > Some(2));
    site.edit("type: i32", "type: str");
    assert_has(&replay(), "uses the old one until a restart");
}

#[test]
fn a_stopped_pipeline_replays_at_its_next_start() {
    let site = Site::new();
    let mut running = site.start_ready();
    site.send(0..3);
    let first = site.envelopes(3);
    site.wait_sink("waiting", 0);
    running.terminate();

    assert_has(&site.ask("replay --sink uplink --since 0s", 0).stdout, "Nothing to replay");
    let told = site.ask("replay --sink uplink --since 900years --json", 0).json();
    assert_eq!((&told["messages"], &told["running"]), (&3.into(), &false.into()));
    assert_eq!(site.status()["sinks"][0]["waiting"], 3);
    let _running = site.start();
    assert_eq!(site.envelopes(6)[3..], first);
}

#[test]
fn a_wrong_sink_or_time_is_named_and_changes_nothing() {
    let site = Site::new();
    let mut running = site.start_ready();
    site.send(0..1);
    site.wait_sink("delivered", 1);
    running.terminate();
    for (options, advice) in [
        ("--sink uplnk --since 10m", "its sinks are: uplink"),
        ("--sink uplink --since 10", "such as 90s, 10m or 2h"),
        ("--sink uplink --since 10M", "such as 90s, 10m or 2h"),
        ("--sink uplink --since -10m", "such as 90s, 10m or 2h"),
        ("--sink uplink --since 2026-10-10T06:00:00", "with its offset"),
        ("--sink uplink --since 2999-01-01T00:00:00Z", "in the future"),
    ] {
        assert_has(&site.ask(&format!("replay {options}"), 2).stderr, advice);
    }
    assert_eq!(site.status()["sinks"][0]["waiting"], 0);
}
