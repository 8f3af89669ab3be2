//! What a running pipeline does now and then. It has a thread of its own, since it waits for the
//! disk.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use thadam_wal::Result;

use super::shared::Shared;

const EVERY: Duration = Duration::from_secs(2);

/// How much of the WAL is counted between two looks at everything else.
const COUNT_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Chores {
    /// Quarantine's error of the last time, which is not logged again.
    logged: Option<String>,
}

impl Chores {
    /// Returns when the pipeline stops.
    pub async fn run(&mut self, shared: &Shared) {
        let wal = &shared.wal;
        loop {
            shared.free_bytes.store(wal.log().free_bytes().unwrap_or(u64::MAX), Relaxed);
            shared.sample();
            shared.look_at_clock();
            let all_counted = wal.log().count(COUNT_BYTES);
            let pause = if matches!(all_counted, Ok(false)) { Duration::ZERO } else { EVERY };
            let expired = wal.expire(SystemTime::now(), first_dropped(shared));
            let results = [all_counted.map(drop), expired, wal.merge_small_frames()];
            for error in results.into_iter().filter_map(Result::err) {
                tracing::warn!("{error}");
            }
            // A cursor that cannot be written is its sink's to report.
            wal.save_cursors().ok();
            shared.keep_plugin_losses();
            unblock_idle_sources(shared);
            self.maintain_quarantine(shared);
            let is_unreadable = |id: &str| wal.log().backlog(id).unreadable.is_some();
            if shared.layout().storage.sinks.iter().any(|sink| is_unreadable(&sink.id)) {
                shared.wake_sinks();
            }
            if shared.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                // The next start could not tell which dropped messages were compacted away.
                return self.maintain_quarantine(shared);
            }
        }
    }

    fn maintain_quarantine(&mut self, shared: &Shared) {
        shared.quarantine.maintain(shared.wal.log());
        let summary = shared.quarantine.summary();
        if let Some(error) = &summary.error
            && summary.error != self.logged
        {
            tracing::warn!("quarantine: {error}");
        }
        self.logged.clone_from(&summary.error);
        // A file with marked entries may have become readable.
        if summary.sinks.values().any(|sink| sink.is_configured && sink.totals.retrying > 0) {
            shared.wake_sinks();
        }
    }
}

/// The first message whose entry quarantine had no room for. It outlasts `retain_for`.
fn first_dropped(shared: &Shared) -> Option<u64> {
    let summary = shared.quarantine.summary();
    let configured = summary.sinks.values().filter(|sink| sink.is_configured);
    configured.filter_map(|sink| sink.losses.dropped_messages).map(|it| it.first).min()
}

/// A source that turned its sender away has no commit waiting, by which to learn that there is room
/// again. A load balancer would send it nothing for as long as it is not ready.
fn unblock_idle_sources(shared: &Shared) {
    let layout = shared.layout();
    for source in layout.sources.iter().filter(|source| source.health.has_stopped_trying()) {
        if shared.wal.log().usage().owed_bytes < layout.storage.wal.max_disk / 2 {
            shared.wal_is_full.store(false, Relaxed);
            source.health.running();
        }
    }
}
