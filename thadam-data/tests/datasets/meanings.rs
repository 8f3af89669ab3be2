//! From what a device writes to what it means: `map`, `scale` and `offset`.

use proptest::prelude::*;

use crate::{assert_has, decode, member, oracle, reason, record};

fn field(keys: &str) -> String {
    format!("fields: [{{ name: v, from: '', {keys} }}]")
}

#[track_caller]
fn value(keys: &str, sent: &str) -> String {
    record(&field(keys), sent).strip_prefix(r#""v":"#).unwrap().to_owned()
}

#[test]
fn words_and_numbers_become_the_types_that_they_stand_for() {
    let keys = "fields: [{ name: run, type: bool }, { name: id, type: str }, { name: temp, type: f32 }, \
                { name: flow, type: f32, map: { unknown: null } }]";
    let payload = r#"{"run":"ON","id":4711,"temp":61.5,"flow":"unknown"}"#;
    assert_eq!(record(keys, payload), r#""run":true,"id":"4711","temp":61.5,"flow":null"#);
    let bare = "decode: text, fields: [{ name: run, type: bool, from: /value }]";
    assert_eq!(record(bare, "on"), r#""run":true"#);
}

#[test]
fn an_error_names_the_key_that_would_mend_it() {
    assert_has(&reason(&field("type: f32"), r#""unknown""#), "`map`");
    assert_has(&reason("quality: { field: /q }", r#"{"q":false}"#), "`quality.map`");
    assert_has(&reason("", "on"), "`decode: text`");
    assert_has(&reason("", ""), "`match.where`");
}

#[test]
fn a_map_comes_first_and_passes_what_it_does_not_list() {
    let keys = "type: f64, map: { '-32768': null, low: 5, 'é': 2000 }, scale: 0.1, max: 100";
    assert_eq!(["-32768", r#""low""#, "7"].map(|sent| value(keys, sent)), ["null", "0.5", "0.7"]);
    assert_eq!(member(&field(keys), r#""\u00e9""#, "_quality_status"), "bad");
    assert_eq!(member(&field(keys), "1000", "_quality_status"), "good");
    assert_eq!(member(&field(keys), "1001", "_quality_status"), "bad");
    assert_has(&reason(&field(&format!("{keys}, required: true")), "-32768"), "is required");
    let list = "type: list<u8>, map: { n/a: null, one: 1 }, offset: 1";
    assert_eq!(value(list, r#"[1,"n/a","one",null]"#), "[2,null,2,null]");
    assert_eq!(value(list, r#""n/a""#), "null");
    assert_has(&reason(&field(list), r#""one""#), "is not an array");
}

#[test]
fn a_map_finds_a_number_however_it_is_written_unless_the_field_is_text() {
    for listed in ["-999", "-999.0"] {
        let keys = format!("type: f64, map: {{ '{listed}': null }}");
        for sent in ["-999", "-999.0", "-9.99e2", r#"" -999.00""#] {
            assert_eq!(value(&keys, sent), "null", "{sent} for {listed}");
        }
        assert_eq!(value(&keys, "-999.5"), "-999.5");
    }
    let quality = "quality: { field: /q, map: { '0': bad } }";
    assert_eq!(member(quality, r#"{"q":0.0}"#, "_quality_status"), "bad");
    assert_eq!(value("type: str, map: { '1.1': old }", r#""1.10""#), r#""1.10""#);
}

#[test]
fn a_map_gives_the_quality_that_a_device_means() {
    let keys = "quality: { field: /q, map: { 'true': good, 'false': bad, '64': uncertain } }";
    let quality = |q| member(keys, format!(r#"{{"q":{q}}}"#), "_quality_status");
    assert_eq!(
        ["true", "false", "64", r#""Bad""#].map(quality),
        ["good", "bad", "uncertain", "bad"]
    );
    assert_has(&reason(keys, r#"{"q":7}"#), "is not good, uncertain or bad");
}

#[test]
fn a_quality_of_null_means_what_the_map_lists_for_it() {
    let keys = "quality: { field: /q, map: { 'null': bad } }";
    assert_eq!(member(keys, r#"{"q":null}"#, "_quality_status"), "bad");
    assert_eq!(member(keys, "{}", "_quality_status"), "good");
}

#[test]
fn a_scaled_number_has_no_digit_that_its_inputs_do_not_imply() {
    let celsius = "type: f64, scale: 0.1, offset: -40";
    for (sent, meant) in [
        ("633", "23.3"),
        (r#"" 633 ""#, "23.3"),
        ("6.33e2", "23.3"),
        ("399.5", "-0.05"),
        ("400", "0.0"),
        ("1e300", "1e+299"),
        ("nan", "null"),
    ] {
        assert_eq!(value(celsius, sent), meant, "{sent}");
    }
    assert_eq!(value("type: f64, scale: 1e-7", "3"), "0.0000003");
    assert_eq!(value("type: u64, offset: 1", "18446744073709551614"), "18446744073709551615");
    assert_eq!(value("type: u8, scale: 0.5", "8"), "4");
    assert_has(&reason(&field("type: u8, scale: 0.5"), "7"), "is 3.5, which is not a whole number");
    assert_has(&reason(&field("type: f64, scale: 1e300"), "1e300"), "too large for its `scale`");
    assert_has(&reason(&field(celsius), "true"), "is not a number");
}

#[test]
fn a_keyed_id_is_made_of_what_a_value_means() {
    let keys = "fields: [{ name: id, type: str, map: { x: '7' } }], event_id: { key: [id] }";
    let id = |sent| member(keys, format!(r#"{{"id":{sent}}}"#), "_event_id");
    assert_eq!([id("7"), id(r#""x""#)], [id(r#""7""#), id(r#""\u0037""#)]);
    assert_ne!(id("7"), id("8"));
}

proptest! {
    #![proptest_config(oracle::seeded())]

    #[test]
    fn scaling_agrees_with_arithmetic_on_whole_numbers(raw: i32, scale: i16, offset: i16) {
        let keys = field(&format!("type: f64, scale: {scale}e-3, offset: {offset}e-1"));
        let thousandths = i64::from(raw) * i64::from(scale) + i64::from(offset) * 100;
        let envelope = decode(&keys, raw.to_string()).unwrap();
        prop_assert_eq!(crate::member_of(&envelope, "v").as_f64(), Some(thousandths as f64 / 1000.0));
    }
}
