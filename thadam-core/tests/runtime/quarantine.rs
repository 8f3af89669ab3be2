use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::Error;
use thadam_core::runtime::status::State;

use crate::memory::*;

#[test]
fn a_retry_sends_just_that_event_to_just_that_sink_through_the_mended_config() {
    let mut site = Site::new(
        "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u8 }] }]",
    );
    let message = r#"[{"n":1},{"n":300},{"n":400},{"n":70000}]"#;
    let pipeline = site.start();
    site.input.send([message]);
    pipeline.settled(1);
    pipeline.stop();
    let before = site.held("a");
    assert_eq!(before.iter().map(|held| &held.payload).collect::<Vec<_>>(), [message; 3]);

    site.datasets = "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u16 }] }]";
    assert_eq!(site.operator().retry(&with_id(&before[1].id[..8])).unwrap(), 1);
    let pipeline = site.start();
    pipeline.settled(0);
    assert_eq!(site.a.numbers(), [1, 400]);

    assert_eq!(site.operator().retry(&of_sink("a")).unwrap(), 2);
    pipeline.settled(0);
    assert_eq!((site.a.numbers(), site.b.numbers()), (vec![1, 400, 300], vec![1]));
    let after = site.held("a");
    assert_eq!((after.len(), &after[0].id, site.held("b").len()), (1, &before[2].id, 3));
    assert!(after[0].reason.contains("65535"), "{after:?}");
}

#[test]
fn an_entry_stays_until_its_retry_is_delivered() {
    let mut site = Site::new(INTEGERS);
    let pipeline = site.start();
    site.input.send([r#"{"n":-1}"#]);
    pipeline.settled(1);
    pipeline.stop();

    // Neither a dataset that no longer matches, nor a link that fails, counts as a delivery.
    site.datasets = "[{ id: all, match: { source: in, topic: other } }]";
    site.operator().retry(&of_sink("a")).unwrap();
    let pipeline = site.start();
    assert_eq!(pipeline.settled(0).sinks[0].quarantined, 1);
    pipeline.stop();

    site.datasets = ANY;
    site.a.get().write_fails = [Failure::fatal("cut")].into();
    site.operator().retry(&of_sink("a")).unwrap();
    let pipeline = site.start();
    assert_eq!(
        pipeline.until(|status| status.sinks[0].plugin.state == State::Failed).sinks[0].retrying,
        1
    );
    pipeline.stop();
    assert_eq!(site.start().settled(0).sinks[0].quarantined, 0);
}

#[test]
fn a_replay_leaves_one_entry_for_each_event_and_clears_what_it_delivers() {
    let mut site = Site::new(INTEGERS);
    let pipeline = site.start();
    site.input.send([r#"{"n":-1}"#, "not json", r#"{"n":1}"#]);
    pipeline.settled(3);
    let before = site.held("a");
    site.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    pipeline.settled(3);
    assert_eq!((before.len(), site.held("a")), (2, before.clone()));
    pipeline.stop();

    site.datasets = ANY;
    site.operator().replay("a", SystemTime::UNIX_EPOCH).unwrap();
    site.start().settled(0);
    assert_eq!(site.held("a"), before[1..]);
}

#[test]
fn a_full_quarantine_holds_its_sink_until_a_purge_while_capture_goes_on() {
    let mut site = Site::new(ANY);
    site.settings = "quarantine: { max_disk: 64KiB, on_full: block }";
    site.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let pipeline = site.start();
    site.input.send(noise(70));
    pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
    site.input.send(numbered([7]));
    let status = pipeline.until(|status| status.sources[0].captured == 71);
    assert!(status.disk.quarantine_bytes <= 64 << 10 && site.a.numbers().is_empty());

    let retried = site.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(
        pipeline.until(|status| status.sinks[0].retrying == 0).sinks[0].quarantined,
        retried
    );
    let purged = site.operator().purge(&of_sink("a")).unwrap();
    let status =
        pipeline.until(|status| status.sinks[0].waiting == 0 && status.sinks[0].delivered == 1);
    assert_eq!(purged + status.sinks[0].quarantined, 70);
}

#[test]
fn drop_oldest_keeps_the_newest_entries_and_counts_the_rest() {
    let mut site = Site::new(ANY);
    site.settings = "quarantine: { max_disk: 64KiB, on_full: drop_oldest }";
    site.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let (pipeline, payloads) = (site.start(), noise(300));
    site.input.send(&payloads);
    pipeline.until(|status| status.sinks[0].rejected == 300 && status.sinks[0].waiting == 0);
    let (status, held) = (site.operator().status().unwrap(), site.held("a"));
    assert!(status.disk.quarantine_bytes <= 64 << 10);
    let kept: Vec<_> = held.into_iter().map(|held| held.payload).collect();
    assert!(!kept.is_empty());
    assert_eq!(kept, payloads[status.disk.quarantine_dropped as usize..]);
}

#[test]
fn the_backlog_of_a_source_that_is_gone_waits_in_quarantine_for_its_return() {
    let mut site = Site::new(ANY);
    site.a.get().open_fails = Some(Failure::fatal("down"));
    let pipeline = site.start();
    site.input.send(numbered(0..2));
    pipeline.until(|status| status.sinks[0].waiting == 2);
    pipeline.stop();

    site.a.get().open_fails = None;
    (site.source_id, site.datasets) = ("renamed", "[{ id: all, match: { source: renamed } }]");
    let pipeline = site.start();
    pipeline.settled(0);
    pipeline.stop();
    assert!(site.held("a").iter().map(|held| held.reason.contains("`in`")).eq([true, true]));

    (site.source_id, site.datasets) = ("in", ANY);
    site.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(site.start().settled(0).sinks[0].quarantined, 0);
    assert_eq!(site.a.numbers(), [0, 1]);
}

#[test]
fn a_wrong_selection_changes_nothing_and_a_right_one_purges_one_entry() {
    let site = Site::new(ANY);
    assert!(matches!(site.operator().status(), Err(Error::Usage(_))));
    assert!(!site.storage().data_dir.exists());
    let pipeline = site.start();
    site.input.send(["x", "y"]);
    pipeline.settled(2);
    let before = site.held("a");
    for wrong in [of_sink("c"), with_id(""), with_id("é1234567"), with_id("00000000")] {
        assert!(matches!(site.operator().purge(&wrong), Err(Error::Usage(_))), "{wrong:?}");
    }
    assert_eq!(site.operator().purge(&with_id(&before[0].id)).unwrap(), 1);
    assert_eq!((&site.held("a")[..], site.held("b").len()), (&before[1..], 2));
}

#[test]
fn a_damaged_file_hides_no_other_entry_and_can_be_purged() {
    let site = Site::new(ANY);
    let pipeline = site.start();
    site.input.send(noise(400));
    pipeline.settled(400);
    pipeline.stop();
    site.operator().retry(&of_sink("a")).unwrap();
    let folder = site.storage().data_dir.join("quarantine/a");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&file, bytes).unwrap();

    let pipeline = site.start();
    site.input.send(numbered([1]));
    let status = pipeline.until(|status| status.sinks[0].delivered == 1);
    assert_eq!(status.sinks[0].retrying, 0);
    assert!((1..400).contains(&site.held("a").len()));
    assert_eq!(site.operator().purge(&of_sink("a")).unwrap(), 400);
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_retry_that_can_send_nothing_says_why_once() {
    let mut site = Site::new(INTEGERS);
    let pipeline = site.start();
    site.input.send([r#"{"n":-1}"#]);
    pipeline.settled(1);
    pipeline.stop();
    let first = site.held("a").remove(0).reason;

    for (datasets, why) in [
        ("[{ id: all, match: { source: in, topic: other } }]", "no longer matches"),
        ("[{ id: renamed, match: { source: in } }]", "no longer takes the dataset `all`"),
    ] {
        site.datasets = datasets;
        site.operator().retry(&of_sink("a")).unwrap();
        let pipeline = site.start();
        pipeline.settled(0);
        pipeline.stop();
        let reason = site.held("a").remove(0).reason;
        assert!(reason.starts_with(&first) && reason.contains(why), "{reason}");
        assert_eq!(reason.matches("retry").count(), 1, "{reason}");
    }
}

#[test]
fn a_file_of_an_unknown_version_outlasts_drop_oldest_and_a_purge() {
    let mut site = Site::new(ANY);
    site.settings = "quarantine: { max_disk: 64KiB, on_full: drop_oldest }";
    site.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let pipeline = site.start();
    site.input.send(["x"]);
    pipeline.until(|status| status.sinks[0].quarantined == 1 && status.sinks[0].waiting == 0);
    pipeline.stop();
    let folder = site.storage().data_dir.join("quarantine/a");
    let file = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[6] = 3;
    std::fs::write(&file, &bytes).unwrap();

    let pipeline = site.start();
    site.input.send(noise(300));
    pipeline.until(|status| status.sinks[0].rejected == 300 && status.sinks[0].waiting == 0);
    pipeline.stop();
    let refusal = site.operator().purge(&of_sink("a")).unwrap_err().to_string();
    assert!(refusal.contains("format 3"), "{refusal}");
    assert_eq!((std::fs::read(&file).unwrap(), folder.read_dir().unwrap().count()), (bytes, 1));
}

#[test]
fn a_stop_loses_no_entry_that_an_at_most_once_sink_had_no_room_for() {
    let mut site = Site::new(ANY);
    site.settings = "quarantine: { max_disk: 64KiB, on_full: block }";
    site.a.get().at_most_once = true;
    site.b.get().open_fails = Some(Failure::fatal("not in this test"));
    // Only the first stop overdraws the budget: the sink takes nothing more until there is room.
    let mut first_held = None;
    for sent in [150, 300] {
        let pipeline = site.start();
        site.input.send(noise(150));
        pipeline.until(|status| {
            status.sources[0].captured == 150 && status.sinks[0].plugin.state == State::Blocked
        });
        pipeline.stop();
        let held = site.held("a").len() as u64;
        assert_eq!(held + site.operator().status().unwrap().sinks[0].waiting, sent);
        assert_eq!(*first_held.get_or_insert(held), held);
    }
    let pipeline = site.start();
    pipeline.until(|status| {
        site.operator().purge(&of_sink("a")).unwrap();
        Some(300 - status.sinks[0].rejected) == first_held
    });
}

#[test]
fn retries_of_different_events_of_one_message_are_different_batches() {
    let site = Site::new("[{ id: all, match: { source: in }, explode: { path: '' } }]");
    site.a.get().refuses = Some("n");
    site.a.get().never_sends_them = true;
    let pipeline = site.start();
    site.input.send([r#"[{"n":1},{"n":2}]"#]);
    pipeline.settled(1);
    for held in site.held("a") {
        site.operator().retry(&with_id(&held.id)).unwrap();
        pipeline.settled(1);
    }
    let batches = site.a.get().batches.clone();
    assert!(batches.len() == 3 && batches[1] != batches[2], "{batches:?}");
}

#[test]
fn one_entry_stands_for_an_array_with_over_a_thousand_failed_elements() {
    let mut site = Site::new(
        "[{ id: all, match: { source: in }, explode: { path: '' }, fields: [{ name: n, type: u8 }] }]",
    );
    let pipeline = site.start();
    site.input.send([format!("[{}]", numbered((0..3000).rev()).join(","))]);
    assert_eq!(pipeline.settled(1).sinks[0].quarantined, 1);
    pipeline.stop();
    assert!(site.a.numbers().into_iter().eq((0..256).rev()));

    site.datasets = "[{ id: all, match: { source: in }, explode: { path: '' } }]";
    site.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(site.start().settled(0).sinks[0].quarantined, 0);
    assert!(site.a.numbers()[256..].iter().copied().eq((0..3000).rev()));
}
