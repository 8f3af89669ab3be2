//! Any payloads, one a line, through datasets of every kind: no panic, every envelope is JSON with
//! each key once, each typed field is the envelope's, and what serde_json accepts passes through
//! alike.
#![no_main]

#[path = "../../thadam-data/tests/datasets/strict.rs"]
mod strict;

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use thadam_data::dataset::{Dataset, MAX_DEPTH};
use thadam_data::event::FieldValue;
use thadam_data::message::Message;
use thadam_plugin::Batch;

static DATASETS: LazyLock<Vec<Arc<Dataset>>> = LazyLock::new(|| {
    let mut configs = vec![
        json!({ "id": "whole" }),
        json!({ "decode": "text" }),
        json!({ "decode": "object_ref" }),
        json!({
            "identity": { "a": "{/a}", "value": "{topic.0}{/b/0}" },
            "time": { "field": "/t", "unit": "s", "max_skew": "1h" },
            "quality": { "field": "/q" },
            "event_id": { "key": ["a", "k"] },
        }),
        json!({ "explode": { "path": "" }, "identity": { "a": "{^/0/a}" } }),
    ];
    let fields = [
        json!({ "type": "i8", "min": -1 }),
        json!({ "type": "u64" }),
        json!({ "type": "f32", "max": 0.5 }),
        json!({ "type": "list<list<f64>>" }),
        json!({ "type": "bytes" }),
        json!({ "type": "bytes", "encoding": "hex" }),
        json!({ "type": "ts", "unit": "ms" }),
        json!({ "type": "ts", "unit": "rfc3339", "timezone": "Europe/Berlin" }),
        json!({ "type": "list<record>", "fields": [
            { "name": "a", "type": "str" }, { "name": "b", "type": "json", "default": 1 },
        ] }),
    ];
    configs.extend(fields.map(|mut field| {
        (field["name"], field["from"]) = (json!("v"), json!(""));
        json!({ "fields": [field], "event_id": { "key": ["v"] } })
    }));
    let compile = |mut config: Value| {
        config.as_object_mut().unwrap().entry("id").or_insert(json!("other"));
        config["match"] = json!({ "source": "s" });
        Arc::new(Dataset::compile(serde_json::from_value(config).unwrap()).unwrap())
    };
    configs.into_iter().map(compile).collect()
});

fuzz_target!(|input: &[u8]| {
    let payloads = || input.split(|&byte| byte == b'\n');
    let mut batch = Batch::new(&["s".to_owned()], &DATASETS);
    batch.add("s", payloads().map(|payload| Message::new("a/b", payload)));

    let mut passed = Vec::new();
    let mut events = batch.events();
    while let Some(event) = events.read() {
        let Some(envelope) = event.envelope else { continue };
        strict::check_envelope(envelope);
        let text = str::from_utf8(envelope).unwrap();
        for field in event.fields() {
            assert!(text.contains(&format!("{}:{}", json!(field.name()), field.json())));
            assert_eq!(matches!(field.value(), FieldValue::Null), field.json() == "null");
        }
        if event.dataset.id() == "whole" && parse(event.captured.message.payload).is_some() {
            passed.push(record(serde_json::from_slice(envelope).unwrap()));
        }
    }
    assert_eq!(passed, payloads().filter_map(parse).map(record).collect::<Vec<_>>());
});

/// Leaves out what may nest too deep, and what serde_json reads as a private type of its own.
fn parse(payload: &[u8]) -> Option<Value> {
    let brackets = payload.iter().filter(|byte| b"[{".contains(byte)).count();
    let comparable = brackets <= MAX_DEPTH && !payload.contains(&b'$');
    serde_json::from_slice(payload).ok().filter(|_| comparable)
}

fn record(value: Value) -> Value {
    let mut record = if value.is_object() { value } else { json!({ "value": value }) };
    for name in ["_event_id", "_ingest_time", "_event_time", "_quality_status"] {
        record.as_object_mut().unwrap().remove(name);
    }
    record
}
