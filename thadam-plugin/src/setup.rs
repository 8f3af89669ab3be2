//! What a plugin is given while it is built, and where it reports what is wrong with its config.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use thadam_data::dataset::{Dataset, SourceFormat};
use thadam_data::filter::TopicFilter;
use thadam_data::template::{Piece, Template};

use crate::loop_guard::LoopGuard;
use crate::monitor::Monitor;
use crate::rebirths::Rebirths;
use crate::secret::CredentialFile;

/// Says whether a thing is among those claimed.
pub type Claimed = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// What a plugin said about one of its keys.
pub enum Note {
    Error(String),
    Unusable(String),
    Warning(String),
    Levels(Vec<String>),
    Claim(String),
    ClaimAll(Claimed),
    Listens(SocketAddr),
    Reads { endpoint: String, filter: TopicFilter },
    Writes { endpoint: String, topic: Template, only: Option<String>, guard: LoopGuard },
    DatasetDefaults(DatasetDefaults),
    DatasetFormat(Arc<dyn SourceFormat>),
}

/// Keys for a source's datasets whose `match.topic` starts with `under`.
#[derive(Default)]
pub struct DatasetDefaults {
    pub under: &'static str,
    pub keys: serde_json::Value,
}

/// Resolves a path that a config in `folder` names.
pub fn beside(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix(".").unwrap_or(path))
}

/// A value of a plugin's `config` that holds a `${...}`.
pub struct Reference<'a> {
    pub written: &'a str,
    pub resolved: &'a str,
}

/// A `key` is a path within the plugin's `config` block, such as `tls.ca` or `topics.0`, and gives
/// a report its line and column. `""` is the block itself.
pub struct Setup<'a> {
    id: &'a str,
    folder: &'a Path,
    monitor: &'a Monitor,
    datasets: &'a [Arc<Dataset>],
    references: Vec<Reference<'a>>,
    notes: Vec<(String, Note)>,
}

impl<'a> Setup<'a> {
    #[doc(hidden)]
    pub fn new(
        id: &'a str,
        folder: &'a Path,
        monitor: &'a Monitor,
        datasets: &'a [Arc<Dataset>],
        references: Vec<Reference<'a>>,
    ) -> Self {
        Self { id, folder, monitor, datasets, references, notes: Vec::new() }
    }

    #[doc(hidden)]
    pub fn into_notes(self) -> Vec<(String, Note)> {
        self.notes
    }

    fn note(&mut self, key: &str, note: Note) {
        self.notes.push((key.to_owned(), note));
    }

    /// The plugin's `id`.
    pub fn id(&self) -> &str {
        self.id
    }

    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// For a source that can ask a Sparkplug node for its birth: gives the nodes to ask.
    pub fn rebirths(&self) -> Rebirths {
        self.monitor.rebirths().enabled()
    }

    /// Resolves a path against the config file's folder.
    pub fn path(&self, path: &Path) -> PathBuf {
        beside(self.folder, path)
    }

    /// As [`Self::path`], for a file that holds a password, a token, a key or a certificate.
    pub fn credential_file(&self, path: &Path) -> CredentialFile {
        let reference = self.references.iter().find(|one| one.resolved == path.as_os_str());
        CredentialFile::new(self.path(path), reference.map(|one| one.written))
    }

    /// What the config has in place of a value that holds a `${...}`, and so perhaps a secret.
    pub fn as_written(&self, value: &str) -> Option<&'a str> {
        self.references.iter().find(|one| one.resolved == value).map(|one| one.written)
    }

    /// The datasets that this sink takes.
    pub fn datasets(&self) -> &[Arc<Dataset>] {
        self.datasets
    }

    /// The pipeline does not start.
    pub fn error(&mut self, key: &str, message: impl Display) {
        self.note(key, Note::Error(message.to_string()));
    }

    /// The value, or `None` once its mistake is reported as an [`error`](Self::error).
    pub fn checked<T>(&mut self, key: &str, value: Result<T, impl Display>) -> Option<T> {
        value.map_err(|mistake| self.error(key, mistake)).ok()
    }

    /// A credential file cannot be used now. This fails `validate`, but `run` starts all the same,
    /// since the plugin reads the file again each time it opens. A reload that would open it is refused.
    pub fn unusable(&mut self, key: &str, message: impl Display) {
        self.note(key, Note::Unusable(message.to_string()));
    }

    pub fn warn(&mut self, key: &str, message: impl Display) {
        self.note(key, Note::Warning(message.to_string()));
    }

    /// Reports each level that `template` names and none of this sink's datasets has.
    pub fn check_levels(&mut self, key: &str, template: &Template) {
        let levels = template.pieces().iter().filter_map(|piece| match piece {
            Piece::Level(name) => Some(name.clone()),
            _ => None,
        });
        self.note(key, Note::Levels(levels.collect()));
    }

    /// For a sink whose `key` makes it send captured bytes: reports each of its datasets that is
    /// derived, and so has none, or whose bytes only its source can read.
    pub fn check_raw(&mut self, key: &str) {
        for dataset in self.datasets {
            let why = match dataset.steps() {
                1.. => "is derived, so it has no raw bytes",
                0 if dataset.has_source_format() => "has raw bytes that only its source can read",
                0 => continue,
            };
            let id = dataset.id();
            self.error(
                key,
                format!("dataset `{id}` {why}; set `{key}: json`, or leave it out of `datasets`"),
            );
        }
    }

    /// No other plugin may claim the same thing, such as "client id `a` on broker:1883".
    pub fn claim(&mut self, key: &str, thing: String) {
        self.note(key, Note::Claim(thing));
    }

    /// Claims the address, which a reload also tries before it changes anything.
    pub(crate) fn listens(&mut self, key: &str, address: SocketAddr) {
        self.claim(key, format!("the address {address}"));
        self.note(key, Note::Listens(address));
    }

    /// No plugin that is built later, as every sink is, may [claim](Self::claim) a thing that
    /// `matches`, such as a file that this source's pattern would read.
    pub fn claim_all(&mut self, key: &str, matches: impl Fn(&str) -> bool + Send + Sync + 'static) {
        self.note(key, Note::ClaimAll(Box::new(matches)));
    }

    /// This source reads `filter` at `endpoint`.
    pub fn reads(&mut self, endpoint: &str, filter: &TopicFilter) {
        self.note("", Note::Reads { endpoint: endpoint.to_owned(), filter: filter.clone() });
    }

    /// This sink writes to `topic` at `endpoint`. It is an error if its own source would read that.
    /// A source may also reach that server by another name. To rule that out, give `endpoint` as
    /// `HOST:PORT`, and [check](LoopGuard::check) the guard at each connect.
    pub fn writes(&mut self, key: &str, endpoint: &str, topic: &Template) -> LoopGuard {
        let (endpoint, guard) = (endpoint.to_owned(), LoopGuard::default());
        self.note(
            key,
            Note::Writes { endpoint, topic: topic.clone(), only: None, guard: guard.clone() },
        );
        guard
    }

    /// As [`writes`](Self::writes), for a sink that has a topic for each dataset, and one `guard`.
    pub fn writes_dataset(
        &mut self,
        key: &str,
        endpoint: &str,
        topic: &Template,
        dataset: &Dataset,
        guard: &LoopGuard,
    ) {
        let (endpoint, only) = (endpoint.to_owned(), Some(dataset.id().to_owned()));
        self.note(key, Note::Writes { endpoint, topic: topic.clone(), only, guard: guard.clone() });
    }

    /// This source's datasets read its payloads through `format`, in place of a `decode`.
    pub fn dataset_format(&mut self, format: Arc<dyn SourceFormat>) {
        self.note("", Note::DatasetFormat(format));
    }

    /// Dataset keys, such as `identity` and `time`, for this source's JSON datasets that leave them out.
    pub fn dataset_defaults(&mut self, defaults: serde_json::Value) {
        self.dataset_defaults_under("", defaults);
    }

    /// As [`dataset_defaults`](Self::dataset_defaults), for those whose `match.topic` starts with `under`.
    pub fn dataset_defaults_under(&mut self, under: &'static str, keys: serde_json::Value) {
        self.note("", Note::DatasetDefaults(DatasetDefaults { under, keys }));
    }
}
