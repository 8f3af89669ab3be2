//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

use thadam_loopback::PATIENCE;

/// Polls until `condition` holds. `what` completes "gave up waiting until ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Polls until `probe` finds something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = wait_within(PATIENCE, probe) else { panic!("gave up waiting until {what}") };
    found
}

/// Polls until `probe` finds something, or `limit` has passed.
pub fn wait_within<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let (found, waited) = (probe(), began.elapsed());
        if found.is_some() || waited >= limit {
            return found;
        }
        sleep((waited / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// Checks that `condition` stays true for `period`: the way to show that something does not happen.
#[track_caller]
pub fn holds_for(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let broken = wait_within(period, || (!condition()).then_some(()));
    assert!(broken.is_none(), "it did not stay true that {what}");
}

/// Reads until the reading is `wanted`. On giving up, it shows the last one.
#[track_caller]
pub(crate) fn wait_on<T: Debug>(
    what: &str,
    mut read: impl FnMut() -> T,
    mut wanted: impl FnMut(&T) -> bool,
) -> T {
    match wait_within(PATIENCE, || Some(read()).filter(&mut wanted)) {
        Some(reading) => reading,
        None => panic!("gave up waiting until {what}; it is now {:#?}", read()),
    }
}
