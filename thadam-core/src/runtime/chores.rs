//! What a running pipeline does now and then. It has a thread of its own, since it waits for the
//! disk.

use std::time::{Duration, SystemTime};

use super::shared::Shared;

const EVERY: Duration = Duration::from_secs(2);

/// Returns when the pipeline stops.
pub async fn run(shared: &Shared) {
    let mut logged = None;
    loop {
        shared.sample();
        if let Err(error) = shared.wal.expire(SystemTime::now()) {
            tracing::warn!("{error}");
        }
        maintain_quarantine(shared, &mut logged);
        if shared.stop.run_until_cancelled(tokio::time::sleep(EVERY)).await.is_none() {
            return;
        }
    }
}

/// `logged` is the error of the last time, which is not logged again.
fn maintain_quarantine(shared: &Shared, logged: &mut Option<String>) {
    shared.quarantine.maintain();
    let summary = shared.quarantine.summary();
    if let Some(error) = &summary.error
        && summary.error != *logged
    {
        tracing::warn!("quarantine: {error}");
    }
    logged.clone_from(&summary.error);
    // A file with marked entries may have become readable.
    if summary.sinks.values().any(|sink| sink.is_configured && sink.totals.retrying > 0) {
        shared.wake_sinks();
    }
}
