//! A slow link, or a broker with a quota, gets a slower sender on the same connection.

use std::time::{Duration, Instant};

use conformance::Relay;
use conformance::scripted::{Answer, ScriptedBroker};
use thadam_core::plugin::Severity;

use crate::support::*;

fn publishes(broker: &ScriptedBroker) -> usize {
    broker.connections().iter().map(|connection| connection.publishes().len()).sum()
}

#[test]
fn a_message_that_takes_longer_than_every_timeout_is_sent_once() {
    std::thread::scope(|scope| {
        for qos in [0, 1] {
            scope.spawn(move || {
                let broker = answering(|_, _| Answer::Accept);
                let relay = Relay::start(broker.address()).unwrap();
                relay.throttle(200_000);
                let keys = format!("qos: {qos}, request_timeout: 2, keep_alive: 2");
                let mut driven = Driven::new(&relay.url(), &keys);
                driven.deliver(&mut driven.batch([("r1", padded(0, 1_000_000))]), 1);
                conformance::wait_until("it arrives", || {
                    assert_eq!(driven.idle(Duration::from_millis(100)), None);
                    publishes(&broker) > 0
                });
                assert_eq!((publishes(&broker), relay.connections()), (1, 1));
            });
        }
    });
}

#[test]
fn a_full_window_that_takes_longer_than_the_timeout_is_sent_once() {
    let broker = answering(|_, _| Answer::Accept);
    let relay = Relay::start(broker.address()).unwrap();
    relay.throttle(200_000);
    let mut driven = Driven::new(&relay.url(), "request_timeout: 2");
    driven.deliver(&mut driven.batch((0..100).map(|n| ("r1", padded(n, 7000)))), 1);
    assert_eq!(sent_on(&broker, 0), all(0..100));
}

#[test]
fn a_quota_is_kept_on_one_connection_with_few_repeats() {
    const QUOTA: f64 = 300.0;
    std::thread::scope(|scope| {
        for beyond in [Answer::Refuse(0x97), Answer::Withhold] {
            scope.spawn(move || {
                let (mut tokens, mut filled) = (QUOTA, Instant::now());
                let broker = answering(move |_, _| {
                    let since = std::mem::replace(&mut filled, Instant::now());
                    tokens = QUOTA.min(tokens + (filled - since).as_secs_f64() * QUOTA);
                    if tokens < 1.0 {
                        return beyond;
                    }
                    tokens -= 1.0;
                    Answer::Accept
                });
                let mut driven = Driven::new(&broker.url(), "");
                for first in (0..2100).step_by(300) {
                    assert_eq!(driven.deliver(&mut driven.readings(first..first + 300), 1), []);
                }
                assert_eq!((accepted(&broker).len(), broker.connections().len()), (2100, 1));
                assert!(publishes(&broker) < 2600, "{beyond:?}: {}", publishes(&broker));
                assert!(broker.connection(0).most_in_flight() <= 100);
                assert_eq!(broker.violations(), [""; 0]);
            });
        }
    });
}

#[test]
fn a_broker_that_only_stalls_is_sent_one_copy_and_keeps_its_connection() {
    let mut held = Vec::new();
    let broker = answering(move |connection, publish| {
        if publish.duplicate {
            held.drain(..).for_each(|earlier| connection.accept(&earlier));
        } else if (2..=10).contains(&publish.id) {
            held.push(publish.clone());
            return Answer::Withhold;
        }
        Answer::Accept
    });
    let mut driven = Driven::new(&broker.url(), "");
    driven.deliver(&mut driven.readings(0..10), 1);
    driven.deliver(&mut driven.readings(10..11), 1);
    assert_eq!(sent_on(&broker, 0), [all(0..10), vec![1, 10]].concat());
}

#[test]
fn a_topic_that_is_always_over_quota_is_quarantined_and_the_others_flow() {
    for code in [0x97, 0x83] {
        let broker = answering(move |_, sent| match sent.topic.as_str() {
            "out/full" => Answer::Refuse(code),
            _ => Answer::Accept,
        });
        let mut driven = Driven::new(&broker.url(), "");
        let robots = (0..).map(|n| if n % 100 == 36 { "full" } else { "r1" });
        let rejected = driven.deliver(&mut driven.batch(robots.zip(readings(0..1000))), 1);
        assert!(numbers_of(&rejected).into_iter().eq((36..1000).step_by(100)));
        assert_says(&rejected[0].reason, &format!("0x{code:X}"));
        assert!(accepted(&broker).into_iter().eq((0..1000).filter(|n| n % 100 != 36)));
        assert!(publishes(&broker) < 1100 && broker.connections().len() == 1);
    }
}

#[test]
fn a_quota_that_is_used_up_blames_no_event() {
    let broker = answering(|_, _| Answer::Accept);
    let mut driven = Driven::new(&broker.url(), "request_timeout: 1");
    driven.deliver(&mut driven.readings(0..1), 1);
    broker.on_publish(|_, _| Answer::Refuse(0x97));
    let mut batch = driven.readings(1..5);
    let failure = driven.write(&mut batch).unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
    assert_says(failure, "quota exceeded");

    broker.on_publish(|_, _| Answer::Accept);
    assert_eq!(driven.deliver(&mut batch, 1), []);
    assert_eq!(accepted(&broker), all(0..5));
}
