//! Fills a sink's batch from its cursor.

use std::collections::HashSet;
use std::ops::Range;

use thadam_data::body::BodyReader;
use thadam_data::message::Captured;
use thadam_plugin::Batch;
use thadam_plugin::host::Treatment;
use thadam_wal::{Cursor, Numbers, Read, Result, recycle};

use super::shared::Shared;

/// About what an envelope and a protocol add to a message.
const OVERHEAD_BYTES: usize = 200;

/// A batch takes whole frames until it has passed one of these.
const FULL: Room = Room { weight: None, bytes: 384 << 10, messages: 3000 };

/// A refused batch is sent again and again, so it takes few messages, but they may be large.
const WIDENED: Room = Room { weight: None, bytes: 16 << 20, messages: 500 };

/// How much is read for one batch, so that a sink which takes little still tends its connection.
const MOST_READ_BYTES: usize = 4 << 20;
const MOST_DAMAGE: usize = 8;

/// Bounds on the messages that are sent early, once a widened batch is full.
const SEGMENTS_AHEAD: usize = 8;
const MOST_EARLY: usize = 1024;
const MOST_EARLY_ON_KNOWN_TOPICS: usize = 64;
const NEW_TOPICS_AT_ONCE: usize = 16;

#[derive(Clone, Copy)]
struct Room {
    /// With this, the batch may end within a frame.
    weight: Option<usize>,
    bytes: usize,
    messages: usize,
}

/// Bytes of the WAL that failed their checksum.
pub struct Damage {
    pub bytes: Vec<u8>,
    pub messages: Range<u64>,
    pub reason: String,
}

/// What the batch holds, and what was read with it.
#[derive(Default)]
pub struct Contents {
    pub weight: usize,
    bytes: usize,
    messages: usize,
    /// Some were owed under an earlier config, and no dataset takes them now.
    pub has_orphans: bool,
    pub damage: Vec<Damage>,
    /// The last so many messages are sent ahead of their turn, and will come again.
    early: usize,
    looked_to: u64,
}

impl Contents {
    /// How many of the batch's messages have their turn now.
    pub fn in_turn(&self) -> usize {
        self.messages - self.early
    }

    fn fills(&self, room: Room) -> bool {
        self.bytes >= room.bytes
            || self.messages >= room.messages
            || room.weight.is_some_and(|weight| self.weight >= weight)
    }

    #[inline]
    fn add(&mut self, batch: &mut Batch, captured: &Captured<'_>, treatment: Option<Treatment>) {
        let bytes = captured.message.topic.len() + captured.message.payload.len();
        self.bytes += bytes;
        self.weight += bytes + OVERHEAD_BYTES;
        self.messages += 1;
        batch.push(captured, treatment);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filled {
    /// There was nothing to read.
    Nothing,
    Some,
    /// It read all that it may at once, and there may be more.
    Paused,
}

/// The frame that was read last.
#[derive(Default)]
struct Frame {
    body: Vec<u8>,
    messages: Range<u64>,
    /// Its claimed messages that no batch has taken yet.
    rest: Numbers,
    late: bool,
}

pub struct Feed<'a> {
    shared: &'a Shared,
    sink: &'a str,
    pub cursor: Cursor,
    pub contents: Contents,
    frame: Frame,
}

impl<'a> Feed<'a> {
    pub fn new(shared: &'a Shared, sink: &'a str, cursor: Cursor) -> Self {
        Self { shared, sink, cursor, contents: Contents::default(), frame: Frame::default() }
    }

    /// The numbers that were read and are in no batch yet, which the cursor must not pass.
    pub fn untaken(&self) -> Range<u64> {
        self.frame.rest.first().map_or(0..0, |first| first.start..self.frame.messages.end)
    }

    pub fn fill(&mut self, batch: &mut Batch, weight: Option<usize>) -> Result<Filled> {
        self.take(batch, Room { weight, ..FULL })
    }

    /// Adds what waits behind a refused batch. Returns whether the batch is full, and got nothing.
    pub fn widen(&mut self, batch: &mut Batch) -> Result<bool> {
        let before = self.contents.messages;
        let can_follow = self.contents.early == 0 && self.contents.damage.len() < MOST_DAMAGE;
        if can_follow && !batch.is_late() && !self.contents.fills(WIDENED) {
            while self.take(batch, WIDENED)? == Filled::Paused {}
            return Ok(false);
        }
        self.add_early(batch)?;
        Ok(self.contents.messages == before)
    }

    fn take(&mut self, batch: &mut Batch, room: Room) -> Result<Filled> {
        let (mut filled, mut read_bytes) = (Filled::Nothing, 0);
        while !self.contents.fills(room) {
            if self.frame.rest.is_empty() {
                if read_bytes >= MOST_READ_BYTES {
                    return Ok(Filled::Paused);
                }
                recycle(&mut self.frame.body);
                match self.cursor.read(&mut self.frame.body)? {
                    Read::End => break,
                    Read::Damage { messages, lost, place } => {
                        let reason = format!(
                            "damaged bytes in the WAL at {place}: {lost} messages are lost"
                        );
                        let bytes = std::mem::take(&mut self.frame.body);
                        self.contents.damage.push(Damage { bytes, messages, reason });
                        return Ok(Filled::Some);
                    }
                    Read::Frame { messages, claimed, late } => {
                        read_bytes += self.frame.body.len();
                        self.frame.messages = messages;
                        self.frame.rest = claimed;
                        self.frame.late = late;
                    }
                }
            }
            filled = Filled::Some;
            if self.frame.rest.is_empty() {
                continue;
            }
            if !batch.is_empty() && batch.is_late() != self.frame.late {
                break;
            }
            self.take_from_frame(batch, room.weight.unwrap_or(usize::MAX));
        }
        Ok(filled)
    }

    fn take_from_frame(&mut self, batch: &mut Batch, most_weight: usize) {
        let Frame { body, messages, rest, late } = &mut self.frame;
        if *late {
            batch.set_late();
        }
        let matcher = self.shared.owed.matcher(self.sink);
        let mut taken_to = u64::MAX;
        for captured in claimed_messages(body, messages.start, rest) {
            if self.contents.weight >= most_weight {
                taken_to = captured.sequence;
                break;
            }
            let is_orphan = matcher.is_orphan(&captured);
            self.contents.has_orphans |= is_orphan;
            let treatment =
                is_orphan.then(|| Treatment::Reject(why_orphan(self.shared, &captured)));
            self.contents.add(batch, &captured, treatment);
        }
        rest.remove(0..taken_to);
        if rest.is_empty() {
            recycle(body);
        }
    }

    /// Looks further on for messages that the destination is likely to take if it takes any: those
    /// on other topics, and the smallest.
    fn add_early(&mut self, batch: &mut Batch) -> Result<()> {
        let mut topics: HashSet<u64> = batch.messages().map(|it| topic_hash(&it)).collect();
        let contents = &mut self.contents;
        let most_early = (contents.early + NEW_TOPICS_AT_ONCE).min(MOST_EARLY);
        let mut smallest = thadam_data::body::BodyWriter::default();
        let mut smallest_bytes = usize::MAX;
        for _ in 0..SEGMENTS_AHEAD {
            let early_before = contents.early;
            contents.looked_to =
                self.cursor.look_ahead(contents.looked_to, |body, first, claimed| {
                    for captured in claimed_messages(body, first, claimed) {
                        let bytes = captured.message.payload.len();
                        if bytes > FULL.bytes / NEW_TOPICS_AT_ONCE || contents.early >= most_early {
                            continue;
                        }
                        if topics.insert(topic_hash(&captured)) {
                            contents.early += 1;
                            contents.add(batch, &captured, None);
                        } else if bytes <= smallest_bytes {
                            smallest_bytes = bytes;
                            smallest.clear();
                            smallest.copy(&captured);
                        }
                    }
                })?;
            if contents.early > early_before {
                return Ok(());
            }
        }
        if let Some(captured) = smallest.messages().next()
            && contents.early < MOST_EARLY_ON_KNOWN_TOPICS
        {
            contents.early += 1;
            contents.add(batch, &captured, None);
        }
        Ok(())
    }
}

pub fn topic_hash(captured: &Captured<'_>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(captured.message.topic.as_bytes())
}

#[inline]
fn claimed_messages<'b>(
    body: &'b [u8],
    first: u64,
    claimed: &'b Numbers,
) -> impl Iterator<Item = Captured<'b>> {
    let mut ranges = claimed.iter().peekable();
    BodyReader::new(body, first).filter(move |captured| {
        while ranges.next_if(|range| range.end <= captured.sequence).is_some() {}
        ranges.peek().is_some_and(|range| range.start <= captured.sequence)
    })
}

#[cold]
fn why_orphan(shared: &Shared, captured: &Captured<'_>) -> String {
    let source = captured.source;
    if shared.storage.sources.iter().any(|label| label.id == source) {
        "it was waiting for this sink when the config was changed, and no dataset of the sink \
         matches it now: mend `match` and retry it, or purge it"
            .to_owned()
    } else {
        format!("it was captured by the source `{source}`, which is no longer configured")
    }
}
