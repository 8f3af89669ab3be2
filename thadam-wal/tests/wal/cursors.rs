//! Where cursors start, resume and rewind to.

use std::fs;
use std::time::{Duration, SystemTime};

use thadam_wal::sim::SimDisk;
use thadam_wal::{NewFrame, OnFull, Options, Resume};

use crate::support::*;

#[test]
fn what_was_read_but_not_delivered_comes_again() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, options(SMALL));
    commit_all(&wal, 0..10);
    deliver(&mut cursor);
    commit_all(&wal, 10..20);
    read_all(&mut cursor);
    let offline = stopped(&scratch.dir).unwrap();
    let (reopened, mut cursor) = open(&scratch.dir, options(SMALL));
    for backlog in [wal.log().backlog("out"), offline.backlog("out"), reopened.log().backlog("out")]
    {
        assert_eq!((backlog.waiting, backlog.oldest), (10 * COUNT, Some(time(10))));
    }
    assert_eq!(deliver(&mut cursor), ids(10..20));
    assert_eq!(reopened.log().backlog("out").oldest, None);
}

#[test]
fn what_was_passed_ahead_of_its_delivery_is_unconfirmed_until_the_next_advance() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) = open(&disk.dir(), options(SMALL));
    commit_all(&wal, 0..4);
    read_all(&mut cursor);
    cursor.advance_durably(&Default::default()).unwrap();

    let disk = disk.power_cut();
    stopped(&disk.dir()).unwrap().rewind("out", time(3)).unwrap();
    let (_, mut cursor) = open(&disk.dir(), options(SMALL));
    assert_eq!(cursor.unconfirmed(), 4 * COUNT);
    assert_eq!(deliver(&mut cursor), [3]);
    assert_eq!(open(&disk.dir(), options(SMALL)).1.unconfirmed(), 0);
}

#[test]
fn a_reader_far_behind_catches_up_from_the_disk() {
    let (wal, mut cursor) = open(&SimDisk::new(0).dir(), options(LARGE));
    let mut appender = wal.appender();
    let frame = |number: u8| vec![number; 100 << 10];
    (0..20).for_each(|number| appender.commit(NewFrame::new(&frame(number), 1, time(0))).unwrap());
    let mut read = Vec::new();
    (0..20).for_each(|_| drop(cursor.read(&mut read).unwrap()));
    assert!(read == (0..20).map(frame).collect::<Vec<_>>().concat());
}

#[test]
fn an_unreadable_cursor_resumes_at_the_end_that_its_sink_chose() {
    for content in [&[][..], &[0; 37], b"THDCUR\x01\0 and then not a cursor at all"] {
        for (resume, expected) in [(Resume::Oldest, ids(0..10)), (Resume::Newest, ids(0..0))] {
            let scratch = Scratch::new();
            let (wal, mut cursor) = open(&scratch.dir, options(SMALL));
            commit_all(&wal, 0..5);
            deliver(&mut cursor);
            commit_all(&wal, 5..10);
            fs::write(scratch.cursor_file(), content).unwrap();
            open_all(&scratch.dir, options(SMALL), &[("out", resume)]).unwrap();
            assert_eq!(deliver(&mut open(&scratch.dir, options(SMALL)).1), expected);
        }
    }
}

#[test]
fn a_cursor_that_points_at_reclaimed_data_misses_it_and_goes_on_at_the_oldest_frame() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, options(SMALL));
    let old = fs::read(scratch.cursor_file()).unwrap();
    for id in 0..100 {
        commit(&wal, id).unwrap();
        deliver(&mut cursor);
    }
    fs::write(scratch.cursor_file(), old).unwrap();
    let held = frames(&scratch.dir).len() as u64;
    assert!(held < 100);
    let drained = read_all(&mut open(&scratch.dir, options(SMALL)).1);
    assert_eq!(drained.ids, ids(100 - held..100));
    assert_eq!(drained.damage, [(0..(100 - held) * COUNT, vec![])]);
}

#[test]
fn a_frame_from_the_future_holds_up_no_expiry_and_widens_no_rewind() {
    let retaining = Options { retain_for: Some(Duration::from_millis(100)), ..options(SMALL) };
    let next_year = SystemTime::now() + Duration::from_secs(365 * 86_400);
    for ahead in [1, 10] {
        let (wal, mut cursor) = open(&SimDisk::new(0).dir(), retaining.clone());
        for id in 0..ahead {
            wal.appender().commit(NewFrame::new(&body(id), COUNT as u32, next_year)).unwrap();
        }
        commit_all(&wal, ahead..30);
        deliver(&mut cursor);
        assert_eq!(wal.log().rewind("out", time(28)).unwrap(), 2 * COUNT);
        assert_eq!(wal.log().rewind("out", time(0)).unwrap(), 28 * COUNT);
        deliver(&mut cursor);
        wal.expire(time(200), None).unwrap();
        assert_eq!(wal.log().usage().bytes, 0);
    }
}

#[test]
fn a_new_sink_starts_at_the_oldest_frame_and_a_removed_one_holds_nothing_back() {
    let dir = SimDisk::new(0).dir();
    let (wal, mut cursor) = open(&dir, options(SMALL));
    commit_all(&wal, 0..10);
    deliver(&mut cursor);
    commit(&wal, 10).unwrap();

    let other = [("new", Resume::Newest)];
    let (_, mut cursors) = open_all(&dir, options(SMALL), &other).unwrap();
    assert_eq!(deliver(&mut cursors[0]), ids(0..11));
    assert_eq!(stopped(&dir).unwrap().usage().owed_bytes, 0);
    assert_eq!(read_all(&mut open(&dir, options(SMALL)).1).ids, [10], "it came back");

    let (wal, mut cursors) = open_all(&dir, options(SMALL), &other).unwrap();
    for id in 11..200 {
        commit(&wal, id).unwrap();
        assert_eq!(deliver(&mut cursors[0]), [id]);
    }
}

#[test]
fn rewind_goes_back_to_a_time_and_never_forward() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) = open(&disk.dir(), options(SMALL));
    commit_all(&wal, 0..30);
    assert_eq!(wal.log().rewind("out", time(20)).unwrap(), 0);
    assert_eq!(deliver(&mut cursor), ids(0..30));
    cursor.sync().unwrap();

    assert_eq!(wal.log().rewind("out", time(99)).unwrap(), 0);
    assert_eq!(wal.log().rewind("out", time(20)).unwrap(), 10 * COUNT);
    cursor.advance().unwrap();
    assert_eq!(read_all(&mut cursor).ids, ids(20..30));

    let disk = disk.power_cut();
    assert_eq!(stopped(&disk.dir()).unwrap().rewind("out", time(7)).unwrap(), 13 * COUNT);
    assert_eq!(deliver(&mut open(&disk.power_cut().dir(), options(SMALL)).1), ids(7..30));
}

#[test]
fn rewind_finds_frames_from_before_the_clock_was_set_back() {
    let dir = SimDisk::new(0).dir();
    let (wal, mut cursor) = open(&dir, options(SMALL));
    let order = [ids(100..110), ids(500..505), ids(0..15)].concat();
    order.iter().for_each(|&id| commit(&wal, id).unwrap());
    deliver(&mut cursor);
    let (wal, mut cursor) = open(&dir, options(SMALL));
    wal.log().rewind("out", time(502)).unwrap();
    assert_eq!(deliver(&mut cursor), order[12..]);
}

#[test]
fn what_was_dropped_while_in_hand_is_counted_if_it_is_never_delivered() {
    let options = Options { on_full: OnFull::DropOldest, ..options(SMALL) };
    let (wal, mut cursor) = open(&SimDisk::new(0).dir(), options);
    commit_all(&wal, 0..3);
    read_all(&mut cursor);
    commit_all(&wal, 3..200);
    let before = wal.log().backlog("out");
    drop(cursor);
    let after = wal.log().backlog("out");
    assert_eq!(after.losses.dropped, before.losses.dropped + 3 * COUNT);
    assert_eq!(after.losses.dropped + after.waiting, 200 * COUNT);
}

#[test]
fn a_synced_cursor_outlasts_a_power_cut_though_the_process_that_made_it_was_killed() {
    let disk = SimDisk::new(0);
    open(&disk.dir(), options(LARGE));
    for operation in 0..=disk.operations() {
        let killed = disk.before(operation);
        let (wal, mut cursor) = open(&killed.dir(), options(LARGE));
        commit_all(&wal, 0..2);
        deliver(&mut cursor);
        cursor.sync().unwrap();
        for _ in 0..16 {
            let (_, mut cursor) = open(&killed.power_cut().dir(), options(LARGE));
            assert_eq!(read_all(&mut cursor), Drained::default(), "killed at {operation}");
        }
    }
}
