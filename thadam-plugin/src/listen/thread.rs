//! A thread with a runtime of its own.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

/// Dropping it drops the thread's tasks, and waits for that, so that their sockets are closed.
pub struct Thread {
    pub handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Thread {
    pub fn spawn(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> io::Result<Self> {
        // One thread for blocking work, such as checking passwords, leaves the other cores to capture.
        let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
        let handle = runtime.handle().clone();
        let (keep, dropped) = oneshot::channel::<()>();
        let span = tracing::Span::current();
        let log = tracing::dispatcher::get_default(Clone::clone);
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _log = tracing::dispatcher::set_default(&log);
            let _span = span.enter();
            let tasks = LocalSet::new();
            let work = tasks.spawn_local(async move { work().await });
            tasks.block_on(&runtime, async {
                tokio::select! {
                    _ = dropped => {}
                    _ = work => {}
                }
            });
            drop(tasks);
            runtime.shutdown_background();
        })?;
        Ok(Self { handle, running: Some((keep, thread)) })
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((keep, thread)) = self.running.take() {
            drop(keep);
            thread.join().ok();
        }
    }
}
