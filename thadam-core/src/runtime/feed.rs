//! Fills a sink's batch from its cursor.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use thadam_data::body::{BodyReader, BodyWriter};
use thadam_data::message::{Captured, nanoseconds};
use thadam_plugin::host::Expiry;
use thadam_plugin::host::Treatment;
use thadam_plugin::{Batch, Class, Needs};
use thadam_wal::{Cursor, Lane, Numbers, Read, Result, recycle};
use tokio::time::Instant;

use super::layout::SinkShared;
use super::shared::Shared;
use crate::config::{DeliveryConfig, Order};

/// About what an envelope and a protocol add to a message.
pub const OVERHEAD_BYTES: usize = 200;

/// A batch takes whole frames until it has passed one of these.
const FULL: Room = Room { weight: None, bytes: 384 << 10, messages: 3000 };
const GATHERED: Room = Room { weight: None, bytes: 768 << 10, messages: 10_000 };

/// More sinks than this share the memory of so many full batches.
const FULL_BATCHES: usize = 3;
const FULL_WEIGHT: usize = FULL.bytes + FULL.messages * OVERHEAD_BYTES;
const LEAST_SHARE: usize = 128 << 10;

/// Under `live_first`, what has waited this long beyond `max_wait` is backlog.
const LIVE_FOR: Duration = Duration::from_secs(2);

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
    /// The range of their numbers.
    pub lowest: u64,
    pub highest: u64,
    /// When the last was captured.
    last_time_ns: i64,
    /// Some were owed under an earlier config, and no dataset takes them now.
    pub has_orphans: bool,
    pub damage: Vec<Damage>,
    /// So many more messages are sent ahead of their turn, and will come again.
    early: usize,
    looked_to: u64,
}

impl Contents {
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
        self.lowest =
            if self.messages == 0 { captured.sequence } else { self.lowest.min(captured.sequence) };
        self.highest = self.highest.max(captured.sequence);
        self.last_time_ns = captured.time_ns;
        self.messages += 1;
        batch.push(captured, treatment);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filled {
    /// There was nothing to read.
    Nothing,
    Some,
    /// It read all that it may at once, and there may be more.
    Paused,
}

/// The frame that was read last in a lane.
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
    config: DeliveryConfig,
    own: &'a SinkShared,
    max_wait: Duration,
    /// The most that a batch takes.
    room: Room,
    pub cursor: Cursor,
    pub contents: Contents,
    frames: [Frame; 2],
    gathering_since: Option<Instant>,
    last_was_full: bool,
}

impl<'a> Feed<'a> {
    pub fn new(
        shared: &'a Shared,
        own: &'a SinkShared,
        config: DeliveryConfig,
        needs: &Needs,
        cursor: Cursor,
    ) -> Self {
        let mut room = if needs.max_wait.is_zero() { FULL } else { GATHERED };
        let sinks = shared.layout().sinks.len();
        if needs.max_wait.is_zero() && sinks > FULL_BATCHES {
            room.weight = Some((FULL_WEIGHT * FULL_BATCHES / sinks).max(LEAST_SHARE));
        }
        if let Some(throttle) = config.throttle().filter(|_| !needs.throttles_itself) {
            // The pauses come between batches, so a batch holds a second's worth at most.
            let most =
                |cap: Option<u64>| cap.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX);
            let share = room.weight.unwrap_or(usize::MAX);
            room.weight = Some(share.min(most(throttle.bytes_per_second())));
            room.messages = room.messages.min(most(throttle.messages_per_second()));
        }
        Self {
            shared,
            sink: &own.plugin.id,
            config,
            own,
            max_wait: needs.max_wait,
            room,
            cursor,
            contents: Contents::default(),
            frames: Default::default(),
            gathering_since: None,
            last_was_full: false,
        }
    }

    /// The numbers that were read and are in no batch yet, which the cursor must not pass.
    pub fn untaken(&self) -> Numbers {
        let rest = |frame: &Frame| Some(frame.rest.first()?.start..frame.messages.end);
        self.frames.iter().filter_map(rest).collect()
    }

    /// Empties the batch, so that its messages are read again.
    pub fn put_back(&mut self, batch: &mut Batch) {
        batch.clear();
        self.contents = Contents::default();
        self.frames = Default::default();
        self.cursor.put_back();
    }

    /// Under `live_first`, makes all that waits now the backlog.
    pub fn go_live(&mut self) {
        if self.config.order == Order::LiveFirst {
            self.cursor.go_live(self.own.class == Class::AtLeastOnce);
        }
    }

    /// Until when the messages that wait should be left for others to join them.
    pub fn gathers_until(&mut self) -> Option<Instant> {
        let shared = self.shared;
        let is_pressed = self.own.input_ended.is_cancelled()
            || shared.wal_is_full.load(Relaxed)
            || shared.capture_is_held.load(Relaxed);
        if self.max_wait.is_zero() || is_pressed {
            return None;
        }
        let (backlog, now) = (shared.wal.log().backlog(self.sink), Instant::now());
        if !(1..self.room.messages as u64).contains(&backlog.waiting) {
            return None;
        }
        let age = backlog.oldest.and_then(|oldest| oldest.elapsed().ok()).unwrap_or_default();
        let waited = age.max(now - *self.gathering_since.get_or_insert(now));
        // After so many messages, one small pack costs next to nothing, and ends a burst sooner.
        let patience = if self.last_was_full { self.max_wait / 20 } else { self.max_wait };
        (waited < patience).then(|| now + (patience - waited))
    }

    pub fn has_max_age(&self) -> bool {
        self.config.max_age.is_some()
    }

    /// Whether some of a batch has grown too old while it waited.
    pub fn holds_expired(&self, batch: &Batch) -> bool {
        self.expiry().is_some_and(|expiry| batch.messages().any(|it| expiry.has_passed(&it)))
    }

    fn expiry(&self) -> Option<Expiry> {
        let max_age = self.config.max_age?.0;
        let (wall_ns, steps) = self.shared.look_at_clock();
        Some(Expiry::new(max_age, wall_ns, steps))
    }

    pub fn fill(&mut self, batch: &mut Batch, weight: Option<usize>) -> Result<Filled> {
        self.gathering_since = None;
        let weight = weight.into_iter().chain(self.room.weight).min();
        let filled = self.take(batch, Room { weight, ..self.room })?;
        if !batch.is_empty() {
            self.last_was_full = self.contents.fills(GATHERED);
        }
        Ok(filled)
    }

    /// Passes over what has expired, as far as the oldest message that has not.
    pub fn fill_with_oldest(&mut self, batch: &mut Batch) -> Result<Filled> {
        self.take_from_lane(Lane::Oldest, batch, Room { weight: Some(1), ..FULL })
    }

    /// Adds what waits behind a refused batch. Returns whether the batch is full, and got nothing.
    pub fn widen(&mut self, batch: &mut Batch) -> Result<bool> {
        let before = self.contents.early;
        let can_follow = self.contents.early == 0 && self.contents.damage.len() < MOST_DAMAGE;
        if can_follow && !batch.is_late() && !self.contents.fills(WIDENED) {
            while self.take(batch, WIDENED)? == Filled::Paused {}
            return Ok(false);
        }
        self.add_early(batch)?;
        Ok(self.contents.early == before)
    }

    /// Live messages go first, and the backlog gets the rest of the room.
    fn take(&mut self, batch: &mut Batch, room: Room) -> Result<Filled> {
        if self.config.order == Order::OldestFirst {
            return self.take_from_lane(Lane::Oldest, batch, room);
        }
        let has_backlog = self.cursor.is_live();
        let live = self.take_from_lane(Lane::Live, batch, room)?;
        let live_fills_it = self.contents.fills(room);
        let oldest = self.take_from_lane(Lane::Oldest, batch, room)?;

        let age_ns = nanoseconds(SystemTime::now()).saturating_sub(self.contents.last_time_ns);
        let is_stale = age_ns > (self.max_wait + LIVE_FOR).as_nanos() as i64;
        if is_stale && self.contents.fills(room) && (live_fills_it || !has_backlog) {
            // More is captured than the link carries.
            self.go_live();
        }
        Ok(live.max(oldest))
    }

    fn take_from_lane(&mut self, lane: Lane, batch: &mut Batch, room: Room) -> Result<Filled> {
        let (mut filled, mut read_bytes, expiry) = (Filled::Nothing, 0, self.expiry());
        while !self.contents.fills(room) {
            let frame = &mut self.frames[lane as usize];
            if frame.rest.is_empty() {
                if read_bytes >= MOST_READ_BYTES {
                    return Ok(Filled::Paused);
                }
                recycle(&mut frame.body);
                match self.cursor.read_in(lane, &mut frame.body)? {
                    Read::End => break,
                    Read::Damage { messages, lost, place } => {
                        let reason = format!(
                            "damaged bytes in the WAL at {place}: {lost} messages are lost"
                        );
                        let bytes = std::mem::take(&mut frame.body);
                        self.contents.damage.push(Damage { bytes, messages, reason });
                        return Ok(Filled::Some);
                    }
                    Read::Frame { messages, claimed, late } => {
                        read_bytes += frame.body.len();
                        frame.messages = messages;
                        frame.rest = claimed;
                        // A sink that takes `live_first` has no use for the order.
                        frame.late = late && self.config.order == Order::OldestFirst;
                    }
                }
            }
            filled = Filled::Some;
            if frame.rest.is_empty() {
                continue;
            }
            if !batch.is_empty() && batch.is_late() != frame.late {
                break;
            }
            self.take_from_frame(lane, batch, room, expiry.as_ref());
        }
        Ok(filled)
    }

    fn take_from_frame(
        &mut self,
        lane: Lane,
        batch: &mut Batch,
        room: Room,
        expiry: Option<&Expiry>,
    ) {
        let Frame { body, messages, rest, late } = &mut self.frames[lane as usize];
        if *late {
            batch.set_late();
        }
        let matcher = self.shared.owed.matcher(self.sink);
        let (mut taken_to, mut expired) = (u64::MAX, 0);
        for captured in claimed_messages(body, messages.start, rest) {
            if room.weight.is_some() && self.contents.fills(room) {
                taken_to = captured.sequence;
                break;
            }
            if expiry.is_some_and(|expiry| expiry.has_passed(&captured)) {
                expired += 1;
                continue;
            }
            let is_orphan = matcher.is_orphan(&captured);
            self.contents.has_orphans |= is_orphan;
            let treatment =
                is_orphan.then(|| Treatment::Reject(why_orphan(self.shared, &captured)));
            self.contents.add(batch, &captured, treatment);
        }
        if expired > 0 {
            self.cursor.expire(expired);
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
        let mut smallest = BodyWriter::default();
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
                            batch.push_early(&captured);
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
            batch.push_early(&captured);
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
    if let Some(dataset) = thadam_data::step::dataset_of(source) {
        format!(
            "it is an event of the derived dataset `{dataset}`, which this sink no longer takes"
        )
    } else if shared.layout().source(source).is_some() {
        "it was waiting for this sink when the config was changed, and no dataset of the sink \
         matches it now: mend `match` and retry it, or purge it"
            .to_owned()
    } else {
        format!("it was captured by the source `{source}`, which is no longer configured")
    }
}
