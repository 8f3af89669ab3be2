//! Copies what is still owed out of segments that are mostly delivered.
//!
//! The copy is one segment with the first number of those that it replaces, and a higher id. No
//! frame of it crosses one of their bounds, so the log is whole if a crash leaves any of them beside it.

use std::ops::{ControlFlow, Range};

use crate::claims::{Claimed, Copier};
use crate::error::Result;
use crate::format::Packer;
use crate::frame::{FrameLocation, Header};
use crate::log::Log;
use crate::numbers::{Numbers, take, within};
use crate::position::Position;
use crate::reader::{Content, Stretch};
use crate::segment::{Name, Segment};

/// A frame of the copy is closed once its body has this size.
const FRAME_BYTES: usize = 192 << 10;
const FRAME_NUMBERS: u64 = u32::MAX as u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum History {
    Stays,
    GivesWay,
}

pub struct Compaction<'a> {
    log: &'a Log,
    cursors: &'a [Position],
    history: History,
    copier: Option<Box<dyn Copier>>,
    packer: Packer,
    name: Name,
    /// The first number of the frame that is being filled, and its latest time.
    first: u64,
    time: u64,
    /// The content of the new file.
    pub bytes: Vec<u8>,
    pub latest: u64,
    pub holds_messages: bool,
    /// It gave up because the disk would not give something, which may pass.
    pub met_unreadable: bool,
    /// For each cursor, the history that the copy leaves out.
    pub lost: Vec<Claimed>,
}

impl<'a> Compaction<'a> {
    /// Starts the segment `name` with its `header`.
    pub fn new(
        log: &'a Log,
        cursors: &'a [Position],
        history: History,
        name: Name,
        header: Vec<u8>,
    ) -> Self {
        let mut copier = log.claims.copier();
        copier.iter_mut().for_each(|copier| copier.start(name.first));
        Self {
            log,
            cursors,
            history,
            copier,
            packer: Packer::default(),
            name,
            first: name.first,
            time: 0,
            bytes: header,
            latest: 0,
            holds_messages: false,
            met_unreadable: false,
            lost: vec![Claimed::default(); cursors.len()],
        }
    }

    /// Whether `bytes` account for every number of the segments that were added.
    pub fn is_whole(&self) -> bool {
        self.copier.is_some()
    }

    /// Adds the next segment. Gives up if the copy outgrows `most_bytes` while it holds messages, or
    /// if a cursor has yet to meet something there that cannot be copied.
    pub fn add(
        &mut self,
        segment: Segment,
        messages: Range<u64>,
        most_bytes: u64,
    ) -> Result<ControlFlow<()>> {
        let pending: Vec<_> = self.cursors.iter().map(|it| it.of_interest(&messages)).collect();
        let wanted = pending.iter().flat_map(|numbers| numbers.iter().cloned()).collect();
        let log = self.log;
        let scanned = log.scan(segment, messages.end, &wanted, |stretch, body| {
            let fits = self.add_stretch(stretch, body, &pending)?
                && !(self.holds_messages && self.bytes.len() as u64 > most_bytes);
            Ok(if fits { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if scanned.is_continue() {
            self.close_frames(messages.end)?;
        }
        Ok(scanned)
    }

    /// Returns whether it could be copied.
    fn add_stretch(&mut self, stretch: Stretch, body: &[u8], pending: &[Numbers]) -> Result<bool> {
        let Stretch { messages, content } = stretch;
        let mut kept = Numbers::new();
        let mut giving_way = Vec::new();
        for (slot, (cursor, pending)) in self.cursors.iter().zip(pending).enumerate() {
            let pending = within(pending, &messages);
            let claimed = match content {
                _ if pending.is_empty() => continue,
                Content::Frame { .. } => {
                    self.log.claims.claimed(&cursor.name, body, messages.clone())
                }
                Content::Unused => continue,
                // Nothing says which of them a removed sink was owed.
                Content::Damage { .. } if cursor.retired => Claimed::owing(messages.clone()),
                Content::Damage { .. } | Content::Unreadable(_) => {
                    self.met_unreadable = matches!(content, Content::Unreadable(_));
                    return Ok(false);
                }
            };
            if cursor.retired {
                giving_way.push((slot, &claimed.all() & &pending));
            } else if self.history == History::GivesWay {
                kept.extend(&claimed.owed & &pending);
                giving_way.push((slot, &claimed.history & &pending));
            } else {
                kept.extend(&claimed.all() & &pending);
            }
        }
        for (slot, mut history) in giving_way {
            // What stays for another cursor can still be delivered.
            take(&mut history, &kept);
            self.lost[slot].history.extend(history);
        }
        let (Content::Frame { time }, false) = (content, kept.is_empty()) else { return Ok(true) };
        if messages.end - self.first > FRAME_NUMBERS {
            self.close_frames(messages.start)?;
        }
        let Some(copier) = &mut self.copier else { return Ok(false) };
        self.holds_messages = true;
        self.time = self.time.max(time);
        if copier.copy(body, messages.start, &kept) >= FRAME_BYTES {
            self.close_frames(messages.end)?;
        }
        Ok(true)
    }

    /// Writes the frame that is being filled, and as many empty ones as it takes to reach `end`.
    fn close_frames(&mut self, end: u64) -> Result<()> {
        let Some(copier) = &mut self.copier else { return Ok(()) };
        let mut packed = Vec::new();
        while self.first < end {
            let messages = self.first..end.min(self.first + FRAME_NUMBERS);
            self.packer.pack(copier.finish(messages.end), &mut packed)?;
            self.first = messages.end;
            copier.start(self.first);
            let location = FrameLocation { segment: self.name, offset: self.bytes.len() as u64 };
            Header::put_frame(location, &packed, messages, self.time, 0, &mut self.bytes);
            self.latest = self.latest.max(self.time);
            self.time = 0;
        }
        Ok(())
    }
}
