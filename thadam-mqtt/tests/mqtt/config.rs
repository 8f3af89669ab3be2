//! What `validate` accepts and refuses. Nothing here connects.

use conformance::{Authority, Scratch};
use thadam_core::plugin::Class;

use crate::support::*;

const SINK: [(&str, &str); 3] =
    [("url", "'mqtt://localhost'"), ("client_id", "out"), ("topic", "'out/{robot}'")];
const SOURCE: [(&str, &str); 3] =
    [("url", "'mqtt://localhost'"), ("client_id", "in"), ("topics", "[a]")];

/// The required keys, less any that `keys` has itself.
fn complete(required: [(&str, &str); 3], keys: &str) -> String {
    let missing = required.iter().filter(|(key, _)| !keys.contains(&format!("{key}:")));
    missing.map(|(key, value)| format!("{key}: {value}, ")).collect::<String>() + keys
}

fn with_sink(keys: &str) -> String {
    pipeline(STDIN, &mqtt_publish(&complete(SINK, keys)))
}

fn with_source(keys: &str) -> String {
    pipeline(&mqtt(&complete(SOURCE, keys)), TO_FILE)
}

/// Each error, as `KEY: MESSAGE` with the key within its plugin's config.
fn errors(yaml: &str) -> Vec<String> {
    let problems = validate(&Scratch::default(), yaml).err().map(|all| all.0).unwrap_or_default();
    let key = |path: &str| path.split_once("config.").map_or("", |(_, key)| key).to_owned();
    problems.iter().map(|problem| format!("{}: {}", key(&problem.key), problem.message)).collect()
}

#[track_caller]
fn assert_refused(yaml: &str, key: &str, words: &str) {
    let errors = errors(yaml);
    let found = errors.iter().any(|error| error.starts_with(key) && error.contains(words));
    assert!(found, "expected `{words}` at `{key}`, but got {errors:#?} for\n{yaml}");
}

#[test]
fn a_sink_with_every_key_validates() {
    let (folder, authority) = (Scratch::default(), Authority::default());
    let client = authority.client("edge");
    let file = |name, text: &str| folder.write(name, text).display().to_string();
    let (ca, password) = (file("ca.pem", &authority.pem()), file("mqtt_pass", "secret\n"));
    let (cert, key) = (file("client.pem", &client.certificate), file("client.key", &client.key));
    let keys = format!(
        "datasets: [imu], url: 'mqtts://broker.internal:8883', client_id: thadam-edge-01,
         topic: 'thadam/{{dataset}}/{{robot}}', qos: 1, retain: false, payload: json,
         tls: {{ ca: {ca}, cert: {cert}, key: {key} }}, username: thadam, password_file: {password},
         max_in_flight: 100, request_timeout: 10s, max_message_bytes: 1048576, keep_alive: 30s,
         connect_timeout: 10s"
    );
    let pipeline = validate(&folder, &with_sink(&keys)).unwrap();
    assert!(pipeline.warnings.is_empty());
    assert_eq!(pipeline.sinks[0].sink.class(), Class::AtLeastOnce);
}

#[test]
fn values_at_their_limits_are_accepted() {
    let longest_id = format!("client_id: {}", "é".repeat(256));
    for keys in [
        "url: 'mqtt://[::1]:1884'",
        "url: 'MQTT://Localhost/'",
        "max_in_flight: 1, keep_alive: 1, request_timeout: 1h, connect_timeout: 5m",
        "max_in_flight: 65535, keep_alive: 65535, max_message_bytes: 256MiB",
        "topic: '{_topic}/{_event_id}/a$b'",
        &longest_id,
    ] {
        assert_eq!(errors(&with_sink(keys)), [""; 0], "{keys}");
    }
    let topics = "topics: ['#', '$share/g/a/+', { filter: '$SYS/#', qos: 0 }, { filter: b }]";
    assert_eq!(errors(&with_source(topics)), [""; 0]);
}

#[test]
fn mistakes_in_the_connection_keys_are_named() {
    let long_id = format!("client_id: {}", "x".repeat(257));
    for (keys, key, words) in [
        ("url: 'tcp://localhost'", "url", "mqtt://host"),
        ("url: 'localhost:1883'", "url", "mqtt://host"),
        ("url: 'mqtt://'", "url", "host"),
        ("url: 'mqtt://localhost:0'", "url", "port"),
        ("url: 'mqtt://localhost:65536'", "url", "port"),
        ("url: 'mqtt://localhost/mqtt'", "url", "path"),
        ("url: 'mqtt://localhost?a=b'", "url", "query"),
        ("url: 'mqtt://localhost#a'", "url", "fragment"),
        ("url: 'mqtt://me@localhost'", "url", "password_file"),
        ("client_id: ''", "client_id", "1 to 256"),
        (&long_id, "client_id", "1 to 256"),
        ("protocol: v4", "protocol", "v311"),
        ("username: me, password_file: absent", "password_file", "cannot read"),
        ("keep_alive: 1500ms", "keep_alive", "whole seconds"),
        ("keep_alive: 0", "keep_alive", "from 1 to 65535"),
        ("keep_alive: 19h", "keep_alive", "from 1 to 65535"),
        ("connect_timeout: 10ms", "connect_timeout", "whole seconds"),
        ("max_message_bytes: 0", "max_message_bytes", "256MiB"),
        ("max_message_bytes: 1GiB", "max_message_bytes", "256MiB"),
        ("tls: {}", "tls", "mqtts://"),
        ("url: 'mqtts://localhost', tls: { cert: a }", "tls.cert", "requires `tls.key`"),
        ("url: 'mqtts://localhost', tls: { key: a }", "tls.key", "requires `tls.cert`"),
        ("url: 'mqtts://localhost', tls: { ca: absent }", "tls.ca", "cannot read"),
        ("url: 'mqtts://localhost', tls: { server_name: 'a b' }", "tls.server_name", "DNS name"),
        ("url: 'mqtts://localhost', tls: { alpn: [''] }", "tls.alpn", "1 to 255"),
        ("url: 'mqtts://localhost', tls: { insecure: true }", "tls", "insecure"),
        ("keepalive: 5", "", "keep_alive"),
    ] {
        assert_refused(&with_sink(keys), key, words);
        assert_refused(&with_source(keys), key, words);
    }
}

#[test]
fn what_only_mqtt_publish_refuses_points_to_mqtt_forward() {
    let folder = Scratch::default();
    let password = format!("password_file: {}", folder.write("pass", "secret").display());
    for (keys, key, words) in [
        ("url: 'ws://localhost/mqtt?a=b'", "url", "mqtt://host"),
        ("url: 'wss://localhost'", "url", "mqtt://host"),
        ("proxy: 'http://localhost:3128'", "proxy", "no `proxy`"),
        ("username: me", "username", "requires `password_file`"),
        (&password, "password_file", "requires `username`"),
    ] {
        assert_refused(&with_sink(keys), key, words);
        assert_refused(&with_sink(keys), key, "`mqtt_forward` allows");
        assert_eq!(errors(&with_source(keys)), [""; 0], "{keys}");
    }
}

#[test]
fn mistakes_in_a_route_are_named_without_its_secrets() {
    for (keys, key, words) in [
        ("proxy: 'me:hunter2@localhost:3128'", "proxy", "http://host:port"),
        ("proxy: 'socks5://me:hunter2@localhost'", "proxy", "http://host:port"),
        ("proxy: 'http://me:hunter2/@localhost'", "proxy", "percent-encoded"),
        ("proxy: 'http://me:hunter2@localhost/a'", "proxy", "no path"),
        ("url: 'ws://me:hunter2@localhost'", "url", "password_file"),
        ("url: 'ws://localhost/?a=hunter2#b'", "url", "fragment"),
        ("url: 'ws://localhost', tls: {}", "tls", "wss://"),
        ("protocol: v311, password_file: pass", "password_file", "no password without a username"),
    ] {
        assert_refused(&with_source(keys), key, words);
        let shown = validate(&Scratch::default(), &with_source(keys)).err().unwrap().to_string();
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn mistakes_in_a_sink_are_named() {
    for (keys, key, words) in [
        ("qos: 2", "qos", "0 (at most once) or 1"),
        ("payload: raw", "payload", "json"),
        ("max_in_flight: 0", "max_in_flight", "1 to 65535"),
        ("max_in_flight: 65536", "max_in_flight", "1 to 65535"),
        ("request_timeout: 2500ms", "request_timeout", "whole seconds"),
        ("topic: ''", "topic", "empty level"),
        ("topic: 'a//b'", "topic", "empty level"),
        ("topic: '/a'", "topic", "empty level"),
        ("topic: '{robot}/'", "topic", "empty level"),
        ("topic: 'a/+'", "topic", "wildcard"),
        ("topic: 'a/#'", "topic", "wildcard"),
        ("topic: \"a\\0b\"", "topic", "NUL"),
        ("topic: '$SYS/a'", "topic", "starts with `$`"),
        ("topic: 'a/{site}'", "topic", "site"),
    ] {
        assert_refused(&with_sink(keys), key, words);
    }
}

#[test]
fn mistakes_in_a_source_are_named() {
    for (keys, key, words) in [
        ("topics: []", "topics", "from 1"),
        ("topics: [a, 'b/#/c']", "topics.1", "last level"),
        ("topics: [a, a]", "topics.1", "twice"),
        ("topics: ['$share/g']", "topics.0", "$share/GROUP/FILTER"),
        ("topics: ['$share/+/a']", "topics.0", "$share/GROUP/FILTER"),
        ("topics: [{ filter: a, qos: 2 }]", "topics.0.qos", "0 (at most once) or 1"),
        ("topics: [{ filter: a, qs: 0 }]", "topics.0", "qs"),
        ("retained: never", "retained", "skip"),
        ("session_expiry: 100ms", "session_expiry", "whole seconds"),
    ] {
        assert_refused(&with_source(keys), key, words);
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let keys =
        "url: 'http://a', client_id: '', topic: '#', qos: 2, max_in_flight: 0, keep_alive: 0";
    assert_eq!(errors(&with_sink(keys)).len(), 6);
}

#[test]
fn a_password_in_a_url_is_not_repeated() {
    let errors = errors(&with_sink("url: 'mqtt://me:hunter2@localhost'"));
    assert!(errors.len() == 1 && !errors[0].contains("hunter2"), "{errors:?}");
}

#[test]
fn a_sink_publishes_exactly_one_dataset() {
    let two = |keys| {
        with_sink(keys).replace("\nsinks:", "\n  - { id: log, match: { source: fleet } }\nsinks:")
    };
    assert_refused(&two(""), "", "exactly one dataset");
    assert_refused(&two("datasets: [imu, log]"), "datasets", "exactly one dataset");
    assert_refused(&two("datasets: [log]"), "topic", "robot");
    assert_eq!(errors(&two("datasets: [imu]")), [""; 0]);
}

#[test]
fn a_raw_dataset_is_warned_of_and_its_events_are_rejected() {
    let yaml = with_sink("").replace("id: imu,", "id: imu, decode: raw,");
    let mut pipeline = validate(&Scratch::default(), &yaml).unwrap();
    assert_says(&pipeline.warnings[0], "reject every event");

    let mut batch = pipeline.batch_for(0);
    batch.add("fleet", [thadam_core::message::Message::new("robots/r1", b"\x00")]);
    let reason = pipeline.sinks[0].sink.preview(&batch.events().read().unwrap()).unwrap_err();
    assert_says(reason, "no JSON envelope");
}

#[test]
fn two_clients_cannot_share_an_id_on_one_broker() {
    let source = mqtt("url: 'mqtt://localhost', client_id: edge, topics: [a]");
    let sink = |url| mqtt_publish(&format!("url: '{url}', client_id: edge, topic: b"));
    assert_refused(&pipeline(&source, &sink("mqtt://127.0.0.1:1883")), "client_id", "edge");
    assert_eq!(errors(&pipeline(&source, &sink("mqtt://127.0.0.1:1884"))), [""; 0]);
}

#[test]
fn a_sink_cannot_feed_its_own_source() {
    let sink = mqtt_publish(&complete(SINK, ""));
    let reading =
        |filter| pipeline(&mqtt(&complete(SOURCE, &format!("topics: ['{filter}']"))), &sink);
    assert_refused(&reading("out/+"), "topic", "fleet");
    assert_refused(&reading("$share/g/#"), "topic", "fleet");
    assert_eq!(errors(&reading("in/+")), [""; 0]);
}
