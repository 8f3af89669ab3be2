//! What a sink reads of an event as typed values is what its envelope says.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Map, Value, json};
use thadam_data::dataset::{FieldSchema, FieldType};
use thadam_data::event::{Event, FieldValue, Fields, Quality};
use thadam_data::message::Message;

use crate::oracle::{NUMBER, STRING, documents, seeded};
use crate::{TOPIC, assert_has, batch, compile, outcomes, rest};

const EVERY_TYPE: &str = r#"identity: { robot: '{topic.1}', site: '{/site}' },
    time: { field: /t, unit: ms }, quality: { field: /q },
    fields: [{ name: _event_id, type: json, from: /b }, { name: b, type: bool },
      { name: robot, type: json, from: /u }, { name: i, type: i64 }, { name: u, type: u64 },
      { name: f, type: f32 }, { name: d, type: f64 }, { name: 'the "s"', type: str, from: /s },
      { name: x, type: bytes, encoding: hex }, { name: t, type: ts, unit: ms },
      { name: l, type: list<list<u8>> }, { name: j, type: json },
      { name: r, type: record, fields: [{ name: robot, type: str, default: '}' }] }]"#;

/// A payload for [`EVERY_TYPE`], in which any member may be missing or null.
fn every_type() -> impl Strategy<Value = String> {
    let text = |pattern: &'static str| pattern.boxed();
    let members = [
        ("site", text(STRING)),
        ("q", text(r#""(good|uncertain|bad)""#)),
        ("b", text("true|false")),
        ("i", any::<i64>().prop_map(|n| n.to_string()).boxed()),
        ("u", any::<u64>().prop_map(|n| format!("\"{n}\"")).boxed()),
        ("f", text(r"nan|-?[1-9][0-9]{0,9}(\.[0-9]{1,9})?")),
        ("d", text(NUMBER)),
        ("s", text(STRING)),
        ("x", text(r#""([0-9a-fA-F]{2}){0,12}""#)),
        ("t", text(r"-?[1-9][0-9]{0,12}(\.[0-9]{6})?")),
        ("l", text(r"\[((\[\]|null|\[[0-9], null\]),){0,2}\[7\]\]")),
        ("j", documents().prop_map(|mut all| all.remove(0)).boxed()),
        ("r", text(r#"\{("robot":"\]\\\\")?\}"#)),
    ];
    let members = members.map(|(name, value)| {
        let value = prop_oneof![5 => value, 1 => "null"];
        proptest::option::weighted(0.8, value.prop_map(move |value| format!(r#""{name}":{value}"#)))
    });
    members
        .prop_map(|all| format!("{{{}}}", all.into_iter().flatten().collect::<Vec<_>>().join(",")))
}

/// Panics unless `value` is of `field_type`, and is what the envelope has.
fn check_value(value: FieldValue<'_>, field_type: &FieldType, expected: &Value) {
    use FieldType as Type;
    match (value, field_type) {
        (FieldValue::Null, _) => assert!(expected.is_null()),
        (FieldValue::Bool(value), Type::Bool | Type::Json) => assert_eq!(*expected, value),
        (FieldValue::Integer(value), Type::Integer { .. } | Type::Json) => {
            match expected.as_number().unwrap().as_i128() {
                Some(expected) => assert_eq!(value, expected),
                None => assert_eq!(Some(value as f64), expected.as_f64()),
            }
        }
        (FieldValue::Float(value), Type::F32 | Type::F64 | Type::Json) => {
            assert_eq!(Some(value), expected.as_f64());
        }
        (FieldValue::Str(text), Type::Str | Type::Json) => assert_eq!(*expected, *text),
        (FieldValue::Bytes(hex), Type::Bytes) => assert_eq!(expected, hex),
        (FieldValue::Time(time), Type::Time) => assert_eq!(*expected, time.to_string()),
        (FieldValue::List(elements), Type::List(_) | Type::Json) => {
            let inner = if let Type::List(inner) = field_type { inner } else { field_type };
            let expected = expected.as_array().unwrap();
            assert_eq!(elements.clone().count(), expected.len());
            elements
                .zip(expected)
                .for_each(|(value, expected)| check_value(value, inner, expected));
        }
        (FieldValue::Record(fields), Type::Record(declared)) => {
            check_fields(fields, Some(declared), expected.as_object().unwrap());
        }
        (FieldValue::Record(fields), Type::Json) => {
            check_fields(fields, None, expected.as_object().unwrap());
        }
        (value, _) => panic!("{value:?} is no {field_type}"),
    }
}

fn check_fields(
    fields: Fields<'_>,
    declared: Option<&[FieldSchema]>,
    expected: &Map<String, Value>,
) {
    assert_eq!(fields.clone().count(), expected.len());
    for (index, (field, (name, expected))) in fields.zip(expected).enumerate() {
        assert_eq!(field.name(), name);
        assert!(declared.is_none_or(|all| all[index].name == *name));
        assert_eq!(serde_json::from_str::<Value>(field.json()).unwrap(), *expected);
        let field_type = declared.map_or(&FieldType::Json, |all| &all[index].field_type);
        check_value(field.value(), field_type, expected);
    }
}

fn check_event(event: &Event<'_>, envelope: &str) {
    let mut members: Map<String, Value> = serde_json::from_str(envelope).unwrap();
    let mut take = |name| members.shift_remove(name).unwrap();
    assert_eq!(take("_event_id"), event.id.to_string());
    assert_eq!(take("_ingest_time"), event.ingest_time().to_string());
    assert_eq!(take("_event_time"), json!(event.time().map(|time| time.to_string())));
    assert_eq!(take("_quality_status"), event.quality().name());
    for (name, value) in event.levels() {
        assert_eq!(event.level(name), value);
        assert!(value.is_none_or(|value| take(name) == value));
    }
    let record: Map<String, Value> = serde_json::from_slice(event.record().unwrap()).unwrap();
    assert_eq!(record, members);
    check_fields(event.fields(), event.dataset.schema().fields.as_deref(), &members);

    let mut written = b"before".to_vec();
    event.write_levels_and_record(&mut written).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), format!("before{{{}}}", rest(envelope)));
}

/// Reads the events twice: for their envelopes, and then without them.
fn check_all(keys: &str, payloads: &[String]) {
    let mut batch = batch(keys);
    batch.add("s", payloads.iter().map(|payload| Message::new(TOPIC, payload.as_bytes())));
    let envelopes = outcomes(&mut batch);
    assert_eq!(envelopes.len(), payloads.len());
    let mut events = batch.events().without_envelopes();
    for envelope in envelopes {
        let event = events.read().unwrap();
        assert_eq!(event.envelope, None);
        check_event(&event, &envelope.unwrap());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn declared_fields_are_what_the_envelope_says(payloads in vec(every_type(), 1..4)) {
        check_all(EVERY_TYPE, &payloads);
    }

    #[test]
    fn members_that_pass_through_are_what_the_envelope_says(documents in documents()) {
        check_all("", &documents);
        check_all("identity: { a: '{topic.9}', robot: '{topic.1}', b: '{topic.9}' }", &documents);
        check_all("identity: { value: '{topic.0}' }", &documents);
    }
}

#[test]
fn a_schema_has_each_name_once_with_its_type() {
    let dataset = compile(EVERY_TYPE).unwrap();
    assert_eq!(dataset.schema().levels, ["robot", "site"]);
    let fields = dataset.schema().fields.iter().flatten();
    let fields: Vec<_> =
        fields.map(|field| format!("{} {}", field.name, field.field_type)).collect();
    let expected = r#"b bool, i i64, u u64, f f32, d f64, the "s" str, x bytes, t ts, l list<list<u8>>, j json, r record"#;
    assert_eq!(fields.join(", "), expected);
    assert_eq!(compile("").unwrap().schema().fields, None);
    assert_eq!(compile("fields: []").unwrap().schema().fields, Some(Vec::new()));
}

#[test]
fn fields_keep_to_the_schema_when_a_level_of_the_same_name_is_lacking() {
    let mut batch = batch(
        "identity: { a: '{topic.9}' }, fields: [{ name: a, type: u8 }, { name: b, type: u8 }]",
    );
    batch.add("s", [Message::new(TOPIC, br#"{"a":1,"b":2}"#)]);
    let mut events = batch.events();
    let fields = events.read().unwrap().fields();
    let fields: Vec<_> = fields.map(|field| format!("{}={}", field.name(), field.json())).collect();
    assert_eq!(fields, ["b=2"]);
}

#[test]
fn a_time_counts_from_1970() {
    let mut batch = batch("time: { field: /t, unit: s }");
    batch.add("s", [Message::new(TOPIC, br#"{"t":-0.25}"#)]);
    let time = batch.events().read().unwrap().time().unwrap();
    assert_eq!((time.unix_seconds(), time.unix_nanoseconds()), (-1, -250_000_000));
}

#[test]
fn a_raw_event_has_a_quality_and_no_fields() {
    let mut batch = batch("decode: raw");
    batch.add("s", [Message::new(TOPIC, br#"{"a":1}"#).as_uncertain()]);
    let mut events = batch.events();
    let event = events.read().unwrap();
    assert_eq!((event.quality(), event.time()), (Quality::Uncertain, None));
    assert_eq!(event.fields().count(), 0);
    assert_has(&event.record().unwrap_err(), "does not decode to records");
    assert!(event.write_levels_and_record(&mut Vec::new()).is_err());
}
