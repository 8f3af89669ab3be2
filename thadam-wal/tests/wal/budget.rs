//! `max_disk`, `retain_for`, and a disk that is really full.

use std::time::Duration;

use thadam_wal::sim::SimDisk;
use thadam_wal::{Error, MAX_BODY_BYTES, NewFrame, OnFull, Options, Read, Resume, Wal};

use crate::support::*;

const RESERVE: u64 = 1 << 20;

/// Commits from `first` on until that fails. Returns the id that was refused, and why.
fn fill(wal: &Wal, first: u64) -> (u64, Error) {
    (first..first + 1000).find_map(|id| Some((id, commit(wal, id).err()?))).expect("it fills")
}

#[test]
fn block_names_the_slowest_cursor_and_resumes_once_it_delivers() {
    let disk = SimDisk::new(0);
    let sinks = [("quick", Resume::Oldest), ("slow", Resume::Oldest)];
    let (wal, mut cursors) = open_all(&disk.dir(), options(SMALL), &sinks).unwrap();
    let (refused, _) = fill(&wal, 0);
    assert_eq!(deliver(&mut cursors[0]), ids(0..refused));
    assert!(matches!(commit(&wal, refused), Err(Error::Full { holder }) if holder == "slow"));
    assert!((SMALL * 3 / 4..=SMALL).contains(&disk.bytes()));
    assert_eq!(wal.log().usage().owed_bytes, wal.log().usage().bytes);

    assert_eq!(deliver(&mut cursors[1]), ids(0..refused));
    assert_eq!(wal.log().usage().owed_bytes, 0);
    commit(&wal, refused).unwrap();
    assert_eq!(deliver(&mut cursors[1]), [refused]);
}

#[test]
fn drop_oldest_counts_only_what_a_cursor_had_not_read() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) =
        open(&disk.dir(), Options { on_full: OnFull::DropOldest, ..options(SMALL) });
    commit_all(&wal, 0..2);
    assert_eq!(read_all(&mut cursor).ids, [0, 1]);
    for id in 2..200 {
        commit(&wal, id).unwrap();
        assert!(disk.bytes() <= SMALL);
    }
    let backlog = wal.log().backlog("out");
    assert_eq!(backlog.waiting + backlog.losses.dropped, 200 * COUNT);
    assert_eq!(backlog.oldest, Some(time(0)));
    assert_eq!(deliver(&mut cursor), ids(2 + backlog.losses.dropped / COUNT..200));
}

#[test]
fn a_frame_larger_than_the_budget_waits_while_the_log_is_full() {
    let (wal, mut cursor) = open(&SimDisk::new(0).dir(), options(SMALL));
    let mut huge = vec![0; 2 << 20];
    fastrand::Rng::with_seed(0).fill(&mut huge);
    fill(&wal, 0);
    assert!(matches!(
        wal.appender().commit(NewFrame::new(&huge, 1, time(1))),
        Err(Error::Full { .. })
    ));
    deliver(&mut cursor);
    wal.appender().commit(NewFrame::new(&huge, 1, time(1))).unwrap();

    let mut read = b"kept".to_vec();
    assert!(matches!(cursor.read(&mut read), Ok(Read::Frame { .. })));
    assert!(read.strip_prefix(b"kept") == Some(&huge[..]));
    cursor.advance().unwrap();
    commit(&wal, 2).unwrap();
    assert!(wal.log().usage().bytes < SMALL);
}

#[test]
fn a_frame_larger_than_the_budget_neither_waits_for_a_small_backlog_nor_drops_it() {
    for on_full in [OnFull::Block, OnFull::DropOldest] {
        let (wal, _cursor) = open(&SimDisk::new(0).dir(), Options { on_full, ..options(SMALL) });
        let mut huge = vec![0; 2 << 20];
        fastrand::Rng::with_seed(0).fill(&mut huge);
        commit(&wal, 0).unwrap();
        wal.appender().commit(NewFrame::new(&huge, 1, time(1))).unwrap();
        let backlog = wal.log().backlog("out");
        assert_eq!((backlog.waiting, backlog.losses.dropped), (COUNT + 1, 0));
    }
}

#[test]
fn a_body_over_the_limit_is_refused() {
    let (wal, _) = open(&SimDisk::new(0).dir(), options(LARGE));
    let refused = wal.appender().commit(NewFrame::new(&vec![0; MAX_BODY_BYTES + 1], 1, time(0)));
    assert!(matches!(refused, Err(Error::TooLarge { .. })));
}

#[test]
fn retain_for_takes_only_what_is_both_delivered_and_old() {
    let disk = SimDisk::new(0);
    let retaining = Options { retain_for: Some(Duration::from_millis(100)), ..options(SMALL) };
    let (wal, mut cursor) = open(&disk.dir(), retaining.clone());
    commit_all(&wal, 0..30);
    wal.expire(time(1 << 40), None).unwrap();
    assert_eq!(deliver(&mut cursor), ids(0..30));

    let (wal, mut cursor) = open(&disk.dir(), retaining);
    wal.expire(time(115), None).unwrap();
    wal.log().rewind("out", time(0)).unwrap();
    let kept = deliver(&mut cursor);
    assert!((8..=16).contains(&kept[0]), "{kept:?}");

    wal.expire(time(130), None).unwrap();
    assert_eq!(wal.log().usage().bytes, 0);
    commit(&wal, 30).unwrap();
    assert!(
        matches!(cursor.read(&mut Vec::new()), Ok(Read::Frame { messages, .. }) if messages.start == 30 * COUNT)
    );
}

#[test]
fn a_full_disk_delivers_its_backlog_and_then_captures_again() {
    let disk = SimDisk::new(0);
    let (wal, _) = open(&disk.dir(), options(LARGE));
    disk.set_capacity(RESERVE + 8000);
    let (refused, error) = fill(&wal, 0);
    assert!(error.is_disk_full() && error.to_string().contains("/data/wal"), "{error}");

    let disk = disk.power_cut();
    open(&disk.dir(), options(LARGE));
    disk.set_capacity(disk.bytes());
    let sinks = [("out", Resume::Oldest), ("added", Resume::Oldest)];
    let (wal, mut cursors) = open_all(&disk.dir(), options(LARGE), &sinks).unwrap();
    for cursor in &mut cursors {
        assert_eq!(deliver(cursor), ids(0..refused));
    }
    cursors[0].sync().expect("a cursor needs no new space");
    assert!(cursors[1].sync().unwrap_err().is_disk_full());

    disk.set_capacity(RESERVE + 8000);
    commit(&wal, refused).unwrap();
    cursors[1].sync().unwrap();
    assert_eq!(deliver(&mut cursors[1]), [refused]);
}

#[test]
fn frames_leave_the_end_of_the_filesystem_to_other_files() {
    let disk = SimDisk::new(0);
    let (wal, _) = open(&disk.dir(), options(LARGE));
    disk.set_capacity(RESERVE + 100_000);
    fill(&wal, 0);
    assert!((RESERVE - 70_000..RESERVE + 1000).contains(&wal.log().free_bytes().unwrap()));
}

#[test]
fn an_idle_log_writes_nothing() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) =
        open(&disk.dir(), Options { retain_for: Some(Duration::ZERO), ..options(SMALL) });
    commit_all(&wal, 0..10);
    let mut tick = || {
        deliver(&mut cursor);
        cursor.sync().unwrap();
        wal.expire(time(1000), None).unwrap();
        (wal.log().usage().bytes, wal.log().backlog("out").waiting, disk.operations())
    };
    assert_eq!(tick(), tick());
}

#[test]
fn a_commit_is_one_write_and_one_sync() {
    let disk = SimDisk::new(0);
    let (wal, _) = open(&disk.dir(), options(LARGE));
    commit(&wal, 0).unwrap();
    let before = disk.operations();
    commit(&wal, 20).unwrap();
    assert_eq!(disk.operations() - before, 2);
}

#[test]
fn what_was_delivered_of_a_segment_is_not_owed() {
    let disk = SimDisk::new(0);
    let sinks = [("out", Resume::Oldest)];
    let (wal, mut cursors) = open_all(&disk.dir(), options(1 << 30), &sinks).unwrap();
    for id in 0..9 {
        commit(&wal, id).unwrap();
    }
    assert_eq!(deliver(&mut cursors[0]), ids(0..9));
    commit(&wal, 9).unwrap();
    let usage = wal.log().usage();
    assert!((1..=usage.bytes / 10).contains(&usage.owed_bytes), "{usage:?}");
}
