//! A pack that knows its events, and the filling of one after another.

use std::io;
use std::ops::Range;

use thadam_data::compression::Inflater;
use thadam_data::event::EventKey;
use thadam_data::pack::{PackConfig, PackWriter};
use thadam_data::units::Size;

use crate::progress::Progress;

/// One or more events of one dataset and destination, in their order, ready to send.
#[derive(Debug, Default)]
pub struct Pack {
    config: PackConfig,
    destination: String,
    bytes: Vec<u8>,
    events: Vec<EventKey>,
    /// What each event takes before compression.
    lengths: Vec<u32>,
}

impl Pack {
    /// Where it goes, such as a topic or a URL.
    pub fn destination(&self) -> &str {
        &self.destination
    }

    /// What is sent.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its events, in order. There is at least one.
    pub fn events(&self) -> &[EventKey] {
        &self.events
    }

    /// The destination has all its events for good.
    pub fn accept(&self, progress: &mut Progress) {
        self.events.iter().for_each(|&event| progress.accept(event));
    }

    /// Those of its events, in a pack of their own: see [`Search`](crate::Search).
    pub fn part(&self, range: Range<usize>) -> io::Result<Self> {
        // Fewer events may compress a little worse, and must still make one pack.
        let mut config = self.config;
        config.max_bytes = Size(u64::MAX);
        Ok(self.repack(&config, &[range])?.pop().unwrap_or_default())
    }

    /// Its events in two packs, in order, or in more if a half would be over `max_bytes`. A pack of
    /// one event has no halves.
    pub fn halves(&self) -> io::Result<Vec<Self>> {
        match self.events.len() {
            ..2 => Ok(Vec::new()),
            count => self.repack(&self.config, &[0..count / 2, count / 2..count]),
        }
    }

    fn repack(&self, config: &PackConfig, ranges: &[Range<usize>]) -> io::Result<Vec<Self>> {
        let mut plain = Vec::new();
        let inflated = Inflater::default().inflate(config.compression, &self.bytes, &mut plain);
        inflated.map_err(io::Error::other)?;
        let (mut filler, mut packs) = (Filler::new(config)?, Vec::new());
        for range in ranges {
            let items = self.events.iter().zip(config.format.items(&plain, &self.lengths));
            for (&event, item) in items.take(range.end).skip(range.start) {
                packs.extend(filler.add(event, &self.destination, item)?);
            }
            packs.extend(filler.finish()?);
        }
        Ok(packs)
    }
}

/// Fills one pack at a time.
pub(super) struct Filler {
    writer: PackWriter,
    pack: Pack,
}

impl Filler {
    pub fn new(config: &PackConfig) -> io::Result<Self> {
        let pack = Pack { config: *config, ..Pack::default() };
        Ok(Self { writer: PackWriter::new(config)?, pack })
    }

    /// Whether the pack that is being filled is of that dataset and destination.
    #[inline]
    pub fn is_for(&self, event: EventKey, destination: &str) -> bool {
        self.pack.events.first().is_some_and(|first| first.part.dataset == event.part.dataset)
            && self.pack.destination == destination
    }

    /// Gives the pack before, if this event starts another.
    #[inline]
    pub fn add(
        &mut self,
        event: EventKey,
        destination: &str,
        item: &[u8],
    ) -> io::Result<Option<Pack>> {
        let mut finished = None;
        if !(self.is_for(event, destination) && self.writer.push(item)?) {
            finished = self.finish()?;
            self.pack.destination.push_str(destination);
            self.writer.push(item)?;
        }
        self.pack.events.push(event);
        self.pack.lengths.push(item.len() as u32);
        Ok(finished)
    }

    pub fn finish(&mut self) -> io::Result<Option<Pack>> {
        if self.pack.events.is_empty() {
            return Ok(None);
        }
        self.pack.bytes = self.writer.finish()?;
        self.pack.events.shrink_to_fit();
        let next = Pack { config: self.pack.config, ..Pack::default() };
        Ok(Some(std::mem::replace(&mut self.pack, next)))
    }
}
