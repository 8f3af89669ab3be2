//! Appenders, readers and an operator at work together.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use thadam_wal::sim::SimDisk;
use thadam_wal::{Finding, Inspection, NewFrame, OnFull, Options, Result, Wal};

use crate::support::*;

const WRITERS: u64 = 4;

/// Each thread commits `frames`, retrying failures. Returns each id with `stamp` at its commit.
fn write_together(wal: &Wal, frames: u64, stamp: impl Fn() -> u64 + Sync) -> Vec<(u64, u64)> {
    let write = |writer: u64| {
        let mut appender = wal.appender();
        let commit = |id| {
            while appender.commit(NewFrame::new(&body(id), COUNT as u32, time(0))).is_err() {}
            (id, stamp())
        };
        (0..frames).map(|frame| frame * WRITERS + writer).map(commit).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..WRITERS).map(|it| scope.spawn(move || write(it))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn assert_each_writer_in_order(ids: &[u64]) {
    for writer in 0..WRITERS {
        let own = ids.iter().filter(|&id| id % WRITERS == writer);
        assert!(own.is_sorted_by(|a, b| a < b), "{ids:?}");
    }
}

#[test]
fn appenders_that_commit_together_share_a_sync() {
    let disk = SimDisk::new(1);
    let (wal, mut cursor) = open(&disk.dir(), options(LARGE));
    disk.set_sync_time(Duration::from_millis(10));
    let before = disk.operations();
    let commits = write_together(&wal, 25, || 0).len();
    assert!(disk.operations() - before < 2 * commits as u64, "each had its own write and sync");
    let delivered = deliver(&mut cursor);
    assert_eq!(delivered.len(), commits);
    assert_each_writer_in_order(&delivered);
}

#[test]
fn a_power_cut_tears_no_acknowledged_frame_from_a_group() {
    let disk = SimDisk::new(2);
    let (wal, _cursor) = open(&disk.dir(), options(64 << 10));
    disk.set_sync_time(Duration::from_millis(2));
    let acknowledged = write_together(&wal, 15, || disk.operations());
    for operation in (0..=disk.operations()).flat_map(|operation| [operation; 4]) {
        let after = disk.before(operation).power_cut();
        let found = deliver(&mut open(&after.dir(), options(64 << 10)).1);
        assert_each_writer_in_order(&found);
        assert!(acknowledged.iter().all(|(id, at)| *at > operation || found.contains(id)));
    }
}

#[test]
fn a_failed_group_is_stored_once_by_its_retries() {
    let disk = SimDisk::new(3);
    let (wal, _cursor) = open(&disk.dir(), options(LARGE));
    disk.set_sync_time(Duration::from_millis(1));
    disk.fail_one_in(6);
    write_together(&wal, 25, || 0);
    let mut found = deliver(&mut open(&disk.power_cut().dir(), options(LARGE)).1);
    assert_each_writer_in_order(&found);
    found.sort_unstable();
    assert_eq!(found, ids(0..25 * WRITERS));
}

/// Calls `watch` again and again while the writers work, and once after.
fn while_writing(wal: &Wal, frames: u64, mut watch: impl FnMut() + Send) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Acquire) {
                watch();
            }
            watch();
        });
        write_together(wal, frames, || 0);
        done.store(true, Ordering::Release);
    });
}

#[test]
fn delivered_and_dropped_add_up_while_a_reader_races_the_drops() {
    let scratch = Scratch::new();
    let (wal, mut cursor) =
        open(&scratch.dir, Options { on_full: OnFull::DropOldest, ..options(2048) });
    let mut delivered = Vec::new();
    while_writing(&wal, 150, || delivered.extend(deliver(&mut cursor)));
    assert_each_writer_in_order(&delivered);
    assert_eq!(
        delivered.len() as u64 * COUNT + wal.log().backlog("out").losses.dropped,
        150 * WRITERS * COUNT
    );
}

#[test]
fn inspecting_a_busy_log_finds_no_damage() {
    let scratch = Scratch::new();
    let (wal, _) = open_all(&scratch.dir, options(256 << 10), &[]).unwrap();
    let sound = |finding: Finding<'_>| -> Result<()> {
        assert!(!matches!(finding, Finding::Damage { .. }), "{finding:?}");
        Ok(())
    };
    while_writing(&wal, 500, || Inspection::of(&scratch.dir).unwrap().scan(0, sound).unwrap());
}
