//! Fits a pipeline's stages in among its sinks.

use thadam_data::step::{Derived, source_of};

use super::stage::Wiring;
use crate::config::{BuiltSink, Pipeline};

/// The share of `wal.max_disk` that is kept back from the sources, if there are stages.
const KEPT_BACK: u64 = 8;

/// What the sources may take of the WAL.
pub fn wal_options(pipeline: &Pipeline) -> thadam_wal::Options {
    let wal = &pipeline.storage.wal;
    let kept_back = if longest_chain(pipeline) > 0 { wal.max_disk / KEPT_BACK } else { 0 };
    thadam_wal::Options { max_disk: wal.max_disk - kept_back, ..wal.clone() }
}

fn all(pipeline: &Pipeline) -> impl Iterator<Item = &Derived> {
    pipeline.sinks.iter().filter_map(|sink| sink.stage.as_ref())
}

fn longest_chain(pipeline: &Pipeline) -> usize {
    all(pipeline).map(|stage| stage.dataset.steps()).max().unwrap_or(0)
}

/// The ids of the stages whose input is stored under `source`.
pub fn stages_of<'a>(source: &str, stages: impl IntoIterator<Item = &'a Derived>) -> Vec<String> {
    let own = stages.into_iter().filter(|stage| stage.inputs[0].source() == source);
    own.map(|stage| stage.dataset.id().to_owned()).collect()
}

pub fn wiring(pipeline: &Pipeline, derived: &Derived) -> Wiring {
    let (storage, dataset) = (&pipeline.storage, &derived.dataset);
    let source = source_of(dataset.id());
    let takes_it = |sink: &BuiltSink| sink.datasets.iter().any(|it| it.source() == source);
    let takers = storage.sinks.iter().zip(&pipeline.sinks).filter(|(_, sink)| takes_it(sink));
    // Each stage of a chain has more room than the one before, which could otherwise take it all.
    let room = storage.wal.max_disk / KEPT_BACK / longest_chain(pipeline) as u64;
    let input = pipeline.fingerprints.datasets.get(derived.inputs[0].id());
    Wiring {
        source: dataset.origin().source().to_owned(),
        input: input.copied().unwrap_or_default(),
        takers: takers.map(|(label, _)| label.id.clone()).collect(),
        followers: stages_of(&source, all(pipeline)),
        beyond_budget: room * dataset.steps() as u64,
    }
}
