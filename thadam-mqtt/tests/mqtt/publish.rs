//! The sink, on the embedded broker and over a bad link.

use std::time::Duration;

use conformance::{Broker, Direction, PATIENCE, QoS, Relay, Subscriber, json, wait_until};
use thadam_core::plugin::{Class, Severity};

use crate::support::*;

struct Uplink {
    relay: Relay,
    subscriber: Subscriber,
    _broker: Broker,
}

impl Uplink {
    fn start() -> Self {
        let broker = Broker::start().unwrap();
        let subscriber = Subscriber::connect(broker.address(), "#").unwrap();
        Self { relay: Relay::start(broker.address()).unwrap(), subscriber, _broker: broker }
    }

    fn sink(&self, keys: &str) -> Driven {
        let mut driven = Driven::new(&self.relay.url(), keys);
        driven.open().unwrap();
        driven
    }

    /// Each number once, when `last` has come.
    fn through(&self, last: u64) -> Vec<u64> {
        let mut numbers = Vec::new();
        wait_until("the last event arrives", || {
            numbers.extend(self.subscriber.take().iter().map(|message| number(&message.payload)));
            numbers.contains(&last)
        });
        first_arrivals(numbers)
    }
}

#[test]
fn each_event_is_one_message_as_previewed() {
    for (protocol, qos) in [("v5", 1), ("v5", 0), ("v311", 1), ("v311", 0)] {
        let uplink = Uplink::start();
        let topic = "topic: 'thadam/{dataset}/{robot}'";
        let mut driven = uplink.sink(&format!("{topic}, protocol: {protocol}, qos: {qos}"));
        // These sizes need one, two and three bytes of length.
        let sizes = (0..300).map(|n| ("r7", padded(n, [0, 200, 20_000][n as usize % 3])));
        let mut batch = driven.batch(sizes);
        assert_eq!(driven.deliver(&mut batch, 1), []);

        let (class, qos) =
            [(Class::AtMostOnce, QoS::AtMostOnce), (Class::AtLeastOnce, QoS::AtLeastOnce)][qos];
        assert_eq!((driven.sink().class(), driven.protocol().as_str()), (class, protocol));
        let mut events = batch.events();
        for message in uplink.subscriber.wait_for(300).unwrap() {
            let event = events.read().unwrap();
            let preview = driven.sink().preview(&event).unwrap();
            assert_eq!((message.topic.as_str(), message.qos), ("thadam/imu/r7", qos));
            assert_eq!(preview.attributes[0], ("topic", message.topic));
            assert_eq!(preview.body, message.payload);
            assert_eq!(json(&message.payload)["_event_id"], event.id.to_string());
        }
    }
}

#[test]
fn an_event_that_cannot_be_sent_is_rejected_alone() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("topic: '{robot}/x', max_message_bytes: 100KiB");
    let too_long = "r".repeat(65_528).leak();
    let cases = [
        ("", 0, "robot"),
        ("a+b", 0, "wildcard"),
        ("#", 0, "wildcard"),
        ("a\0", 0, "NUL"),
        ("a\u{85}", 0, "control character"),
        ("a\u{ffff}", 0, "non-character"),
        ("$SYS", 0, "starts with `$`"),
        ("r1", 200_000, "max_message_bytes"),
    ];
    let bad = (1..).zip(cases).map(|(n, (robot, size, _))| (robot, padded(n, size)));
    let good = |n| [("größe", padded(n, 0))];
    let mut batch = driven.batch(good(0).into_iter().chain(bad).chain(good(9)));

    let rejected = driven.deliver(&mut batch, 1);
    assert_eq!(numbers_of(&rejected), all(1..9));
    for (rejected, (_, _, words)) in rejected.iter().zip(cases) {
        assert_says(&rejected.reason, words);
        assert!(!rejected.refused);
    }
    assert_eq!(uplink.through(9), [0, 9]);

    let mut driven = uplink.sink("topic: 'long/enough/{robot}'");
    let mut batch = driven.batch([(&*too_long, padded(0, 0))]);
    assert_says(&driven.deliver(&mut batch, 1)[0].reason, "65535 bytes");
}

#[test]
fn only_the_captured_topic_may_bring_a_slash() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("topic: 'copy/{_topic}'");
    driven.deliver(&mut driven.readings(0..1), 1);
    assert_eq!(uplink.subscriber.wait_for(1).unwrap()[0].topic, "copy/robots/r1");

    let sink = mqtt_publish("url: 'mqtt://localhost', client_id: out, topic: '{robot}'");
    let yaml = pipeline(STDIN, &sink).replace("{topic.1}", "{/robot}");
    let mut pipeline = validate(&Default::default(), &yaml).unwrap();
    let mut batch = pipeline.batch_for(0);
    batch.add("fleet", [thadam_core::message::Message::new("a", br#"{"robot":"a/b"}"#)]);
    let reason = pipeline.sinks[0].sink.preview(&batch.events().read().unwrap()).unwrap_err();
    assert_says(reason, "contains `/`");
}

#[test]
fn a_link_that_keeps_dropping_still_drains_in_order() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("max_in_flight: 20");
    uplink.relay.cut_after(30_000);
    assert_eq!(driven.deliver(&mut driven.readings(0..2000), 40), []);
    assert_eq!(uplink.through(1999), all(0..2000));
}

#[test]
fn the_next_write_reconnects() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("");
    let mut batch = driven.readings(0..10);
    uplink.relay.cut();
    for _ in 0..2 {
        assert_eq!(driven.write(&mut batch).unwrap_err().severity, Severity::Transient);
    }
    uplink.relay.restore().unwrap();
    assert_eq!(driven.deliver(&mut batch, 1), []);
    assert_eq!(uplink.through(9), all(0..10));
}

#[test]
fn pings_keep_an_idle_link_up_and_show_when_it_freezes() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("keep_alive: 2");
    assert_eq!(driven.idle(Duration::from_secs(4)), None);
    uplink.relay.freeze();
    assert_says(driven.idle(PATIENCE).unwrap(), "no answer to a ping within 2s");
}

#[test]
fn a_link_that_freezes_before_the_connack_times_out() {
    let uplink = Uplink::start();
    uplink.relay.freeze();
    let failure = Driven::new(&uplink.relay.url(), "connect_timeout: 1").open().unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
    assert_says(failure, "no answer within 1s");
}

#[test]
fn a_link_that_freezes_with_a_full_send_buffer_times_out() {
    for (qos, words) in [(1, "no acknowledgement within 1s"), (0, "no room to write within 1s")] {
        let uplink = Uplink::start();
        let mut driven = uplink.sink(&format!("request_timeout: 1, qos: {qos}"));
        let mut batch = driven.batch((0..24).map(|n| ("r1", padded(n, 1_000_000))));
        uplink.relay.withhold(Direction::ToServer);
        let failure = driven.write(&mut batch).unwrap_err();
        assert!(!failure.is_fatal());
        assert_says(failure, words);
    }
}

#[test]
fn a_lost_acknowledgement_is_no_delivery() {
    let uplink = Uplink::start();
    let mut driven = uplink.sink("request_timeout: 1");
    let mut batch = driven.readings(0..5);
    uplink.relay.withhold(Direction::ToClient);
    assert_says(driven.write(&mut batch).unwrap_err(), "no acknowledgement");

    uplink.relay.restore().unwrap();
    assert_eq!(driven.deliver(&mut batch, 5), []);
    let received = uplink.subscriber.wait_for(10).unwrap();
    assert_eq!(received[..5], received[5..10], "the retry sends the same bytes");
}
