//! Builds the plugins of a config, and checks how they fit together.
//!
//! Each is checked whatever is wrong with the others, and a mistake is reported only where it is.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use thadam_data::dataset::Dataset;
use thadam_data::step::Derived;
use thadam_data::suggest;
use thadam_plugin::host::{Claimed, Note};
use thadam_plugin::{Monitor, Setup, Sink, Source};

use super::admin::{self, Admin};
use super::datasets::{Datasets, Defaults, Taken};
use super::delivery::{self, DeliveryConfig};
use super::entries::Entry;
use super::feedback::{Flows, Subscription};
use super::fingerprint::{Fingerprint, Fingerprints};
use super::node::Node;
use super::origin::Origin;
use super::problem::{Problem, Problems};
use super::registry::{Builder, Registry};
use super::report::{MOST_ERRORS, Report, Strictness};
use super::storage::{self, Sections, StorageConfig};
use super::unresolved::{self, Unresolved};
use super::{file, references};

/// A checked config, with its plugins built and not yet open.
pub struct Pipeline {
    pub storage: StorageConfig,
    pub admin: Option<Admin>,
    pub datasets: Vec<Arc<Dataset>>,
    /// In the order of `storage.sources`.
    pub sources: Vec<BuiltSource>,
    /// In the order of `storage.sinks`.
    pub sinks: Vec<BuiltSink>,
    pub warnings: Vec<Problem>,
    pub(crate) fingerprints: Fingerprints,
    /// `None` unless it was loaded from a file.
    pub(crate) origin: Option<Origin>,
}

pub struct BuiltSource {
    pub source: Box<dyn Source>,
    pub monitor: Monitor,
    pub(crate) prerequisites: Prerequisites,
}

pub struct BuiltSink {
    pub sink: Box<dyn Sink>,
    pub monitor: Monitor,
    pub datasets: Vec<Arc<Dataset>>,
    pub delivery: DeliveryConfig,
    /// Set for a stage, whose `sink` is made at the start.
    pub stage: Option<Derived>,
    pub(crate) prerequisites: Prerequisites,
}

/// What a plugin needs of this machine in order to open.
#[derive(Default)]
pub(crate) struct Prerequisites {
    /// Where it listens.
    pub address: Option<SocketAddr>,
    /// The warnings about its credential files.
    pub unusable: Vec<Problem>,
}

impl Pipeline {
    pub fn load(
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        let origin = Some(Origin { file: file.to_owned(), registry: registry.clone() });
        let parsed = Self::parse(&file::read(file)?, file, registry, strictness);
        #[cfg(target_env = "gnu")]
        give_freed_memory_back();
        Ok(Self { origin, ..parsed? })
    }

    /// As `load`, for text that stands in for `file`.
    pub fn parse(
        text: &str,
        file: &Path,
        registry: &Registry,
        strictness: Strictness,
    ) -> Result<Self, Problems> {
        let mut report = Report::new(file, strictness);
        let root = file::parse(text, file, &mut report)?;
        Self::build(root, registry, report)
    }

    /// The datasets that `file` would have with `items`, a YAML list, in place of its own.
    pub fn datasets_instead(
        file: &Path,
        registry: &Registry,
        items: &str,
    ) -> Result<Vec<Arc<Dataset>>, Problems> {
        let mut report = Report::new(file, Strictness::AllowUnresolved);
        let mut root = file::parse(&file::read(file)?, file, &mut report)?;
        let mut other = file::parse(&format!("datasets:\n{items}"), file, &mut report)?;
        root.children.retain(|section| !["datasets", "sinks"].contains(&&*section.key));
        root.children.extend(other.take("datasets"));
        Ok(Self::build(root, registry, report)?.datasets)
    }

    fn build(mut root: Node, registry: &Registry, mut report: Report) -> Result<Self, Problems> {
        references::resolve(&mut root, |_| true, &mut report);
        let Sections { storage, sources: mut source_entries, sinks: sink_entries } =
            storage::read(&mut root, &mut report);
        let admin = root.get_mut("admin").and_then(|section| admin::read(section, &mut report));

        // Sources come first, since they give datasets their defaults; and sinks take datasets.
        let mut plugins = Plugins::default();
        let mut sources = Vec::new();
        let mut fingerprints = Fingerprints::default();
        for entry in &mut source_entries {
            fingerprints.sources.insert(entry.label.id.clone(), entry.fingerprint(None));
            let builder = registry.sources.read(entry, &mut report);
            let (source, monitor) = plugins.build(entry, builder, &Taken::default(), &mut report);
            if source.is_some() {
                plugins.defaults.entry(entry.label.id.clone()).or_default();
            }
            sources.push(BuiltSource {
                source: source.unwrap_or(Box::new(Unresolved)),
                monitor,
                prerequisites: std::mem::take(&mut plugins.prerequisites),
            });
        }
        let mut datasets = Datasets::read(
            &mut root,
            &source_entries,
            &sink_entries,
            &plugins.defaults,
            &mut report,
        );
        let mut sinks = Vec::new();
        for mut entry in sink_entries {
            let written = entry.fingerprint(Some("datasets"));
            let builder = registry.sinks.read(&mut entry, &mut report);
            let taken = datasets.take(&mut entry.config, &mut report);
            let (sink, monitor) = plugins.build(&entry, builder, &taken, &mut report);
            let guarded = std::mem::take(&mut plugins.guarded);
            fingerprints.sinks.insert(entry.label.id.clone(), written.and(guarded));
            let sink = sink.unwrap_or(Box::new(Unresolved));
            let delivery = delivery::read(&mut entry.node, &sink.needs(), &mut report);
            sinks.push(BuiltSink {
                sink,
                monitor,
                datasets: taken.datasets,
                delivery,
                stage: None,
                prerequisites: std::mem::take(&mut plugins.prerequisites),
            });
        }
        sinks.extend(datasets.stages().map(|derived| BuiltSink {
            sink: Box::new(Unresolved),
            monitor: Monitor::default(),
            datasets: derived.inputs.to_vec(),
            delivery: DeliveryConfig::default(),
            stage: Some(derived.clone()),
            prerequisites: Prerequisites::default(),
        }));
        fingerprints.datasets = datasets.fingerprints(&fingerprints.sources);
        let datasets = datasets.finish(&mut report);
        let (storage, warnings) = report.finish(storage)?;
        Ok(Self { storage, admin, datasets, sources, sinks, warnings, fingerprints, origin: None })
    }

    /// An empty batch for the sink at `index`.
    pub fn batch_for(&self, index: usize) -> thadam_plugin::Batch {
        let datasets = &self.sinks[index].datasets;
        let configured = self.storage.sources.iter().map(|label| label.id.as_str());
        let all = BTreeSet::from_iter(configured.chain(datasets.iter().map(|it| it.source())));
        thadam_plugin::Batch::new(&Vec::from_iter(all.into_iter().map(str::to_owned)), datasets)
    }
}

/// The file's tree lay below the plugins in the heap, where glibc would keep its pages for good.
#[cfg(target_env = "gnu")]
fn give_freed_memory_back() {
    // SAFETY: `malloc_trim` takes an integer, and touches only memory that is free.
    unsafe { libc::malloc_trim(0) };
}

/// What the plugins that are built so far have said of themselves.
#[derive(Default)]
struct Plugins {
    /// The line on which each thing was claimed.
    claims: HashMap<String, u32>,
    patterns: Vec<(Claimed, u32)>,
    flows: Flows,
    defaults: Defaults,
    /// Of the sources that the sink being built must not feed, which it checks as it connects.
    guarded: Fingerprint,
    /// Of the plugin being built.
    prerequisites: Prerequisites,
}

impl Plugins {
    fn build<P: ?Sized>(
        &mut self,
        entry: &Entry,
        builder: Option<Builder<P>>,
        taken: &Taken,
        report: &mut Report,
    ) -> (Option<Box<P>>, Monitor) {
        let (monitor, references) = (Monitor::default(), entry.config.references().collect());
        let mut setup =
            Setup::new(&entry.label.id, &report.folder, &monitor, &taken.datasets, references);
        let plugin = builder.and_then(|builder| builder(&mut setup));
        for (key, note) in setup.into_notes() {
            let follows_from_error = taken.is_partial && key == "datasets";
            if !follows_from_error && !report.is_full() {
                self.check(entry, &key, note, taken, report);
            }
        }
        if plugin.is_none() {
            unresolved::warn_if_cause(&entry.node, &entry.config, report);
            if report.errors() == 0 && report.strictness != Strictness::AllowUnresolved {
                report.error(&entry.node, "the plugin could not be built");
            }
        }
        (plugin, monitor)
    }

    /// Takes in what a plugin told its `Setup` about `key`.
    fn check(&mut self, entry: &Entry, key: &str, note: Note, taken: &Taken, report: &mut Report) {
        let (config, id) = (&entry.config, &entry.label.id);
        match note {
            Note::Error(message) => report.relay(config, key, false, &message),
            Note::Warning(message) => report.relay(config, key, true, &message),
            Note::Unusable(message) => {
                let earlier = report.warnings().len();
                report.relay(config, key, report.strictness != Strictness::Validate, &message);
                self.prerequisites.unusable.extend_from_slice(&report.warnings()[earlier..]);
            }
            Note::Listens(address) => self.prerequisites.address = Some(address),
            Note::Levels(named) => {
                let Some(levels) = &taken.levels else { return };
                let known = levels.iter().map(String::as_str);
                let known: Vec<_> = known.chain(["dataset", "_topic", "_event_id"]).collect();
                let unknown = named.iter().filter(|level| !known.contains(&level.as_str()));
                for level in unknown.take(MOST_ERRORS - report.errors()) {
                    report.relay(config, key, false, &suggest::unknown("level", level, &known));
                }
            }
            Note::Claim(thing) => {
                let node = config.nearest(key);
                let matched = self.patterns.iter().find(|(matches, _)| matches(&thing));
                let earlier = self.claims.insert(thing.clone(), node.position.line);
                let Some(line) = earlier.or(matched.map(|(_, line)| *line)) else {
                    return;
                };
                // It may be made of parts of resolved values, such as the host of a URL.
                let thing = if config.references().next().is_none() { &thing } else { "this" };
                report.error(
                    node,
                    format!("{thing} is already used on line {line}; each plugin needs its own"),
                );
            }
            Note::ClaimAll(matches) => {
                self.patterns.push((matches, config.nearest(key).position.line))
            }
            Note::Reads { endpoint, filter } => {
                let written =
                    config.references().find(|one| one.resolved.contains(filter.as_str()));
                let shown = written.map_or(filter.as_str(), |one| one.written).to_owned();
                self.flows.read(Subscription { source: id.clone(), endpoint, filter, shown });
            }
            Note::Writes { endpoint, topic, only, guard } => {
                let is_meant = |id: &str| only.as_ref().is_none_or(|only| only == id);
                for dataset in taken.datasets.iter().filter(|dataset| is_meant(dataset.id())) {
                    if let Some(Subscription { source, shown, .. }) =
                        self.flows.write(&endpoint, &topic, dataset)
                    {
                        let message = format!(
                            "the source `{source}` would read this back through `{shown}`, and the \
                             pipeline would feed itself; change the topic, or narrow that filter"
                        );
                        return report.error(config.nearest(key), message);
                    }
                    for subscription in self.flows.loops_by_another_name(&endpoint, &topic, dataset)
                    {
                        guard.add(
                            &subscription.source,
                            &subscription.endpoint,
                            &subscription.shown,
                        );
                        self.guarded = self.guarded.and(&subscription.endpoint);
                    }
                }
                if self.flows.is_exhausted() {
                    let message = "the filters are too many or too long to check that no source reads this back";
                    report.warn(config.nearest(key), message);
                }
            }
            Note::DatasetDefaults(defaults) => {
                self.defaults.entry(id.clone()).or_default().defaults = defaults;
            }
            Note::DatasetFormat(format) => {
                self.defaults.entry(id.clone()).or_default().format = Some(format);
            }
        }
    }
}
