//! What a client does wrong costs that client alone.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use conformance::wait_until;
use thadam_mqtt::wire::{Connect, Request, Version, packet_size};

use crate::device::{Device, Hello, PINGREQ, packet, text, v5, v311};
use crate::fixture::Listener;

#[test]
fn a_bad_packet_closes_its_connection_with_a_code_after_what_came_before_is_acknowledged() {
    let listener = Listener::start("max_message_bytes: 1KiB");
    let mut bystander = listener.connect(v5("bystander"));
    let publish = |topic: &[u8], properties: &[u8]| packet(0x30, &[topic, properties]);
    let cases = [
        (vec![0x30, 0xff, 0xff, 0xff, 0xff, 1], 0x81),
        (packet(0x36, &[&text("a"), &[0, 1, 0]]), 0x81),
        (packet(0x32, &[&text("a"), &[0, 0, 0]]), 0x81),
        (publish(&text("a"), &[2, 0x7f, 0]), 0x81),
        (publish(&text("a"), &[4, 3, 0, 1, 0xff]), 0x81),
        (publish(&text("a"), &[4, 1, 0, 1, 0]), 0x82),
        (publish(&text(""), &[3, 0x23, 0, 1]), 0x94),
        (publish(&text("a/#"), &[0]), 0x90),
        (publish(&[0, 1, 0xff], &[0]), 0x90),
        (packet(0x82, &[&[0, 1, 0]]), 0x81),
        (v5("again").bytes(), 0x82),
        (bystander.message(0x30, "a", &[0; 1025]), 0x95),
        (vec![0x30, 0xff, 0xff, 0xff, 0x7f], 0x95),
    ];
    for (bad, reason) in &cases {
        let mut device = listener.connect(v5("bad"));
        let good = device.message(0x32, "a", b"good");
        assert_eq!(device.ask(&[&good[..], bad].concat()), [0x40, 2, 0, 1]);
        device.expect_disconnect(*reason);
    }
    listener.expect(&mut bystander, "a", &vec!["a good"; cases.len()]);
}

#[test]
fn one_connection_past_the_limit_is_told_that_the_server_is_busy() {
    let listener = Listener::start("max_connections: 2");
    let (mut first, second) = (listener.connect(v5("1")), listener.connect(v5("2")));
    let code = |hello| Device::connect(listener.address(), hello).1;
    assert_eq!([code(v5("3")), code(v311("3"))], [0x89, 3]);
    first.publish("a", b"1");
    drop(second);
    wait_until("its place is free", || code(v5("3")) == 0);
}

#[test]
fn a_client_that_drips_its_connect_is_closed() {
    let listener = Listener::start("");
    let mut slow = Device::open(listener.address(), 4);
    slow.socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let is_closed = |byte: &u8| {
        slow.send(&[*byte]);
        slow.socket.read(&mut [0]).is_ok_and(|count| count == 0)
    };
    assert!(v311("a name that takes a long time").bytes().iter().any(is_closed));
    listener.wait_for_count("login_timeouts", 1);
}

#[test]
fn a_client_that_never_reads_its_answers_is_closed() {
    let listener = Listener::start("");
    let mut deaf = listener.connect(v311("deaf"));
    let requests = PINGREQ.repeat(100_000);
    while deaf.socket.write_all(&requests).is_ok() {
        if listener.pipeline.status().sources[0].plugin.report.counters.contains_key("slow_clients")
        {
            break;
        }
    }
    listener.wait_for_count("slow_clients", 1);
    listener.connect(v311("other")).publish("a", b"1");
}

#[test]
fn stalled_large_messages_give_way_to_one_that_moves() {
    let listener = Listener::start("max_message_bytes: 1MiB, topics: [other]");
    let payload = vec![0; 1 << 20];
    let _stalled: Vec<_> = (0..5)
        .map(|_| {
            let mut device = listener.connect(v5(""));
            device.send(&device.message(0x32, "a", &payload)[..1 << 20]);
            device
        })
        .collect();
    listener.wait_for_count("over_budget", 1);
    wait_until("a whole message passes", || {
        let mut device = listener.connect(v5(""));
        device.ask(&device.message(0x32, "a", &payload)) == [0x40, 2, 0, 1]
    });
}

/// A whole session, with a few bytes changed, left out or added.
fn mutated(random: &mut fastrand::Rng) -> Vec<u8> {
    let hello =
        Hello { will: Some("w"), login: Some(("u", "p")), properties: &[0x21, 0, 9], ..v5("m") };
    let properties = [14, 2, 0, 0, 0, 9, 0x26, 0, 1, b'k', 0, 1, b'v', 1, 1];
    let mut bytes = [
        hello.bytes(),
        packet(0x82, &[&[0, 1, 0], &text("a/#"), &[1], &text("+"), &[0x2c]]),
        packet(0x35, &[&text("a/b"), &[0, 2], &properties, b"payload"]),
        vec![0x62, 2, 0, 2, 0x40, 2, 0, 1, 0xc0, 0],
        packet(0xa2, &[&[0, 3, 0], &text("a/#")]),
        vec![0xe0, 2, 4, 0],
    ]
    .concat();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..6) {
            0 => _ = bytes.remove(at),
            1 => bytes.insert(at, random.u8(..)),
            2 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn no_mutation_of_a_session_makes_the_parser_panic_or_pass_a_bad_topic() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut passed, mut refused) = (0, 0);
    for _ in 0..50_000 {
        let mut rest = &mutated(&mut random)[..];
        while let Some(packet) =
            packet_size(rest).ok().flatten().and_then(|size| rest.split_off(..size))
        {
            let will = Connect::read(packet).ok();
            let mut topics = Vec::from_iter(will.as_ref().and_then(|it| Some(it.will()?.topic)));
            for version in [Version::V5, Version::V311] {
                match Request::read(version, packet) {
                    Ok(Request::Publish { message, .. }) => topics.push(message.topic),
                    Ok(_) => {}
                    Err(_) => refused += 1,
                }
            }
            passed += topics.len();
            assert!(topics.iter().all(|it| !it.is_empty() && !it.contains(['+', '#', '\0'])));
        }
    }
    assert!(passed > 10_000 && refused > 10_000, "{passed} passed, and {refused} were refused");
}

#[test]
fn no_mutation_of_a_session_harms_another_client() {
    let listener = Listener::start("client_events: true, topics: [none]");
    let mut bystander = listener.connect(v5("bystander"));
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let mut device = Device::open(listener.address(), 5);
        device.send(&mutated(&mut random));
        device.socket.shutdown(Shutdown::Write).unwrap();
        device.socket.read_to_end(&mut Vec::new()).unwrap();
    }
    listener.expect(&mut bystander, "none", &[]);
}
