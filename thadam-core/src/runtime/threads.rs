//! The threads of a pipeline, each with a single-threaded tokio runtime of its own.
//!
//! A source syncs the WAL on its own thread, and a sink reads it on its own: no message changes
//! threads on its way to the disk, and no plugin can hold up another.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use thadam_wal::Lock;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::error::Error;
use thadam_plugin::Failure;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Source,
    /// With its place in a chain, from 1.
    Stage(usize),
    Sink,
    Control,
}

struct Thread {
    role: Role,
    name: String,
    /// Closed without a value if the thread panics.
    ending: oneshot::Receiver<Result<(), Failure>>,
}

pub struct Threads {
    /// Each thread has a share, so the data directory stays locked until the last has ended.
    lock: Arc<Lock>,
    alive: Vec<Thread>,
    failure: Option<Error>,
}

impl Threads {
    pub fn new(lock: Arc<Lock>) -> Self {
        Self { lock, alive: Vec::new(), failure: None }
    }

    pub fn spawn(
        &mut self,
        role: Role,
        name: &str,
        span: Span,
        work: impl AsyncFnOnce() -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Error> {
        let (report, ending) = oneshot::channel();
        let lock = Arc::clone(&self.lock);
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(
            |runtime| {
                std::thread::Builder::new().name(name.to_owned()).spawn(move || {
                    let result = runtime.block_on(work().instrument(span));
                    // A blocking read of standard input may never return.
                    runtime.shutdown_background();
                    drop(lock);
                    report.send(result).ok();
                })
            },
        );
        started.map_err(|error| {
            Error::Failed(format!("cannot start a thread for `{name}`: {error}"))
        })?;
        self.alive.push(Thread { role, name: name.to_owned(), ending });
        Ok(())
    }

    /// Waits for every thread of a role. Fails at once if any thread panics.
    pub async fn join(&mut self, role: Role) -> Result<(), Error> {
        while self.alive.iter().any(|thread| thread.role == role) {
            self.join_next().await?;
        }
        Ok(())
    }

    pub async fn join_all(&mut self) {
        while !self.alive.is_empty() {
            self.join_next().await.ok();
        }
    }

    /// The first failure that a thread ended with.
    pub fn first_failure(&mut self) -> Result<(), Error> {
        self.failure.take().map_or(Ok(()), Err)
    }

    async fn join_next(&mut self) -> Result<(), Error> {
        let (index, ending) = poll_fn(|context| {
            let mut threads = self.alive.iter_mut().enumerate();
            let ended = threads.find_map(|(index, thread)| {
                match Pin::new(&mut thread.ending).poll(context) {
                    Poll::Ready(ending) => Some((index, ending)),
                    Poll::Pending => None,
                }
            });
            ended.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        let Thread { role, name, .. } = self.alive.swap_remove(index);
        if let Err(failure) = ending.map_err(|_| Error::Failed(format!("`{name}` panicked")))? {
            let message = match role {
                Role::Stage(_) => format!("the stage of `{name}` has failed: {failure}"),
                Role::Sink => format!(
                    "sink `{name}` has failed, and what it is owed stays in the WAL: {failure}"
                ),
                _ => format!("source `{name}` has failed: {failure}"),
            };
            self.failure.get_or_insert(Error::Failed(message));
        }
        Ok(())
    }
}
