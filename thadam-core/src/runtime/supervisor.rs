//! Starts a pipeline's plugins, takes reloads one at a time, and ends the plugins in order.

use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};

use tracing::{error, info, warn};

use super::change::{Change, Changed};
use super::error::Error;
use super::launch::Launch;
use super::layout::Plugin;
use super::plan::{Digest, Ended, Plan};
use super::reload::{self, Reloaded, refusal};
use super::shared::Shared;
use super::threads::Threads;
use crate::config::{FileIdentity, Origin, Pipeline, Strictness};
use crate::lock::lock;

/// While it lives, the data directory is locked.
pub struct Supervisor {
    pub shared: Arc<Shared>,
    pub threads: Threads,
    origin: Option<Origin>,
    /// Held throughout a reload.
    in_force: Mutex<Digest>,
    /// Operators' changes share it. A reload has it alone, since both change what is owed.
    changes: RwLock<()>,
}

impl Supervisor {
    pub fn start(shared: Arc<Shared>, threads: Threads, pipeline: Pipeline) -> Result<Self, Error> {
        let (digest, origin) = (Digest::of(&pipeline), pipeline.origin.clone());
        let plan = Plan::between(&Digest::default(), &digest, &Ended::default());
        let mut launch = Launch::prepare(&shared, pipeline, &plan)?;
        shared.set_layout(Arc::clone(&launch.layout));
        shared.keep_plugin_losses();
        launch.start_sources(&shared, &threads)?;
        launch.start_sinks(&shared, &threads)?;
        Ok(Self { shared, threads, origin, in_force: digest.into(), changes: RwLock::default() })
    }

    pub fn change(&self, change: &Change) -> Result<Changed, Error> {
        let _changes = self.changes.read().unwrap_or_else(PoisonError::into_inner);
        let (shared, layout) = (&self.shared, self.shared.layout());
        let changed = change.apply(&layout.storage, &shared.quarantine, || Ok(shared.wal.log()));
        shared.wake_sinks();
        changed.inspect(|changed| change.log(changed.count, &layout))
    }

    /// Loads the pipeline's own file again. `asked_for` is the one that a command was given.
    pub fn reload_file(
        &self,
        asked_for: Option<&FileIdentity>,
        to_skip: &[String],
    ) -> Result<Reloaded, Error> {
        self.reload(to_skip, || {
            // Reading a pipe again would wait for ever.
            let origin = self.origin.as_ref().filter(|it| it.file.is_file() || !it.file.exists());
            let Some(Origin { file, registry }) = origin else {
                return Err(refusal("its config came from no regular file; restart it instead"));
            };
            if asked_for.is_some_and(|asked_for| !asked_for.is_same(&FileIdentity::of(file))) {
                return Err(refusal(format_args!(
                    "it was started with another config, {}, which a restart would bring back; \
                     edit that one, and reload it",
                    std::path::absolute(file).as_ref().unwrap_or(file).display()
                )));
            }
            Pipeline::load(file, registry, Strictness::Run).map_err(refusal)
        })
    }

    /// `load` is called once it is this reload's turn, so that the last one has the newest config.
    pub fn reload(
        &self,
        to_skip: &[String],
        load: impl FnOnce() -> Result<Pipeline, Error>,
    ) -> Result<Reloaded, Error> {
        let applied = self.apply(to_skip, load);
        self.threads.announce_change();
        let (mut reloaded, started) = applied.inspect_err(|error| {
            error!("{}", error.to_string().replacen('\n', " ", 1).replace('\n', "; "));
        })?;
        reloaded.warnings.iter().for_each(|warning| warn!("{warning}"));
        match Vec::from_iter(reloaded.differences.iter().map(ToString::to_string)).join("; ") {
            none if none.is_empty() => info!("reloaded the config, which has not changed"),
            differences => info!("reloaded the config: {differences}"),
        }
        // The plugins log these themselves.
        reloaded.warnings.extend(reload::troubles(&started));
        Ok(reloaded)
    }

    fn apply(
        &self,
        to_skip: &[String],
        load: impl FnOnce() -> Result<Pipeline, Error>,
    ) -> Result<(Reloaded, Vec<Arc<Plugin>>), Error> {
        let mut in_force = lock(&self.in_force);
        let pipeline = load()?;
        let _changes = self.changes.write().unwrap_or_else(PoisonError::into_inner);
        if self.shared.stop.is_cancelled() {
            return Err(has_stopped());
        }
        reload::apply(&self.shared, &self.threads, &mut in_force, pipeline, to_skip)
    }

    /// Resolves once every source has ended and all is delivered, or a thread has panicked.
    pub async fn to_the_end(&self) -> Result<(), Error> {
        loop {
            self.threads.require_no_panic()?;
            if let Some(ending) = self.end_next_role() {
                return ending;
            }
            self.threads.changed().await;
        }
    }

    /// Each stage ends after the sources and before those that take its events, and the sinks end
    /// last. Returns how the pipeline ended, once they all have.
    fn end_next_role(&self) -> Option<Result<(), Error>> {
        // In the middle of a reload no source may be running, though none has ended.
        let _no_reload = match self.in_force.try_lock() {
            Err(TryLockError::WouldBlock) => return None,
            locked => locked,
        };
        let Some(first) = self.threads.plugins().iter().map(|plugin| plugin.role).min() else {
            let ending = self.threads.require_no_panic().and(self.threads.first_failure());
            self.shared.stop.cancel();
            return Some(ending);
        };
        for sink in self.shared.layout().sinks.iter().filter(|sink| sink.plugin.role <= first) {
            sink.input_ended.cancel();
            sink.wake.notify_one();
        }
        None
    }
}

pub fn has_stopped() -> Error {
    Error::Failed("the pipeline is stopping; its next start reads the config".to_owned())
}
