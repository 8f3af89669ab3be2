//! The signals that ask a command to stop or to reload, and the runtime that waits for them.

use anyhow::Context;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    /// Waits for the next one, and returns its name.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
        }
    }
}

/// From now on SIGHUP no longer ends the process. Call it within [`catching`].
pub fn hangups() -> anyhow::Result<Signal> {
    catch(SignalKind::hangup())
}

fn catch(kind: SignalKind) -> anyhow::Result<Signal> {
    signal(kind).context("cannot catch signals")
}

/// Runs `work` on this thread. From its first line on, a signal no longer ends the process.
pub fn catching<T>(work: impl AsyncFnOnce(StopSignals) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start the event loop")?.block_on(async {
        let (terminate, interrupt) =
            (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
        work(StopSignals { terminate, interrupt }).await
    })
}
