//! Reads a batch as packs.
//!
//! A batch's envelopes are too large to hold, and so is a compressor for each destination. So the
//! first pass packs the first destination's events as they come, which is often all of them. Later
//! passes decode the others again, as many destinations at a time as there is room for.

use std::io;
use std::ops::Range;

use thadam_data::event::{Event, EventKey};
use thadam_data::pack::{PackConfig, PackWriter, Payload};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::filler::{Filler, Pack};
use super::waiting::{Pass, Waiting};
use crate::batch::{Batch, Events};
use crate::progress::Progress;
use crate::rejection::Rejection;

/// The open events of a batch, as packs. The events of one dataset and destination keep their
/// order, and are in as few packs as `max_bytes` allows. There is no order between destinations.
pub struct Packs<'a> {
    events: Events<'a>,
    payload: Payload,
    filler: Filler,
    /// `None` after the last.
    pass: Option<Pass>,
    /// Whether this pass has begun a pack.
    has_begun: bool,
    /// The hash of the last pack's destination, and how many there have been.
    last_destination: Option<u64>,
    destinations: u32,
    waiting: Waiting,
    gathered: Gathered,
    destination: String,
    record: Vec<u8>,
}

impl<'a> Packs<'a> {
    /// Starts on `batch`. Here and in [`read`](Self::read), an error is a compressor's want of
    /// memory. `config` must have passed its [`check`](PackConfig::check) with `payload`.
    pub fn of(
        batch: &'a mut Batch,
        config: &PackConfig,
        payload: Payload,
    ) -> io::Result<(Self, &'a mut Progress)> {
        let (events, progress) = batch.events_and_progress();
        let packs = Self {
            events: if payload.needs_envelopes() { events } else { events.without_envelopes() },
            payload,
            filler: Filler::new(config)?,
            pass: Some(Pass::Stream),
            has_begun: false,
            last_destination: None,
            destinations: 0,
            waiting: Waiting::default(),
            gathered: Gathered::default(),
            destination: String::new(),
            record: Vec::new(),
        };
        Ok((packs, progress))
    }

    /// Makes the next pack, of events that `progress` has open.
    ///
    /// `destination` writes an event's topic or URL into an empty string, and may be asked more than
    /// once. If it gives a reason instead, the event is rejected in `progress`, as is one that has
    /// no record or is too large for any pack.
    pub fn read(
        &mut self,
        progress: &mut Progress,
        mut destination: impl FnMut(&Event<'_>, &mut String) -> Result<(), String>,
    ) -> io::Result<Option<Pack>> {
        let Some(pack) = self.next_pack(progress, &mut destination)? else { return Ok(None) };
        // The packs for one destination follow each other.
        let hash = Some(destination_hash(pack.events()[0], pack.destination()));
        self.destinations += u32::from(std::mem::replace(&mut self.last_destination, hash) != hash);
        progress.fewest_packs = progress.fewest_packs.max(self.destinations);
        Ok(Some(pack))
    }

    fn next_pack(
        &mut self,
        progress: &mut Progress,
        destination: &mut impl FnMut(&Event<'_>, &mut String) -> Result<(), String>,
    ) -> io::Result<Option<Pack>> {
        loop {
            let finished = if let Some((event, destination, item)) = self.gathered.take() {
                self.filler.add(event, destination, item)?
            } else if let Some(pass) = self.pass {
                self.step(pass, progress, destination)?
            } else {
                return self.filler.finish();
            };
            if finished.is_some() {
                return Ok(finished);
            }
        }
    }

    /// Deals with one event, or ends the pass.
    #[inline]
    fn step(
        &mut self,
        pass: Pass,
        progress: &mut Progress,
        destination: &mut impl FnMut(&Event<'_>, &mut String) -> Result<(), String>,
    ) -> io::Result<Option<Pack>> {
        let event = if self.waiting.is_first_pass() {
            self.events.read()
        } else {
            self.waiting.take().and_then(|bookmark| self.events.read_at(bookmark))
        };
        let Some(event) = event else {
            self.end_pass();
            return Ok(None);
        };
        let key = event.key;
        if !progress.is_open(key) {
            return Ok(None);
        }
        self.destination.clear();
        let item = destination(&event, &mut self.destination)
            .and_then(|()| self.payload.of(&event, &mut self.record))
            .and_then(within_a_pack);
        match item {
            Err(reason) => progress.reject(Rejection::new(key, reason)),
            Ok(item) if pass == Pass::Gather => self.gathered.push(key, &self.destination, item),
            Ok(item) if !self.has_begun || self.filler.is_for(key, &self.destination) => {
                self.has_begun = true;
                return self.filler.add(key, &self.destination, item);
            }
            Ok(item) => {
                let bytes = size_of::<Held>() + self.destination.len() + item.len();
                let hash = destination_hash(key, &self.destination);
                self.waiting.leave(self.events.bookmark(), hash, bytes);
            }
        }
        Ok(None)
    }

    fn end_pass(&mut self) {
        self.gathered.sort();
        self.pass = self.waiting.start_pass();
        self.has_begun = false;
        self.events.rewind();
    }
}

#[inline]
fn destination_hash(event: EventKey, destination: &str) -> u64 {
    xxh3_64_with_seed(destination.as_bytes(), event.part.dataset.unwrap_or_default().into())
}

fn within_a_pack(item: &[u8]) -> Result<&[u8], String> {
    if item.len() <= PackWriter::MAX_ITEM_BYTES {
        return Ok(item);
    }
    Err(format!(
        "it takes {} bytes, and a pack holds 16 MiB before compression; read less of its message, \
         or send it without `pack`",
        item.len()
    ))
}

/// The events of a pass, until they are packed.
#[derive(Default)]
struct Gathered {
    events: Vec<Held>,
    destinations: String,
    items: Vec<u8>,
    is_sorted: bool,
}

struct Held {
    key: EventKey,
    destination: Range<usize>,
    item: Range<usize>,
}

impl Gathered {
    fn push(&mut self, key: EventKey, destination: &str, item: &[u8]) {
        if std::mem::take(&mut self.is_sorted) {
            self.destinations.clear();
            self.items.clear();
        }
        self.events.push(Held {
            key,
            destination: self.destinations.len()..self.destinations.len() + destination.len(),
            item: self.items.len()..self.items.len() + item.len(),
        });
        self.destinations.push_str(destination);
        self.items.extend_from_slice(item);
    }

    /// Puts the first to be packed last.
    fn sort(&mut self) {
        let Self { events, destinations, .. } = self;
        events.sort_unstable_by_key(|Held { key, destination, .. }| {
            std::cmp::Reverse((key.part.dataset, &destinations[destination.clone()], key.number))
        });
        self.is_sorted = true;
    }

    /// Gives nothing until they are sorted.
    #[inline]
    fn take(&mut self) -> Option<(EventKey, &str, &[u8])> {
        let Held { key, destination, item } = self.events.pop_if(|_| self.is_sorted)?;
        Some((key, &self.destinations[destination], &self.items[item]))
    }
}
