//! Levels and event ids.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;
use thadam_data::attribute::{Attribute, AttributeWriter};
use thadam_data::dataset::Dataset;
use thadam_data::event::EventId;
use thadam_data::message::Message;
use thadam_data::template::Template;
use thadam_plugin::Batch;

use crate::{TOPIC, assert_has, batch, decode_all, member_of, outcomes, reason, record};

fn ids_in(outcomes: Vec<Result<String, String>>) -> Vec<Value> {
    outcomes.into_iter().map(|envelope| member_of(&envelope.unwrap(), "_event_id")).collect()
}

/// For each event, the index of the first event that has its id.
fn sharing(keys: &str, payloads: &[&str]) -> Vec<usize> {
    let ids = ids_in(decode_all(keys, payloads));
    ids.iter().map(|id| ids.iter().position(|other| other == id).unwrap()).collect()
}

#[test]
fn a_level_mixes_text_topic_and_payload() {
    let keys = "identity: { z: 'x-{topic.2}-{/a/0}-{/n}{/b}', a: fixed }, fields: []";
    let payload = r#"{"a":["\"\u00e9\n"],"n":1.50,"b":true}"#;
    assert_eq!(record(keys, payload), r#""z":"x-imu-\"é\n-1.50true","a":"fixed""#);
}

#[test]
fn an_event_lacks_a_level_that_is_missing_a_part_or_empty() {
    let keys = "identity: { a: 'x{topic.3}', b: 'x{/b}', c: '{/c}', d: '{topic.0}' }, fields: []";
    for payload in ["{}", r#"{"b":null,"c":""}"#, r#"{"b":nan}"#] {
        assert_eq!(record(keys, payload), r#""d":"robots""#);
    }
    assert_has(&reason(keys, r#"{"b":[1]}"#), "level `b`: `/b` is [1], which is not text");
}

#[test]
fn sink_templates_take_levels_and_built_ins() {
    let mut batch = batch("identity: { robot: '{topic.1}' }");
    batch.add("s", [Message::new(TOPIC, b"{}")]);
    let mut events = batch.events();
    let (event, mut text) = (events.read().unwrap(), String::new());
    let template = Template::try_from("{dataset} {robot} {_topic} {_event_id}".to_owned()).unwrap();
    template.render(&event, &mut text, |_, _| Ok(())).unwrap();
    assert_eq!(text, format!("d r7 {TOPIC} {}", event.id));
    assert_has(str::from_utf8(event.envelope.unwrap()).unwrap(), &event.id.to_string());
}

#[test]
fn a_template_has_limits() {
    let parse = |text: &str, times| Template::try_from(text.repeat(times));
    assert!(parse("{a}", 64).is_ok() && parse("a", 8192).is_ok());
    assert_has(&parse("{a}", 65).unwrap_err(), "at most 64 placeholders");
    assert_has(&parse("a", 8193).unwrap_err(), "at most 8192 bytes");
}

#[test]
fn default_ids_are_distinct_and_the_same_on_every_reading() {
    let mut batch = batch("explode: { path: '' }");
    batch.add("s", [Message::new(TOPIC, b"[1,1,1]"); 3]);
    let ids = ids_in(outcomes(&mut batch));
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 9);
    assert_eq!(ids, ids_in(outcomes(&mut batch)));
}

#[test]
fn messages_with_one_event_id_attribute_give_their_events_the_same_ids() {
    let ids = |keys: &str, given: u128| {
        let mut writer = AttributeWriter::default();
        writer.push(Attribute::Qos(1));
        writer.push(Attribute::EventId(given));
        let mut batch = batch(keys);
        batch.add("s", [Message::new(TOPIC, b"[1,2]").with_attributes(writer.attributes())]);
        ids_in(outcomes(&mut batch))
    };
    assert_eq!(ids("", 7), [EventId::of(7, "d", None).to_string()]);
    assert_ne!(ids("", 7), ids("", 8));
    let elements = [0, 1].map(|index| EventId::of(7, "d", Some(index)).to_string());
    assert_eq!(ids("explode: { path: '' }", 7), elements);
    let keyed = "identity: { robot: '{topic.1}' }, event_id: { key: [robot] }";
    assert_eq!(ids(keyed, 7), ids(keyed, 8));
}

#[test]
fn a_message_sent_twice_keeps_its_keyed_id() {
    let keys = "event_id: { key: [a, b] }";
    let payloads = [
        r#"{"a":"x","b":12,"v":1}"#,
        r#"{"b": 12, "a": "\u0078", "v": 2}"#,
        r#"{"a":"x1","b":2}"#,
        r#"{"a":"x","b":13}"#,
    ];
    assert_eq!(sharing(keys, &payloads), [0, 0, 2, 3]);
    let typed = "event_id: { key: [n] }, fields: [{ name: n, type: u8 }]";
    assert_eq!(sharing(typed, &[r#"{"n":7}"#, r#"{"n":"07"}"#, r#"{"n":8}"#]), [0, 0, 2]);
}

/// Consumers keep ids for years, so this one must never change.
#[test]
fn a_keyed_id_is_the_start_of_a_sha_256_of_the_dataset_and_the_values() {
    let keys = "identity: { robot: '{topic.1}' }, event_id: { key: [robot, seq] }";
    assert_eq!(ids_in(decode_all(keys, &[r#"{"seq":1}"#])), ["7d28a762ad3e3dee145273f514b7d367"]);
}

#[test]
fn a_key_with_a_part_missing_gives_the_default_id() {
    for part in ["{}", r#"{"n":null}"#, r#"{"n":nan}"#] {
        for rest in
            ["", ", fields: [{ name: n, type: f64, default: 0 }]", ", identity: { n: '{/n}' }"]
        {
            assert_eq!(sharing(&format!("event_id: {{ key: [n] }}{rest}"), &[part, part]), [0, 1]);
        }
    }
}

#[test]
fn elements_never_share_an_id_for_want_of_a_key_of_their_own() {
    let payloads = [r#"{"seq":1,"s":[{"t":1},{"t":2}]}"#, r#"{"seq":1,"s":[{"t":2},{"t":3}]}"#];
    let keys = "explode: { path: /s }, identity: { seq: '{^/seq}' }";
    assert_eq!(sharing(&format!("{keys}, event_id: {{ key: [seq] }}"), &payloads), [0, 1, 0, 1]);
    assert_eq!(sharing(&format!("{keys}, event_id: {{ key: [t] }}"), &payloads), [0, 1, 1, 3]);
}

#[test]
fn two_datasets_give_one_message_two_ids() {
    for keys in ["", "event_id: { key: [n] }"] {
        let dataset = |id| {
            let yaml = format!("{{ id: {id}, match: {{ source: s }}, {keys} }}");
            Arc::new(Dataset::compile(serde_yaml::from_str(&yaml).unwrap()).unwrap())
        };
        let mut batch = Batch::new(&["s".to_owned()], &[dataset("a"), dataset("b")]);
        batch.add("s", [Message::new(TOPIC, br#"{"n":1}"#)]);
        let ids = ids_in(outcomes(&mut batch));
        assert_ne!(ids[0], ids[1]);
    }
}
