//! How a pipeline is doing, as `status` and the admin port tell it.

use serde::{Deserialize, Serialize};
use thadam_wal::{Backlog, Usage};

use crate::config::{Label, StorageConfig};
use crate::quarantine::Quarantine;
use thadam_plugin::{Class, Report};

/// Counts run from the start of the process, but for `waiting` and `quarantined`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    /// Whether every source and sink is running.
    pub ready: bool,
    /// `None` when the pipeline is not running.
    pub uptime_seconds: Option<u64>,
    pub sources: Vec<SourceStatus>,
    pub sinks: Vec<SinkStatus>,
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
    /// Messages in the WAL that it has yet to deliver.
    pub waiting: u64,
    pub oldest_seconds: Option<f64>,
    /// Its entries in quarantine.
    pub quarantined: u64,
    /// Those of them that wait to be retried.
    pub retrying: u64,
    pub delivered: u64,
    pub rejected: u64,
    /// Messages that the WAL's `drop_oldest` took before it could deliver them.
    pub dropped: u64,
    /// Messages in frames that failed their checksum.
    pub damaged: u64,
    /// Events in the failed writes of an at-most-once sink.
    pub possibly_lost: u64,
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
    /// Entries that quarantine's `drop_oldest` removed.
    pub quarantine_dropped: u64,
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
}

impl Status {
    /// What the data directory alone tells, with every plugin stopped.
    pub(super) fn of_data(
        storage: &StorageConfig,
        usage: &Usage,
        backlog: impl Fn(&str) -> Backlog,
        quarantine: &Quarantine,
    ) -> Self {
        let source = |label| SourceStatus { plugin: PluginStatus::stopped(label), captured: 0 };
        let sink = |label: &Label| {
            let (backlog, held) = (backlog(&label.id), quarantine.totals(&label.id));
            let age = backlog.oldest.map(|oldest| oldest.elapsed().unwrap_or_default());
            SinkStatus {
                plugin: PluginStatus::stopped(label),
                waiting: backlog.waiting,
                oldest_seconds: age.map(|age| age.as_millis() as f64 / 1000.0),
                quarantined: held.entries,
                retrying: held.retrying,
                dropped: backlog.dropped,
                ..SinkStatus::default()
            }
        };
        Self {
            name: storage.name.clone(),
            sources: storage.sources.iter().map(source).collect(),
            sinks: storage.sinks.iter().map(sink).collect(),
            disk: DiskStatus {
                wal_bytes: usage.bytes,
                wal_owed_bytes: usage.owed_bytes,
                wal_max_bytes: storage.wal.max_disk,
                seconds_left: None,
                quarantine_bytes: quarantine.bytes(),
                quarantine_max_bytes: storage.quarantine.max_disk,
                quarantine_dropped: quarantine.dropped(),
            },
            ..Self::default()
        }
    }
}
