use std::collections::HashSet;
use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::status::State;
use thadam_core::runtime::{Error, Running};
use thadam_wal::sim::SimDisk;

use crate::memory::*;

#[test]
fn a_failed_batch_is_retried_whole_under_its_id_while_more_arrives() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().write_fails = [Failure::transient("cut"), Failure::transient("cut")].into();
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..3));
    pipeline.until(|status| status.sinks[0].plugin.failures > 0);
    fixture.input.send(numbered(3..5));

    let status = pipeline.settled(5);
    assert_eq!(fixture.a.numbers(), [0, 1, 2, 0, 1, 2, 0, 1, 2, 3, 4]);
    let batches = fixture.a.get().batches.clone();
    assert!(batches[..3] == [batches[0]; 3] && batches[3] != batches[0]);
    assert_eq!(status.sinks[0].delivered, 5);
    assert_eq!(status.sinks[0].plugin.last_error.as_deref(), Some("cut"));
    assert!(pipeline.until(|status| status.ready).ready);
}

#[test]
fn a_failed_sink_holds_up_nothing_and_gets_the_same_ids_later() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().open_fails = Some(Failure::fatal("wrong password"));
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..100));
    let status = pipeline.until(|status| {
        status.sinks[1].delivered == 100 && status.sinks[0].plugin.state == State::Failed
    });
    assert!(!status.ready);
    pipeline.stop();

    let stopped = fixture.operator().status().unwrap();
    assert_eq!(
        (stopped.uptime_seconds, stopped.sinks[0].waiting, stopped.sinks[1].waiting),
        (None, 100, 0)
    );

    fixture.a.get().open_fails = None;
    fixture.start().settled(0);
    assert_eq!(fixture.a.get().envelopes, fixture.b.get().envelopes);
}

#[test]
fn it_ends_with_its_sources_and_fails_if_a_sink_has() {
    let fixture = Fixture::new(ANY);
    fixture.input.send(numbered(0..10));
    fixture.input.end();
    fixture.a.get().open_fails = Some(Failure::fatal("wrong password"));
    let error = fixture.start().ended().unwrap_err().to_string();
    assert!(error.contains("`a`") && error.contains("wrong password"), "{error}");
    assert_eq!(fixture.b.numbers().len(), 10);

    fixture.a.get().open_fails = None;
    fixture.start().ended().unwrap();
    assert_eq!(fixture.a.numbers(), fixture.b.numbers());
}

#[test]
fn an_at_most_once_sink_gets_what_waited_but_never_a_batch_twice() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().at_most_once = true;
    fixture.a.get().open_fails = Some(Failure::interrupted("down"));
    fixture.a.get().write_fails = [Failure::transient("cut")].into();
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..3));
    pipeline.until(|status| status.sinks[0].waiting == 3);
    fixture.a.get().open_fails = None;
    pipeline.until(|status| status.sinks[0].possibly_lost == 3);
    fixture.input.send(numbered(3..5));
    pipeline.until(|status| status.sinks[0].delivered == 2);
    pipeline.stop();

    fixture.input.end();
    fixture.start().ended().unwrap();
    assert_eq!(fixture.a.numbers(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_refused_batch_is_joined_by_what_waits_behind_it() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().needs_events = 2;
    let pipeline = fixture.start();
    fixture.input.send(numbered([0]));
    pipeline.until(|status| status.sinks[0].plugin.failures > 0);
    fixture.input.send(numbered([1]));
    pipeline.settled(2);
    assert_eq!(fixture.a.numbers(), [0, 1]);
}

#[test]
fn a_long_run_on_one_denied_topic_holds_up_no_message_behind_it() {
    const DENIED: u64 = 6000;
    let fixture = Fixture::new(ANY);
    fixture.a.get().open_fails = Some(Failure::fatal("down"));
    let pipeline = fixture.start();
    for _ in 0..DENIED / 100 {
        fixture.input.send_on("denied", [r#"{"denied":true}"#; 100]);
    }
    fixture.input.send_on("allowed", numbered(0..50));
    pipeline.until(|status| status.sources[0].captured == DENIED + 50);
    pipeline.stop();

    fixture.a.get().open_fails = None;
    fixture.a.get().refuses = Some("denied");
    let sink = fixture.start().settled(0).sinks.remove(0);
    assert_eq!((sink.quarantined, sink.quarantine_dropped), (DENIED, 0));
    // The one that shows the destination to be well goes early, and again in its turn.
    let numbers = fixture.a.numbers();
    assert!(numbers.ends_with(&Vec::from_iter(0..50)) && numbers.len() < 55, "{numbers:?}");
}

#[test]
fn a_backlog_waits_while_its_destination_refuses_everything() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().refuses = Some("n");
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..3));
    pipeline.until(|status| status.sources[0].captured == 3);
    let status = pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
    assert!(
        !status.ready
            && status.sinks[0].plugin.last_error.as_ref().unwrap().contains("not authorised")
    );
    assert_eq!((status.sinks[0].waiting, status.sinks[0].quarantined), (3, 0));

    fixture.a.get().refuses = Some("4");
    fixture.input.send(numbered([3]));
    pipeline.settled(4);
    fixture.input.send(numbered([4]));
    pipeline.settled(5);
    assert_eq!(pipeline.until(|status| status.ready).sinks[0].quarantined, 1);
    assert_eq!(fixture.a.numbers(), [0, 1, 2, 3]);
}

#[test]
fn a_replay_reaches_one_sink_with_the_same_ids_running_or_stopped() {
    let fixture = Fixture::new(ANY);
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..2));
    pipeline.settled(2);
    let since = SystemTime::now();
    fixture.input.send(numbered(2..4));
    pipeline.settled(4);

    assert_eq!(fixture.operator().replay("a", since).unwrap(), 2);
    pipeline.settled(4);
    pipeline.stop();
    assert_eq!(fixture.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap(), 4);
    assert!(matches!(fixture.operator().replay("c", since), Err(Error::Usage(_))));
    fixture.start().settled(0);

    assert_eq!(fixture.a.numbers(), [0, 1, 2, 3, 2, 3, 0, 1, 2, 3]);
    assert_eq!(fixture.a.get().envelopes[6..], fixture.b.get().envelopes);
}

#[test]
fn what_no_sink_takes_is_counted_and_kept_for_a_replay() {
    let mut fixture = Fixture::new("[{ id: all, match: { source: in, topic: other } }]");
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..3));
    pipeline.settled(3);
    let status = pipeline.until(|status| status.unmatched.count == 3);
    assert_eq!(status.unmatched.last_topic.as_deref(), Some("a/b"));
    pipeline.stop();

    fixture.datasets = ANY;
    fixture.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    fixture.start().settled(0);
    assert_eq!((fixture.a.numbers(), fixture.b.numbers()), (vec![0, 1, 2], vec![]));
}

#[test]
fn clones_of_one_data_directory_never_share_an_event_id() {
    let (original, clone) = (Fixture::new(ANY), Fixture::new(ANY));
    original.start().stop();
    let mut copy = std::process::Command::new("cp");
    assert!(
        copy.arg("-a")
            .arg(original.storage().data_dir)
            .arg(clone.folder.path())
            .status()
            .unwrap()
            .success()
    );

    let mut ids = HashSet::new();
    for fixture in [original, clone] {
        fixture.input.send(numbered(0..50));
        fixture.start().settled(50);
        ids.extend(
            fixture.a.get().envelopes.iter().map(|envelope| envelope["_event_id"].to_string()),
        );
    }
    assert_eq!(ids.len(), 100);
}

#[test]
fn a_second_pipeline_is_kept_out_of_the_data_directory() {
    let fixture = Fixture::new(ANY);
    let first = fixture.start();
    assert!(Running::start(fixture.pipeline()).is_err());
    first.stop();
    assert!(Running::start(fixture.pipeline()).is_ok());
}

#[test]
fn an_at_most_once_sink_whose_cursor_is_lost_sends_nothing_again() {
    let delete: fn(&Fixture) = |fixture| {
        std::fs::remove_dir_all(fixture.storage().data_dir.join("cursors")).unwrap();
    };
    let spoil_and_replay: fn(&Fixture) = |fixture| {
        std::fs::write(fixture.storage().data_dir.join("cursors/a.cursor"), "").unwrap();
        fixture.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    };
    for lose in [delete, spoil_and_replay] {
        let fixture = Fixture::new(ANY);
        fixture.a.get().at_most_once = true;
        for number in 0..2 {
            let pipeline = fixture.start();
            fixture.input.send(numbered([number]));
            pipeline.settled(1);
            pipeline.stop();
            lose(&fixture);
        }
        assert_eq!(fixture.a.numbers(), [0, 1]);
    }
}

#[test]
fn an_at_most_once_batch_still_waits_if_its_cursor_cannot_be_synced() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    fixture.a.get().at_most_once = true;
    fixture.a.get().open_fails = Some(Failure::interrupted("down"));
    let pipeline = fixture.start_on(disk.dir());
    fixture.input.send(numbered(0..3));
    pipeline.until(|status| status.sinks[0].waiting == 3);
    disk.fail_one_in(1);
    fixture.a.get().open_fails = None;
    let status = pipeline.until(|status| {
        status.sinks[0].plugin.last_error.as_ref().is_some_and(|error| error.contains("cursor"))
    });
    assert_eq!(status.sinks[0].waiting, 3);
    fixture.a.get().open_fails = Some(Failure::interrupted("down"));
    disk.fail_one_in(0);
    pipeline.stop();

    fixture.a.get().open_fails = None;
    fixture.input.end();
    fixture.start_on(disk.dir()).ended().unwrap();
    assert_eq!(fixture.a.numbers(), [0, 1, 2]);
}
