//! The datasets of a config: compiling them, and finding those that each sink takes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use thadam_data::dataset::{Dataset, SourceFormat};
use thadam_data::step::Derived;
use thadam_data::suggest;
use thadam_plugin::host::DatasetDefaults;

use super::entries::{self, Entry};
use super::fingerprint::Fingerprint;
use super::node::{Node, Value};
use super::report::Report;
use super::{reader, unresolved};

/// Each runs on a thread of its own.
const MOST_STAGES: usize = 256;
const LONGEST_CHAIN: usize = 8;

/// What each source that could be built gives its datasets, by its id.
pub(super) type Defaults = HashMap<String, FromSource>;

#[derive(Default)]
pub(super) struct FromSource {
    pub defaults: DatasetDefaults,
    pub format: Option<Arc<dyn SourceFormat>>,
}

pub(super) struct Datasets {
    declared: Vec<Declared>,
    by_id: HashMap<String, usize>,
}

/// One entry of `datasets`.
struct Declared {
    node: Node,
    id: String,
    compiled: Option<Arc<Dataset>>,
    /// `None` if an error leaves them unknown.
    levels: Option<Vec<String>>,
    is_taken: bool,
    derived: Option<Derived>,
}

/// The datasets of one sink.
#[derive(Default)]
pub(super) struct Taken {
    pub datasets: Vec<Arc<Dataset>>,
    /// An error may have cost it a dataset.
    pub is_partial: bool,
    /// What its templates may name. `None` if an error leaves that unknown.
    pub levels: Option<Vec<String>>,
}

impl Datasets {
    pub fn read(
        root: &mut Node,
        sources: &[Entry],
        sinks: &[Entry],
        defaults: &Defaults,
        report: &mut Report,
    ) -> Self {
        let items = entries::items(root, "datasets", report).into_iter();
        let declared: Vec<_> = items.map(|node| Declared::read(node, defaults, report)).collect();

        let source_ids: Vec<&str> = sources.iter().map(|entry| &*entry.label.id).collect();
        let mut matched = HashSet::new();
        for source in declared.iter().filter_map(|one| source_of(&one.node)) {
            if !source_ids.contains(&&*source.text) {
                report_unknown(source, "source", source_ids.iter().copied(), report);
            }
            matched.insert(&*source.text);
        }
        for entry in sources.iter().filter(|entry| !matched.contains(&*entry.label.id)) {
            let message = "no dataset matches this source, so none of its messages is delivered; \
                           `thadam draft` writes one from what it has captured";
            report.warn(&entry.node, message);
        }
        let by_id = declared.iter().enumerate().map(|(index, one)| (one.id.clone(), index));
        let mut datasets = Self { by_id: by_id.collect(), declared };
        datasets.derive(sinks, report);
        datasets
    }

    /// Compiles the derived datasets, each after the one that it takes.
    fn derive(&mut self, sinks: &[Entry], report: &mut Report) {
        let mut waiting: Vec<usize> = (0..self.declared.len()).collect();
        waiting.retain(|&index| self.declared[index].has_stage());
        for Declared { node, id, .. } in waiting.iter().map(|&index| &self.declared[index]) {
            if sinks.iter().any(|sink| sink.label.id.eq_ignore_ascii_case(id)) {
                let message = "a sink has this id, and a derived or Sparkplug dataset needs its own in `status` and in quarantine";
                report.error(node.nearest("id"), message);
            }
        }
        if let Some(&extra) = waiting.get(MOST_STAGES) {
            let message =
                format!("there are more derived datasets than the limit of {MOST_STAGES}");
            return report.error(&self.declared[extra].node, message);
        }
        waiting.retain(|&index| is_derived(&self.declared[index].node));
        for _ in 0..LONGEST_CHAIN {
            let is_ready =
                |index: &&usize| self.input_of(**index).is_none_or(|it| !waiting.contains(&it));
            let (ready, later): (Vec<usize>, _) = waiting.iter().partition(is_ready);
            ready.into_iter().for_each(|index| self.derive_one(index, report));
            waiting = later;
        }
        for index in waiting {
            let message = format!(
                "it must lead to a dataset with `match` within {LONGEST_CHAIN} steps, and not in a circle"
            );
            report.error(self.declared[index].node.nearest("from"), message);
        }
    }

    fn input_of(&self, index: usize) -> Option<usize> {
        self.by_id.get(&*self.declared[index].node.scalar("from")?.text).copied()
    }

    fn derive_one(&mut self, index: usize, report: &mut Report) {
        let (errors, input) = (report.errors(), self.input_of(index));
        let node = &self.declared[index].node;
        if let (None, Some(from)) = (input, node.scalar("from")) {
            report_unknown(from, "dataset", self.declared.iter().map(|one| &*one.id), report);
        }
        let input = input.and_then(|input| {
            self.declared[input].is_taken = true;
            self.declared[input].compiled.clone()
        });
        let Declared { node, compiled, levels, derived, .. } = &mut self.declared[index];
        hoist_keys_of_state(node);
        let (Some(config), Some(input)) = (reader::read(node, report), input) else { return };
        let result = Derived::compile(config, &input);
        for mistake in result.as_ref().err().into_iter().flatten() {
            report.relay(node, &mistake.key, false, &mistake.message);
        }
        *derived = result.ok().filter(|_| report.errors() == errors);
        *compiled = derived.as_ref().map(|derived| Arc::clone(&derived.dataset));
        *levels = compiled.as_ref().map(|dataset| dataset.schema().levels.clone());
    }

    /// The derived and Sparkplug datasets, in the order written.
    pub fn stages(&self) -> impl Iterator<Item = &Derived> {
        self.declared.iter().filter_map(|declared| declared.derived.as_ref())
    }

    /// What the sink with this `config` block takes.
    pub fn take(&mut self, config: &mut Node, report: &mut Report) -> Taken {
        let (indexes, may_lack_some) = match config.get_mut("datasets") {
            Some(list) if list.value != Value::Null => self.listed(list, report),
            _ => (
                (0..self.declared.len()).collect(),
                self.declared.is_empty() && report.errors() > 0,
            ),
        };
        for &index in &indexes {
            self.declared[index].is_taken = true;
        }
        let taken = || indexes.iter().map(|&index| &self.declared[index]);
        let datasets: Vec<_> = taken().filter_map(|one| one.compiled.clone()).collect();
        let mut levels: Vec<_> = taken().flat_map(|one| one.levels.iter().flatten()).collect();
        levels.sort_unstable();
        levels.dedup();
        let are_known = !indexes.is_empty() && taken().all(|one| one.levels.is_some());
        Taken {
            is_partial: may_lack_some || datasets.len() < indexes.len(),
            datasets,
            levels: (are_known && !may_lack_some).then(|| levels.into_iter().cloned().collect()),
        }
    }

    /// The indexes of the datasets that `list` names, and whether it may have meant more.
    fn listed(&self, list: &mut Node, report: &mut Report) -> (Vec<usize>, bool) {
        let ids = reader::read::<Vec<String>>(list, report).unwrap_or_default();
        if list.children.is_empty() {
            report.error(list, "name a dataset, or leave the key out to take them all");
        }
        let (mut indexes, mut seen) = (Vec::new(), HashSet::new());
        for (id, item) in ids.iter().zip(&list.children) {
            match self.by_id.get(id) {
                _ if !seen.insert(id) => {
                    report.error(item, format!("`{}` is listed twice", item.written()))
                }
                Some(&index) => indexes.push(index),
                None => report_unknown(
                    item,
                    "dataset",
                    self.declared.iter().map(|one| &*one.id),
                    report,
                ),
            }
        }
        let may_lack_some = ids.is_empty() || indexes.len() < seen.len();
        (indexes, may_lack_some)
    }

    /// Each covers what it is derived from, and a source that lends it a format.
    pub fn fingerprints(
        &self,
        sources: &BTreeMap<String, Fingerprint>,
    ) -> BTreeMap<String, Fingerprint> {
        let of_chain = |index: usize| {
            let chain = std::iter::successors(Some(index), |&index| self.input_of(index));
            chain.take(LONGEST_CHAIN + 1).fold(Fingerprint::default(), |sum, index| {
                let Declared { node, compiled, .. } = &self.declared[index];
                let lent = compiled.as_ref().filter(|dataset| dataset.has_source_format());
                sum.and_members(&node.children).and(lent.map(|it| sources.get(it.source())))
            })
        };
        self.by_id.iter().map(|(id, &index)| (id.clone(), of_chain(index))).collect()
    }

    /// Warns of those that no sink took, and returns them all.
    pub fn finish(self, report: &mut Report) -> Vec<Arc<Dataset>> {
        for declared in self.declared.iter().filter(|declared| !declared.is_taken) {
            report
                .warn(&declared.node, "no sink takes this dataset; add it to a sink's `datasets`");
        }
        self.declared.into_iter().filter_map(|declared| declared.compiled).collect()
    }
}

impl Declared {
    fn has_stage(&self) -> bool {
        self.derived.is_some() || is_derived(&self.node)
    }

    fn read(mut node: Node, defaults: &Defaults, report: &mut Report) -> Self {
        let id = node.scalar("id").map(|id| id.text.to_string()).unwrap_or_default();
        if is_derived(&node) {
            return Self { node, id, compiled: None, levels: None, is_taken: false, derived: None };
        }
        let given = source_of(&node).and_then(|source| defaults.get(&*source.text));
        let (defaults, format) = given.map(|it| (&it.defaults, it.format.clone())).unzip();
        let topic = node.get("match").and_then(|it| it.scalar("topic")).map_or("", |it| &it.text);
        let keys = defaults.filter(|it| topic.starts_with(it.under)).map(|it| &it.keys);
        // The defaults read the source's own JSON.
        if node.scalar("decode").is_none_or(|decode| &*decode.text == "json") {
            for (key, json) in keys.and_then(|json| json.as_object()).into_iter().flatten() {
                if node.get(key).is_none() {
                    node.children.push(node.default_member(key, json));
                }
            }
        }
        let compiled = compile(&mut node, format.flatten(), report).map(Arc::new);
        if compiled.is_none() {
            unresolved::warn_if_cause(&node, &node, report);
        }
        let derived = compiled.as_ref().and_then(Derived::behind);
        let levels = match node.get("identity") {
            _ if node.scalar("decode").is_some_and(|it| &*it.text == Derived::SPARKPLUG) => {
                compiled.as_ref().map(|dataset| dataset.schema().levels.clone())
            }
            Some(identity) if identity.value == Value::Mapping => {
                Some(identity.children.iter().map(|level| level.key.to_string()).collect())
            }
            // A source that was not built might have given it some.
            _ => (compiled.is_some() && defaults.is_some()).then(Vec::new),
        };
        Self { node, id, compiled, levels, is_taken: false, derived }
    }
}

fn is_derived(dataset: &Node) -> bool {
    dataset.get("from").is_some() || Derived::STEPS.iter().any(|step| dataset.get(step).is_some())
}

/// `by` and `max_keys` may stand beside the step or within it.
fn hoist_keys_of_state(dataset: &mut Node) {
    for (step, key) in Derived::STEPS.iter().flat_map(|step| [(step, "by"), (step, "max_keys")]) {
        if dataset.get(key).is_none() {
            let inner = dataset.get_mut(step).and_then(|step| step.take(key));
            dataset.children.extend(inner);
        }
    }
}

fn source_of(dataset: &Node) -> Option<&Node> {
    dataset.get("match")?.scalar("source")
}

/// Gives a dataset only if it is all that was written.
fn compile(
    node: &mut Node,
    format: Option<Arc<dyn SourceFormat>>,
    report: &mut Report,
) -> Option<Dataset> {
    let errors = report.errors();
    let config = reader::read(node, report)?;
    if node.descendants().any(|part| part.is_omitted && part.is_unresolved) {
        return None;
    }
    let compiled = Dataset::compile_with(config, format);
    for mistake in compiled.as_ref().err().into_iter().flatten() {
        report.relay(node, &mistake.key, false, &mistake.message);
    }
    for warning in compiled.iter().flat_map(Dataset::warnings) {
        report.relay(node, &warning.key, true, &warning.message);
    }
    compiled.ok().filter(|_| report.errors() == errors)
}

fn report_unknown<'a>(
    id: &Node,
    what: &str,
    known: impl Iterator<Item = &'a str>,
    report: &mut Report,
) {
    if id.is_muted || report.is_full() {
        return;
    }
    let known: Vec<&str> = known.collect();
    // An entry without an id, or one in a section that could not be read, may be what is meant.
    if report.errors() == 0 || !(known.is_empty() || known.contains(&"")) {
        report.error(id, suggest::unknown(what, id.written(), &known));
    }
}
