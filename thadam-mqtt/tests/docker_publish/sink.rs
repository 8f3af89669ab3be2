//! The cases of the `mqtt_publish` sink.

use std::collections::BTreeSet;
use std::thread;

use conformance::suite::{Case, Driver, Reading, Suite};
use conformance::{Authority, Direction, PATIENCE, QoS, Relay, Subscriber, json, wait_until};
use thadam_core::plugin::Failure;

use crate::server::Server;
use crate::target::MqttTarget;

pub fn a_qos_1_batch_arrives_with_its_topics_and_envelopes(server: Box<dyn Server>) {
    assert_a_batch_arrives(&MqttTarget::new(&*server, 1), QoS::AtLeastOnce);
}

pub fn a_qos_0_batch_arrives_with_its_topics_and_envelopes(server: Box<dyn Server>) {
    assert_a_batch_arrives(&MqttTarget::new(&*server, 0), QoS::AtMostOnce);
}

pub fn a_restart_in_mid_batch_fails_the_write_and_a_retry_delivers_everything(
    mut server: Box<dyn Server>,
) {
    let target = MqttTarget::new(&*server, 1);
    let mut driver = Driver::new(&target, PATIENCE);
    let mut batch = driver.batch(&Reading::numbered(0..500, 0));
    driver.open().unwrap();

    // With no acknowledgement coming back, the write stops at its window until the broker is gone.
    target.relay.withhold(Direction::ToClient);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            target.subscriber.wait_for(1).unwrap();
            server.restart(&target.name);
            target.relay.restore().unwrap();
        });
        driver.attempt(&mut batch, 4 * PATIENCE).unwrap()
    });
    let failure = outcome.expect("the write ends").expect_err("the write fails");
    assert!(!failure.is_fatal(), "{failure}");

    let after = Subscriber::connect(server.address(), &format!("{}/#", target.name)).unwrap();
    assert_eq!(driver.deliver(&mut batch).unwrap(), []);
    wait_until("every event has arrived", || {
        let received = after.received();
        let numbers = received.iter().filter_map(|message| json(&message.payload)["n"].as_u64());
        numbers.collect::<BTreeSet<_>>().into_iter().eq(0..500)
    });
}

pub fn tls_delivers_only_to_a_trusted_broker(server: Box<dyn Server>) {
    let authority = Authority::default();
    let mut target = behind_tls(&*server, &authority, None);
    let ca = target.folder.write("ca.pem", Authority::default().pem());
    target.keys = format!("tls: {{ ca: {ca:?} }},");
    let failure = refusal(&target);
    assert!(failure.message.contains("certificate"), "{failure}");

    target.folder.write("ca.pem", authority.pem());
    assert_a_batch_arrives(&target, QoS::AtLeastOnce);
}

pub fn mutual_tls_delivers_only_with_a_client_certificate(server: Box<dyn Server>) {
    let (authority, clients) = (Authority::default(), Authority::default());
    let mut target = behind_tls(&*server, &authority, Some(&clients));
    let ca = target.folder.write("ca.pem", authority.pem());
    target.keys = format!("tls: {{ ca: {ca:?} }},");
    let failure = refusal(&target);
    assert!(failure.message.contains("certificate"), "{failure}");

    let client = clients.client("edge-01");
    let cert = target.folder.write("client.pem", &client.certificate);
    let key = target.folder.write("client.key", &client.key);
    target.keys = format!("tls: {{ ca: {ca:?}, cert: {cert:?}, key: {key:?} }},");
    assert_a_batch_arrives(&target, QoS::AtLeastOnce);
    assert_eq!(target.relay.last_handshake().unwrap().client_certificate, Some(client.der()));
}

pub fn the_sink_conforms_at_qos_1(server: Box<dyn Server>) {
    Suite::new(|| MqttTarget::new(&*server, 1)).run();
    assert_eq!(server.violations(), [""; 0]);
}

pub fn the_sink_conforms_at_qos_1_under_mqtt_311(server: Box<dyn Server>) {
    let new_target = || {
        let mut target = MqttTarget::new(&*server, 1);
        target.keys = "protocol: v311,".to_owned();
        target
    };
    Suite::new(new_target).run();
    assert_eq!(server.violations(), [""; 0]);
}

pub fn the_sink_conforms_at_qos_0(server: Box<dyn Server>) {
    Suite::new(|| MqttTarget::new(&*server, 0))
        .skip(Case::WithheldAcknowledgement, "QoS 0 has no acknowledgements")
        .skip(Case::Retry, "QoS 0 is never sent twice")
        .run();
    assert_eq!(server.violations(), [""; 0]);
}

fn behind_tls(server: &dyn Server, issuer: &Authority, clients: Option<&Authority>) -> MqttTarget {
    let mut target = MqttTarget::new(server, 1);
    let tls = issuer.server(&["127.0.0.1"]).server_config(clients, &[]);
    target.relay = Relay::start_tls(server.address(), tls).unwrap();
    target
}

fn refusal(target: &MqttTarget) -> Failure {
    let mut driver = Driver::new(target, PATIENCE);
    let mut batch = driver.batch(&Reading::numbered(0..1, 0));
    driver.attempt(&mut batch, PATIENCE).unwrap().expect("it ends").expect_err("it is refused")
}

fn assert_a_batch_arrives(target: &MqttTarget, qos: QoS) {
    let reading = |n| Reading::new(&format!("r{n}"), format!(r#"{{"temp":{n}.25}}"#));
    let mut driver = Driver::new(target, PATIENCE);
    let mut batch = driver.batch(&(0..150).map(reading).collect::<Vec<_>>());
    assert_eq!(driver.deliver(&mut batch).unwrap(), []);

    let received = target.subscriber.wait_for(150).unwrap();
    assert_eq!(received.len(), 150);
    let mut events = batch.events();
    for (n, message) in received.iter().enumerate() {
        assert_eq!(message.topic, format!("{}/imu/r{n}", target.name));
        assert_eq!((message.qos, message.retain), (qos, false));
        let (id, time) = (events.read().unwrap().id, &json(&message.payload)["_ingest_time"]);
        let envelope = format!(
            r#"{{"_event_id":"{id}","_ingest_time":{time},"_event_time":null,"_quality_status":"good","robot":"r{n}","temp":{n}.25}}"#
        );
        assert_eq!(String::from_utf8_lossy(&message.payload), envelope);
    }
}
