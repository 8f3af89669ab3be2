//! Builds the plugins, and checks how they fit together.
//!
//! Each is checked whatever is wrong with the others, and a mistake is reported only where it is.

use std::collections::HashMap;

use super::catalog::{Catalog, Defaults, Taken};
use super::document::{Document, NodeId, Origin};
use super::feedback::{Flows, Reading};
use super::kinds::{Builder, Kinds};
use super::reader::Salvaged;
use super::sections::{self, Entry, Sections};
use super::unresolved::{self, Unresolved};
use super::{BuiltSink, BuiltSource, Pipeline, Registry, Strictness, admin};
use thadam_data::template::Template;
use thadam_plugin::host::Note;
use thadam_plugin::{Monitor, Setup, Sink, Source};

/// Sources come first, since they give datasets their defaults; and sinks last, since they take
/// datasets. What is returned is of use only if the document has no error.
pub(super) fn assemble(
    document: &mut Document,
    root: NodeId,
    registry: &Registry,
    strictness: Strictness,
) -> Option<Pipeline> {
    let Sections { storage, sources, sinks } = sections::read(document, root, strictness);
    let admin = admin::read(document, root, strictness);
    let mut assembly = Assembly {
        document,
        strictness,
        claims: HashMap::new(),
        flows: Flows::default(),
        defaults: Defaults::new(),
    };
    let built_sources = sources.iter().map(|entry| assembly.source(entry, &registry.sources));
    let built_sources = built_sources.collect();
    let mut catalog = Catalog::read(assembly.document, root, &sources, &assembly.defaults);
    let sinks = sinks.iter().map(|entry| assembly.sink(entry, &registry.sinks, &mut catalog));
    let sinks = sinks.collect();
    let datasets = catalog.finish(document);
    let warnings = Vec::new();
    Some(Pipeline { storage: storage?, admin, datasets, sources: built_sources, sinks, warnings })
}

struct Assembly<'a> {
    document: &'a mut Document,
    strictness: Strictness,
    /// The line on which each thing was claimed.
    claims: HashMap<String, usize>,
    flows: Flows,
    defaults: Defaults,
}

impl Assembly<'_> {
    fn source(&mut self, entry: &Entry, kinds: &Kinds<dyn Source>) -> BuiltSource {
        let monitor = Monitor::default();
        let builder = self.read(entry, kinds);
        let source =
            builder.and_then(|builder| self.build(entry, builder, &monitor, &Taken::default()));
        if source.is_some() {
            self.defaults.entry(entry.label.id.clone()).or_default();
        }
        BuiltSource { source: source.unwrap_or_else(|| Box::new(self.stand_in(entry))), monitor }
    }

    fn sink(&mut self, entry: &Entry, kinds: &Kinds<dyn Sink>, catalog: &mut Catalog) -> BuiltSink {
        let monitor = Monitor::default();
        let builder = self.read(entry, kinds);
        let taken = catalog.take(self.document, entry.config);
        let sink = builder.and_then(|builder| self.build(entry, builder, &monitor, &taken));
        let sink = sink.unwrap_or_else(|| Box::new(self.stand_in(entry)));
        BuiltSink { sink, monitor, datasets: taken.compiled }
    }

    fn read<P: ?Sized>(&mut self, entry: &Entry, kinds: &Kinds<P>) -> Option<Salvaged<Builder<P>>> {
        let node = self.document.member(entry.node, "kind")?;
        let kind =
            kinds.find(&entry.label.kind).map_err(|message| self.document.error(node, message));
        let (kind, errors) = (kind.ok()?, self.document.errors());
        (kind.read)(self.document, entry.config).or_else(|| {
            // So that the plugin still checks its other keys.
            (self.document.errors() > errors).then_some(())?;
            self.document.stand_in_for(entry.config, &kind.required_keys());
            (kind.read)(self.document, entry.config)
        })
    }

    fn build<P: ?Sized>(
        &mut self,
        entry: &Entry,
        Salvaged { value: builder, omitted }: Salvaged<Builder<P>>,
        monitor: &Monitor,
        taken: &Taken,
    ) -> Option<Box<P>> {
        let folder = &self.document.folder;
        let references = self.document.references(entry.config);
        let mut setup =
            Setup::new(&entry.label.id, folder, monitor, &taken.with_stand_ins, references);
        let plugin = builder(&mut setup);
        for (key, note) in setup.into_notes() {
            if taken.is_in_doubt && key == "datasets" {
                continue;
            }
            let node = self.document.nearest(entry.config, &key);
            let is_warning = match note {
                Note::Warning(_) => true,
                Note::Unusable(_) => self.strictness != Strictness::Validate,
                _ => false,
            };
            for message in self.objections(entry, node, note, taken) {
                if !omitted.explains(self.document, node, &message) {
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
        taken: &Taken,
    ) -> Vec<String> {
        match note {
            Note::Error(words) | Note::Unusable(words) | Note::Warning(words) => vec![words],
            Note::Levels(levels) => taken.unknown_levels(&levels),
            Note::Claim(thing) => Vec::from_iter(self.claim(entry, node, &thing)),
            Note::Writes { endpoint, topic } => {
                Vec::from_iter(self.write(&endpoint, &topic, taken))
            }
            Note::Reads { endpoint, filter } => {
                self.flows.read(Reading { source: entry.label.id.clone(), endpoint, filter });
                Vec::new()
            }
            Note::DatasetDefaults(defaults) => {
                self.defaults.insert(entry.label.id.clone(), defaults);
                Vec::new()
            }
        }
    }

    fn claim(&mut self, entry: &Entry, node: NodeId, thing: &str) -> Option<String> {
        let line = self.claims.insert(thing.to_owned(), self.document[node].position.line)?;
        // The thing may be made of parts of resolved values, such as the host of a URL.
        let may_show = self.document.origins(entry.config).all(|origin| *origin == Origin::Written);
        let thing = if may_show { thing } else { "this" };
        Some(format!("{thing} is already used on line {line}; each plugin needs its own"))
    }

    fn write(&mut self, endpoint: &str, topic: &Template, taken: &Taken) -> Option<String> {
        taken.with_stand_ins.iter().find_map(|dataset| {
            let Reading { source, filter, .. } = self.flows.write(endpoint, topic, dataset)?;
            Some(format!(
                "the source `{source}` would read this back through `{filter}`, and the pipeline \
                 would feed itself; change the topic, or narrow that filter"
            ))
        })
    }

    /// A plugin that was not built has an error, or waits for a reference to be resolved.
    fn stand_in(&self, entry: &Entry) -> Unresolved {
        unresolved::warn_if_cause(self.document, entry.node);
        if self.document.errors() == 0 && self.strictness != Strictness::AllowUnresolved {
            self.document.error(entry.node, "the plugin could not be built");
        }
        Unresolved
    }
}
