//! Records that Kafka will not take, and clusters that fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use conformance::{InProcess, Relay, Scratch, holds_for, wait_until};
use rdkafka::types::RDKafkaApiKey;
use rdkafka::types::RDKafkaRespErr::{
    RD_KAFKA_RESP_ERR_INVALID_RECORD as INVALID_RECORD,
    RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE as TOO_LARGE, RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR,
    RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER as OUT_OF_ORDER,
    RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED as DENIED,
};
use thadam_core::plugin::Severity;

use crate::mock::{Mock, TOPIC};
use crate::reader::{assert_all_in_order, numbers, read};
use crate::support::{
    KEYED, TestSink, append, config, readings, registry, sized_reading, start, wait_for_delivery,
    wait_for_error,
};

const IMPATIENT: &str = "topic: readings, key: '{robot}', request_timeout: 1s";

fn small_large_small() -> [String; 3] {
    [(1, 0), (2, 20_000), (3, 0)].map(|(n, bytes)| sized_reading(n, bytes))
}

#[test]
fn only_the_record_over_max_message_bytes_goes_to_quarantine() {
    let (mock, folder, lines) = (Mock::new(1), Scratch::default(), small_large_small());
    let keys = format!("{KEYED}, max_message_bytes: 10KB");
    let pipeline = start(&folder, &mock.bootstrap(), &keys, &lines);
    pipeline
        .wait_status(|status| (status.sinks[0].delivered, status.sinks[0].quarantined) == (2, 1));

    let entry = &pipeline.quarantined()[0];
    assert_eq!(entry.payload, lines[1].as_bytes());
    assert!(entry.reason.contains("`max_message_bytes` is 10000"), "{}", entry.reason);
    assert_eq!(numbers(&mock.records()), [1, 3]);
}

#[test]
fn a_record_too_large_for_the_broker_is_found_among_its_batch_mates() {
    let mock = Mock::new(1);
    // The first goes by itself, and the linger puts the others in one request. Then they part.
    let mut sink =
        TestSink::opened(&mock.bootstrap(), &format!("{KEYED}, properties: {{ linger.ms: 500 }}"));
    mock.fail_next(&[NO_ERROR, TOO_LARGE, TOO_LARGE]);
    let rejections = sink.send(&small_large_small());

    assert_eq!(numbers(&mock.records()), [1, 3]);
    assert_eq!(rejections.len(), 1);
    assert!(rejections[0].refused && rejections[0].reason.contains("max.message.bytes"));
}

#[test]
fn records_that_are_too_large_only_together_all_arrive() {
    let mock = Mock::new(1);
    let mut sink =
        TestSink::opened(&mock.bootstrap(), &format!("{KEYED}, properties: {{ linger.ms: 500 }}"));
    mock.fail_next(&[NO_ERROR, TOO_LARGE, NO_ERROR, TOO_LARGE]);
    assert_eq!(sink.send(&readings(0..200)), []);
    assert_eq!(numbers(&mock.records()), Vec::from_iter(0..200));
}

#[test]
fn an_invalid_record_is_rejected_and_the_one_behind_it_arrives() {
    let mock = Mock::new(1);
    let keys = format!("{KEYED}, properties: {{ batch.num.messages: 1 }}");
    let mut sink = TestSink::opened(&mock.bootstrap(), &keys);
    // The request behind it is under way, and is answered once the producer has stopped.
    for (error, delay_ms) in [(NO_ERROR, 0), (INVALID_RECORD, 500), (OUT_OF_ORDER, 1000)] {
        mock.answer_late(error, delay_ms);
    }
    let rejections = sink.send(&readings(0..3));

    assert_eq!(rejections.len(), 1);
    assert_eq!(numbers(&mock.records()), [0, 2]);
}

#[test]
fn records_that_are_called_invalid_together_are_not_blamed_together() {
    let mock = Mock::new(1);
    let keys = format!("{KEYED}, properties: {{ linger.ms: 500 }}");
    let mut sink = TestSink::opened(&mock.bootstrap(), &keys);
    // Each producer's first record goes by itself. So 1 to 4 fail together, and then 3 alone.
    mock.fail_next(&[NO_ERROR, INVALID_RECORD, NO_ERROR, NO_ERROR, INVALID_RECORD]);

    assert_eq!(sink.send(&readings(0..5)).len(), 1);
    assert_eq!(numbers(&mock.records()), [0, 1, 2, 4]);
}

#[test]
fn no_record_overtakes_one_that_failed_and_a_retry_sends_only_the_rest() {
    let mock = Mock::new(1);
    let keys = format!("{KEYED}, properties: {{ batch.num.messages: 10 }}");
    let mut sink = TestSink::opened(&mock.bootstrap(), &keys);
    let mut batch = sink.batch(&readings(0..200));
    mock.fail_next(&[NO_ERROR, NO_ERROR, DENIED]);

    assert_eq!(sink.write(&mut batch).unwrap_err().severity, Severity::Interrupted);
    sink.open().unwrap();
    assert_eq!(sink.write(&mut batch), Ok(vec![]));
    assert_eq!(numbers(&mock.records()), Vec::from_iter(0..200));
}

#[test]
fn order_holds_through_a_lost_leader_and_a_swallowed_response() {
    let (mock, folder) = (Mock::with_brokers(3, 6), Scratch::default());
    // From version 10 the mock names a partition's leader in its answer, and crashes if it has none.
    mock.cluster().apiversion(RDKafkaApiKey::Produce, Some(3), Some(9)).unwrap();
    for partition in 0..6 {
        mock.cluster().partition_leader(TOPIC, partition, Some(partition % 3 + 1)).unwrap();
    }
    let pipeline = start(&folder, &mock.bootstrap(), IMPATIENT, &readings(0..1000));
    wait_for_delivery(&pipeline, 1000);
    let failures = pipeline.status().sinks[0].plugin.failures;

    mock.cluster().partition_leader(TOPIC, 1, None).unwrap();
    mock.answer_late(NO_ERROR, 3_600_000);
    append(&folder, &readings(1000..10_000));
    pipeline.wait_status(|status| status.sinks[0].plugin.failures > failures);
    mock.cluster().partition_leader(TOPIC, 1, Some(3)).unwrap();

    wait_for_delivery(&pipeline, 10_000);
    assert_all_in_order(&mock.records(), 10_000);
    assert_eq!(pipeline.quarantined(), []);
}

#[test]
fn a_long_outage_and_a_denied_topic_lose_nothing() {
    let (mock, folder) = (Mock::new(3), Scratch::default());
    let pipeline = start(&folder, &mock.bootstrap(), IMPATIENT, &readings(0..100));
    wait_for_delivery(&pipeline, 100);

    mock.cluster().broker_down(1).unwrap();
    append(&folder, &readings(100..200));
    wait_for_error(&pipeline, "cannot reach Kafka");
    holds_for(Duration::from_secs(3), "the events wait", || {
        let status = pipeline.status();
        !status.ready && status.sinks[0].delivered == 100
    });
    mock.cluster().broker_up(1).unwrap();
    wait_for_delivery(&pipeline, 200);

    mock.cluster().topic_error(TOPIC, DENIED).unwrap();
    mock.fail_next(&[DENIED; 3]);
    append(&folder, &readings(200..300));
    wait_for_error(&pipeline, "grant this login Write");
    mock.cluster().topic_error(TOPIC, NO_ERROR).unwrap();
    wait_for_delivery(&pipeline, 300);

    assert_all_in_order(&mock.records(), 300);
    assert_eq!(pipeline.quarantined(), []);
}

#[test]
fn a_missing_topic_of_the_config_is_waited_for() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    let pipeline = start(&folder, &mock.bootstrap(), "topic: 'edge.{dataset}'", &readings(0..10));
    wait_for_error(&pipeline, "no topic `edge.imu`; create it");

    mock.cluster().create_topic("edge.imu", 1, 1).unwrap();
    wait_for_delivery(&pipeline, 10);
    assert_all_in_order(&read(&mock.bootstrap(), "edge.imu"), 10);
    assert_eq!(pipeline.quarantined(), []);
}

#[test]
fn an_idle_sink_notices_an_outage_long_before_its_timeout() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    let pipeline = start(&folder, &mock.bootstrap(), "topic: readings, request_timeout: 5m", &[]);
    pipeline.wait_ready();

    mock.cluster().broker_down(1).unwrap();
    wait_for_error(&pipeline, "cannot reach Kafka");
    mock.cluster().broker_up(1).unwrap();
    pipeline.wait_ready();
}

#[test]
fn an_idle_sink_notices_a_frozen_link() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    let relay = Relay::start(mock.address()).unwrap();
    mock.advertise(&relay);
    for keys in [IMPATIENT, "topic: '{robot}', request_timeout: 1s"] {
        let pipeline = start(&folder, &relay.address().to_string(), keys, &[]);
        pipeline.wait_ready();

        relay.freeze();
        wait_for_error(&pipeline, "Kafka");
        relay.restore().unwrap();
        pipeline.wait_ready();
    }
}

#[test]
fn no_record_overtakes_a_new_producers_first_request() {
    let mock = Mock::new(1);
    let keys = format!("{KEYED}, properties: {{ batch.num.messages: 1 }}");
    let mut sink = TestSink::opened(&mock.bootstrap(), &keys);
    let mut batch = sink.batch(&[0, 1, 2].map(|n| format!(r#"{{"robot":"r1","n":{n}}}"#)));
    mock.answer_late(DENIED, 300);

    sink.write(&mut batch).unwrap_err();
    sink.open().unwrap();
    assert_eq!(sink.write(&mut batch), Ok(vec![]));
    assert_eq!(numbers(&mock.records()), [0, 1, 2]);
}

#[test]
fn a_linger_beyond_the_timeout_holds_nothing_up() {
    let mock = Mock::new(1);
    let keys = "topic: readings, request_timeout: 5s, \
                properties: { linger.ms: 60000, batch.num.messages: 10 }";
    let mut sink = TestSink::opened(&mock.bootstrap(), keys);
    // The last five cannot leave until the first ten are answered.
    mock.answer_late(NO_ERROR, 300);
    assert_eq!(sink.send(&readings(0..15)), []);
}

#[test]
fn a_missing_topic_of_one_dataset_holds_up_no_other() {
    let (mock, folder) = (Mock::new(1), Scratch::default());
    mock.cluster().create_topic("edge.imu", 1, 1).unwrap();
    let two_datasets = config(&mock.bootstrap(), "topic: 'edge.{dataset}'")
        .replace("datasets: [", "datasets: [{ id: alarms, match: { source: in } }, ");
    append(&folder, &readings(0..10));
    let pipeline = InProcess::start(&folder, &two_datasets, &registry());

    pipeline
        .wait_status(|status| (status.sinks[0].delivered, status.sinks[0].quarantined) == (10, 10));
    assert_eq!(numbers(&read(&mock.bootstrap(), "edge.imu")), Vec::from_iter(0..10));
    assert!(pipeline.quarantined()[0].reason.contains("no topic `edge.alarms`"));
}

#[test]
fn answers_that_always_come_after_the_timeout_are_waited_for_in_the_end() {
    let mock = Mock::new(1);
    let mut sink = TestSink::opened(&mock.bootstrap(), IMPATIENT);
    let mut batch = sink.batch(&readings(0..1));
    (0..4).for_each(|_| mock.answer_late(NO_ERROR, 1800));

    assert!((0..4).any(|_| sink.write(&mut batch) == Ok(vec![])));
}

#[test]
fn events_count_as_delivered_while_the_rest_of_their_batch_is_unanswered() {
    let mock = Mock::new(1);
    let keys = "topic: readings, properties: { batch.num.messages: 10, linger.ms: 500 }";
    let mut sink = TestSink::opened(&mock.bootstrap(), keys);
    let (mut batch, delivered) = (sink.batch(&readings(0..20)), Arc::<AtomicU64>::default());
    batch.count_into(delivered.clone());
    mock.answer_late(NO_ERROR, 0);
    mock.answer_late(NO_ERROR, 3000);

    thread::scope(|scope| {
        scope.spawn(|| wait_until("half are counted", || delivered.load(Relaxed) == 10));
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
    });
    assert_eq!(delivered.load(Relaxed), 20);
}
