//! Which messages were rejected lately.
//!
//! After a crash some messages come again whose entries in quarantine may not have been stored. The
//! births have moved on by then, so they cannot tell which of those to reject.

use std::collections::VecDeque;

use crate::step::checkpoint::Checkpoint;

const MOST: usize = 10_000;

#[derive(Default)]
pub(super) struct Rejected {
    /// Rising.
    numbers: VecDeque<u64>,
    unsaved: usize,
}

impl Rejected {
    pub fn add(&mut self, number: u64) {
        if self.numbers.back().is_some_and(|last| *last >= number) {
            // The WAL was deleted, and its numbers have started again.
            self.numbers.clear();
        }
        if self.numbers.len() == MOST {
            self.numbers.pop_front();
        }
        self.numbers.push_back(number);
        self.unsaved = self.numbers.len().min(self.unsaved + 1);
    }

    /// `None` if that is too long ago to say.
    pub fn contains(&self, number: u64) -> Option<bool> {
        let is_known = self.numbers.len() < MOST || self.numbers[0] <= number;
        is_known.then(|| self.numbers.binary_search(&number).is_ok())
    }

    /// Appends those since the last time, or `all`.
    pub fn save(&mut self, all: bool, out: &mut Checkpoint<'_>) -> postcard::Result<()> {
        let first = if all { 0 } else { self.numbers.len() - self.unsaved };
        let numbers = Vec::from_iter(self.numbers.range(first..));
        out.write(&numbers)?;
        self.unsaved = 0;
        Ok(())
    }

    /// Returns the bytes that follow its own.
    pub fn restore<'a>(&mut self, bytes: &'a [u8]) -> postcard::Result<&'a [u8]> {
        let (numbers, rest): (Vec<u64>, _) = postcard::take_from_bytes(bytes)?;
        numbers.into_iter().for_each(|number| self.add(number));
        self.unsaved = 0;
        Ok(rest)
    }
}
