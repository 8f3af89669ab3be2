//! What only a full broker shows: retained messages, access rules, limits and shared subscriptions.

use conformance::{Mosquitto, Publisher, QoS, Relay, Scratch, Subscriber, wait_until};

use crate::support::*;

fn retain(publisher: &Publisher, topic: &str, payload: String) {
    publisher.send(topic, payload, QoS::AtLeastOnce, true).unwrap();
    publisher.flush().unwrap();
}

#[test]
#[ignore = "needs mosquitto"]
fn a_retained_message_is_captured_as_often_as_configured() {
    let broker = Mosquitto::start();
    let publisher = Publisher::connect(broker.address()).unwrap();
    retain(&publisher, "a/kept", padded(0, 0));
    for protocol in PROTOCOLS {
        for (retained, times) in [("first", 1), ("skip", 0), ("always", 4)] {
            let capturing = Capturing::default();
            let keys = format!("topics: ['a/+'], retained: {retained}, protocol: {protocol}");
            for start in 1..=4 {
                let running = capturing.start_ready(&broker.url(), &keys);
                // A live message is taken whether or not its publisher had it retained.
                retain(&publisher, "a/live", padded(start, 0));
                capturing.through(start);
                running.stop();
                retain(&publisher, "a/live", String::new());
            }
            let captured = capturing.numbers().into_iter().filter(|n| *n == 0).count();
            assert_eq!(captured, times, "{keys}");
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_new_filter_brings_only_its_own_retained_messages() {
    let broker = Mosquitto::start();
    let publisher = Publisher::connect(broker.address()).unwrap();
    retain(&publisher, "a/kept", padded(0, 0));
    retain(&publisher, "b/kept", padded(1, 0));
    for protocol in PROTOCOLS {
        let capturing = Capturing::default();
        for (last, topics) in (0..).zip(["['a/+']", "['a/+', 'b/+']"]) {
            let keys = format!("topics: {topics}, protocol: {protocol}");
            let _running = capturing.start_ready(&broker.url(), &keys);
            assert_eq!(capturing.through(last), all(0..last + 1));
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn an_oversized_retained_message_holds_nothing_up() {
    let (broker, capturing) = (Mosquitto::start(), Capturing::default());
    let relay = Relay::start(broker.address()).unwrap();
    let publisher = Publisher::connect(broker.address()).unwrap();
    retain(&publisher, "a/kept", padded(9, 2 << 20));
    let running = capturing.start_ready(&relay.url(), "topics: ['a/+'], max_message_bytes: 64KiB");
    publisher.publish_all("a/1", readings(0..2)).unwrap();
    assert_eq!(capturing.through(1), [0, 1]);
    running.wait_status(|status| status.sinks[0].quarantined == 1);
    assert_eq!(relay.connections(), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_that_matches_two_filters_is_captured_once() {
    let (broker, capturing) = (Mosquitto::start(), Capturing::default());
    let publisher = Publisher::connect(broker.address()).unwrap();
    retain(&publisher, "a/b", padded(0, 0));
    let _running = capturing.start_ready(&broker.url(), "topics: ['a/+', '+/b']");
    publisher.publish_all("a/b", [1, 1, 2].map(|n| padded(n, 0))).unwrap();
    publisher.publish("a/c", padded(3, 0)).unwrap();
    assert_eq!(capturing.through(3), [0, 1, 1, 2, 3]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_backlog_comes_through_a_window_of_twenty() {
    let (broker, capturing) = (Mosquitto::start(), Capturing::default());
    let keys = "topics: ['a/+'], protocol: v311";
    capturing.start_ready(&broker.url(), keys).stop();
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..2000)).unwrap();
    let _running = capturing.start(&broker.url(), keys);
    assert_eq!(capturing.through(1999), all(0..2000));
}

#[test]
#[ignore = "needs mosquitto"]
fn two_pipelines_share_a_subscription() {
    let broker = Mosquitto::start();
    let boxes = [Capturing::default(), Capturing::default()];
    let start = |index: usize| boxes[index].start_ready(&broker.url(), "topics: ['$share/g/a/+']");
    let (_first, second) = (start(0), start(1));
    let publisher = Publisher::connect(broker.address()).unwrap();
    let captured = || boxes.iter().flat_map(Capturing::numbers).collect::<Vec<_>>();
    publisher.publish_all("a/1", readings(0..300)).unwrap();
    wait_until("the first half is captured", || captured().len() >= 300);
    second.stop();
    publisher.publish_all("a/1", readings(300..600)).unwrap();
    let _second = start(1);

    wait_until("everything is captured", || captured().len() >= 600);
    let mut together = captured();
    together.sort_unstable();
    assert_eq!(together, all(0..600));
    assert!(boxes.iter().map(Capturing::numbers).all(|own| !own.is_empty() && own.is_sorted()));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_denied_topic_is_rejected_and_the_others_arrive() {
    // With no limit on its queue, Mosquitto 2.0.11 also hangs up after each denial.
    let setup = Mosquitto::setup().line("max_queued_messages 1000");
    let broker = setup.acl("topic read #\ntopic write out/r1").start();
    let subscriber = Subscriber::connect(broker.address(), "#").unwrap();
    let mut driven = Driven::new(&broker.url(), "");
    let mut batch = driven.batch(["r1", "r2"].into_iter().cycle().zip(readings(0..100)));
    let rejected = driven.deliver(&mut batch, 1);
    assert!(numbers_of(&rejected).into_iter().eq((1..100).step_by(2)));
    assert!(rejected.iter().all(|one| one.refused && one.reason.contains("not authorised")));
    let received = subscriber.wait_for(50).unwrap();
    assert!(received.iter().map(|message| number(&message.payload)).eq((0..100).step_by(2)));
}

#[test]
#[ignore = "needs mosquitto"]
fn an_event_over_the_brokers_limit_is_rejected_however_the_broker_says_so() {
    for limit in ["max_packet_size 10000", "message_size_limit 10000"] {
        let broker = Mosquitto::setup().line(limit).start();
        // Under 3.1.1 the second limit drops a message and acknowledges it.
        for protocol in &PROTOCOLS[..if limit.starts_with("max") { 2 } else { 1 }] {
            let subscriber = Subscriber::connect(broker.address(), "#").unwrap();
            let mut driven = Driven::new(&broker.url(), &format!("protocol: {protocol}"));
            let mut batch =
                driven.batch((0..).zip([9, 20_000, 9]).map(|(n, size)| ("r1", padded(n, size))));
            assert_eq!(numbers_of(&driven.deliver(&mut batch, 10)), [1], "{limit}, {protocol}");
            let arrived = || subscriber.received().into_iter().map(|got| number(&got.payload));
            wait_until("its neighbours arrive", || first_arrivals(arrived()) == [0, 2]);
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn oversized_events_behind_large_ones_are_blamed_under_3_1_1() {
    let broker = Mosquitto::setup().line("max_packet_size 1048576").start();
    let mut driven = Driven::new(&broker.url(), "protocol: v311, max_message_bytes: 4MiB");
    let mut rejected = Vec::new();
    for n in 0..10 {
        let size = if n < 4 { 100_000 } else { 1_500_000 };
        rejected.extend(driven.deliver(&mut driven.batch([("r1", padded(n, size))]), 3));
    }
    assert_eq!(numbers_of(&rejected), all(4..10));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_wrong_password_is_fatal_until_its_file_is_mended() {
    let (broker, folder) =
        (Mosquitto::setup().user("edge", "two words").start(), Scratch::default());
    for protocol in PROTOCOLS {
        folder.write("password", "two words \n");
        let keys = format!("username: edge, password_file: password, protocol: {protocol}");
        let mut driven = Driven::in_folder(&folder, &broker.url(), &keys);
        let failure = driven.open().unwrap_err();
        assert!(failure.is_fatal() && !failure.message.contains("two words"));
        assert_says(failure, "`password_file`");
        for saved in ["two words", "two words\n", "two words\r\n"] {
            folder.write("password", saved);
            driven.open().unwrap();
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn retain_is_set_when_asked_for() {
    let broker = Mosquitto::start();
    let mut driven = Driven::new(&broker.url(), "retain: true");
    driven.deliver(&mut driven.readings(0..3), 1);
    let kept = Subscriber::connect(broker.address(), "#").unwrap().wait_for(1).unwrap().remove(0);
    assert_eq!((number(&kept.payload), kept.retain), (2, true));
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_that_lacks_what_the_config_needs_is_a_fatal_failure() {
    for (line, keys, advice) in [
        ("retain_available false", "retain: true", "`retain: false`"),
        ("max_qos 0", "", "`qos: 0`"),
    ] {
        let broker = Mosquitto::setup().line(line).start();
        let failure = Driven::new(&broker.url(), keys).open().unwrap_err();
        assert!(failure.is_fatal());
        assert_says(failure, advice);
        Driven::new(&broker.url(), "qos: 0").open().unwrap();
    }
}
