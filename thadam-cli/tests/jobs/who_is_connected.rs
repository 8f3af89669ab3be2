//! The client events of a broker and of the listener, to librdkafka's mock cluster.

use std::time::Duration;

use conformance::{Broker, Port, Publisher, Subscriber, Thadam, json, wait_for, wait_until};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::{assert_nothing_in_quarantine, example};

const TOPIC: &str = "client-events";
const PUMP: &str =
    r#"{"event":"connected","clientid":"pump-07","resumed":false,"time":1791278041000}"#;

/// The keys and values of the topic's first records.
fn read(bootstrap: &str, count: usize) -> Vec<(String, Value)> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap).set("group.id", "test");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(TOPIC, 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    let next = |_| {
        let record = wait_for("Kafka has a record", || consumer.poll(Duration::ZERO)).unwrap();
        let key = String::from_utf8_lossy(record.key().unwrap_or_default());
        (key.into_owned(), json(record.payload().unwrap()))
    };
    (0..count).map(next).collect()
}

/// The one client of the broker's table and that of the listener's, or null.
fn clients(thadam: &Thadam) -> [Value; 2] {
    let tables = thadam.exec(&["clients", Thadam::CONFIG, "--json"]).expect_code(0).json_lines();
    [0, 1].map(|sink| tables[sink]["clients"][0].clone())
}

#[test]
fn the_clients_of_both_reach_kafka_and_each_its_own_table() {
    let (broker, port) = (Broker::start().unwrap(), Port::reserve().unwrap());
    let kafka = MockCluster::new(1).unwrap();
    kafka.create_topic(TOPIC, 1, 1).unwrap();
    let thadam = example(
        "modbee/with-listener.yaml",
        &[
            ("mqtt://localhost:1883", &broker.url()),
            ("127.0.0.1:1884", &port.address().to_string()),
            ("localhost:9092", &kafka.bootstrap_servers()),
        ],
    );
    let _running = thadam.start();
    thadam.wait_ready();

    Publisher::connect(broker.address())
        .unwrap()
        .publish("$modbee/events/connected", PUMP)
        .unwrap();
    let device = Subscriber::connect(port.address(), "commands/#").unwrap();
    let [pump, valve] = wait_for("each table has its client", || {
        Some(clients(&thadam)).filter(|[pump, valve]| {
            pump["connected"] == true && valve["filters"]["commands/#"] == 1
        })
    });
    assert_eq!(pump["clientid"], "pump-07");
    assert_eq!(valve["connected"], true);
    drop(device);
    wait_until("the device has left", || clients(&thadam)[1]["connected"] == false);

    let mut records = read(&kafka.bootstrap_servers(), 5);
    records.sort_by(|(a, _), (b, _)| a.cmp(b));
    let valve = format!("listener/{}", valve["clientid"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(records.iter().map(|(key, it)| (&key[..], it["event"].as_str().unwrap()))),
        [
            ("", "started"),
            ("broker/pump-07", "connected"),
            (&valve, "connected"),
            (&valve, "subscribed"),
            (&valve, "disconnected"),
        ]
    );
    assert_eq!(records[1].1, json(PUMP));
    assert_nothing_in_quarantine(&thadam);
}
