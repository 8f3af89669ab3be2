//! Declared fields, type by type.

use crate::{assert_has, decode, reason, record, rest};

/// What the field `v`, declared with `keys`, makes of `value`.
fn convert(keys: &str, value: &str) -> Result<String, String> {
    let envelope =
        decode(&format!("fields: [{{ name: v, type: {keys} }}]"), format!(r#"{{"v":{value}}}"#))?;
    Ok(rest(&envelope).strip_prefix(r#""v":"#).unwrap().to_owned())
}

#[track_caller]
fn converts(keys: &str, pairs: &[(&str, &str)]) {
    for (value, expected) in pairs {
        assert_eq!(convert(keys, value).as_deref(), Ok(*expected), "{value} as {keys}");
    }
}

#[track_caller]
fn refuses(keys: &str, values: &[&str], problem: &str) {
    for value in values {
        let reason = convert(keys, value).expect_err(value);
        assert_has(&reason, &format!("field `v` is {value}, which {problem}"));
    }
}

#[test]
fn integers_take_their_whole_range_and_nothing_beyond() {
    for bits in [8, 16, 32, 64] {
        let signed = (format!("i{bits}"), -(1_i128 << (bits - 1)), (1_i128 << (bits - 1)) - 1);
        for (name, min, max) in [signed, (format!("u{bits}"), 0, (1 << bits) - 1)] {
            for inside in [min, min + 1, 0, max / 10, max - 1, max].map(|n| n.to_string()) {
                converts(&name, &[(&inside, &inside), (&format!("\"{inside}\""), &inside)]);
            }
            for outside in [min - 1, max + 1, max * 10, -max * 10] {
                refuses(&name, &[&outside.to_string()], "is outside its type's range");
            }
        }
    }
}

#[test]
fn an_integer_is_never_rounded() {
    converts(
        "i64",
        &[
            ("3.0", "3"),
            ("-0", "0"),
            ("1.5e3", "1500"),
            ("1200e-2", "12"),
            ("0e99999999999", "0"),
            ("9007199254740993.000", "9007199254740993"),
            (r#"" +007 ""#, "7"),
        ],
    );
    refuses("i64", &["3.5", "1e-1", "-0.5", "1.00000000000000000001"], "is not a whole number");
    refuses("i64", &["1e19", "1e99999999999"], "is outside");
    refuses("i64", &["nan", "true", "[1]", r#""""#, r#""0x10""#, r#""1,000""#], "is not a number");
}

#[test]
fn floats_keep_their_digits_and_quoted_ones_convert() {
    converts(
        "f64",
        &[
            ("9007199254740993", "9007199254740993"),
            ("18446744073709551615", "18446744073709551615"),
            (r#""9007199254740993""#, "9007199254740993"),
            ("0.30000000000000004", "0.30000000000000004"),
            (r#""0042.50""#, "42.5"),
            (r#""-.5""#, "-0.5"),
            (r#""000""#, "0"),
            ("2.5e2", "250.0"),
            ("-Infinity", "null"),
            (r#""NaN""#, "null"),
        ],
    );
    refuses("f64", &[r#""42.N0""#, r#""""#, r#""1,5""#, "true", "{}"], "is not a number");
    refuses("f64", &["1e400"], "is too large");
}

#[test]
fn an_f32_prints_its_shortest_digits() {
    converts(
        "f32",
        &[
            ("0.1", "0.1"),
            ("0.10000000149011612", "0.1"),
            ("0.123456789", "0.12345679"),
            ("16777217", "16777217"),
        ],
    );
    refuses("f32", &["1e39", &"9".repeat(39)], "is too large");
}

#[test]
fn bools_and_strings_take_only_what_is_plainly_one() {
    converts("bool", &[("true", "true"), ("false", "false")]);
    converts(
        "bool",
        &[("1", "true"), ("0", "false"), (r#""TRUE""#, "true"), (r#""Off""#, "false")],
    );
    refuses("bool", &["2", r#""yes""#, r#""""#, "[1]"], "is not true or false; `map` can");
    converts("str", &[("1", r#""1""#), ("-1.50", r#""-1.50""#)]);
    converts("str", &[(r#""é\n\u00e9""#, r#""é\n\u00e9""#)]);
    refuses("str", &["true", "nan", "[]"], "is not a string");
}

#[test]
fn bytes_become_lowercase_hex() {
    let base64 = [(r#""3q2+7w==""#, r#""deadbeef""#), (r#""\/w""#, r#""ff""#), (r#""""#, r#""""#)];
    converts("bytes", &base64);
    refuses("bytes", &[r#""*""#], "is not base64");
    converts(
        "bytes, encoding: hex",
        &[(r#""DEADbeef""#, r#""deadbeef""#), (r#""0x0A""#, r#""0a""#), (r#""0X0A""#, r#""0a""#)],
    );
    refuses("bytes, encoding: hex", &[r#""abc""#, r#""zz""#], "is not an even number of hex");
}

#[test]
fn timestamps_become_rfc_3339() {
    converts("ts, unit: ms", &[("1500", r#""1970-01-01T00:00:01.500000000Z""#)]);
    let zoned = "list<ts>, unit: rfc3339, timezone: Asia/Kolkata";
    converts(zoned, &[(r#"["2026-01-01T05:30:00"]"#, r#"["2026-01-01T00:00:00.000000000Z"]"#)]);
}

#[test]
fn json_takes_anything_and_tidies_it() {
    converts(
        "json",
        &[(r#"{ "a": 1, "a": [nan, 1.50] }"#, r#"{"a":[null,1.50]}"#), ("inf", "null")],
    );
}

#[test]
fn lists_and_records_nest() {
    converts("list<list<u8>>", &[(r#"[ [1, "2"], [], null ]"#, "[[1,2],[],null]")]);
    refuses("list<u8>", &["5"], "is not an array");
    let fixes = "list<record>, fields: [{ name: lat, type: f64, from: /p/0 }, \
                 { name: fix, type: record, fields: [{ name: sats, type: u8 }] }]";
    let expected = r#"[{"lat":1.5,"fix":{"sats":9}},{"lat":null,"fix":null}]"#;
    converts(fixes, &[(r#"[{"fix":{"x":0,"sats":9},"p":[1.5,2]},{}]"#, expected)]);
    let reason = convert(fixes, r#"[{},{"fix":{"sats":-1}}]"#).unwrap_err();
    assert_has(&reason, "field `v[1].fix.sats` is -1");
    refuses("record, fields: []", &["[]", "1"], "is not an object");
}

#[test]
fn an_array_in_a_number_names_the_field() {
    let reason = reason("fields: [{ name: Power, type: f64 }]", r#"{"Power":[5,7]}"#);
    assert_eq!(reason, "field `Power` is [5,7], which is not a number");
}

#[test]
fn a_missing_field_is_null_or_its_default_or_a_reason() {
    let keys = "fields: [{ name: a, type: u8 }, { name: b, type: f64, default: '1.50' }, \
                { name: c, type: u8, required: true }]";
    assert_eq!(record(keys, r#"{"c":1,"extra":2}"#), r#""a":null,"b":1.5,"c":1"#);
    assert_eq!(record(keys, r#"{"b":null,"c":1}"#), r#""a":null,"b":null,"c":1"#);
    assert_eq!(reason(keys, "{}"), "field `c` is required, but `/c` is missing");
    assert_eq!(reason(keys, r#"{"c":null}"#), "field `c` is required, but `/c` is null");
    let nested =
        "fields: [{ name: r, type: record, default: { x: 1 }, fields: [{ name: x, type: u8 }] }]";
    assert_eq!(record(nested, "{}"), r#""r":{"x":1}"#);
}

#[test]
fn a_default_takes_nothing_from_an_earlier_one() {
    let keys = "explode: { path: /s }, fields: [{ name: a, type: u8, from: ^/a, default: 1 }, \
        { name: j, type: json, from: /r, default: { x: 2 } }, \
        { name: r, type: record, default: { x: 3 }, \
          fields: [{ name: x, type: u8 }, { name: b, type: u8, from: ^/a }] }]";
    assert_eq!(record(keys, r#"{"s":[{}]}"#), r#""a":1,"j":{"x":2},"r":{"x":3,"b":null}"#);
}

#[test]
fn fields_need_an_object_unless_they_point_elsewhere() {
    for payload in ["41.5", "[1]", "null"] {
        let reason = reason("fields: [{ name: value, type: f64 }]", payload);
        assert_has(&reason, &format!("the record is {payload}, which is not an object"));
    }
    assert_eq!(record("fields: [{ name: v, type: f64, from: '' }]", "41.5"), r#""v":41.5"#);
    assert_eq!(record("fields: [{ name: v, type: u8, from: /1 }]", "[4,5]"), r#""v":5"#);
}

#[test]
fn pointers_and_names_may_hold_any_text() {
    let keys = r#"fields: [{ name: 'a/b~"', type: u8 }, { name: c, type: u8, from: /m~1s/~0 }]"#;
    assert_eq!(record(keys, r#"{"a/b~\"":1,"m\/s":{"~":2}}"#), r#""a/b~\"":1,"c":2"#);
}
