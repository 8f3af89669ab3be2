//! Files that were cut, altered or removed.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use thadam_wal::sim::SimDisk;
use thadam_wal::{Error, Losses};

use crate::support::*;

/// A log of `count` undelivered frames, stopped cleanly or killed.
fn backlog(max_disk: u64, count: u64, cleanly: bool) -> Scratch {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, options(max_disk));
    commit_all(&wal, 0..count);
    if cleanly {
        cursor.sync().unwrap();
    }
    scratch
}

/// Starts, reads everything, and checks that a new frame follows, also after another start.
fn restart(scratch: &Scratch, max_disk: u64) -> Drained {
    let (wal, mut cursor) = open(&scratch.dir, options(max_disk));
    let drained = read_all(&mut cursor);
    commit(&wal, 999).unwrap();
    assert_eq!(read_all(&mut cursor), Drained { ids: vec![999], damage: vec![] });
    let again = read_all(&mut open(&scratch.dir, options(max_disk)).1);
    assert_eq!(again.ids, [&drained.ids[..], &[999]].concat());
    assert_eq!(lost(&again), lost(&drained));
    drained
}

fn lost(drained: &Drained) -> Vec<u64> {
    drained.damage.iter().flat_map(|(messages, _)| messages.clone()).collect()
}

fn messages_of(id: u64) -> Vec<u64> {
    ids(id * COUNT..(id + 1) * COUNT)
}

#[test]
fn a_cut_in_the_last_frame_is_damage_if_it_is_known_to_have_been_synced() {
    for cleanly in [false, true] {
        let scratch = backlog(LARGE, 4, cleanly);
        let (snapshot, (file, last)) = (scratch.snapshot(), frames(&scratch.dir).remove(3));
        for size in (last.start..last.start + 40).chain(last.end - 64..last.end) {
            scratch.restore(&snapshot);
            edit(&file, |bytes| bytes.truncate(size));
            let drained = restart(&scratch, LARGE);
            assert_eq!(drained.ids, [0, 1, 2]);
            assert_eq!(lost(&drained), if cleanly { messages_of(3) } else { vec![] });
        }
    }
}

#[test]
fn zeros_after_the_last_frame_are_nothing() {
    let scratch = backlog(LARGE, 4, true);
    edit(&frames(&scratch.dir)[0].0, |bytes| bytes.extend([0; 100_000]));
    assert_eq!(restart(&scratch, LARGE), Drained { ids: ids(0..4), damage: vec![] });
}

#[test]
fn a_flipped_bit_costs_one_frame_whose_bytes_are_handed_over() {
    for max_disk in [SMALL, LARGE] {
        let scratch = backlog(max_disk, 8, false);
        let snapshot = scratch.snapshot();
        for (id, (file, place)) in (0..).zip(frames(&scratch.dir)) {
            for offset in [0, 5, 9, 17, 35, 36, place.len() - 1].map(|it| place.start + it) {
                scratch.restore(&snapshot);
                edit(&file, |bytes| bytes[offset] ^= 4);
                let damaged = fs::read(&file).unwrap()[place.clone()].to_vec();
                let drained = restart(&scratch, max_disk);
                assert_eq!(drained.ids, [ids(0..id), ids(id + 1..8)].concat());
                let [(messages, bytes)] = &drained.damage[..] else { panic!("{drained:?}") };
                assert!(bytes.starts_with(&damaged));
                // Nothing says how many messages a last frame with no header held.
                let count = if id == 7 && offset < place.start + 36 { 1 } else { COUNT };
                assert_eq!(*messages, id * COUNT..id * COUNT + count);
            }
        }
    }
}

#[test]
fn a_blank_sector_before_a_later_sync_is_damage() {
    let scratch = backlog(LARGE, 20, false);
    edit(&frames(&scratch.dir)[0].0, |bytes| bytes[1024..1536].fill(0));
    let drained = restart(&scratch, LARGE);
    assert_eq!(drained.ids.last(), Some(&19));
    assert_eq!(lost(&drained).len() as u64, (20 - drained.ids.len() as u64) * COUNT);
}

#[test]
fn a_damaged_segment_header_costs_no_frame() {
    let scratch = backlog(SMALL, 12, false);
    for (file, _) in frames(&scratch.dir) {
        edit(&file, |bytes| bytes[..28].fill(0xff));
    }
    assert_eq!(restart(&scratch, SMALL), Drained { ids: ids(0..12), damage: vec![] });
}

#[test]
fn a_missing_segment_is_reported_with_its_messages() {
    for victim in [10, 19] {
        let scratch = backlog(SMALL, 20, true);
        let frames = frames(&scratch.dir);
        let (gone, kept): (Vec<u64>, _) =
            (0..20).partition(|&id| frames[id as usize].0 == frames[victim].0);
        fs::remove_file(&frames[victim].0).unwrap();
        let drained = restart(&scratch, SMALL);
        assert_eq!(drained.ids, kept);
        assert_eq!(lost(&drained), gone.into_iter().flat_map(messages_of).collect::<Vec<_>>());
    }
}

#[test]
fn a_cursor_beyond_a_cut_tail_skips_no_new_message() {
    let scratch = backlog(LARGE, 10, false);
    deliver(&mut open(&scratch.dir, options(LARGE)).1);
    let (file, place) = frames(&scratch.dir).remove(5);
    edit(&file, |bytes| bytes.truncate(place.start));
    assert_eq!(restart(&scratch, LARGE), Drained::default());
}

#[test]
fn a_frame_is_valid_only_where_it_was_written() {
    let (ours, theirs) = (backlog(LARGE, 3, true), backlog(LARGE, 3, true));
    let (file, place) = frames(&ours.dir).remove(1);
    let foreign = fs::read(&frames(&theirs.dir)[1].0).unwrap();
    edit(&file, |bytes| bytes[place.clone()].copy_from_slice(&foreign[place]));
    assert_eq!(restart(&ours, LARGE).ids, [0, 2]);
}

#[test]
fn an_unreadable_block_holds_up_only_the_frames_on_its_page() {
    let disk = SimDisk::new(0);
    commit_all(&open(&disk.dir(), options(LARGE)).0, 0..60);
    let frames = frames(&disk.dir());
    disk.spoil_sector(&frames[0].0, 5000).unwrap();
    let (wal, mut cursor) = open(&disk.dir(), options(LARGE));
    let clear =
        |id: &u64| frames[*id as usize].1.end <= 4096 || frames[*id as usize].1.start >= 8192;
    let (readable, unreadable): (Vec<u64>, Vec<u64>) = (0..60).partition(clear);
    assert_eq!(deliver(&mut cursor), readable);
    let backlog = wal.log().backlog("out");
    assert_eq!((backlog.waiting, backlog.losses.damaged), (unreadable.len() as u64 * COUNT, 0));
    assert!(backlog.unreadable.unwrap().contains("delete that file"));

    drop(cursor);
    disk.dir().join("wal").remove(frames[0].0.file_name().unwrap().to_str().unwrap()).unwrap();
    let (wal, mut cursor) = open(&disk.dir(), options(LARGE));
    assert_eq!(lost(&read_all(&mut cursor)).len(), unreadable.len() * COUNT as usize);
    cursor.advance().unwrap();
    assert_eq!(wal.log().backlog("out").waiting, 0);
}

#[test]
fn what_a_start_could_not_read_is_kept_and_delivered_once_it_reads() {
    for (max_disk, restarts) in [(LARGE, false), (LARGE, true), (SMALL, false), (SMALL, true)] {
        let disk = SimDisk::new(0);
        commit_all(&open(&disk.dir(), options(max_disk)).0, 0..20);
        let frames = frames(&disk.dir());
        let last = &frames[19].0;
        let (hidden, mut early): (Vec<u64>, Vec<u64>) =
            (0..20).partition(|&id| frames[id as usize].0 == *last);

        disk.fail_reads_in(Some(last));
        let (mut wal, mut cursor) = open(&disk.dir(), options(max_disk));
        commit(&wal, 20).unwrap();
        early.push(20);
        assert_eq!(deliver(&mut cursor), early);
        assert!(wal.log().backlog("out").waiting > 0);

        disk.fail_reads_in(None);
        if restarts {
            (wal, cursor) = open(&disk.dir(), options(max_disk));
        }
        cursor.retry_unreadable();
        assert_eq!(deliver(&mut cursor), hidden);
        let backlog = wal.log().backlog("out");
        assert_eq!((backlog.waiting, backlog.unreadable), (0, None));
        assert_eq!(backlog.losses, Losses::default());
    }
}

#[test]
fn nothing_is_called_unreadable_once_its_last_frame_is_delivered() {
    let disk = SimDisk::new(0);
    commit_all(&open(&disk.dir(), options(LARGE)).0, 0..1);
    disk.fail_reads_in(Some(&frames(&disk.dir())[0].0));
    let (wal, mut cursor) = open(&disk.dir(), options(LARGE));
    commit(&wal, 1).unwrap();
    assert_eq!(deliver(&mut cursor), [1]);

    disk.fail_reads_in(None);
    cursor.retry_unreadable();
    let mut body = Vec::new();
    assert!(matches!(cursor.read(&mut body).unwrap(), thadam_wal::Read::Frame { .. }));
    cursor.advance().unwrap();
    // A sink does not advance after a read that gave it nothing.
    assert!(matches!(cursor.read(&mut body).unwrap(), thadam_wal::Read::End));
    let backlog = wal.log().backlog("out");
    assert_eq!((backlog.waiting, backlog.unreadable), (0, None));
}

#[test]
fn the_oldest_segments_or_all_of_them_are_missed_and_counted() {
    for victims in [1, 20] {
        let scratch = backlog(SMALL, 20, true);
        let frames = frames(&scratch.dir);
        let is_gone = |id: &u64| frames[..victims].iter().any(|it| it.0 == frames[*id as usize].0);
        let (gone, kept): (Vec<u64>, _) = (0..20).partition(is_gone);
        gone.iter().for_each(|&id| drop(fs::remove_file(&frames[id as usize].0)));
        let drained = restart(&scratch, SMALL);
        assert_eq!(drained.ids, kept);
        assert_eq!(lost(&drained), ids(0..gone.len() as u64 * COUNT));

        let (_, mut cursor) = open(&scratch.dir, options(SMALL));
        read_all(&mut cursor);
        cursor.advance().unwrap();
        let losses = stopped(&scratch.dir).unwrap().backlog("out").losses;
        assert_eq!(losses.damaged, gone.len() as u64 * COUNT);
    }
}

#[test]
fn nothing_is_acknowledged_into_a_deleted_segment() {
    let scratch = Scratch::new();
    let (wal, _) = open(&scratch.dir, options(LARGE));
    commit_all(&wal, 0..3);
    fs::remove_dir_all(scratch.dir.path().join("wal")).unwrap();
    commit_all(&wal, 3..6);
    let drained = read_all(&mut open(&scratch.dir, options(LARGE)).1);
    assert_eq!((lost(&drained), drained.ids), (ids(0..3 * COUNT), ids(3..6)));
}

#[test]
fn an_unknown_version_in_any_file_is_refused_and_nothing_is_touched() {
    let scratch = backlog(SMALL, 12, true);
    let snapshot = scratch.snapshot();
    for (file, _) in &snapshot {
        scratch.restore(&snapshot);
        edit(file, |bytes| bytes[6] = 3);
        let before = scratch.snapshot();
        let errors =
            [open_all(&scratch.dir, options(SMALL), &[]).err(), stopped(&scratch.dir).err()];
        for error in errors {
            assert!(
                matches!(error, Some(Error::UnknownVersion { path, version: 3 }) if path == *file)
            );
        }
        assert!(scratch.snapshot() == before);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_message_is_delivered_or_reported_whatever_is_overwritten(
        blots in prop::collection::vec((0..16usize, 0..600usize, 1..700usize, any::<u8>()), 1..5),
    ) {
        let scratch = backlog(SMALL, 16, true);
        let (frames, before) = (frames(&scratch.dir), scratch.snapshot());
        for (frame, skip, length, byte) in blots {
            let (file, place) = &frames[frame];
            edit(file, |bytes| bytes.iter_mut().skip(place.start + skip).take(length).for_each(|it| *it = byte));
        }
        let (intact, broken): (Vec<u64>, _) = (0..16).partition(|&id| {
            let (file, place) = &frames[id as usize];
            let (_, original) = before.iter().find(|(path, _)| path == file).unwrap();
            fs::read(file).unwrap()[place.clone()] == original[place.clone()]
        });
        let drained = restart(&scratch, SMALL);
        prop_assert_eq!(&drained.ids, &intact);
        prop_assert_eq!(lost(&drained), broken.into_iter().flat_map(messages_of).collect::<Vec<_>>());
    }
}

#[test]
fn a_removed_sinks_damaged_messages_are_counted_when_their_space_is_reclaimed() {
    let scratch = Scratch::new();
    commit_all(&open(&scratch.dir, options(SMALL)).0, 0..10);
    let (file, bytes) = frames(&scratch.dir).remove(1);
    edit(&file, |content| content[bytes.end - 1] ^= 1);

    let (wal, _) = open_all(&scratch.dir, options(SMALL), &[]).unwrap();
    commit_all(&wal, 10..200);
    let backlog = wal.log().backlog("out");
    assert_eq!((backlog.losses.skipped, backlog.waiting), (10 * COUNT, 0));
}
