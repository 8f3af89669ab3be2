//! The parts of a config that belong to no plugin. Their doc comments are the manual's reference.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Access, access};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{Document, NodeId, Origin, Value};
use super::interpolate::resolve;
use super::{Budget, Label, StorageConfig, Strictness, beside, suggest};
use thadam_data::units::{Size, Span};

const SECTIONS: [&str; 8] =
    ["version", "pipeline", "sources", "datasets", "sinks", "wal", "quarantine", "admin"];
const ENTRY: [&str; 3] = ["id", "kind", "config"];
const LEAST_WAL: Size = Size(4 << 20);
const LEAST_QUARANTINE: Size = Size(64 << 10);
const LONGEST_LINGER: Span = Span::seconds(60);
const LONGEST_ID: usize = 64;
pub(super) const ID_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$";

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

/// One entry of `sources` or `sinks`.
pub(super) struct Entry {
    pub node: NodeId,
    /// A part that is missing or bad is empty.
    pub label: Label,
    pub config: NodeId,
}

/// What can be read of a config without its plugins.
pub(super) struct Sections {
    pub storage: Option<StorageConfig>,
    pub sources: Vec<Entry>,
    pub sinks: Vec<Entry>,
}

pub(super) fn read(document: &mut Document, root: NodeId, strictness: Strictness) -> Sections {
    document.close(root, &SECTIONS);
    for key in ["version", "pipeline", "wal", "quarantine"] {
        if let Some(section) = document.member(root, key) {
            resolve(document, section, strictness);
        }
    }
    if let Some(version) = document.require(root, "version")
        && document.text(version, "") != Some("1")
    {
        document.error(version, "expected `1`, the only version that this release reads");
    }
    let sources = entries(document, root, "sources", strictness);
    let sinks = entries(document, root, "sinks", strictness);

    let labels = |entries: &[Entry]| entries.iter().map(|entry| entry.label.clone()).collect();
    let (wal, quarantine) = (wal(document, root), quarantine(document, root));
    let storage = pipeline(document, root, strictness).map(|pipeline| StorageConfig {
        written_name: written_name(document, root).unwrap_or(&pipeline.name).to_owned(),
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
        sinks: labels(&sinks),
    });
    Sections { storage, sources, sinks }
}

fn pipeline(document: &Document, root: NodeId, strictness: Strictness) -> Option<PipelineSection> {
    let PipelineSection { name, renamed_from, data_dir } =
        document.read(document.require(root, "pipeline")?)?;
    if name.is_empty() || name.contains(char::is_control) {
        document.error(
            document.nearest(root, "pipeline.name"),
            "expected some text, with no control character",
        );
    }
    let resolved = beside(&document.folder, &data_dir);
    let node = document.nearest(root, "pipeline.data_dir");
    match resolved.ancestors().find(|path| path.exists()) {
        _ if data_dir.as_os_str().is_empty() => {
            document.error(node, "expected the path of a directory");
        }
        Some(file) if !file.is_dir() => {
            document.error(node, format!("{} is not a directory", file.display()));
        }
        // Only a warning, since the pipeline may run as another user.
        Some(folder)
            if strictness == Strictness::Validate && access(folder, Access::WRITE_OK).is_err() =>
        {
            let folder = folder.display();
            document.warn(node, format!("this user cannot write to {folder}, so `run` would fail"));
        }
        _ => {}
    }
    Some(PipelineSection { name, renamed_from, data_dir: resolved })
}

/// `pipeline.name` before its references were resolved, if it has any.
fn written_name(document: &Document, root: NodeId) -> Option<&str> {
    match &document[document.find(root, "pipeline.name").ok()?].scalar()?.origin {
        Origin::Resolved(written) => Some(written),
        _ => None,
    }
}

fn wal(document: &Document, root: NodeId) -> WalSection {
    let wal = document.member(root, "wal").and_then(|section| document.read(section));
    let wal: WalSection = wal.unwrap_or_default();
    if wal.max_disk < LEAST_WAL {
        document.error(
            document.nearest(root, "wal.max_disk"),
            format!("expected at least {LEAST_WAL}"),
        );
    }
    if wal.linger > LONGEST_LINGER {
        let message = "expected at most 60s; a bare number counts seconds, so add `ms` for less";
        document.error(document.nearest(root, "wal.linger"), message);
    }
    wal
}

fn quarantine(document: &Document, root: NodeId) -> QuarantineSection {
    let quarantine = document.member(root, "quarantine").and_then(|section| document.read(section));
    let quarantine: QuarantineSection = quarantine.unwrap_or_default();
    if quarantine.max_disk < LEAST_QUARANTINE {
        let message = format!("expected at least {LEAST_QUARANTINE}");
        document.error(document.nearest(root, "quarantine.max_disk"), message);
    }
    quarantine
}

/// The mappings in the list `section`.
pub(super) fn items(document: &Document, root: NodeId, section: &str) -> Vec<NodeId> {
    let Some(list) = document.require(root, section) else { return Vec::new() };
    let Value::List(items) = &document[list].value else {
        document.error(list, "expected a list, in which each entry starts with `- id:`");
        return Vec::new();
    };
    if items.is_empty() {
        // With only sources, a pipeline still captures.
        document.report(list, section != "sources", "the list is empty, so nothing is delivered");
    }
    let is_mapping = |item: &NodeId| matches!(document[*item].value, Value::Mapping(_));
    let (mappings, others): (Vec<_>, Vec<_>) = items.iter().copied().partition(is_mapping);
    for item in others {
        document.error(item, "expected a mapping that starts with `id:`");
    }
    mappings
}

fn entries(
    document: &mut Document,
    root: NodeId,
    section: &str,
    strictness: Strictness,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut ids = Ids::default();
    for node in items(document, root, section) {
        document.close_with(node, &ENTRY, |key| match suggest::closest(key, &ENTRY) {
            Some(_) => suggest::unknown("key", key, &ENTRY),
            None => format!("unknown key `{key}`; a plugin's own keys go under `config`"),
        });
        let [id, kind] = ["id", "kind"].map(|key| {
            let member = document.require(node, key)?;
            resolve(document, member, strictness);
            document.read::<String>(member)
        });
        ids.check(document, node);
        let kind = kind.unwrap_or_default().replace('-', "_");
        let config = document.member(node, "config");
        let config = config.unwrap_or_else(|| document.supply(node, "config", &().into()));
        entries.push(Entry { node, label: Label { id: id.unwrap_or_default(), kind }, config });
    }
    entries
}

/// The ids of one section. They name files, and some filesystems ignore letter case.
#[derive(Default)]
pub(super) struct Ids(HashMap<String, usize>);

impl Ids {
    pub fn check(&mut self, document: &Document, entry: NodeId) {
        let Some(node) = document.member(entry, "id") else { return };
        let Some(id) = document.text(node, "") else { return };
        let is_safe = id.len() <= LONGEST_ID
            && id.starts_with(|first: char| first.is_ascii_alphanumeric())
            && id.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
        if !is_safe {
            let message = "an id is 1 to 64 ASCII letters, digits, `-`, `_` or `.`, and starts with \
                           a letter or a digit";
            document.error(node, message);
        } else if let Some(line) = self.0.insert(id.to_lowercase(), document[node].position.line) {
            document.error(node, format!("the id `{id}` is taken on line {line}; choose another"));
        } else {
            return;
        }
        document[node].mute();
    }
}
