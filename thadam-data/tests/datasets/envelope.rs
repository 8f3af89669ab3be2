//! The envelope's members, their order, and that each key comes once.

use crate::{decode, decode_all, member_of, record, rest};

const ROBOT: &str = "identity: { robot: '{topic.1}' }";

#[test]
fn members_come_in_order() {
    let keys = "identity: { robot: '{topic.1}', kind: '{topic.0}' }, time: { field: /t, unit: ms }, \
                fields: [{ name: temp, type: f64 }, { name: ok, type: bool }]";
    let before = jiff::Timestamp::now();
    let envelope = decode(keys, r#"{"ok":true,"t":1791611999500,"temp":43.25}"#).unwrap();
    let text = |name| member_of(&envelope, name).as_str().unwrap().to_owned();
    let (id, ingest) = (text("_event_id"), text("_ingest_time"));
    assert!(id.len() == 32 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')));
    assert_eq!(ingest.len(), "2026-10-10T06:00:00.000000001Z".len());
    assert!((before..=jiff::Timestamp::now()).contains(&ingest.parse().unwrap()));
    let expected = format!(
        r#"{{"_event_id":"{id}","_ingest_time":"{ingest}","_event_time":"2026-10-10T05:59:59.500000000Z","_quality_status":"good","robot":"r7","kind":"robots","temp":43.25,"ok":true}}"#
    );
    assert_eq!(envelope, expected);
}

#[test]
fn pretty_input_becomes_one_line() {
    let payload = "{\r\n\t\"a\" : [ 1 ,\n 2 ] ,\n \"b c\": { \"d\": \" e \" }\n}\n";
    assert_eq!(record("", payload), r#""a":[1,2],"b c":{"d":" e "}"#);
}

#[test]
fn of_a_repeated_key_the_last_counts_at_any_depth_and_in_any_spelling() {
    assert_eq!(record("", r#"{"a":1,"b":2,"a":3}"#), r#""b":2,"a":3"#);
    assert_eq!(record("", r#"{"a":1,"\u0061":2,"\/":3,"/":4}"#), r#""a":2,"/":4"#);
    assert_eq!(record("", r#"{"o":[{"x":1, "x":2}],"x":3}"#), r#""o":[{"x":2}],"x":3"#);
    let nested = "fields: [{ name: x, type: u8, from: /o/x }]";
    assert_eq!(record(nested, r#"{"o":{"x":1},"o":{"y":2}}"#), r#""x":null"#);
}

#[test]
fn a_repeat_is_found_after_messages_that_had_none() {
    let payloads =
        [r#"{"a":1,"b":2}"#, r#"{"a":1,"b":2,"a":3}"#, r#"{"b":1,"b":2}"#, r#"{"b":1,"b":2}"#];
    let records: Vec<_> =
        decode_all("", &payloads).into_iter().map(|e| rest(&e.unwrap()).to_owned()).collect();
    assert_eq!(records, [r#""a":1,"b":2"#, r#""b":2,"a":3"#, r#""b":2"#, r#""b":2"#]);
}

#[test]
fn an_object_of_many_keys_keeps_each_once() {
    let members = |value| (0..50_000).map(move |key| format!(r#""k{key}":{value}"#));
    let payload = format!("{{{}}}", members(0).chain(members(1)).collect::<Vec<_>>().join(","));
    assert!(record("", payload) == members(1).collect::<Vec<_>>().join(","));
}

#[test]
fn a_payload_cannot_replace_a_built_in_member_or_a_level() {
    let payload =
        r#"{"_event_id":"x","\u005fquality_status":"bad","robot":"r9","_own":1,"o":{"robot":2}}"#;
    assert_eq!(record(ROBOT, payload), r#""robot":"r7","_own":1,"o":{"robot":2}"#);
    assert_eq!(record(ROBOT, r#"{"robot":"r9"}"#), r#""robot":"r7""#);
    let fields = "fields: [{ name: _event_id, type: str }, { name: robot, type: str }]";
    assert_eq!(record(&format!("{ROBOT}, {fields}"), payload), r#""robot":"r7""#);
    assert_eq!(record("identity: { value: '{topic.1}' }", "5"), r#""value":"r7""#);
}

#[test]
fn a_member_keeps_its_name_when_the_event_lacks_that_level() {
    let level = "identity: { client: '{/client}' }";
    assert_eq!(record(level, r#"{"client":"","v":1}"#), r#""client":"","v":1"#);
    let fields = format!("{level}, fields: [{{ name: client, type: str }}]");
    assert_eq!(record(&fields, r#"{"client":""}"#), r#""client":"""#);
}
