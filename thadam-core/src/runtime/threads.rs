//! The threads of a pipeline, each with a single-threaded tokio runtime of its own.
//!
//! A source syncs the WAL on its own thread, and a sink reads it on its own: no message changes
//! threads on its way to the disk, and no plugin can hold up another.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use thadam_plugin::Failure;
use thadam_wal::Lock;
use tokio::sync::Notify;
use tracing::{Instrument, Span, error_span};

use super::error::Error;
use super::layout::{Plugin, Role};

pub struct Threads {
    /// Each thread has a share, so the data directory stays locked until the last has ended.
    lock: Arc<Lock>,
    register: Arc<Register>,
}

#[derive(Default)]
struct Register {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// Those of plugins, and the runtime's own.
    alive: usize,
    plugins: Vec<Arc<Plugin>>,
    failures: Vec<(Arc<Plugin>, Failure)>,
    /// The name of the first thread that panicked.
    panicked: Option<String>,
}

/// Keeps a thread in the register until it is dropped, as it is by a panic too.
struct Registered {
    register: Arc<Register>,
    plugin: Option<Arc<Plugin>>,
}

impl Threads {
    pub fn new(lock: Lock) -> Self {
        Self { lock: Arc::new(lock), register: Arc::default() }
    }

    pub fn spawn_plugin(
        &self,
        plugin: &Arc<Plugin>,
        work: impl AsyncFnOnce() -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Error> {
        let id = &plugin.id;
        // The spans are at the error level so that every line of a plugin's log names it.
        let span = match plugin.role {
            Role::Source => error_span!(parent: None, "source", id),
            Role::Stage(_) => error_span!(parent: None, "stage", id),
            Role::Sink => error_span!(parent: None, "sink", id),
        };
        let (register, own) = (Arc::clone(&self.register), Arc::clone(plugin));
        self.start(id, Some(Arc::clone(plugin)), span, async move || {
            if let Err(failure) = work().await {
                let failures = &mut register.state().failures;
                failures.retain(|(plugin, _)| !plugin.stop.is_cancelled());
                failures.push((own, failure));
            }
        })
    }

    /// For the runtime's own work, which goes on until the pipeline stops.
    pub fn spawn(
        &self,
        name: &str,
        work: impl AsyncFnOnce() + Send + 'static,
    ) -> Result<(), Error> {
        self.start(name, None, Span::none(), work)
    }

    fn start(
        &self,
        name: &str,
        plugin: Option<Arc<Plugin>>,
        span: Span,
        work: impl AsyncFnOnce() + Send + 'static,
    ) -> Result<(), Error> {
        let (registered, lock) = (Registered::new(&self.register, plugin), Arc::clone(&self.lock));
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(
            |runtime| {
                std::thread::Builder::new().name(name.to_owned()).spawn(move || {
                    // In this order, so that a thread which has ended holds no lock.
                    let _registered = registered;
                    let _lock = lock;
                    runtime.block_on(work().instrument(span));
                    // A blocking read of standard input may never return.
                    runtime.shutdown_background();
                })
            },
        );
        started
            .map(drop)
            .map_err(|error| Error::Failed(format!("cannot start a thread for `{name}`: {error}")))
    }

    /// The plugins whose threads have not ended.
    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        self.register.state().plugins.clone()
    }

    /// Those of them that were told to stop.
    pub fn stopping(&self) -> Vec<Arc<Plugin>> {
        self.plugins().into_iter().filter(|plugin| plugin.stop.is_cancelled()).collect()
    }

    /// Resolves after a thread has ended, or after [`announce_change`](Self::announce_change). It is
    /// for one task to wait on.
    pub async fn changed(&self) {
        self.register.changed.notified().await;
    }

    pub fn announce_change(&self) {
        self.register.changed.notify_one();
    }

    pub async fn join_all(&self) {
        while self.register.state().alive > 0 {
            self.changed().await;
        }
    }

    pub fn require_no_panic(&self) -> Result<(), Error> {
        let panicked = self.register.state().panicked.clone();
        panicked.map_or(Ok(()), |name| Err(Error::Failed(format!("`{name}` panicked"))))
    }

    /// The first failure that a plugin ended with, unless a reload has since replaced it.
    pub fn first_failure(&self) -> Result<(), Error> {
        let state = self.register.state();
        let first = state.failures.iter().find(|(plugin, _)| !plugin.stop.is_cancelled());
        let Some((plugin, failure)) = first else { return Ok(()) };
        let id = &plugin.id;
        Err(Error::Failed(match plugin.role {
            Role::Source => format!("source `{id}` has failed: {failure}"),
            Role::Stage(_) => format!("the stage of `{id}` has failed: {failure}"),
            Role::Sink => {
                format!("sink `{id}` has failed, and what it is owed stays in the WAL: {failure}")
            }
        }))
    }
}

impl Register {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registered {
    fn new(register: &Arc<Register>, plugin: Option<Arc<Plugin>>) -> Self {
        let mut state = register.state();
        state.alive += 1;
        state.plugins.extend(plugin.clone());
        Self { register: Arc::clone(register), plugin }
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        let mut state = self.register.state();
        state.alive -= 1;
        if std::thread::panicking() {
            let thread = std::thread::current();
            state.panicked.get_or_insert_with(|| thread.name().unwrap_or_default().to_owned());
        }
        if let Some(plugin) = &self.plugin {
            state.plugins.retain(|other| !Arc::ptr_eq(other, plugin));
            plugin.ended.cancel();
        }
        self.register.changed.notify_one();
    }
}
