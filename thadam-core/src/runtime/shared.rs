//! What the threads of a running pipeline have in common.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use thadam_data::message::nanoseconds;
use thadam_wal::{Dir, Wal};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::forecast::{Forecast, Sample};
use super::health::Health;
use super::plugin_losses::PluginLosses;
use super::status::{DatasetStatus, State, Status, Unmatched};
use crate::config::{BuiltSink, StorageConfig};
use crate::owed::Owed;
use crate::quarantine::Quarantine;
use thadam_plugin::ClockSteps;
use thadam_plugin::{Class, Failure, Severity};

/// How long a plugin's `close` may take.
pub const CLOSE_WITHIN: Duration = Duration::from_secs(1);

/// A running sink always has a few messages in flight; it is behind once they are this old.
const BEHIND_SECONDS: f64 = 2.0;

pub struct Shared {
    pub storage: StorageConfig,
    pub dir: Dir,
    pub wal: Wal,
    pub owed: Arc<Owed>,
    pub quarantine: Quarantine,
    pub sources: Vec<Health>,
    pub sinks: Vec<SinkShared>,
    /// Fires whenever a cursor advances, which may make room in the WAL.
    pub delivery: Notify,
    pub stop: CancellationToken,
    pub started: Instant,
    pub unmatched: Mutex<Unmatched>,
    pub forecast: Mutex<Forecast>,
    /// A source waits for room, so no sink should let messages gather.
    pub wal_is_full: AtomicBool,
    pub clock_steps: Mutex<ClockSteps>,
    /// On the filesystem, when it was last asked.
    pub free_bytes: AtomicU64,
    /// What their file holds, once it could be read.
    pub plugin_losses: Mutex<Option<PluginLosses>>,
}

pub struct SinkShared {
    pub health: Health,
    pub class: Class,
    pub datasets: Vec<DatasetStatus>,
    /// Fires when there may be more to deliver, or more room in quarantine.
    pub wake: Notify,
    /// Nothing more will be captured or derived for it.
    pub input_ended: CancellationToken,
    pub rejected: AtomicU64,
    pub filtered: AtomicU64,
}

impl SinkShared {
    pub fn new(built: &BuiltSink) -> Self {
        Self {
            health: Health::new(built.monitor.clone()),
            class: built.sink.class(),
            datasets: DatasetStatus::taken_by(built),
            wake: Notify::new(),
            input_ended: CancellationToken::new(),
            rejected: AtomicU64::new(0),
            filtered: AtomicU64::new(0),
        }
    }
}

impl Shared {
    pub fn wake_sinks(&self) {
        self.sinks.iter().for_each(|sink| sink.wake.notify_one());
    }

    /// Stops the pipeline if this failure asks for that, and returns whether it does.
    pub fn stops_on(&self, failure: &Failure) -> bool {
        let closed = failure.severity == Severity::Closed;
        if closed {
            tracing::info!("stopping: {failure}");
            self.stop.cancel();
        }
        closed
    }

    /// Gives up delivered data if a write outside the WAL has found the disk full.
    pub fn make_room_after(&self, error: &thadam_wal::Error) {
        if error.is_disk_full() {
            // The write's own error is the one to report, and its next try comes here again.
            self.wal.reclaim().ok();
        }
    }

    /// Likewise, if a plugin has.
    pub fn make_room_for(&self, failure: &Failure) {
        if failure.severity == Severity::DiskFull {
            self.wal.reclaim().ok();
        }
    }

    /// Gives the plugins their counts of loss from earlier runs, and stores what they have added.
    pub fn keep_plugin_losses(&self) {
        if let Err(error) = self.try_keep_plugin_losses() {
            tracing::warn!("{error}; a restart would forget some counts of lost data");
        }
    }

    fn try_keep_plugin_losses(&self) -> thadam_wal::Result<()> {
        let mut stored = self.plugin_losses.lock().unwrap_or_else(PoisonError::into_inner);
        let mut now = stored.clone().map_or_else(|| PluginLosses::load(&self.dir), Ok)?;
        let is_first_reading = stored.is_none();
        let stored = stored.get_or_insert_with(|| now.clone());

        let sources = self.storage.sources.iter().zip(&self.sources);
        let sinks = self.storage.sinks.iter().zip(self.sinks.iter().map(|sink| &sink.health));
        let roles =
            [(&mut now.sources, sources.collect()), (&mut now.sinks, Vec::from_iter(sinks))];
        for (by_id, plugins) in roles {
            for (label, health) in plugins {
                if is_first_reading {
                    health.set_earlier_losses(by_id.get(&label.id).cloned().unwrap_or_default());
                }
                let mut losses = health.losses();
                losses.retain(|_, count| *count > 0);
                by_id.extend((!losses.is_empty()).then(|| (label.id.clone(), losses)));
            }
        }
        if now != *stored {
            now.store(&self.dir)?;
            *stored = now;
        }
        Ok(())
    }

    /// The wall clock, and the steps that it has taken.
    pub fn look_at_clock(&self) -> (i64, ClockSteps) {
        let mut steps = self.clock_steps.lock().unwrap_or_else(PoisonError::into_inner);
        let (wall_ns, since_start) = (nanoseconds(SystemTime::now()), self.started.elapsed());
        steps.observe(wall_ns, since_start, self.wal.log().end());
        (wall_ns, steps.clone())
    }

    pub fn count_unmatched(&self, count: u64, last_topic: &str) {
        let mut unmatched = self.unmatched.lock().unwrap_or_else(PoisonError::into_inner);
        let first = unmatched.count == 0;
        unmatched.count += count;
        unmatched.last_topic = Some(last_topic.to_owned());
        drop(unmatched);
        if first {
            tracing::warn!(
                topic = last_topic,
                "no sink takes this message; such messages are kept for `thadam replay`, \
                 and `thadam status` counts them"
            );
        }
    }

    pub fn status(&self) -> Status {
        self.measure().0
    }

    /// Feeds the forecast of when the WAL is full.
    pub fn sample(&self) {
        let (_, sample) = self.measure();
        self.forecast.lock().unwrap_or_else(PoisonError::into_inner).record(sample);
    }

    fn measure(&self) -> (Status, Sample) {
        let Self { storage, wal, .. } = self;
        // Counted first, so that the WAL's figures cover every message that is called captured.
        let captured: Vec<u64> = self.sources.iter().map(Health::total).collect();
        let mut status = Status::of_data(storage, wal.log(), &self.quarantine);
        for (index, source) in status.sources.iter_mut().enumerate() {
            source.plugin = self.sources[index].status(&storage.sources[index]);
            source.captured = captured[index];
        }
        for ((sink, shared), label) in status.sinks.iter_mut().zip(&self.sinks).zip(&storage.sinks)
        {
            sink.plugin = shared.health.status(label);
            sink.class = Some(shared.class);
            sink.datasets = shared.datasets.clone();
            sink.delivered = shared.health.total();
            sink.rejected = shared.rejected.load(Relaxed);
            sink.filtered = shared.filtered.load(Relaxed);
            sink.plugin.show_trouble(sink.unreadable.clone());
        }
        let sources = status.sources.iter().map(|source| source.plugin.state);
        let mut states = sources.chain(status.sinks.iter().map(|sink| sink.plugin.state));
        status.ready = states.all(|state| state == State::Running);
        status.uptime_seconds = Some(self.started.elapsed().as_secs());
        status.unmatched = self.unmatched.lock().unwrap_or_else(PoisonError::into_inner).clone();

        let behind = status.sinks.iter().filter(|sink| {
            sink.plugin.state != State::Running || sink.oldest_seconds > Some(BEHIND_SECONDS)
        });
        let waiting = behind.map(|sink| sink.waiting).max().unwrap_or(0);
        let sample = Sample { at: Instant::now(), wal_bytes: status.disk.wal_bytes, waiting };
        let forecast = self.forecast.lock().unwrap_or_else(PoisonError::into_inner);
        let most_bytes = sample.wal_bytes.saturating_add(self.free_bytes.load(Relaxed));
        let room = most_bytes.min(storage.wal.max_disk).saturating_sub(status.disk.wal_owed_bytes);
        status.disk.seconds_left = forecast.seconds_left(sample, room);
        (status, sample)
    }
}
