//! Sums up a sink's writes, for its counters, its log and its readiness.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::shared::SinkShared;
use thadam_plugin::Batch;
use thadam_plugin::Rejection;

/// A flood of rejections is one line of the log this often.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// One forbidden topic among others is no outage. A destination refuses everything once it has
/// refused this many events in a row, or has accepted none for this long.
const REFUSALS_IN_A_ROW: usize = 20;
const NONE_ACCEPTED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Tally {
    pub writes: u64,
    last_accepted: Option<Instant>,
    refusals: usize,
    refusal: Option<String>,
    unlogged: usize,
    last_reason: String,
    last_logged: Option<Instant>,
}

impl Tally {
    /// Counts a write that succeeded. Returns all of the batch's rejections, as [`Self::rejected`] does.
    pub fn written(
        &mut self,
        own: &SinkShared,
        batch: &mut Batch,
        by_sink: Vec<Rejection>,
    ) -> Vec<Rejection> {
        let undecodable = batch.undecodable().len();
        let rejections = self.rejected(own, batch, by_sink);
        let unsent = rejections.len().saturating_sub(undecodable);
        let delivered = batch.event_count().saturating_sub(unsent as u64);
        let now = Instant::now();
        own.health.moved(delivered, now);
        self.writes += 1;

        let mut refused = rejections.iter().filter(|rejection| rejection.refused);
        if delivered > 0 {
            (self.last_accepted, self.refusals, self.refusal) = (Some(now), 0, None);
        } else if let Some(first) = refused.next() {
            self.refusals += 1 + refused.count();
            let none_accepted =
                self.last_accepted.is_none_or(|last| now - last >= NONE_ACCEPTED_FOR);
            if none_accepted || self.refusals >= REFUSALS_IN_A_ROW {
                self.refusal = Some(first.reason.clone());
            }
        }
        rejections
    }

    /// Counts the sink's rejections, takes the decoder's, and returns them all in order, each once.
    pub fn rejected(
        &mut self,
        own: &SinkShared,
        batch: &mut Batch,
        mut rejections: Vec<Rejection>,
    ) -> Vec<Rejection> {
        rejections.extend_from_slice(batch.undecodable());
        rejections.sort_by_key(|rejection| rejection.event);
        rejections.dedup_by_key(|rejection| rejection.event);
        if let Some(last) = rejections.last() {
            own.rejected.fetch_add(rejections.len() as u64, Relaxed);
            self.unlogged += rejections.len();
            self.last_reason.clone_from(&last.reason);
            self.log_rejections_if_due();
        }
        rejections
    }

    /// Why the destination refuses everything, while it does.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Returns whether some rejections are still not logged.
    pub fn log_rejections_if_due(&mut self) -> bool {
        if self.last_logged.is_none_or(|last| last.elapsed() >= LOG_EVERY) {
            self.log_rejections();
        }
        self.unlogged > 0
    }

    pub fn log_rejections(&mut self) {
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
