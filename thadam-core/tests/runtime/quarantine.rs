use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::Error;
use thadam_core::runtime::status::State;

use crate::memory::*;

#[test]
fn a_retry_sends_just_that_event_to_just_that_sink_through_the_mended_config() {
    let mut fixture = Fixture::new(
        "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u8 }] }]",
    );
    let message = r#"[{"n":1},{"n":300},{"n":400},{"n":70000}]"#;
    let pipeline = fixture.start();
    fixture.input.send([message]);
    pipeline.settled(1);
    pipeline.stop();
    let before = fixture.quarantined("a");
    assert_eq!(before.iter().map(|entry| &entry.payload).collect::<Vec<_>>(), [message; 3]);

    fixture.datasets = "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u16 }] }]";
    assert_eq!(fixture.operator().retry(&with_id(&before[1].id[..8])).unwrap(), 1);
    let pipeline = fixture.start();
    pipeline.settled(0);
    assert_eq!(fixture.a.numbers(), [1, 400]);

    assert_eq!(fixture.operator().retry(&of_sink("a")).unwrap(), 2);
    pipeline.settled(0);
    assert_eq!((fixture.a.numbers(), fixture.b.numbers()), (vec![1, 400, 300], vec![1]));
    let after = fixture.quarantined("a");
    assert_eq!((after.len(), &after[0].id, fixture.quarantined("b").len()), (1, &before[2].id, 3));
    assert!(after[0].reason.contains("65535"), "{after:?}");
}

#[test]
fn an_entry_stays_until_its_retry_is_delivered() {
    let mut fixture = Fixture::new(INTEGERS);
    let pipeline = fixture.start();
    fixture.input.send([r#"{"n":-1}"#]);
    pipeline.settled(1);
    pipeline.stop();

    // Neither a dataset that no longer matches, nor a link that fails, counts as a delivery.
    fixture.datasets = "[{ id: all, match: { source: in, topic: other } }]";
    fixture.operator().retry(&of_sink("a")).unwrap();
    let pipeline = fixture.start();
    assert_eq!(pipeline.settled(0).sinks[0].quarantined, 1);
    pipeline.stop();

    fixture.datasets = ANY;
    fixture.a.get().write_fails = [Failure::fatal("cut")].into();
    fixture.operator().retry(&of_sink("a")).unwrap();
    let pipeline = fixture.start();
    assert_eq!(
        pipeline.until(|status| status.sinks[0].plugin.state == State::Failed).sinks[0].retrying,
        1
    );
    pipeline.stop();
    assert_eq!(fixture.start().settled(0).sinks[0].quarantined, 0);
}

#[test]
fn a_replay_leaves_one_entry_for_each_event_and_clears_what_it_delivers() {
    let mut fixture = Fixture::new(INTEGERS);
    let pipeline = fixture.start();
    fixture.input.send([r#"{"n":-1}"#, "not json", r#"{"n":1}"#]);
    pipeline.settled(3);
    let before = fixture.quarantined("a");
    fixture.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    pipeline.settled(3);
    assert_eq!((before.len(), fixture.quarantined("a")), (2, before.clone()));
    pipeline.stop();

    fixture.datasets = ANY;
    fixture.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    fixture.start().settled(0);
    assert_eq!(fixture.quarantined("a"), before[1..]);
}

#[test]
fn a_full_quarantine_holds_its_sink_until_a_purge_while_capture_goes_on() {
    let mut fixture = Fixture::new(ANY);
    fixture.settings = "quarantine: { max_disk: 64KiB, on_full: block }";
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let pipeline = fixture.start();
    fixture.input.send(noise(70));
    pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
    fixture.input.send(numbered([7]));
    let status = pipeline.until(|status| status.sources[0].captured == 71);
    assert!(status.disk.quarantine_bytes <= 64 << 10 && fixture.a.numbers().is_empty());

    let retried = fixture.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(
        pipeline.until(|status| status.sinks[0].retrying == 0).sinks[0].quarantined,
        retried
    );
    let purged = fixture.operator().purge(&of_sink("a")).unwrap();
    let status =
        pipeline.until(|status| status.sinks[0].waiting == 0 && status.sinks[0].delivered == 1);
    assert_eq!(purged + status.sinks[0].quarantined, 70);
}

#[test]
fn drop_oldest_keeps_the_newest_entries_and_counts_the_rest() {
    let mut fixture = Fixture::new(ANY);
    fixture.settings = "quarantine: { max_disk: 64KiB, on_full: drop_oldest }";
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let (pipeline, payloads) = (fixture.start(), noise(300));
    fixture.input.send(&payloads);
    pipeline.until(|status| status.sinks[0].rejected == 300 && status.sinks[0].waiting == 0);
    let (status, quarantined) = (fixture.operator().status().unwrap(), fixture.quarantined("a"));
    assert!(status.disk.quarantine_bytes <= 64 << 10);
    let kept: Vec<_> = quarantined.into_iter().map(|entry| entry.payload).collect();
    assert!(!kept.is_empty());
    assert_eq!(kept, payloads[status.disk.quarantine_dropped as usize..]);
}

#[test]
fn the_backlog_of_a_source_that_is_gone_waits_in_quarantine_for_its_return() {
    let mut fixture = Fixture::new(ANY);
    fixture.a.get().open_fails = Some(Failure::fatal("down"));
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..2));
    pipeline.until(|status| status.sinks[0].waiting == 2);
    pipeline.stop();

    fixture.a.get().open_fails = None;
    (fixture.source_id, fixture.datasets) =
        ("renamed", "[{ id: all, match: { source: renamed } }]");
    let pipeline = fixture.start();
    pipeline.settled(0);
    pipeline.stop();
    assert!(
        fixture.quarantined("a").iter().map(|entry| entry.reason.contains("`in`")).eq([true, true])
    );

    (fixture.source_id, fixture.datasets) = ("in", ANY);
    fixture.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(fixture.start().settled(0).sinks[0].quarantined, 0);
    assert_eq!(fixture.a.numbers(), [0, 1]);
}

#[test]
fn a_wrong_selection_changes_nothing_and_a_right_one_purges_one_entry() {
    let fixture = Fixture::new(ANY);
    assert!(matches!(fixture.operator().status(), Err(Error::Usage(_))));
    assert!(!fixture.storage().data_dir.exists());
    let pipeline = fixture.start();
    fixture.input.send(["x", "y"]);
    pipeline.settled(2);
    let before = fixture.quarantined("a");
    for wrong in [of_sink("c"), with_id(""), with_id("é1234567"), with_id("00000000")] {
        assert!(matches!(fixture.operator().purge(&wrong), Err(Error::Usage(_))), "{wrong:?}");
    }
    assert_eq!(fixture.operator().purge(&with_id(&before[0].id)).unwrap(), 1);
    assert_eq!((&fixture.quarantined("a")[..], fixture.quarantined("b").len()), (&before[1..], 2));
}

#[test]
fn a_damaged_file_hides_no_other_entry_and_can_be_purged() {
    let fixture = Fixture::new(ANY);
    let pipeline = fixture.start();
    fixture.input.send(noise(400));
    pipeline.settled(400);
    pipeline.stop();
    fixture.operator().retry(&of_sink("a")).unwrap();
    let folder = fixture.storage().data_dir.join("quarantine/a");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&file, bytes).unwrap();

    let pipeline = fixture.start();
    fixture.input.send(numbered([1]));
    let status = pipeline.until(|status| status.sinks[0].delivered == 1);
    assert_eq!(status.sinks[0].retrying, 0);
    assert!((1..400).contains(&fixture.quarantined("a").len()));
    assert_eq!(fixture.operator().purge(&of_sink("a")).unwrap(), 400);
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_retry_that_can_send_nothing_says_why_once() {
    let mut fixture = Fixture::new(INTEGERS);
    let pipeline = fixture.start();
    fixture.input.send([r#"{"n":-1}"#]);
    pipeline.settled(1);
    pipeline.stop();
    let first = fixture.quarantined("a").remove(0).reason;

    for (datasets, why) in [
        ("[{ id: all, match: { source: in, topic: other } }]", "no longer matches"),
        ("[{ id: renamed, match: { source: in } }]", "no longer takes the dataset `all`"),
    ] {
        fixture.datasets = datasets;
        fixture.operator().retry(&of_sink("a")).unwrap();
        let pipeline = fixture.start();
        pipeline.settled(0);
        pipeline.stop();
        let reason = fixture.quarantined("a").remove(0).reason;
        assert!(reason.starts_with(&first) && reason.contains(why), "{reason}");
        assert_eq!(reason.matches("retry").count(), 1, "{reason}");
    }
}

#[test]
fn a_file_of_an_unknown_version_outlasts_drop_oldest_and_a_purge() {
    let mut fixture = Fixture::new(ANY);
    fixture.settings = "quarantine: { max_disk: 64KiB, on_full: drop_oldest }";
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let pipeline = fixture.start();
    fixture.input.send(["x"]);
    pipeline.until(|status| status.sinks[0].quarantined == 1 && status.sinks[0].waiting == 0);
    pipeline.stop();
    let folder = fixture.storage().data_dir.join("quarantine/a");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[6] = 3;
    std::fs::write(&file, &bytes).unwrap();

    let pipeline = fixture.start();
    fixture.input.send(noise(300));
    pipeline.until(|status| status.sinks[0].rejected == 300 && status.sinks[0].waiting == 0);
    pipeline.stop();
    let refusal = fixture.operator().purge(&of_sink("a")).unwrap_err().to_string();
    assert!(refusal.contains("format 3"), "{refusal}");
    assert_eq!((std::fs::read(&file).unwrap(), folder.read_dir().unwrap().count()), (bytes, 1));
}

#[test]
fn a_stop_loses_no_entry_that_an_at_most_once_sink_had_no_room_for() {
    let mut fixture = Fixture::new(ANY);
    fixture.settings = "quarantine: { max_disk: 64KiB, on_full: block }";
    fixture.a.get().at_most_once = true;
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    // Only the first stop overdraws the budget: the sink takes nothing more until there is room.
    let mut first_quarantined = None;
    for sent in [150, 300] {
        let pipeline = fixture.start();
        fixture.input.send(noise(150));
        pipeline.until(|status| {
            status.sources[0].captured == 150 && status.sinks[0].plugin.state == State::Blocked
        });
        pipeline.stop();
        let quarantined = fixture.quarantined("a").len() as u64;
        assert_eq!(quarantined + fixture.operator().status().unwrap().sinks[0].waiting, sent);
        assert_eq!(*first_quarantined.get_or_insert(quarantined), quarantined);
    }
    let pipeline = fixture.start();
    pipeline.until(|status| {
        fixture.operator().purge(&of_sink("a")).unwrap();
        Some(300 - status.sinks[0].rejected) == first_quarantined
    });
}

#[test]
fn retries_of_different_events_of_one_message_are_different_batches() {
    let fixture = Fixture::new("[{ id: all, match: { source: in }, explode: { path: '' } }]");
    fixture.a.get().refuses = Some("n");
    fixture.a.get().never_sends_them = true;
    let pipeline = fixture.start();
    fixture.input.send([r#"[{"n":1},{"n":2}]"#]);
    pipeline.settled(1);
    for entry in fixture.quarantined("a") {
        fixture.operator().retry(&with_id(&entry.id)).unwrap();
        pipeline.settled(1);
    }
    let batches = fixture.a.get().batches.clone();
    assert!(batches.len() == 3 && batches[1] != batches[2], "{batches:?}");
}

#[test]
fn one_entry_stands_for_an_array_with_over_a_thousand_failed_elements() {
    let mut fixture = Fixture::new(
        "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u8 }] }]",
    );
    let pipeline = fixture.start();
    fixture.input.send([format!("[{}]", numbered((0..3000).rev()).join(","))]);
    assert_eq!(pipeline.settled(1).sinks[0].quarantined, 1);
    pipeline.stop();
    assert!(fixture.a.numbers().into_iter().eq((0..256).rev()));

    fixture.datasets = "[{ id: all, match: { source: in }, explode: { path: '' } }]";
    fixture.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(fixture.start().settled(0).sinks[0].quarantined, 0);
    assert!(fixture.a.numbers()[256..].iter().copied().eq((0..3000).rev()));
}
