//! Datasets, from YAML and a payload to an envelope or a reason.

mod cel_oracle;
mod embedded;
mod envelope;
mod explode;
mod expressions;
mod formats;
mod identity;
mod meanings;
mod memory;
mod mistakes;
mod oracle;
mod packs;
mod path_levels;
mod payloads;
mod quality;
mod routing;
mod sparkplug;
mod steps;
mod strict;
mod times;
mod typed;
mod types;
mod unpacking;

use std::sync::Arc;

use serde_json::Value;
use thadam_data::dataset::{Dataset, Mistake};
use thadam_data::message::Message;
use thadam_plugin::Batch;

const TOPIC: &str = "robots/r7/imu";

/// A dataset `d` of the source `s`, with further `keys` in YAML's flow style.
fn compile(keys: &str) -> Result<Dataset, Vec<Mistake>> {
    let yaml = format!("{{ id: d, match: {{ source: s }}, {keys} }}");
    Dataset::compile(serde_yaml::from_str(&yaml).unwrap())
}

fn batch(keys: &str) -> Batch {
    Batch::new(&["s".to_owned()], &[Arc::new(compile(keys).unwrap())])
}

/// Every event's envelope or reason, in order.
fn outcomes(batch: &mut Batch) -> Vec<Result<String, String>> {
    let mut all = Vec::new();
    let mut events = batch.events();
    while let Some(event) = events.read() {
        all.push((event.key, event.json().map(|json| String::from_utf8(json.to_vec()).unwrap())));
    }
    all.extend(batch.undecodable().iter().map(|fault| (fault.event, Err(fault.reason.clone()))));
    all.sort_by_key(|(key, _)| *key);
    all.into_iter().map(|(_, outcome)| outcome).collect()
}

fn decode_all(keys: &str, payloads: &[impl AsRef<[u8]>]) -> Vec<Result<String, String>> {
    let mut batch = batch(keys);
    batch.add("s", payloads.iter().map(|payload| Message::new(TOPIC, payload.as_ref())));
    outcomes(&mut batch)
}

fn decode(keys: &str, payload: impl AsRef<[u8]>) -> Result<String, String> {
    let [outcome] = decode_all(keys, &[payload]).try_into().unwrap();
    outcome
}

/// What an envelope has after its built-in members, exactly as written.
fn rest(envelope: &str) -> &str {
    let (_, quality) = envelope.split_once(r#""_quality_status":""#).unwrap();
    let (_, rest) = quality.split_once('"').unwrap();
    rest.strip_suffix('}').unwrap().trim_start_matches(',')
}

#[track_caller]
fn record(keys: &str, payload: impl AsRef<[u8]>) -> String {
    rest(&decode(keys, payload).unwrap()).to_owned()
}

#[track_caller]
fn reason(keys: &str, payload: impl AsRef<[u8]>) -> String {
    decode(keys, payload).unwrap_err()
}

/// The rest of each event's envelope, or its reason.
fn records(keys: &str, payload: &str) -> Vec<String> {
    let record = |envelope: String| rest(&envelope).to_owned();
    let outcomes = decode_all(keys, &[payload]).into_iter();
    outcomes.map(|outcome| outcome.map_or_else(|reason| reason, record)).collect()
}

fn member_of(envelope: &str, name: &str) -> Value {
    serde_json::from_str::<Value>(envelope).unwrap()[name].take()
}

#[track_caller]
fn member(keys: &str, payload: impl AsRef<[u8]>, name: &str) -> Value {
    member_of(&decode(keys, payload).unwrap(), name)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
