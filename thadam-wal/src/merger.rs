//! Merges the small frames of a backlog beside the writer, which waits only to start a segment.

use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::lock::lock;
use crate::log::Log;
use crate::merge::{Merged, merge};
use crate::merge_policy::{MergePolicy, joined};
use crate::options::Options;
use crate::reclaim::Reclaimer;
use crate::writer::Writer;

/// About how much of the log one call merges, so that its caller's other work gets a turn.
const AT_ONCE_BYTES: u64 = 16 << 20;

pub struct Merger {
    log: Arc<Log>,
    options: Options,
    /// Its lock keeps every segment in its slot.
    reclaimer: Arc<Mutex<Reclaimer>>,
    /// Where the log ended at the last call.
    last_end: u64,
}

impl Merger {
    pub fn new(log: Arc<Log>, options: Options, reclaimer: Arc<Mutex<Reclaimer>>) -> Merger {
        Merger { last_end: log.end(), log, options, reclaimer }
    }

    pub fn set_options(&mut self, options: Options) {
        self.options = options;
    }

    pub fn merge_due(&mut self, writer: &Mutex<Writer>) -> Result<()> {
        let behind_before = std::mem::replace(&mut self.last_end, self.log.end());
        let policy = MergePolicy { least_bytes: self.options.merge_bytes(), behind_before };
        let (mut read, mut has_sealed) = (0, false);
        while read < AT_ONCE_BYTES {
            let mut reclaimer = lock(&self.reclaimer);
            let index = self.log.index();
            let Some(slot) = policy.due(&index) else { break };
            let is_last = slot + 1 == index.segments.len();
            drop(index);
            // The copy exists beside its originals for a moment.
            let spare = self.options.spare(self.log.dir.free_bytes());
            let most_bytes = (self.options.segment_bytes() / 2).min(spare);
            if most_bytes < 2 * policy.least_bytes || (is_last && has_sealed) {
                break;
            }
            let Some(copier) = self.log.claims.copier() else { break };
            if is_last {
                drop(reclaimer);
                lock(writer).seal()?;
                has_sealed = true;
                continue;
            }

            reclaimer.finish_removal()?;
            let index = self.log.index();
            let slots = joined(&index, slot, most_bytes);
            let old: Vec<_> = index.segments.range(slots.clone()).copied().collect();
            drop(index);
            read += old.iter().map(|segment| segment.bytes).sum::<u64>();
            let name = reclaimer.new_name(old[0].name.first);
            let merged = merge(&self.log, copier, slots.clone(), name, most_bytes);
            match merged.inspect_err(|_| reclaimer.discard(name))? {
                Merged::NotThis(slot) => self.log.index().segments[slot].merge_failed = true,
                Merged::Into(new) => {
                    self.log.index().replace(slots, Some(new));
                    old.into_iter().for_each(|segment| reclaimer.discard(segment.name));
                    reclaimer.finish_removal()?;
                }
            }
        }
        Ok(())
    }
}
