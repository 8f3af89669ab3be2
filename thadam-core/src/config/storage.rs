//! The parts of a config that belong to no plugin. Their doc comments are the manual's reference.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, access};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thadam_data::units::{Size, Span};
use thadam_plugin::host::beside;

use super::entries::{self, Entry, Label};
use super::node::Node;
use super::problem::Problems;
use super::report::{Report, Strictness};
use super::{file, reader, references};

const SECTIONS: [&str; 8] =
    ["version", "pipeline", "sources", "datasets", "sinks", "wal", "quarantine", "admin"];
const LEAST_WAL: Size = Size(4 << 20);
const LEAST_QUARANTINE: Size = Size(64 << 10);
const LONGEST_LINGER: Span = Span::seconds(60);

/// What the commands that work on data need of a config. Reading it builds no plugin, and resolves
/// no secret.
#[derive(Clone, Debug)]
pub struct StorageConfig {
    pub name: String,
    /// `name` before its references were resolved, which is what the data directory remembers.
    pub written_name: String,
    /// As it was written.
    pub renamed_from: Option<String>,
    pub data_dir: PathBuf,
    pub wal: thadam_wal::Options,
    pub linger: Duration,
    pub quarantine: Budget,
    pub sources: Vec<Label>,
    /// The sinks, and then the stages, which have a cursor and quarantine as sinks do.
    pub sinks: Vec<Label>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub max_disk: u64,
    pub on_full: QuarantineOnFull,
}

/// What the pipeline is called, and where it keeps its data.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PipelineSection {
    /// Shown in `status` and in the logs. The data directory remembers it as it is written here,
    /// and refuses another name while a sink is owed anything.
    name: String,
    /// The name that the data directory knows, exactly as it was written, to keep the backlog under
    /// a new `name`. A `${...}` in it is not resolved.
    renamed_from: Option<String>,
    /// Holds the WAL, the cursors and quarantine. It is made if it does not exist, private to the
    /// user that runs the pipeline.
    data_dir: PathBuf,
}

/// The write-ahead log, which holds every message until each sink has delivered it.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WalSection {
    /// The most disk that the WAL takes; at least 4 MiB.
    max_disk: Size,
    /// What happens when `max_disk` is all taken by messages that wait for a sink.
    on_full: OnFull,
    /// The longest that a message waits for others to share its sync; at most 60 s. `0` syncs at
    /// once.
    linger: Span,
    /// How long delivered messages are kept for `replay`. Without it, they stay until their space
    /// is needed.
    retain_for: Option<Span>,
}

impl Default for WalSection {
    fn default() -> Self {
        let linger = Span(Duration::from_millis(20));
        Self { max_disk: Size(1 << 30), on_full: OnFull::Block, linger, retain_for: None }
    }
}

/// Quarantine, which holds the events that could not be delivered.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct QuarantineSection {
    /// The most disk that quarantine takes; at least 64 KiB.
    max_disk: Size,
    /// What happens when `max_disk` is reached.
    on_full: QuarantineOnFull,
}

impl Default for QuarantineSection {
    fn default() -> Self {
        Self { max_disk: Size(256 << 20), on_full: QuarantineOnFull::KeepGoing }
    }
}

/// What becomes of an entry that quarantine has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QuarantineOnFull {
    /// Counts the entry as dropped, and lets its sink go on. The message stays in the WAL, for
    /// `replay`, until its space is needed.
    KeepGoing,
    /// Holds the sink until there is room, and loses nothing.
    Block,
    /// Deletes the oldest entries, and counts them.
    DropOldest,
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnFull {
    /// Waits for room, and loses nothing.
    Block,
    /// Deletes the oldest data, and counts it.
    DropOldest,
}

impl From<OnFull> for thadam_wal::OnFull {
    fn from(on_full: OnFull) -> Self {
        match on_full {
            OnFull::Block => Self::Block,
            OnFull::DropOldest => Self::DropOldest,
        }
    }
}

impl StorageConfig {
    pub fn load(file: &Path) -> Result<Self, Problems> {
        let (sections, report) = load(file)?;
        Ok(report.finish(sections.storage)?.0)
    }

    /// The id of each sink of one kind, with the path that `key` holds in its `config`.
    pub fn sink_paths(
        file: &Path,
        kind: &str,
        key: &str,
    ) -> Result<Vec<(String, PathBuf)>, Problems> {
        let (sections, mut report) = load(file)?;
        let of_kind = sections.sinks.into_iter().filter(|entry| entry.label.kind == kind);
        let paths = of_kind.filter_map(|mut entry| {
            report.missing(&entry.config, key);
            let node = entry.config.get_mut(key)?;
            references::resolve(node, |_| true, &mut report);
            let path: PathBuf = reader::read(node, &mut report)?;
            Some((entry.label.id, beside(&report.folder, &path)))
        });
        let paths = paths.collect();
        Ok(report.finish(Some(paths))?.0)
    }
}

/// Resolves no reference but those that `read` needs.
fn load(file: &Path) -> Result<(Sections, Report), Problems> {
    let mut report = Report::new(file, Strictness::Run);
    let mut root = file::parse(&file::read(file)?, file, &mut report)?;
    let is_needed = |node: &Node| {
        let path = node.path();
        let keys: Vec<_> = path.split('.').collect();
        matches!(
            keys[..],
            ["version" | "pipeline" | "wal" | "quarantine", ..]
                | ["sources" | "sinks", _, "id" | "kind"]
        )
    };
    // The name is compared as it is written, so the operator's shell need not be able to resolve it.
    let is_name = |node: &Node| node.path() == "pipeline.name";
    references::resolve(&mut root, |node| is_needed(node) && !is_name(node), &mut report);
    if let Some(name) = root.get_mut("pipeline").and_then(|section| section.get_mut("name")) {
        references::resolve(name, is_name, &mut Report::new(file, Strictness::Run));
        if name.is_unresolved {
            name.text = name.written().into();
            (name.is_unresolved, name.is_muted) = (false, false);
        }
    }
    Ok((read(&mut root, &mut report), report))
}

/// What can be read of a config without its plugins.
pub(super) struct Sections {
    pub storage: Option<StorageConfig>,
    pub sources: Vec<Entry>,
    pub sinks: Vec<Entry>,
}

pub(super) fn read(root: &mut Node, report: &mut Report) -> Sections {
    reader::check_keys(root, &SECTIONS, None, report);
    report.missing(root, "version");
    if let Some(version) =
        root.get("version").filter(|version| !matches!(&*version.text, "1" | "1.0"))
    {
        report.error(version, "expected `1`, the only version that this release reads");
    }
    report.missing(root, "pipeline");
    let pipeline = root.get_mut("pipeline").and_then(|section| pipeline(section, report));
    let sources = entries::plugins(root, "sources", report);
    let sinks = entries::plugins(root, "sinks", report);

    let wal: WalSection = optional(root, "wal", report);
    if wal.max_disk < LEAST_WAL {
        report.error(root.nearest("wal.max_disk"), format!("expected at least {LEAST_WAL}"));
    }
    if wal.linger > LONGEST_LINGER {
        let message = "expected at most 60s; a bare number counts seconds, so add `ms` for less";
        report.error(root.nearest("wal.linger"), message);
    }
    let quarantine: QuarantineSection = optional(root, "quarantine", report);
    if quarantine.max_disk < LEAST_QUARANTINE {
        let message = format!("expected at least {LEAST_QUARANTINE}");
        report.error(root.nearest("quarantine.max_disk"), message);
    }

    let labels =
        |entries: &[Entry]| Vec::from_iter(entries.iter().map(|entry| entry.label.clone()));
    let storage = pipeline.map(|pipeline| StorageConfig {
        written_name: root.nearest("pipeline.name").written().to_owned(),
        name: pipeline.name,
        renamed_from: pipeline.renamed_from,
        data_dir: pipeline.data_dir,
        wal: thadam_wal::Options {
            max_disk: wal.max_disk.0,
            on_full: wal.on_full.into(),
            retain_for: wal.retain_for.map(|span| span.0),
        },
        linger: wal.linger.0,
        quarantine: Budget { max_disk: quarantine.max_disk.0, on_full: quarantine.on_full },
        sources: labels(&sources),
        sinks: [labels(&sinks), entries::stages(root)].concat(),
    });
    Sections { storage, sources, sinks }
}

fn optional<T: Default + DeserializeOwned>(root: &mut Node, key: &str, report: &mut Report) -> T {
    root.get_mut(key).and_then(|section| reader::read(section, report)).unwrap_or_default()
}

fn pipeline(section: &mut Node, report: &mut Report) -> Option<PipelineSection> {
    let pipeline: PipelineSection = reader::read(section, report)?;
    if pipeline.name.is_empty() || pipeline.name.contains(char::is_control) {
        report.error(section.nearest("name"), "expected some text, with no control character");
    }
    let (node, data_dir) =
        (section.nearest("data_dir"), beside(&report.folder, &pipeline.data_dir));
    let existing = data_dir.ancestors().find(|path| path.exists()).unwrap_or(&data_dir);
    let shown = match &node.reference {
        Some(reference) => format!("{reference} (or a folder above it)"),
        None => existing.display().to_string(),
    };
    if node.text.is_empty() {
        report.error(node, "expected the path of a directory");
    } else if !existing.is_dir() {
        report.error(node, format!("{shown} is not a directory"));
    } else if report.strictness == Strictness::Validate
        && access(existing, Access::WRITE_OK).is_err()
    {
        // Only a warning, since the pipeline may run as another user.
        report.warn(node, format!("this user cannot write to {shown}, so `run` would fail"));
    }
    Some(PipelineSection { data_dir, ..pipeline })
}
