//! Segments that somebody deletes before their delivery.

use std::fs;

use crate::fixture::{BULKY, Fixture, first_number};
use crate::numbers;

/// With this budget, `BACKLOG` bulky messages take several segments.
const SMALL: &str = "max_disk: 4MiB";
const BACKLOG: u64 = 300;

/// Deletes every segment of a running pipeline, and has it capture ten more messages.
fn delete_under_capture(fixture: &Fixture) {
    fixture.publish(0..BACKLOG, BULKY);
    fixture.wait_for_backlog(BACKLOG);
    fixture.segments().iter().for_each(|segment| fs::remove_file(segment).unwrap());
    fixture.publish(BACKLOG..BACKLOG + 10, 0);
    fixture.thadam.wait_status(|status| status["sources"][0]["captured"] == BACKLOG + 10);
}

/// Returns how many messages the sink has counted as damaged, once nothing waits.
fn damaged(fixture: &Fixture) -> u64 {
    fixture.wait_for_backlog(0)["sinks"][0]["damaged"].as_u64().unwrap()
}

#[test]
fn what_is_acknowledged_after_a_deletion_survives_a_kill() {
    let fixture = Fixture::new(SMALL, "");
    fixture.uplink.cut();
    let mut running = fixture.start();
    delete_under_capture(&fixture);
    running.kill();
    fixture.verify().expect_code(1);

    fixture.uplink.restore().unwrap();
    let _running = fixture.start();
    assert_eq!(fixture.arrivals_through(BACKLOG + 9), numbers(BACKLOG..BACKLOG + 10));
    assert_eq!(damaged(&fixture), BACKLOG);
}

#[test]
fn a_running_pipeline_counts_what_was_deleted_and_verify_still_finds_it_afterwards() {
    let fixture = Fixture::new(SMALL, "");
    fixture.uplink.cut();
    let _running = fixture.start();
    delete_under_capture(&fixture);
    fixture.verify().expect_code(1);

    fixture.uplink.restore().unwrap();
    // The newest of the deleted frames may still be in memory.
    let arrived = fixture.arrivals_through(BACKLOG + 9).len() as u64;
    assert!(arrived < BACKLOG);
    assert_eq!(arrived + damaged(&fixture), BACKLOG + 10);
    fixture.verify().expect_code(1);
}

#[test]
fn a_start_counts_the_oldest_segment_or_all_of_them_as_lost_once() {
    for deleted in [1, usize::MAX] {
        let fixture = Fixture::new(SMALL, "");
        fixture.leave_backlog(0..BACKLOG);
        let segments = fixture.segments();
        let lost = segments.get(deleted).map_or(BACKLOG, |kept| first_number(kept));
        segments.iter().take(deleted).for_each(|segment| fs::remove_file(segment).unwrap());
        assert_eq!(fixture.verify().expect_code(1).json()["damage"][0]["messages"], lost);

        let mut running = fixture.start();
        fixture.publish(BACKLOG..BACKLOG + 1, 0);
        assert_eq!(fixture.arrivals_through(BACKLOG), numbers(lost..BACKLOG + 1));
        assert_eq!(damaged(&fixture), lost);
        running.terminate();
        fixture.verify().expect_code(1);
        let _running = fixture.start();
        assert_eq!(damaged(&fixture), lost);
    }
}
