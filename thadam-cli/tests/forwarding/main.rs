//! `mqtt_forward` in the real binary: in packs, on a slow link, and towards imitated clouds.

mod clouds;
mod packs;
mod preview;
mod slow_link;

use conformance::{Thadam, json};
use serde_json::Value;
use thadam_data::compression::{Compression, Inflater};

const BINARY: &str = env!("CARGO_BIN_EXE_thadam");

/// An example as it is written, but for its brokers: the one nearby, and its far one at `far`.
fn example(name: &str, near: &str, [far, far_instead]: [&str; 2]) -> Thadam {
    let file = format!("{}/../examples/{name}/pipeline.yaml", env!("CARGO_MANIFEST_DIR"));
    let yaml = std::fs::read_to_string(file).unwrap();
    let yaml = yaml.replace("mqtt://localhost:1883", near).replace(far, far_instead);
    let urls = yaml.split("://").skip(1);
    urls.for_each(|url| assert!(url.starts_with("127.0.0.1:"), "not on loopback: {url}"));
    Thadam::new(BINARY).with_config(yaml)
}

/// The events of a pack of either format.
fn unpack(compression: Compression, pack: &[u8]) -> Vec<Value> {
    let mut plain = Vec::new();
    match compression {
        Compression::None => plain.extend(pack),
        _ => Inflater::default().inflate(compression, pack, &mut plain).unwrap(),
    }
    match plain[0] {
        b'[' => json(plain).as_array().unwrap().clone(),
        _ => plain.split_inclusive(|byte| *byte == b'\n').map(json).collect(),
    }
}

fn numbers(events: impl IntoIterator<Item = Value>) -> Vec<u64> {
    events.into_iter().map(|event| event["n"].as_u64().unwrap()).collect()
}
