//! The scripted broker, against clients that share no code with it.

use std::process::Command;

use conformance::scripted::{Answer, Publish, ScriptedBroker, Settings, Version};
use conformance::{Output, Publisher, QoS, Relay, Subscriber, wait_until};
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, SubscribeProperties};
use rumqttc::v5::{self, Event};

#[test]
fn it_routes_and_retains_as_a_broker_does() {
    let broker = ScriptedBroker::start(Settings { window: 2, ..Settings::default() });
    broker.publish(Publish::new("a/old", "kept").retained());
    let subscriber = Subscriber::connect(broker.address(), "a/+").unwrap();
    let publisher = Publisher::connect(broker.address()).unwrap();
    publisher.publish("a/b/c", "unmatched").unwrap();
    publisher.publish_all("a/b", ["1", "2", "3"]).unwrap();

    let received = subscriber.wait_for(4).unwrap();
    let seen: Vec<_> = received.iter().map(|got| (&got.payload[..], got.retain)).collect();
    assert_eq!(seen, [(&b"kept"[..], true), (b"1", false), (b"2", false), (b"3", false)]);
    assert_eq!(broker.violations(), [""; 0]);
}

#[test]
fn a_withheld_publish_is_taken_only_when_accepted() {
    let broker = ScriptedBroker::start(Settings::default());
    broker.on_publish(|_, _| Answer::Withhold);
    let publisher = Publisher::connect(broker.address()).unwrap();
    for payload in ["first", "second"] {
        publisher.send("a", payload, QoS::AtLeastOnce, false).unwrap();
    }
    let connection = broker.connection(0);
    wait_until("both are in flight", || connection.most_in_flight() == 2);
    assert_eq!((publisher.acknowledged(), broker.accepted().len()), (0, 0));

    connection.publishes().iter().rev().for_each(|publish| connection.accept(publish));
    publisher.flush().unwrap();
    assert_eq!(broker.accepted()[0].payload, b"second");
}

#[test]
fn a_reused_packet_id_is_a_violation() {
    use std::io::Write;

    let broker = ScriptedBroker::start(Settings::default());
    broker.on_publish(|_, _| Answer::Withhold);
    let publish = Publish { id: 7, ..Publish::new("a", "b") }.encode(Version::V311);
    let mut client = std::net::TcpStream::connect(broker.address()).unwrap();
    client.write_all(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01c").unwrap();
    client.write_all(&publish.repeat(2)).unwrap();
    wait_until("it is noticed", || !broker.violations().is_empty());
    assert!(broker.violations()[0].contains("still outstanding"));
}

#[test]
fn the_emqx_preset_drops_the_oldest_of_a_long_queue_and_refuses_a_bare_wildcard() {
    let broker = ScriptedBroker::start(Settings::emqx());
    assert!(Subscriber::connect(broker.address(), "#").is_err());
    let link = Relay::start(broker.address()).unwrap();
    let subscriber = Subscriber::persistent(link.address(), "a").unwrap();
    link.cut();
    wait_until("it is away", || broker.connections().iter().all(|made| !made.is_open()));
    (0..1005).for_each(|n| broker.publish(Publish::new("a", n.to_string())));
    link.restore().unwrap();
    assert_eq!(subscriber.wait_for(1000).unwrap()[0].payload, b"5");
}

#[test]
fn the_emqx_preset_stores_only_so_many_retained_messages_a_second() {
    let broker =
        ScriptedBroker::start(Settings { retained_per_second: Some(0), ..Settings::emqx() });
    let publisher = Publisher::connect(broker.address()).unwrap();
    for topic in ["a/ignored", "a/stored"] {
        publisher.send(topic, "x", conformance::QoS::AtLeastOnce, true).unwrap();
        publisher.flush().unwrap();
        broker.set(|settings| *settings = Settings::emqx());
    }
    let subscriber = Subscriber::connect(broker.address(), "a/+").unwrap();
    assert_eq!(subscriber.wait_for(1).unwrap()[0].topic, "a/stored");
}

#[test]
fn it_speaks_mqtt_5() {
    let broker = ScriptedBroker::start(Settings::emqx());
    let mut options = v5::MqttOptions::new("five", "127.0.0.1", broker.address().port());
    options.set_receive_maximum(Some(10)).set_credentials("edge", "secret");
    let (client, mut connection) = v5::Client::new(options, 8);
    for (id, filter) in [(1, "a/+"), (200, "+/b")] {
        let properties = SubscribeProperties { id: Some(id), user_properties: Vec::new() };
        client
            .subscribe_with_properties(filter, v5::mqttbytes::QoS::AtLeastOnce, properties)
            .unwrap();
    }
    client.publish("unheard", v5::mqttbytes::QoS::AtLeastOnce, false, "x").unwrap();
    client.publish("a/b", v5::mqttbytes::QoS::AtMostOnce, false, "x").unwrap();

    let incoming = connection.iter().filter_map(|event| match event.unwrap() {
        Event::Incoming(packet) => Some(packet),
        Event::Outgoing(_) => None,
    });
    let packets: Vec<Packet> = incoming.take(6).collect();
    let [Packet::ConnAck(connack), _, _, Packet::PubAck(puback), copies @ ..] = &packets[..] else {
        panic!("{packets:#?}");
    };
    let announced = connack.properties.as_ref().unwrap();
    assert_eq!((announced.receive_max, announced.max_packet_size), (Some(10), Some(1 << 20)));
    assert_eq!(announced.max_qos, None);
    assert_eq!(puback.reason, PubAckReason::NoMatchingSubscribers);
    for (copy, id) in copies.iter().zip([1, 200]) {
        let Packet::Publish(copy) = copy else { panic!("{copy:?}") };
        assert_eq!(copy.properties.as_ref().unwrap().subscription_identifiers, [id]);
    }
    assert_eq!(broker.connection(0).connect().password.unwrap(), b"secret");
}

#[test]
#[ignore = "needs mosquitto"]
fn mosquitto_pub_understands_its_refusal() {
    let broker = ScriptedBroker::start(Settings::default());
    broker.on_publish(|_, _| Answer::Refuse(0x87));
    let args = ["-V", "5", "-q", "1", "-m", "x", "-L", &format!("{}/a", broker.url())];
    let output = Output::of(Command::new("mosquitto_pub").args(args), "");
    assert!(output.stderr.contains("Not authorized"), "{output:?}");
}
