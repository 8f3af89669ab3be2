//! Any run of Sparkplug messages: no panic, every envelope is JSON with each key once, and a restart
//! after each message changes nothing.
#![no_main]

#[path = "../../thadam-data/tests/datasets/sparkplug/stage.rs"]
mod stage;
#[path = "../../thadam-data/tests/datasets/strict.rs"]
mod strict;

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use stage::Stage;
use thadam_data::dataset::Dataset;

const TOPICS: [&str; 8] = [
    "NBIRTH/n",
    "NDATA/n",
    "NDEATH/n",
    "DBIRTH/n/d",
    "DDATA/n/d",
    "DDEATH/n/d",
    "NBIRTH/m",
    "NDATA/m",
];

/// Parts the messages of an input. The first byte of each chooses its topic.
const SEPARATOR: u8 = 0xfe;

fn stage() -> Stage {
    let fields =
        ["value", "properties", "parameters"].map(|it| json!({ "name": it, "type": "json" }));
    let config =
        json!({ "id": "d", "match": { "source": "s" }, "decode": "sparkplug", "fields": fields });
    Stage::new(Dataset::compile(serde_json::from_value(config).unwrap()).unwrap())
}

fuzz_target!(|input: &[u8]| {
    let (mut running, mut restarted) = (stage(), stage());
    let messages = input.split(|&byte| byte == SEPARATOR).filter_map(<[u8]>::split_first);
    for (number, (&first, payload)) in messages.take(16).enumerate() {
        let topic = TOPICS[usize::from(first) % TOPICS.len()];
        let given = running.send(topic, payload);
        given.envelopes.iter().for_each(|it| _ = strict::check_envelope(it.as_bytes()));
        assert_eq!(restarted.send(topic, payload), given);
        restarted.restart(first >= 0x80);
        assert_eq!(restarted.again(number / 2, false).envelopes, [""; 0]);
        assert_eq!(restarted.again(number / 2, true), running.again(number / 2, true));
    }
});
