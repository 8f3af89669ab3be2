//! Fits a pipeline's stages in among its sinks.

use std::sync::Arc;

use thadam_data::step::{Derived, TICKS, source_of};

use super::recipients::Recipients;
use super::shared::Shared;
use super::stage::{OwnFrames, Place, Stage};
use crate::config::{BuiltSink, StorageConfig};

/// The share of `wal.max_disk` that is kept back from the sources, if there are stages.
const KEPT_BACK: u64 = 8;

/// What the sources may take of the WAL.
pub fn wal_options(storage: &StorageConfig, sinks: &[BuiltSink]) -> thadam_wal::Options {
    let max_disk = storage.wal.max_disk;
    let kept_back = if longest_chain(sinks) > 0 { max_disk / KEPT_BACK } else { 0 };
    thadam_wal::Options { max_disk: max_disk - kept_back, ..storage.wal.clone() }
}

pub fn longest_chain(sinks: &[BuiltSink]) -> usize {
    sinks
        .iter()
        .filter_map(|sink| sink.stage.as_ref())
        .map(|it| it.dataset.steps())
        .max()
        .unwrap_or(0)
}

/// The ids of the stages whose input is stored under `source`.
pub fn stages_of(source: &str, sinks: &[BuiltSink]) -> Vec<String> {
    let stages = sinks.iter().filter_map(|sink| sink.stage.as_ref());
    let own = stages.filter(|stage| stage.inputs[0].source() == source);
    own.map(|stage| stage.dataset.id().to_owned()).collect()
}

pub fn ticks(shared: &Arc<Shared>, sinks: &[BuiltSink]) -> OwnFrames {
    OwnFrames::new(shared, Recipients::new(TICKS, sinks))
}

/// The sink that runs the stage at `index`.
pub fn build(
    shared: &Arc<Shared>,
    sinks: &[BuiltSink],
    index: usize,
    derived: Derived,
    random: u128,
) -> Stage {
    let (storage, dataset) = (&shared.storage, &derived.dataset);
    let source = source_of(dataset.id());
    let takes_it = |sink: &BuiltSink| sink.datasets.iter().any(|it| it.source() == source);
    let takers = storage.sinks.iter().zip(sinks).filter(|(_, sink)| takes_it(sink));
    // Each stage of a chain has more room than the one before, which could otherwise take it all.
    let room = storage.wal.max_disk / KEPT_BACK / longest_chain(sinks) as u64;
    let place = Place {
        source: storage
            .sources
            .iter()
            .position(|it| it.id == dataset.origin().source())
            .unwrap_or(0),
        takers: takers.map(|(label, _)| label.id.clone()).collect(),
        followers: stages_of(&source, sinks),
        beyond_budget: room * dataset.steps() as u64,
    };
    let frames = [OwnFrames::new(shared, Recipients::new(&source, sinks)), ticks(shared, sinks)];
    Stage::new(derived, place, sinks[index].monitor.clone(), frames, random)
}
