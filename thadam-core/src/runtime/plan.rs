//! What a reload has to do, as the difference of two configs. No socket, disk or clock.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::stages;
use crate::config::{Budget, Fingerprint, Pipeline};

/// What is kept of a config, to compare the next one with.
#[derive(Clone, Default)]
pub struct Digest {
    /// The keys that only a restart can change.
    fixed: Vec<(&'static str, Fingerprint)>,
    quarantine: Option<Budget>,
    sources: BTreeMap<String, Fingerprint>,
    /// Of the sources that listen.
    addresses: BTreeMap<String, SocketAddr>,
    datasets: BTreeMap<String, Fingerprint>,
    /// With the stages.
    sinks: BTreeMap<String, SinkDigest>,
}

#[derive(Clone)]
struct SinkDigest {
    part: Part,
    own: Fingerprint,
    /// The ids of the datasets that it takes, in order, and what they say.
    dataset_ids: Fingerprint,
    datasets: Fingerprint,
    follows_dataset_edits: bool,
}

/// The plugins that have ended, or that will once all is delivered. A restart would open them again.
#[derive(Default)]
pub struct Ended {
    pub sources: BTreeSet<String>,
    pub sinks: BTreeSet<String>,
}

/// One thing that a reload changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    pub part: Part,
    /// Empty for `quarantine`.
    pub id: String,
    pub effect: Effect,
}

/// A part of a config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    Source,
    Dataset,
    Stage,
    Sink,
    Quarantine,
}

/// What a reload does with a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    Added,
    Removed,
    /// Changed in place. A sink goes on with its edited datasets, on the same connection.
    Changed,
    /// A plugin that changed is closed, and built anew.
    Restarted,
    /// A plugin that did not change, but whose input had ended, is built anew.
    Reopened,
}

pub struct Plan {
    /// The keys that differ, and that only a restart can change.
    pub needs_restart: Vec<&'static str>,
    pub differences: Vec<Difference>,
    /// The addresses of the listeners that it closes.
    pub freed: Vec<SocketAddr>,
    /// A sink's decoder knows the sources, so it needs another if they differ.
    has_other_sources: bool,
}

impl Digest {
    pub fn of(pipeline: &Pipeline) -> Self {
        let Pipeline { storage, admin, fingerprints, .. } = pipeline;
        let (wal, none) = (&storage.wal, Fingerprint::default());
        let token_file = admin.as_ref().and_then(|it| it.token_file.as_ref()).map(|it| it.path());
        let fixed = vec![
            ("pipeline.name", none.and((&storage.name, &storage.written_name))),
            ("pipeline.renamed_from", none.and(&storage.renamed_from)),
            ("pipeline.data_dir", none.and(&storage.data_dir)),
            ("wal.max_disk", none.and(wal.max_disk)),
            ("wal.on_full", none.and(wal.on_full as u8)),
            ("wal.linger", none.and(storage.linger)),
            ("wal.retain_for", none.and(wal.retain_for)),
            ("admin.listen", none.and(admin.as_ref().map(|it| it.listen))),
            ("admin.token_file", none.and(token_file)),
        ];
        let sinks = storage.sinks.iter().zip(&pipeline.sinks).map(|(label, built)| {
            let ids = Vec::from_iter(built.datasets.iter().map(|dataset| dataset.id()));
            let datasets = Vec::from_iter(ids.iter().map(|id| fingerprints.datasets.get(*id)));
            let (part, own) = match &built.stage {
                Some(derived) => {
                    let wiring = stages::wiring(pipeline, derived);
                    (Part::Stage, none.and((fingerprints.datasets.get(&label.id), wiring)))
                }
                None => (Part::Sink, none.and(fingerprints.sinks.get(&label.id))),
            };
            let digest = SinkDigest {
                part,
                own,
                dataset_ids: none.and(ids),
                datasets: none.and(datasets),
                follows_dataset_edits: built.sink.needs().follows_dataset_edits,
            };
            (label.id.clone(), digest)
        });
        let addresses = storage.sources.iter().zip(&pipeline.sources);
        let addresses =
            addresses.filter_map(|(label, it)| Some((label.id.clone(), it.prerequisites.address?)));
        Self {
            fixed,
            addresses: addresses.collect(),
            quarantine: Some(storage.quarantine),
            sources: fingerprints.sources.clone(),
            datasets: fingerprints.datasets.clone(),
            sinks: sinks.collect(),
        }
    }
}

impl SinkDigest {
    fn effect_of(&self, new: &Self) -> Option<Effect> {
        if (self.own, self.dataset_ids) != (new.own, new.dataset_ids) {
            Some(Effect::Restarted)
        } else if self.datasets == new.datasets {
            None
        } else if self.follows_dataset_edits {
            Some(Effect::Changed)
        } else {
            Some(Effect::Restarted)
        }
    }
}

impl Plan {
    pub fn between(old: &Digest, new: &Digest, ended: &Ended) -> Self {
        let sources = compare(&old.sources, &new.sources, |id, old, new| match old == new {
            true => ended.sources.contains(id).then_some(Effect::Reopened),
            false => Some(Effect::Restarted),
        });
        let freed = sources.iter().filter_map(|(id, ..)| old.addresses.get(*id).copied()).collect();
        let datasets = compare(&old.datasets, &new.datasets, |_, old, new| {
            (old != new).then_some(Effect::Changed)
        });
        let sinks = compare(&old.sinks, &new.sinks, |id, old, new| match old.effect_of(new) {
            None | Some(Effect::Changed) if ended.sinks.contains(id) => Some(Effect::Reopened),
            effect => effect,
        });

        let mut differences = Vec::new();
        let mut add =
            |part, id: &str, effect| differences.push(Difference { part, id: id.into(), effect });
        sources.into_iter().for_each(|(id, _, effect)| add(Part::Source, id, effect));
        datasets.into_iter().for_each(|(id, _, effect)| add(Part::Dataset, id, effect));
        sinks.into_iter().for_each(|(id, sink, effect)| add(sink.part, id, effect));
        if old.quarantine != new.quarantine {
            add(Part::Quarantine, "", Effect::Changed);
        }
        let fixed = old.fixed.iter().zip(&new.fixed);
        Self {
            needs_restart: fixed.filter(|(old, new)| old != new).map(|(old, _)| old.0).collect(),
            differences,
            freed,
            has_other_sources: !old.sources.keys().eq(new.sources.keys()),
        }
    }

    /// Whether the running source with this id goes on.
    pub fn keeps_source(&self, id: &str) -> bool {
        !self.differences.iter().any(|it| it.part == Part::Source && it.id == id)
    }

    /// Whether the running sink or stage with this id goes on.
    pub fn keeps_sink(&self, id: &str) -> bool {
        matches!(self.effect_on_sink(id), None | Some(Effect::Changed))
    }

    /// Whether a sink or stage that is kept must decode in another way.
    pub fn edits_sink(&self, id: &str) -> bool {
        self.has_other_sources || self.effect_on_sink(id) == Some(Effect::Changed)
    }

    pub fn removes_sink(&self, id: &str) -> bool {
        self.effect_on_sink(id) == Some(Effect::Removed)
    }

    /// The ids of the sinks and stages that differ in any way.
    pub fn changed_sinks(&self) -> Vec<&str> {
        self.of_sinks().map(|difference| difference.id.as_str()).collect()
    }

    fn effect_on_sink(&self, id: &str) -> Option<Effect> {
        self.of_sinks().find(|difference| difference.id == id).map(|difference| difference.effect)
    }

    fn of_sinks(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().filter(|it| matches!(it.part, Part::Sink | Part::Stage))
    }
}

/// The entries that were removed, and then those that were added or that `differ`.
fn compare<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
    differ: impl Fn(&str, &T, &T) -> Option<Effect>,
) -> Vec<(&'a str, &'a T, Effect)> {
    let removed = old.iter().filter(|(id, _)| !new.contains_key(*id));
    let removed = removed.map(|(id, entry)| (id.as_str(), entry, Effect::Removed));
    let others = new.iter().filter_map(|(id, entry)| {
        let effect = old.get(id).map_or(Some(Effect::Added), |old| differ(id, old, entry))?;
        Some((id.as_str(), entry, effect))
    });
    removed.chain(others).collect()
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = match self.part {
            Part::Source => "source",
            Part::Dataset => "dataset",
            Part::Stage => "stage",
            Part::Sink => "sink",
            Part::Quarantine => return f.write_str("quarantine: changed"),
        };
        let effect = match self.effect {
            Effect::Added => "added",
            Effect::Removed => "removed",
            Effect::Changed if self.part == Part::Sink => {
                "takes its changed datasets, and stays open"
            }
            Effect::Changed => "changed",
            Effect::Restarted => "changed, so it was restarted",
            Effect::Reopened => "opened again, since its input had ended",
        };
        write!(f, "{part} {}: {effect}", self.id)
    }
}
