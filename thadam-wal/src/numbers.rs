//! Sets of message numbers.

use std::ops::Range;

pub type Numbers = rangemap::RangeSet<u64>;

/// The set of one range, which may be empty.
pub fn numbers(range: Range<u64>) -> Numbers {
    Numbers::from_iter((!range.is_empty()).then_some(range))
}

pub fn count(set: &Numbers) -> u64 {
    set.iter().map(|range| range.end - range.start).sum()
}

/// The part of `set` that lies in `range`.
pub fn within(set: &Numbers, range: &Range<u64>) -> Numbers {
    if range.is_empty() {
        return Numbers::new();
    }
    let parts = set.overlapping(range).map(|it| it.start.max(range.start)..it.end.min(range.end));
    parts.filter(|part| !part.is_empty()).collect()
}

/// Takes the members of `which` out of `set`, and returns those that it had.
pub fn take(set: &mut Numbers, which: &Numbers) -> Numbers {
    let taken = &*set & which;
    taken.iter().for_each(|range| set.remove(range.clone()));
    taken
}
