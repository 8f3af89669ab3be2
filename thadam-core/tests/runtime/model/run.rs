//! A pipeline on the simulated disk beside its books, and the checks that hold them together.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;
use thadam_core::config::Pipeline;
use thadam_core::runtime::status::{SinkStatus, Status};
use thadam_core::runtime::{Entry, Operator};
use thadam_data::body::BodyReader;
use thadam_wal::sim::SimDisk;
use thadam_wal::{Everything, Found, Numbers, Read, Resume, Wal};

use super::books::{Books, Message, Set};
use super::plugins::{Config, Switched};
use crate::memory::{Input, Started, of_sink, parse, start};

/// Far less than a config may ask for, so that a few hundred messages fill them.
const WAL_BYTES: u64 = 64 << 10;
const QUARANTINE_BYTES: u64 = 32 << 10;

pub struct Run {
    pub random: fastrand::Rng,
    pub disk: SimDisk,
    pub config: Config,
    pub books: Books,
    pub down: BTreeSet<&'static str>,
    /// Sinks that are down, and may hold a batch that they will yet deliver.
    pub holding: BTreeSet<&'static str>,
    /// The first number of each frame, and a time just before its capture.
    pub frames: Vec<(u64, SystemTime)>,
    /// What the WAL held at the last check.
    pub in_wal: Set,
    pub sinks: BTreeMap<&'static str, Switched>,
    inputs: BTreeMap<&'static str, Input>,
    /// Holds the socket for commands.
    folder: TempDir,
    started: Option<Started>,
    operator: Option<Operator>,
    ids: HashMap<u64, u128>,
    /// Since the last start.
    captured: BTreeMap<&'static str, u64>,
    delivered: BTreeMap<&'static str, u64>,
}

impl Run {
    pub fn new(seed: u64, config: Config) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::create_dir_all(folder.path().join("data/wal")).unwrap();
        let mut run = Run {
            random: fastrand::Rng::with_seed(seed),
            disk: SimDisk::new(seed),
            config,
            books: Books::default(),
            down: BTreeSet::new(),
            holding: BTreeSet::new(),
            frames: Vec::new(),
            in_wal: Set::new(),
            sinks: BTreeMap::new(),
            inputs: BTreeMap::new(),
            folder,
            started: None,
            operator: None,
            ids: HashMap::new(),
            captured: BTreeMap::new(),
            delivered: BTreeMap::new(),
        };
        run.start();
        run
    }

    fn pipeline(&self) -> Pipeline {
        let mut pipeline = parse(&self.config.text(), &self.folder);
        pipeline.storage.wal.max_disk = WAL_BYTES;
        // Orphans would wait for room, so whoever makes some gives them that.
        let mut known =
            self.sink_ids().into_iter().filter(|it| self.books.accounts.contains_key(it));
        if known.all(|sink| self.books.orphans(sink).is_empty()) {
            pipeline.storage.quarantine.max_disk = QUARANTINE_BYTES;
        }
        pipeline
    }

    pub fn sink_ids(&self) -> Vec<&'static str> {
        self.config.sinks.keys().copied().collect()
    }

    pub fn start(&mut self) {
        self.books.configure(&self.config.sinks, &self.in_wal);
        (self.inputs, self.sinks, self.captured, self.delivered) = Default::default();
        let pipeline = self.with_plugins();
        self.operator = Some(Operator::on(self.disk.dir(), self.pipeline().storage));
        self.started = Some(start(pipeline, self.disk.dir()));
    }

    /// Puts the config in force while the pipeline runs, unless that removes a sink with a backlog.
    pub fn reload(&mut self, old: Config) {
        let mut removed = old.sinks.keys().filter(|it| !self.config.sinks.contains_key(*it));
        let is_refused = removed.any(|sink| !self.books.waiting(sink).is_empty());
        if !is_refused {
            self.books.configure(&self.config.sinks, &self.in_wal);
        }
        let pipeline = self.with_plugins();
        let reloaded = self.started.as_ref().unwrap().reloader.apply(pipeline);
        assert_eq!(reloaded.is_err(), is_refused, "{reloaded:?}");
        if is_refused {
            self.config = old;
        }
        self.operator = Some(Operator::on(self.disk.dir(), self.pipeline().storage));
        self.sinks.retain(|id, _| self.config.sinks.contains_key(id));
    }

    fn with_plugins(&mut self) -> Pipeline {
        let mut pipeline = self.pipeline();
        for (built, id) in pipeline.sources.iter_mut().zip(&self.config.sources) {
            built.source = Box::new(self.inputs.entry(id).or_default().clone());
        }
        for (built, id) in pipeline.sinks.iter_mut().zip(self.sink_ids()) {
            let sink = self.sinks.entry(id).or_default();
            sink.get().is_down = self.down.contains(id);
            built.sink = Box::new(sink.clone());
        }
        pipeline
    }

    /// Stops the pipeline, and leaves the books as they are.
    pub fn halt(&mut self) {
        self.started.take().unwrap().stop();
        self.holding.clear();
    }

    pub fn stop(&mut self) {
        self.halt();
        self.books.accounts.values_mut().for_each(|account| account.repeatable.clear());
        self.check_stopped();
    }

    pub fn operator(&self) -> &Operator {
        self.operator.as_ref().unwrap()
    }

    pub fn set_down(&mut self, sink: &'static str, is_down: bool) {
        if is_down && self.down.insert(sink) {
            self.holding.insert(sink);
        } else if !is_down {
            self.down.remove(sink);
            self.holding.remove(sink);
        }
        self.sinks[sink].set(|switches| switches.is_down = is_down);
    }

    #[track_caller]
    pub fn until(&self, condition: impl Fn(&Status) -> bool) -> Status {
        self.started.as_ref().unwrap().until(condition)
    }

    /// Hands the source one frame of like messages.
    pub fn send(&mut self, message: &Message, count: u64) {
        self.frames.push((self.books.end(), SystemTime::now()));
        let mut payloads = Vec::new();
        for _ in 0..count {
            let pad: String = (0..100).map(|_| self.random.alphanumeric()).collect();
            let (n, bad) = (self.books.end(), message.is_bad);
            payloads.push(format!(r#"{{"n":{n},"bad":{bad},"pad":"{pad}"}}"#));
            self.books.capture(message.clone());
        }
        self.inputs[message.source].send_on(&format!("{}/1", message.level), payloads);
        *self.captured.entry(message.source).or_default() += count;
    }

    pub fn has_captured_all(&self, status: &Status) -> bool {
        let sent = |id: &str| self.captured.get(id).copied().unwrap_or(0);
        status.sources.iter().all(|source| source.captured == sent(&source.plugin.id))
    }

    /// Lets the sinks that are up do all that they can, and compares everything with the books.
    pub fn check(&mut self) {
        self.until(|status| self.has_captured_all(status));
        let up = Vec::from_iter(self.sink_ids().into_iter().filter(|it| !self.down.contains(it)));
        up.iter().for_each(|sink| self.wait_for(sink));
        let status = self.until(|status| status.sinks.iter().all(|sink| !sink.counting));
        self.read_wal();
        for sink in up {
            self.check_delivery(sink, of(&status, sink));
        }
        self.check_figures(&status);
        for sink in self.sink_ids() {
            assert_eq!(self.entries(sink), self.books.accounts[sink].quarantined, "{sink}");
            let Figures { quarantine, .. } = self.figures(sink);
            let it = of(&status, sink);
            let counted = [it.quarantined, it.quarantine_purged, it.quarantine_dropped];
            assert_eq!(counted, quarantine, "{sink}: quarantined, purged and dropped");
            assert_eq!(it.delivered, self.delivered.get(sink).copied().unwrap_or(0), "{sink}");
        }
    }

    /// Compares what a stopped pipeline says with the books.
    pub fn check_stopped(&mut self) {
        self.read_wal();
        let operator = Operator::on(self.disk.dir(), self.pipeline().storage);
        self.check_figures(&operator.status().unwrap());
    }

    fn wait_for(&self, sink: &str) {
        self.until(|status| {
            let it = of(status, sink);
            if it.unreadable.is_some() {
                // Any command wakes the sinks, which would otherwise take seconds to read again.
                let future = SystemTime::now() + Duration::from_secs(3600);
                assert_eq!(self.operator().replay(sink, future).unwrap(), 0);
            }
            it.waiting + it.retrying == 0
        });
        // History that it does not match never showed as waiting, and an edit could yet claim it.
        if let Some(last) = self.books.accounts[sink].history.last() {
            self.until(|_| !pending(&self.disk, sink).contains(last));
        }
    }

    /// Takes out what a sink has delivered since the last time.
    pub fn take_delivered(&mut self, sink: &'static str) -> Set {
        let taken = std::mem::take(&mut self.sinks[sink].get().taken);
        taken.iter().for_each(|&(number, id)| self.check_id(number, id));
        *self.delivered.entry(sink).or_default() += taken.len() as u64;
        let numbers: Set = taken.iter().map(|(number, _)| *number).collect();
        assert_eq!(numbers.len(), taken.len(), "{sink} sent a message twice");
        numbers
    }

    fn check_delivery(&mut self, sink: &'static str, status: &SinkStatus) {
        let (taken, entries) = (self.take_delivered(sink), self.entries(sink));
        let account = &self.books.accounts[sink];
        let mut kept = &(&self.in_wal | &taken) | &account.owed;
        // A bad message that has left the WAL was skipped or else rejected first: the count says.
        let gone = self.books.matching(sink, &(&account.history - &kept));
        let skipped_since = status.skipped.saturating_sub(account.skipped) as usize;
        let mut bad = Vec::from_iter(&gone);
        bad.retain(|&&number| self.books.messages[number as usize].is_bad);
        bad.sort_by_key(|number| (!entries.contains(number), account.quarantined.contains(number)));
        kept.extend(bad.into_iter().take(gone.len().saturating_sub(skipped_since)));
        self.books.skip_all_but(sink, &kept);

        let orphans = self.books.orphans(sink);
        let (delivered, rejected) = self.books.pass(sink);
        assert_eq!(taken, delivered, "what {sink} delivered");
        let account = self.books.account(sink);
        let expected = &(&account.quarantined - &delivered) | &rejected;
        let dropped = &expected - &entries;
        assert!(dropped.is_subset(&(&rejected - &orphans)), "{sink} dropped {dropped:?}");
        // One that comes round again need not be counted again.
        let least = account.dropped + (&dropped - &account.ever_rejected).len() as u64;
        account.dropped =
            status.quarantine_dropped.clamp(least, account.dropped + dropped.len() as u64);
        account.quarantined = &expected - &dropped;
        account.ever_rejected.extend(rejected);
    }

    fn check_figures(&mut self, status: &Status) {
        for sink in Vec::from_iter(self.books.accounts.keys().copied()) {
            let may_deliver = self.holding.contains(sink).then(|| self.books.clone());
            self.books.skip_all_but(sink, &self.in_wal);
            if self.config.sinks.contains_key(sink) {
                let (it, Figures { waiting, skipped, .. }) = (of(status, sink), self.figures(sink));
                // What gave way from a batch in hand waits until that batch has its end.
                let in_hand =
                    may_deliver.as_ref().map_or(0, |_| skipped.saturating_sub(it.skipped));
                let counted = (it.waiting, it.skipped + in_hand);
                assert_eq!(counted, (waiting + in_hand, skipped), "{sink}: waiting and skipped");
                assert_eq!([it.dropped, it.damaged, it.possibly_lost], [0; 3], "{sink}");
            }
            if let Some(books) = may_deliver {
                self.books = books;
            }
        }
    }

    fn figures(&self, sink: &str) -> Figures {
        let it = &self.books.accounts[sink];
        Figures {
            waiting: self.books.waiting(sink).len() as u64,
            skipped: it.skipped,
            quarantine: [it.quarantined.len() as u64, it.purged, it.dropped],
        }
    }

    fn entries(&self, sink: &str) -> Set {
        let mut numbers = Set::new();
        let visit = |entry: Entry<'_>| {
            assert!(numbers.insert(number(entry.payload)), "{sink} has two entries for a message");
            ControlFlow::Continue(())
        };
        assert_eq!(self.operator().quarantined(&of_sink(sink), visit).unwrap().error, None);
        numbers
    }

    /// Reads every message in a copy of the WAL, whoever is owed it.
    pub fn read_wal(&mut self) {
        let found = Found::in_dir(&self.disk.before(u64::MAX).dir()).unwrap();
        let options = thadam_wal::Options {
            max_disk: u64::MAX,
            on_full: thadam_wal::OnFull::Block,
            retain_for: None,
        };
        let reader = [("reader", Resume::Oldest)];
        let (_wal, mut cursors) = Wal::open(found, options, &reader, Arc::new(Everything)).unwrap();
        self.in_wal.clear();
        loop {
            let mut body = Vec::new();
            let first = match cursors[0].read(&mut body).unwrap() {
                Read::Frame { messages, .. } => messages.start,
                Read::End => return,
                damage => panic!("{damage:?}"),
            };
            for captured in BodyReader::new(&body, first) {
                assert_eq!(captured.sequence, number(captured.message.payload));
                self.check_id(captured.sequence, captured.id);
                self.in_wal.insert(captured.sequence);
            }
        }
    }

    fn check_id(&mut self, number: u64, id: u128) {
        assert_eq!(*self.ids.entry(number).or_insert(id), id, "{number} has changed its id");
    }

    /// The numbers from `first` on are given out again.
    pub fn forget_ids(&mut self, first: u64) {
        self.ids.retain(|number, _| *number < first);
    }
}

struct Figures {
    waiting: u64,
    skipped: u64,
    quarantine: [u64; 3],
}

pub fn of<'a>(status: &'a Status, sink: &str) -> &'a SinkStatus {
    status.sinks.iter().find(|it| it.plugin.id == sink).unwrap()
}

/// What the sink has yet to pass, by its cursor's file.
pub fn pending(disk: &SimDisk, sink: &str) -> Numbers {
    let found = Found::in_dir(&disk.before(u64::MAX).dir()).unwrap();
    found.cursors().find(|(name, ..)| *name == sink).unwrap().2.unwrap().clone()
}

/// Payloads start with `{"n":`.
fn number(payload: &[u8]) -> u64 {
    let digits = payload[5..].split(|&byte| byte == b',').next().unwrap();
    serde_json::from_slice::<Value>(digits).unwrap().as_u64().unwrap()
}
