//! A pipeline on the simulated disk that notes what it has been promised at every operation, and
//! checks those promises whenever it starts.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use thadam_wal::sim::SimDisk;
use thadam_wal::{Appender, Cursor, Magic, NewFrame, OnFull, Options, Read, Resume, Wal};

use crate::support::{COUNT, body, id_of, open_all, time};

const SINKS: [(&str, Resume); 2] = [("twice", Resume::Oldest), ("once", Resume::Newest)];
const NOTE: Magic = Magic::new(*b"A NOTE", 1);

/// What a start must find, however the last run ended.
#[derive(Clone, Default)]
pub struct Promises {
    /// Frames have rising ids, and none from this one on has been offered.
    next_id: u64,
    /// The frames that were acknowledged or read, with their first message's number once seen.
    safe: BTreeMap<u64, Option<u64>>,
    /// For each sink: no frame below the first id comes again, and each from the second on comes.
    resumes: [(u64, u64); 2],
    /// The versions that the stored note may have.
    note: Vec<Option<u64>>,
    /// A process was killed on a failing disk. The next may take frames for synced that the disk
    /// has forgotten, and report them as damage later. They were never acknowledged.
    pub haunted: bool,
}

/// The promises as they stood after each number of operations.
pub struct Timeline(Vec<(u64, Promises)>);

impl Timeline {
    pub fn at(&self, operation: u64) -> Promises {
        let after = self.0.partition_point(|(since, _)| *since <= operation);
        self.0[after - 1].1.clone()
    }
}

pub struct Pipeline {
    disk: SimDisk,
    on_full: OnFull,
    promises: Promises,
    pub timeline: Timeline,
    wal: Wal,
    appender: Appender,
    cursors: Vec<Cursor>,
    /// For each sink, the id after the last frame that it read, and that it delivered.
    read: [Option<u64>; 2],
    delivered: [Option<u64>; 2],
    /// A frame whose commit failed, and is to be tried again.
    pending: Option<u64>,
}

impl Pipeline {
    pub fn start(disk: &SimDisk, on_full: OnFull, mut promises: Promises) -> Pipeline {
        if promises.note.is_empty() {
            promises.note.push(None);
        }
        let retain_for = Some(Duration::from_millis(8));
        let options = Options { max_disk: 6 << 10, on_full, retain_for };
        let (wal, cursors) = open_all(&disk.dir(), options, &SINKS).expect("it starts unaided");
        Pipeline {
            disk: disk.clone(),
            on_full,
            timeline: Timeline(vec![(0, promises.clone())]),
            promises,
            appender: wal.appender(),
            wal,
            cursors,
            read: [None; 2],
            delivered: [None; 2],
            pending: None,
        }
    }

    fn promise(&mut self, change: impl FnOnce(&mut Promises)) {
        change(&mut self.promises);
        self.timeline.0.push((self.disk.operations(), self.promises.clone()));
    }

    /// Reads all that each sink is offered, and compares it with the promises.
    pub fn check(&mut self) {
        let promised = self.promises.clone();
        for (sink, (earliest, latest)) in promised.resumes.into_iter().enumerate() {
            let found: Vec<u64> = std::iter::from_fn(|| self.read_frame(sink)).collect();
            assert!(found.is_sorted_by(|a, b| a < b), "out of order, or twice: {found:?}");
            assert!(found.iter().all(|&id| id >= earliest), "sent again: {found:?}, {earliest}");
            let from = match self.on_full {
                OnFull::Block => latest,
                OnFull::DropOldest => found.first().copied().unwrap_or(u64::MAX),
            };
            for (id, _) in promised.safe.range(from..) {
                assert!(found.contains(id), "frame {id} is lost: {found:?}");
            }
        }
        let note = self.disk.dir().join("notes").load("note", NOTE).expect("the note is whole");
        assert!(promised.note.contains(&note.as_deref().map(id_of)), "the note went back");
    }

    /// Shows that capture and delivery work after a start.
    pub fn resume(&mut self) {
        (0..SINKS.len()).for_each(|sink| self.deliver(sink, 0));
        let id = self.commit().expect("capture resumes");
        assert_eq!([self.read_frame(0), self.read_frame(1)], [Some(id); 2], "a sink skips it");
        self.deliver(1, 0);
        self.sync(1);
    }

    /// Does one thing that a pipeline does. Any of it may fail.
    pub fn step(&mut self, rng: &mut Rng) {
        let sink = rng.usize(..SINKS.len());
        match rng.u8(..32) {
            0..16 => _ = self.commit(),
            16..23 => self.deliver(sink, rng.usize(..8)),
            23..27 => self.sync(sink),
            27 => self.rewind(sink, self.promises.next_id.saturating_sub(rng.u64(..12))),
            28 => drop(self.wal.expire(time(self.promises.next_id), None)),
            29 | 30 => self.set_note(Some(rng.u64(..))),
            _ => self.set_note(None),
        }
    }

    fn commit(&mut self) -> Option<u64> {
        let id = self.pending.unwrap_or(self.promises.next_id);
        self.promise(|promises| promises.next_id = id + 1);
        self.pending = Some(id);
        self.appender.commit(NewFrame::new(&body(id), COUNT as u32, time(id))).ok()?;
        self.promise(|promises| _ = promises.safe.insert(id, None));
        self.pending.take()
    }

    fn read_frame(&mut self, sink: usize) -> Option<u64> {
        let mut bytes = Vec::new();
        let messages = match self.cursors[sink].read(&mut bytes).unwrap() {
            Read::Frame { messages, .. } => messages,
            Read::Damage { .. } if self.promises.haunted => return self.read_frame(sink),
            Read::Damage { place, .. } => panic!("a crash was taken for damage: {place}"),
            Read::End => return None,
        };
        let id = id_of(&bytes);
        assert!(id < self.promises.next_id && messages.end - messages.start == COUNT, "invented");
        let safe = &self.promises.safe;
        let earlier = safe.range(..id).rev().find_map(|(_, number)| *number);
        assert!(earlier.is_none_or(|it| it + COUNT <= messages.start), "a number is used twice");
        match safe.get(&id) {
            Some(Some(number)) => assert_eq!(*number, messages.start, "a number has changed"),
            None if self.promises.haunted => {}
            _ => self.promise(|promises| _ = promises.safe.insert(id, Some(messages.start))),
        }
        self.read[sink] = Some(id + 1);
        Some(id)
    }

    fn deliver(&mut self, sink: usize, frames: usize) {
        (0..frames).for_each(|_| _ = self.read_frame(sink));
        if let Some(position) = self.read[sink] {
            self.may_resume_at(sink, position);
        }
        self.delivered[sink] = self.read[sink];
        self.cursors[sink].advance().ok();
    }

    fn may_resume_at(&mut self, sink: usize, id: u64) {
        self.promise(|promises| {
            let (earliest, latest) = promises.resumes[sink];
            promises.resumes[sink] = (earliest.min(id), latest.max(id));
        });
    }

    fn sync(&mut self, sink: usize) {
        if let (Ok(()), Some(position)) = (self.cursors[sink].sync(), self.delivered[sink]) {
            self.promise(|promises| promises.resumes[sink] = (position, position));
        }
    }

    fn rewind(&mut self, sink: usize, since: u64) {
        self.deliver(sink, 0);
        let earliest = self.promises.resumes[sink].0.min(since);
        self.promise(|promises| promises.resumes[sink].0 = earliest);
        let again = self.wal.log().rewind(SINKS[sink].0, time(since));
        if !matches!(again, Ok(0)) {
            self.delivered[sink] = None;
            let first = self.read_frame(sink);
            if let (Ok(_), Some(first)) = (again, first) {
                self.promise(|promises| promises.resumes[sink] = (first, first));
            }
        }
    }

    fn set_note(&mut self, version: Option<u64>) {
        self.promise(|promises| promises.note.push(version));
        let dir = self.disk.dir().join("notes");
        let done = match version {
            Some(id) => dir.create().and_then(|()| dir.store("note", NOTE, &body(id))).is_ok(),
            None => dir.remove("note").is_ok(),
        };
        if done {
            self.promise(|promises| promises.note = vec![version]);
        }
    }
}
