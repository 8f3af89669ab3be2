//! The whole runtime on a simulated disk that loses power before each of its operations.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use thadam_wal::sim::SimDisk;
use thadam_wal::{Dir, Everything, Found, Lock, Log, Magic};

use crate::memory::*;

const FRAMES: u64 = 8;
const FRAME: u64 = 5;

/// Sink `a` refuses the numbers with this digit, until they are retried.
const REFUSED: &str = "3";

/// A fixture on `disk`, whose sink `b` sends at most once. The real folder holds only the socket for
/// commands, and is locked so that they wait for it.
fn fixture_on(disk: &SimDisk) -> (Fixture, Lock) {
    let fixture = Fixture::new(ANY);
    fixture.input.queue().disk = Some(disk.clone());
    fixture.a.get().disk = Some(disk.clone());
    fixture.b.get().disk = Some(disk.clone());
    fixture.a.get().refuses = Some(REFUSED);
    fixture.b.get().at_most_once = true;
    let real = Dir::at(&fixture.storage().data_dir);
    real.join("wal").create().unwrap();
    let lock = real.lock().unwrap();
    (fixture, lock)
}

/// Captures, delivers, quarantines and retries, some of it in vain. Once it has started, about one
/// operation in `fail_one_in` is a short write, a full disk or a failed sync.
fn workload(disk: &SimDisk, fail_one_in: u32) -> Fixture {
    let (mut fixture, _lock) = fixture_on(disk);
    // The default would drop the entries that meet a full disk.
    fixture.settings = "quarantine: { on_full: block }";
    let pipeline = fixture.start_on(disk.dir());
    disk.fail_one_in(fail_one_in);
    for frame in 0..FRAMES {
        fixture.input.send(numbered(frame * FRAME..(frame + 1) * FRAME));
        pipeline.settled((frame + 1) * FRAME);
        if frame % 3 == 2 {
            fixture.a.get().refuses = Some("13");
            assert!((0..100).any(|_| fixture.operator().retry(&of_sink("a")).is_ok()));
            pipeline.settled((frame + 1) * FRAME);
            fixture.a.get().refuses = Some(REFUSED);
        }
    }
    pipeline.stop();
    fixture
}

fn arrived_by(output: &Output, operation: u64) -> Vec<Value> {
    let destination = output.get();
    let count = destination.arrivals.partition_point(|arrival| *arrival <= operation);
    destination.envelopes[..count].to_vec()
}

fn number(envelope: &Value) -> u64 {
    envelope["n"].as_u64().unwrap()
}

/// Starts on what a power cut left, captures one more message, and empties quarantine.
/// Earlier starts have `counted` that many messages as possibly lost.
fn check_recovery(before: &Fixture, operation: u64, disk: &SimDisk, counted: u64) {
    let (fixture, _lock) = fixture_on(disk);
    let pipeline = fixture.start_on(disk.dir());
    fixture.input.send(numbered([1000]));
    pipeline.settled(1);
    let from_the_wal = fixture.a.numbers();
    fixture.a.get().refuses = None;
    fixture.operator().retry(&of_sink("a")).unwrap();
    let status = pipeline.settled(1);
    pipeline.stop();

    let context = format!("power cut before operation {operation}");
    assert_eq!((status.sinks[0].quarantined, status.sinks[0].damaged), (0, 0), "{context}");
    assert!(from_the_wal.is_sorted_by(|a, b| a < b), "{context}: {from_the_wal:?}");
    let retried = &fixture.a.numbers()[from_the_wal.len()..];
    assert_eq!(
        retried.iter().collect::<HashSet<_>>().len(),
        retried.len(),
        "{context}: {retried:?}"
    );

    let [a, b] = [(&before.a, &fixture.a), (&before.b, &fixture.b)].map(|(before, after)| {
        [arrived_by(before, operation), after.get().envelopes.clone()].concat()
    });
    let delivered: HashSet<String> = numbered(a.iter().map(number)).into_iter().collect();
    let (sent_once, mut unsent) = (numbered(b.iter().map(number)), 0);
    for (payload, _) in before.input.queue().acknowledged.iter().filter(|(_, at)| *at <= operation)
    {
        assert!(delivered.contains(payload), "{context}: {payload} was acknowledged and is lost");
        unsent += u64::from(!sent_once.contains(payload));
    }
    assert!(
        unsent <= counted + status.sinks[1].possibly_lost,
        "{context}: {unsent} lost uncounted"
    );
    assert!(b.iter().map(number).is_sorted_by(|a, b| a < b), "{context}: sent twice at most once");

    let (mut ids, mut numbers) = (HashMap::new(), HashMap::new());
    for envelope in a.iter().chain(&b) {
        let (id, number) = (envelope["_event_id"].as_str().unwrap(), number(envelope));
        assert!(number < FRAMES * FRAME || number == 1000, "{context}: {number} was never sent");
        assert_eq!(*ids.entry(number).or_insert(id), id, "{context}: an event changed its id");
        assert_eq!(*numbers.entry(id).or_insert(number), number, "{context}: an id is shared");
    }
}

#[test]
fn every_acknowledged_message_is_delivered_or_in_quarantine_once() {
    let mut points = 0;
    for seed in 0..2 {
        let disk = SimDisk::new(seed);
        let before = workload(&disk, 0);
        assert!(before.a.numbers().contains(&3) && !before.a.numbers().contains(&13));
        for operation in 0..=disk.operations() {
            check_recovery(&before, operation, &disk.before(operation).power_cut(), 0);
            points += 1;
        }
    }
    println!("{points} crash points");
}

#[test]
fn a_failing_disk_and_then_a_power_cut_lose_nothing() {
    // The runs spend their time waiting to try again, so they go side by side.
    std::thread::scope(|scope| {
        for seed in 0..24 {
            scope.spawn(move || {
                let disk = SimDisk::new(seed);
                let before = workload(&disk, 12);
                for operation in (0..=disk.operations()).rev().step_by(16) {
                    check_recovery(&before, operation, &disk.before(operation).power_cut(), 0);
                }
            });
        }
    });
}

#[test]
fn a_start_on_a_disk_that_fails_every_write_delivers_what_waits() {
    for seed in 0..4 {
        let disk = SimDisk::new(seed);
        let (fixture, _lock) = fixture_on(&disk);
        fixture.a.get().open_fails = Some(thadam_core::plugin::Failure::fatal("down"));
        fixture.input.send(numbered(0..3));
        let pipeline = fixture.start_on(disk.dir());
        pipeline.until(|status| status.sinks[0].waiting == 3);
        pipeline.stop();

        fixture.a.get().open_fails = None;
        disk.fail_one_in(1);
        let pipeline = fixture.start_on(disk.dir());
        pipeline.until(|status| status.sinks[0].delivered == 3);
        fixture.input.send(numbered([4]));
        disk.fail_one_in(0);
        pipeline.settled(1);
        pipeline.stop();
        assert_eq!(fixture.a.numbers(), [0, 1, 2, 4]);
    }
}

fn quarantine_files(disk: &SimDisk) -> usize {
    disk.dir().join("quarantine").join("a").names().unwrap().len()
}

/// What a killed process wrote without a sync must not be relied on by the next one.
#[test]
fn a_kill_and_then_a_power_cut_during_the_recovery_lose_nothing() {
    let disk = SimDisk::new(2);
    let before = workload(&disk, 0);
    let mut random = fastrand::Rng::with_seed(2);
    for operation in 0..=disk.operations() {
        let killed = disk.before(operation);
        let in_mid_edit = quarantine_files(&killed) > 1;
        let (fixture, _lock) = fixture_on(&killed);
        // Sink `a` refuses everything, so it only rewrites quarantine, and `b` is down.
        fixture.a.get().refuses = Some("n");
        fixture.a.get().never_sends_them = true;
        fixture.b.get().open_fails = Some(thadam_core::plugin::Failure::fatal("down"));
        let pipeline = fixture.start_on(killed.dir());
        pipeline.until(|status| status.sinks[0].waiting + status.sinks[0].retrying == 0);
        let counted =
            pipeline.until(|status| status.sinks[1].plugin.failures > 0).sinks[1].possibly_lost;
        pipeline.stop();
        let all = 0..=killed.operations();
        let cuts = if in_mid_edit { all.collect() } else { vec![random.u64(all)] };
        for cut in cuts {
            let outcome = || killed.before(cut).power_cut();
            let emptiest = (0..32).map(|_| outcome()).min_by_key(quarantine_files).unwrap();
            for disk in [outcome(), emptiest] {
                check_recovery(&before, operation, &disk, counted);
            }
        }
    }
}

#[test]
fn a_power_cut_repeats_nothing_after_a_quiet_spell_or_a_stop() {
    let disk = SimDisk::new(0);
    let (fixture, _lock) = fixture_on(&disk);
    let waiting = || {
        Log::stopped(Found::in_dir(&disk.power_cut().dir()).unwrap(), Arc::new(Everything))
            .unwrap()
            .backlog("a")
            .waiting
    };
    let repeats_nothing = || (0..32).all(|_| waiting() == 0);
    let pipeline = fixture.start_on(disk.dir());
    fixture.input.send(numbered(0..2));
    pipeline.settled(2);
    pipeline.until(|_| repeats_nothing());
    fixture.input.send(numbered(4..6));
    pipeline.settled(4);
    pipeline.stop();
    assert!(repeats_nothing());
}

/// The directory that version 0.1.0 wrote, with its sink `out` as the sink `a`.
fn disk_of_format_1(seed: u64) -> SimDisk {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../thadam-cli/tests/durability/format-1");
    let disk = SimDisk::new(seed);
    for folder in ["wal", "cursors", "quarantine/out", "sources"] {
        for file in Path::new(stored).join(folder).read_dir().unwrap().map(Result::unwrap) {
            let name = file.file_name().to_str().unwrap().replace("out", "a");
            let bytes = std::fs::read(file.path()).unwrap();
            disk.put(&folder.replace("out", "a"), &name, &bytes).unwrap();
        }
    }
    disk
}

fn source_state(disk: &SimDisk) -> Vec<u8> {
    let state = disk.dir().join("sources").load("log.state", Magic::new(*b"THDSRC", 1));
    state.unwrap().unwrap()
}

/// Delivers what waits and one new message, and retries the stored entry, which is not JSON.
fn run_to_the_end(disk: &SimDisk, new: u64) -> Fixture {
    let (fixture, _lock) = fixture_on(disk);
    fixture.a.get().refuses = None;
    let pipeline = fixture.start_on(disk.dir());
    fixture.input.send(numbered([new]));
    pipeline.settled(1);
    assert_eq!(fixture.operator().retry(&of_sink("a")).unwrap(), 1);
    let sink = &pipeline.settled(1).sinks[0];
    assert_eq!((sink.quarantined, sink.damaged, sink.skipped, sink.dropped), (1, 0, 0, 0));
    pipeline.stop();
    fixture
}

#[test]
fn format_1_opens_whole_after_a_power_cut_at_any_point_of_its_first_run() {
    for seed in 0..3 {
        let disk = disk_of_format_1(seed);
        let (stored, state) = (disk.operations(), source_state(&disk));
        let first = run_to_the_end(&disk, 8);
        assert_eq!(first.a.numbers(), [3, 4, 5, 6, 7, 8]);
        let whole = first.a.get().envelopes.clone();
        let acknowledged = first.input.queue().acknowledged[0].1;

        for operation in stored..=disk.operations() {
            let cut = disk.before(operation).power_cut();
            let mut again = run_to_the_end(&cut, 1000).a.get().envelopes.clone();
            let context = format!("seed {seed}, power cut before operation {operation}: {again:?}");
            assert_eq!(again.pop().as_ref().map(number), Some(1000), "{context}");
            assert!(again.iter().all(|envelope| whole.contains(envelope)), "{context}");
            let arrived = [arrived_by(&first.a, operation), again].concat();
            let owed = &whole[..whole.len() - usize::from(operation < acknowledged)];
            assert!(owed.iter().all(|envelope| arrived.contains(envelope)), "{context}");
            assert_eq!(source_state(&cut), state, "{context}");
        }
    }
}
