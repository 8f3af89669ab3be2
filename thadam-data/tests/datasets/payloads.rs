//! What devices really send.

use thadam_data::dataset::MAX_DEPTH;
use thadam_data::message::Message;

use crate::{TOPIC, assert_has, batch, decode, decode_all, outcomes, reason, record, rest};

#[test]
fn a_bare_nan_is_null_and_a_string_with_nan_in_it_is_untouched() {
    let payload = r#"{"A":{"t":18.5},"B":{"t":nan},"s":"banana"}"#;
    assert_eq!(record("", payload), r#""A":{"t":18.5},"B":{"t":null},"s":"banana""#);
    let fields = "fields: [{ name: a, type: f32, from: /A/t }, { name: b, type: f32, from: /B/t }, \
                  { name: s, type: str }]";
    assert_eq!(record(fields, payload), r#""a":18.5,"b":null,"s":"banana""#);
}

#[test]
fn what_is_not_finite_is_taken_in_any_case_and_sign() {
    let payload = "[nan,NaN,-NAN,+nan,inf,-Inf,+INF,infinity,-Infinity]";
    assert_eq!(record("", payload), format!(r#""value":[{}]"#, ["null"; 9].join(",")));
    for near_miss in ["[nano]", "[infinit]", "[--inf]", "[na]", "[+1]", "[-]"] {
        assert_has(&reason("", near_miss), "not JSON");
    }
}

#[test]
fn a_value_that_is_no_object_becomes_a_record() {
    for payload in ["41.5", r#""online""#, "true", "null", "[1,2]", "[]"] {
        assert_eq!(record("", payload), format!(r#""value":{payload}"#));
    }
    assert_eq!(record("", "{ }"), "");
}

#[test]
fn an_empty_payload_stalls_nothing() {
    let outcomes = decode_all("", &["41.5", "", r#""online""#]);
    let outcomes: Vec<_> = outcomes.iter().map(|outcome| outcome.as_deref().map(rest)).collect();
    let empty =
        "the payload is empty; to leave it out, set `match.where` to `_payload != ''`".to_owned();
    assert_eq!(outcomes, [Ok(r#""value":41.5"#), Err(&empty), Ok(r#""value":"online""#)]);
}

#[test]
fn every_digit_passes_through() {
    let members = r#""a":9007199254740993,"b":18446744073709551615,"c":0.10000000000000000001,"d":1E+2,"e":-0"#;
    assert_eq!(record("", format!("{{{members}}}")), members);
}

#[test]
fn a_bom_and_trailing_nuls_change_nothing_but_junk_does() {
    for payload in ["{\"v\":1}\0", "{\"v\":1}\r\n\0\0\0", "\u{feff}{\"v\":1}", " {\"v\":1} "] {
        assert_eq!(record("", payload), r#""v":1"#);
    }
    assert_has(&reason("", r#"{"v":1}junk"#), "expected the end at byte 7, found `junk`");
    assert_has(&reason("", "{\"v\":1}\0junk"), "found `junk`");
}

#[test]
fn a_reason_says_where_json_goes_wrong_and_holds_no_control_character() {
    assert_has(&reason("", "not json"), "expected a value at byte 0, found `not json`");
    assert_has(&reason("", r#"{"v":1"#), "expected `,` or `}` at byte 6, found the end");
    assert_has(&reason("", "{v:1}"), "a key in double quotes");
    assert_has(&reason("", b"{\"v\":\"\xff\"}"), "UTF-8");
    assert_has(&reason("", b"\xff\xfe{\0}\0"), "UTF-16");
    assert_has(&reason("", "{}\r{}"), "not in CR alone");
    assert_has(&reason("", "  {"), "one whole value on each line");
    assert_has(&reason("", "\x1b[2J"), r"\u{1b}[2J");
    assert!(reason("", "x".repeat(100_000)).len() < 200);
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(decode("", nested(MAX_DEPTH)).is_ok());
    for keys in ["", "fields: []"] {
        assert_has(&reason(keys, nested(MAX_DEPTH + 1)), "limit of 64 levels");
        assert_has(&reason(keys, r#"{"a":"#.repeat(200_000)), "limit of 64 levels");
    }
}

#[test]
fn text_becomes_a_record_that_fields_can_read() {
    assert_eq!(record("decode: text", "ON \"1\"\n°"), r#""value":"ON \"1\"\n°""#);
    assert_eq!(record("decode: text", ""), r#""value":"""#);
    let fields = "decode: text, fields: [{ name: temp, type: f64, from: /value }]";
    assert_eq!(record(fields, "21.50\r\n"), r#""temp":21.5"#);
    assert_has(&reason("decode: text", b"ab\xff"), "not UTF-8 text at byte 2");
}

#[test]
fn raw_bytes_are_untouched_and_have_levels_but_no_envelope() {
    let mut batch = batch("decode: raw, identity: { robot: '{topic.1}' }");
    batch.add("s", [Message::new(TOPIC, b"\xef\xbb\xbf\xff\0")]);
    let mut events = batch.events();
    let event = events.read().unwrap();
    assert_eq!(event.captured.message.payload, b"\xef\xbb\xbf\xff\0");
    assert_eq!((event.level("robot"), event.envelope), (Some("r7"), None));
}

#[test]
fn an_object_reference_is_a_uri() {
    assert_has(&reason("decode: object_ref", "s3://bucket/scan-1.pcd"), "no JSON envelope");
    for payload in ["", "scan-1.pcd", "s3://two words", r#"{"uri":"s3://b/k"}"#] {
        assert_has(&reason("decode: object_ref", payload), "is not a URI");
    }
}

#[test]
fn a_fault_of_the_source_and_a_source_that_is_gone_are_reasons() {
    let mut batch = batch("");
    batch.add("s", [Message::new(TOPIC, b"{}").with_fault("too large")]);
    batch.add("old", [Message::new(TOPIC, b"{}")]);
    let [fault, gone] = outcomes(&mut batch).try_into().unwrap();
    assert_eq!(fault.unwrap_err(), "too large");
    assert_has(&gone.unwrap_err(), "`old`");
}

#[test]
fn a_huge_message_leaves_nothing_behind_for_the_next() {
    let huge = format!(r#"{{"t":1,"s":"{}"}}"#, "é\\n".repeat(200_000));
    let outcomes = decode_all("time: { field: /t, unit: s }", &[huge.as_str(), r#"{"v":2}"#]);
    assert_eq!(rest(outcomes[0].as_ref().unwrap()), &huge[1..huge.len() - 1]);
    assert_has(
        outcomes[1].as_ref().unwrap(),
        r#""_event_time":null,"_quality_status":"good","v":2}"#,
    );
}

#[test]
fn a_repeated_key_is_found_in_a_run_of_wide_objects() {
    let members = |keys: std::ops::Range<u32>| {
        keys.map(|key| format!(r#""k{key}":1"#)).collect::<Vec<_>>().join(",")
    };
    let (wide, narrow) = (members(0..1000), members(0..3));
    // The last of a thousand keys is the first one again.
    let repeating = format!(r#"{},"k0":2"#, members(0..999));
    let pruned = format!(r#"{},"k0":2"#, members(1..999));
    let sent = [&wide, &wide, &wide, &repeating, &repeating, &wide, &narrow, &repeating, &wide];
    let decoded = decode_all("", &sent.map(|members| format!("{{{members}}}")));
    let records: Vec<_> = decoded.iter().map(|event| rest(event.as_ref().unwrap())).collect();
    assert_eq!(records, sent.map(|members| if *members == repeating { &pruned } else { members }));
}
