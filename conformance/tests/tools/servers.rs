use std::collections::HashSet;
use std::net::TcpStream;

use conformance::{Broker, Mosquitto, Port, Publisher, Relay, Subscriber, wait_until};

#[test]
fn reserved_ports_differ_and_refuse_connections() {
    let ports: Vec<Port> = (0..400).map(|_| Port::reserve().unwrap()).collect();
    assert_eq!(ports.iter().map(Port::address).collect::<HashSet<_>>().len(), ports.len());
    assert!(TcpStream::connect(ports[0].address()).is_err());
}

#[test]
fn the_embedded_broker_keeps_a_backlog_in_order_for_an_absent_subscriber() {
    let broker = Broker::start().unwrap();
    let link = Relay::start(broker.address()).unwrap();
    let subscriber = Subscriber::persistent(link.address(), "a/#").unwrap();
    link.cut();
    wait_until("the cut is noticed", || !subscriber.is_subscribed());

    let sent: Vec<Vec<u8>> = (0..3000).map(|n| n.to_string().into_bytes()).collect();
    Publisher::connect(broker.address()).unwrap().publish_all("a/b", sent.clone()).unwrap();
    link.restore().unwrap();
    let received = subscriber.wait_for(sent.len()).unwrap();
    assert!(received.iter().map(|message| &message.payload).eq(&sent));
}

#[test]
fn the_embedded_broker_comes_back_on_its_port() {
    let mut broker = Broker::start().unwrap();
    let publisher = Publisher::connect(broker.address()).unwrap();
    broker.stop();
    assert!(publisher.publish("a", "lost").is_err());
    assert!(Publisher::connect(broker.address()).is_err());
    broker.restart().unwrap();
    Publisher::connect(broker.address()).unwrap().publish("a", "taken").unwrap();
}

#[test]
#[ignore = "needs mosquitto"]
fn a_persistent_mosquitto_keeps_what_it_saved_across_a_kill() {
    let setup = Mosquitto::setup().persistent().user("edge", "secret");
    let mut broker = setup.acl("topic readwrite open/#").start();
    let link = Relay::start(broker.address()).unwrap();
    let subscriber = Subscriber::persistent(link.address(), "#").unwrap();
    link.cut();
    let publisher = Publisher::connect(broker.address()).unwrap();
    publisher.publish("closed/a", "denied").unwrap();
    publisher.publish("open/a", "kept").unwrap();

    broker.save();
    broker.restart();
    link.restore().unwrap();
    assert_eq!(subscriber.wait_for(1).unwrap()[0].payload, b"kept");
}
