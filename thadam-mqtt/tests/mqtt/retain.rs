//! The value that a topic keeps is its newest, whatever was sent again.

use conformance::scripted::{Answer, ScriptedBroker};

use crate::support::*;

fn retained(broker: &ScriptedBroker, topic: &str) -> Option<u64> {
    let last = broker.accepted().into_iter().rfind(|taken| taken.retain && taken.topic == topic);
    last.map(|taken| number(&taken.payload))
}

#[test]
fn a_retry_that_is_cut_short_leaves_no_old_value() {
    let broker = answering(|connection, publish| match (connection.index(), publish.id) {
        (0, 51) | (1, 11) => Answer::Close,
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "retain: true");
    let robots = (0..).map(|n| if n < 50 { "r1" } else { "r2" });
    driven.deliver(&mut driven.batch(robots.zip(readings(0..60))), 3);
    assert_eq!((retained(&broker, "out/r1"), retained(&broker, "out/r2")), (Some(49), Some(59)));
}

#[test]
fn an_event_that_is_taken_after_later_ones_is_followed_by_them_again() {
    for answer in [Answer::Refuse(0x97), Answer::Withhold] {
        // The third connection has one event open, among accepted ones, unless it is a quota.
        let broker = answering(move |connection, publish| match (connection.index(), publish.id) {
            (0, 1) => Answer::Close,
            (1, 3) => answer,
            _ => Answer::Accept,
        });
        let mut driven = Driven::new(&broker.url(), "retain: true, request_timeout: 1");
        assert_eq!(driven.deliver(&mut driven.readings(0..5), 3), []);
        assert_eq!((accepted(&broker).len(), retained(&broker, "out/r1")), (5, Some(4)));
    }
}

#[test]
fn events_that_were_dropped_and_resent_are_followed_by_the_later_ones_again() {
    let broker = answering(|_, publish| match publish.id {
        2 | 3 if !publish.duplicate => Answer::Withhold,
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "retain: true");
    assert_eq!(driven.deliver(&mut driven.readings(0..5), 1), []);
    assert_eq!((accepted(&broker).len(), retained(&broker, "out/r1")), (5, Some(4)));
}
