//! The polls of one unit: which request comes next, when a poll gives up, and when to rest.
//!
//! Silence is what costs the bus, a whole timeout each time. So a poll ends at a silence, unless the
//! request before it was answered. What stays silent is rested: the unit, or just that request, since
//! some units meet an illegal address with silence.

use std::time::{Duration, Instant};

use super::plan::{Group, Plan};
use super::request::{NoData, Request};
use crate::address::Block;

/// One lost frame is no reason to rest.
const SILENCES_BEFORE_REST: u32 = 2;

/// A rest is this many times as long as the silence before it, which so takes under a tenth of the bus.
const REST_FACTOR: u32 = 12;

pub struct Unit {
    number: u8,
    plan: Plan,
    reads: Vec<Read>,
    /// How many polls in a row it has not been heard in.
    silent_polls: u32,
    rests_until: Option<Instant>,
    poll: Poll,
}

/// A request of every poll, and how it has fared.
struct Read {
    group: Group,
    /// Why it gave no values when it was last sent.
    failure: Option<NoData>,
    /// How many in a row.
    silences: u32,
}

#[derive(Default)]
struct Poll {
    /// The index of the next read.
    next: usize,
    /// It leaves out the reads that stay silent.
    is_resting: bool,
    was_heard: bool,
    last_was_heard: bool,
    has_given_up: bool,
    silent_for: Duration,
    /// An address that was illegal has been read, as when a unit has finished starting.
    has_new_addresses: bool,
}

impl Read {
    fn new(group: Group) -> Self {
        Self { group, failure: None, silences: 0 }
    }

    fn stays_silent(&self) -> bool {
        self.silences >= SILENCES_BEFORE_REST
    }
}

impl Unit {
    pub fn new(number: u8, plan: Plan) -> Self {
        let reads = plan.groups().into_iter().map(Read::new).collect();
        Self { number, plan, reads, silent_polls: 0, rests_until: None, poll: Poll::default() }
    }

    pub fn number(&self) -> u8 {
        self.number
    }

    pub fn is_dead(&self) -> bool {
        self.silent_polls >= SILENCES_BEFORE_REST
    }

    /// Whether it, or one of its requests, takes rests.
    pub fn takes_rests(&self) -> bool {
        self.is_dead() || self.reads.iter().any(Read::stays_silent)
    }

    /// The blocks that gave no values when they were last asked for.
    pub fn failures(&self) -> impl Iterator<Item = (Block, NoData)> {
        self.reads.iter().filter_map(|read| Some((read.group.block, read.failure?)))
    }

    /// Begins a poll, unless the whole unit is resting.
    pub fn begin_poll(&mut self, now: Instant) -> bool {
        let is_resting = self.rests_until.is_some_and(|until| now < until);
        self.poll = Poll { is_resting, ..Poll::default() };
        !(is_resting && self.is_dead())
    }

    /// `None` once the poll is over.
    pub fn next_request(&mut self) -> Option<Request> {
        while self.poll.is_resting && self.reads.get(self.poll.next)?.stays_silent() {
            self.poll.next += 1;
        }
        let read = self.reads.get(self.poll.next).filter(|_| !self.poll.has_given_up)?;
        Some(Request { unit: self.number, block: read.group.block })
    }

    /// Takes in how that request ended, and how long it took.
    pub fn request_ended(&mut self, failure: Option<NoData>, took: Duration) {
        let Self { poll, reads, plan, .. } = self;
        let read = &mut reads[poll.next];
        poll.has_new_addresses |=
            failure.is_none() && read.failure.is_some_and(NoData::blames_addresses);
        read.failure = failure;
        if failure.is_some_and(NoData::is_silence) {
            read.silences = read.silences.saturating_add(1);
            poll.silent_for += took;
            poll.has_given_up = !poll.last_was_heard;
            poll.last_was_heard = false;
        } else {
            read.silences = 0;
            (poll.was_heard, poll.last_was_heard) = (true, true);
        }
        let is_illegal = failure.is_some_and(NoData::blames_addresses);
        match is_illegal.then(|| plan.split(&read.group)).flatten() {
            Some(parts) => {
                _ = reads.splice(poll.next..=poll.next, parts.into_iter().map(Read::new))
            }
            None => poll.next += 1,
        }
    }

    /// Ends the poll. `others_resting` share the tenth of the bus with it; without `others_alive`, a
    /// dead unit holds up nobody.
    pub fn end_poll(&mut self, now: Instant, others_resting: u32, others_alive: bool) {
        if self.poll.was_heard && self.is_dead() {
            self.reads.iter_mut().for_each(|read| read.silences = 0);
        }
        self.silent_polls =
            if self.poll.was_heard { 0 } else { self.silent_polls.saturating_add(1) };
        if self.poll.has_new_addresses {
            self.reads = self.plan.groups().into_iter().map(Read::new).collect();
        }
        if self.poll.silent_for.is_zero() {
            return;
        }
        // What was silent goes last, so that it cannot keep the others from being asked.
        self.reads.sort_by_key(|read| read.silences);
        let should_rest = self.takes_rests() && (others_alive || !self.is_dead());
        let rest = self.poll.silent_for * REST_FACTOR * (others_resting + 1);
        self.rests_until = should_rest.then_some(now + rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Table;
    use crate::protocol::Limits;

    const TIMEOUT: Duration = Duration::from_secs(1);
    const REPLY: Duration = Duration::from_millis(20);

    /// With a request for each of these registers.
    fn unit(number: u8, addresses: &[u16]) -> Unit {
        let point = |&address: &u16| Block { table: Table::Holding, address, count: 1 };
        let limits = Limits { registers: 1, gap: 0 };
        Unit::new(number, Plan::new(addresses.iter().map(point).collect(), limits))
    }

    /// Polls for an hour as fast as it can, and counts the requests that were answered.
    fn play(units: &mut [Unit], now: &mut Instant, answers: impl Fn(Request) -> bool) -> u32 {
        let (end, mut answered) = (*now + Duration::from_secs(3600), 0);
        while *now < end {
            *now += Duration::from_millis(1);
            for index in 0..units.len() {
                let resting = units.iter().filter(|unit| unit.takes_rests()).count() as u32;
                let unit = &mut units[index];
                let others_resting = resting - u32::from(unit.takes_rests());
                if !unit.begin_poll(*now) {
                    continue;
                }
                while let Some(request) = unit.next_request() {
                    let failure = (!answers(request)).then_some(NoData::Timeout);
                    let took = if failure.is_some() { TIMEOUT } else { REPLY };
                    *now += took;
                    answered += u32::from(failure.is_none());
                    unit.request_ended(failure, took);
                }
                unit.end_poll(*now, others_resting, true);
            }
        }
        answered
    }

    #[test]
    fn dead_units_slow_their_bus_by_under_a_tenth_and_are_found_again() {
        for dead in [1, 2, 9] {
            let mut units = Vec::from_iter((0..10).map(|number| unit(number, &[0, 1, 2, 3])));
            let mut now = Instant::now();
            let healthy = play(&mut units, &mut now, |_| true);
            let slowed = play(&mut units, &mut now, |request| request.unit >= dead);
            assert!(slowed > healthy / 10 * 9, "{slowed} of {healthy} with {dead} dead");
            assert_eq!(units.iter().filter(|unit| unit.is_dead()).count(), usize::from(dead));

            play(&mut units, &mut now, |_| true);
            assert!(units.iter().all(|unit| !unit.takes_rests() && unit.failures().count() == 0));
        }
    }

    #[test]
    fn addresses_that_are_met_with_silence_cost_only_their_points_and_under_a_tenth() {
        let (mut units, mut now) = ([unit(1, &[0, 1, 2, 3, 4])], Instant::now());
        let healthy = play(&mut units, &mut now, |_| true);
        let slowed = play(&mut units, &mut now, |request| request.block.address > 1);
        assert!(slowed > healthy / 10 * 9, "{slowed} of {healthy}");
        let mut unread = Vec::from_iter(units[0].failures().map(|(block, _)| block.address));
        unread.sort_unstable();
        assert_eq!((unread, units[0].is_dead()), (vec![0, 1], false));
    }
}
