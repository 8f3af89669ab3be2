//! Publishing, wills, takeover and keep-alive.

use std::thread;

use crate::device::{Device, Hello, packet, text, v5, v311};
use crate::fixture::Listener;

#[test]
fn a_message_is_captured_with_its_flags_properties_and_client() {
    let listener = Listener::start("");
    // With no password file, nothing vouches for a name.
    let mut device = listener.connect(Hello { login: Some(("ann", "x")), ..v5("pump") });
    device.send(&packet(0x31, &[&text("a"), &[4, 3, 0, 1, b'x'], b"1"]));
    device.publish("a", b"2");
    listener.connect(v311("fan")).publish("a", b"3");
    let attributes: Vec<_> = listener.captured(3).into_iter().map(|it| it.attributes).collect();
    let first = r#"[Qos(0), Retain, Properties([3, 0, 1, 120]), ClientId("pump")]"#;
    assert_eq!(
        attributes,
        [first, r#"[Qos(1), ClientId("pump")]"#, r#"[Qos(1), ClientId("fan")]"#]
    );
}

#[test]
fn many_devices_are_each_acknowledged_and_captured_in_order() {
    let listener = Listener::start("");
    thread::scope(|scope| {
        for name in (0..20).map(|number| number.to_string()) {
            let mut device = listener.connect(v311(&name));
            scope.spawn(move || {
                let ids = || (1..=500u16).map(u16::to_be_bytes);
                let message = |id: [u8; 2]| packet(0x32, &[&text(&name), &id, &id, &[0; 100]]);
                device.send(&ids().flat_map(message).collect::<Vec<_>>());
                ids().for_each(|id| assert_eq!(device.receive(), packet(0x40, &[&id])));
            });
        }
    });
    let mut last = [0; 20];
    for captured in listener.captured(10_000) {
        let last = &mut last[captured.topic.parse::<usize>().unwrap()];
        *last += 1;
        assert_eq!(captured.payload[..2], u16::to_be_bytes(*last));
    }
}

#[test]
fn a_repeat_at_qos_2_is_captured_once_until_its_id_is_released() {
    let listener = Listener::start("");
    let mut device = listener.connect(v311("plc"));
    for (first, payload) in [(0x34, b"1"), (0x3c, b"1")] {
        assert_eq!(device.ask(&device.message(first, "a", payload)), [0x50, 2, 0, 1]);
    }
    for _ in 0..2 {
        assert_eq!(device.ask(&[0x62, 2, 0, 1]), [0x70, 2, 0, 1]);
    }
    assert_eq!(device.ask(&device.message(0x34, "a", b"2")), [0x50, 2, 0, 1]);
    listener.expect(&mut device, "a", &["a 1", "a 2"]);
}

#[test]
fn packets_may_be_cut_anywhere_and_followed_at_once_by_a_goodbye() {
    let listener = Listener::start("");
    for piece in [1, 7, 1000] {
        let mut device = Device::open(listener.address(), 4);
        let bytes = [v311("").bytes(), device.message(0x32, "a", b"1"), vec![0xe0, 0]].concat();
        bytes.chunks(piece).for_each(|bytes| device.send(bytes));
        let replies = [device.receive(), device.receive(), device.receive()];
        assert_eq!(replies, [vec![0x20, 2, 0, 0], vec![0x40, 2, 0, 1], vec![]]);
    }
    listener.expect(&mut listener.connect(v5("")), "a", &["a 1"; 3]);
}

#[test]
fn a_will_is_captured_unless_its_client_says_goodbye() {
    let listener = Listener::start("");
    let with_will = |topic| listener.connect(Hello { will: Some(topic), ..v5(topic) });
    assert!(with_will("polite").ask(&[0xe0, 0]).is_empty());
    assert!(with_will("asked").ask(&[0xe0, 1, 4]).is_empty());
    drop(with_will("dropped"));
    listener.captured(2);
    listener.expect(&mut listener.connect(v5("")), "a", &["asked gone", "dropped gone"]);
}

#[test]
fn a_newcomer_takes_over_and_the_old_will_comes_before_its_messages() {
    let listener = Listener::start("");
    let mut old = listener.connect(Hello { will: Some("state"), ..v5("pump") });
    let mut new = Device::open(listener.address(), 5);
    new.ask(&[v5("pump").bytes(), new.message(0x30, "state", b"back")].concat());
    old.expect_disconnect(0x8e);
    listener.expect(&mut new, "a", &["state gone", "state back"]);
}

#[test]
fn a_client_that_outstays_its_keep_alive_is_disconnected_and_its_will_captured() {
    let listener = Listener::start("");
    let mut unhurried = listener.connect(v5("no keep-alive"));
    let mut silent = listener.connect(Hello { keep_alive: 1, will: Some("state"), ..v5("silent") });
    silent.expect_disconnect(0x8d);
    listener.expect(&mut unhurried, "a", &["state gone"]);
}

#[test]
fn a_client_with_no_id_is_given_one_unless_it_wants_its_session_kept() {
    let listener = Listener::start("");
    let connack = Device::open(listener.address(), 5).ask(&v5("").bytes());
    assert!(String::from_utf8_lossy(&connack).contains("thadam-"));
    let mut both = [listener.connect(v311("")), listener.connect(v311(""))];
    both.iter_mut().for_each(Device::expect_nothing);
    assert_eq!(Device::connect(listener.address(), Hello { clean: false, ..v311("") }).1, 2);
    assert_eq!(Device::connect(listener.address(), Hello { level: 6, ..v311("a") }).1, 1);
}

#[test]
fn a_stop_tells_clients_why_and_publishes_no_will() {
    let listener = Listener::start("");
    let mut device = listener.connect(Hello { will: Some("state"), ..v5("pump") });
    let listener = listener.restart();
    device.expect_disconnect(0x8b);
    listener.expect(&mut listener.connect(v5("pump")), "a", &[]);
}
