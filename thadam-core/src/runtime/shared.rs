//! What the threads of a running pipeline have in common.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, SystemTime};

use thadam_data::message::nanoseconds;
use thadam_wal::{Dir, Wal};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::forecast::{Forecast, Sample};
use super::health::Health;
use super::layout::{Layout, Plugin, Role};
use super::plugin_losses::PluginLosses;
use super::status::{DatasetStatus, State, Status, Unmatched};
use crate::config::StorageConfig;
use crate::owed::Owed;
use crate::quarantine::Quarantine;
use thadam_plugin::ClockSteps;
use thadam_plugin::{Failure, Severity};

use crate::lock::lock;

/// How long a plugin's `close` may take.
pub const CLOSE_WITHIN: Duration = Duration::from_secs(1);

/// A running sink always has a few messages in flight; it is behind once they are this old.
const BEHIND_SECONDS: f64 = 2.0;

pub struct Shared {
    layout: Mutex<Arc<Layout>>,
    /// How often what is owed has changed. A frame is counted and committed under a share of it,
    /// so a reload changes that between two frames.
    pub routing: RwLock<u64>,
    /// Sources wait, and sinks let nothing gather, so that a sink which a reload removes can finish.
    pub capture_is_held: AtomicBool,
    pub reload_request: Notify,
    /// Fires after a reload, when whatever has failed is worth another try.
    pub reloaded: Notify,
    /// Of each id that has run, so that its counts go on through reloads.
    healths: Mutex<BTreeMap<(Side, String), Arc<Health>>>,
    pub dir: Dir,
    pub wal: Wal,
    pub owed: Arc<Owed>,
    pub quarantine: Quarantine,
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

/// A source may have the id of a sink or a stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Sources,
    Sinks,
}

impl Shared {
    pub fn new(
        storage: StorageConfig,
        dir: Dir,
        wal: Wal,
        owed: Arc<Owed>,
        quarantine: Quarantine,
    ) -> Self {
        Self {
            layout: Mutex::new(Arc::new(Layout::empty(storage))),
            routing: RwLock::default(),
            capture_is_held: false.into(),
            reload_request: Notify::new(),
            reloaded: Notify::new(),
            healths: Mutex::default(),
            dir,
            wal,
            owed,
            quarantine,
            delivery: Notify::new(),
            stop: CancellationToken::new(),
            started: Instant::now(),
            unmatched: Mutex::default(),
            forecast: Mutex::default(),
            wal_is_full: false.into(),
            clock_steps: Mutex::default(),
            free_bytes: u64::MAX.into(),
            plugin_losses: Mutex::default(),
        }
    }

    /// Never waits for the disk.
    pub fn layout(&self) -> Arc<Layout> {
        Arc::clone(&lock(&self.layout))
    }

    pub fn set_layout(&self, layout: Arc<Layout>) {
        *lock(&self.layout) = layout;
    }

    pub fn new_plugin(&self, role: Role, id: &str) -> Arc<Plugin> {
        let side = if role == Role::Source { Side::Sources } else { Side::Sinks };
        Arc::new(Plugin {
            role,
            id: id.to_owned(),
            health: Arc::clone(lock(&self.healths).entry((side, id.to_owned())).or_default()),
            stop: self.stop.child_token(),
            has_begun: false.into(),
            ended: CancellationToken::new(),
        })
    }

    pub fn wake_sinks(&self) {
        self.layout().sinks.iter().for_each(|sink| sink.wake.notify_one());
    }

    /// Waits before the next try of what has failed. A reload cuts that short, as a restart would.
    pub async fn pause(&self, pause: Duration) {
        tokio::time::timeout(pause, self.reloaded.notified()).await.ok();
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
        let mut stored = lock(&self.plugin_losses);
        let mut now = stored.clone().map_or_else(|| PluginLosses::load(&self.dir), Ok)?;
        let stored = stored.get_or_insert_with(|| now.clone());

        let healths = lock(&self.healths).clone();
        for ((side, id), health) in healths {
            let by_id = if side == Side::Sources { &mut now.sources } else { &mut now.sinks };
            health.know_earlier_losses(|| by_id.get(&id).cloned().unwrap_or_default());
            let mut losses = health.losses();
            losses.retain(|_, count| *count > 0);
            by_id.extend((!losses.is_empty()).then_some((id, losses)));
        }
        if now != *stored {
            now.store(&self.dir)?;
            *stored = now;
        }
        Ok(())
    }

    /// The wall clock, and the steps that it has taken.
    pub fn look_at_clock(&self) -> (i64, ClockSteps) {
        let mut steps = lock(&self.clock_steps);
        let (wall_ns, since_start) = (nanoseconds(SystemTime::now()), self.started.elapsed());
        steps.observe(wall_ns, since_start, self.wal.log().end());
        (wall_ns, steps.clone())
    }

    pub fn count_unmatched(&self, count: u64, last_topic: &str) {
        let mut unmatched = lock(&self.unmatched);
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
        lock(&self.forecast).record(sample);
    }

    fn measure(&self) -> (Status, Sample) {
        let (layout, wal) = (self.layout(), &self.wal);
        let storage = &layout.storage;
        // Counted first, so that the WAL's figures cover every message that is called captured.
        let captured = Vec::from_iter(layout.sources.iter().map(|it| it.health.total()));
        let mut status = Status::of_data(storage, wal.log(), &self.quarantine);
        for (index, source) in status.sources.iter_mut().enumerate() {
            source.plugin = layout.sources[index].health.status(&storage.sources[index]);
            source.captured = captured[index];
        }
        for (index, sink) in status.sinks.iter_mut().enumerate() {
            let health = &layout.sinks[index].plugin.health;
            sink.plugin = health.status(&storage.sinks[index]);
            sink.class = Some(layout.sinks[index].class);
            sink.datasets = DatasetStatus::of(&layout.datasets[index]);
            sink.delivered = health.total();
            sink.rejected = health.rejected.load(Relaxed);
            sink.filtered = health.filtered.load(Relaxed);
            sink.plugin.show_trouble(sink.unreadable.clone());
        }
        let sources = status.sources.iter().map(|source| source.plugin.state);
        let mut states = sources.chain(status.sinks.iter().map(|sink| sink.plugin.state));
        status.ready = states.all(|state| state == State::Running);
        status.uptime_seconds = Some(self.started.elapsed().as_secs());
        status.config_age_seconds = Some(layout.loaded.elapsed().as_secs());
        status.unmatched = lock(&self.unmatched).clone();

        let behind = status.sinks.iter().filter(|sink| {
            sink.plugin.state != State::Running || sink.oldest_seconds > Some(BEHIND_SECONDS)
        });
        let waiting = behind.map(|sink| sink.waiting).max().unwrap_or(0);
        let sample = Sample { at: Instant::now(), wal_bytes: status.disk.wal_bytes, waiting };
        let forecast = lock(&self.forecast);
        let most_bytes = sample.wal_bytes.saturating_add(self.free_bytes.load(Relaxed));
        let room = most_bytes.min(storage.wal.max_disk).saturating_sub(status.disk.wal_owed_bytes);
        status.disk.seconds_left = forecast.seconds_left(sample, room);
        (status, sample)
    }
}
