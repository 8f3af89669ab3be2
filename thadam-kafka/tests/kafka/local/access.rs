//! TLS, logins and ACLs.

use std::time::Duration;

use conformance::{Scratch, holds_for};
use thadam_core::plugin::Severity;

use super::child::{self, READINGS};
use super::server::{Kafka, PASSWORD};
use crate::admin::Rule;
use crate::reader::{assert_each_once, numbers};
use crate::support::{KEYED, TestSink, addressed_to, append, readings, start, wait_for_delivery};

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn each_scram_login_and_a_client_certificate_are_admitted_and_a_wrong_password_is_fatal() {
    let kafka = Kafka::start();
    kafka.admin().create_topic("readings", 3, &[]);
    kafka.admin().add_acl(Rule::AllowWrite, "readings");

    for (mechanism, numbers) in [("scram-sha-256", 0..50), ("scram-sha-512", 50..100)] {
        let keys = format!("{KEYED}, {}", kafka.login().replace("scram-sha-512", mechanism));
        let mut sink = TestSink::new(&kafka.folder, &kafka.login_address(), &keys);
        kafka.folder.write("password", "hunter2");
        let failure = sink.open().unwrap_err();
        assert!(failure.is_fatal() && failure.message.contains("refused the login"), "{failure}");
        assert!(!failure.message.contains("hunter2"), "{failure}");

        kafka.folder.write("password", PASSWORD);
        sink.open().unwrap();
        assert_eq!(sink.send(&readings(numbers)), []);
    }

    let with_tls = |tls: &str| {
        let keys = format!("{KEYED}, tls: {{ {tls} }}");
        TestSink::new(&kafka.folder, &kafka.certificate_address(), &keys)
    };
    let failure = with_tls("ca: ca.pem").open().unwrap_err();
    assert!(failure.message.contains("cannot reach Kafka"), "{failure}");
    let mut sink = with_tls("ca: ca.pem, cert: client.pem, key: client.key");
    sink.open().unwrap();
    assert_eq!(sink.send(&readings(100..150)), []);
    assert_each_once(&kafka.read("readings"), 150);
}

#[test]
#[ignore = "needs Java, Kafka's jars, and root on Debian for a mount namespace"]
fn tls_without_a_ca_trusts_the_platforms_roots_in_an_empty_environment() {
    if child::send_if_child() {
        return;
    }
    let test = "local::access::tls_without_a_ca_trusts_the_platforms_roots_in_an_empty_environment";
    let kafka = Kafka::start();
    kafka.admin().add_acl(Rule::AllowWrite, "thadam-test-");
    let ca = kafka.folder.path("ca.pem");
    let send = |wrapper: &mut _| {
        let topic = kafka.admin().new_topic();
        let login = kafka.login().replace(&format!("ca: {ca:?}"), "");
        let keys = format!("topic: {topic}, key: '{{robot}}', {login}");
        (child::send(test, wrapper, &kafka.login_address(), &keys), kafka.read(&topic))
    };

    let (output, _) = send(&mut child::with_no_variables("env"));
    assert!(output.stdout.contains("certificate verify failed"), "{output:?}");

    // Only the child sees these roots.
    let roots = Scratch::default();
    roots.write("ca-certificates.crt", kafka.folder.read("ca.pem"));
    let script = r#"mount --bind "$0" /etc/ssl/certs && exec "$@""#;
    let mut with_roots = child::with_no_variables("unshare");
    with_roots.args(["--mount", "sh", "-c", script]).arg(roots.root());
    let mut with_variable = child::with_no_variables("env");
    with_variable.env("SSL_CERT_FILE", &ca);

    for mut wrapper in [with_roots, with_variable] {
        let (output, records) = send(&mut wrapper);
        output.expect_code(0);
        assert_each_once(&records, READINGS);
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn events_for_denied_and_missing_topics_go_to_quarantine_and_the_rest_arrive_once() {
    let (kafka, folder) = (Kafka::start(), Scratch::default());
    let admin = kafka.admin();
    for topic in ["ours", "hidden", "read-only"] {
        admin.create_topic(topic, 1, &[]);
    }
    admin.add_acl(Rule::AllowWrite, "ours");
    admin.add_acl(Rule::AllowDescribe, "read-only");
    let topics = ["ours", "hidden", "ours", "read-only", "ours", "absent", "ours", "ours-absent"];
    let keys = format!("topic: '{{robot}}', {}", kafka.login());
    let pipeline = start(&folder, &kafka.login_address(), &keys, &addressed_to(&topics, 0..400));

    let status = pipeline.wait_status(|status| status.sinks[0].quarantined == 200);
    wait_for_delivery(&pipeline, 200);
    assert_eq!(status.sinks[0].plugin.failures, 0);
    assert_eq!(numbers(&kafka.read("ours")), Vec::from_iter((0..400).step_by(2)));
    let entries = pipeline.quarantined();
    let reasons = [
        "denies access to topic `hidden`",
        "denies access to topic `read-only`",
        "denies access to topic `absent`",
        "no topic `ours-absent`",
    ];
    for reason in reasons {
        let count = entries.iter().filter(|entry| entry.reason.contains(reason)).count();
        assert_eq!(count, 50, "{reason}");
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn while_every_topic_is_denied_the_events_wait() {
    let kafka = Kafka::start();
    let admin = kafka.admin();
    for (topic, template) in [("fixed", "fixed"), ("named", "'{robot}'")] {
        admin.create_topic(topic, 1, &[]);
        let (folder, keys) = (Scratch::default(), format!("topic: {template}, {}", kafka.login()));
        let lines = |numbers| addressed_to(&[topic], numbers);
        let pipeline = start(&folder, &kafka.login_address(), &keys, &lines(0..100));
        pipeline.wait_status(|status| {
            let error = status.sinks[0].plugin.last_error.as_ref();
            !status.ready && error.is_some_and(|error| error.contains("grant this login Write"))
        });
        admin.add_acl(Rule::AllowWrite, topic);
        wait_for_delivery(&pipeline, 100);

        // Nor are they to blame when the right is taken from a sink that was working.
        admin.add_acl(Rule::DenyWrite, topic);
        append(&folder, &lines(100..200));
        pipeline.wait_status(|status| !status.ready && status.sinks[0].waiting == 100);
        holds_for(Duration::from_secs(2), "nothing is quarantined", || {
            pipeline.status().sinks[0].quarantined == 0
        });
        assert_each_once(&kafka.read(topic), 100);
    }
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn a_denied_write_is_asked_for_again_with_the_events_behind_it() {
    let kafka = Kafka::start();
    kafka.admin().create_topic("ours", 1, &[]);
    kafka.admin().add_acl(Rule::AllowWrite, "ours");
    let keys = format!("topic: '{{robot}}', {}", kafka.login());
    let mut sink = TestSink::opened(&kafka.login_address(), &keys);

    let mut batch = sink.batch(&addressed_to(&["theirs"], 0..3));
    assert_eq!(sink.write(&mut batch).unwrap_err().severity, Severity::Refused);

    let behind = addressed_to(&["ours"], 3..4);
    batch.add("in", [thadam_core::message::Message::new("robots/imu", behind[0].as_bytes())]);
    sink.open().unwrap();
    assert_eq!(sink.write(&mut batch).unwrap().len(), 3);
    assert_eq!(numbers(&kafka.read("ours")), [3]);
}
