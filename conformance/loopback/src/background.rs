//! Async work behind a blocking interface.

use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

/// A future on a thread and a runtime of its own. Dropping it ends the future, and every task that
/// the future spawned, before it returns.
pub struct Background {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    pub fn spawn(name: &str, work: impl Future + Send + 'static) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, built) = mpsc::sync_channel(1);
        // The runtime is built on its thread, since one may not be dropped inside another.
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    report.send(Ok(())).ok();
                    tokio::select! {
                        _ = stopped => {}
                        _ = work => {}
                    }
                }),
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        built.recv().map_err(io::Error::other)??;
        Ok(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.stop.take());
        self.thread.take().map(JoinHandle::join);
    }
}

/// How long anything is waited for. It is generous, since only a failure ever uses it up.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
