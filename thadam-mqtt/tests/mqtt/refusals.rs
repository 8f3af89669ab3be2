//! A broker that refuses a filter or a connection, and what the operator is told.

use conformance::scripted::{Packet, ScriptedBroker, Settings};
use conformance::{InProcess, Mosquitto, Publisher, Relay, wait_for, wait_until};
use thadam_core::runtime::status::State;

use crate::support::*;

fn trouble(running: &InProcess) -> Option<String> {
    running.status().sources.remove(0).plugin.report.trouble
}

#[track_caller]
fn wait_for_trouble(running: &InProcess) -> String {
    wait_for("the source is in trouble", || trouble(running))
}

fn times_asked_for(broker: &ScriptedBroker, filter: &str) -> usize {
    let packets = broker.connections().into_iter().flat_map(|connection| connection.packets());
    let asks = |packet: &Packet| matches!(packet, Packet::Subscribe { subscriptions, .. } if subscriptions[0].filter == filter);
    packets.filter(asks).count()
}

#[test]
fn a_refused_filter_is_named_and_the_granted_one_is_captured_throughout() {
    for closes_on_refused_filter in [false, true] {
        for protocol in PROTOCOLS {
            let settings = Settings { closes_on_refused_filter, queue: 5000, ..Settings::emqx() };
            let (broker, capturing) = (ScriptedBroker::start(settings), Capturing::default());
            let keys = |topics| format!("topics: {topics}, protocol: {protocol}, keep_alive: 2");
            capturing.start_ready(&broker.url(), &keys("['a/+']")).stop();
            (0..64).for_each(|n| broker.publish(reading("a/1", n)));

            let running = capturing.start(&broker.url(), &keys("['$SYS/#', 'a/+']"));
            assert_says(wait_for_trouble(&running), "refused the subscription to `$SYS/#`");
            running.wait_status(|now| !now.ready && now.sources[0].plugin.state == State::Blocked);
            (64..1500).for_each(|n| broker.publish(reading("a/1", n)));
            capturing.through(1499);

            let asked = times_asked_for(&broker, "$SYS/#");
            wait_until("it asks again", || times_asked_for(&broker, "$SYS/#") > asked);
            broker.set(|settings| settings.refused_prefixes.clear());
            running.wait_status(|now| now.ready && now.sources[0].plugin.report.trouble.is_none());
            broker.publish(reading("$SYS/load", 1500));
            assert_eq!(capturing.through(1500), all(0..1501));
            assert!(closes_on_refused_filter || broker.connections().len() == 2);
        }
    }
}

#[test]
fn each_filter_that_a_broker_hangs_up_on_is_found_and_each_is_tried_again() {
    let refused_filters = ["b", "d"].map(str::to_owned).to_vec();
    let settings = Settings { refused_filters, closes_on_refused_filter: true, ..Settings::emqx() };
    let (broker, capturing) = (ScriptedBroker::start(settings), Capturing::default());
    broker.publish(reading("a", 0).retained());
    let running = capturing.start(&broker.url(), "topics: [a, b, c, d, e], keep_alive: 2");
    let said = wait_for_trouble(&running);
    assert_says(&said, "`b` by closing the connection: not authorised");
    assert_says(&said, "also refused `d`");
    (1..).zip(["a", "c", "e"]).for_each(|(n, topic)| broker.publish(reading(topic, n)));
    assert_eq!(capturing.through(3), all(0..4));

    broker.set(|settings| settings.refused_filters.truncate(1));
    wait_until("only `b` is left", || trouble(&running).is_some_and(|said| !said.contains("`d`")));
}

#[test]
fn a_source_that_is_granted_nothing_has_failed() {
    for closes_on_refused_filter in [false, true] {
        for filter in ["#", "+/#", "$share/g/#", "$SYS/brokers"] {
            let settings = Settings { closes_on_refused_filter, ..Settings::emqx() };
            let (broker, capturing) = (ScriptedBroker::start(settings), Capturing::default());
            let running = capturing.start(&broker.url(), &format!("topics: ['{filter}']"));
            running.wait_status(|status| status.sources[0].plugin.state == State::Failed);
            assert_says(last_error(&running), &format!("refused the subscription to `{filter}`"));
            assert_says(last_error(&running), "access rules");
        }
    }
}

#[test]
fn a_refused_filter_comes_with_the_brokers_words_and_advice_that_fits() {
    let deep = "a/".repeat(20) + "#";
    for (filter, closes_on_refused_filter, words) in [
        ("$share/g/b", false, "turn on its shared subscriptions"),
        ("$share/g/b", true, "turn on its shared subscriptions"),
        (&deep, false, "the levels of a filter"),
    ] {
        let broker = ScriptedBroker::start(Settings {
            refused_prefixes: vec!["$share/".to_owned()],
            refusal_code: 0x9e,
            most_levels: Some(16),
            reason_string: Some("see\nrule 7".to_owned()),
            closes_on_refused_filter,
            ..Settings::default()
        });
        let capturing = Capturing::default();
        let running = capturing.start(&broker.url(), &format!("topics: [c, '{filter}']"));
        let said = wait_for_trouble(&running);
        assert_says(&said, r#"saying "see\nrule 7""#);
        assert_says(&said, words);
        assert!(!said.contains("access rules"), "{said}");
    }
}

#[test]
fn a_refusal_and_a_disconnect_show_the_reason_string_and_the_server_reference() {
    let broker = ScriptedBroker::start(Settings {
        reason_string: Some("node is draining".to_owned()),
        server_reference: Some("other.example:1883".to_owned()),
        ..Settings::default()
    });
    let mut driven = Driven::new(&broker.url(), "");
    driven.open().unwrap();
    broker.connection(0).disconnect(0x9c);
    let disconnected = driven.idle(conformance::PATIENCE).unwrap();
    broker.set(|settings| settings.connack_code = 0x9d);
    let refused = driven.open().unwrap_err();
    assert_says(&refused, "set `url`");
    for failure in [disconnected, refused] {
        assert_says(&failure, r#"saying "node is draining""#);
        assert_says(&failure, r#"the server "other.example:1883""#);
    }
}

#[test]
fn an_event_on_too_deep_a_topic_is_rejected_in_the_brokers_words() {
    let reason_string = Some("too_many_levels".to_owned());
    let broker = ScriptedBroker::start(Settings { reason_string, ..Settings::emqx() });
    let mut driven = Driven::new(&broker.url(), "topic: 'out/{_topic}'");
    let deep = "a/".repeat(130).leak();
    let mut batch = driven.batch(["r1", deep, "r1"].into_iter().zip(readings(0..3)));
    let rejected = driven.deliver(&mut batch, 10);
    assert_eq!(numbers_of(&rejected), [1]);
    assert_says(&rejected[0].reason, r#"topic not valid (0x90), saying "too_many_levels""#);
    assert_says(&rejected[0].reason, "topic levels");
}

#[test]
fn the_code_that_3_1_1_shares_with_too_long_a_keep_alive_names_both_causes() {
    let broker = ScriptedBroker::start(Settings { connack_code: 2, ..Settings::default() });
    let failure = Driven::new(&broker.url(), "protocol: v311").open().unwrap_err();
    assert_says(&failure, "`client_id`");
    assert_says(&failure, "`keep_alive`");
}

#[test]
fn a_broker_that_refuses_logins_while_it_starts_is_not_left_for_a_minute() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::emqx()), Capturing::default());
    let relay = Relay::start(broker.address()).unwrap();
    let running = capturing.start_ready(&relay.url(), "topics: [a]");
    relay.cut();
    wait_until("it finds nobody", || last_error(&running).contains("cannot connect"));
    broker.set(|settings| settings.connack_code = 0x87);
    relay.restore().unwrap();
    wait_until("it is refused", || last_error(&running).contains("not authorised"));
    assert_ne!(running.status().sources[0].plugin.state, State::Failed);
    broker.set(|settings| settings.connack_code = 0);
    running.wait_ready();
}

#[test]
#[ignore = "needs mosquitto"]
fn a_filter_above_the_brokers_limit_on_packets_does_not_stop_the_others() {
    for protocol in PROTOCOLS {
        let broker = Mosquitto::setup().line("max_packet_size 200").start();
        let (capturing, long) = (Capturing::default(), "x".repeat(300));
        let keys = format!("topics: [{long}, 'a/+'], protocol: {protocol}");
        let running = capturing.start(&broker.url(), &keys);
        assert_says(wait_for_trouble(&running), &format!("`{long}` by closing the connection"));
        Publisher::connect(broker.address()).unwrap().publish_all("a/1", readings(0..50)).unwrap();
        assert_eq!(capturing.through(49), all(0..50));
    }
}
