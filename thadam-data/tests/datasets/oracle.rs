//! Properties, with serde_json as the oracle. Each case is a run of messages through one decoder,
//! since a decoder learns from the message before.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::strict::check_envelope;
use crate::{decode, decode_all, rest};

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Few enough that they repeat, in several spellings.
const KEYS: &[&str] = &[
    "a",
    "b",
    "0",
    "",
    r"\u0061",
    "é",
    r"\u00E9",
    r"\n",
    r"\u000a",
    r#"a\":"#,
    "robot",
    "value",
    "_event_id",
    r"\u005fevent_time",
    "a_key_that_is_too_long_to_be_remembered",
];
pub const NUMBER: &str = r"-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?";
pub const STRING: &str = r#""([a-z {}:,é😀]|nan|\\[nt"\\/]|\\u00[0-9a-f]{2}|\\ud83d\\ude00){0,6}""#;

fn spaced(inner: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let space = || select(&["", "", "", "", "", "", " ", "\r\n\t"][..]);
    (space(), inner, space()).prop_map(|(before, inner, after)| format!("{before}{inner}{after}"))
}

fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let key = spaced(select(KEYS).prop_map(|key| format!("\"{key}\"")));
    let member = (key, spaced(value)).prop_map(|(key, value)| format!("{key}:{value}"));
    vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn document() -> impl Strategy<Value = String> {
    let value = prop_oneof![NUMBER, STRING, "true|false|null"].prop_recursive(3, 20, 4, |inner| {
        let array = vec(spaced(inner.clone()), 0..4).prop_map(|all| format!("[{}]", all.join(",")));
        prop_oneof![array, object(inner)]
    });
    spaced(prop_oneof![3 => object(value.clone()), 1 => value])
}

/// Every document twice over, so that some have the keys of the one before.
pub fn documents() -> impl Strategy<Value = Vec<String>> {
    vec(document(), 1..4)
        .prop_map(|all| all.into_iter().flat_map(|one| [one.clone(), one]).collect())
}

fn record_of(envelope: &str) -> Value {
    check_envelope(envelope.as_bytes());
    serde_json::from_str(&format!("{{{}}}", rest(envelope))).unwrap()
}

fn passed_through(value: Value) -> Value {
    let mut record = if value.is_object() { value } else { json!({ "value": value }) };
    record.as_object_mut().unwrap().retain(|key, _| key != "_event_id" && key != "_event_time");
    record["robot"] = json!("r7");
    record
}

const ROBOT: &str = "identity: { robot: '{topic.1}' }";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_serde_json_accepts_passes_through_alike(documents in documents()) {
        for (document, envelope) in documents.iter().zip(decode_all(ROBOT, &documents)) {
            let expected = passed_through(serde_json::from_str(document).unwrap());
            prop_assert_eq!(record_of(&envelope.unwrap()), expected);
        }
    }

    #[test]
    fn elements_are_read_as_messages_are(documents in documents()) {
        let keys = format!("{ROBOT}, explode: {{ path: '' }}");
        let outcomes = decode_all(&keys, &[format!("[{}]", documents.join(","))]);
        prop_assert_eq!(outcomes.len(), documents.len());
        for (document, envelope) in documents.iter().zip(outcomes) {
            let expected = passed_through(serde_json::from_str(document).unwrap());
            prop_assert_eq!(record_of(&envelope.unwrap()), expected);
        }
    }

    #[test]
    fn pointers_lead_where_they_do_in_serde_json(documents in documents()) {
        let pointers = ["", "/", "/a", "/a/a", "/a/0", "/0", "/0/b", "/b/1", "/é", "/\n"];
        let field = |from| json!({ "name": format!("at {from}"), "type": "json", "from": from });
        let keys = format!("fields: {}", json!(pointers.map(field)));
        for (document, envelope) in documents.iter().zip(decode_all(&keys, &documents)) {
            let (record, parsed) = (record_of(&envelope.unwrap()), serde_json::from_str::<Value>(document).unwrap());
            for pointer in pointers {
                prop_assert_eq!(&record[format!("at {pointer}")], parsed.pointer(pointer).unwrap_or(&Value::Null));
            }
        }
    }

    #[test]
    fn a_damaged_document_is_refused_when_serde_json_refuses_it(
        document in document(),
        edits in vec((any::<Index>(), select(&b"{}[]\",:\\.-+e01 tu\x1f\xc3\xff"[..]), 0..3), 1..20),
    ) {
        let edited = |(place, byte, how): (Index, u8, i32)| {
            let mut bytes = document.clone().into_bytes();
            let at = place.index(bytes.len());
            bytes.splice(at..at + usize::from(how > 0), (how < 2).then_some(byte));
            bytes
        };
        let payloads: Vec<_> = edits.into_iter().map(edited).collect();
        for (payload, outcome) in payloads.iter().zip(decode_all(ROBOT, &payloads)) {
            match (serde_json::from_slice(payload), outcome) {
                (Ok(value), outcome) => prop_assert_eq!(record_of(&outcome.unwrap()), passed_through(value)),
                (Err(error), Ok(envelope)) => {
                    check_envelope(envelope.as_bytes());
                    let has_nan = payload.windows(3).any(|word| word == b"nan");
                    prop_assert!(has_nan || error.to_string().contains("out of range"), "{error}");
                }
                (Err(_), Err(_)) => {}
            }
        }
    }

    #[test]
    fn floats_have_the_value_that_was_written(number in NUMBER, quote in "\"?") {
        let convert = |kind| {
            let keys = format!("fields: [{{ name: v, type: {kind}, from: '' }}]");
            decode(&keys, format!("{quote}{number}{quote}")).map(|envelope| rest(&envelope)[4..].to_owned())
        };
        let double: f64 = serde_json::from_str(&convert("f64").unwrap()).unwrap();
        prop_assert_eq!(double, serde_json::from_str::<f64>(&number).unwrap());
        let single = convert("f32").ok().map(|text| text.parse::<f32>().unwrap());
        prop_assert_eq!(single, number.parse::<f32>().ok().filter(|float| float.is_finite()));
    }

    #[test]
    fn an_integer_is_the_same_wherever_its_point_is(integer in any::<i64>(), point in 1..25_usize) {
        let (sign, digits) = (if integer < 0 { "-" } else { "" }, format!("{:025}", integer.unsigned_abs()));
        let written = format!("\"{sign}{}.{}e{}\"", &digits[..point], &digits[point..], 25 - point);
        let envelope = decode("fields: [{ name: v, type: i64, from: '' }]", written).unwrap();
        prop_assert_eq!(record_of(&envelope), json!({ "v": integer }));
    }
}
