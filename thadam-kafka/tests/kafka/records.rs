//! What an event becomes, and where it goes.

use std::process::Command;
use std::time::SystemTime;

use conformance::{Output, json};

use crate::mock::{Mock, TOPIC};
use crate::reader::{assert_all_in_order, assert_each_once, read};
use crate::support::{KEYED, TestSink, readings};

#[test]
fn keys_go_to_the_partitions_that_java_picks() {
    let expected =
        [("100:48069", 9), ("sensor-1", 1), ("sensor-2", 7), ("sensor-3", 8), ("sensor-4", 2)];
    let mock = Mock::new(12);
    TestSink::opened(&mock.bootstrap(), KEYED)
        .send(&expected.map(|(key, _)| format!(r#"{{"robot":"{key}"}}"#)));

    let mut found: Vec<_> =
        mock.records().into_iter().map(|r| (r.key.unwrap(), r.partition)).collect();
    found.sort();
    assert_eq!(found, expected.map(|(key, partition)| (key.to_owned(), partition)));
}

#[test]
fn a_record_has_the_envelope_the_headers_and_the_time_of_sending() {
    let now_ms = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mock = Mock::new(1);
    let mut sink = TestSink::opened(&mock.bootstrap(), KEYED);
    let mut batch = sink.batch(&[r#"{"robot":"r7","t":43.25}"#, r#"{"t":1}"#]);
    let preview = sink.pipeline.sinks[0].sink.preview(&batch.events().read().unwrap()).unwrap();
    let before = now_ms();
    assert_eq!(sink.write(&mut batch), Ok(vec![]));

    let [keyed, unkeyed] = &mock.records()[..] else { panic!("two records are expected") };
    assert_eq!((keyed.key.as_deref(), &unkeyed.key), (Some("r7"), &None));
    assert_eq!(keyed.json()["t"], 43.25);
    let id = &keyed.headers["thadam-event-id"];
    assert_eq!(keyed.json()["_event_id"], **id);
    assert_eq!(keyed.headers["mqtt-topic"], "robots/imu");
    assert!((before..=now_ms()).contains(&keyed.timestamp_ms.unwrap()));

    assert_eq!(Some(preview.body), keyed.value);
    let attributes =
        [("topic", TOPIC), ("key", "r7"), ("thadam-event-id", id), ("mqtt-topic", "robots/imu")];
    assert_eq!(preview.attributes, attributes.map(|(name, value)| (name, value.to_owned())));
}

#[test]
fn a_raw_value_is_the_captured_bytes() {
    let mock = Mock::new(1);
    let payload = b"{ \"robot\" : \"r7\", \"t\": 1.50 }\0";
    TestSink::opened(&mock.bootstrap(), "topic: readings, payload: raw").send(&[payload]);

    let records = mock.records();
    assert_eq!((records[0].value.as_deref(), &records[0].key), (Some(&payload[..]), &None));
}

#[test]
fn every_compression_reads_back() {
    let mock = Mock::new(1);
    for (index, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let mut sink =
            TestSink::opened(&mock.bootstrap(), &format!("{KEYED}, compression: {codec}"));
        sink.send(&readings(index * 100..(index + 1) * 100));
    }
    assert_all_in_order(&mock.records(), 500);
}

#[test]
fn a_batch_larger_than_the_window_arrives_once_and_in_order() {
    let mock = Mock::new(4);
    assert_eq!(TestSink::opened(&mock.bootstrap(), KEYED).send(&readings(0..20_000)), []);

    assert_each_once(&mock.records(), 20_000);
}

#[test]
fn a_batch_that_was_delivered_is_sent_again_when_replayed() {
    let mock = Mock::new(1);
    let mut sink = TestSink::opened(&mock.bootstrap(), KEYED);
    let mut batch = sink.batch(&readings(0..3));
    sink.write(&mut batch).unwrap();
    sink.write(&mut batch).unwrap();
    assert_eq!(mock.records().len(), 6);
}

#[test]
fn events_that_name_a_missing_or_impossible_topic_are_rejected_alone() {
    let mock = Mock::new(1);
    let mut sink = TestSink::opened(&mock.bootstrap(), "topic: '{robot}'");
    let to = |topic: &str| format!(r#"{{"robot":"{topic}"}}"#);
    let rejections = sink.send(&[to(TOPIC), to("absent"), to("a/b"), "{}".to_owned(), to(TOPIC)]);

    let expected = ["no topic `absent`", "\"a/b\" cannot be a Kafka topic", "lacks the level"];
    assert_eq!(rejections.len(), expected.len());
    for (rejection, expected) in rejections.iter().zip(expected) {
        assert!(rejection.reason.contains(expected), "{rejection:?}");
    }
    assert_eq!(mock.records().len(), 2);

    // This would fail had the sink made the topic.
    mock.cluster().create_topic("absent", 1, 1).unwrap();
    assert_eq!(sink.send(&[to("absent")]).len(), 1, "it is remembered as missing");
    let mut retry = sink.batch(&[to("absent")]);
    retry.set_late();
    assert_eq!(sink.write(&mut retry), Ok(vec![]), "a retry from quarantine asks again");
    assert_eq!(read(&mock.bootstrap(), "absent").len(), 1);
}

#[test]
#[ignore = "needs kcat"]
fn kcat_reads_the_same_keys_headers_and_values() {
    let mock = Mock::new(1);
    TestSink::opened(&mock.bootstrap(), KEYED).send(&readings(0..50));

    let mut kcat = Command::new("kcat");
    kcat.args(["-C", "-e", "-b", &mock.bootstrap(), "-t", TOPIC, "-f", "%k %h %s\n"]);
    let output = Output::of(&mut kcat, "").expect_code(0).stdout;
    assert_eq!(output.lines().count(), 50);
    for (n, line) in output.lines().enumerate() {
        let (start, value) = line.rsplit_once(' ').unwrap();
        let value = json(value);
        let id = value["_event_id"].as_str().unwrap();
        assert_eq!(start, format!("r{} thadam-event-id={id},mqtt-topic=robots/imu", n % 20));
        assert_eq!(value["n"], n);
    }
}
