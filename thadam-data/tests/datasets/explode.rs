//! One event for each element of an array.

use crate::{assert_has, decode_all, member_of, reason, records};

#[test]
fn a_bad_element_is_one_fault_and_its_neighbours_flow() {
    let keys = "explode: { path: '' }, fields: [{ name: v, type: i32 }]";
    assert_eq!(
        records(keys, r#"[{"v":1},{"v":"x"},{"v":3}]"#),
        [
            r#""v":1"#,
            r#"element 1: field `v` is "x", which is not a number; `map` can say what it means"#,
            r#""v":3"#
        ]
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
    assert_has(&reason(keys, "{}"), "cannot explode: `/samples` is missing; `match.where` can");
    assert_has(&reason(keys, r#"{"samples":7}"#), "`/samples` is 7, which is not an array");
    assert_has(&reason("explode: { path: '' }", "5"), "the payload is 5");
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

#[test]
fn the_members_of_an_object_are_timed_by_their_keys() {
    let keys = "explode: { path: /obs }, time: { field: '#', unit: rfc3339 }, \
                fields: [{ name: temp, type: f32, from: /0 }]";
    let payload =
        r#"{"obs":{"2027-01-02T09:00:00Z":[12.9,4.1],"2027-01-02T09:10:00Z" : [12.8,4.4] }}"#;
    assert_eq!(records(keys, payload), [r#""temp":12.9"#, r#""temp":12.8"#]);
    let times =
        decode_all(keys, &[payload]).into_iter().map(|it| member_of(&it.unwrap(), "_event_time"));
    assert_eq!(
        Vec::from_iter(times),
        ["2027-01-02T09:00:00.000000000Z", "2027-01-02T09:10:00.000000000Z"]
    );
    assert!(records(keys, r#"{"obs":{ }}"#).is_empty());
}

#[test]
fn nested_elements_each_have_the_time_of_the_record_that_holds_them() {
    let keys = "explode: { path: /records/*/vals }, time: { field: ../ts, unit: s }";
    let payload = r#"{"records":[{"ts":1,"vals":[{"v":1},{"v":2}]},{"ts":2,"vals":[{"v":3}]}]}"#;
    assert_eq!(records(keys, payload), [1, 2, 3].map(|v| format!(r#""v":{v}"#)));
    let times =
        decode_all(keys, &[payload]).into_iter().map(|it| member_of(&it.unwrap(), "_event_time"));
    assert_eq!(
        Vec::from_iter(times),
        [1, 1, 2].map(|s| format!("1970-01-01T00:00:0{s}.000000000Z"))
    );
}

#[test]
fn pointers_read_the_key_the_index_and_all_that_holds_an_element() {
    let keys = "explode: { path: /m/*/s }, identity: { at: '{../../id}-{../#}-{#}' }";
    let payload = r#"{"m":{"a\n":{"s":[5,6]},"b":{},"c":{"s":[]},"d":{"s":{"k":7}}},"id":"x"}"#;
    let expected = [
        r#""at":"x-a\n-0","value":5"#,
        r#""at":"x-a\n-1","value":6"#,
        "element 2: cannot explode: `*/s` is missing",
        r#""at":"x-d-k","value":7"#,
    ];
    assert_eq!(records(keys, payload), expected);
}

#[test]
fn what_elements_repeat_of_their_holder_has_the_same_limit() {
    let keys = "explode: { path: /*/s }, time: { field: ../t, unit: s }, identity: { i: '{#}' }";
    let payload =
        |count| format!(r#"[{{"t":0.{},"s":[{}1]}}]"#, "0".repeat(100_000), "1,".repeat(count));
    assert_has(&reason(keys, payload(3000)), "repeat over 256 MiB");
    assert_eq!(records(keys, &payload(1)), [0, 1].map(|i| format!(r#""i":"{i}","value":1"#)));
}
