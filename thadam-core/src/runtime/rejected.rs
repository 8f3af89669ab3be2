//! What a sink could not deliver, on its way to quarantine and to the log.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use thadam_data::message::nanoseconds;
use thadam_plugin::{Batch, Rejection};
use tokio::time::Instant;

use super::feed::{Contents, Damage};
use super::health::Health;
use super::shared::Shared;
use super::written;
use crate::quarantine::{AddError, NoRoom, Update};

/// A flood of rejections is one line of the log this often.
const LOG_EVERY: Duration = Duration::from_secs(10);

/// A write to quarantine that has failed for this long is not waited for. A full disk never is.
const LASTING: Duration = Duration::from_secs(3);

pub struct Rejected<'a> {
    shared: &'a Shared,
    health: &'a Health,
    sink: &'a str,
    /// What must be in quarantine before the cursor may pass the batch.
    unstored: VecDeque<(Update, NoRoom)>,
    has_damage: bool,
    /// Since when every write to quarantine has failed.
    failing_since: Option<Instant>,
    unlogged: u64,
    last_reason: String,
    last_logged: Option<Instant>,
}

impl<'a> Rejected<'a> {
    pub fn new(shared: &'a Shared, health: &'a Health, sink: &'a str) -> Self {
        let (unstored, failing_since, last_reason) = Default::default();
        Self {
            shared,
            health,
            sink,
            unstored,
            has_damage: false,
            failing_since,
            unlogged: 0,
            last_reason,
            last_logged: None,
        }
    }

    /// Takes what a finished batch has for quarantine, and the damage that was read with it.
    pub fn add(&mut self, batch: &mut Batch, contents: Contents, rejections: Vec<Rejection>) {
        self.count(&rejections);
        self.has_damage = !contents.damage.is_empty();

        let quarantine = &self.shared.quarantine;
        if !batch.is_empty() {
            let earlier = quarantine.overlapping(self.sink, &(contents.lowest..=contents.highest));
            let has_orphans = contents.has_orphans || !rejections.is_empty() && lacks_format(batch);
            let no_room = if has_orphans { NoRoom::Wait } else { NoRoom::AsConfigured };
            self.unstored.push_back((Update::of(batch, rejections, earlier), no_room));
        }
        for Damage { bytes, messages, reason } in contents.damage {
            let earlier = quarantine.overlapping(self.sink, &(messages.start..=messages.end));
            let now = nanoseconds(SystemTime::now());
            let update = Update::of_damage(&bytes, messages.start, reason, now, earlier);
            self.unstored.push_back((update, NoRoom::AsConfigured));
        }
    }

    pub fn count(&mut self, rejections: &[Rejection]) {
        if let Some(last) = rejections.last() {
            let events = written::events(rejections);
            self.health.rejected.fetch_add(events, Relaxed);
            self.unlogged += events;
            self.last_reason.clone_from(&last.reason);
            self.log_if_due();
        }
    }

    /// After an error, calling again goes on from there.
    pub fn store(&mut self) -> Result<(), AddError> {
        let quarantine = &self.shared.quarantine;
        while let Some((update, no_room)) = self.unstored.front_mut() {
            let writes = !update.is_empty();
            let mut stored = update.store(quarantine, self.sink, *no_room);
            if let Err(AddError::Disk(error)) = &stored {
                self.shared.make_room_after(error);
                stored = update.store(quarantine, self.sink, *no_room);
            }
            self.failing_since.take_if(|_| writes && stored.is_ok());
            let lasts =
                matches!(&stored, Err(AddError::Disk(it)) if lasts(it, &mut self.failing_since));
            let may_drop = lasts && *no_room != NoRoom::Wait;
            if !(may_drop && update.drop_unstored(quarantine, self.sink)) {
                stored?;
            }
            self.unstored.pop_front();
        }
        Ok(())
    }

    /// The number before which every message of the batch has had its entries stored.
    pub fn stored_before(&self) -> Option<u64> {
        let first = self.unstored.iter().filter_map(|(update, _)| update.first_unstored()).min();
        // Damage is counted when the cursor next moves, which must then pass all of it.
        first.filter(|_| !self.has_damage)
    }

    /// Lets what is not yet stored exceed quarantine's budget.
    pub fn overdraw(&mut self) {
        self.unstored.iter_mut().for_each(|(_, no_room)| *no_room = NoRoom::Overdraw);
    }

    /// Forgets what is not yet stored, since its messages come again or were given up.
    pub fn discard(&mut self) {
        self.unstored.clear();
    }

    /// Returns whether some rejections are still not logged.
    pub fn log_if_due(&mut self) -> bool {
        if self.last_logged.is_none_or(|last| last.elapsed() >= LOG_EVERY) {
            self.log();
        }
        self.unlogged > 0
    }

    pub fn log(&mut self) {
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

/// Whether it is no use waiting for quarantine, in which writes have failed `since` then, or now.
pub fn lasts(error: &thadam_wal::Error, since: &mut Option<Instant>) -> bool {
    error.is_disk_full() || since.get_or_insert_with(Instant::now).elapsed() >= LASTING
}

/// Whether an edit of a source has left one of the messages with nothing to read it by.
fn lacks_format(batch: &Batch) -> bool {
    batch
        .messages()
        .any(|message| batch.datasets().iter().any(|it| it.has_lost_format_of(&message)))
}
