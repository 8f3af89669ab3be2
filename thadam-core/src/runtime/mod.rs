//! Runs a pipeline: a thread for each source and sink, one that answers commands, and one for
//! chores.

mod backoff;
mod caps;
mod change;
mod checkpoints;
mod chores;
mod control;
mod delivery;
mod error;
mod feed;
mod forecast;
mod health;
mod intake;
mod name;
mod operator;
mod plugin_losses;
mod recipients;
mod rejected;
mod selection;
mod shared;
mod sink;
mod socket;
mod source;
mod stage;
mod stages;
pub mod status;
mod threads;
mod written;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use error::Error;
use health::Health;
pub use operator::{Entry, Operator, RetryRequest};
use recipients::Recipients;
pub use selection::{Selection, Unread};
use shared::{Shared, SinkShared};
pub use stage::preview_stage;
use status::Status;
use thadam_wal::{Dir, Found, Lock, Resume, Wal};
use threads::{Role, Threads};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::error_span;

use crate::config::{BuiltSink, Pipeline};
use crate::owed::Owed;
use crate::quarantine::Quarantine;
pub use crate::quarantine::RetryCounts;
use thadam_data::step::Tick;
use thadam_plugin::Capture;
use thadam_plugin::Class;

const STOP_WITHIN: Duration = Duration::from_secs(4);

/// A command on a stopped pipeline holds the lock for a moment.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(1);

/// A pipeline that has started. Dropping it tells it to stop, without waiting.
pub struct Running {
    shared: Arc<Shared>,
    threads: Threads,
    /// Of each sink and stage.
    roles: Vec<Role>,
    _stop_on_drop: DropGuard,
}

/// Reads the status of a running pipeline from any thread.
#[derive(Clone)]
pub struct Observer(Arc<Shared>);

impl Observer {
    pub fn status(&self) -> Status {
        self.0.status()
    }
}

impl Running {
    /// Locks and recovers the data directory, and starts every plugin.
    pub fn start(pipeline: Pipeline) -> Result<Self, Error> {
        let dir = Dir::at(&pipeline.storage.data_dir);
        Self::start_on(dir, pipeline)
    }

    /// As [`start`](Self::start), with the data in `dir`, which may be on a simulated disk.
    pub fn start_on(dir: Dir, pipeline: Pipeline) -> Result<Self, Error> {
        // Opening the WAL syncs the directory again, so here it only has to exist.
        let created = dir.create();
        let lock = Arc::new(lock(&dir).or_else(|error| created.and(Err(error)))?);
        let new_name =
            name::check(&dir, &pipeline.storage, || operator::is_owed(&dir, &pipeline.storage))?;
        let mut threads = Threads::new(Arc::clone(&lock));
        let batches: Vec<_> = (0..pipeline.sinks.len())
            .map(|index| [pipeline.batch_for(index), pipeline.batch_for(index)])
            .collect();
        let found = Found::in_dir(&dir)?;
        let owed = Arc::new(Owed::at_start(&dir, &found, &pipeline)?);
        let Pipeline { storage, sources, mut sinks, .. } = pipeline;

        let resumes = sinks.iter().map(|built| match built.sink.class() {
            Class::AtLeastOnce => Resume::Oldest,
            Class::AtMostOnce => Resume::Newest,
        });
        let names: Vec<_> =
            storage.sinks.iter().map(|sink| sink.id.as_str()).zip(resumes).collect();
        let (wal, cursors) =
            Wal::open(found, stages::wal_options(&storage, &sinks), &names, owed.clone())?;
        if let Err(error) = owed.save() {
            tracing::warn!("{error}; capture starts once that can be written");
        }
        if let Some(new_name) = new_name {
            new_name.remember();
        }
        let quarantine = Quarantine::open(&dir, &storage);
        quarantine.maintain(wal.log());
        let shared = Arc::new(Shared {
            quarantine,
            sources: sources.iter().map(|built| Health::new(built.monitor.clone())).collect(),
            sinks: sinks.iter().map(SinkShared::new).collect(),
            storage,
            dir,
            wal,
            owed,
            delivery: Default::default(),
            stop: CancellationToken::new(),
            started: tokio::time::Instant::now(),
            unmatched: Default::default(),
            forecast: Default::default(),
            wal_is_full: false.into(),
            clock_steps: Default::default(),
            free_bytes: u64::MAX.into(),
            plugin_losses: Default::default(),
        });
        shared.keep_plugin_losses();
        let stop_on_drop = shared.stop.clone().drop_guard();

        // The spans are at the error level so that every line of a plugin's log names it.
        for (index, built) in sources.into_iter().enumerate() {
            let (id, shared) = (&shared.storage.sources[index].id, Arc::clone(&shared));
            let recipients = Recipients::new(id, &sinks);
            let log = Box::new(intake::Intake::new(Arc::clone(&shared), index, recipients));
            let capture = Capture::new(log, id, built.monitor, shared.storage.linger, random_id()?);
            let (mut ticks, own_stages) =
                (stages::ticks(&shared, &sinks), stages::stages_of(id, &sinks));
            threads.spawn(Role::Source, id, error_span!("source", id), async move || {
                let ending = source::drive(built.source, capture, &shared, index).await;
                if ending.is_ok()
                    && !shared.stop.is_cancelled()
                    && let Err(error) = ticks.tick(&own_stages, Tick::Ended)
                {
                    tracing::warn!("{error}; the last windows stay open until the next run");
                }
                shared.keep_plugin_losses();
                ending
            })?;
        }
        for index in 0..sinks.len() {
            if let Some(derived) = sinks[index].stage.clone() {
                sinks[index].sink =
                    Box::new(stages::build(&shared, &sinks, index, derived, random_id()?));
            }
        }
        let role_of = |built: &BuiltSink| {
            built.stage.as_ref().map_or(Role::Sink, |stage| Role::Stage(stage.dataset.steps()))
        };
        let roles: Vec<Role> = sinks.iter().map(role_of).collect();
        for (index, ((built, cursor), batches)) in
            sinks.into_iter().zip(cursors).zip(batches).enumerate()
        {
            let (id, shared) = (&shared.storage.sinks[index].id, Arc::clone(&shared));
            let span = match roles[index] {
                Role::Sink => error_span!("sink", id),
                _ => error_span!("stage", id),
            };
            threads.spawn(roles[index], id, span, async move || {
                let driver = sink::Driver::new(&shared, index, built, cursor, batches);
                let ending = driver.drive().await;
                shared.keep_plugin_losses();
                ending
            })?;
        }
        let for_control = Arc::clone(&shared);
        threads.spawn(Role::Control, "control", tracing::Span::none(), async move || {
            control::serve(for_control, lock).await;
            Ok(())
        })?;
        let for_chores = Arc::clone(&shared);
        threads.spawn(Role::Control, "chores", tracing::Span::none(), async move || {
            chores::Chores::default().run(&for_chores).await;
            Ok(())
        })?;
        Ok(Self { shared, threads, roles, _stop_on_drop: stop_on_drop })
    }

    pub fn observer(&self) -> Observer {
        Observer(Arc::clone(&self.shared))
    }

    /// Runs until `stop` resolves, or until every source has ended and all is delivered, and then
    /// stops within four seconds. Fails if every source has ended and a plugin has failed.
    pub async fn until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let to_the_end = async {
            self.threads.join(Role::Source).await?;
            // Each stage ends before those that take its events, and the sinks end last.
            for role in BTreeSet::from_iter(self.roles.iter().copied()) {
                let sinks = self.shared.sinks.iter().zip(&self.roles);
                sinks
                    .filter(|(_, own)| **own == role)
                    .for_each(|(sink, _)| sink.input_ended.cancel());
                self.shared.wake_sinks();
                self.threads.join(role).await?;
            }
            self.threads.first_failure()
        };
        let ending = tokio::select! {
            ending = to_the_end => ending,
            () = stop => Ok(()),
            () = self.shared.stop.cancelled() => Ok(()),
        };
        self.shared.stop.cancel();
        if tokio::time::timeout(STOP_WITHIN, self.threads.join_all()).await.is_err() {
            tracing::warn!("stopping without a plugin that is stuck; nothing acknowledged is lost");
        }
        ending
    }
}

fn lock(dir: &Dir) -> thadam_wal::Result<Lock> {
    let began = Instant::now();
    loop {
        match dir.lock() {
            Err(thadam_wal::Error::Locked) if began.elapsed() < WAIT_FOR_LOCK => {
                std::thread::sleep(Duration::from_millis(10));
            }
            locked => return locked,
        }
    }
}

fn random_id() -> Result<u128, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::Failed(format!("the kernel gave no randomness for event ids: {error}"))
    })?;
    Ok(u128::from_le_bytes(bytes))
}
