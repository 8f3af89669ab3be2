//! How a pipeline is doing, as `status` and the admin port tell it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thadam_data::dataset::Dataset;
use thadam_data::step::{Derived, TICKS};
use thadam_wal::Log;

use super::plugin_losses::PluginLosses;
use crate::config::{Label, StorageConfig};
pub use crate::quarantine::DroppedMessages;
use crate::quarantine::Quarantine;
use thadam_plugin::{Class, Report};

/// Counts run from the start of the process, but for those of loss, which are kept through
/// restarts, and for what is held now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    /// `name` before its references were resolved. Version 0.1.0 does not say.
    #[serde(default)]
    pub written_name: Option<String>,
    /// Whether every source and sink is running.
    pub ready: bool,
    /// `None` when the pipeline is not running.
    pub uptime_seconds: Option<u64>,
    /// Since the start, or since the last reload that was not refused.
    #[serde(default)]
    pub config_age_seconds: Option<u64>,
    pub sources: Vec<SourceStatus>,
    /// The sinks, and then the stages.
    pub sinks: Vec<SinkStatus>,
    /// Sinks that are no longer configured, and still have entries in quarantine.
    #[serde(default)]
    pub removed_sinks: Vec<RemovedSink>,
    pub disk: DiskStatus,
    pub unmatched: Unmatched,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// Connecting, for the first time or after a failure that may pass.
    Retrying,
    /// Held by a full WAL or quarantine, a failing disk, or a destination that refuses everything.
    Blocked,
    Failed,
    #[default]
    Stopped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginStatus {
    pub id: String,
    pub kind: String,
    pub state: State,
    /// Messages captured or events delivered a second, over the last few seconds.
    pub rate: f64,
    /// Kept after a recovery.
    pub last_error: Option<String>,
    pub failures: u64,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceStatus {
    #[serde(flatten)]
    pub plugin: PluginStatus,
    pub captured: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SinkStatus {
    #[serde(flatten)]
    pub plugin: PluginStatus,
    /// `None` when the pipeline is not running.
    pub class: Option<Class>,
    /// What it takes; for a stage, its one input. Empty when the pipeline is not running.
    #[serde(default)]
    pub datasets: Vec<DatasetStatus>,
    /// Messages in the WAL that it has yet to deliver. Those of no dataset of its own do not count.
    pub waiting: u64,
    /// `waiting` is an upper bound for now, as after a changed `match` over a long backlog.
    #[serde(default)]
    pub counting: bool,
    /// Why some of what waits cannot be read.
    pub unreadable: Option<String>,
    pub oldest_seconds: Option<f64>,
    /// Its entries in quarantine.
    pub quarantined: u64,
    /// Those of them that wait to be retried.
    pub retrying: u64,
    /// Events whose entries quarantine had no room for. Kept through restarts.
    #[serde(default)]
    pub quarantine_dropped: u64,
    /// Events whose entries were purged. Kept through restarts.
    #[serde(default)]
    pub quarantine_purged: u64,
    /// Where the messages of the dropped entries are, until a replay fetches them or the WAL
    /// reclaims them.
    pub quarantine_dropped_messages: Option<DroppedMessages>,
    pub delivered: u64,
    pub rejected: u64,
    /// Messages that failed a dataset's `match.where`, and events that failed its `where`.
    #[serde(default)]
    pub filtered: u64,
    /// Messages that the WAL's `drop_oldest` took before it could deliver them.
    pub dropped: u64,
    /// Messages in frames that failed their checksum, or whose file was gone.
    pub damaged: u64,
    /// Messages of a replay, or from before it was added, that gave way to capture; and those
    /// that `thadam skip` gave up.
    #[serde(default)]
    pub skipped: u64,
    /// Messages that were older than `max_age`, or than their own expiry.
    #[serde(default)]
    pub expired: u64,
    /// Events in the failed writes of an at-most-once sink.
    pub possibly_lost: u64,
}

/// A dataset that a sink takes, and where its messages come from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DatasetStatus {
    pub id: String,
    /// `None` if it is derived, and so comes from the stage with its id.
    pub source: Option<String>,
    /// Its `match.topic`.
    pub topic: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiskStatus {
    pub wal_bytes: u64,
    /// The part of `wal_bytes` that a sink is still owed.
    pub wal_owed_bytes: u64,
    pub wal_max_bytes: u64,
    /// Until the WAL is full at the present rate. `None` unless the backlog is growing.
    pub seconds_left: Option<u64>,
    pub quarantine_bytes: u64,
    pub quarantine_max_bytes: u64,
    /// The sum of every sink's `quarantine_dropped`.
    pub quarantine_dropped: u64,
    /// Why part of quarantine cannot be read or written, so that its figures may be short.
    pub quarantine_error: Option<String>,
}

/// A sink that was renamed or removed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RemovedSink {
    pub id: String,
    /// Its entries in quarantine.
    pub quarantined: u64,
}

/// Messages that no sink takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unmatched {
    pub count: u64,
    pub last_topic: Option<String>,
}

impl PluginStatus {
    pub(super) fn stopped(label: &Label) -> Self {
        Self { id: label.id.clone(), kind: label.kind.clone(), ..Self::default() }
    }

    /// Shows a running plugin as blocked, if it has trouble.
    pub(super) fn show_trouble(&mut self, trouble: Option<String>) {
        if trouble.is_some() && self.state == State::Running {
            self.state = State::Blocked;
            self.last_error = trouble;
        }
    }
}

impl SinkStatus {
    /// Whether it is the stage of a derived dataset, which delivers into the WAL.
    pub fn is_stage(&self) -> bool {
        Derived::is_kind(&self.plugin.kind)
    }
}

impl DatasetStatus {
    pub(super) fn of(datasets: &[Arc<Dataset>]) -> Vec<Self> {
        let datasets = datasets.iter().filter(|dataset| dataset.source() != TICKS);
        let status = datasets.map(|dataset| {
            let captured = Some(dataset).filter(|dataset| dataset.steps() == 0);
            Self {
                id: dataset.id().to_owned(),
                source: captured.map(|it| it.source().to_owned()),
                topic: captured.and_then(|it| it.topic()).map(|it| it.as_str().to_owned()),
            }
        });
        status.collect()
    }
}

impl Status {
    /// Shows what the plugins of a stopped pipeline have counted as lost.
    pub(super) fn add_losses(&mut self, mut losses: PluginLosses) {
        let sources = self
            .sources
            .iter_mut()
            .map(|it| (losses.sources.remove(&it.plugin.id), &mut it.plugin));
        let sinks =
            self.sinks.iter_mut().map(|it| (losses.sinks.remove(&it.plugin.id), &mut it.plugin));
        for (counts, plugin) in sources.chain(sinks) {
            plugin.report.losses = counts.unwrap_or_default();
            plugin.report.counters = plugin.report.losses.clone();
        }
    }

    /// What the data directory alone tells, with every plugin stopped.
    pub(super) fn of_data(storage: &StorageConfig, log: &Log, quarantine: &Quarantine) -> Self {
        let (usage, quarantine) = (log.usage(), quarantine.summary());
        let removed_sinks = quarantine
            .sinks
            .iter()
            .filter(|(_, sink)| !sink.is_configured && sink.totals.entries > 0)
            .map(|(id, sink)| RemovedSink { id: id.clone(), quarantined: sink.totals.entries });
        let source = |label| SourceStatus { plugin: PluginStatus::stopped(label), captured: 0 };
        let sink = |label: &Label| {
            let (backlog, held) = (log.backlog(&label.id), quarantine.sink(&label.id));
            let age = backlog.oldest.map(|oldest| oldest.elapsed().unwrap_or_default());
            SinkStatus {
                plugin: PluginStatus::stopped(label),
                waiting: backlog.waiting,
                oldest_seconds: age.map(|age| age.as_millis() as f64 / 1000.0),
                quarantined: held.totals.entries,
                retrying: held.totals.retrying,
                quarantine_dropped: held.losses.dropped,
                quarantine_purged: held.losses.purged,
                quarantine_dropped_messages: held
                    .losses
                    .dropped_messages
                    .filter(|it| !it.are_reclaimed(log, &label.id)),
                dropped: backlog.losses.dropped,
                damaged: backlog.losses.damaged,
                skipped: backlog.losses.skipped,
                possibly_lost: backlog.losses.possibly_lost,
                expired: backlog.losses.expired,
                counting: backlog.counting,
                unreadable: backlog.unreadable,
                ..SinkStatus::default()
            }
        };
        let sinks = Vec::from_iter(storage.sinks.iter().map(sink));
        // `usage` is a moment older than the backlogs, so it may count what has since been sent.
        let is_any_waiting = sinks.iter().any(|sink| sink.waiting > 0);
        Self {
            name: storage.name.clone(),
            written_name: Some(storage.written_name.clone()),
            sources: storage.sources.iter().map(source).collect(),
            sinks,
            removed_sinks: removed_sinks.collect(),
            disk: DiskStatus {
                wal_bytes: usage.bytes,
                wal_owed_bytes: if is_any_waiting { usage.owed_bytes } else { 0 },
                wal_max_bytes: storage.wal.max_disk,
                seconds_left: None,
                quarantine_bytes: quarantine.bytes,
                quarantine_max_bytes: storage.quarantine.max_disk,
                quarantine_dropped: quarantine.sinks.values().map(|sink| sink.losses.dropped).sum(),
                quarantine_error: quarantine.error.clone(),
            },
            ..Self::default()
        }
    }
}
