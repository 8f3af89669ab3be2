//! Builds the sources, then the datasets, then the sinks, and checks how they fit together.
//!
//! Each is checked whatever is wrong with the others, and a mistake is reported only where it is.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::document::{Document, NodeId, Origin, Value};
use super::feedback::{Flows, Reading};
use super::kinds::{Builder, Kinds};
use super::reader::Salvaged;
use super::sections::{self, Entry, Ids};
use super::unresolved::Unresolved;
use super::{BuiltSink, BuiltSource, Strictness, suggest};
use crate::dataset::{Dataset, DatasetConfig, Mistake};
use crate::filter::TopicFilter;
use crate::plugin::{Monitor, Setup, Sink, Source};
use crate::template::Template;

/// After this many errors, no near miss is looked for among ids, of which there may be thousands.
const MOST_ADVISED: usize = 100;

/// What a plugin said about one of its keys.
pub(crate) enum Note {
    Error(String),
    Unusable(String),
    Warning(String),
    Levels(Vec<String>),
    Claim(String),
    Reads { endpoint: String, filter: TopicFilter },
    Writes { endpoint: String, topic: Template },
    DatasetDefaults(serde_json::Value),
}

pub(super) struct Assembly<'a> {
    document: &'a mut Document,
    strictness: Strictness,
    /// The line on which each thing was claimed.
    claims: HashMap<String, usize>,
    flows: Flows,
    source_ids: Vec<String>,
    /// The dataset defaults of each source that was built.
    defaults: HashMap<String, serde_json::Value>,
    datasets: Vec<Declared>,
    dataset_by_id: HashMap<String, usize>,
}

/// One entry of `datasets`.
struct Declared {
    node: NodeId,
    id: String,
    /// If the entry has errors, a stand-in with its id, source and levels.
    dataset: Option<Arc<Dataset>>,
    levels_are_known: bool,
    is_taken: bool,
}

impl<'a> Assembly<'a> {
    pub fn new(document: &'a mut Document, strictness: Strictness) -> Self {
        Self {
            document,
            strictness,
            claims: HashMap::new(),
            flows: Flows::default(),
            source_ids: Vec::new(),
            defaults: HashMap::new(),
            datasets: Vec::new(),
            dataset_by_id: HashMap::new(),
        }
    }

    pub fn source(&mut self, entry: &Entry, kinds: &Kinds<dyn Source>) -> BuiltSource {
        self.source_ids.push(entry.label.id.clone());
        let monitor = Monitor::default();
        let builder = self.read(entry, kinds);
        let source = builder.and_then(|builder| self.build(entry, builder, &monitor, &[]));
        if source.is_some() {
            self.defaults.entry(entry.label.id.clone()).or_default();
        }
        BuiltSource { source: source.unwrap_or_else(|| Box::new(self.stand_in(entry))), monitor }
    }

    pub fn sink(&mut self, entry: &Entry, kinds: &Kinds<dyn Sink>) -> BuiltSink {
        let monitor = Monitor::default();
        let mut builder = self.read(entry, kinds);
        let (taken, is_certain) = self.taken_by(entry);
        if let Some(builder) = builder.as_mut().filter(|_| !is_certain) {
            builder.omitted.push("dataset".to_owned());
        }
        let sink = builder.and_then(|builder| self.build(entry, builder, &monitor, &taken));
        let sink = sink.unwrap_or_else(|| Box::new(self.stand_in(entry)));
        BuiltSink { sink, monitor, datasets: self.compiled(&taken) }
    }

    pub fn datasets(&mut self, root: NodeId) -> Vec<Arc<Dataset>> {
        let mut ids = Ids::default();
        for node in sections::items(self.document, root, "datasets") {
            ids.check(self.document, node);
            let declared = self.dataset(node);
            self.dataset_by_id.entry(declared.id.clone()).or_insert(self.datasets.len());
            self.datasets.push(declared);
        }
        self.datasets.iter().filter_map(|declared| declared.dataset.clone()).collect()
    }

    /// Warns of what is captured and never delivered.
    pub fn finish(self, sources: &[Entry]) {
        for declared in self.datasets.iter().filter(|declared| !declared.is_taken) {
            let message = "no sink takes this dataset; add it to a sink's `datasets`";
            self.document.warn(declared.node, message);
        }
        let datasets = self.datasets.iter().filter_map(|declared| declared.dataset.as_deref());
        let matched: HashSet<&str> = datasets.map(Dataset::source).collect();
        for entry in sources.iter().filter(|entry| !matched.contains(entry.label.id.as_str())) {
            self.document.warn(
                entry.node,
                "no dataset matches this source, so none of its messages is delivered",
            );
        }
    }

    fn read<P: ?Sized>(&self, entry: &Entry, kinds: &Kinds<P>) -> Option<Salvaged<Builder<P>>> {
        let node = self.document.member(entry.node, "kind")?;
        match kinds.find(&entry.label.kind) {
            Ok(kind) => (kind.read)(self.document, entry.config),
            Err(message) => {
                self.document.error(node, message);
                None
            }
        }
    }

    fn build<P: ?Sized>(
        &mut self,
        entry: &Entry,
        builder: Salvaged<Builder<P>>,
        monitor: &Monitor,
        taken: &[usize],
    ) -> Option<Box<P>> {
        let datasets = self.compiled(taken);
        let mut setup = Setup::new(&entry.label.id, &self.document.folder, monitor, &datasets);
        let plugin = (builder.value)(&mut setup);
        for (key, note) in setup.into_notes() {
            let node = self.document.nearest(entry.config, &key);
            let is_warning = match note {
                Note::Warning(_) => true,
                Note::Unusable(_) => self.strictness != Strictness::Validate,
                _ => false,
            };
            for message in self.objections(entry, node, note, taken) {
                if !follows_from(&builder.omitted, &key, &message) {
                    self.document.report(node, is_warning, message);
                }
            }
        }
        plugin
    }

    /// Takes in what a plugin told its `Setup` about `node`, and says what is wrong.
    fn objections(
        &mut self,
        entry: &Entry,
        node: NodeId,
        note: Note,
        taken: &[usize],
    ) -> Vec<String> {
        let id = entry.label.id.clone();
        match note {
            Note::Error(message) | Note::Unusable(message) | Note::Warning(message) => {
                vec![message]
            }
            Note::Levels(levels) => self.unknown_levels(&levels, taken),
            Note::Claim(thing) => Vec::from_iter(self.claim(entry, node, thing)),
            Note::Reads { endpoint, filter } => {
                self.flows.read(Reading { source: id, endpoint, filter });
                Vec::new()
            }
            Note::Writes { endpoint, topic } => {
                Vec::from_iter(self.compiled(taken).iter().find_map(|dataset| {
                    let Reading { source, filter, .. } =
                        self.flows.write(&endpoint, &topic, dataset)?;
                    Some(format!(
                        "the source `{source}` would read this back through `{filter}`, and the \
                         pipeline would feed itself; change the topic, or narrow that filter"
                    ))
                }))
            }
            Note::DatasetDefaults(defaults) => {
                self.defaults.insert(id, defaults);
                Vec::new()
            }
        }
    }

    fn claim(&mut self, entry: &Entry, node: NodeId, thing: String) -> Option<String> {
        let line = self.claims.insert(thing.clone(), self.document[node].position.line)?;
        // The thing may be made of parts of resolved values, such as the host of a URL.
        let may_show = self.document.origins(entry.config).all(|origin| *origin == Origin::Written);
        let thing = if may_show { &thing } else { "this" };
        Some(format!("{thing} is already used on line {line}; each plugin needs its own"))
    }

    fn unknown_levels(&self, levels: &[String], taken: &[usize]) -> Vec<String> {
        if taken.is_empty() || taken.iter().any(|index| !self.datasets[*index].levels_are_known) {
            return Vec::new();
        }
        let datasets = self.compiled(taken);
        let mut known: Vec<&str> = datasets.iter().flat_map(|dataset| dataset.levels()).collect();
        known.sort_unstable();
        known.dedup();
        known.extend(["dataset", "_topic", "_event_id"]);
        let unknown = levels.iter().filter(|level| !known.contains(&level.as_str()));
        unknown.map(|level| self.unknown("level", level, known.iter().copied())).collect()
    }

    /// A plugin that was not built has an error, or waits for a reference to be resolved.
    fn stand_in(&self, entry: &Entry) -> Unresolved {
        if self.document.origins(entry.node).any(|origin| *origin == Origin::Unresolved) {
            let message = "not fully checked, since it needs a `${...}` that was not resolved";
            self.document.warn(entry.node, message);
        } else if self.document.errors() == 0 && self.strictness != Strictness::AllowUnresolved {
            self.document.error(entry.node, "the plugin could not be built");
        }
        Unresolved
    }

    /// The indexes of a sink's datasets, and whether those are surely all of them.
    fn taken_by(&mut self, entry: &Entry) -> (Vec<usize>, bool) {
        let document = &*self.document;
        let list = document.member(entry.config, "datasets");
        let mut taken = Vec::new();
        let mut is_certain = true;
        match list.filter(|list| !matches!(document[*list].value, Value::Null)) {
            None => {
                taken.extend(0..self.datasets.len());
                is_certain = !taken.is_empty() || document.errors() == 0;
            }
            Some(list) => {
                let ids = document.read::<Vec<String>>(list).unwrap_or_default();
                if ids.is_empty() && document[list].children().is_empty() {
                    document.error(list, "name a dataset, or leave the key out to take them all");
                }
                let mut seen = HashSet::new();
                for (id, &node) in ids.iter().zip(document[list].children()) {
                    match self.dataset_by_id.get(id) {
                        Some(&index) if seen.insert(index) => taken.push(index),
                        Some(_) => document.error(node, format!("`{id}` is listed twice")),
                        None => {
                            is_certain = false;
                            let known = self.datasets.iter().map(|declared| declared.id.as_str());
                            self.report_unknown(node, "dataset", id, known);
                        }
                    }
                }
                is_certain &= !ids.is_empty();
            }
        }
        for index in &taken {
            self.datasets[*index].is_taken = true;
            is_certain &= self.datasets[*index].dataset.is_some();
        }
        (taken, is_certain)
    }

    fn compiled(&self, indexes: &[usize]) -> Vec<Arc<Dataset>> {
        indexes.iter().filter_map(|index| self.datasets[*index].dataset.clone()).collect()
    }

    fn dataset(&mut self, node: NodeId) -> Declared {
        let source = self.document.text(node, "match.source").unwrap_or_default();
        let defaults = self.defaults.get(source);
        let source_was_built = defaults.is_some();
        // The defaults read the source's own JSON.
        let is_json = self.document.text(node, "decode").is_none_or(|decode| decode == "json");
        let defaults = defaults.filter(|_| is_json);
        for (key, value) in defaults.and_then(|json| json.as_object()).into_iter().flatten() {
            if self.document.member(node, key).is_none() {
                self.document.supply(node, key, value);
            }
        }

        let document = &*self.document;
        let errors_before = document.errors();
        let dataset =
            document.salvage(node, &[]).and_then(|config| compile(document, node, config));
        let dataset = dataset.filter(|_| document.errors() == errors_before);
        if let Ok(source) = document.find(node, "match.source")
            && let Some(id) = document.text(source, "")
            && !self.source_ids.iter().any(|known| known == id)
        {
            self.report_unknown(source, "source", id, self.source_ids.iter().map(String::as_str));
        }

        let identity = document.member(node, "identity").map(|identity| &document[identity].value);
        let levels_are_known = match identity {
            Some(identity) => matches!(identity, Value::Mapping(_)),
            None => dataset.is_some() && source_was_built,
        };
        let dataset = dataset.or_else(|| outline_of(document, node)).map(Arc::new);
        Declared {
            node,
            id: document.text(node, "id").unwrap_or_default().to_owned(),
            levels_are_known: levels_are_known && dataset.is_some(),
            dataset,
            is_taken: false,
        }
    }

    /// An entry without an id, or a section that could not be read, may be the one that is meant.
    fn report_unknown<'k>(
        &self,
        node: NodeId,
        what: &str,
        id: &str,
        known: impl ExactSizeIterator<Item = &'k str> + Clone,
    ) {
        let in_doubt = known.len() == 0 || known.clone().any(str::is_empty);
        if !in_doubt || self.document.errors() == 0 {
            self.document.error(node, self.unknown(what, id, known));
        }
    }

    fn unknown<'k>(&self, what: &str, name: &str, known: impl Iterator<Item = &'k str>) -> String {
        let advise = self.document.errors() < MOST_ADVISED;
        suggest::unknown(what, name, &known.take_while(|_| advise).collect::<Vec<_>>())
    }
}

fn compile(document: &Document, node: NodeId, config: Salvaged<DatasetConfig>) -> Option<Dataset> {
    let report = |mistakes: Vec<Mistake>| {
        for mistake in mistakes {
            if !follows_from(&config.omitted, &mistake.key, &mistake.message) {
                document.error(document.nearest(node, &mistake.key), mistake.message);
            }
        }
    };
    Dataset::compile(config.value).map_err(report).ok()
}

/// A dataset with just the id, the source and the levels of one that has errors.
fn outline_of(document: &Document, node: NodeId) -> Option<Dataset> {
    let levels = document.member(node, "identity").map_or(&[][..], |id| document[id].children());
    let identity: serde_json::Map<_, _> =
        levels.iter().map(|level| (document[*level].name.clone(), "{topic.0}".into())).collect();
    let source = document.text(node, "match.source").unwrap_or_default();
    let id = document.text(node, "id")?;
    let config = json!({ "id": id, "match": { "source": source }, "identity": identity });
    Dataset::compile(serde_json::from_value(config).ok()?).ok()
}

/// Whether a complaint is about a key that was left out because its value was bad.
fn follows_from(omitted: &[String], key: &str, message: &str) -> bool {
    omitted.iter().any(|omitted| key.starts_with(omitted) || message.contains(omitted))
}
