use conformance::assert_has;
use jiff::Timestamp;

use crate::fixture::Fixture;

#[test]
fn a_running_pipeline_sends_the_same_events_again_from_the_time_given() {
    let fixture = Fixture::new();
    let _running = fixture.start_ready();
    fixture.send(0..2);
    fixture.envelopes(2);
    let between = Timestamp::now();
    fixture.send(2..5);
    let first = fixture.envelopes(5);
    fixture.wait_sink("waiting", 0);

    let told = fixture.ask(&format!("replay --sink uplink --since {between}"), 0).stdout;
    assert_has(&told, "will send 3 messages again");
    assert_eq!(fixture.envelopes(8)[5..], first[2..]);
}

#[test]
fn a_replay_through_a_config_that_has_since_changed_says_so() {
    let fixture = Fixture::new();
    let _running = fixture.start_ready();
    fixture.send(0..1);
    fixture.wait_sink("delivered", 1);
    let replay = || fixture.ask("replay --sink uplink --since 1h", 0).stdout;
    assert!(!replay().contains("has changed"));
    fixture.wait_status(|status| status["uptime_seconds"].as_u64() > Some(2));
    fixture.edit("type: i32", "type: str");
    assert_has(&replay(), "uses the old one until a reload");
}

#[test]
fn a_stopped_pipeline_replays_at_its_next_start() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    fixture.send(0..3);
    let first = fixture.envelopes(3);
    fixture.wait_sink("waiting", 0);
    running.terminate();

    assert_has(&fixture.ask("replay --sink uplink --since 0s", 0).stdout, "Nothing to replay");
    let told = fixture.ask("replay --sink uplink --since 900years --json", 0).json();
    assert_eq!((&told["messages"], &told["running"]), (&3.into(), &false.into()));
    assert_eq!(fixture.status()["sinks"][0]["waiting"], 3);
    let _running = fixture.start();
    assert_eq!(fixture.envelopes(6)[3..], first);
}

#[test]
fn a_wrong_sink_or_time_is_named_and_changes_nothing() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    fixture.send(0..1);
    fixture.wait_sink("delivered", 1);
    running.terminate();
    for (options, advice) in [
        ("--sink uplnk --since 10m", "its sinks are: uplink"),
        ("--sink uplink --since 10", "such as 90s, 10m or 2h"),
        ("--sink uplink --since 10M", "such as 90s, 10m or 2h"),
        ("--sink uplink --since -10m", "such as 90s, 10m or 2h"),
        ("--sink uplink --since 2026-10-10T06:00:00", "with its offset"),
        ("--sink uplink --since 2999-01-01T00:00:00Z", "in the future"),
    ] {
        assert_has(&fixture.ask(&format!("replay {options}"), 2).stderr, advice);
    }
    assert_eq!(fixture.status()["sinks"][0]["waiting"], 0);
}

#[test]
fn a_stopped_pipeline_whose_match_was_mended_does_not_say_that_there_is_nothing_to_replay() {
    let fixture = Fixture::new();
    fixture.edit("robots/+/imu", "robots/+/ium");
    let mut running = fixture.start_ready();
    fixture.send(0..3);
    fixture.wait_status(|status| status["unmatched"]["count"] == 3);
    running.terminate();

    fixture.edit("robots/+/ium", "robots/+/imu");
    let told = fixture.ask("replay --sink uplink --since 1h", 0).stdout;
    assert!(!told.contains("Nothing"), "{told}");
    assert_has(&told, "will send all that it takes");
    assert_has(&told, "Under the datasets of the last run, that is 0 messages");
    let _running = fixture.start();
    assert_eq!(Vec::from_iter(fixture.envelopes(3).iter().map(|it| it["n"].clone())), [0, 1, 2]);
}
