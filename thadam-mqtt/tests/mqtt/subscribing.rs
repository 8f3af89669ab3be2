//! The source, on a broker that shows each packet and misbehaves on demand.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use conformance::scripted::{Packet, Publish, ScriptedBroker, Settings};
use conformance::{PATIENCE, wait_until};

use crate::support::*;

#[test]
fn the_session_is_persistent_and_wide_and_outlives_a_stop() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    capturing.start_ready(&broker.url(), "topics: ['a/+']").stop();
    let first = broker.connection(0);
    let connect = first.connect();
    assert_eq!((connect.clean_start, connect.session_expiry), (false, Some(7 * 86_400)));
    assert_eq!((connect.receive_maximum, connect.maximum_packet_size), (Some(u16::MAX), None));
    wait_until("it has left", || !first.is_open());
    assert!(matches!(
        first.packets()[1..],
        [Packet::Subscribe { .. }, Packet::Disconnect { code: 0 }]
    ));

    // These come straight after the CONNACK, before any SUBACK.
    (0..5000).for_each(|n| broker.publish(reading("a/1", n)));
    let _running = capturing.start(&broker.url(), "topics: ['a/+']");
    assert_eq!(capturing.through(4999), all(0..5000));
    wait_until("all are acknowledged", || broker.owed(&connect.client_id) == 0);
    assert!(broker.connection(1).acknowledged_ids().into_iter().eq(1..=5000));
}

#[test]
fn overlapping_filters_give_one_event_for_each_message() {
    for copy_per_filter in [false, true] {
        let broker = ScriptedBroker::start(Settings { copy_per_filter, ..Settings::default() });
        let capturing = Capturing::default();
        let _running = capturing.start_ready(&broker.url(), "topics: ['a/+', '+/b', '#']");
        let published: Vec<u64> = (0..3000).map(|n| n / 2).chain([9999]).collect();
        published.iter().for_each(|n| broker.publish(reading("a/b", *n)));
        assert_eq!(capturing.through(9999), published);
        wait_until("copies are acknowledged too", || {
            broker.owed(&broker.connection(0).connect().client_id) == 0
        });
    }
}

#[test]
fn copies_need_not_be_adjacent_and_a_lone_copy_is_kept() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let _running = capturing.start_ready(&broker.url(), "topics: ['a/+', '+/b']");
    let held = broker.subscriptions(&broker.connection(0).connect().client_id);
    let [a, b] = [0, 1].map(|index| held[index].id.unwrap());
    let dropped = a ^ b;
    let copies = [(0, a), (0, a), (1, b), (0, b), (0, b), (1, b), (2, dropped), (2, a), (3, a)];
    for (id, (n, subscription)) in (1..).zip(copies) {
        let copy = Publish { id, subscription_ids: vec![subscription], ..reading("a/b", n) };
        broker.connection(0).send(&copy);
    }
    assert_eq!(capturing.through(3), [0, 0, 1, 1, 2, 2, 3]);
}

#[test]
fn subscription_identifiers_are_not_forced_on_a_broker() {
    let settings = Settings { subscription_ids_available: false, ..Settings::default() };
    let broker = ScriptedBroker::start(settings);
    Capturing::default().start_ready(&broker.url(), "topics: ['a/+', '+/b']").stop();
    assert_eq!(broker.violations(), [""; 0]);
}

#[test]
fn a_retained_message_is_captured_once_over_three_restarts() {
    for protocol in PROTOCOLS {
        let (broker, capturing) =
            (ScriptedBroker::start(Settings::default()), Capturing::default());
        broker.publish(reading("a/1", 0).retained());
        for start in 1..=4 {
            let keys = format!("topics: ['a/+'], protocol: {protocol}");
            let _running = capturing.start_ready(&broker.url(), &keys);
            broker.publish(reading("a/2", start));
            assert_eq!(capturing.through(start), all(0..start + 1));
        }
    }
}

#[test]
fn a_broker_that_accepts_and_then_closes_is_retried_after_the_longest_pause() {
    let settings =
        Settings { closes_after: Some(Duration::from_millis(100)), ..Settings::default() };
    let (broker, capturing) = (ScriptedBroker::start(settings), Capturing::default());
    let running = capturing.start(&broker.url(), "topics: ['a/+']");
    assert!(
        broker.connection(5).opened() - broker.connection(4).opened() > Duration::from_millis(450)
    );
    assert_says(last_error(&running), "duplicate client id");
}

#[test]
fn a_subscription_that_is_never_answered_times_out() {
    let broker =
        ScriptedBroker::start(Settings { answers_subscribe: false, ..Settings::default() });
    let capturing = Capturing::default();
    let running = capturing.start(&broker.url(), "topics: [a], connect_timeout: 2");
    assert_says(last_error(&running), "no answer to a subscription");
}

#[test]
fn qos_0_survives_a_lost_connection_and_a_stop() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let send = |connection, n| {
        broker.connection(connection).send(&Publish { qos: 0, ..reading("a/1", n) })
    };
    // Only the first message after a start is synced without lingering.
    let start = || capturing.start_with(&broker.url(), "topics: ['a/+']", "wal: { linger: 1s }");
    let running = start();
    running.wait_ready();
    send(0, 0);
    capturing.through(0);
    (1..100).for_each(|n| send(0, n));
    broker.connection(0).close();

    wait_until("it is back", || broker.connection(1).packets().len() > 1);
    (100..200).for_each(|n| send(1, n));
    running.stop();
    let _running = start();
    assert_eq!(capturing.through(199), all(0..200));
}

#[test]
fn a_topic_that_is_not_utf8_is_quarantined_and_acknowledged() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+'], protocol: v311");
    broker.connection(0).send_raw(*b"\x32\x09\x00\x03a/\xff\x00\x07{}");
    running.wait_status(|status| status.sinks[0].quarantined == 1);
    let entry = &running.quarantined()[0];
    assert_eq!((entry.topic.as_str(), &entry.payload[..]), ("a/\u{fffd}", &b"{}"[..]));
    assert_says(&entry.reason, "not UTF-8");
    wait_until("it is acknowledged", || broker.connection(0).acknowledged_ids() == [7]);
}

#[test]
fn a_malformed_packet_ends_the_connection_and_what_came_before_it_is_kept() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+'], protocol: v311");
    broker.connection(0).send_raw(*b"\x30\x0c\x00\x03a/1{\"n\":0}\x30\xff\xff\xff\xff\xff");
    assert_says(last_error(&running), "the broker sent a length");
    running.wait_ready();
    broker.publish(reading("a/1", 1));
    assert_eq!(capturing.through(1), [0, 1]);
}

#[test]
fn qos_2_that_another_program_left_in_the_session_is_completed() {
    let (listener, capturing) = (TcpListener::bind("127.0.0.1:0").unwrap(), Capturing::default());
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    let _running = capturing.start(&url, "topics: [a], protocol: v311");
    let (mut socket, _) = listener.accept().unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for (said, answer) in [
        (&b"\x20\x02\x01\x00\x34\x0c\x00\x01a\x00\x07{\"n\":0}"[..], b"\x50\x02\x00\x07"),
        (b"\x62\x02\x00\x07", b"\x70\x02\x00\x07"),
    ] {
        socket.write_all(said).unwrap();
        read_through(&mut socket, answer);
    }
    assert_eq!(capturing.through(0), [0]);
}

#[test]
fn a_flood_at_qos_0_does_not_keep_the_source_from_pinging() {
    let (listener, capturing) = (TcpListener::bind("127.0.0.1:0").unwrap(), Capturing::default());
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    let _running =
        capturing.start(&url, "topics: [a], protocol: v311, keep_alive: 1, retained: skip");
    let (mut socket, _) = listener.accept().unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(b"\x20\x02\x00\x00\x90\x03\x00\x01\x01").unwrap();
    let (mut flooding, flood) = (socket.try_clone().unwrap(), b"\x31\x03\x00\x01a".repeat(1 << 20));
    std::thread::spawn(move || while flooding.write_all(&flood).is_ok() {});
    read_through(&mut socket, b"\xc0\x00\xc0\x00");
}

/// Each connection from now on gets `messages` first, as if its session had held them.
fn reconnect_with(broker: &ScriptedBroker, messages: Vec<Publish>) {
    broker.on_connect(move |connection| {
        (100..)
            .zip(messages.clone())
            .for_each(|(id, sent)| connection.send(&Publish { id, ..sent }));
    });
}

#[test]
fn retained_messages_that_an_interruption_left_at_the_broker_are_captured() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    let keys = "topics: ['a/+'], protocol: v311";
    capturing.start_ready(&broker.url(), keys).stop();
    let [in_flight, queued] = [0, 1].map(|n| reading(&format!("a/{n}"), n).retained());
    reconnect_with(&broker, vec![again(in_flight), queued, reading("a/2", 2)]);
    let _running = capturing.start(&broker.url(), keys);
    assert_eq!(capturing.through(2), [0, 1, 2]);
}

#[test]
fn retained_messages_of_a_new_filter_are_captured_from_behind_an_interrupted_backlog() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    capturing.start_ready(&broker.url(), "topics: ['a/+'], protocol: v311").stop();
    let keys = "topics: ['a/+', 'b/+'], protocol: v311";
    capturing.start_ready(&broker.url(), keys).stop();
    for (first, captured) in [(0, vec![0, 1, 2]), (3, vec![0, 1, 2, 3, 5])] {
        let [in_flight, live] = [first, first + 2].map(|n| reading("a/1", n));
        reconnect_with(&broker, vec![again(in_flight), reading("b/1", first + 1).retained(), live]);
        let _running = capturing.start_ready(&broker.url(), keys);
        assert_eq!(capturing.through(first + 2), captured);
    }
}

fn read_through(socket: &mut TcpStream, last: &[u8]) {
    let mut heard = Vec::new();
    while !heard.ends_with(last) {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        heard.extend(byte);
    }
}
