//! A pack that knows its events, and the filling of one after another.

use std::io;

use thadam_data::compression::Inflater;
use thadam_data::event::EventKey;
use thadam_data::pack::{PackConfig, PackWriter};

use crate::progress::Progress;
use crate::rejection::Rejection;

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

    /// The destination refused it. Gives its halves, to be sent in that order; or, if it has one
    /// event, rejects that as refused and gives nothing.
    pub fn refuse(self, progress: &mut Progress, reason: &str) -> io::Result<Vec<Self>> {
        if let [event] = self.events[..] {
            progress.reject(Rejection::refused(event, reason));
        }
        self.halves()
    }

    /// Its events in two packs, in order, or in more if a half would be over `max_bytes`. A pack of
    /// one event has no halves.
    pub fn halves(&self) -> io::Result<Vec<Self>> {
        let mut halves = Vec::new();
        if self.events.len() < 2 {
            return Ok(halves);
        }
        let mut plain = Vec::new();
        let inflated =
            Inflater::default().inflate(self.config.compression, &self.bytes, &mut plain);
        inflated.map_err(io::Error::other)?;
        let mut filler = Filler::new(&self.config)?;
        let items = self.config.format.items(&plain, &self.lengths);
        for (index, (&event, item)) in self.events.iter().zip(items).enumerate() {
            if index == self.events.len() / 2 {
                halves.extend(filler.finish()?);
            }
            halves.extend(filler.add(event, &self.destination, item)?);
        }
        halves.extend(filler.finish()?);
        Ok(halves)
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
