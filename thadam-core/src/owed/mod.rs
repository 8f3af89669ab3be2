//! What each sink is owed: the messages that matched one of its datasets when they were captured.
//!
//! The WAL keeps no mark on a message. Instead the `rules` in force for each range of numbers are
//! kept in one small file, which is durable before anything is captured under them. The WAL asks
//! here, through [`Claims`], whenever it counts, reads or reclaims.

mod matcher;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

pub use matcher::Matcher;
use rules::{Account, Accounts, Pending, Routes};
use thadam_data::body::{self, BodyReader, BodyWriter};
use thadam_wal::{
    Claimed, Claims, Copier, Dir, Error, Everything, Found, Log, Magic, Numbers, Result, Terms,
    numbers,
};

use crate::config::{Pipeline, Start};
use crate::lock::lock;

const FILE: &str = "owed";
const MAGIC: Magic = Magic::new(*b"THDOWE", 1);

pub struct Owed {
    dir: Dir,
    /// Held while the file is written, so nothing that must not wait for the disk takes it.
    accounts: Mutex<Accounts>,
    is_saved: AtomicBool,
    matchers: RwLock<BTreeMap<String, Arc<Matcher>>>,
}

/// What a config asks of the rules.
pub struct Configured {
    routes: BTreeMap<String, Routes>,
    /// The sinks that, if they are new, begin with what is captured next.
    from_now: BTreeSet<String>,
}

impl Configured {
    pub fn by(pipeline: &Pipeline) -> Self {
        let sinks = || pipeline.storage.sinks.iter().zip(&pipeline.sinks);
        let routes = sinks().map(|(label, sink)| {
            let matches = sink.datasets.iter().map(|dataset| {
                (dataset.source().to_owned(), dataset.topic().map(|it| it.as_str().to_owned()))
            });
            (label.id.clone(), Routes { matches: matches.collect(), sources_other_than: None })
        });
        let from_now = sinks().filter(|(_, sink)| sink.delivery.start == Start::Now);
        Self { routes: routes.collect(), from_now: from_now.map(|it| it.0.id.clone()).collect() }
    }

    /// `cursors` is what each cursor has yet to pass, in a log that ends at `end`.
    fn apply(
        &self,
        accounts: &mut Accounts,
        cursors: impl IntoIterator<Item = (String, Numbers)>,
        end: u64,
    ) {
        let mut pending = Pending::new();
        pending.extend(self.routes.keys().map(|sink| (sink.clone(), numbers(0..u64::MAX))));
        pending.extend(cursors);
        accounts.configure(&self.routes, |sink| self.from_now.contains(sink), &pending, end);
    }
}

impl Owed {
    /// The rules that a start with this config puts in force. Changes nothing on the disk.
    pub fn at_start(dir: &Dir, found: &Found, pipeline: &Pipeline) -> Result<Self> {
        let (configured, end) = (Configured::by(pipeline), found.held().end);
        let stored = load(dir)?;
        let mut accounts = stored.clone().unwrap_or_else(|| {
            let sources = pipeline.storage.sources.iter().map(|it| it.id.clone()).collect();
            let cursors = found.cursors().filter(|(_, retired, _)| !retired);
            Accounts::assumed(cursors.map(|(sink, ..)| sink), &configured.routes, &sources, end)
        });
        let cursors = found.cursors().filter_map(|(sink, _, it)| Some((sink.into(), it?.clone())));
        configured.apply(&mut accounts, cursors, end);
        Ok(Self::new(dir, stored.as_ref() == Some(&accounts), accounts))
    }

    /// Puts in force what a start with that config would. Changes nothing on the disk.
    pub fn reconfigure(&self, configured: &Configured, cursors: Vec<(String, Numbers)>, end: u64) {
        let mut accounts = lock(&self.accounts);
        let before = accounts.clone();
        configured.apply(&mut accounts, cursors, end);
        if *accounts != before {
            self.is_saved.store(false, Relaxed);
            *self.matchers.write().unwrap_or_else(PoisonError::into_inner) = compile(&accounts);
        }
    }

    /// The log of a pipeline that is not running, under the rules of its last run.
    pub fn stopped_log(dir: &Dir) -> Result<Log> {
        let claims: Arc<dyn Claims> = match load(dir)? {
            Some(accounts) => Arc::new(Self::new(dir, true, accounts)),
            None => Arc::new(Everything),
        };
        Log::stopped(Found::in_dir(dir)?, claims)
    }

    fn new(dir: &Dir, is_saved: bool, accounts: Accounts) -> Self {
        Self {
            dir: dir.clone(),
            matchers: compile(&accounts).into(),
            accounts: accounts.into(),
            is_saved: is_saved.into(),
        }
    }

    /// Must have succeeded before a message is captured. It costs nothing after that.
    pub fn save(&self) -> Result<()> {
        if !self.is_saved.load(Relaxed) {
            self.store(&lock(&self.accounts))?;
        }
        Ok(())
    }

    fn store(&self, accounts: &Accounts) -> Result<()> {
        self.dir.create()?;
        self.dir.store(FILE, MAGIC, &serde_json::to_vec(accounts).unwrap_or_default())?;
        self.is_saved.store(true, Relaxed);
        Ok(())
    }

    pub fn matcher(&self, sink: &str) -> Arc<Matcher> {
        let matchers = self.matchers.read().unwrap_or_else(PoisonError::into_inner);
        let none = || Matcher::new(&Account { removed: true, ..Account::default() });
        matchers.get(sink).cloned().unwrap_or_else(|| none().into())
    }
}

fn compile(accounts: &Accounts) -> BTreeMap<String, Arc<Matcher>> {
    accounts.0.iter().map(|(sink, account)| (sink.clone(), Matcher::new(account).into())).collect()
}

/// `None` if there are no rules to be had, as in format 1.
fn load(dir: &Dir) -> Result<Option<Accounts>> {
    let damaged = |_| Error::Damaged { path: dir.path().join(FILE) };
    let bytes = dir.load(FILE, MAGIC);
    match bytes.and_then(|it| it.map(|it| serde_json::from_slice(&it).map_err(damaged)).transpose())
    {
        Err(error) if matches!(error, Error::Damaged { .. }) || error.is_disk_fault() => {
            tracing::warn!("{error}; each sink is taken to be owed what it matches today");
            Ok(None)
        }
        loaded => loaded,
    }
}

impl Claims for Owed {
    fn terms(&self, cursor: &str) -> Terms {
        self.matcher(cursor).terms
    }

    fn is_sound(&self, body: &[u8], messages: Range<u64>) -> bool {
        body::is_sound(body, messages)
    }

    fn claimed(&self, cursor: &str, body: &[u8], messages: Range<u64>) -> Claimed {
        self.matcher(cursor).claimed(body, messages.start)
    }

    fn first_since(&self, body: &[u8], first: u64, since: u64) -> Option<u64> {
        BodyReader::new(body, first).find(|it| it.time_ns as u64 >= since).map(|it| it.sequence)
    }

    fn copier(&self) -> Option<Box<dyn Copier>> {
        Some(Box::new(BodyCopier::default()))
    }

    fn add_history(
        &self,
        cursor: &str,
        messages: Range<u64>,
        pending: &[(String, Numbers)],
    ) -> Result<()> {
        let mut accounts = lock(&self.accounts);
        let mut changed = accounts.clone();
        changed.replay(cursor, messages, &pending.iter().cloned().collect());
        self.store(&changed)?;
        *self.matchers.write().unwrap_or_else(PoisonError::into_inner) = compile(&changed);
        *accounts = changed;
        Ok(())
    }
}

#[derive(Default)]
struct BodyCopier(BodyWriter);

impl Copier for BodyCopier {
    fn start(&mut self, first: u64) {
        self.0.clear();
        self.0.skip_to(first);
    }

    fn copy(&mut self, body: &[u8], first: u64, wanted: &Numbers) -> usize {
        let messages = BodyReader::new(body, first).filter(|it| wanted.contains(&it.sequence));
        messages.for_each(|captured| self.0.copy(&captured));
        self.0.bytes().len()
    }

    fn finish(&mut self, end: u64) -> &[u8] {
        self.0.skip_to(end);
        self.0.bytes()
    }
}
