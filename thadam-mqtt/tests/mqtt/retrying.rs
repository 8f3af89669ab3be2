//! The sink in a running pipeline, whose runtime sizes its batches and retries them.

use conformance::scripted::Answer;
use conformance::{Relay, Scratch};
use thadam_core::runtime::Selection;

use crate::support::*;

#[test]
fn a_connection_that_denies_everything_is_replaced_while_the_backlog_waits() {
    let broker = answering(|connection, _| match connection.index() {
        ..2 => Answer::Refuse(0x87),
        _ => Answer::Accept,
    });
    let folder = Scratch::default();
    add_lines(&folder, readings(0..5000));
    let running = forwarding(&folder, &broker.url(), "");
    let status =
        running.wait_status(|now| now.sinks[0].delivered >= 5000 && now.sinks[0].waiting == 0);
    assert_eq!((status.sinks[0].quarantined, accepted(&broker).len()), (0, 5000));
    assert_eq!(status.sinks[0].delivered, 5000);
}

#[test]
fn each_cut_of_a_slow_link_repeats_at_most_two_seconds_of_it() {
    const BYTES_PER_SECOND: usize = 50_000;
    let (broker, folder) = (answering(|_, _| Answer::Accept), Scratch::default());
    let relay = Relay::start(broker.address()).unwrap();
    relay.throttle(BYTES_PER_SECOND as u32);
    relay.cut_after(4 * BYTES_PER_SECOND);
    add_lines(&folder, readings(0..2600));
    let running = forwarding(&folder, &relay.url(), "");
    running.wait_status(|status| status.sinks[0].delivered == 2600);
    assert_eq!(accepted(&broker), all(0..2600));

    assert!(broker.connections().len() > 2);
    let mut seen = std::collections::HashSet::new();
    for connection in broker.connections() {
        let sent = connection.publishes();
        let repeats = sent.iter().filter(|publish| !seen.insert(number(&publish.payload)));
        let bytes: usize = repeats.map(|publish| publish.payload.len()).sum();
        assert!(bytes <= 2 * BYTES_PER_SECOND, "{bytes} bytes were repeated");
    }
}

#[test]
fn events_are_counted_as_their_acknowledgements_come() {
    let broker = answering(|_, sent| match number(&sent.payload) {
        9 => Answer::Withhold,
        _ => Answer::Accept,
    });
    let folder = Scratch::default();
    add_lines(&folder, readings(0..10));
    let running = forwarding(&folder, &broker.url(), "request_timeout: 10m");
    running.wait_status(|status| status.sinks[0].delivered == 9);
}

#[test]
fn a_retry_from_quarantine_is_not_retained() {
    let broker = answering(|_, sent| match number(&sent.payload) {
        0 => Answer::Refuse(0x87),
        _ => Answer::Accept,
    });
    let folder = Scratch::default();
    add_lines(&folder, readings(0..2));
    let running = forwarding(&folder, &broker.url(), "retain: true");
    running
        .wait_status(|status| (status.sinks[0].delivered, status.sinks[0].quarantined) == (1, 1));

    broker.on_publish(|_, _| Answer::Accept);
    running.operator().retry(&Selection { sink: Some("out".to_owned()), id: None }).unwrap();
    running.wait_status(|status| status.sinks[0].delivered == 2);
    let taken = broker.accepted().into_iter().map(|sent| (number(&sent.payload), sent.retain));
    assert_eq!(taken.collect::<Vec<_>>(), [(1, true), (0, false)]);
}
