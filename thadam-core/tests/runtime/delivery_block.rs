//! A sink's `delivery` block, gathering, and `skip`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use thadam_core::plugin::Failure;
use thadam_wal::sim::SimDisk;

use crate::memory::*;

const BACKLOG: u64 = 5000;

fn down() -> Option<Failure> {
    Some(Failure::interrupted("down"))
}

/// Leaves `BACKLOG` messages waiting for sink `a`, and makes its next write wait for its turn.
fn outage(fixture: &Fixture, pipeline: &Started) -> tokio::sync::OwnedMutexGuard<()> {
    (0..BACKLOG).step_by(100).for_each(|first| fixture.input.send(numbered(first..first + 100)));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG);
    let turn = Arc::clone(&fixture.a.get().turn).try_lock_owned().unwrap();
    fixture.a.get().open_fails = None;
    pipeline.until(|_| !fixture.a.get().batches.is_empty());
    turn
}

#[test]
fn live_messages_pass_a_backlog_which_follows_in_order() {
    let mut fixture = Fixture::new(ANY);
    fixture.delivery = "{ order: live_first }";
    fixture.a.get().open_fails = down();
    let pipeline = fixture.start();
    let turn = outage(&fixture, &pipeline);
    fixture.input.send(numbered([BACKLOG]));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG + 1);
    drop(turn);

    assert_eq!(pipeline.settled(BACKLOG + 1).sinks[0].delivered, BACKLOG + 1);
    let mut numbers = fixture.a.numbers();
    let place = numbers.iter().position(|&number| number == BACKLOG).unwrap();
    assert!(place < 100, "only the batch under way may come first: {place}");
    numbers.remove(place);
    assert_eq!(numbers, Vec::from_iter(0..BACKLOG));
}

#[test]
fn with_live_first_a_kill_at_any_moment_loses_nothing_and_repeats_one_batch() {
    let (mut fixture, disk) = (Fixture::new(ANY), SimDisk::new(0));
    fixture.delivery = "{ order: live_first }";
    fixture.a.get().open_fails = down();
    fixture.a.get().disk = Some(disk.clone());
    let pipeline = fixture.start_on(disk.dir());
    let turn = outage(&fixture, &pipeline);
    fixture.input.send(numbered(BACKLOG..BACKLOG + 10));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG + 10);
    let first = disk.operations();
    drop(turn);
    pipeline.settled(BACKLOG + 10);
    pipeline.stop();

    let (numbers, arrivals) = (fixture.a.numbers(), fixture.a.get().arrivals.clone());
    for operation in first..=disk.operations() {
        let mut after = Fixture::new(ANY);
        after.delivery = fixture.delivery;
        after.b.get().open_fails = Some(Failure::fatal("not in this test"));
        let pipeline = after.start_on(disk.before(operation).dir());
        pipeline.until(|status| status.sinks[0].waiting == 0);
        pipeline.stop();

        let arrived = arrivals.partition_point(|arrival| *arrival <= operation);
        let again: HashSet<u64> = after.a.numbers().into_iter().collect();
        assert!(numbers[arrived..].iter().all(|it| again.contains(it)), "lost at {operation}");
        let repeated = (0..arrived).filter(|&place| again.contains(&numbers[place]));
        let batches: HashSet<u64> = repeated.map(|place| arrivals[place]).collect();
        assert!(batches.len() <= 1, "{} batches were repeated at {operation}", batches.len());
    }
}

#[test]
#[ignore = "takes half a minute"]
fn live_messages_still_go_first_after_more_outages_than_a_cursor_has_ranges() {
    let mut fixture = Fixture::new(ANY);
    fixture.delivery = "{ order: live_first, max_messages_per_second: 5 }";
    fixture.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let disk = SimDisk::new(0);
    for round in 0..30 {
        fixture.a.get().open_fails = down();
        let pipeline = fixture.start_on(disk.dir());
        fixture.input.send(numbered(round * 1000..round * 1000 + 999));
        pipeline.until(|status| status.sources[0].captured == 999);
        fixture.a.get().batches.clear();
        let turn = Arc::clone(&fixture.a.get().turn).try_lock_owned().unwrap();
        fixture.a.get().open_fails = None;
        pipeline.until(|_| !fixture.a.get().batches.is_empty());
        fixture.input.send(numbered([round * 1000 + 999]));
        pipeline.until(|status| status.sources[0].captured == 1000);
        drop(turn);
        pipeline.until(|_| fixture.a.numbers().contains(&(round * 1000 + 999)));
        pipeline.stop();
    }
    fixture.delivery = "{ order: live_first }";
    fixture.start_on(disk.dir()).until(|status| status.sinks[0].waiting == 0);
    assert_eq!(fixture.a.numbers().into_iter().collect::<HashSet<_>>().len(), 30_000);
}

#[test]
fn a_new_sink_that_starts_now_sends_no_history() {
    let mut fixture = Fixture::new(ANY);
    fixture.a.get().open_fails = down();
    fixture.delivery = "{ start: now }";
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..3));
    pipeline.until(|status| status.sinks[0].waiting == 3);
    pipeline.stop();
    fixture.a.get().open_fails = None;
    fixture.start().settled(0);
    assert_eq!(fixture.a.numbers(), [0, 1, 2], "what was captured since its first start is owed");

    let mut pipeline = fixture.pipeline();
    pipeline.storage.sinks[0].id = "new".to_owned();
    let pipeline = start(pipeline, thadam_wal::Dir::at(&fixture.storage().data_dir));
    fixture.input.send(numbered([3]));
    pipeline.settled(1);
    assert_eq!(fixture.a.numbers(), [0, 1, 2, 3]);
}

#[test]
fn what_grows_too_old_is_counted_and_not_sent_also_while_the_sink_is_down() {
    let mut fixture = Fixture::new(ANY);
    fixture.delivery = "{ max_age: 1s }";
    fixture.a.get().write_fails = [Failure::interrupted("cut")].into();
    let turn = Arc::clone(&fixture.a.get().turn).try_lock_owned().unwrap();
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..500));
    pipeline.until(|_| !fixture.a.get().batches.is_empty());
    fixture.a.get().open_fails = down();
    drop(turn);
    let status = pipeline.until(|status| status.sinks[0].expired == 500);
    assert_eq!((status.sinks[0].waiting, status.sinks[0].delivered), (0, 0));

    fixture.a.get().envelopes.clear();
    fixture.a.get().open_fails = None;
    pipeline.until(|status| status.ready);
    fixture.input.send(numbered([500]));
    pipeline.settled(501);
    pipeline.stop();
    assert_eq!(fixture.a.numbers(), [500]);
    assert_eq!(fixture.operator().status().unwrap().sinks[0].expired, 500);
}

#[test]
fn a_cap_spreads_a_backlog_out() {
    for cap in ["{ max_messages_per_second: 20 }", "{ max_bytes_per_second: 2800 }"] {
        let mut fixture = Fixture::new(ANY);
        fixture.delivery = cap;
        let (pipeline, began) = (fixture.start(), Instant::now());
        fixture.input.send(numbered(0..41));
        pipeline.settled(41);
        // It is two seconds' worth, of which the first may go at once.
        assert!(began.elapsed() > Duration::from_secs(1), "{cap}");
        assert_eq!(fixture.a.numbers(), Vec::from_iter(0..41));
    }
}

#[test]
fn a_live_message_waits_for_a_second_of_a_cap_that_the_sink_keeps_to_itself() {
    let mut fixture = Fixture::new(ANY);
    fixture.delivery = "{ order: live_first, max_messages_per_second: 5 }";
    fixture.a.get().needs.throttles_itself = true;
    fixture.a.get().open_fails = down();
    let pipeline = fixture.start();
    let turn = outage(&fixture, &pipeline);
    fixture.input.send(numbered([BACKLOG]));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG + 1);
    drop(turn);

    pipeline.until(|_| fixture.a.numbers().contains(&BACKLOG));
    let place = fixture.a.numbers().iter().position(|&number| number == BACKLOG).unwrap();
    assert!(place <= 5, "{place}");
}

#[test]
fn a_sink_that_gathers_leaves_its_messages_in_the_wal_until_it_has_waited_or_the_input_ends() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().needs.max_wait = Duration::from_secs(3600);
    let pipeline = fixture.start();
    for number in 0..3 {
        fixture.input.send(numbered([number]));
        pipeline.until(|status| status.sinks[1].delivered == number + 1);
    }
    pipeline.stop();
    assert_eq!(fixture.operator().status().unwrap().sinks[0].waiting, 3);

    fixture.a.get().needs.max_wait = Duration::from_millis(200);
    fixture.start().settled(0);
    assert_eq!((fixture.a.numbers(), fixture.a.get().batches.len()), (vec![0, 1, 2], 1));
}

#[test]
fn a_skip_gives_up_a_backlog_and_counts_it_running_or_stopped() {
    let fixture = Fixture::new(ANY);
    fixture.a.get().refuses = Some("n");
    let pipeline = fixture.start();
    let mut times = Vec::new();
    for first in [0, 10, 20] {
        times.push(SystemTime::now());
        fixture.input.send(numbered(first..first + 10));
        pipeline.until(|status| status.sinks[0].waiting == first + 10);
    }
    assert_eq!(fixture.operator().skip("a", Some(times[1])).unwrap(), 10);
    pipeline.stop();
    assert_eq!(fixture.operator().skip("a", Some(times[2])).unwrap(), 10);

    let pipeline = fixture.start();
    let status = pipeline.until(|status| status.sinks[0].plugin.failures > 0);
    assert_eq!((status.sinks[0].waiting, status.sinks[0].skipped), (10, 20));
    assert_eq!(fixture.operator().skip("a", None).unwrap(), 10);
    fixture.a.get().refuses = None;
    fixture.input.send(numbered([30]));
    assert_eq!(pipeline.settled(1).sinks[0].skipped, 30);
    assert_eq!((fixture.a.numbers(), fixture.b.numbers().len()), (vec![30], 31));
}

#[test]
fn a_batch_that_is_being_sent_during_a_skip_counts_as_delivered_or_as_skipped() {
    for (fails, delivered, skipped) in [(false, 3, 2), (true, 0, 5)] {
        let fixture = Fixture::new(ANY);
        let (pipeline, turn) = (fixture.start(), fixture.a.get().turn.clone());
        let held = turn.blocking_lock();
        fixture.input.send(numbered(0..3));
        pipeline.until(|_| !fixture.a.get().batches.is_empty());
        fixture.input.send(numbered(3..5));
        pipeline.until(|status| status.sinks[0].waiting == 5);
        assert_eq!(fixture.operator().skip("a", None).unwrap(), 2);
        if fails {
            fixture.a.get().write_fails.push_back(Failure::transient("down"));
            fixture.a.get().open_fails = Some(Failure::transient("down"));
        }
        drop(held);
        let sink = pipeline.settled(5).sinks.remove(0);
        assert_eq!((sink.delivered, sink.skipped), (delivered, skipped));
    }
}
