//! Logs a sink's rejections, so that a flood of them is one line now and then.

use std::time::Duration;

use thadam_plugin::Rejection;
use tokio::time::Instant;

const LOG_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RejectionLog {
    unlogged: u64,
    last_reason: String,
    last_logged: Option<Instant>,
}

impl RejectionLog {
    pub fn add(&mut self, events: u64, last: &Rejection) {
        self.unlogged += events;
        self.last_reason.clone_from(&last.reason);
        self.flush_if_due();
    }

    /// Returns whether some rejections are still not logged.
    pub fn flush_if_due(&mut self) -> bool {
        if self.last_logged.is_none_or(|last| last.elapsed() >= LOG_EVERY) {
            self.flush();
        }
        self.unlogged > 0
    }

    pub fn flush(&mut self) {
        if self.unlogged > 0 {
            let events = std::mem::take(&mut self.unlogged);
            tracing::warn!(
                events,
                "sent to quarantine (see `thadam quarantine list`): {}",
                self.last_reason
            );
            self.last_logged = Some(Instant::now());
        }
    }
}
