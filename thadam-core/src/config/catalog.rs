//! The datasets of a config: compiling them, and finding those that each sink takes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::document::{Document, NodeId, Value};
use super::reader::Salvaged;
use super::sections::{self, Entry, Ids};
use super::{suggest, unresolved};
use thadam_data::dataset::{Dataset, DatasetConfig};

/// After this many errors, no near miss is looked for among ids, of which there may be thousands.
const MOST_ADVISED: usize = 100;

/// The dataset defaults of each source that could be built, by its id.
pub(super) type Defaults = HashMap<String, serde_json::Value>;

#[derive(Default)]
pub(super) struct Catalog {
    declared: Vec<Declared>,
    by_id: HashMap<String, usize>,
}

/// One entry of `datasets`.
struct Declared {
    node: NodeId,
    id: String,
    compiled: Option<Arc<Dataset>>,
    /// Just the id, source and levels of one that has errors, so that its sinks are still checked.
    stand_in: Option<Arc<Dataset>>,
    levels_are_known: bool,
    is_taken: bool,
}

/// The datasets of one sink.
#[derive(Default)]
pub(super) struct Taken {
    pub compiled: Vec<Arc<Dataset>>,
    /// The same, and the stand-ins for the others.
    pub with_stand_ins: Vec<Arc<Dataset>>,
    /// An error may have cost it a dataset.
    pub is_in_doubt: bool,
    levels_are_known: bool,
}

impl Catalog {
    pub fn read(
        document: &mut Document,
        root: NodeId,
        sources: &[Entry],
        defaults: &Defaults,
    ) -> Self {
        let source_ids: Vec<&str> = sources.iter().map(|entry| &*entry.label.id).collect();
        let (mut catalog, mut ids) = (Self::default(), Ids::default());
        let mut matched = HashSet::new();
        for node in sections::items(document, root, "datasets") {
            ids.check(document, node);
            let declared = Declared::read(document, node, defaults);
            catalog.by_id.entry(declared.id.clone()).or_insert(catalog.declared.len());
            catalog.declared.push(declared);

            let Ok(source) = document.find(node, "match.source") else { continue };
            let Some(id) = document.text(source, "") else { continue };
            if !source_ids.contains(&id) {
                report_unknown(document, source, "source", id, &source_ids);
            }
            matched.insert(id.to_owned());
        }
        for entry in sources.iter().filter(|entry| !matched.contains(&entry.label.id)) {
            let message = "no dataset matches this source, so none of its messages is delivered";
            document.warn(entry.node, message);
        }
        catalog
    }

    /// What the sink with this `config` block takes.
    pub fn take(&mut self, document: &Document, config: NodeId) -> Taken {
        let list = document.member(config, "datasets");
        let (indexes, is_in_doubt) =
            match list.filter(|list| !matches!(document[*list].value, Value::Null)) {
                Some(list) => self.listed(document, list),
                None => {
                    let is_in_doubt = self.declared.is_empty() && document.errors() > 0;
                    ((0..self.declared.len()).collect(), is_in_doubt)
                }
            };
        let mut taken = Taken { is_in_doubt, levels_are_known: !is_in_doubt, ..Taken::default() };
        for index in indexes {
            let Declared { compiled, stand_in, levels_are_known, is_taken, .. } =
                &mut self.declared[index];
            *is_taken = true;
            taken.compiled.extend(compiled.clone());
            taken.with_stand_ins.extend(compiled.iter().chain(&*stand_in).cloned());
            taken.is_in_doubt |= compiled.is_none() && stand_in.is_none();
            taken.levels_are_known &= *levels_are_known;
        }
        taken
    }

    /// The indexes of the datasets that `list` names, and whether it may have meant more.
    fn listed(&self, document: &Document, list: NodeId) -> (Vec<usize>, bool) {
        let ids = document.read::<Vec<String>>(list).unwrap_or_default();
        let items = document[list].children();
        if items.is_empty() {
            document.error(list, "name a dataset, or leave the key out to take them all");
        }
        let (mut indexes, mut seen, mut is_in_doubt) = (Vec::new(), HashSet::new(), ids.is_empty());
        for (id, &item) in ids.iter().zip(items) {
            match self.by_id.get(id) {
                Some(&index) if seen.insert(index) => indexes.push(index),
                Some(_) => document.error(item, format!("`{id}` is listed twice")),
                None => {
                    is_in_doubt = true;
                    let known: Vec<&str> = self.declared.iter().map(|one| &*one.id).collect();
                    report_unknown(document, item, "dataset", id, &known);
                }
            }
        }
        (indexes, is_in_doubt)
    }

    /// Warns of those that no sink took, and returns them all.
    pub fn finish(self, document: &Document) -> Vec<Arc<Dataset>> {
        for declared in self.declared.iter().filter(|declared| !declared.is_taken) {
            let message = "no sink takes this dataset; add it to a sink's `datasets`";
            document.warn(declared.node, message);
        }
        self.declared.into_iter().filter_map(|declared| declared.compiled).collect()
    }
}

impl Taken {
    /// A complaint about each of `levels` that none of the datasets has.
    pub fn unknown_levels(&self, levels: &[String]) -> Vec<String> {
        if self.with_stand_ins.is_empty() || !self.levels_are_known {
            return Vec::new();
        }
        let mut known: Vec<&str> =
            self.with_stand_ins.iter().flat_map(|one| one.levels()).collect();
        known.sort_unstable();
        known.dedup();
        known.extend(["dataset", "_topic", "_event_id"]);
        let unknown = levels.iter().filter(|level| !known.contains(&level.as_str()));
        unknown.map(|level| suggest::unknown("level", level, &known)).collect()
    }
}

impl Declared {
    fn read(document: &mut Document, node: NodeId, defaults: &Defaults) -> Self {
        let defaults = document.text(node, "match.source").and_then(|source| defaults.get(source));
        // The defaults read the source's own JSON.
        if document.text(node, "decode").is_none_or(|decode| decode == "json") {
            for (key, value) in defaults.and_then(|json| json.as_object()).into_iter().flatten() {
                if document.member(node, key).is_none() {
                    document.supply(node, key, value);
                }
            }
        }
        let compiled = compile(document, node).map(Arc::new);
        let mut stand_in = None;
        if compiled.is_none() {
            unresolved::warn_if_cause(document, node);
            stand_in = stand_in_for(document, node).map(Arc::new);
        }
        let levels_are_known = match document.member(node, "identity") {
            Some(identity) if stand_in.is_some() => {
                matches!(document[identity].value, Value::Mapping(_))
            }
            identity => compiled.is_some() && (identity.is_some() || defaults.is_some()),
        };
        let id = document.text(node, "id").unwrap_or_default().to_owned();
        Self { node, id, compiled, stand_in, levels_are_known, is_taken: false }
    }
}

/// Reports every error, and gives a dataset only if it is all that was written.
fn compile(document: &Document, node: NodeId) -> Option<Dataset> {
    let Salvaged { value, omitted } = document.salvage::<DatasetConfig>(node, &[])?;
    match Dataset::compile(value) {
        Ok(dataset) => {
            for warning in dataset.warnings() {
                document.warn(document.nearest(node, &warning.key), &warning.message);
            }
            omitted.0.is_empty().then_some(dataset)
        }
        Err(mistakes) => {
            for mistake in mistakes {
                let culprit = document.nearest(node, &mistake.key);
                if !omitted.explains(document, culprit, &mistake.message) {
                    document.error(culprit, mistake.message);
                }
            }
            None
        }
    }
}

fn stand_in_for(document: &Document, node: NodeId) -> Option<Dataset> {
    let levels = document.member(node, "identity").map_or(&[][..], |id| document[id].children());
    let identity: serde_json::Map<_, _> =
        levels.iter().map(|level| (document[*level].name.clone(), "{topic.0}".into())).collect();
    let source = document.text(node, "match.source").unwrap_or_default();
    let id = document.text(node, "id")?;
    let config = json!({ "id": id, "match": { "source": source }, "identity": identity });
    Dataset::compile(serde_json::from_value(config).ok()?).ok()
}

fn report_unknown(document: &Document, node: NodeId, what: &str, id: &str, known: &[&str]) {
    // An entry without an id, or one in a section that could not be read, may be what is meant.
    if document.errors() > 0 && (known.is_empty() || known.contains(&"")) {
        return;
    }
    let known = if document.errors() < MOST_ADVISED { known } else { &[] };
    document.error(node, suggest::unknown(what, id, known));
}
