//! Sparkplug B through either MQTT source, and through `preview`.

use std::net::SocketAddr;

use conformance::sparkplug::{birth, data};
use conformance::{Broker, Port, Publisher, QoS, Subscriber, Thadam, assert_has, wait_until};
use serde_json::{Value, json};

use crate::BINARY;

fn pipeline(kind: &str, config: &str) -> Thadam {
    Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: plant, kind: {kind}, config: {{ {config} }} }}]
datasets: [{{ id: metrics, match: {{ source: plant }}, decode: sparkplug }}]
sinks: [{{ id: out, kind: file, config: {{ path: events }} }}]
"
    ))
}

/// A node that was born before the pipeline started sends data, and then its birth. Returns how
/// often the source says that it asked for that.
fn hear_a_node_that_is_already_running(
    thadam: &Thadam,
    broker: SocketAddr,
    is_asked: bool,
) -> Value {
    let _running = thadam.start();
    thadam.wait_ready();
    let commands = Subscriber::connect(broker, "spBv1.0/g/NCMD/n").unwrap();
    let node = Publisher::connect(broker).unwrap();
    node.publish_all("spBv1.0/g/NDATA/n", (7..10).map(|seq| data(seq, &[(0, 1)]))).unwrap();
    thadam.wait_status(|status| status["sinks"][1]["quarantined"] == 3);
    if is_asked {
        let command = commands.wait_for(1).unwrap().remove(0);
        assert_eq!((command.qos, command.retain), (QoS::AtMostOnce, false));
        // As a node's data, it can be read with the reader that the encoders' vectors check.
        let words = ["preview", Thadam::CONFIG, "--topic", "spBv1.0/g/NDATA/n"];
        let shown = thadam.exec_with_input(&words, command.payload).expect_code(0).stdout;
        assert_has(&shown, r#""metric":"Node Control/Rebirth","value":true"#);
        assert_has(&shown, r#""_quality_status":"good""#);
    }
    node.publish("spBv1.0/g/NBIRTH/n", birth(0, ["temp"])).unwrap();
    node.publish("spBv1.0/g/NDATA/n", data(1, &[(0, -2)])).unwrap();
    wait_until("the data has its name", || {
        thadam.read("events").contains(r#""metric":"temp","value":-2"#)
    });
    assert_eq!(commands.count(), usize::from(is_asked));
    thadam.status()["sources"][0]["counters"]["rebirths_requested"].take()
}

#[test]
fn the_mqtt_source_asks_once_for_a_missing_birth_and_only_with_rebirth() {
    for (key, asked) in [("rebirth: true", json!(1)), ("", Value::Null)] {
        let broker = Broker::start().unwrap();
        let config =
            format!("url: '{}', client_id: in, topics: ['spBv1.0/#'], {key}", broker.url());
        let thadam = pipeline("mqtt", &config);
        let is_asked = !key.is_empty();
        assert_eq!(hear_a_node_that_is_already_running(&thadam, broker.address(), is_asked), asked);
    }
}

#[test]
fn the_listener_asks_once_for_a_missing_birth() {
    let port = Port::reserve().unwrap();
    let thadam = pipeline("mqtt_listen", &format!("listen: '{}', rebirth: true", port.address()));
    assert_eq!(hear_a_node_that_is_already_running(&thadam, port.address(), true), 1);
}

#[test]
fn a_reload_can_turn_rebirth_on_under_a_stage_that_goes_on() {
    let port = Port::reserve().unwrap();
    let thadam = pipeline("mqtt_listen", &format!("listen: '{}', rebirth: false", port.address()));
    let _running = thadam.start();
    thadam.wait_ready();
    thadam.write(Thadam::CONFIG, thadam.read(Thadam::CONFIG).replace("false", "true"));
    thadam.exec(&["reload", Thadam::CONFIG]).expect_code(0);
    thadam.wait_status(|status| {
        status["sources"][0]["state"] == "running"
            && status["sources"][0]["counters"]["rebirths_requested"] == 0
    });
    let commands = Subscriber::connect(port.address(), "spBv1.0/g/NCMD/n").unwrap();
    let node = Publisher::connect(port.address()).unwrap();
    node.publish("spBv1.0/g/NDATA/n", data(7, &[(0, 1)])).unwrap();
    assert_eq!(commands.wait_for(1).unwrap().len(), 1);
}

#[test]
fn preview_names_aliases_through_a_birth_that_it_is_given() {
    let thadam = pipeline("mqtt_listen", "");
    thadam.write("birth", birth(0, ["temp"]));
    let words = ["preview", Thadam::CONFIG, "--topic", "spBv1.0/g/DDATA/n/d", "--birth", "birth"];
    let shown = thadam.exec_with_input(&words[..4], data(1, &[(0, -2)])).expect_code(1).stdout;
    assert_has(&shown, "the alias 0 is unknown");
    // It is UTF-8 and ends in a line feed, which here is the value.
    let shown = thadam.exec_with_input(&words, b"\x12\x04\x10\x00\x50\n").expect_code(0).stdout;
    assert_has(&shown, r#""device":"d","metric":"temp","value":10"#);
}

#[test]
fn a_sparkplug_dataset_has_no_raw_bytes_and_shares_no_id_with_a_sink() {
    let thadam = Thadam::new(BINARY).with_config(
        "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: plant, kind: mqtt_listen, config: {} }]
datasets: [{ id: out, match: { source: plant }, decode: sparkplug }]
sinks: [{ id: out, kind: mqtt_forward, config: { url: 'mqtt://far.example', client_id: out } }]
",
    );
    let problems = thadam.exec(&["validate", Thadam::CONFIG]).expect_code(2).stderr;
    assert_has(&problems, "has no raw bytes");
    assert_has(&problems, "a sink has this id");
}
