//! The whole runtime against a plain model, through seeded runs of what operators and faults do.
//!
//! The seed decides the moves. The threads' timing varies, so a failure may take a few tries to
//! repeat. `THADAM_TEST_SEED` runs one seed.

mod books;
mod plugins;
mod run;

use std::collections::BTreeMap;
use std::time::SystemTime;

use books::{Matches, Message, Set};
use plugins::Config;
use run::{Run, of, pending};
use thadam_core::runtime::status::State;

use crate::memory::of_sink;

const SOURCES: [&str; 3] = ["s", "t", "u"];
const SINKS: [&str; 5] = ["a", "b", "c", "d", "e"];
const LEVELS: [&str; 3] = ["rare", "some", "most"];

/// These take under a third of the WAL, so capture has no reason to stop.
const MOST_OWED: usize = 130;

/// Each with its name, and how often it is made.
type Move = (&'static str, usize, fn(&mut Run));
const MOVES: [Move; 18] = [
    ("capture", 6, |run| run.capture(6, 8)),
    ("fill the WAL", 4, |run| run.capture(50, 30)),
    ("fill quarantine", 1, |run| run.capture(25, 1)),
    ("take a sink down", 4, Run::take_down),
    ("bring a sink up", 2, Run::bring_up),
    ("fail a write", 2, Run::fail_write),
    ("stop and start", 1, |run| run.edit(|_| {})),
    ("edit a match", 3, |run| run.edit(Run::edit_match)),
    ("add or remove a sink", 4, |run| run.edit(Run::add_or_remove_sink)),
    ("rename a sink", 2, |run| run.edit(Run::rename_sink)),
    ("change the sources", 2, |run| run.edit(Run::change_sources)),
    ("reload", 6, Run::edit_and_reload),
    ("replay", 4, Run::replay),
    ("skip", 1, Run::skip),
    ("retry", 2, Run::retry),
    ("purge", 2, Run::purge),
    ("fail reads", 2, Run::fail_reads),
    ("cut the power", 3, Run::cut_power),
];

/// Each run starts with one of these, since chance seldom lines up so many moves.
const OPENINGS: [fn(&mut Run); 4] = [
    |_| {},
    // A renamed sink's backlog is compacted.
    |run| {
        run.set_down("b", true);
        run.capture(30, 30);
        run.check();
        run.edit(|run| run.rename("b", "c"));
        run.capture(70, 30);
    },
    // The power fails while history gives way.
    |run| run.cut_power_in_a_replay(true),
    // The power fails while history that was just delivered is compacted away.
    |run| run.cut_power_in_a_replay(false),
];

impl Run {
    fn any_sink(&mut self) -> &'static str {
        let sinks = self.sink_ids();
        self.random.choice(sinks).unwrap()
    }

    fn any_matches(&mut self) -> Matches {
        let mut sources = self.config.sources.clone();
        self.random.shuffle(&mut sources);
        sources.truncate(self.random.usize(1..=2));
        let levels = [None, Some("rare"), Some("rare"), Some("some"), Some("most")];
        sources.into_iter().map(|source| (source, self.random.choice(levels).unwrap())).collect()
    }

    fn any_message(&mut self, is_bad: bool) -> Message {
        let source = *self.random.choice(&self.config.sources).unwrap();
        Message { source, level: LEVELS[self.random.usize(..8).div_ceil(3).min(2)], is_bad }
    }

    /// Brings up the sinks that are owed most, until another frame is sure to have room.
    fn limit_backlog(&mut self) {
        if self.books.all_owed().len() > MOST_OWED {
            self.check();
        }
        while self.books.all_owed().len() > MOST_OWED {
            let owed = |sink: &&str| self.books.accounts[sink].owed.len();
            self.set_down(self.sink_ids().into_iter().max_by_key(owed).unwrap(), false);
            self.check();
        }
    }

    fn capture_frame(&mut self, is_bad: bool) {
        let (message, count) = (self.any_message(is_bad), self.random.u64(1..16));
        self.send(&message, count);
        self.until(|status| self.has_captured_all(status));
    }

    fn capture(&mut self, frames: usize, bad_one_in: u32) {
        for _ in 0..frames {
            self.limit_backlog();
            let is_bad = self.random.u32(..bad_one_in) == 0;
            self.capture_frame(is_bad);
        }
    }

    fn take_down(&mut self) {
        let sink = self.any_sink();
        self.set_down(sink, true);
    }

    fn bring_up(&mut self) {
        let sink = self.any_sink();
        self.set_down(sink, false);
    }

    /// Leaves a sink that is down with a batch in hand.
    fn fail_write(&mut self) {
        let mut sinks = self.sink_ids();
        sinks.retain(|it| !self.holding.contains(it) && !self.books.waiting(it).is_empty());
        let Some(sink) = self.random.choice(sinks) else { return };
        self.sinks[sink].set(|switches| switches.opens_once = true);
        self.until(|status| of(status, sink).plugin.failures > 0);
        self.holding.insert(sink);
    }

    fn edit(&mut self, change: impl FnOnce(&mut Run)) {
        self.stop();
        change(self);
        self.start();
    }

    fn edit_and_reload(&mut self) {
        // The books cannot tell under which config a batch in hand ends.
        if !self.holding.is_empty() {
            self.edit(|_| {});
            self.check();
        }
        let (old, down) = (self.config.clone(), self.down.clone());
        let edits =
            [Run::edit_match, Run::add_or_remove_sink, Run::rename_sink, Run::change_sources];
        self.random.choice(edits).unwrap()(self);
        // A sink that runs on is up or down as it was.
        self.down.retain(|sink| down.contains(sink) || !old.sinks.contains_key(sink));
        self.reload(old);
    }

    fn edit_match(&mut self) {
        let (sink, matches) = (self.any_sink(), self.any_matches());
        self.config.sinks.insert(sink, matches);
    }

    fn add_or_remove_sink(&mut self) {
        let sink = self.random.choice(SINKS).unwrap();
        if self.config.sinks.len() == 1 || self.config.sinks.remove(sink).is_none() {
            let matches = self.any_matches();
            self.config.sinks.insert(sink, matches);
            self.down.extend(self.random.bool().then_some(sink));
        }
    }

    fn rename_sink(&mut self) {
        let (old, new) = (self.any_sink(), self.random.choice(SINKS).unwrap());
        self.rename(old, new);
    }

    fn rename(&mut self, old: &str, new: &'static str) {
        let matches = self.config.sinks.remove(old).unwrap();
        self.config.sinks.insert(new, matches);
        self.down.extend(self.down.contains(old).then_some(new));
    }

    /// Adds a source, renames one, or removes one and leaves its datasets to another.
    fn change_sources(&mut self) {
        let [old, new] = [(); 2].map(|()| self.random.choice(SOURCES).unwrap());
        self.config.sources.retain(|source| ![old, new].contains(source));
        self.config.sources.push(new);
        for matches in self.config.sinks.values_mut() {
            let moved = matches.remove(old).map(|level| (new, level));
            matches.extend(moved);
        }
    }

    fn replay(&mut self) {
        let sink = self.any_sink();
        self.replay_to(sink);
    }

    fn replay_to(&mut self, sink: &'static str) {
        // A batch in hand would be sent twice, which the books have no place for.
        let is_stopped = self.holding.contains(sink) || self.random.bool();
        if is_stopped {
            self.stop();
        }
        // Compaction joins frames, and a replay starts at the beginning of one.
        let is_whole = self.in_wal.len() as u64 == self.books.end();
        let frame = self.random.choice(self.frames.clone()).filter(|_| is_whole);
        let (first, since) = frame.unwrap_or((0, SystemTime::UNIX_EPOCH));
        self.operator().replay(sink, since).unwrap();
        self.books.replay(sink, first, &self.in_wal);
        if is_stopped {
            self.start();
        }
    }

    fn skip(&mut self) {
        let sink = self.any_sink();
        let waiting = self.books.waiting(sink).len() as u64;
        let skipped = self.operator().skip(sink, None).unwrap();
        assert!(skipped == waiting || self.holding.contains(sink), "{skipped} of {waiting}");
        let account = self.books.account(sink);
        account.skipped += waiting;
        (account.owed, account.history, account.repeatable) = Default::default();
    }

    fn retry(&mut self) {
        let (sink, is_mended) = (self.any_sink(), self.random.bool());
        self.set_down(sink, false);
        self.check();
        self.sinks[sink].get().takes_bad = is_mended;
        let entries = self.books.account(sink).quarantined.clone();
        assert_eq!(self.operator().retry(&of_sink(sink)).unwrap(), entries.len() as u64);
        self.until(|status| of(status, sink).retrying == 0);
        self.sinks[sink].get().takes_bad = false;

        let mut delivered = self.books.matching(sink, &entries);
        delivered.retain(|&number| is_mended || !self.books.messages[number as usize].is_bad);
        assert_eq!(self.take_delivered(sink), delivered, "what {sink} retried");
        self.books.account(sink).quarantined = &entries - &delivered;
    }

    fn purge(&mut self) {
        let mut entries = 0;
        for account in self.books.accounts.values_mut() {
            let purged = std::mem::take(&mut account.quarantined).len() as u64;
            account.purged += purged;
            entries += purged;
        }
        assert_eq!(self.operator().purge(&Default::default()).unwrap(), entries);
    }

    /// The sinks come up to a WAL of which all or one file cannot be read, while capture goes on.
    fn fail_reads(&mut self) {
        self.limit_backlog();
        let wal = self.disk.dir().join("wal");
        let mut older_files = wal.names().unwrap();
        older_files.pop();
        match self.random.choice(older_files).filter(|_| self.random.bool()) {
            Some(file) => self.edit(|run| run.disk.fail_reads_in(Some(&wal.path().join(file)))),
            None => self.disk.fail_reads_in(Some(wal.path())),
        }
        self.sink_ids().into_iter().for_each(|sink| self.set_down(sink, false));
        self.until(|status| {
            status.sinks.iter().all(|it| it.waiting == 0 || it.unreadable.is_some())
        });
        let message = self.any_message(false);
        self.send(&message, 15);
        self.until(|status| {
            self.has_captured_all(status)
                || status.sources.iter().any(|source| source.plugin.state == State::Blocked)
        });
        self.disk.fail_reads_in(None);
    }

    fn cut_power_in_a_replay(&mut self, is_down: bool) {
        self.set_down("b", true);
        // One message that stays owed, so that segments are replaced by copies and not removed.
        self.send(&Message { source: "s", level: "rare", is_bad: false }, 1);
        for _ in 0..60 {
            self.send(&Message { source: "s", level: "most", is_bad: false }, 15);
        }
        for _ in 0..3 {
            self.check();
            self.set_down("a", is_down);
            self.replay_to("a");
            self.cut_power();
        }
    }

    /// Captures until that reclaims something, and checks a cut before each operation of the last
    /// frame. The run goes on from one of them.
    fn cut_power(&mut self) {
        let (mut before, mut first, mut acknowledged) = (self.books.clone(), 0, 0);
        for _ in 0..self.random.usize(2..12) {
            self.limit_backlog();
            self.check();
            let bytes = self.until(|_| true).disk.wal_bytes;
            (before, first) = (self.books.clone(), self.disk.operations());
            self.capture_frame(false);
            acknowledged = self.disk.operations();
            if self.until(|_| true).disk.wal_bytes < bytes {
                break;
            }
        }
        self.halt();
        let (disk, after) = (self.disk.clone(), self.books.clone());
        let sinks = self.sink_ids().into_iter();
        let taken: BTreeMap<_, Set> = sinks.map(|it| (it, self.take_delivered(it))).collect();
        let chosen = self.random.u64(first..=acknowledged);
        for operation in (first..=acknowledged).chain([chosen]) {
            self.disk = disk.before(operation).power_cut();
            self.read_wal();
            let has_frame = self.in_wal.contains(&before.end());
            assert!(has_frame || operation < acknowledged, "an acknowledged frame is lost");
            self.books = if has_frame { after.clone() } else { before.clone() };
            for sink in Vec::from_iter(self.books.accounts.keys().copied()) {
                let pending = pending(&self.disk, sink);
                let rest = (0..self.books.end()).filter(|it| pending.contains(it)).collect();
                self.books.resume(sink, &rest, taken.get(sink).unwrap_or(&Set::new()));
            }
            self.check_stopped();
        }
        let end = self.books.end();
        self.frames.retain(|(first, _)| *first < end);
        self.forget_ids(end);
        self.start();
    }
}

/// Returns how many messages were skipped, dropped and purged.
fn run(seed: u64, moves: usize) -> [u64; 3] {
    let sinks = [("a", None), ("b", Some("rare"))].map(|(id, it)| (id, Matches::from([("s", it)])));
    let mut run = Run::new(seed, Config { sources: vec!["s"], sinks: sinks.into() });
    OPENINGS[seed as usize % OPENINGS.len()](&mut run);
    run.check();
    let weighted = Vec::from_iter(MOVES.iter().flat_map(|it| std::iter::repeat_n(it, it.1)));
    for step in 0..moves {
        let (name, _, make) = run.random.choice(&weighted).unwrap();
        println!("seed {seed}, move {step}: {name}; {:?}, down {:?}", run.config, run.down);
        make(&mut run);
        run.check();
    }
    run.sink_ids().into_iter().for_each(|sink| run.set_down(sink, false));
    run.check();
    run.stop();
    let accounts = run.books.accounts.values();
    accounts.fold([0; 3], |[a, b, c], it| [a + it.skipped, b + it.dropped, c + it.purged])
}

fn run_seeds(seeds: std::ops::Range<u64>, moves: usize) {
    if let Ok(seed) = std::env::var("THADAM_TEST_SEED") {
        run(seed.parse().unwrap(), moves);
        return;
    }
    let mut ends = Vec::new();
    // A run spends much of its time waiting, so several go side by side.
    for seeds in Vec::from_iter(seeds).chunks(8) {
        let spawn = |&seed: &u64| {
            let thread = std::thread::Builder::new().name(format!("seed {seed}"));
            thread.spawn(move || run(seed, moves)).unwrap()
        };
        let threads = Vec::from_iter(seeds.iter().map(spawn));
        let results = Vec::from_iter(threads.into_iter().map(|thread| thread.join()));
        ends.extend(results.into_iter().map(|result| result.expect("the books do not balance")));
    }
    let totals = [0, 1, 2].map(|kind| ends.iter().map(|it| it[kind]).sum::<u64>());
    println!("skipped, dropped and purged: {totals:?}");
    assert!(!totals.contains(&0), "the runs are too tame");
}

#[test]
fn the_books_balance_whatever_operators_and_faults_do() {
    run_seeds(0..8, 50);
}

#[test]
#[ignore = "takes many minutes"]
fn long_run_of_operators_and_faults() {
    run_seeds(8..200, 150);
}
