//! What `validate` says of an `mqtt_forward` sink, and of what only that one allows.

use conformance::Scratch;

use crate::support::*;

const TO: &str = "url: 'mqtt://far', client_id: out";
const OTHER: &str = "id: other, match: { source: fleet }";

fn mistakes(yaml: &str) -> String {
    validate(&Scratch::default(), yaml).err().map(|all| all.to_string()).unwrap_or_default()
}

#[test]
fn its_mistakes_are_named() {
    for (keys, words) in [
        ("topic: 'a/#'", "wildcard"),
        ("topic: ''", "empty"),
        ("topic: '{robt}'", "robt"),
        ("topic: [a]", "a template, or a mapping"),
        ("topic: { imu: a }", "dataset `other` has no topic"),
        ("topic: { imu: a, other: b, gone: c }", "takes no dataset `gone`"),
        ("topic: { imu: a, other: '{robot}' }", "`other` has no level `robot`"),
        ("retain: sometimes", "`source`, `true` or `false`"),
        ("pack: {}", "not raw bytes"),
        ("payload: json, pack: {}, retain: source", "no one retain flag"),
        ("status_topic: a/+", "wildcard"),
    ] {
        let sink = mqtt_forward(&format!("{TO}, {keys}"));
        assert_says(mistakes(&pipeline_of(STDIN, &[IMU, OTHER], &sink)), words);
    }
}

#[test]
fn mqtt_publish_points_to_it_for_what_only_it_allows() {
    for (datasets, keys) in [
        (&[IMU, OTHER][..], "topic: a"),
        (&[IMU], "topic: $aws/a"),
        (&[IMU], "topic: a//b"),
        (&[IMU], "topic: a, payload: raw"),
        (&[IMU], "topic: a, retain: source"),
        (&[IMU], "topic: a, status_topic: b"),
        (&[IMU], "topic: a, payload: json, pack: { max_wait: 1s }"),
    ] {
        let keys = format!("{TO}, {keys}");
        assert_says(
            mistakes(&pipeline_of(STDIN, datasets, &mqtt_publish(&keys))),
            "`mqtt_forward`",
        );
        assert_eq!(mistakes(&pipeline_of(STDIN, datasets, &mqtt_forward(&keys))), "");
    }
}

#[test]
fn live_first_needs_retain_to_be_false() {
    for (keys, is_allowed) in [("", false), ("retain: false", true), ("payload: json", true)] {
        let sink = mqtt_forward(&format!("{TO}, {keys}")) + ", delivery: { order: live_first }";
        assert_eq!(mistakes(&pipeline_of(STDIN, &[IMU], &sink)).is_empty(), is_allowed, "{keys}");
    }
}

#[test]
fn a_bridge_in_both_directions_needs_topics_that_do_not_overlap() {
    for (up, up_topic, down, is_loop) in [
        ("plant/#", "'{_topic}'", "commands/#", false),
        ("plant/#", "'{_topic}'", "plant/+/set", true),
        ("#", "{ up: '{_topic}' }", "commands/#", true),
        ("#", "{ up: 'site/{_topic}' }", "commands/#", false),
        ("$SYS/#", "'{_topic}'", "#", false),
        ("$aws/#", "'{_topic}'", "$aws/things/#", true),
    ] {
        let yaml = format!(
            "version: 1
pipeline: {{ name: test, data_dir: data }}
sources:
  - {{ id: near, kind: mqtt, config: {{ url: 'mqtt://near', client_id: a, topics: ['{up}'] }} }}
  - {{ id: far, kind: mqtt, config: {{ url: 'mqtt://far', client_id: a, topics: ['{down}'] }} }}
datasets:
  - {{ id: up, match: {{ source: near, topic: '{up}' }}, decode: raw }}
  - {{ id: down, match: {{ source: far }}, decode: raw }}
sinks:
  - {{ id: up, {} }}
  - {{ id: down, {} }}
",
            mqtt_forward(&format!("{TO}, datasets: [up], topic: {up_topic}")),
            mqtt_forward("url: 'mqtt://near', client_id: out, datasets: [down]"),
        );
        match is_loop {
            true => assert_says(mistakes(&yaml), "feed itself"),
            false => assert_eq!(mistakes(&yaml), ""),
        }
    }
}
