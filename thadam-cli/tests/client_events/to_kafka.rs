//! The example config, between a broker and librdkafka's mock cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use conformance::{Broker, Mosquitto, Output, Publisher, Thadam};
use rdkafka::mocking::MockCluster;
use serde_json::{Value, json};

use crate::{clients, event, thadam, topic, wait_for_error};

const EXAMPLE: &str = include_str!("../../../examples/modbee/pipeline.yaml");
const TOPIC: &str = "modbee-events";

fn example(broker: &str, bootstrap: &str) -> Thadam {
    thadam(EXAMPLE).with_env("MODBEE_URL", broker).with_env("KAFKA_BOOTSTRAP", bootstrap)
}

/// Each of twenty pumps does one thing.
fn round(kind: &str, second: u64, members: Value) -> Vec<Value> {
    (0..20).map(|n| event(kind, &format!("pump-{n:02}"), second, members.clone())).collect()
}

fn publish(publisher: &Publisher, events: &[Value]) {
    for event in events {
        publisher.publish(&topic(event), event.to_string()).unwrap();
    }
}

#[test]
fn the_example_is_valid() {
    let output = thadam(EXAMPLE).exec(&["validate", Thadam::CONFIG]).expect_code(0);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn a_failed_login_and_a_missing_topic_say_what_to_do_and_lose_nothing() {
    let (broker, kafka) = (Broker::start().unwrap(), MockCluster::new(1).unwrap());
    let thadam = example(&broker.url(), &kafka.bootstrap_servers());
    let login = "      sasl: { mechanism: scram-sha-512, username: edge, password_file: pw }\n";
    thadam.write(Thadam::CONFIG, EXAMPLE.replace("      topic:", &format!("{login}      topic:")));
    thadam.write("pw", "hunter2");

    let mut running = thadam.start();
    let status = wait_for_error(&thadam, "/sinks/0", "check `sasl.mechanism`");
    assert_eq!(status["sinks"][0]["state"], "failed");
    thadam.wait_status(|status| status["sources"][0]["state"] == "running");
    let publisher = Publisher::connect(broker.address()).unwrap();
    publish(&publisher, &round("connected", 0, json!({ "resumed": false })));
    thadam.wait_status(|status| status["sinks"][0]["waiting"] == 20);
    assert!(running.terminate().success());
    let log = running.log();
    assert!(!log.contains("hunter2") && !log.contains("rdkafka"), "{log}");

    thadam.write(Thadam::CONFIG, EXAMPLE);
    let _running = thadam.start();
    wait_for_error(&thadam, "/sinks/0", "no topic `modbee-events`; create it");
    kafka.create_topic(TOPIC, 3, 1).unwrap();
    let status = thadam.wait_status(|status| status["sinks"][0]["delivered"] == 20);
    assert_eq!(status["sinks"][0]["quarantined"], 0);
}

#[test]
#[ignore = "needs mosquitto and kcat"]
fn events_reach_kafka_in_each_clients_order_through_an_outage_and_a_kill() {
    let (broker, kafka) = (Mosquitto::start(), MockCluster::new(1).unwrap());
    kafka.create_topic(TOPIC, 6, 1).unwrap();
    kafka.broker_down(1).unwrap();
    let thadam = example(&broker.url(), &kafka.bootstrap_servers());
    thadam.write(Thadam::CONFIG, EXAMPLE.replace("# broker_queue:", "broker_queue:"));
    let publisher = Publisher::connect(broker.address()).unwrap();
    let subscribed =
        |second, filter, qos| round("subscribed", second, json!({ "filter": filter, "qos": qos }));
    let phases = [
        [
            vec![json!({ "event": "started", "time": 1_791_278_040_000_u64 })],
            round("connected", 1, json!({ "resumed": false })),
            subscribed(2, "plant/old", 1),
            subscribed(3, "plant/cmd", 2),
        ]
        .concat(),
        [
            round("disconnected", 4, json!({ "reason": 141 })),
            round("connected", 5, json!({ "resumed": true })),
            round("unsubscribed", 6, json!({ "filter": "plant/old" })),
        ]
        .concat(),
        [
            subscribed(7, "plant/cmd", 1),
            vec![event("disconnected", "pump-00", 8, json!({ "reason": 0 }))],
        ]
        .concat(),
    ];

    let mut running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["state"] == "running");
    wait_for_error(&thadam, "/sinks/0", "cannot reach Kafka");
    publish(&publisher, &phases[0]);
    running.kill();
    publish(&publisher, &phases[1]);
    let mut running = thadam.start();
    publish(&publisher, &phases[2]);

    let pump = |n| {
        let (since, reason) = if n == 0 { (8, Some(0)) } else { (5, None) };
        json!({
            "clientid": format!("pump-{n:02}"), "username": "device", "connected": n != 0,
            "since": format!("2026-10-06T09:14:0{since}Z"), "reason": reason,
            "filters": { "plant/cmd": 1 }, "complete": true,
        })
    };
    let pumps = Vec::from_iter((0..20).map(pump));
    let table = json!({ "sink": "clients", "since": "2026-10-06T09:14:00Z", "clients": pumps });
    conformance::wait_until("the table is right with Kafka still down", || {
        clients(&thadam) == table
    });

    kafka.broker_up(1).unwrap();
    thadam.wait_status(|status| status["ready"] == true && status["sinks"][0]["waiting"] == 0);
    running.kill();
    assert_eq!(clients(&thadam), table);

    let mut expected: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for event in phases.concat() {
        let key = event["clientid"].as_str().map(str::to_owned);
        expected.entry(key).or_default().push(event.to_string());
    }
    assert_eq!(read_with_kcat(&kafka.bootstrap_servers()), expected);
}

/// Each key's values in order, less those that the kill made the broker send twice.
fn read_with_kcat(bootstrap: &str) -> BTreeMap<Option<String>, Vec<String>> {
    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-J", "-b", bootstrap, "-t", TOPIC]);
    let (mut values, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    let mut partitions = BTreeMap::new();
    for record in Output::of(&mut kcat, "").expect_code(0).json_lines() {
        let key = record["key"].as_str().map(str::to_owned);
        let partition = partitions.entry(key.clone()).or_insert(record["partition"].clone());
        assert!(key.is_none() || *partition == record["partition"], "{key:?} is in two partitions");
        let value = record["payload"].as_str().unwrap().to_owned();
        if seen.insert(value.clone()) {
            values.entry(key).or_default().push(value);
        }
    }
    values
}
