//! `match.where`, `where` and `expr`.

use proptest::prelude::*;
use serde_json::json;
use thadam_data::dataset::{Dataset, Filter};
use thadam_data::message::Message;
use thadam_plugin::Batch;

use crate::{TOPIC, assert_has, batch, compile, decode, member, oracle, outcomes, record, rest};

const FIELDS: &str = "identity: { robot: '{topic.1}' }, fields: [{ name: raw, type: i32 }, \
    { name: none, type: f64 }, { name: mode, type: str }, { name: j, type: json }, \
    { name: gps, type: record, fields: [{ name: lat, type: f64, scale: 0.5 }] }";
const PAYLOAD: &str = r#"{"raw":633,"mode":"\u0061uto","gps":{"lat":3},
    "j":{"switch:0":{"on":true},"tags":["a", 2],"big":18446744073709551615}}"#;

fn with_expr(expr: &str) -> String {
    format!("{FIELDS}, {{ name: v, type: json, expr: {} }}]", json!(expr))
}

/// The value as JSON, or the reason.
fn evaluate(expr: &str) -> String {
    let value = |envelope: String| rest(&envelope).rsplit_once(r#""v":"#).unwrap().1.to_owned();
    decode(&with_expr(expr), PAYLOAD).map_or_else(|reason| reason, value)
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (expr, expected) in cases {
        assert_eq!(evaluate(expr), *expected, "{expr}");
    }
}

fn matching(filter: &str, keys: &str) -> Batch {
    let yaml = format!("{{ id: d, match: {{ source: s, where: {} }}, {keys} }}", json!(filter));
    let dataset = Dataset::compile(serde_yaml::from_str(&yaml).unwrap()).unwrap();
    Batch::new(&["s".to_owned()], &[dataset.into()])
}

/// The rest of each envelope or its reason, and the messages that were filtered.
fn sift(mut batch: Batch, filter: Filter, payloads: &[&str]) -> (Vec<String>, Vec<u32>) {
    batch.add("s", payloads.iter().map(|payload| Message::new(TOPIC, payload.as_bytes())));
    let kept =
        outcomes(&mut batch).into_iter().map(|it| it.map_or_else(|e| e, |it| rest(&it).to_owned()));
    let filtered = batch.filtered();
    assert!(filtered.iter().all(|it| it.filter == filter));
    assert_eq!(batch.filtered_in_turn(), filtered.len() as u64, "a second reading counts nothing");
    (kept.collect(), filtered.iter().map(|it| it.key.message).collect())
}

#[test]
fn names_read_levels_and_the_fields_as_they_are_sent() {
    check(&[
        ("robot", r#""r7""#),
        ("_topic.endsWith('/imu') && contains(_topic, robot)", "true"),
        ("gps.lat", "1.5"),
        (r#"j["switch:0"].on && j.`switch:0`.on"#, "true"),
        ("j.tags[1]", "2"),
        ("mode == 'auto' && mode.startsWith(\"\\u0061u\")", "true"),
        ("has(gps.lat) && !has(none) && !has(j.other)", "true"),
        ("'a' in j.tags && !(3 in j.tags) && 'big' in j", "true"),
    ]);
}

#[test]
fn integers_and_floats_mix_and_division_does_not_truncate() {
    check(&[
        ("7 / 2", "3.5"),
        ("j.big / 5", "3689348814741910323"),
        ("round(raw * 0.1 - 40, 1)", "23.3"),
        ("round(-2.5)", "-3"),
        ("abs(-raw) % 10", "3"),
        ("min(raw, 7.5, 9) + max(1, 2.5, 2)", "10.0"),
        ("9007199254740993 > 9007199254740992.0", "true"),
        ("bit(0x0a, 1) && !bit(0x0a, 2) && bit(-1, 63)", "true"),
    ]);
}

#[test]
fn null_spreads_unless_the_other_side_settles_it() {
    for expr in
        ["none + 1", "none != 1", "!(none > 1)", "none in [1]", "min(none, 1)", "1 / 0", "1 % 0"]
    {
        check(&[(expr, "null")]);
    }
    check(&[
        ("none == null && raw != null", "true"),
        ("none > 1 || raw > 1", "true"),
        ("none > 1 && raw < 1", "false"),
        ("none > 1 && raw > 1", "null"),
        ("none > 1 ? 1 : 2", "null"),
        ("coalesce(none, j.other, raw, 1)", "633"),
    ]);
}

#[test]
fn a_wrong_type_goes_to_quarantine() {
    for (expr, problem) in [
        ("mode > 40", "applies `>` to text and a number"),
        ("raw == '633'", "applies `==` to a number and text"),
        ("mode in [1, 2]", "applies `in` to text and a number"),
        ("!raw", "applies `!` to a number"),
        ("raw ? 1 : 2", "has a number where it needs true or false"),
        ("bit(raw, 64)", "gives `bit` a number that is out of its range"),
        ("j.big * j.big", "gives `*` a number that is out of its range"),
    ] {
        assert_eq!(evaluate(expr), format!("field `v` has an `expr` that {problem}"));
    }
}

#[test]
fn a_computed_field_is_typed_limited_and_read_like_any_other() {
    let keys = "fields: [{ name: a, type: u8 }, { name: b, type: u8, expr: a * 2, max: 10, required: true }, \
                { name: c, type: str, expr: b + 1 }], event_id: { key: [c] }";
    assert_eq!(record(keys, r#"{"a":2}"#), r#""a":2,"b":4,"c":"5""#);
    assert_eq!(member(keys, r#"{"a":6}"#, "_quality_status"), "bad");
    assert_eq!(member(keys, r#"{"a":2}"#, "_event_id"), member(keys, r#"{"a":"2"}"#, "_event_id"));
    assert_has(&decode(keys, r#"{"a":200}"#).unwrap_err(), "field `b` is 400, which is outside");
    assert_has(&decode(keys, "{}").unwrap_err(), "is required, but `a * 2` is null");
}

#[test]
fn a_dataset_takes_one_kind_of_message_and_the_other_is_no_fault() {
    let dataset = matching("method == 'NotifyEvent'", "explode: { path: /params/events }");
    let event = r#"{"method":"NotifyEvent","params":{"events":[{"id":1},{"id":2}]}}"#;
    let (kept, filtered) =
        sift(dataset, Filter::Message, &[r#"{"method":"NotifyStatus"}"#, event, "{}"]);
    assert_eq!(kept, [r#""id":1"#, r#""id":2"#]);
    assert_eq!(filtered, [0, 2]);
}

#[test]
fn an_empty_payload_can_be_filtered_out_but_a_broken_one_is_not_by_accident() {
    let dataset = matching("n > 1 && _payload != ''", "");
    let payloads = [r#"{"n":1}"#, "", r#"{"n":1"#, r#"{"n":"x"}"#, r#"{"n":2}"#];
    let (kept, filtered) = sift(dataset, Filter::Message, &payloads);
    assert_eq!(filtered, [0, 1]);
    let [broken, wrong, sent] = kept.try_into().unwrap();
    assert_has(&broken, "the payload is not JSON");
    assert_eq!([wrong, sent], ["`match.where` applies `>` to text and a number", r#""n":2"#]);

    let mut raw = matching("_payload.startsWith('PK')", "decode: raw");
    raw.add("s", [&b"PK\xff"[..], b"\xff"].map(|payload| Message::new(TOPIC, payload)));
    assert_eq!((raw.event_count(), raw.filtered().len()), (1, 1));
}

#[test]
fn each_record_of_a_payload_is_filtered_by_itself() {
    let dataset = matching("_payload != '' && n > 1", "decode: json_lines, explode: { path: /s }");
    let lines = "{\"n\":1}\n{\"n\":2,\"s\":[5,6]}\n{\"n\":0}\n{\"n\":3,\"s\":{\"k\":7}}";
    let (kept, filtered) = sift(dataset, Filter::Message, &[lines, ""]);
    assert_eq!(kept, [5, 6, 7].map(|value| format!(r#""value":{value}"#)));
    assert_eq!(filtered, [0, 0, 1]);
}

#[test]
fn a_message_filter_that_names_a_level_is_warned_of() {
    let levels = "identity: { robot: '{topic.1}', id: '{/id}' }";
    let batch = matching("robot == 'r7' && id == 'a'", levels);
    let [warning] = batch.datasets()[0].warnings() else { panic!("expected one warning") };
    assert_eq!(warning.key, "match.where");
    assert_has(&warning.message, "`robot` is a member of the payload");
}

#[test]
fn where_filters_each_event_by_its_levels_and_fields() {
    let keys = "explode: { path: '' }, identity: { robot: '{topic.1}' }, \
                fields: [{ name: t, type: f64, scale: 0.1 }], where: \"t > 40 && robot == 'r7'\"";
    let (kept, filtered) = sift(batch(keys), Filter::Event, &[r#"[{"t":400},{"t":401},{}]"#]);
    assert_eq!((kept, filtered), (vec![r#""robot":"r7","t":40.1"#.to_owned()], vec![0, 0]));

    let payloads = ["1", "3", r#"{"value":4}"#, r#"{"other":9}"#];
    let (kept, filtered) = sift(batch("where: value > 2"), Filter::Event, &payloads);
    assert_eq!(kept, [r#""value":3"#, r#""value":4"#]);
    assert_eq!(filtered, [0, 3]);
}

#[test]
fn mistakes_are_found_when_the_dataset_is_compiled() {
    let deep = |count| format!("{}1{}", "(".repeat(count), ")".repeat(count));
    let long = |count| "1+".repeat(count) + "1";
    check(&[(&deep(32), "1"), (&long(256), "257")]);
    for (expr, message) in [
        ("rwa > 1", "unknown level or earlier field `rwa`; did you mean `raw`?"),
        ("v", "unknown level or earlier field `v`"),
        ("gps.lta", "did you mean `lat`?"),
        ("raw.x", "the type `i32` has no `x`"),
        ("robot.x", "`robot` is text"),
        ("_payload", "only `match.where`"),
        ("raw = 1", "at `= 1`: compare with `==`"),
        ("raw > 1 and true", "expected `&&` or `||`"),
        ("(raw", "at the end: expected `)`"),
        ("'open", "never closed"),
        ("startswith(mode, 'a')", "did you mean `startsWith`?"),
        ("abs()", "`abs` takes one value"),
        ("has(1)", "`has` takes one name"),
        (&deep(33), "nests at most 32 deep"),
        (&long(257), "at most 256 operators"),
        (&"!".repeat(4097), "at most 4096 bytes"),
    ] {
        let [mistake] = compile(&with_expr(expr)).expect_err(expr).try_into().unwrap();
        assert_eq!(mistake.key, "fields.5.expr");
        assert_has(&mistake.message, message);
    }
}

proptest! {
    #![proptest_config(oracle::seeded())]

    #[test]
    fn any_text_is_refused_or_gives_one_outcome(
        expr in r#"(raw|j|mode|none|null|abs|round|bit|has|in|0x|1e|7|é|[-+*/%!?:.,<=()\[\] '`\\]){0,6}"#,
    ) {
        match compile(&with_expr(&expr)) {
            Ok(_) => prop_assert!(!evaluate(&expr).is_empty()),
            Err(mistakes) => prop_assert_eq!(&mistakes[0].key, "fields.5.expr"),
        }
    }
}
