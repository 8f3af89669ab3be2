//! The conformance suite, a crash of the broker, records that it refuses, and an idle sink.

use conformance::suite::Suite;
use conformance::{Scratch, wait_until};

use super::server::Kafka;
use crate::admin::Rule;
use crate::conformance_suite::Topic;
use crate::reader::{assert_all_in_order, numbers};
use crate::support::{
    KEYED, TestSink, addressed_to, append, readings, sized_reading, start, wait_for_delivery,
};

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn the_sink_conforms_with_tls_a_scram_login_and_acls() {
    let kafka = Kafka::start();
    let admin = kafka.admin();
    admin.add_acl(Rule::AllowWrite, "thadam-test-");
    Suite::new(|| {
        kafka.relay.restore().unwrap();
        Topic::new(&kafka.login_address(), &admin.new_topic(), Some(&kafka.relay)).with_login(
            kafka.login(),
            kafka.folder.path("password"),
            kafka.open_address(),
        )
    })
    .run();
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn nothing_is_lost_or_out_of_order_when_the_broker_is_killed() {
    let (mut kafka, folder) = (Kafka::start(), Scratch::default());
    kafka.admin().create_topic("readings", 3, &[]);
    let pipeline = start(&folder, &kafka.open_address(), KEYED, &readings(0..50_000));
    pipeline.wait_status(|status| status.sinks[0].delivered > 0);

    kafka.kill_and_restart();
    append(&folder, &readings(50_000..51_000));
    wait_for_delivery(&pipeline, 51_000);
    assert_all_in_order(&kafka.read("readings"), 51_000);
    assert_eq!(pipeline.quarantined(), []);
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn only_the_records_that_are_too_large_are_rejected() {
    let kafka = Kafka::start();
    let huge = (16 << 20) - 100;
    let lines =
        [(0, 0), (1, huge), (2, 0), (3, 20_000), (4, 0)].map(|(n, bytes)| sized_reading(n, bytes));

    for (topic, topic_limit, sink_limit, reason, arrive) in [
        ("defaults", "1048588", "1MB", "`max_message_bytes` is 1000000", &[0, 2, 3, 4][..]),
        ("raised", "1048588", "32MiB", "too many for topic `raised`", &[0, 2, 3, 4]),
        ("small", "10000", "32MiB", "too many for topic `small`", &[0, 2, 4]),
    ] {
        kafka.admin().create_topic(topic, 1, &[("max.message.bytes", topic_limit)]);
        let keys = format!("topic: {topic}, key: '{{robot}}', max_message_bytes: {sink_limit}");
        let rejections = TestSink::opened(&kafka.open_address(), &keys).send(&lines);

        assert_eq!(numbers(&kafka.read(topic)), arrive);
        assert_eq!(rejections.len(), lines.len() - arrive.len());
        assert!(rejections.iter().all(|it| it.reason.contains(reason)), "{rejections:?}");
        assert!(!rejections[0].refused, "16 MiB is the event's fault, even if it comes alone");
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn only_the_records_without_a_key_are_rejected_for_a_compacted_topic() {
    let kafka = Kafka::start();
    // librdkafka reports one invalid record in a request otherwise than several.
    for (topic, keyless) in [("one", vec![7]), ("many", Vec::from_iter((3..300).step_by(3)))] {
        kafka.admin().create_topic(topic, 1, &[("cleanup.policy", "compact")]);
        let mut lines = readings(0..300);
        for &n in &keyless {
            lines[n] = format!(r#"{{"n":{n}}}"#);
        }
        let keys = format!("topic: {topic}, key: '{{robot}}', properties: {{ linger.ms: 500 }}");
        let rejections = TestSink::opened(&kafka.open_address(), &keys).send(&lines);

        let keyed = Vec::from_iter((0..300).filter(|n| !keyless.contains(n)));
        assert_eq!(numbers(&kafka.read(topic)), keyed);
        assert_eq!(rejections.len(), keyless.len());
        assert!(rejections.iter().all(|it| it.reason.contains("without a key")), "{rejections:?}");
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn a_sink_with_a_templated_topic_asks_only_about_its_own_topics() {
    let (kafka, folder) = (Kafka::start(), Scratch::default());
    kafka.admin().create_topic("edge.ours", 1, &[]);
    let keys = "topic: 'edge.{robot}', request_timeout: 1s";
    let pipeline = start(&folder, &kafka.open_address(), keys, &[]);
    let idle = || {
        pipeline.wait_ready();
        let before = kafka.requests("METADATA").len();
        wait_until("the sink asks twice more", || kafka.requests("METADATA").len() >= before + 2);
    };
    idle();
    append(&folder, &addressed_to(&["ours"], 0..1));
    wait_for_delivery(&pipeline, 1);
    idle();

    for request in kafka.requests("METADATA") {
        let topics = request["request"]["topics"].as_array().expect("null asks for all topics");
        assert!(
            topics.iter().all(|topic| topic["name"].as_str().unwrap().starts_with("edge.")),
            "{request}"
        );
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn a_topic_that_is_deleted_while_in_use_holds_up_no_other() {
    let (kafka, folder) = (Kafka::start(), Scratch::default());
    let topics = ["kept", "deleted"];
    topics.iter().for_each(|topic| kafka.admin().create_topic(topic, 1, &[]));
    let keys = "topic: '{robot}', request_timeout: 5s";
    let pipeline = start(&folder, &kafka.open_address(), keys, &addressed_to(&topics, 0..10));
    wait_for_delivery(&pipeline, 10);

    kafka.admin().delete_topic("deleted");
    append(&folder, &addressed_to(&topics, 10..20));
    wait_for_delivery(&pipeline, 15);
    append(&folder, &addressed_to(&topics, 20..30));

    pipeline
        .wait_status(|status| (status.sinks[0].delivered, status.sinks[0].quarantined) == (20, 10));
    assert_eq!(numbers(&kafka.read("kept")), Vec::from_iter((0..30).step_by(2)));
}
