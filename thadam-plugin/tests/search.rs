//! Finding the bad events of a refused request.

use thadam_plugin::event::{EventKey, Part};
use thadam_plugin::{Failure, Progress, Search, Severity};

struct Written {
    rejected: Result<Vec<u32>, Failure>,
    stored: Vec<u32>,
    requests: usize,
}

/// Writes `count` events in groups of `size`, to a destination that refuses a request with a bad one.
fn write(count: u32, size: usize, is_bad: impl Fn(u32) -> bool) -> Written {
    let key = |number| EventKey { message: number, part: Part::default(), number };
    let events = Vec::from_iter((0..count).map(key));
    let (mut search, mut progress) = (Search::default(), Progress::default());
    let (mut stored, mut requests) = (Vec::new(), 0);
    while search.start_pass() {
        for group in events.chunks(size) {
            let group = Vec::from_iter(group.iter().copied().filter(|&it| progress.is_open(it)));
            search.begin(&group);
            while let Some(range) = search.next_range() {
                requests += 1;
                let numbers = group[range].iter().map(|event| event.number);
                if let Some(bad) = numbers.clone().find(|&number| is_bad(number)) {
                    search.refused(&mut progress, format!("{bad} is bad"));
                } else {
                    stored.extend(numbers);
                    search.accepted(&mut progress);
                }
            }
        }
    }
    let rejected = search.finish(&mut progress).map(|rejections| {
        assert!(rejections.iter().all(|it| it.reason == format!("{} is bad", it.event.number)));
        rejections.iter().map(|rejection| rejection.event.number).collect()
    });
    if rejected.is_err() {
        assert!(events.iter().all(|&event| progress.is_open(event)));
    }
    Written { rejected, stored, requests }
}

#[test]
fn a_group_that_is_accepted_takes_one_request() {
    let written = write(1000, 500, |_| false);
    assert_eq!((written.requests, written.stored.len()), (2, 1000));
}

#[test]
fn one_bad_event_is_found_in_few_requests_and_the_others_keep_their_order() {
    for bad in 0..1024 {
        let written = write(1024, 1024, |number| number == bad);
        assert_eq!(written.rejected, Ok(vec![bad]));
        assert_eq!(written.stored, Vec::from_iter((0..1024).filter(|&number| number != bad)));
        assert!(written.requests <= if bad == 0 { 21 } else { 13 }, "{bad}: {}", written.requests);
    }
}

#[test]
fn a_run_of_bad_events_takes_about_a_request_each() {
    let written = write(2000, 2000, |number| (100..1100).contains(&number));
    assert_eq!(written.rejected.unwrap().len(), 1000);
    assert!(written.requests < 1050, "{}", written.requests);
}

#[test]
fn a_destination_that_takes_nothing_gets_few_requests_and_no_event_is_blamed() {
    for (size, most) in [(8000, 30), (80, 230), (4, 4100)] {
        let written = write(8000, size, |_| true);
        assert_eq!(written.rejected.unwrap_err().severity, Severity::Refused);
        assert!(written.requests <= most, "{size}: {}", written.requests);
    }
}

#[test]
fn a_few_events_that_are_all_refused_each_get_their_reason() {
    assert_eq!(write(16, 16, |_| true).rejected, Ok(Vec::from_iter(0..16)));
}

#[test]
fn a_good_event_behind_many_bad_ones_shows_that_they_are_to_blame() {
    for size in [3001, 1000] {
        let written = write(3001, size, |number| number < 3000);
        assert_eq!((written.rejected, written.stored), (Ok(Vec::from_iter(0..3000)), vec![3000]));
    }
}

#[test]
fn each_event_is_stored_once_or_rejected_unless_the_batch_waits() {
    fastrand::seed(1);
    for _ in 0..2000 {
        let (count, share) = (fastrand::u32(1..200), fastrand::f32());
        let bad = Vec::from_iter((0..count).filter(|_| fastrand::f32() < share));
        let mut written = write(count, fastrand::usize(1..200), |number| bad.contains(&number));
        let Ok(rejected) = written.rejected else {
            assert!(written.stored.is_empty() && bad.len() >= 8);
            continue;
        };
        assert_eq!(rejected, bad);
        written.stored.sort_unstable();
        assert_eq!(written.stored, Vec::from_iter((0..count).filter(|it| !bad.contains(it))));
    }
}
