//! The source's session at the broker: resumed, taken over, or holding another config's filters.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use conformance::scripted::{Packet, ScriptedBroker, Settings};
use conformance::{InProcess, Mosquitto, Publisher, QoS, Scratch, Subscriber, wait_until};

use crate::support::*;

fn subscribes(broker: &ScriptedBroker, connection: usize) -> usize {
    let packets = broker.connection(connection).packets();
    packets.iter().filter(|packet| matches!(packet, Packet::Subscribe { .. })).count()
}

/// Connects under MQTT 3.1.1 with a clean session, and stays until it is dropped.
fn intrude(broker: SocketAddr, client_id: &str) -> TcpStream {
    let length = u8::try_from(client_id.len()).unwrap();
    let mut stream = TcpStream::connect(broker).unwrap();
    let header = [&[0x10, 12 + length][..], b"\0\x04MQTT\x04\x02\0\0\0", &[length]].concat();
    stream.write_all(&[&header, client_id.as_bytes()].concat()).unwrap();
    stream.read_exact(&mut [0; 4]).unwrap();
    stream
}

#[test]
fn retained_messages_do_not_crowd_out_a_backlog() {
    for (before, after) in [
        ("protocol: v311, topics: ['+/+']", "protocol: v311, topics: ['+/+']"),
        ("protocol: v311, topics: ['a/+', 'b/+']", "protocol: v311, topics: ['a/+', 'b/+']"),
        ("topics: ['a/+']", "topics: ['a/+', 'b/+']"),
        ("topics: ['+/+']", "topics: ['+/+'], retained: always"),
    ] {
        let (broker, capturing) = (ScriptedBroker::start(Settings::emqx()), Capturing::default());
        (1000..1900).for_each(|n| broker.publish(reading(&format!("b/{n}"), n).retained()));
        let running = capturing.start_ready(&broker.url(), before);
        wait_until("it has them all", || broker.owed(&capturing.client_id()) == 0);
        running.stop();
        (0..500).for_each(|n| broker.publish(reading("a/1", n)));

        let _running = capturing.start_ready(&broker.url(), after);
        let backlog = capturing.through(499).into_iter().filter(|n| *n < 1000);
        assert_eq!(Vec::from_iter(backlog), all(0..500), "{after}");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn retained_messages_do_not_crowd_out_what_is_published_as_a_backlog_drains() {
    let broker = Mosquitto::setup().line("max_queued_messages 1000").start();
    let (publisher, capturing) =
        (Publisher::connect(broker.address()).unwrap(), Capturing::default());
    for n in 1000..1900 {
        publisher.send(&format!("a/{n}"), padded(n, 0), QoS::AtLeastOnce, true).unwrap();
    }
    publisher.flush().unwrap();
    let keys = "topics: ['a/+'], protocol: v311";
    let running = capturing.start(&broker.url(), keys);
    running.wait_status(|status| status.sinks[0].delivered == 900);
    running.stop();
    publisher.publish_all("a/1", readings(0..500)).unwrap();

    let _running = capturing.start_ready(&broker.url(), keys);
    publisher.publish_all("a/1", readings(500..1000)).unwrap();
    assert_eq!(capturing.through(999)[900..], all(0..1000));
}

#[test]
#[ignore = "needs mosquitto"]
fn the_source_is_back_before_a_restarted_brokers_queue_overflows() {
    let mut broker = Mosquitto::setup().persistent().line("max_queued_messages 1000").start();
    let capturing = Capturing::default();
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    broker.stop();
    // A pause that doubled each time would by now be many seconds.
    running.wait_status(|status| status.sources[0].plugin.failures >= 9);
    broker.restart();

    let publisher = Publisher::connect(broker.address()).unwrap();
    for tenth in 0..30 {
        publisher.publish_all("a/1", readings(tenth * 50..tenth * 50 + 50)).unwrap();
        // The devices' pace: 500 messages a second.
        std::thread::sleep(Duration::from_millis(100));
    }
    running.wait_ready();
    publisher.publish("a/1", padded(1500, 0)).unwrap();
    assert_eq!(capturing.through(1500), all(0..1501));
}

#[test]
fn under_3_1_1_only_a_filter_that_brought_nothing_is_subscribed_to_again() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let keys = "topics: ['a/+', 'b/+'], protocol: v311";
    capturing.start_ready(&broker.url(), keys).stop();
    for (connection, topics) in [(1, &["a/1", "b/1"][..]), (2, &["a/1"]), (3, &[])] {
        wait_until("it has left", || !broker.connection(connection - 1).is_open());
        topics.iter().for_each(|topic| broker.publish(reading(topic, 0)));
        let running = capturing.start_ready(&broker.url(), keys);
        let quiet = 2 - topics.len();
        wait_until("it has subscribed", || subscribes(&broker, connection) >= quiet);
        broker.publish(reading("a/1", connection as u64));
        capturing.through(connection as u64);
        running.stop();
        assert_eq!(subscribes(&broker, connection), quiet);
    }
}

#[test]
fn a_session_that_is_present_without_its_filter_is_subscribed_at_once() {
    for protocol in PROTOCOLS {
        let (broker, capturing) =
            (ScriptedBroker::start(Settings::default()), Capturing::default());
        let keys = format!("topics: ['a/+'], protocol: {protocol}");
        capturing.start_ready(&broker.url(), &keys).stop();
        broker.set(|settings| settings.session_present = Some(true));
        broker.restart();
        let _running = capturing.start_ready(&broker.url(), &keys);
        broker.publish(reading("a/1", 0));
        capturing.through(0);
    }
}

#[test]
fn a_session_inherited_from_an_intruder_is_subscribed_before_ready_and_counted() {
    for (protocol, name) in [("v5", "sessions_lost"), ("v311", "sessions_in_doubt")] {
        let (broker, capturing) = (ScriptedBroker::start(Settings::emqx()), Capturing::default());
        let keys = format!("topics: ['a/+'], protocol: {protocol}");
        let running = capturing.start_ready(&broker.url(), &keys);
        let _intruder = intrude(broker.address(), &capturing.client_id());
        broker.connection(2);
        running.wait_ready();
        broker.publish(reading("a/1", 0));
        capturing.through(0);
        assert_eq!(counter(&running, name), 1);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_takeover_is_one_lost_session() {
    for protocol in PROTOCOLS {
        let (broker, capturing) = (Mosquitto::start(), Capturing::default());
        let keys = format!("topics: ['a/+'], protocol: {protocol}");
        let running = capturing.start_ready(&broker.url(), &keys);
        drop(intrude(broker.address(), &capturing.client_id()));
        wait_until("it is counted", || losses(&running, "sessions_lost") > 0);
        running.wait_ready();
        Publisher::connect(broker.address()).unwrap().publish("a/1", padded(0, 0)).unwrap();
        capturing.through(0);
        assert_eq!(losses(&running, "sessions_lost"), 1);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_session_that_expired_while_the_box_was_off_is_counted_as_a_loss() {
    let (broker, capturing) = (Mosquitto::start(), Capturing::default());
    let keys = "topics: ['a/+'], session_expiry: 1";
    capturing.start_ready(&broker.url(), keys).stop();
    wait_until("the session expires", || broker.log().contains("Expiring client"));
    assert_eq!(losses(&capturing.start_ready(&broker.url(), keys), "sessions_lost"), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_filter_from_another_data_directory_feeds_no_sink_and_no_loop() {
    for protocol in PROTOCOLS {
        let broker = Mosquitto::start();
        let start = |folder: &Scratch, topics: &str, sink: &str| {
            let url = broker.url();
            let source =
                format!("url: '{url}', client_id: in, topics: {topics}, protocol: {protocol}");
            let running = InProcess::start(folder, &pipeline(&mqtt(&source), sink), &registry());
            running.wait_ready();
            running
        };
        let (earlier, folder) = (Scratch::default(), Scratch::default());
        start(&earlier, "['out/#', 'old/#']", TO_FILE).stop();
        let sink = mqtt_publish(&format!("url: '{}', client_id: out, topic: out/1", broker.url()));
        let running = start(&folder, "['a/+']", &sink);

        let subscriber = Subscriber::connect(broker.address(), "out/#").unwrap();
        let publisher = Publisher::connect(broker.address()).unwrap();
        for (n, topic) in (0..).zip(["old/1", "a/1"]) {
            publisher.publish(topic, padded(n, 0)).unwrap();
        }
        let status = running.wait_status(|status| status.unmatched.count == 2);
        assert_eq!(status.unmatched.last_topic.unwrap(), "$thadam/unrequested/out/1");
        assert_eq!(counter(&running, "unrequested"), 2);
        publisher.publish("a/1", padded(2, 0)).unwrap();
        let received = subscriber.wait_for(2).unwrap();
        assert!(received.iter().map(|message| number(&message.payload)).eq([1, 2]));
    }
}

#[test]
fn what_a_dropped_filter_had_queued_is_kept_for_a_dataset_that_names_it() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    capturing.start_ready(&broker.url(), "topics: ['old/+']").stop();
    broker.publish(reading("old/1", 0));
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    broker.publish(reading("a/1", 1));
    assert_eq!(capturing.through(1), [1]);
    running.wait_status(|now| now.unmatched.count == 1 && now.sinks[0].waiting == 0);
    running.stop();

    let source = mqtt(&format!("url: '{}', client_id: in, topics: ['a/+']", broker.url()));
    let yaml = pipeline(&source, "kind: file, config: { path: kept.jsonl }")
        .replace("id: out", "id: kept")
        .replace("{ source: fleet }", "{ source: fleet, topic: '$thadam/unrequested/old/+' }");
    let _running = InProcess::start(&capturing.0, &yaml, &registry());
    wait_until("it is delivered", || !capturing.0.json_lines("kept.jsonl").is_empty());
    assert_eq!(capturing.0.json_lines("kept.jsonl")[0]["n"], 0);
}
