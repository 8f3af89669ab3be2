//! Where one cursor stands, and its books. No I/O and no clock.
//!
//! A number is *pending* until the cursor passes it. A pending number is unread, in hand, or put
//! off because the disk would not give it. A *claimed* message is one that the cursor is to deliver.
//! `waiting` only informs: nothing is passed or reclaimed on its word.

use std::ops::Range;
use std::time::SystemTime;

use crate::claims::{Claimed, Terms};
use crate::cursor_file::{LeftOut, Losses, RANGES, SavedCursor};
use crate::format::system_time;
use crate::numbers::{Numbers, count, numbers, take, within};

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Backlog {
    /// The claimed messages that have yet to be delivered.
    pub waiting: u64,
    /// `waiting` is an upper bound, until the log has been read through.
    pub counting: bool,
    /// When the oldest of them was captured.
    pub oldest: Option<SystemTime>,
    /// Why some of them are put off.
    pub unreadable: Option<String>,
    pub losses: Losses,
}

/// Which of its unread messages a cursor reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The oldest, short of the live ones.
    Oldest,
    /// Those since [`go_live`](crate::Cursor::go_live), for as long as older ones wait.
    Live,
}

/// What was read and not yet passed.
#[derive(Clone, Default)]
struct InHand {
    numbers: Numbers,
    claimed: Numbers,
    /// Claimed, and since reclaimed. They are lost unless this delivery succeeds.
    dropped: Numbers,
    skipped: Numbers,
    damaged: u64,
    expired: u64,
    /// Nobody knows which of the numbers were claimed, so the rest must be counted again.
    spoils_count: bool,
    last_time: Option<u64>,
    /// A write of it is under way, and only its end tells whether it is delivered.
    is_sending: bool,
}

#[derive(Clone, Default)]
pub struct Position {
    pub name: String,
    pub retired: bool,
    pub terms: Terms,
    /// How many were passed ahead of a delivery that has not ended.
    pub unconfirmed: u64,
    pub losses: Losses,
    /// By the copy that is being written.
    pub left_out: LeftOut,
    /// A rewind or a skip has taken what was in hand, and its reader has yet to learn that.
    pub was_moved: bool,
    /// What it had passed in the segments that this run has compacted.
    pub compacted: Numbers,
    /// The number after the last synced message.
    end: u64,
    /// The last range of each has no end.
    pending: Numbers,
    unread: Numbers,
    in_hand: InHand,
    /// The claimed messages among those that are pending and not `uncounted`.
    waiting: u64,
    uncounted: Numbers,
    oldest: Option<u64>,
    /// What the disk would not give, and why.
    put_off: Numbers,
    unreadable: Option<String>,
    live_from: Option<u64>,
}

impl Position {
    /// A cursor as it was saved, in a log that holds the numbers `held`.
    pub fn new(name: &str, saved: &SavedCursor, terms: Terms, held: Range<u64>) -> Position {
        let pending = within(&saved.pending, &(held.start..u64::MAX));
        let still_true = saved.version == terms.version && pending == saved.pending;
        let waiting = saved.waiting.filter(|_| still_true);
        let counted_to = if waiting.is_some() { saved.log_end } else { 0 };
        Position {
            name: name.to_owned(),
            retired: saved.retired,
            terms,
            unconfirmed: saved.unconfirmed,
            losses: saved.losses,
            end: held.end,
            unread: pending.clone(),
            waiting: waiting.unwrap_or(0),
            uncounted: within(&pending, &(counted_to..held.end.min(terms.end.unwrap_or(u64::MAX)))),
            oldest: saved.oldest.filter(|_| waiting > Some(0)),
            pending,
            ..Position::default()
        }
    }

    /// What a start must find, to which nothing is in hand.
    pub fn saved(&self) -> SavedCursor {
        SavedCursor {
            pending: self.pending.clone(),
            log_end: self.end,
            unconfirmed: self.unconfirmed,
            retired: self.retired,
            waiting: self.uncounted.is_empty().then_some(self.waiting),
            version: self.terms.version,
            oldest: self.oldest,
            losses: self.losses_if_undelivered(),
            left_out: self.left_out,
            may_lag: false,
        }
    }

    pub fn backlog(&self) -> Backlog {
        let gone = count(&self.in_hand.dropped) + count(&self.in_hand.skipped);
        let waiting = self.waiting.saturating_add(count(&self.uncounted)).saturating_add(gone);
        let waiting = waiting.max(self.unreadable.is_some().into());
        Backlog {
            waiting,
            counting: !self.uncounted.is_empty(),
            oldest: self.oldest.filter(|_| waiting > 0).map(system_time),
            unreadable: self.unreadable.clone(),
            losses: self.losses,
        }
    }

    pub fn pending(&self) -> &Numbers {
        &self.pending
    }

    pub fn first_pending(&self) -> u64 {
        self.pending.first().map_or(self.end, |range| range.start)
    }

    /// The numbers to read next.
    pub fn next_unread(&self, lane: Lane) -> Option<Range<u64>> {
        let range = match lane {
            Lane::Oldest => 0..self.live_from.unwrap_or(u64::MAX),
            Lane::Live => self.live_from?..u64::MAX,
        };
        let unread = self.unread.overlapping(&range).next()?;
        Some(unread.start.max(range.start)..unread.end.min(range.end))
    }

    /// Makes what is appended from now on live. Each time may leave one more range of backlog, and
    /// only so many can be saved. Then, if it `may_repeat`, the shortest stretch that was passed
    /// between two of them becomes pending again.
    pub fn go_live(&mut self, may_repeat: bool) {
        if self.pending.len() >= RANGES {
            let between = self.first_pending()..self.end;
            let shortest = self.pending.gaps(&between).min_by_key(|gap| gap.end - gap.start);
            let Some(gap) = shortest.filter(|_| may_repeat) else { return };
            self.pending.insert(gap.clone());
            self.unread.insert(gap.clone());
            self.uncounted.insert(gap);
        }
        self.live_from = Some(self.end).filter(|&end| self.first_pending() < end);
    }

    /// Whether newer numbers than this one have been passed.
    pub fn is_late(&self, number: u64) -> bool {
        self.pending.last().is_some_and(|head| number < head.start)
    }

    /// Whether it is known to claim every pending message, so that none need be read to find out.
    pub fn claims_all(&self) -> bool {
        self.uncounted.is_empty() && self.waiting == self.pending_count()
    }

    /// About how much of `messages` it has yet to deliver, from 0 to 1.
    pub fn share_of(&self, messages: &Range<u64>) -> f64 {
        let ratio = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
        let pending = count(&within(&self.pending, messages));
        ratio(pending, messages.end - messages.start)
            * ratio(self.backlog().waiting, self.pending_count())
    }

    /// The pending numbers in `range` among which it may claim some.
    pub fn of_interest(&self, range: &Range<u64>) -> Numbers {
        let done = self.retired && self.backlog().waiting == 0;
        let end = if done { 0 } else { self.terms.end.unwrap_or(u64::MAX) };
        within(&self.pending, &(range.start..range.end.min(end)))
    }

    /// The log has grown to `end`, by a frame with `claimed` messages for this cursor.
    pub fn appended(&mut self, end: u64, claimed: u64, time: u64) {
        let frame = self.end..end;
        self.end = end;
        if claimed > 0 {
            if self.waiting == 0 && self.uncounted.is_empty() {
                self.oldest = Some(time);
            }
            self.waiting = self.waiting.saturating_add(claimed);
        } else if !self.retired && self.pending.last().is_some_and(|it| it.start == frame.start) {
            // A sink that is down and owed nothing keeps up all the same.
            self.pending.remove(frame.clone());
            self.unread.remove(frame);
        }
    }

    /// Takes `read` in hand, of which it is to deliver `claimed`.
    pub fn read(&mut self, read: Range<u64>, claimed: &Numbers, time: Option<u64>) {
        let is_live = self.live_from.is_some_and(|live| live <= read.start);
        if !claimed.is_empty() && time.is_some() && !is_live {
            let older = self.in_hand.claimed.overlaps(&(0..read.start));
            if !older && self.put_off.is_empty() {
                self.oldest = time;
            }
            self.in_hand.last_time = time;
        }
        // What could not be read could not be counted either.
        self.in_hand.spoils_count |= self.put_off.overlaps(&read);
        self.unread.remove(read.clone());
        self.in_hand.numbers.insert(read);
        self.in_hand.claimed.extend(claimed.iter().cloned());
    }

    /// Takes damage in hand. Returns how many messages it may have cost this cursor.
    pub fn read_damage(&mut self, read: Range<u64>) -> u64 {
        let lost = (read.end - read.start).min(self.backlog().waiting);
        self.in_hand.damaged += lost;
        self.in_hand.spoils_count |= !self.claims_all();
        self.read(read.clone(), &numbers(read), None);
        lost
    }

    /// Leaves numbers that the disk would not give for later. Returns whether they are the first.
    pub fn put_off(&mut self, range: Range<u64>, why: String) -> bool {
        self.unread.remove(range.clone());
        self.put_off.insert(range);
        self.unreadable.replace(why).is_none()
    }

    /// Offers again what was put off. Only with nothing in hand, so that a batch is in order.
    pub fn try_again(&mut self) {
        if self.in_hand.numbers.is_empty() {
            self.unread = self.pending.clone();
        }
    }

    /// Notes that so many of the messages in hand are too old to send. It counts once they pass.
    pub fn expire(&mut self, messages: u64) {
        self.in_hand.expired += messages;
    }

    pub fn set_sending(&mut self, is_sending: bool) {
        self.in_hand.is_sending = is_sending;
    }

    /// Passes what is in hand, but for `except`. Returns how many claimed messages that was.
    pub fn pass(&mut self, except: &Numbers) -> u64 {
        let in_hand = &mut self.in_hand;
        let mut passed = std::mem::take(&mut in_hand.numbers);
        in_hand.numbers = take(&mut passed, except);
        let gone = count(&take(&mut in_hand.dropped, &passed))
            + count(&take(&mut in_hand.skipped, &passed));
        let claimed = take(&mut in_hand.claimed, &passed);
        let damaged = std::mem::take(&mut in_hand.damaged);
        let expired = std::mem::take(&mut in_hand.expired);
        self.losses.expired = self.losses.expired.saturating_add(expired);
        let spoils_count = std::mem::take(&mut in_hand.spoils_count);
        self.losses.damaged = self.losses.damaged.saturating_add(damaged);
        self.oldest = in_hand.last_time.or(self.oldest);

        self.uncount(&claimed);
        self.forget(&passed);
        if spoils_count {
            self.count_again();
        }
        (count(&claimed) + gone).saturating_sub(damaged + expired)
    }

    /// Gives up what is in hand. Returns how many claimed messages of it the log no longer holds.
    pub fn put_back(&mut self) -> u64 {
        self.losses = self.losses_if_undelivered();
        let in_hand = std::mem::take(&mut self.in_hand);
        self.unread = self.pending.clone();
        count(&in_hand.dropped) + count(&in_hand.skipped)
    }

    /// Makes every number from `target` on pending, under new terms.
    pub fn rewind(&mut self, target: u64, terms: Terms) {
        if self.is_late(target) {
            self.pending.insert(target..u64::MAX);
            self.put_back();
            self.was_moved = true;
            self.live_from = None;
        }
        self.compacted.remove(target..u64::MAX);
        self.terms = terms;
        self.count_again();
    }

    /// Goes on under other terms. What is in hand was claimed under the old ones.
    pub fn set_terms(&mut self, terms: Terms) {
        if self.terms != terms {
            self.terms = terms;
            self.in_hand.spoils_count |= !self.in_hand.numbers.is_empty();
            self.count_again();
        }
    }

    /// Forgets what only its last reader knew.
    pub fn change_reader(&mut self) {
        self.was_moved = false;
        self.live_from = None;
    }

    /// Passes every number before `end`, of which it claims `claimed`. Returns how many that skips,
    /// but for those that are being sent: they are skipped only if that fails.
    pub fn skip(&mut self, end: u64, claimed: Numbers) -> u64 {
        if !self.in_hand.is_sending {
            self.put_back();
        }
        self.was_moved = true;
        let (_, skipped) = self.lose(&Claimed { history: claimed, ..Claimed::default() });
        self.forget(&numbers(0..end));
        skipped
    }

    /// The log no longer holds these. Returns how many were dropped and how many skipped, but for
    /// those in hand, which may yet be delivered.
    pub fn lose(&mut self, lost: &Claimed) -> (u64, u64) {
        let (mut dropped, mut skipped) =
            (&lost.owed & &self.pending, &lost.history & &self.pending);
        self.uncount(&(&dropped | &skipped));
        let in_hand = &mut self.in_hand;
        in_hand.dropped.extend(take(&mut dropped, &in_hand.claimed));
        in_hand.skipped.extend(take(&mut skipped, &in_hand.claimed));
        take(&mut in_hand.claimed, &lost.all());

        let (dropped, skipped) = (count(&dropped), count(&skipped));
        self.losses.dropped = self.losses.dropped.saturating_add(dropped);
        self.losses.skipped = self.losses.skipped.saturating_add(skipped);
        (dropped, skipped)
    }

    /// The log now starts at `first`, and what it gave up was captured by `time`.
    pub fn start_at(&mut self, first: u64, time: Option<u64>) {
        if self.first_pending() < first && self.in_hand.numbers.is_empty() {
            self.oldest = time.or(self.oldest);
        }
        self.forget(&numbers(0..first));
    }

    /// The newest number that has yet to be counted.
    pub fn last_uncounted(&self) -> Option<u64> {
        self.uncounted.last().map(|range| range.end - 1)
    }

    pub fn uncounted(&self, range: &Range<u64>) -> Numbers {
        within(&self.uncounted, range)
    }

    /// The numbers `examined` were read, and it claims `claimed` of them.
    pub fn counted(&mut self, examined: &Numbers, claimed: &Claimed) {
        let found = count(&(&take(&mut self.uncounted, examined) & &claimed.all()));
        self.waiting = self.waiting.saturating_add(found);
        if found > 0 {
            self.oldest = self.oldest.into_iter().chain(claimed.first_time).min();
        }
    }

    fn pending_count(&self) -> u64 {
        count(&self.pending).saturating_sub(u64::MAX - self.end)
    }

    fn losses_if_undelivered(&self) -> Losses {
        Losses {
            dropped: self.losses.dropped.saturating_add(count(&self.in_hand.dropped)),
            skipped: self.losses.skipped.saturating_add(count(&self.in_hand.skipped)),
            ..self.losses
        }
    }

    /// These claimed messages wait no longer.
    fn uncount(&mut self, claimed: &Numbers) {
        let counted = count(claimed) - count(&(claimed & &self.uncounted));
        self.waiting = self.waiting.saturating_sub(counted);
    }

    /// Passes numbers that no message ever had. They give a sink no batch after which it would.
    pub fn pass_unused(&mut self, unused: Range<u64>) {
        let spoils_count = self.put_off.overlaps(&unused);
        self.forget(&numbers(unused));
        if spoils_count {
            self.count_again();
        }
    }

    /// These numbers are pending no longer.
    fn forget(&mut self, passed: &Numbers) {
        for range in passed.iter() {
            self.pending.remove(range.clone());
            self.unread.remove(range.clone());
            self.uncounted.remove(range.clone());
            self.put_off.remove(range.clone());
        }
        self.waiting = self.waiting.min(self.pending_count());
        self.unreadable.take_if(|_| self.put_off.is_empty());
        let first = self.first_pending();
        self.live_from.take_if(|live| *live <= first);
    }

    pub fn count_again(&mut self) {
        self.waiting = 0;
        self.oldest = None;
        self.uncounted = within(&self.pending, &(0..self.end));
    }
}
