//! What `validate` finds.

use std::net::TcpListener;

use conformance::{Authority, Scratch};
use thadam_core::config::Strictness;

use crate::support::{config, load};

#[track_caller]
fn problems(folder: &Scratch, bootstrap: &str, keys: &str) -> String {
    match load(folder, &config(bootstrap, keys), Strictness::Validate) {
        Ok(_) => panic!("`{keys}` passed"),
        Err(problems) => problems.to_string(),
    }
}

#[test]
fn each_mistake_is_named() {
    let folder = Scratch::default();
    for (keys, expected) in [
        ("topic: a/b", "cannot be a Kafka topic"),
        ("topic: ''", "cannot be a Kafka topic"),
        ("topic: '{robt}'", "robt"),
        ("topic: t, key: '{robt}'", "robt"),
        ("topic: t, compresion: zstd", "compression"),
        ("topic: t, max_message_bytes: 0", "from 1 byte"),
        ("topic: t, request_timeout: 1h", "from 1s to 5m"),
        ("topic: t, tls: { cert: c.pem }", "go together"),
        ("topic: t, sasl: { mechanism: plain, username: u, password_file: no }", "cannot read"),
        ("topic: t, properties: { acks: 1 }", "is fixed at `all`"),
        ("topic: t, properties: { topic.request.required.acks: 0 }", "is fixed at `all`"),
        ("topic: t, properties: { enable.idempotence: false }", "is fixed at `true`"),
        ("topic: t, properties: { delivery.timeout.ms: 5000 }", "no record may expire"),
        ("topic: t, properties: { allow.auto.create.topics: true }", "never creates"),
        ("topic: t, properties: { test.mock.num.brokers: 1 }", "never reach"),
        ("topic: t, properties: { compression.type: lz4 }", "the sink's `compression`"),
        ("topic: t, properties: { ssl.cipher.suites: HIGH }", "without `tls`"),
        ("topic: t, tls: {}, properties: { ssl.key.pem: junk }", "ssl.key.pem"),
        ("topic: t, properties: { api.version.request: false }", "must be `true`"),
        ("topic: t, properties: { linger.msec: 5 }", "not a property"),
        ("topic: t, properties: { linger.ms: soon }", "cannot have this value"),
        ("topic: t, properties: { max.in.flight: 6 }", "`max.in.flight` must be set <= 5"),
    ] {
        let problems = problems(&folder, "127.0.0.1:9092", keys);
        assert!(problems.contains("thadam.yaml:8:") && problems.contains(expected), "{problems}");
    }
}

#[test]
fn mistakes_come_all_at_once_and_repeat_no_secret() {
    let keys = "topic: a/b, properties: { sasl.password: hunter2, batch.size: hunter2 }";
    let problems = problems(&Scratch::default(), "sasl_ssl://me:hunter2@127.0.0.1:9092", keys);
    assert_eq!(problems.matches("thadam.yaml:8:").count(), 4, "{problems}");
    assert!(!problems.contains("hunter2"), "{problems}");
}

#[test]
fn a_certificate_that_cannot_be_used_fails_validate_but_not_run() {
    let (folder, authority) = (Scratch::default(), Authority::default());
    folder.write("cert.pem", authority.client("one").certificate);
    folder.write("other.pem", authority.client("other").key);
    folder.write("junk.pem", "junk");
    for (tls, culprit) in [
        ("ca: absent.pem", "absent.pem"),
        ("ca: junk.pem", "junk.pem"),
        ("cert: cert.pem, key: other.pem", "other.pem"),
    ] {
        let keys = format!("topic: t, tls: {{ {tls} }}");
        let problems = problems(&folder, "127.0.0.1:9092", &keys);
        assert!(problems.contains(culprit), "{problems}");
        assert!(load(&folder, &config("127.0.0.1:9092", &keys), Strictness::Run).is_ok());
    }
}

#[test]
fn harmless_properties_pass_and_nothing_is_connected_to() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let keys = "topic: t, properties: { acks: all, client.id: edge, queue.buffering.max.ms: 0.5 }";
    let address = listener.local_addr().unwrap();
    let yaml = config("LIST", keys).replace("'LIST'", &format!("['{address}', '[::1]:9092']"));
    load(&Scratch::default(), &yaml, Strictness::Validate).unwrap();

    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
