//! The packs of one batch, kept through all attempts at it, so that one that was halved stays so.
//!
//! A pack goes by the key of its first event.

use std::io;

use thadam_plugin::event::{EventId, EventKey};
use thadam_plugin::pack::{Pack, PackConfig, Packs};
use thadam_plugin::units::Size;
use thadam_plugin::{Batch, BatchId};

use super::message::MessageFormat;

/// A batch that explodes into more is packed and sent in several goes.
const MOST_HELD_BYTES: usize = 16 << 20;

pub(super) struct HeldPacks {
    pub config: PackConfig,
    batch: BatchId,
    /// In the order of their keys.
    packs: Vec<HeldPack>,
    /// Some of the batch's open events may be in no pack yet.
    has_more: bool,
    has_refused: bool,
}

pub(super) struct HeldPack {
    pub pack: Pack,
    /// It was accepted, but an older pack has since taken its place as the retained value.
    pub is_due_again: bool,
    is_refused: bool,
}

impl HeldPack {
    fn new(pack: Pack) -> Self {
        Self { pack, is_due_again: false, is_refused: false }
    }

    pub fn key(&self) -> EventKey {
        self.pack.events()[0]
    }
}

impl HeldPacks {
    pub fn new(config: PackConfig) -> Self {
        let batch = BatchId::default();
        Self { config, batch, packs: Vec::new(), has_more: true, has_refused: false }
    }

    /// Begins an attempt. It starts afresh if `is_whole`, or if the batch has grown.
    pub fn begin(&mut self, batch: &mut Batch, is_whole: bool) {
        let id = batch.id();
        if std::mem::replace(&mut self.batch, id) != id || is_whole {
            batch.progress().reopen_accepted();
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        (self.packs, self.has_more, self.has_refused) = (Vec::new(), true, false);
    }

    /// Lets go of the packs, which are all settled, if others must follow. Returns whether any do.
    pub fn end_pass(&mut self) -> bool {
        if self.has_more && !self.has_refused {
            self.packs.clear();
        }
        self.has_more || self.has_refused
    }

    /// Packs the open events if it holds nothing, each pack in `max_bytes` at most.
    pub fn fill(
        &mut self,
        batch: &mut Batch,
        format: &MessageFormat,
        max_bytes: usize,
    ) -> io::Result<()> {
        if !self.packs.is_empty() || !self.has_more {
            return Ok(());
        }
        let mut config = self.config;
        config.max_bytes = Size(config.max_bytes.0.min(max_bytes as u64));
        let (mut packs, progress) = Packs::of(batch, &config, format.payload)?;
        let (mut filled, mut bytes) = (Vec::new(), 0);
        while bytes < MOST_HELD_BYTES
            && let Some(pack) =
                packs.read(progress, |event, topic| format.topics.render(event, topic))?
        {
            bytes += size_of::<HeldPack>() + pack.destination().len() + pack.bytes().len();
            bytes += size_of_val(pack.events());
            filled.push(HeldPack::new(pack));
        }
        filled.sort_unstable_by_key(HeldPack::key);
        (self.packs, self.has_more) = (filled, bytes >= MOST_HELD_BYTES);
        Ok(())
    }

    /// Halves those that were refused, and any other until it `fits`.
    pub fn halve(&mut self, fits: impl Fn(&Pack) -> bool) -> io::Result<()> {
        let mut index = 0;
        while let Some(HeldPack { pack, is_refused, .. }) = self.packs.get(index) {
            if pack.events().len() > 1 && (*is_refused || !fits(pack)) {
                let halves = pack.halves()?;
                self.packs.splice(index..=index, halves.into_iter().map(HeldPack::new));
            } else {
                index += 1;
            }
        }
        self.packs.sort_unstable_by_key(HeldPack::key);
        self.has_refused = false;
        Ok(())
    }

    /// Has a pack halved before the next pass, unless it has one event.
    pub fn refuse(&mut self, key: EventKey) -> bool {
        let Some(held) = self.find(key).filter(|held| held.pack.events().len() > 1) else {
            return false;
        };
        held.is_refused = true;
        self.has_refused = true;
        true
    }

    /// The ids that the halves of a pack will have.
    pub fn ids_of_halves(&mut self, key: EventKey) -> Option<[EventId; 2]> {
        let events = self.find(key)?.pack.events();
        Some([key, events[events.len() / 2]].map(|key| self.id(key)))
    }

    /// Stands for a pack where an event's id would.
    pub fn id(&self, key: EventKey) -> EventId {
        EventId(self.batch.0 ^ u128::from(key.number))
    }

    pub fn get(&self, index: usize) -> Option<&HeldPack> {
        self.packs.get(index)
    }

    pub fn find(&mut self, key: EventKey) -> Option<&mut HeldPack> {
        let index = self.packs.binary_search_by_key(&key, HeldPack::key).ok()?;
        Some(&mut self.packs[index])
    }

    pub fn after(&mut self, key: EventKey) -> &mut [HeldPack] {
        let first = self.packs.partition_point(|held| held.key() <= key);
        &mut self.packs[first..]
    }
}
