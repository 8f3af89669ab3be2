//! Versions, refusals and limits in a broker's CONNACK.

use conformance::scripted::{Packet, Refusal, ScriptedBroker, Settings, Version};
use conformance::{PATIENCE, wait_until};
use thadam_core::plugin::Severity::{Fatal, Transient};

use crate::support::*;

fn versions(broker: &ScriptedBroker) -> Vec<Version> {
    broker.connections().iter().map(|connection| connection.connect().version).collect()
}

#[test]
fn auto_falls_back_on_a_refusal_and_tries_5_again_next_time() {
    for refusal in [Refusal::OldConnack, Refusal::NewConnack] {
        let broker =
            ScriptedBroker::start(Settings { refuses_v5: Some(refusal), ..Default::default() });
        let mut driven = Driven::new(&broker.url(), "");
        driven.deliver(&mut driven.readings(0..3), 1);
        assert_eq!(driven.protocol(), "v311");

        broker.set(|settings| settings.refuses_v5 = None);
        driven.open().unwrap();
        assert_eq!(driven.protocol(), "v5");
        assert_eq!(versions(&broker), [Version::V5, Version::V311, Version::V5]);
    }
}

#[test]
fn nothing_else_causes_a_fall_back() {
    for (refusal, protocol, severity, advice) in [
        (Refusal::Close, "auto", Transient, "`protocol: v311`"),
        (Refusal::OldConnack, "v5", Fatal, "set `protocol`"),
    ] {
        let broker =
            ScriptedBroker::start(Settings { refuses_v5: Some(refusal), ..Default::default() });
        let failure =
            Driven::new(&broker.url(), &format!("protocol: {protocol}")).open().unwrap_err();
        assert_eq!((failure.severity, versions(&broker)), (severity, vec![Version::V5]));
        assert_says(failure, advice);
    }
}

#[test]
fn a_refusal_is_fatal_unless_it_may_pass() {
    let broker = ScriptedBroker::start(Settings::default());
    for (protocol, codes, severity) in [
        ("v311", &[3][..], Transient),
        ("v311", &[1, 2, 4, 5], Fatal),
        ("v5", &[0x80, 0x83, 0x88, 0x89, 0x97, 0x9c, 0x9f], Transient),
        ("v5", &[0x85, 0x86, 0x87, 0x8a, 0x8c, 0x9d, 0xfe], Fatal),
    ] {
        let mut driven = Driven::new(&broker.url(), &format!("protocol: {protocol}"));
        for &code in codes {
            broker.set(|settings| settings.connack_code = code);
            assert_eq!(driven.open().unwrap_err().severity, severity, "{code:#x}");
        }
    }
}

#[test]
fn the_brokers_limits_are_kept() {
    let limits = Settings {
        receive_maximum: Some(3),
        maximum_packet_size: Some(1000),
        ..Default::default()
    };
    let broker = ScriptedBroker::start(limits);
    let mut driven = Driven::new(&broker.url(), "");
    let mut batch = driven.batch((0..300).map(|n| ("r1", padded(n, 700 + n as usize))));
    let rejected = driven.deliver(&mut batch, 1);
    assert_says(&rejected[0].reason, "has 1001 bytes, over the broker's Maximum Packet Size");
    assert_eq!([accepted(&broker), numbers_of(&rejected)].concat(), all(0..300));
    assert_eq!(broker.violations(), [""; 0]);
}

#[test]
fn the_brokers_keep_alive_is_kept() {
    let settings =
        Settings { server_keep_alive: Some(1), answers_pings: false, ..Default::default() };
    let broker = ScriptedBroker::start(settings);
    let mut driven = Driven::new(&broker.url(), "keep_alive: 1h");
    driven.open().unwrap();
    assert_says(driven.idle(PATIENCE).unwrap(), "no answer to a ping within 1s");
}

#[test]
fn a_sink_starts_clean_with_its_defaults_and_says_goodbye() {
    let broker = ScriptedBroker::start(Settings::default());
    let mut driven = Driven::new(&broker.url(), "");
    driven.deliver(&mut driven.readings(0..1), 1);
    driven.close();
    let connection = broker.connection(0);
    let (connect, publish) = (connection.connect(), &connection.publishes()[0]);
    assert_eq!((connect.clean_start, connect.session_expiry, connect.keep_alive), (true, None, 30));
    assert_eq!((publish.qos, publish.retain), (1, false));
    wait_until("it says so", || {
        connection.packets().last() == Some(&Packet::Disconnect { code: 0 })
    });
}

#[test]
fn a_takeover_names_the_client_id() {
    let broker = ScriptedBroker::start(Settings::default());
    let [mut first, mut second] = [(); 2].map(|()| Driven::new(&broker.url(), ""));
    first.open().unwrap();
    second.open().unwrap();
    assert_says(first.idle(PATIENCE).unwrap(), "duplicate client id `out`");
}
