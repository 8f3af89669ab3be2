//! Live and retained messages on their way to subscribers.

use conformance::wait_until;

use crate::device::{Hello, packet, text, v5, v311};
use crate::fixture::Listener;

#[test]
fn a_command_outside_topics_reaches_its_device_once_and_is_not_captured() {
    let listener = Listener::start("topics: ['data/#']");
    let (mut pump, mut cloud) = (listener.connect(v311("pump")), listener.connect(v5("cloud")));
    assert_eq!([pump.subscribe("cmd/#", 0), pump.subscribe("cmd/+", 2)], [0, 1]);
    cloud.publish("cmd/pump", b"stop");
    pump.expect_message(0x32, "cmd/pump", b"stop");

    assert_eq!(pump.ask(&packet(0xa2, &[&[0, 2], &text("cmd/+")])), [0xb0, 2, 0, 2]);
    let large = vec![7; 3 << 20];
    cloud.publish("cmd/pump", &large);
    assert!(pump.receive() == pump.message(0x30, "cmd/pump", &large));
    pump.expect_nothing();
    listener.expect(&mut pump, "data/pump", &[]);
}

#[test]
fn shared_and_invalid_filters_are_refused_by_their_codes() {
    let listener = Listener::start("");
    let (mut new, mut old) = (listener.connect(v5("new")), listener.connect(v311("old")));
    assert_eq!([new.subscribe("$share/g/a", 0), new.subscribe("a/#/b", 0)], [0x9e, 0x8f]);
    assert_eq!(old.subscribe("$share/g/a", 0), 0x80);
}

#[test]
fn a_subscriber_gets_no_more_than_its_window_and_nothing_above_its_size() {
    let listener = Listener::start("");
    let limits = [0x21, 0, 1, 0x27, 0, 0, 0, 50];
    let mut small = listener.connect(Hello { properties: &limits, ..v5("small") });
    small.subscribe("a", 1);
    let mut sender = listener.connect(v5("sender"));
    [&[0; 100][..], b"1", b"2"].iter().for_each(|payload| sender.publish("a", payload));
    small.expect_message(0x32, "a", b"1");
    small.expect_nothing();
    assert_eq!(small.ask(&[0x40, 2, 0, 1]), packet(0x32, &[&text("a"), &[0, 2, 0], b"2"]));
}

#[test]
fn a_bridge_or_a_client_that_asks_does_not_get_its_own_messages_back() {
    let listener = Listener::start("");
    for (hello, options) in [(Hello { level: 0x84, ..v311("bridge") }, 0), (v5("asks"), 4)] {
        let mut device = listener.connect(hello);
        device.subscribe("#", options);
        device.publish("a", b"1");
        device.expect_nothing();
    }
}

#[test]
fn retained_messages_are_replaced_deleted_and_kept_across_a_restart() {
    let listener = Listener::start("");
    let mut device = listener.connect(v5("device"));
    for (topic, payload) in
        [("a", "0"), ("a/1", "old"), ("a/1", "new"), ("a/2", "x"), ("a/2", ""), ("ab", "x")]
    {
        device.retain(topic, payload.as_bytes());
    }
    let listener = listener.restart();
    let mut late = listener.connect(v311("late"));
    late.subscribe("a/#", 0);
    late.expect_message(0x31, "a", b"0");
    late.expect_message(0x31, "a/1", b"new");
    late.expect_nothing();
}

#[test]
fn a_retained_message_is_saved_without_a_stop_and_dropped_when_it_expires() {
    let listener = Listener::start("");
    let mut device = listener.connect(v5("device"));
    device.ask(&packet(0x33, &[&text("brief"), &[0, 1], &[5, 2, 0, 0, 0, 1], b"x"]));
    device.retain("lasting", b"x");
    let state = listener.folder.path("data/sources/devices.state");
    wait_until("it is saved", || state.exists());
    device.subscribe("#", 0);
    device.expect_message(0x31, "lasting", b"x");
    device.expect_nothing();
}

#[test]
fn a_retained_message_with_no_room_is_captured_and_its_old_value_removed() {
    let listener = Listener::start("max_retained_bytes: 1KiB");
    let mut device = listener.connect(v5("device"));
    device.retain("a", b"old");
    device.retain("a", &[1; 2000]);
    device.subscribe("a", 0);
    device.expect_nothing();
    assert_eq!(listener.captured(2)[1].payload, [1; 2000]);
    listener.wait_for_count("not_retained", 1);
}

#[test]
fn a_subscriber_that_never_reads_is_disconnected_and_holds_nobody_up() {
    let listener = Listener::start("topics: [state]");
    let mut deaf = listener.connect(Hello { will: Some("state"), ..v311("deaf") });
    deaf.subscribe("a", 0);
    let mut sender = listener.connect(v311("sender"));
    (0..400).for_each(|_| sender.publish("a", &[0; 100_000]));
    listener.wait_for_count("slow_clients", 1);
    listener.expect(&mut sender, "state", &["state gone"]);
}
