//! A slow link and a quota, each of which keeps the sink waiting beyond its `request_timeout`.

use std::collections::BTreeSet;
use std::process::Command;

use conformance::Output;

use super::child;
use super::server::Kafka;
use crate::reader::assert_each_once;
use crate::support::{KEYED, TestSink, readings, sized_reading};

fn opened_sink(kafka: &Kafka) -> TestSink {
    kafka.admin().create_topic("readings", 1, &[]);
    TestSink::opened(&kafka.open_address(), &format!("{KEYED}, request_timeout: 3s"))
}

#[track_caller]
fn assert_sent_once_on_one_connection(kafka: &Kafka, count: usize) {
    assert_each_once(&kafka.read("readings"), count);
    let requests = kafka.requests("PRODUCE");
    let connections: BTreeSet<_> =
        requests.iter().map(|request| request["connection"].as_str().unwrap()).collect();
    assert_eq!(connections.len(), 1);
}

fn run(command: &str) {
    Output::of(Command::new("sh").args(["-c", command]), "").expect_code(0);
}

#[test]
#[ignore = "needs Java, Kafka's jars, iproute2, and root for a network namespace"]
fn a_record_that_takes_longer_than_the_timeout_to_upload_is_sent_once() {
    if !child::is_child() {
        let test =
            "local::slowness::a_record_that_takes_longer_than_the_timeout_to_upload_is_sent_once";
        child::run(test, Command::new("unshare").arg("--net"), "").expect_code(0);
        return;
    }
    // This loopback is the child's own.
    run("ip link set lo up mtu 1500");
    let kafka = Kafka::start();
    let mut sink = opened_sink(&kafka);
    assert_eq!(sink.send(&readings(0..1)), []);

    run("tc qdisc add dev lo root tbf rate 1mbit burst 4kb latency 200ms");
    assert_eq!(sink.send(&[sized_reading(1, 900_000)]), []);
    run("tc qdisc del dev lo root");
    assert_sent_once_on_one_connection(&kafka, 2);
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn a_throttled_sink_waits_on_the_same_connection() {
    let kafka = Kafka::start();
    kafka.limit_bytes_per_second(10_000);
    let mut sink = opened_sink(&kafka);

    assert_eq!(sink.send(&[sized_reading(0, 180_000)]), []);
    assert_eq!(sink.send(&readings(1..10)), []);
    let throttle_ms = kafka.requests("PRODUCE")[0]["throttleTimeMs"].as_f64().unwrap();
    assert!(throttle_ms > 5000.0, "Kafka throttled for only {throttle_ms} ms");
    assert_sent_once_on_one_connection(&kafka, 10);
}
