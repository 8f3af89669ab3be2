//! The two threads of a listener: one for its connections, and the source's own, which syncs.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::accept::Acceptor;
use super::config::Listen;
use super::shared::{Job, SharedCapture};
use super::thread::Thread;
use crate::capture::{Capture, WhenFull};
use crate::failure::Failure;

/// A listener's connections. A source calls [`start`](Self::start), [`run`](Self::run) and
/// [`close`](Self::close) from its own `open`, `run` and `close`.
#[derive(Default)]
pub struct Server {
    running: Option<Running>,
    give_up_after: Option<Duration>,
}

struct Running {
    _connections: Thread,
    jobs: mpsc::Receiver<Job>,
    /// Kept here, so that `close` finishes what a dropped `run` had begun.
    job: Option<Job>,
    stopping: watch::Sender<bool>,
}

impl Server {
    /// For a protocol that can tell its client to send again later. A frame that the WAL has not
    /// taken after `wait` is dropped, so acknowledge only on [`SharedCapture::is_stored`].
    pub fn giving_up_after(wait: Duration) -> Self {
        Self { running: None, give_up_after: Some(wait) }
    }

    /// Binds, and runs `serve` on a new thread, where it may use `tokio::task::spawn_local`.
    /// When `serve` returns, the tasks that it spawned are dropped.
    pub fn start(
        &mut self,
        listen: &Listen,
        capture: &mut Capture,
        serve: impl AsyncFnOnce(Acceptor, SharedCapture) + Send + 'static,
    ) -> Result<(), Failure> {
        self.running = None;
        let bound = Acceptor::bind(listen)?;
        let (frame, linger) = (capture.frame.split(), capture.pacing.linger());
        let (ask, jobs) = mpsc::channel(2);
        let (stopping, is_stopping) = watch::channel(false);
        let connections = Thread::spawn("connections", async move || {
            let acceptor = match bound() {
                Ok(acceptor) => acceptor,
                Err(error) => return tracing::error!("cannot accept connections: {error}"),
            };
            let capture = SharedCapture::new(frame, linger, ask, is_stopping);
            let committer = capture.clone();
            tokio::task::spawn_local(async move { committer.commit_frames().await });
            serve(acceptor, capture.clone()).await;
            capture.synced(capture.ticket()).await;
        })
        .map_err(|error| Failure::transient(format!("cannot start a thread: {error}")))?;
        self.running = Some(Running { _connections: connections, jobs, job: None, stopping });
        Ok(())
    }

    /// Syncs what the connections push. Cancel-safe.
    pub async fn run(&mut self, capture: &mut Capture) -> Result<(), Failure> {
        if let Some(running) = &mut self.running {
            running.work(capture, WhenFull::Wait, self.give_up_after).await;
        }
        Err(Failure::transient("the listener has stopped"))
    }

    /// Ends [`SharedCapture::until_stopping`], and syncs until `serve` has returned.
    pub async fn close(&mut self, capture: &mut Capture) {
        if let Some(mut running) = self.running.take() {
            running.stopping.send_replace(true);
            running.work(capture, WhenFull::Overdraw, None).await;
        }
    }
}

impl Running {
    async fn work(
        &mut self,
        capture: &mut Capture,
        when_full: WhenFull,
        give_up_after: Option<Duration>,
    ) {
        loop {
            if self.job.is_none() {
                self.job = self.jobs.recv().await;
            }
            let mut is_stored = true;
            if let Some(Job::Commit { body, time, .. }) = &self.job {
                let append = capture.log.append(body, *time, when_full);
                let stored = async {
                    match give_up_after {
                        Some(wait) => timeout(wait, append).await.is_ok(),
                        None => {
                            append.await;
                            true
                        }
                    }
                };
                tokio::select! {
                    biased;
                    outcome = stored => is_stored = outcome,
                    // State does not wait behind a full WAL. No other commit comes before this one ends.
                    Some(Job::Remember { state, done }) = self.jobs.recv() => {
                        done.send(capture.log.store_state(&state)).ok();
                        continue;
                    }
                }
            }
            match self.job.take() {
                Some(Job::Commit { body, done, .. }) => drop(done.send((body, is_stored))),
                Some(Job::Remember { state, done }) => {
                    done.send(capture.log.store_state(&state)).ok();
                }
                None => return,
            }
        }
    }
}
