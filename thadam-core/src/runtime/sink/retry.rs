//! Sends the entries of quarantine that are marked for a retry.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use thadam_plugin::{Class, Failure, Severity};
use tokio::time::Instant;

use super::{Driver, write};
use crate::quarantine::Retry;
use crate::runtime::rejected::lasts;
use crate::runtime::written::Written;

impl Driver<'_> {
    /// Sends one file's worth of the entries that are marked for a retry, if there are any.
    pub(super) async fn retry(&mut self, writing: &AtomicBool) -> Result<bool, Failure> {
        let quarantine = &self.shared.quarantine;
        let Some(retry) = Retry::load(quarantine, self.id, &mut self.retries) else {
            return Ok(false);
        };
        if self.own.class == Class::AtMostOnce {
            retry.unmark(quarantine, self.id).map_err(Failure::transient)?;
        }
        self.retries.set_clock_steps(self.shared.look_at_clock().1);
        self.caps.spend(&mut self.retries, Instant::now());
        let written = write(&mut *self.sink, &mut self.retries, writing).await;
        if let Err(failure) = &written
            && (failure.severity == Severity::Refused || self.own.class == Class::AtMostOnce)
        {
            // Nothing waits behind a retry, so its entries stay as they were and the flow goes on.
            retry.fail(failure.to_string(), quarantine, self.id).map_err(Failure::transient)?;
        }
        let Written { rejections, uncounted, .. } = Written::of(&mut self.retries, written?);
        self.health.moved(uncounted);
        self.progressed = true;
        self.feed.cursor.expire(self.retries.expired());
        self.health.filtered.fetch_add(self.retries.filtered_in_turn(), Relaxed);
        self.rejected.count(&rejections);
        let update = retry.update(&mut self.retries, rejections);
        self.retries.clear();
        let mut failing_since = None;
        while let Err(error) = retry.settle(&update, quarantine, self.id) {
            self.shared.make_room_after(&error);
            if lasts(&error, &mut failing_since) {
                if retry.settle(&update, quarantine, self.id).is_err() {
                    retry.postpone(quarantine, self.id);
                }
                break;
            }
            self.hold(&error.into()).await?;
        }
        self.shared.wake_sinks();
        if self.delivery.is_idle() {
            self.health.running();
        }
        Ok(true)
    }
}
