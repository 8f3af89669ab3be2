//! A pipeline inside the test's own process.

use std::ops::ControlFlow;
use std::thread::{self, JoinHandle};

use thadam_core::config::{Pipeline, Strictness};
use thadam_core::plugin::Registry;
use thadam_core::runtime::status::Status;
use thadam_core::runtime::{Error, Observer, Operator, Running, Selection};
use tokio_util::sync::CancellationToken;

use crate::binary::Thadam;
use crate::scratch::Scratch;
use crate::wait::{wait_on, wait_until};

/// A running pipeline, stopped on drop as SIGTERM would stop it. Start another in the same folder
/// for a restart.
///
/// ```no_run
/// # use conformance::{InProcess, Scratch};
/// # let (yaml, registry) = ("", thadam_core::plugin::Registry::default());
/// let folder = Scratch::default();
/// let pipeline = InProcess::start(&folder, yaml, &registry);
/// pipeline.wait_status(|status| status.sinks[0].delivered == 3);
/// assert!(pipeline.quarantined().is_empty());
/// ```
pub struct InProcess {
    observer: Observer,
    operator: Operator,
    stop: CancellationToken,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

/// One entry of quarantine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quarantined {
    pub id: String,
    pub sink: String,
    pub dataset: Option<String>,
    pub topic: String,
    pub reason: String,
    pub payload: Vec<u8>,
}

impl InProcess {
    /// Starts `yaml` as if it were a file in `folder`.
    #[track_caller]
    pub fn start(folder: &Scratch, yaml: &str, registry: &Registry) -> Self {
        let pipeline = parse(folder, yaml, registry);
        let operator = Operator::new(pipeline.storage.clone());
        let running = Running::start(pipeline).expect("the pipeline starts");
        let (observer, stop) = (running.observer(), CancellationToken::new());
        let stopped = stop.clone().cancelled_owned();
        let thread = thread::spawn(move || runtime().block_on(running.until(stopped)));
        Self { observer, operator, stop, thread: Some(thread) }
    }

    pub fn status(&self) -> Status {
        self.observer.status()
    }

    #[track_caller]
    pub fn wait_status(&self, wanted: impl FnMut(&Status) -> bool) -> Status {
        wait_on("the status is as wanted", || self.status(), wanted)
    }

    /// Waits until every source and sink is running.
    #[track_caller]
    pub fn wait_ready(&self) -> Status {
        self.wait_status(|status| status.ready)
    }

    /// For `retry`, `purge` and `replay`.
    pub fn operator(&self) -> &Operator {
        &self.operator
    }

    /// Every entry of quarantine, oldest first within a sink.
    #[track_caller]
    pub fn quarantined(&self) -> Vec<Quarantined> {
        let mut entries = Vec::new();
        let listed = self.operator.quarantined(&Selection::default(), |entry| {
            entries.push(Quarantined {
                id: entry.id.to_string(),
                sink: entry.sink.to_owned(),
                dataset: entry.dataset.map(str::to_owned),
                topic: entry.topic.to_owned(),
                reason: entry.reason.to_owned(),
                payload: entry.payload.to_vec(),
            });
            ControlFlow::Continue(())
        });
        listed.expect("quarantine can be read");
        entries
    }

    /// Waits for a pipeline whose sources end to stop by itself. Its status can still be read.
    #[track_caller]
    pub fn wait_for_end(&mut self) -> Result<(), Error> {
        let thread = self.thread.as_ref().expect("the end is waited for once");
        wait_until("the pipeline ends", || thread.is_finished());
        self.thread.take().map_or(Ok(()), |thread| thread.join().expect("it ends without a panic"))
    }

    /// Stops it, and returns once the data directory is free.
    pub fn stop(self) {}
}

impl Drop for InProcess {
    fn drop(&mut self) {
        self.stop.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

#[track_caller]
pub(crate) fn parse(folder: &Scratch, yaml: &str, registry: &Registry) -> Pipeline {
    match Pipeline::parse(yaml, &folder.path(Thadam::CONFIG), registry, Strictness::Run) {
        Ok(pipeline) => pipeline,
        Err(problems) => panic!("the config is wrong:\n{problems}\n{yaml}"),
    }
}

/// The kind of runtime that plugins are promised.
pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts")
}
