//! Any payload, through every format and compression: no panic, keys rise, and every envelope is
//! JSON with each key once.
#![no_main]

#[path = "../../thadam-data/tests/datasets/strict.rs"]
mod strict;

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use thadam_data::dataset::Dataset;
use thadam_data::message::Message;
use thadam_plugin::Batch;

static DATASETS: LazyLock<Vec<Arc<Dataset>>> = LazyLock::new(|| {
    let configs = [
        json!({ "decode": "cbor" }),
        json!({ "decode": "msgpack" }),
        json!({ "decode": "csv" }),
        json!({ "decode": "csv", "csv": { "columns": ["a", "b"], "delimiter": ";", "decimal": "," } }),
        json!({ "decode": "json_lines", "explode": { "path": "" } }),
        json!({ "decode": "envelope" }),
        json!({ "decompress": "gzip" }),
        json!({ "decompress": "zstd" }),
    ];
    let compile = |mut config: Value| {
        (config["id"], config["match"]) = (json!("d"), json!({ "source": "s" }));
        Arc::new(Dataset::compile(serde_json::from_value(config).unwrap()).unwrap())
    };
    configs.map(compile).into()
});

fuzz_target!(|payload: &[u8]| {
    let mut batch = Batch::new(&["s".to_owned()], &DATASETS);
    // Twice, since a format keeps its buffers and its last header.
    batch.add("s", [Message::new("t", payload); 2]);
    let (mut events, mut last) = (batch.events(), None);
    while let Some(event) = events.read() {
        strict::check_envelope(event.json().unwrap());
        let place = Some((event.key.message, event.key.part));
        assert!(place > last);
        last = place;
    }
});
