//! What a sink is owed through edits of the config, and what that holds in the WAL.

use std::collections::BTreeSet;
use std::time::SystemTime;

use thadam_core::plugin::Failure;
use thadam_core::runtime::Operator;
use thadam_core::runtime::status::{State, Status};
use thadam_wal::sim::SimDisk;

use crate::memory::*;

const WAL_BYTES: u64 = 256 << 10;
const ELSEWHERE: &str = "[{ id: all, match: { source: in, topic: elsewhere } }]";

fn set_down(output: &Output, is_down: bool) {
    output.get().open_fails = is_down.then(|| Failure::fatal("down"));
}

/// Leaves 500 messages waiting for sink `a`, and edits its `match` so that it misses them.
fn with_orphans() -> Fixture {
    let mut fixture = Fixture::new(ANY);
    set_down(&fixture.a, true);
    let pipeline = fixture.start();
    fixture.input.send(padded(0..500));
    pipeline.until(|status| status.sinks[0].waiting == 500 && status.sinks[1].delivered == 500);
    pipeline.stop();
    set_down(&fixture.a, false);
    fixture.datasets = ELSEWHERE;
    fixture
}

#[test]
fn a_backlog_that_an_edited_match_misses_goes_to_quarantine_with_the_reason() {
    let mut fixture = with_orphans();
    let pipeline = fixture.start();
    let status = pipeline.settled(0);
    pipeline.stop();
    assert_eq!([status.sinks[0].quarantined, status.sinks[1].quarantined], [500, 0]);
    assert!(
        fixture
            .quarantined("a")
            .iter()
            .all(|it| it.reason.contains("no dataset of the sink matches"))
    );

    fixture.datasets = ANY;
    fixture.operator().retry(&of_sink("a")).unwrap();
    assert_eq!(fixture.start().settled(0).sinks[0].quarantined, 0);
    assert_eq!(fixture.a.numbers(), Vec::from_iter(0..500));
}

#[test]
fn an_orphaned_backlog_waits_for_room_in_quarantine_and_is_never_dropped() {
    let mut fixture = with_orphans();
    fixture.settings = "quarantine: { max_disk: 64KiB }";
    let pipeline = fixture.start();
    let status = pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
    assert!(status.sinks[0].waiting > 0, "{status:#?}");
    fixture.input.send_on("elsewhere", numbered([500]));
    pipeline.until(|status| status.sinks[1].delivered == 1);
    pipeline.stop();

    fixture.settings = "";
    let sink = fixture.start().settled(0).sinks.remove(0);
    assert_eq!((sink.quarantined, sink.quarantine_dropped), (500, 0));
    assert_eq!(fixture.a.numbers(), [500]);
}

#[test]
fn what_a_full_quarantine_took_of_a_batch_waits_no_longer() {
    let mut fixture = with_orphans();
    fixture.settings = "quarantine: { max_disk: 64KiB }";
    for _ in 0..2 {
        let pipeline = fixture.start();
        pipeline.until(|status| status.sinks[0].plugin.state == State::Blocked);
        let sink = pipeline.until(|status| !status.sinks[0].counting).sinks.remove(0);
        pipeline.stop();
        assert!(sink.quarantined > 0 && sink.waiting > 0, "{sink:#?}");
        assert_eq!(sink.quarantined + sink.waiting, 500);
    }
}

/// Runs `fixture` on `disk` with a small WAL. Each sink has an id, an output and a topic filter.
fn start_with(fixture: &Fixture, disk: &SimDisk, sinks: &[(&str, &Output, &str)]) -> Started {
    let source = fixture.source_id;
    let (mut datasets, mut entries) = (BTreeSet::new(), String::new());
    for (id, _, topic) in sinks {
        let dataset = topic.replace('#', "all");
        datasets.insert(format!(
            "{{ id: {dataset}, match: {{ source: {source}, topic: '{topic}' }} }},"
        ));
        entries += &format!("{{ id: {id}, kind: memory, config: {{ datasets: [{dataset}] }} }},");
    }
    let datasets = String::from_iter(datasets);
    let text = format!(
        "version: 1\npipeline: {{ name: test, data_dir: data }}\n\
         sources: [{{ id: {source}, kind: memory }}]\ndatasets: [{datasets}]\nsinks: [{entries}]"
    );
    let mut pipeline = parse(&text, &fixture.folder);
    std::fs::create_dir_all(pipeline.storage.data_dir.join("wal")).unwrap();
    pipeline.storage.wal.max_disk = WAL_BYTES;
    pipeline.storage.quarantine.max_disk = 64 << 10;
    pipeline.sources[0].source = Box::new(fixture.input.clone());
    for (built, (_, output, _)) in pipeline.sinks.iter_mut().zip(sinks) {
        built.sink = Box::new((*output).clone());
    }
    start(pipeline, disk.dir())
}

/// Captures in frames of ten, and waits until the first sink has delivered them.
fn flow(
    fixture: &Fixture,
    pipeline: &Started,
    topic: &str,
    numbers: std::ops::Range<u64>,
) -> Status {
    let captured = pipeline.until(|_| true).sources[0].captured + numbers.end - numbers.start;
    padded(numbers).chunks(10).for_each(|frame| fixture.input.send_on(topic, frame));
    pipeline.until(|status| status.sources[0].captured == captured && status.sinks[0].waiting == 0)
}

#[test]
fn of_a_removed_source_only_what_a_sink_was_still_owed_goes_to_quarantine() {
    let (mut fixture, disk, added) = (Fixture::new(ANY), SimDisk::new(0), Output::default());
    let pipeline = start_with(&fixture, &disk, &[("a", &fixture.a, "#"), ("b", &fixture.b, "#")]);
    flow(&fixture, &pipeline, "t", 0..100);
    pipeline.settled(100);
    pipeline.stop();
    set_down(&fixture.b, true);
    let pipeline = start_with(&fixture, &disk, &[("a", &fixture.a, "#"), ("b", &fixture.b, "#")]);
    flow(&fixture, &pipeline, "t", 100..107);
    pipeline.stop();

    set_down(&fixture.b, false);
    fixture.source_id = "other";
    let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "#"), ("c", &added, "#")];
    let pipeline = start_with(&fixture, &disk, &sinks);
    pipeline.settled(0);
    fixture.source_id = "in";
    let operator = Operator::on(disk.dir(), fixture.storage());
    for sink in ["a", "b"] {
        assert_eq!(operator.replay(sink, SystemTime::UNIX_EPOCH).unwrap(), 0);
    }
    flow(&fixture, &pipeline, "t", 107..108);
    let entries = pipeline.settled(1).sinks.into_iter().map(|sink| sink.quarantined);
    assert_eq!(Vec::from_iter(entries), [0, 7, 0]);
    assert!(quarantined(&operator, "b").iter().all(|it| it.reason.contains("the source `in`")));
    assert_eq!(added.numbers(), [107]);
}

#[test]
fn a_sink_that_is_down_holds_only_the_space_of_its_own_messages() {
    const THOUSANDS: u64 = 8;
    for has_alarms in [false, true] {
        // The witness gets each alarm at once, with the id and times that it must keep.
        let (fixture, mut disk, witness) = (Fixture::new(ANY), SimDisk::new(0), Output::default());
        let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "alarm"), ("c", &witness, "alarm")];
        set_down(&fixture.b, true);
        let mut alarms = Vec::new();
        for first in (0..THOUSANDS).map(|it| it * 1000) {
            let pipeline = start_with(&fixture, &disk, &sinks);
            flow(&fixture, &pipeline, if has_alarms { "alarm" } else { "data" }, first..first + 1);
            alarms.extend(has_alarms.then_some(first));
            let status = flow(&fixture, &pipeline, "data", first + 1..first + 1000);
            pipeline.stop();
            assert_eq!(status.sinks[1].waiting, alarms.len() as u64);
            let files = disk.dir().join("wal").names().unwrap().len();
            assert!(files <= 20 && disk.bytes() <= WAL_BYTES, "{files} files: {status:#?}");
            disk = disk.power_cut();
        }
        // A character of the padding takes over 5.9 bits, however it is compressed.
        const { assert!(THOUSANDS * 1000 * 740 > 20 * WAL_BYTES) };

        set_down(&fixture.b, false);
        start_with(&fixture, &disk, &sinks).settled(0);
        assert_eq!(fixture.b.numbers(), alarms);
        assert_eq!(fixture.b.get().envelopes, witness.get().envelopes);
    }
}

#[test]
fn a_new_sink_that_cannot_connect_has_the_room_of_an_empty_wal() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    let pipeline = start_with(&fixture, &disk, &[("a", &fixture.a, "#")]);
    flow(&fixture, &pipeline, "t", 0..1000);
    pipeline.stop();

    set_down(&fixture.b, true);
    let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "#")];
    let pipeline = start_with(&fixture, &disk, &sinks);
    let history = pipeline.until(|status| !status.sinks[1].counting).sinks[1].waiting;
    // Four fifths of the WAL.
    let sink = flow(&fixture, &pipeline, "t", 1000..1270).sinks.remove(1);
    pipeline.stop();
    assert!(sink.skipped > 200, "{sink:#?}");
    assert_eq!(sink.waiting + sink.skipped, history + 270);

    set_down(&fixture.b, false);
    assert_eq!(start_with(&fixture, &disk, &sinks).settled(0).sinks[1].skipped, sink.skipped);
    assert_eq!(fixture.b.numbers(), Vec::from_iter(1270 - sink.waiting..1270));
}

#[test]
fn a_renamed_sink_keeps_its_backlog_however_much_is_captured() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    set_down(&fixture.b, true);
    let pipeline =
        start_with(&fixture, &disk, &[("a", &fixture.a, "#"), ("old", &fixture.b, "alarm")]);
    flow(&fixture, &pipeline, "alarm", 0..50);
    pipeline.stop();

    let sinks = [("a", &fixture.a, "#"), ("new", &fixture.b, "alarm")];
    let pipeline = start_with(&fixture, &disk, &sinks);
    let sink = flow(&fixture, &pipeline, "data", 50..1500).sinks.remove(1);
    pipeline.stop();
    assert_eq!((sink.waiting, sink.skipped), (50, 0));

    set_down(&fixture.b, false);
    start_with(&fixture, &disk, &sinks).settled(0);
    assert_eq!(fixture.b.numbers(), Vec::from_iter(0..50));
}

#[test]
fn no_replay_is_offered_once_the_wal_has_reclaimed_the_dropped_messages() {
    // With an alarm waiting, the WAL keeps its first number and the range is compacted away.
    for first_topic in ["data", "alarm"] {
        let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
        let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "alarm")];
        set_down(&fixture.b, true);
        let pipeline = start_with(&fixture, &disk, &sinks);
        flow(&fixture, &pipeline, first_topic, 0..1);
        fixture.a.get().never_sends_them = true;
        fixture.a.get().refuses = Some("pad");
        let before = flow(&fixture, &pipeline, "data", 1..150).sinks.remove(0);
        assert!(before.quarantine_dropped_messages.is_some());

        fixture.a.get().refuses = None;
        let after = flow(&fixture, &pipeline, "data", 150..700).sinks.remove(0);
        assert_eq!(after.quarantine_dropped_messages, None);
        assert_eq!(after.quarantine_dropped, before.quarantine_dropped);
        pipeline.stop();
        let restarted = start_with(&fixture, &disk, &sinks).until(|_| true).sinks.remove(0);
        assert_eq!(restarted.quarantine_dropped_messages, None);
    }
}

#[test]
fn a_replay_adds_nothing_from_before_its_time_to_a_sink_that_has_older_history() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    set_down(&fixture.b, true);
    let run = |sinks: &[_], topic, numbers| {
        let pipeline = start_with(&fixture, &disk, sinks);
        flow(&fixture, &pipeline, topic, numbers);
        pipeline.stop();
    };
    let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "alarm")];
    run(&sinks[..1], "alarm", 0..10);
    run(&sinks, "data", 10..20);
    let since = SystemTime::now();
    run(&sinks, "data", 20..30);

    set_down(&fixture.b, false);
    Operator::on(disk.dir(), fixture.storage()).replay("b", since).unwrap();
    start_with(&fixture, &disk, &[("a", &fixture.a, "#"), ("b", &fixture.b, "#")]).settled(0);
    assert_eq!(fixture.b.numbers(), Vec::from_iter((0..10).chain(20..30)));
}

#[test]
fn capture_goes_on_once_a_full_wal_can_be_read_and_compacted_again() {
    let (fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    set_down(&fixture.b, true);
    let pipeline =
        start_with(&fixture, &disk, &[("a", &fixture.a, "#"), ("b", &fixture.b, "alarm")]);
    disk.fail_reads_in(Some(disk.dir().join("wal").path()));
    for frame in padded(0..500).chunks(10) {
        fixture.input.send_on("alarm", &frame[..1]);
        fixture.input.send_on("data", &frame[1..]);
    }
    pipeline.until(|it| it.sources[0].plugin.state == State::Blocked && it.sinks[0].waiting == 0);
    disk.fail_reads_in(None);
    let status = pipeline.until(|status| status.sources[0].captured == 500);
    assert_eq!((status.sinks[1].waiting, status.sinks[1].damaged), (50, 0));
}

#[test]
fn what_stays_in_the_wal_for_one_sink_is_not_counted_as_skipped_for_another() {
    let (fixture, disk, away) = (Fixture::new(ANY), SimDisk::new(0), Output::default());
    let sinks = [("a", &fixture.a, "#"), ("b", &fixture.b, "alarm"), ("c", &away, "alarm")];
    [&fixture.b, &away].into_iter().for_each(|output| set_down(output, true));
    let pipeline = start_with(&fixture, &disk, &sinks);
    flow(&fixture, &pipeline, "alarm", 0..3);
    pipeline.stop();
    let pipeline = start_with(&fixture, &disk, &sinks[..2]);
    flow(&fixture, &pipeline, "data", 3..700);
    pipeline.stop();

    [&fixture.b, &away].into_iter().for_each(|output| set_down(output, false));
    assert_eq!(start_with(&fixture, &disk, &sinks).settled(0).sinks[2].skipped, 0);
    assert_eq!(away.numbers(), [0, 1, 2]);
}
