//! The conformance suite on a cluster that is not ours: the one at `THADAM_TEST_KAFKA_BOOTSTRAP`,
//! or else Apache Kafka in a container.

use std::time::Duration;

use conformance::suite::{Case, Suite};
use conformance::{Port, Relay};
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::WaitFor;
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};
use tokio::runtime::Builder;

use crate::admin::Admin;
use crate::conformance_suite::Topic;

const IMAGE: &str = "apache/kafka:3.9.1";

#[test]
#[ignore = "needs Docker and the apache/kafka image, or THADAM_TEST_KAFKA_BOOTSTRAP"]
fn the_sink_conforms_on_apache_kafka() {
    match std::env::var("THADAM_TEST_KAFKA_BOOTSTRAP") {
        Ok(bootstrap) => on_running_cluster(&bootstrap),
        Err(_) => in_container(),
    }
}

fn on_running_cluster(bootstrap: &str) {
    let reason = "its brokers advertise their own addresses, so no relay can stand before them";
    Suite::new(|| Topic::new(bootstrap, &Admin::new(bootstrap).new_topic(), None))
        .skip(Case::WithheldAcknowledgement, reason)
        .skip(Case::CutMidBatch, reason)
        .skip(Case::Retry, reason)
        .skip(Case::Restart, reason)
        .run();
}

fn in_container() {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    // The broker advertises the relay, which is pointed at it once Docker has picked a port.
    let nowhere = Port::reserve().unwrap();
    let relay = Relay::start(nowhere.address()).unwrap();
    let bootstrap = relay.address().to_string();

    let image = std::env::var("THADAM_TEST_KAFKA_IMAGE").unwrap_or(IMAGE.to_owned());
    let (name, tag) = image.rsplit_once(':').expect("the image is NAME:TAG");
    let mut request = GenericImage::new(name, tag)
        .with_wait_for(WaitFor::message_on_stdout("Kafka Server started"))
        .with_startup_timeout(Duration::from_secs(180))
        .with_label("thadam-kafka-test", "")
        .with_host_config_modifier(|host| {
            let loopback = PortBinding { host_ip: Some("127.0.0.1".to_owned()), host_port: None };
            host.publish_all_ports = Some(false);
            host.port_bindings = Some([("9092/tcp".to_owned(), Some(vec![loopback]))].into());
        });
    let advertised = format!("CLIENT://{bootstrap},BROKER://localhost:9094");
    for (name, value) in [
        ("NODE_ID", "1"),
        ("PROCESS_ROLES", "broker,controller"),
        ("LISTENERS", "CLIENT://:9092,CONTROLLER://localhost:9093,BROKER://localhost:9094"),
        ("ADVERTISED_LISTENERS", &advertised),
        (
            "LISTENER_SECURITY_PROTOCOL_MAP",
            "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,BROKER:PLAINTEXT",
        ),
        ("INTER_BROKER_LISTENER_NAME", "BROKER"),
        ("CONTROLLER_LISTENER_NAMES", "CONTROLLER"),
        ("CONTROLLER_QUORUM_VOTERS", "1@localhost:9093"),
        ("OFFSETS_TOPIC_REPLICATION_FACTOR", "1"),
    ] {
        request = request.with_env_var(format!("KAFKA_{name}"), value);
    }
    // The container is removed when it is dropped, even by a panic, and that needs the runtime.
    let _context = runtime.enter();
    let container = runtime.block_on(request.start()).unwrap();
    let port = runtime.block_on(container.get_host_port_ipv4(9092)).unwrap();
    relay.retarget(([127, 0, 0, 1], port).into());

    Suite::new(|| {
        relay.restore().unwrap();
        Topic::new(&bootstrap, &Admin::new(&bootstrap).new_topic(), Some(&relay))
    })
    .run();
}
