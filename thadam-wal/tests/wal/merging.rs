//! A backlog of one message in each frame, and the merging of those frames.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use thadam_wal::sim::SimDisk;
use thadam_wal::{
    Claimed, Claims, Copier, Cursor, Dir, Error, Finding, Found, Inspection, NewFrame, Numbers,
    Observed, Observer, Read, Result, Resume, Terms, Wal,
};

use crate::support::{LARGE, SMALL, Scratch, edit, frames, ids, options};

/// A body is a run of messages of this size. Each is its own number, and then the same text.
const MESSAGE_BYTES: usize = 128;

fn message(number: u64) -> Vec<u8> {
    format!("{number:<8}{:120}", "a reading that says much the same as the one before it").into()
}

/// Which messages these are, having checked every byte.
fn numbers_in(body: &[u8], messages: Range<u64>) -> Vec<u64> {
    assert!(body == messages.clone().flat_map(message).collect::<Vec<_>>(), "{messages:?} altered");
    messages.collect()
}

fn time(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + number)
}

/// Every message is owed, and a copy can keep all of a frame's messages or none.
struct Readings;

impl Claims for Readings {
    fn terms(&self, _: &str) -> Terms {
        Terms::default()
    }

    fn is_sound(&self, body: &[u8], messages: Range<u64>) -> bool {
        body.len() == messages.count() * MESSAGE_BYTES
    }

    fn claimed(&self, _: &str, _: &[u8], messages: Range<u64>) -> Claimed {
        Claimed::owing(messages)
    }

    fn first_since(&self, body: &[u8], first: u64, since: u64) -> Option<u64> {
        let mut numbers = (first..).take(body.len() / MESSAGE_BYTES);
        numbers.find(|&number| thadam_wal::nanoseconds(time(number)) >= since)
    }

    fn copier(&self) -> Option<Box<dyn Copier>> {
        Some(Box::new(Joined(Vec::new())))
    }

    fn add_history(&self, _: &str, _: Range<u64>, _: &[(String, Numbers)]) -> Result<()> {
        Ok(())
    }
}

struct Joined(Vec<u8>);

impl Copier for Joined {
    fn start(&mut self, _: u64) {
        self.0.clear();
    }

    fn copy(&mut self, body: &[u8], _: u64, _: &Numbers) -> usize {
        self.0.extend_from_slice(body);
        self.0.len()
    }

    fn finish(&mut self, _: u64) -> &[u8] {
        &self.0
    }
}

fn open(dir: &Dir, max_disk: u64) -> (Wal, Cursor) {
    let (found, sinks) = (Found::in_dir(dir).unwrap(), [("out", Resume::Oldest)]);
    let (wal, mut cursors) =
        Wal::open(found, options(max_disk), &sinks, Arc::new(Readings)).unwrap();
    (wal, cursors.remove(0))
}

/// Commits the next message.
fn commit(wal: &Wal) -> Result<()> {
    let number = wal.log().end();
    wal.appender().commit(NewFrame::new(&message(number), 1, time(number)))
}

/// Commits so many messages, with a chance to merge after each.
fn trickle(wal: &Wal, messages: u64) {
    for _ in 0..messages {
        commit(wal).unwrap();
        wal.merge_small_frames().unwrap();
    }
}

/// Reads to the end. Returns the messages, and those that were damaged.
fn read_all(cursor: &mut Cursor) -> (Vec<u64>, Vec<u64>) {
    let (mut read, mut damaged) = (Vec::new(), Vec::new());
    loop {
        let mut body = Vec::new();
        match cursor.read(&mut body).unwrap() {
            Read::Frame { messages, claimed, .. } => {
                let all = numbers_in(&body, messages);
                read.extend(all.into_iter().filter(|number| claimed.contains(number)));
            }
            Read::Damage { messages, .. } => damaged.extend(messages),
            Read::End => return (read, damaged),
        }
    }
}

/// The messages that an inspection shows. `meanwhile` runs after each frame.
fn inspected(inspection: &Inspection, mut meanwhile: impl FnMut()) -> Vec<u64> {
    let mut shown = Vec::new();
    let note = |finding: Finding<'_>| -> Result<()> {
        match finding {
            Finding::Frame { messages, body, .. } => shown.extend(numbers_in(body, messages)),
            Finding::Unfinished { .. } => {}
            fault => panic!("{fault:?}"),
        }
        meanwhile();
        Ok(())
    };
    inspection.scan(0, note).unwrap();
    shown
}

#[test]
fn a_backlog_of_small_frames_shrinks_into_few_files_and_every_message_comes_back() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) = open(&disk.dir(), LARGE);
    commit(&wal).unwrap();
    let unmerged = wal.log().usage().bytes;
    trickle(&wal, 4999);

    assert!(disk.bytes() < 5000 * unmerged / 10, "{} bytes", disk.bytes());
    assert!(Inspection::of(&disk.dir()).unwrap().segments() <= 4);
    assert_eq!(wal.log().backlog("out").waiting, 5000);
    assert_eq!(read_all(&mut cursor), (ids(0..5000), vec![]));
}

#[test]
fn nothing_is_written_twice_while_the_cursor_keeps_up() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, 1 << 20);
    for _ in 0..3 {
        (0..100).for_each(|_| commit(&wal).unwrap());
        wal.merge_small_frames().unwrap();
        read_all(&mut cursor);
        cursor.advance().unwrap();
    }
    assert_eq!(frames(&scratch.dir).len(), 300);
}

#[test]
fn a_small_budget_holds_many_times_as_many_messages() {
    let fill = |merge: bool| {
        let disk = SimDisk::new(0);
        let (wal, mut cursor) = open(&disk.dir(), 4 * SMALL);
        let full = loop {
            match commit(&wal) {
                Ok(()) if merge => wal.merge_small_frames().unwrap(),
                Ok(()) => {}
                Err(error) => break error,
            }
            assert!(disk.bytes() <= 4 * SMALL);
        };
        assert!(matches!(full, Error::Full { .. }), "{full}");
        assert_eq!(read_all(&mut cursor), (ids(0..wal.log().end()), vec![]));
        wal.log().end()
    };
    assert!(fill(true) > 3 * fill(false));
}

#[test]
fn restarts_do_not_keep_small_frames_from_being_merged() {
    let disk = SimDisk::new(0);
    (0..10).for_each(|_| trickle(&open(&disk.dir(), LARGE).0, 100));
    assert!(frames(&disk.dir()).len() < 400);
    assert_eq!(read_all(&mut open(&disk.dir(), LARGE).1), (ids(0..1000), vec![]));
}

#[test]
fn a_cursor_goes_on_where_it_was_and_a_rewind_finds_the_very_message() {
    let disk = SimDisk::new(0);
    let (wal, mut cursor) = open(&disk.dir(), LARGE);
    trickle(&wal, 10);
    read_all(&mut cursor);
    cursor.advance().unwrap();
    trickle(&wal, 10);
    assert_eq!(read_all(&mut cursor).0, ids(10..20));

    trickle(&wal, 980);
    assert_eq!(read_all(&mut cursor), (ids(20..1000), vec![]));
    cursor.advance().unwrap();
    assert_eq!(wal.log().backlog("out").waiting, 0);
    assert!(!wal.log().has_reclaimed("out", 0..10));

    assert_eq!(wal.log().rewind("out", time(123)).unwrap(), 877);
    assert_eq!(wal.log().skip("out", Some(time(456))).unwrap(), 333);
    assert_eq!(read_all(&mut cursor), (ids(456..1000), vec![]));
}

#[test]
fn damage_is_never_merged_away_and_what_follows_it_is_merged() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, 1 << 20);
    trickle(&wal, 20);
    let (file, bytes) = frames(&scratch.dir).remove(7);
    edit(&file, |content| content[bytes.end - 1] ^= 1);

    trickle(&wal, 480);
    assert!(frames(&scratch.dir).len() < 200);
    assert_eq!(read_all(&mut cursor), ([ids(0..7), ids(8..500)].concat(), vec![7]));
}

#[test]
fn damage_to_a_merged_frame_costs_that_frame_and_is_counted() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, LARGE);
    trickle(&wal, 700);
    let (file, bytes) = frames(&scratch.dir).remove(0);
    edit(&file, |content| content[bytes.end - 1] ^= 1);

    let (read, damaged) = read_all(&mut cursor);
    cursor.advance().unwrap();
    assert!((2..=(32 << 10) / MESSAGE_BYTES).contains(&damaged.len()), "{}", damaged.len());
    assert_eq!(wal.log().backlog("out").losses.damaged, damaged.len() as u64);
    assert_eq!([damaged, read].concat(), ids(0..700));
}

#[test]
fn an_inspection_that_merges_overtake_shows_each_message_once() {
    for (held, each_frame) in [(5, 40), (200, 7), (333, 1), (333, 100)] {
        let scratch = Scratch::new();
        let (wal, _cursor) = open(&scratch.dir, 1 << 20);
        trickle(&wal, held);
        let inspection = Inspection::of(&scratch.dir).unwrap();
        let meanwhile = || trickle(&wal, each_frame.min(700 - wal.log().end()));
        let shown = inspected(&inspection, meanwhile);
        assert!(shown.len() as u64 >= held, "{} of {held}", shown.len());
        assert_eq!(shown, ids(0..shown.len() as u64));
    }
}

fn observed(observed: Observed<'_>) -> Vec<u64> {
    let Observed::Frame { first, messages, body } = observed else { panic!("{observed:?}") };
    let all = numbers_in(body, first..first + (body.len() / MESSAGE_BYTES) as u64);
    all.into_iter().filter(|number| messages.contains(number)).collect()
}

#[test]
fn an_observer_that_merges_overtake_sees_each_message_once() {
    let scratch = Scratch::new();
    let (wal, _cursor) = open(&scratch.dir, 1 << 20);
    trickle(&wal, 333);
    let (mut observer, mut seen) = (Observer::of(&scratch.dir).unwrap(), Vec::new());
    let note = |frame: Observed<'_>| {
        seen.extend(observed(frame));
        trickle(&wal, 100.min(700 - wal.log().end()));
        ControlFlow::Continue(())
    };
    observer.newest_first(note).unwrap();
    while let Some(frame) = observer.follow().unwrap() {
        seen.extend(observed(frame));
        trickle(&wal, 20.min(1000 - wal.log().end()));
    }
    seen.sort();
    assert_eq!(seen, ids(0..1000));
}

#[test]
fn readers_miss_nothing_while_another_thread_merges() {
    let scratch = Scratch::new();
    let (wal, mut cursor) = open(&scratch.dir, 1 << 18);
    let (mut observer, mut seen) = (Observer::of(&scratch.dir).unwrap(), Vec::new());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| trickle(&wal, 1000));
        let mut read = Vec::new();
        while read.len() < 1000 {
            let (held, has_ended) = (wal.log().end(), writer.is_finished());
            let shown = inspected(&Inspection::of(&scratch.dir).unwrap(), || ());
            assert!(shown.len() as u64 >= held && shown == ids(0..shown.len() as u64));
            while let Some(frame) = observer.follow().unwrap() {
                seen.extend(observed(frame));
            }
            assert!(seen.len() as u64 >= held && seen == ids(0..seen.len() as u64));
            let (more, damaged) = read_all(&mut cursor);
            assert_eq!(damaged, []);
            read.extend(more);
            assert!(!has_ended || read.len() == 1000);
        }
        assert_eq!(read, ids(0..1000));
    });
}

#[test]
fn no_crash_during_a_merge_loses_or_repeats_a_message() {
    const MAX_DISK: u64 = 4 * SMALL;
    for seed in 0..4 {
        let disk = SimDisk::new(seed);
        let (wal, _cursor) = open(&disk.dir(), MAX_DISK);
        // Every other disk also fails, until the crash.
        let is_failing = seed % 2 == 1;
        disk.fail_one_in(if is_failing { 25 } else { 0 });
        let mut acknowledged_at = Vec::new();
        while acknowledged_at.len() < 60 {
            acknowledged_at.extend(commit(&wal).ok().map(|()| disk.operations()));
            wal.merge_small_frames().ok();
        }
        let operations = disk.operations();
        assert!(frames(&disk.before(operations).dir()).len() < 30, "little was merged");

        for operation in 0..=operations {
            let acknowledged = acknowledged_at.partition_point(|&at| at <= operation) as u64;
            let killed = disk.before(operation);
            let cuts = [killed.power_cut(), killed.power_cut()];
            // After a kill, what a failing disk has forgotten can still be read for a while.
            for disk in cuts.into_iter().chain((!is_failing).then_some(killed)) {
                let (wal, mut cursor) = open(&disk.dir(), MAX_DISK);
                let end = wal.log().end();
                assert!(end >= acknowledged, "seed {seed}, operation {operation}");
                assert_eq!(read_all(&mut cursor), (ids(0..end), vec![]), "{seed}, {operation}");

                // What the crash left is merged in its turn.
                trickle(&wal, 8);
                let inspection = Inspection::of(&disk.power_cut().dir()).unwrap();
                assert_eq!(inspected(&inspection, || ()), ids(0..end + 8), "{seed}, {operation}");
            }
        }
    }
}
