//! The source, on the embedded broker.

use std::time::Duration;

use conformance::{Broker, InProcess, Port, Publisher, QoS, Relay, Scratch, Subscriber, holds_for};
use thadam_core::runtime::status::{State, Status};

use crate::support::*;

fn sessions_lost(status: &Status) -> u64 {
    status.sources[0].plugin.report.losses["sessions_lost"]
}

#[test]
fn what_the_broker_queued_during_a_stop_is_captured() {
    for protocol in PROTOCOLS {
        let (broker, capturing) = (Broker::start().unwrap(), Capturing::default());
        let keys = format!("topics: ['a/+'], protocol: {protocol}");
        capturing.start_ready(&broker.url(), &keys).stop();
        Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..500)).unwrap();

        let running = capturing.start(&broker.url(), &keys);
        assert_eq!(capturing.through(499), all(0..500));
        let status = running.wait_ready();
        assert_eq!(status.sources[0].plugin.report.details["protocol"], protocol);
        assert_eq!(sessions_lost(&status), 0);
    }
}

#[test]
fn a_lost_session_is_counted_and_subscribed_again() {
    let (mut broker, capturing) = (Broker::start().unwrap(), Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    broker.restart().unwrap();
    running.wait_status(|status| status.ready && sessions_lost(status) == 1);
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..1)).unwrap();
    assert_eq!(capturing.through(0), [0]);

    running.stop();
    broker.restart().unwrap();
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    assert_eq!(sessions_lost(&running.status()), 2, "a loss during a stop adds to the first");
}

#[test]
fn a_filter_that_left_the_config_is_unsubscribed() {
    for protocol in PROTOCOLS {
        let (broker, capturing) = (Broker::start().unwrap(), Capturing::default());
        let keys = |filter| format!("topics: ['{filter}'], protocol: {protocol}");
        capturing.start_ready(&broker.url(), &keys("a/#")).stop();
        let running = capturing.start_ready(&broker.url(), &keys("b/#"));

        let publisher = Publisher::connect(broker.address()).unwrap();
        publisher.publish_all("a/1", readings(0..1)).unwrap();
        publisher.publish_all("b/1", readings(1..2)).unwrap();
        assert_eq!(capturing.through(1), [1]);
        assert_eq!(running.status().unmatched.count, 0);
    }
}

#[test]
fn a_source_captures_while_other_plugins_cannot_connect() {
    let (broker, closed, folder) =
        (Broker::start().unwrap(), Port::reserve().unwrap(), Scratch::default());
    let source = |url, id| mqtt(&format!("url: '{url}', client_id: {id}, topics: ['a/+']"));
    let sink = mqtt_publish(&format!("url: '{}', client_id: out, topic: out", closed.url()));
    let dead = format!("sources:\n  - {{ id: dead, {} }}", source(closed.url(), "dead"));
    let yaml = pipeline(&source(broker.url(), "live"), &sink).replace("sources:", &dead);
    let running = InProcess::start(&folder, &yaml, &registry());

    running.wait_status(|status| status.sources[1].plugin.state == State::Running);
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..3)).unwrap();
    let status =
        running.wait_status(|now| now.sinks[0].waiting == 3 && now.sources[0].plugin.failures > 0);
    assert!(!status.ready);
    assert_says(status.sources[0].plugin.last_error.as_ref().unwrap(), "cannot connect");
}

#[test]
fn an_oversized_message_is_quarantined_without_a_reconnect() {
    for protocol in PROTOCOLS {
        let (broker, capturing) = (Broker::start().unwrap(), Capturing::default());
        let relay = Relay::start(broker.address()).unwrap();
        let keys = format!("topics: ['a/+'], max_message_bytes: 64KiB, protocol: {protocol}");
        let running = capturing.start_ready(&relay.url(), &keys);
        let large = padded(1, 2 << 20);
        let payloads = [padded(0, 1), large.clone(), padded(2, 1)];
        Publisher::connect(broker.address()).unwrap().publish_all("a/1", payloads).unwrap();

        assert_eq!(capturing.through(2), [0, 2]);
        running.wait_status(|status| status.sinks[0].quarantined == 1);
        let entry = &running.quarantined()[0];
        assert_says(&entry.reason, &format!("{} bytes", large.len()));
        assert_eq!(entry.payload, large.as_bytes()[..1024]);
        assert_eq!(losses(&running, "cut_short"), 1);
        assert_eq!(relay.connections(), 1);
    }
}

#[test]
fn both_qos_levels_are_captured_in_order() {
    let (broker, capturing) = (Broker::start().unwrap(), Capturing::default());
    let _running =
        capturing.start_ready(&broker.url(), "topics: ['a/+', { filter: 'b/+', qos: 0 }]");
    let publisher = Publisher::connect(broker.address()).unwrap();
    for (reading, topic) in readings(0..200).zip(["a/1", "b/1"].into_iter().cycle()) {
        publisher.send(topic, reading, QoS::AtLeastOnce, false).unwrap();
    }
    assert_eq!(capturing.through(199), all(0..200));
}

#[test]
fn a_frozen_link_is_noticed_and_loses_nothing() {
    let (broker, capturing) = (Broker::start().unwrap(), Capturing::default());
    let relay = Relay::start(broker.address()).unwrap();
    let running = capturing.start_ready(&relay.url(), "topics: ['a/+'], keep_alive: 1");
    relay.freeze();
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..50)).unwrap();
    let status = running.wait_status(|status| !status.ready);
    assert_says(status.sources[0].plugin.last_error.as_ref().unwrap(), "no answer to a ping");

    relay.cut();
    relay.restore().unwrap();
    conformance::wait_until("all are captured", || first_arrivals(capturing.numbers()).len() == 50);
}

#[test]
fn a_full_wal_keeps_the_connection_and_loses_nothing() {
    let (broker, folder) = (Broker::start().unwrap(), Scratch::default());
    let [inward, uplink] = [(); 2].map(|()| Relay::start(broker.address()).unwrap());
    uplink.cut();
    let source =
        mqtt(&format!("url: '{}', client_id: in, topics: ['a/+'], keep_alive: 2", inward.url()));
    let sink = mqtt_publish(&format!("url: '{}', client_id: out, topic: out", uplink.url()));
    let yaml = pipeline(&source, &sink) + "wal: { max_disk: 4MiB }";
    let running = InProcess::start(&folder, &yaml, &registry());
    running.wait_status(|status| status.sources[0].plugin.state == State::Running);

    let mut dice = fastrand::Rng::with_seed(1);
    let noise = (0..160).map(|n| {
        let pad: String = std::iter::repeat_with(|| dice.alphanumeric()).take(50_000).collect();
        format!(r#"{{"n":{n},"pad":"{pad}"}}"#)
    });
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", noise).unwrap();
    running.wait_status(|status| status.sources[0].plugin.state == State::Blocked);
    holds_for(Duration::from_secs(4), "it is blocked", || !running.status().ready);

    let subscriber = Subscriber::connect(broker.address(), "out").unwrap();
    uplink.restore().unwrap();
    let received = subscriber.wait_for(160).unwrap();
    assert!(received.iter().map(|message| number(&message.payload)).eq(0..160));
    assert_eq!(inward.connections(), 1);
}
