//! Reading the log in order, and recording what was delivered.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use tracing::warn;

use crate::claims::Claimed;
use crate::error::Result;
use crate::log::Log;
use crate::numbers::{Numbers, numbers, within};
use crate::position::{Lane, Position};
use crate::reader::{Content, Reader, Stretch};

/// What a cursor read.
#[derive(Debug)]
pub enum Read {
    /// A frame, whose body was appended to the buffer.
    Frame {
        messages: Range<u64>,
        /// Those that this cursor is to deliver now.
        claimed: Numbers,
        /// Newer messages were delivered while the disk would not give these.
        late: bool,
    },
    /// Synced bytes that fail their checksum; at most 1 MiB of them were appended to the buffer.
    /// There are none if the file was cut short or removed.
    Damage {
        messages: Range<u64>,
        /// How many of them this cursor may have claimed.
        lost: u64,
        place: String,
    },
    /// Everything synced has been read, but for what the disk would not give.
    End,
}

pub struct Cursor {
    log: Arc<Log>,
    slot: usize,
    name: String,
    /// One for each lane.
    readers: [Reader; 2],
}

impl Cursor {
    pub(crate) fn new(log: Arc<Log>, slot: usize, name: &str) -> Cursor {
        Cursor { log, slot, name: name.to_owned(), readers: Default::default() }
    }

    /// Reads the next synced frame. One that the disk would not give is put off, until
    /// [`retry_unreadable`](Self::retry_unreadable).
    pub fn read(&mut self, into: &mut Vec<u8>) -> Result<Read> {
        self.read_in(Lane::Oldest, into)
    }

    /// As [`read`](Self::read), in either lane.
    pub fn read_in(&mut self, lane: Lane, into: &mut Vec<u8>) -> Result<Read> {
        let reader = &mut self.readers[lane as usize];
        let (log, kept) = (&*self.log, into.len());
        loop {
            into.truncate(kept);
            let index = log.index();
            let Some(unread) = index.cursors[self.slot].next_unread(lane) else {
                return Ok(Read::End);
            };
            let Some((segment, held)) = index.holding(unread.start) else { return Ok(Read::End) };
            let (recent, rewinds) = (index.recent(unread.start).cloned(), index.rewinds);
            drop(index);

            let mut all_owed = false;
            let Stretch { messages, content } = match recent {
                Some(frame) => {
                    into.extend_from_slice(&frame.body);
                    reader.walk = Some(frame.after);
                    let count = frame.after.next - frame.first;
                    all_owed = frame.owed.get(self.slot).is_some_and(|&it| count == it.into());
                    let content = Content::Frame { time: frame.time };
                    Stretch { messages: frame.first..frame.after.next, content }
                }
                None => {
                    reader.read(&log.dir, &*log.claims, segment, unread.start..held.end, into)?
                }
            };
            let read = unread.start..messages.end.min(unread.end);
            let claimed = match content {
                Content::Frame { .. } if all_owed => Claimed::owing(read.clone()),
                Content::Frame { .. } => {
                    log.claims.claimed(&self.name, &into[kept..], messages.clone())
                }
                _ => Claimed::default(),
            };

            let mut index = log.index();
            let same = index.rewinds == rewinds && index.still_holds(&segment, read.start);
            let position = &mut index.cursors[self.slot];
            if !same || position.next_unread(lane).is_none_or(|now| now.start != read.start) {
                // A rewind or a reclaim has moved the cursor, or the frame.
                continue;
            }
            let sink = &self.name;
            match content {
                Content::Frame { time } => {
                    let time = claimed.first_time.unwrap_or(time);
                    let claimed = within(&claimed.all(), &read);
                    let late = position.is_late(read.start);
                    position.read(read, &claimed, Some(time));
                    return Ok(Read::Frame { messages, claimed, late });
                }
                Content::Damage { place } => {
                    let lost = position.read_damage(read.clone());
                    drop(index);
                    log.mark_if_deleted(&segment);
                    warn!(
                        sink,
                        messages = lost,
                        place,
                        "the WAL is damaged; delivery goes on after the damage"
                    );
                    return Ok(Read::Damage { messages: read, lost, place });
                }
                Content::Unreadable(error) => {
                    let why = format!(
                        "{error}. The messages there wait until they can be read; to give them \
                         up, delete that file"
                    );
                    let first = position.put_off(read, why.clone());
                    drop(index);
                    if first {
                        warn!(sink, "{why}");
                    }
                }
                Content::Unused => position.pass_unused(read),
            }
        }
    }

    /// Puts what is appended from now on in the live lane. If it `may_repeat`, that works however
    /// many outages have left a backlog, at the price of sending the shortest live spell again.
    pub fn go_live(&mut self, may_repeat: bool) {
        self.with_position(|position| position.go_live(may_repeat));
    }

    /// Whether there is a live lane, with older messages waiting behind it.
    pub fn is_live(&self) -> bool {
        self.with_position(|position| position.next_unread(Lane::Live).is_some())
    }

    /// Whether a rewind or a skip has taken what was in hand, since this was last asked.
    pub fn was_moved(&mut self) -> bool {
        self.with_position(|position| std::mem::take(&mut position.was_moved))
    }

    /// Until [`end_sending`](Self::end_sending), a skip leaves what is in hand to the outcome of
    /// its delivery. Returns `false`, and changes nothing, if the cursor [`was_moved`](Self::was_moved).
    pub fn start_sending(&mut self) -> bool {
        self.with_position(|position| {
            position.set_sending(!position.was_moved);
            !position.was_moved
        })
    }

    pub fn end_sending(&mut self) {
        self.with_position(|position| position.set_sending(false));
    }

    /// Gives up what is in hand, so that it is read again.
    pub fn put_back(&mut self) {
        let messages = self.with_position(Position::put_back);
        if messages > 0 {
            let sink = &self.name;
            warn!(sink, messages, "a full WAL or a skip took the batch that was being delivered");
        }
    }

    /// Counts so many of the messages in hand as expired, once they are passed.
    pub fn expire(&mut self, messages: u64) {
        self.with_position(|position| position.expire(messages));
    }

    /// Offers again what the disk would not give. Does nothing while something is in hand.
    pub fn retry_unreadable(&mut self) {
        self.with_position(Position::try_again);
    }

    /// Shows `visit` the unread frames of one segment from the number `from` on, each with its
    /// first number and its claimed messages, and moves nothing. Returns the number after them.
    pub fn look_ahead(
        &self,
        from: u64,
        mut visit: impl FnMut(&[u8], u64, &Numbers),
    ) -> Result<u64> {
        let index = self.log.index();
        let from = index.cursors[self.slot]
            .next_unread(Lane::Oldest)
            .map_or(from, |it| it.start.max(from));
        let Some((segment, held)) = index.holding(from) else { return Ok(from) };
        drop(index);
        let wanted = from..held.end;
        let _ = self.log.scan(segment, held.end, &numbers(wanted.clone()), |stretch, body| {
            if let Content::Frame { .. } = stretch.content {
                let claimed = self.log.claims.claimed(&self.name, body, stretch.messages.clone());
                visit(body, stretch.messages.start, &within(&claimed.all(), &wanted));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // If a copy has replaced the segment, some of it may not have been shown.
        Ok(if self.log.index().still_holds(&segment, from) { held.end } else { from })
    }

    /// Marks everything read so far as delivered. This outlives the process, but not a power cut.
    pub fn advance(&mut self) -> Result<()> {
        self.advance_except(&Numbers::new())
    }

    /// As [`advance`](Self::advance), but `except`, the rest of a frame, stays in hand.
    pub fn advance_except(&mut self, except: &Numbers) -> Result<()> {
        self.with_position(|position| {
            position.pass(except);
            position.unconfirmed = 0;
        });
        self.log.save(self.slot)
    }

    /// Durably passes what was read, but for `except`, ahead of its delivery, so that it never comes
    /// again. It stays [`unconfirmed`](Self::unconfirmed) until the next `advance`. After an error
    /// it is still waiting.
    pub fn advance_durably(&mut self, except: &Numbers) -> Result<()> {
        let pass = |position: &mut Position| position.unconfirmed = position.pass(except);
        self.log.with_file(self.slot, |file| {
            let mut after = self.with_position(|position| position.clone());
            pass(&mut after);
            file.write(&after.saved())?;
            file.sync()?;
            self.with_position(pass);
            Ok(())
        })
    }

    /// How many messages `advance_durably` passed, in this run or the last, with no `advance` since.
    pub fn unconfirmed(&self) -> u64 {
        self.with_position(|position| position.unconfirmed)
    }

    /// Counts what may have come of an unconfirmed delivery, and ends it. The next `advance` or
    /// `sync` saves both at once.
    pub fn count_possibly_lost(&mut self, more: u64) {
        self.with_position(|position| {
            position.losses.possibly_lost = position.losses.possibly_lost.saturating_add(more);
            position.unconfirmed = 0;
        });
    }

    /// Makes the last `advance` outlive a power cut. Does nothing if it already would.
    pub fn sync(&mut self) -> Result<()> {
        self.log.save_durably(self.slot)
    }

    fn with_position<T>(&self, work: impl FnOnce(&mut Position) -> T) -> T {
        work(&mut self.log.index().cursors[self.slot])
    }
}

impl Drop for Cursor {
    /// What was reclaimed after it was read has had its last chance of delivery.
    fn drop(&mut self) {
        self.put_back();
        if self.with_position(|position| position.retired) {
            self.log.with_file(self.slot, |file| file.close());
        }
    }
}
