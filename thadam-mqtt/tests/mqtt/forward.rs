//! What `mqtt_forward` sends for each message or event.

use std::time::{Duration, SystemTime};

use conformance::scripted::{Answer, Publish, ScriptedBroker, Settings};
use conformance::{InProcess, Scratch, wait_until};
use thadam_core::message::{Captured, Message, nanoseconds};
use thadam_plugin::attribute::{Attribute, AttributeWriter};

use crate::support::*;

const CONTENT_TYPE: &[u8] = b"\x03\0\x03a/b";

fn broker() -> ScriptedBroker {
    ScriptedBroker::start(Settings::default())
}

fn topics(broker: &ScriptedBroker) -> Vec<String> {
    broker.accepted().into_iter().map(|publish| publish.topic).collect()
}

fn attributes(all: &[Attribute<'_>]) -> AttributeWriter {
    let mut writer = AttributeWriter::default();
    all.iter().for_each(|attribute| writer.push(*attribute));
    writer
}

fn expiring_in(seconds: u32) -> Vec<u8> {
    [CONTENT_TYPE, &[0x02], &seconds.to_be_bytes()].concat()
}

#[test]
fn with_no_other_key_it_sends_each_message_as_it_was_captured() {
    // Their total size takes two bytes.
    let properties = [CONTENT_TYPE, b"\x26\0\x01k\0\xc8", &[b'v'; 200]].concat();
    let flagged = attributes(&[Attribute::Retain, Attribute::Properties(&properties)]);
    let messages = [
        Message::new("$aws/things/a", b"\xff\0"),
        Message::new("/a//100%/", b"").with_attributes(flagged.attributes()),
    ];
    for (protocol, properties) in [("v5", &properties[..]), ("v311", b"")] {
        let broker = broker();
        let keys = format!("protocol: {protocol}");
        let mut driven = Driven::forward(&broker.url(), &[BYTES], &keys);
        assert_eq!(driven.write(&mut driven.batch_of(messages)).unwrap(), []);
        let sent = broker.accepted().into_iter().map(|sent| Publish { id: 0, ..sent });
        let second = Publish { properties: properties.into(), ..Publish::new("/a//100%/", "") };
        let expected = [Publish::new("$aws/things/a", *b"\xff\0"), second.retained()];
        assert_eq!(sent.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn the_retain_flag_follows_the_source_only_for_raw_payloads_unless_it_is_set() {
    let flagged = attributes(&[Attribute::Retain]);
    let plain = Message::new("a", b"{}");
    for (keys, has_retain, expected) in [
        ("", true, [false, true]),
        ("", false, [false, false]),
        ("retain: false", true, [false, false]),
        ("retain: true", true, [true, true]),
        ("payload: json", true, [false, false]),
        ("payload: record, retain: source", true, [false, true]),
    ] {
        let broker = broker();
        broker.set(|settings| settings.retain_available = has_retain);
        let mut driven = Driven::forward(&broker.url(), &[IMU], keys);
        let messages = [plain, plain.with_attributes(flagged.attributes())];
        driven.write(&mut driven.batch_of(messages)).unwrap();
        let flags: Vec<_> = broker.accepted().iter().map(|sent| sent.retain).collect();
        assert_eq!(flags, expected, "{keys}");
    }
}

#[test]
fn a_raw_message_goes_once_and_all_its_events_share_its_fate() {
    let elements = "id: each, match: { source: fleet }, explode: { path: /list }";
    let broker = answering(|_, sent| match sent.topic.as_str() {
        "robots/denied" => Answer::Refuse(0x87),
        _ => Answer::Accept,
    });
    let mut driven = Driven::forward(&broker.url(), &[IMU, elements, BYTES], "");
    let message = |n| format!(r#"{{"n":{n},"list":[1,2]}}"#);
    let mut batch = driven.batch([("a", message(0)), ("denied", message(1)), ("a", message(2))]);
    assert_eq!(numbers_of(&driven.deliver(&mut batch, 1)), [1; 4]);
    assert_eq!(sent_on(&broker, 0), [0, 1, 2]);
}

#[test]
fn an_expiry_shrinks_by_the_wait_and_what_has_expired_is_counted_and_not_sent() {
    let broker = broker();
    let mut driven = Driven::forward(&broker.url(), &[IMU, BYTES], "");
    let an_hour_ago = nanoseconds(SystemTime::now() - Duration::from_secs(3600));
    let mut batch = driven.batch_of([]);
    // The last was captured before the clock was set, so its age is unknown.
    for (expiry, time_ns) in [(10_000, an_hour_ago), (60, an_hour_ago), (60, 1)] {
        let attributes = attributes(&[Attribute::Properties(&expiring_in(expiry))]);
        let message = Message::new("a", b"{}").with_attributes(attributes.attributes());
        batch.push(&Captured { source: "fleet", time_ns, message, ..Captured::default() }, None);
    }
    assert_eq!(driven.write(&mut batch).unwrap(), []);
    let [shrunk, whole] = &broker.accepted()[..] else { panic!("{:?}", broker.accepted()) };
    assert!((6300..=6400).any(|left| shrunk.properties == expiring_in(left)));
    assert_eq!(whole.properties, expiring_in(60));
    assert_eq!(batch.expired(), 2, "an event for each dataset");
}

#[test]
fn what_a_payload_puts_in_a_topic_is_percent_encoded() {
    let named = "id: named, match: { source: fleet }, identity: { name: '{/name}', \
                 site: '{topic.1}', tag: { template: '{/name}', split: . } }";
    for (template, name, topic) in [
        ("plant/{name}", "Inverter #2", "plant/Inverter %232"),
        ("{name}/{name}", "$a/b+c%", "%24a%2Fb%2Bc%25/$a%2Fb%2Bc%25"),
        ("/{name}", r"\u0000\n\u0085é", "/%00%0A%C2%85é"),
        ("{site}/{tag}", "line/1.pump", "50%/line%2F1/pump"),
        ("$x/{_topic}//", "a", "$x/robots/50%//"),
    ] {
        let broker = broker();
        let mut driven = Driven::forward(&broker.url(), &[named], &format!("topic: '{template}'"));
        driven.deliver(&mut driven.batch([("50%", format!(r#"{{"name":"{name}"}}"#))]), 1);
        assert_eq!(topics(&broker), [topic]);
    }
}

#[test]
fn an_event_with_no_legal_topic_is_rejected_alone() {
    let broker = broker();
    let mut driven = Driven::forward(&broker.url(), &[IMU], "topic: '{robot}/{_topic}'");
    let mut batch = driven.batch(["", "a", "a\tb"].into_iter().zip(readings(0..3)));
    let rejected = driven.deliver(&mut batch, 1);
    assert_says(&rejected[0].reason, "lacks the level `robot`");
    assert_says(&rejected[1].reason, "control character");
    assert_eq!((numbers_of(&rejected), accepted(&broker)), (vec![0, 2], vec![1]));

    let mut driven = Driven::forward(&broker.url(), &[BYTES], "");
    let rejections = driven.write(&mut driven.batch_of([Message::new("", b"")])).unwrap();
    assert_says(&rejections[0].reason, "topic is empty");
}

#[test]
fn each_dataset_has_its_own_topic_on_one_connection() {
    let broker = broker();
    let other = "id: other, match: { source: fleet }";
    let keys = "payload: record, topic: { other: '{dataset}', imu: 'r/{robot}' }";
    let mut driven = Driven::forward(&broker.url(), &[IMU, other], keys);
    driven.deliver(&mut driven.readings(0..1), 1);
    let sent: Vec<_> = broker.accepted().into_iter().map(|it| Publish { id: 0, ..it }).collect();
    let expected = [("r/r1", r#"{"robot":"r1","n":0}"#), ("other", r#"{"n":0}"#)];
    assert_eq!(sent, expected.map(|(topic, payload)| Publish::new(topic, payload)));
    assert_eq!(broker.connections().len(), 1);
}

#[test]
fn the_status_topic_says_online_first_and_offline_last() {
    for (protocol, qos) in [("v5", 1), ("v311", 1), ("v5", 0)] {
        let broker = broker();
        let keys = format!("status_topic: box/state, protocol: {protocol}, qos: {qos}");
        let mut driven = Driven::forward(&broker.url(), &[IMU], &keys);
        driven.deliver(&mut driven.readings(0..1), 1);
        driven.close();
        wait_until("all three arrive", || broker.accepted().len() == 3);
        let sent = broker.accepted().into_iter().map(|it| (it.topic, it.payload, it.retain));
        let expected = [
            ("box/state", "online", true),
            ("robots/r1", r#"{"n":0}"#, false),
            ("box/state", "offline", true),
        ];
        assert!(sent.eq(expected.map(|(topic, text, retain)| (topic.into(), text.into(), retain))));
        assert_eq!(broker.violations(), [""; 0]);
    }
}

#[test]
fn a_status_that_is_refused_holds_up_no_event() {
    let broker = answering(|_, sent| match sent.retain {
        true => Answer::Refuse(0x87),
        false => Answer::Accept,
    });
    let mut driven = Driven::forward(&broker.url(), &[IMU], "status_topic: box/state");
    assert_eq!(driven.deliver(&mut driven.readings(0..3), 1), []);
    assert_eq!(accepted(&broker), all(0..3));
}

#[test]
fn a_topic_that_the_broker_never_answers_holds_up_no_other() {
    let broker = answering(|_, sent| match sent.topic.as_str() {
        "out/ignored" => Answer::Withhold,
        _ => Answer::Accept,
    });
    let folder = Scratch::default();
    let source = "kind: file, config: { path: in.jsonl, follow: true }";
    let dataset = "id: imu, match: { source: fleet }, identity: { robot: '{/robot}' }";
    let keys = "client_id: out, topic: 'out/{robot}', request_timeout: 1";
    let sink = mqtt_publish(&format!("url: '{}', {keys}", broker.url()));
    let line = |(n, robot)| format!(r#"{{"n":{n},"robot":"{robot}"}}"#);
    add_lines(&folder, [(0, "a"), (1, "ignored"), (2, "a")].map(line));
    let running = InProcess::start(&folder, &pipeline_of(source, &[dataset], &sink), &registry());
    running.wait_status(|status| status.sinks[0].plugin.failures >= 2);
    add_lines(&folder, [line((3, "a"))]);
    running.wait_status(|status| status.sinks[0].quarantined == 1);
    assert_says(&running.quarantined()[0].reason, "though the broker answers pings");
    wait_until("the others arrive", || accepted(&broker) == [0, 2, 3]);
}
