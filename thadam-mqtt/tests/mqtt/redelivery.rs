//! Messages that a broker sends twice, or keeps without sending.

use conformance::scripted::{Publish, ScriptedBroker, Settings};
use conformance::{InProcess, Mosquitto, Publisher, Relay, Scratch, wait_until};
use thadam_core::runtime::status::State;

use crate::support::*;

fn numbered(id: u16, n: u64) -> Publish {
    Publish { id, ..reading("a/1", n) }
}

#[test]
fn a_message_that_is_sent_again_on_its_connection_is_one_event() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let _running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    let connection = broker.connection(0);
    connection.send(&numbered(7, 0));
    (0..10).for_each(|_| connection.send(&again(numbered(7, 0))));
    // Those that were on their way when the acknowledgement left.
    wait_until("it is acknowledged", || !connection.acknowledged_ids().is_empty());
    (0..10).for_each(|_| connection.send(&again(numbered(7, 0))));
    connection.send(&numbered(8, 1));
    assert_eq!(capturing.through(1), [0, 1]);
}

#[test]
fn a_packet_id_that_is_used_again_brings_a_new_event() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let _running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    for publish in [numbered(1, 0), numbered(1, 0), again(numbered(1, 1))] {
        broker.connection(0).send(&publish);
    }
    wait_until("they are acknowledged", || broker.connection(0).acknowledged_ids().len() == 3);
    // An equal reading, whose first sending was lost with the connection.
    broker.on_connect(|connection| {
        connection.send(&again(numbered(1, 1)));
        connection.send(&numbered(2, 2));
    });
    broker.connection(0).close();
    assert_eq!(capturing.through(2), [0, 0, 1, 1, 2]);
}

#[test]
fn a_jump_in_the_packet_ids_is_fetched_on_a_new_connection_in_order() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    broker.on_connect(|connection| {
        (301..=400).for_each(|id| connection.send(&again(numbered(id, id.into()))));
    });
    let first = broker.connection(0);
    (1..=300).chain(351..=400).for_each(|id| first.send(&numbered(id, id.into())));
    assert_eq!(capturing.through(400), all(1..401));
    assert!(first.acknowledged_ids().into_iter().eq(1..=300));
    assert_eq!(running.status().sources[0].plugin.failures, 0);
}

#[test]
fn packet_ids_in_no_order_cause_no_reconnect() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let _running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    (0..2000).for_each(|n| broker.connection(0).send(&numbered(n % 50 + 1, n.into())));
    assert_eq!(capturing.through(1999), all(0..2000));
    assert_eq!(broker.connections().len(), 1);
}

#[test]
#[ignore = "needs mosquitto"]
fn all_that_mosquitto_kept_while_the_wal_was_full_arrives_once() {
    const COUNT: u64 = 20_000;
    let broker = Mosquitto::setup().line("max_queued_messages 1000").start();
    let (out, folder) = (ScriptedBroker::start(Settings::default()), Scratch::default());
    let uplink = Relay::start(out.address()).unwrap();
    uplink.cut();
    let source = mqtt(&format!("url: '{}', client_id: in, topics: ['a/+']", broker.url()));
    let sink = mqtt_publish(&format!("url: '{}', client_id: out, topic: out", uplink.url()));
    let yaml = pipeline(&source, &sink) + "wal: { max_disk: 4MiB }";
    let running = InProcess::start(&folder, &yaml, &registry());
    running.wait_status(|status| status.sources[0].plugin.state == State::Running);

    let mut dice = fastrand::Rng::with_seed(1);
    let noise = (0..COUNT).map(|n| {
        let pad: String = std::iter::repeat_with(|| dice.alphanumeric()).take(1000).collect();
        format!(r#"{{"n":{n},"pad":"{pad}"}}"#)
    });
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", noise).unwrap();
    running.wait_status(|status| status.sources[0].plugin.state == State::Blocked);

    uplink.restore().unwrap();
    running.wait_status(|status| status.sinks[0].delivered >= COUNT);
    assert!(out.accepted().iter().map(|sent| number(&sent.payload)).eq(0..COUNT));
    assert!(broker.log().contains("being dropped"), "the broker discarded nothing");
}
