//! What a request for a retry is told of its entries.

use std::sync::Arc;

use thadam_core::plugin::Failure;
use thadam_core::runtime::{RetryCounts, RetryRequest};
use thadam_plugin::attribute::Attribute;

use crate::memory::*;

const ELEMENTS: &str = "[{ id: all, match: { source: in }, explode: { path: /list }, fields: [{ name: n, type: u8 }] }]";

/// Delivered, rejected, unmatched, purged and pending, once the sinks have settled.
fn counts(fixture: &Fixture, pipeline: &Started, request: &RetryRequest) -> [u64; 5] {
    let ask = || fixture.operator().retry_counts(request).unwrap().unwrap();
    pipeline.until(|status| status.sinks[0].retrying == 0 && !ask().sending);
    let RetryCounts { delivered, rejected, unmatched, purged, pending, .. } = ask();
    [delivered, rejected, unmatched, purged, pending]
}

fn request(fixture: &Fixture) -> RetryRequest {
    fixture.operator().request_retry(&of_sink("a"), None).unwrap()
}

/// Leaves an entry for each of 50 elements, and restarts with other datasets.
fn mended_to(datasets: &'static str) -> (Fixture, Started) {
    let mut fixture = Fixture::new(ELEMENTS);
    let pipeline = fixture.start();
    let (list, short) = (numbered(1000..1050).join(","), numbered(0..2).join(","));
    fixture.input.send([format!(r#"{{"list":[{list}],"short":[{short}]}}"#)]);
    assert_eq!(pipeline.settled(1).sinks[0].quarantined, 50);
    pipeline.stop();
    fixture.datasets = datasets;
    let pipeline = fixture.start();
    (fixture, pipeline)
}

#[test]
fn entries_that_a_wrong_mend_turns_into_one_are_all_rejected() {
    let (fixture, pipeline) =
        mended_to("[{ id: all, match: { source: in }, explode: { path: /no } }]");
    assert_eq!(counts(&fixture, &pipeline, &request(&fixture)), [0, 50, 0, 0, 0]);
    assert_eq!((fixture.quarantined("a").len(), fixture.a.numbers().len()), (1, 0));
}

#[test]
fn an_element_that_a_mend_no_longer_makes_keeps_its_entry() {
    let (fixture, pipeline) =
        mended_to("[{ id: all, match: { source: in }, explode: { path: /short } }]");
    assert_eq!(counts(&fixture, &pipeline, &request(&fixture)), [2, 48, 48, 0, 0]);
    assert_eq!((fixture.quarantined("a").len(), fixture.a.numbers()), (48, vec![0, 1]));
}

#[test]
fn a_mend_that_moves_the_elements_sends_also_those_that_had_no_entry() {
    let mut fixture = Fixture::new(ELEMENTS);
    let pipeline = fixture.start();
    let wanted = numbered(0..5).join(",");
    fixture.input.send([format!(r#"{{"list":[{{"n":1000}}],"wanted":[{wanted}]}}"#)]);
    assert_eq!(pipeline.settled(1).sinks[0].quarantined, 1);
    pipeline.stop();
    fixture.datasets = "[{ id: all, match: { source: in }, explode: { path: /wanted } }]";
    let pipeline = fixture.start();
    assert_eq!(counts(&fixture, &pipeline, &request(&fixture)), [1, 0, 0, 0, 0]);
    assert_eq!(fixture.a.numbers(), [0, 1, 2, 3, 4]);
}

/// Leaves `count` entries of sink `a`, which then takes everything.
fn refused(count: u64) -> (Fixture, Started) {
    let fixture = Fixture::new(ANY);
    fixture.a.get().refuses = Some("n");
    fixture.a.get().never_sends_them = true;
    let pipeline = fixture.start();
    fixture.input.send(numbered(0..count));
    pipeline.settled(count);
    fixture.a.get().refuses = None;
    (fixture, pipeline)
}

#[test]
fn beside_a_purge_only_what_arrived_is_called_delivered() {
    let (fixture, pipeline) = refused(6000);
    let (turn, writes) = (Arc::clone(&fixture.a.get().turn), || fixture.a.get().batches.len());
    let (before, stalled) = (writes(), turn.blocking_lock());
    let request = request(&fixture);
    pipeline.until(|_| writes() > before);
    assert_eq!(fixture.operator().purge(&of_sink("a")).unwrap(), 6000);
    assert!(fixture.operator().retry_counts(&request).unwrap().unwrap().sending);
    drop(stalled);

    let counts = counts(&fixture, &pipeline, &request);
    let arrived = fixture.a.numbers().len() as u64;
    assert!((1..6000).contains(&arrived));
    assert_eq!(counts, [arrived, 0, 0, 6000 - arrived, 0]);
}

#[test]
fn a_backlog_that_is_rejected_meanwhile_is_not_counted() {
    let (fixture, pipeline) = refused(20);
    let turn = Arc::clone(&fixture.a.get().turn);
    let stalled = turn.blocking_lock();
    fixture.input.send(["x"; 40]);
    pipeline.until(|status| status.sources[0].captured == 60);
    let request = request(&fixture);
    drop(stalled);
    assert_eq!(pipeline.settled(60).sinks[0].quarantined, 40);
    assert_eq!(counts(&fixture, &pipeline, &request), [20, 0, 0, 0, 0]);
}

#[test]
fn requests_that_overlap_each_hear_of_their_own_entries() {
    let (fixture, pipeline) = refused(5);
    let turn = Arc::clone(&fixture.a.get().turn);
    let stalled = turn.blocking_lock();
    let one =
        fixture.operator().request_retry(&with_id(&fixture.quarantined("a")[2].id), None).unwrap();
    let all = request(&fixture);
    drop(stalled);
    assert_eq!(counts(&fixture, &pipeline, &all), [5, 0, 0, 0, 0]);
    assert_eq!(counts(&fixture, &pipeline, &one), [1, 0, 0, 0, 0]);
    assert_eq!(fixture.a.numbers().len(), 5);
}

#[test]
fn a_retry_that_is_refused_whole_is_counted_as_rejected() {
    let (fixture, pipeline) = refused(3);
    fixture.a.get().write_fails = [Failure::refused("no more")].into();
    let request = request(&fixture);
    assert_eq!(counts(&fixture, &pipeline, &request), [0, 3, 0, 0, 0]);
    assert_eq!(fixture.quarantined("a").len(), 3);
}

#[test]
fn a_retry_has_the_attributes_and_all_16_mib_of_its_message() {
    let mut fixture = Fixture::new(INTEGERS);
    fixture.input.queue().attributes.push(Attribute::ClientId("r7"));
    let payload = format!(r#"{{"n":-1,"pad":"{}"}}"#, "x".repeat((16 << 20) - 17));
    let pipeline = fixture.start();
    fixture.input.send([&payload]);
    pipeline.settled(1);
    pipeline.stop();
    assert!(fixture.quarantined("a")[0].payload == payload);

    fixture.datasets = "[{ id: all, match: { source: in }, fields: [{ name: n, type: i8 }] }]";
    fixture.operator().retry(&of_sink("a")).unwrap();
    fixture.start().settled(0);
    assert_eq!(fixture.a.get().attributes, [r#"ClientId("r7")"#]);
}
