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
mod frames;
mod health;
mod intake;
mod launch;
mod layout;
mod name;
mod operator;
mod plan;
mod plugin_losses;
mod prerequisites;
mod recipients;
mod rejected;
mod reload;
mod selection;
mod shared;
mod sink;
mod socket;
mod source;
mod stage;
mod stages;
pub mod status;
mod supervisor;
mod threads;
mod written;

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use error::Error;
use launch::STOP_WITHIN;
pub use operator::{Entry, Operator, RetryRequest};
pub use plan::{Difference, Effect, Part};
pub use reload::Reloaded;
pub use selection::{Selection, Unread};
use shared::Shared;
pub use stage::preview_stage;
use status::Status;
use supervisor::Supervisor;
use thadam_data::dataset::Dataset;
use thadam_data::step::TICKS;
use thadam_wal::{Dir, Found, Lock, Wal};
use threads::Threads;
use tokio_util::sync::DropGuard;

use crate::config::Pipeline;
use crate::owed::Owed;
use crate::quarantine::Quarantine;
pub use crate::quarantine::RetryCounts;

/// A command on a stopped pipeline holds the lock for a moment.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(1);

/// A pipeline that has started. Dropping it tells it to stop, without waiting.
pub struct Running {
    supervisor: Arc<Supervisor>,
    _stop_on_drop: DropGuard,
}

/// Reads the status of a running pipeline from any thread.
#[derive(Clone)]
pub struct Observer(Arc<Shared>);

impl Observer {
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// Each dataset that a sink or a stage takes now, once.
    pub fn datasets(&self) -> Vec<Arc<Dataset>> {
        let (layout, mut seen) = (self.0.layout(), BTreeSet::new());
        let taken = layout.datasets.iter().flatten().filter(|dataset| dataset.source() != TICKS);
        taken.filter(|dataset| seen.insert(dataset.id())).cloned().collect()
    }
}

/// Changes the config of a running pipeline from any thread.
#[derive(Clone)]
pub struct Reloader(Weak<Supervisor>);

impl Reloader {
    /// Puts `pipeline` in force, all or nothing, and blocks until it is. The plugins that it has in
    /// common with the running one stay open, and its own copies of those are dropped.
    pub fn apply(&self, pipeline: Pipeline) -> Result<Reloaded, Error> {
        self.0.upgrade().ok_or_else(supervisor::has_stopped)?.reload(&[], || Ok(pipeline))
    }

    /// Has the pipeline load its config file again, without waiting. The outcome goes to the log.
    pub fn request(&self) {
        if let Some(supervisor) = self.0.upgrade() {
            supervisor.shared.reload_request.notify_one();
        }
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
        let threads = Threads::new(lock(&dir).or_else(|error| created.and(Err(error)))?);
        let storage = &pipeline.storage;
        let new_name = name::check(&dir, storage, || operator::is_owed(&dir, storage))?;
        let found = Found::in_dir(&dir)?;
        let owed = Arc::new(Owed::at_start(&dir, &found, &pipeline)?);
        let (options, cursors) = (stages::wal_options(&pipeline), launch::cursors(&pipeline));
        let (wal, _) = Wal::open(found, options, &cursors, owed.clone())?;
        wal.recover_notes(intake::note_in);
        if let Err(error) = owed.save() {
            tracing::warn!("{error}; capture starts once that can be written");
        }
        if let Some(new_name) = new_name {
            new_name.remember();
        }
        let quarantine = Quarantine::open(&dir, storage);
        quarantine.maintain(wal.log());
        let shared = Arc::new(Shared::new(storage.clone(), dir, wal, owed, quarantine));
        let stop_on_drop = shared.stop.clone().drop_guard();

        let supervisor = Arc::new(Supervisor::start(Arc::clone(&shared), threads, pipeline)?);
        let (threads, for_control) = (&supervisor.threads, Arc::clone(&supervisor));
        threads.spawn("control", async move || control::serve(for_control).await)?;
        threads.spawn("chores", async move || chores::Chores::default().run(&shared).await)?;
        Ok(Self { supervisor, _stop_on_drop: stop_on_drop })
    }

    pub fn observer(&self) -> Observer {
        Observer(Arc::clone(&self.supervisor.shared))
    }

    pub fn reloader(&self) -> Reloader {
        Reloader(Arc::downgrade(&self.supervisor))
    }

    /// Runs until `stop` resolves, or until every source has ended and all is delivered, and then
    /// stops within four seconds. Fails if every source has ended and a plugin has failed.
    pub async fn until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Supervisor { shared, threads, .. } = &*self.supervisor;
        let ending = tokio::select! {
            ending = self.supervisor.to_the_end() => ending,
            () = stop => Ok(()),
            () = shared.stop.cancelled() => Ok(()),
        };
        shared.stop.cancel();
        if tokio::time::timeout(STOP_WITHIN, threads.join_all()).await.is_err() {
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
