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
fn outage(site: &Site, pipeline: &Started) -> tokio::sync::OwnedMutexGuard<()> {
    (0..BACKLOG).step_by(100).for_each(|first| site.input.send(numbered(first..first + 100)));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG);
    let turn = Arc::clone(&site.a.get().turn).try_lock_owned().unwrap();
    site.a.get().open_fails = None;
    pipeline.until(|_| !site.a.get().batches.is_empty());
    turn
}

#[test]
fn live_messages_pass_a_backlog_which_follows_in_order() {
    let mut site = Site::new(ANY);
    site.delivery = "{ order: live_first }";
    site.a.get().open_fails = down();
    let pipeline = site.start();
    let turn = outage(&site, &pipeline);
    site.input.send(numbered([BACKLOG]));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG + 1);
    drop(turn);

    assert_eq!(pipeline.settled(BACKLOG + 1).sinks[0].delivered, BACKLOG + 1);
    let mut numbers = site.a.numbers();
    let place = numbers.iter().position(|&number| number == BACKLOG).unwrap();
    assert!(place < 100, "only the batch under way may come first: {place}");
    numbers.remove(place);
    assert_eq!(numbers, Vec::from_iter(0..BACKLOG));
}

#[test]
fn with_live_first_a_kill_at_any_moment_loses_nothing_and_repeats_one_batch() {
    let (mut site, disk) = (Site::new(ANY), SimDisk::new(0));
    site.delivery = "{ order: live_first }";
    site.a.get().open_fails = down();
    site.a.get().disk = Some(disk.clone());
    let pipeline = site.start_on(disk.dir());
    let turn = outage(&site, &pipeline);
    site.input.send(numbered(BACKLOG..BACKLOG + 10));
    pipeline.until(|status| status.sinks[0].waiting == BACKLOG + 10);
    let first = disk.operations();
    drop(turn);
    pipeline.settled(BACKLOG + 10);
    pipeline.stop();

    let (numbers, arrivals) = (site.a.numbers(), site.a.get().arrivals.clone());
    for operation in first..=disk.operations() {
        let mut after = Site::new(ANY);
        after.delivery = site.delivery;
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
    let mut site = Site::new(ANY);
    site.delivery = "{ order: live_first, max_messages_per_second: 5 }";
    site.b.get().open_fails = Some(Failure::fatal("not in this test"));
    let disk = SimDisk::new(0);
    for round in 0..30 {
        site.a.get().open_fails = down();
        let pipeline = site.start_on(disk.dir());
        site.input.send(numbered(round * 1000..round * 1000 + 999));
        pipeline.until(|status| status.sources[0].captured == 999);
        site.a.get().batches.clear();
        let turn = Arc::clone(&site.a.get().turn).try_lock_owned().unwrap();
        site.a.get().open_fails = None;
        pipeline.until(|_| !site.a.get().batches.is_empty());
        site.input.send(numbered([round * 1000 + 999]));
        pipeline.until(|status| status.sources[0].captured == 1000);
        drop(turn);
        pipeline.until(|_| site.a.numbers().contains(&(round * 1000 + 999)));
        pipeline.stop();
    }
    site.delivery = "{ order: live_first }";
    site.start_on(disk.dir()).until(|status| status.sinks[0].waiting == 0);
    assert_eq!(site.a.numbers().into_iter().collect::<HashSet<_>>().len(), 30_000);
}

#[test]
fn a_new_sink_that_starts_now_sends_no_history() {
    let mut site = Site::new(ANY);
    site.a.get().open_fails = down();
    site.delivery = "{ start: now }";
    let pipeline = site.start();
    site.input.send(numbered(0..3));
    pipeline.until(|status| status.sinks[0].waiting == 3);
    pipeline.stop();
    site.a.get().open_fails = None;
    site.start().settled(0);
    assert_eq!(site.a.numbers(), [0, 1, 2], "what was captured since its first start is owed");

    let mut pipeline = site.pipeline();
    pipeline.storage.sinks[0].id = "new".to_owned();
    let pipeline = start(pipeline, thadam_wal::Dir::at(&site.storage().data_dir));
    site.input.send(numbered([3]));
    pipeline.settled(1);
    assert_eq!(site.a.numbers(), [0, 1, 2, 3]);
}

#[test]
fn what_grows_too_old_is_counted_and_not_sent_also_while_the_sink_is_down() {
    let mut site = Site::new(ANY);
    site.delivery = "{ max_age: 1s }";
    site.a.get().write_fails = [Failure::interrupted("cut")].into();
    let turn = Arc::clone(&site.a.get().turn).try_lock_owned().unwrap();
    let pipeline = site.start();
    site.input.send(numbered(0..500));
    pipeline.until(|_| !site.a.get().batches.is_empty());
    site.a.get().open_fails = down();
    drop(turn);
    let status = pipeline.until(|status| status.sinks[0].expired == 500);
    assert_eq!((status.sinks[0].waiting, status.sinks[0].delivered), (0, 0));

    site.a.get().envelopes.clear();
    site.a.get().open_fails = None;
    pipeline.until(|status| status.ready);
    site.input.send(numbered([500]));
    pipeline.settled(501);
    pipeline.stop();
    assert_eq!(site.a.numbers(), [500]);
    assert_eq!(site.operator().status().unwrap().sinks[0].expired, 500);
}

#[test]
fn a_cap_spreads_a_backlog_out() {
    for cap in ["{ max_messages_per_second: 20 }", "{ max_bytes_per_second: 2800 }"] {
        let mut site = Site::new(ANY);
        site.delivery = cap;
        let (pipeline, began) = (site.start(), Instant::now());
        site.input.send(numbered(0..41));
        pipeline.settled(41);
        // It is two seconds' worth, of which the first may go at once.
        assert!(began.elapsed() > Duration::from_secs(1), "{cap}");
        assert_eq!(site.a.numbers(), Vec::from_iter(0..41));
    }
}

#[test]
fn a_sink_that_gathers_leaves_its_messages_in_the_wal_until_it_has_waited_or_the_input_ends() {
    let site = Site::new(ANY);
    site.a.get().needs.max_wait = Duration::from_secs(3600);
    let pipeline = site.start();
    for number in 0..3 {
        site.input.send(numbered([number]));
        pipeline.until(|status| status.sinks[1].delivered == number + 1);
    }
    pipeline.stop();
    assert_eq!(site.operator().status().unwrap().sinks[0].waiting, 3);

    site.a.get().needs.max_wait = Duration::from_millis(200);
    site.start().settled(0);
    assert_eq!((site.a.numbers(), site.a.get().batches.len()), (vec![0, 1, 2], 1));
}

#[test]
fn a_skip_gives_up_a_backlog_and_counts_it_running_or_stopped() {
    let site = Site::new(ANY);
    site.a.get().refuses = Some("n");
    let pipeline = site.start();
    let mut times = Vec::new();
    for first in [0, 10, 20] {
        times.push(SystemTime::now());
        site.input.send(numbered(first..first + 10));
        pipeline.until(|status| status.sinks[0].waiting == first + 10);
    }
    assert_eq!(site.operator().skip("a", Some(times[1])).unwrap(), 10);
    pipeline.stop();
    assert_eq!(site.operator().skip("a", Some(times[2])).unwrap(), 10);

    let pipeline = site.start();
    let status = pipeline.until(|status| status.sinks[0].plugin.failures > 0);
    assert_eq!((status.sinks[0].waiting, status.sinks[0].skipped), (10, 20));
    assert_eq!(site.operator().skip("a", None).unwrap(), 10);
    site.a.get().refuses = None;
    site.input.send(numbered([30]));
    assert_eq!(pipeline.settled(1).sinks[0].skipped, 30);
    assert_eq!((site.a.numbers(), site.b.numbers().len()), (vec![30], 31));
}
