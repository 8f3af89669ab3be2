//! One event for each element of an array.

use crate::{assert_has, decode_all, member_of, reason, rest};

fn records(keys: &str, payload: &str) -> Vec<String> {
    let record = |envelope: String| rest(&envelope).to_owned();
    decode_all(keys, &[payload])
        .into_iter()
        .map(|o| o.map_or_else(|reason| reason, record))
        .collect()
}

#[test]
fn a_bad_element_is_one_fault_and_its_neighbours_flow() {
    let keys = "explode: { path: '' }, fields: [{ name: v, type: i32 }]";
    assert_eq!(
        records(keys, r#"[{"v":1},{"v":"x"},{"v":3}]"#),
        [r#""v":1"#, r#"element 1: field `v` is "x", which is not a number"#, r#""v":3"#]
    );
}

#[test]
fn elements_pass_through() {
    let keys = "explode: { path: /a/b }, identity: { id: '{/id}' }";
    let payload = r#"{"a": {"b": [ {"id": "x", "v": nan}, 5, {"w": 2} ]}}"#;
    assert_eq!(records(keys, payload), [r#""id":"x","v":null"#, r#""value":5"#, r#""w":2"#]);
}

#[test]
fn a_caret_reads_from_the_message_wherever_the_member_stands() {
    let keys = "explode: { path: /samples }, identity: { device: '{^/id}' }, \
                time: { field: ^/t, unit: s }, \
                fields: [{ name: v, type: u8, from: '' }, { name: unit, type: str, from: ^/unit }]";
    let payload = r#"{"id":"d1","samples":[1,2],"unit":"V","t":60}"#;
    let expected = [1, 2].map(|v| format!(r#""device":"d1","v":{v},"unit":"V""#));
    assert_eq!(records(keys, payload), expected);
    for envelope in decode_all(keys, &[payload]) {
        assert_eq!(member_of(&envelope.unwrap(), "_event_time"), "1970-01-01T00:01:00.000000000Z");
    }
}

#[test]
fn a_message_that_cannot_be_exploded_is_one_fault() {
    let keys = "explode: { path: /samples }";
    assert_has(&reason(keys, r#"{"samples":[1,2,}"#), "not JSON");
    assert_eq!(reason(keys, "{}"), "cannot explode: `/samples` is missing");
    assert_has(&reason(keys, r#"{"samples":7}"#), "`/samples` is 7, which is not an array");
    assert_has(&reason("explode: { path: '' }", "{}"), "the payload is {}");
}

#[test]
fn an_empty_array_has_no_events() {
    assert_eq!(decode_all("explode: { path: '' }", &["[ ]", "[1]", "[]"]).len(), 1);
}

#[test]
fn a_large_array_is_read_to_its_end() {
    let keys = "explode: { path: /s }, identity: { device: '{^/id}' }";
    let payload = format!(r#"{{"s":[{}2],"id":"d1"}}"#, "1234567,".repeat(40_000));
    let records = records(keys, &payload);
    assert_eq!((records.len(), records[40_000].as_str()), (40_001, r#""device":"d1","value":2"#));
}

#[test]
fn what_the_elements_repeat_of_their_message_has_a_limit() {
    let keys = "explode: { path: /s }, time: { field: ^/t, unit: s }";
    let payload =
        |elements: String| format!(r#"{{"t":0.{},"s":[{elements}]}}"#, "0".repeat(100_000));
    assert_has(&reason(keys, payload("1,".repeat(3000) + "1")), "repeat over 256 MiB");
    assert_eq!(records(keys, &payload(format!("1,{}", "2".repeat(10_000)))).len(), 2);
}
