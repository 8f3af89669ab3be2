//! Pointers that lead into a string that holds JSON.

use serde_json::json;

use crate::{assert_has, decode_all, reason, record, records, rest};

const TEMPERATURE: &str = "fields: [{ name: t, type: f32, from: /message/temperature }]";

#[test]
fn a_pointer_goes_on_into_a_string_that_holds_json() {
    let payload = r#"{"message":"{\"id\":42,\"temperature\":19.5}"}"#;
    let payloads = [payload, r#"{"message":"hello"}"#, r#"{"message":{"temperature":7}}"#];
    let read =
        decode_all(TEMPERATURE, &payloads).into_iter().map(|it| rest(&it.unwrap()).to_owned());
    assert_eq!(Vec::from_iter(read), [r#""t":19.5"#, r#""t":null"#, r#""t":7"#]);
}

#[test]
fn such_a_string_goes_to_quarantine_if_it_is_not_json_and_a_pointer_leads_into_it() {
    for broken in [r#"{"message":"{\"temperature\":1"}"#, r#"{"message":"[1] more"}"#] {
        assert_has(&reason(TEMPERATURE, broken), "a pointer leads into the string");
    }
    assert_eq!(
        record("fields: [{ name: message, type: str }]", r#"{"message":"[x"}"#),
        r#""message":"[x""#
    );
    assert_eq!(record("", r#""[x""#), r#""value":"[x""#);
}

#[test]
fn the_string_stays_readable_and_may_be_nested_or_the_whole_payload() {
    let keys =
        "fields: [{ name: text, type: str, from: /a/b }, { name: n, type: u8, from: /a/b/0 }]";
    let payload = json!({ "a": json!({ "b": "[3]" }).to_string() }).to_string();
    assert_eq!(record(keys, &payload), r#""text":"[3]","n":3"#);
    assert_eq!(record(keys, json!(payload).to_string()), r#""text":"[3]","n":3"#);
}

#[test]
fn strings_are_read_within_elements_and_lists() {
    let inner = |n| json!({ "n": n }).to_string();
    let items = json!([inner(1), "{", inner(2)]);
    let payload = json!({ "body": json!({ "id": "x", "items": items }).to_string() });
    let keys = "explode: { path: /body/items }, identity: { id: '{^/body/id}' }, fields: [{ name: n, type: u8 }]";
    let [first, broken, last] = records(keys, &payload.to_string()).try_into().unwrap();
    assert_eq!([first, last], [1, 2].map(|n| format!(r#""id":"x","n":{n}"#)));
    assert_has(&broken, "element 1: a pointer leads into");

    let list =
        "fields: [{ name: l, from: '', type: list<record>, fields: [{ name: n, type: u8 }] }]";
    let payload = json!([inner(1), { "n": 2 }, inner(3)]).to_string();
    assert_eq!(record(list, payload), r#""l":[{"n":1},{"n":2},{"n":3}]"#);
    assert_has(&reason(list, items.to_string()), "field `l[1]` cannot be read");
}
