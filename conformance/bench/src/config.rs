//! The parts of a config that scenarios share.

use serde_json::{Value, json};
use thadam_loopback::Port;

pub fn pipeline(source: Value, datasets: &[Value], sinks: &[Value]) -> Value {
    json!({
        "version": 1,
        "pipeline": { "name": "bench", "data_dir": "data" },
        "sources": [source],
        "datasets": datasets,
        "sinks": sinks,
    })
}

pub fn plugin(id: &str, kind: &str, config: Value) -> Value {
    json!({ "id": id, "kind": kind, "config": config })
}

/// The source `in`, as an MQTT listener.
pub fn mqtt_listen(port: &Port) -> Value {
    plugin("in", "mqtt_listen", json!({ "listen": port.address() }))
}

/// A sink that writes the file `out`.
pub fn to_file(kind: &str) -> Value {
    plugin("out", kind, json!({ "path": "out" }))
}
