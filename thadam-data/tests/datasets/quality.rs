//! Nothing that was invented, misread or disowned by its device is `good`.

use thadam_data::message::Message;

use crate::{TOPIC, assert_has, batch, decode_all, member, member_of, outcomes, reason};

#[track_caller]
fn quality(keys: &str, payload: &str) -> serde_json::Value {
    member(keys, payload, "_quality_status")
}

fn qualities(keys: &str, payloads: &[impl AsRef<[u8]>]) -> Vec<serde_json::Value> {
    let envelopes = decode_all(keys, payloads).into_iter();
    envelopes.map(|envelope| member_of(&envelope.unwrap(), "_quality_status")).collect()
}

/// Another Thadam's envelope, with further `members`.
fn envelope(quality: &str, members: &str) -> String {
    format!(
        r#"{{"_event_id":"6f1c0b9e54d2a7e38c40f5a1d97b2e06","_ingest_time":"2026-10-10T06:00:00.000000001Z","_event_time":null,"_quality_status":"{quality}",{members}}}"#
    )
}

#[test]
fn quality_is_the_worst_of_its_signs() {
    let keys = "quality: { field: /q }, time: { field: /t, unit: s, max_skew: 1h }, \
                fields: [{ name: v, type: f64, min: 0, max: 10 }]";
    let now = jiff::Timestamp::now().as_second();
    for (payload, quality) in [
        (r#"{"v":10}"#.to_owned(), "good"),
        (format!(r#"{{"v":0,"q":"GOOD","t":{now}}}"#), "good"),
        (r#"{"q":"Uncertain"}"#.to_owned(), "uncertain"),
        (format!(r#"{{"q":"good","t":{}}}"#, now + 7200), "uncertain"),
        (r#"{"t":0}"#.to_owned(), "uncertain"),
        (r#"{"q":"bad","t":0}"#.to_owned(), "bad"),
        (r#"{"v":10.01,"q":"uncertain"}"#.to_owned(), "bad"),
        (r#"{"v":"-1"}"#.to_owned(), "bad"),
        (r#"{"v":nan}"#.to_owned(), "bad"),
    ] {
        assert_eq!(member(keys, &payload, "_quality_status"), quality, "{payload}");
    }
    assert_has(&reason(keys, r#"{"q":192}"#), "quality `/q` is 192");
}

#[test]
fn limits_are_exact_for_integers_and_hold_within_lists_and_records() {
    let quality =
        |field: &str, payload: &str| quality(&format!("fields: [{{ name: v, {field} }}]"), payload);
    let large = "type: u64, max: 9007199254740992";
    assert_eq!(quality(large, r#"{"v":9007199254740992}"#), "good");
    assert_eq!(quality(large, r#"{"v":9007199254740993}"#), "bad");
    assert_eq!(quality("type: f32, max: 0.1", r#"{"v":0.1000000001}"#), "good");
    assert_eq!(quality("type: list<i8>, min: 0", r#"{"v":[1,null]}"#), "good");
    assert_eq!(quality("type: list<i8>, min: 0", r#"{"v":[1,-1]}"#), "bad");
    let nested = "type: record, fields: [{ name: x, type: i8, max: '1' }]";
    assert_eq!(quality(nested, r#"{"v":{"x":2}}"#), "bad");
}

#[test]
fn a_source_can_call_a_message_uncertain() {
    let mut batch = batch("");
    batch.add("s", [Message::new(TOPIC, b"{}").as_uncertain()]);
    assert_eq!(
        member_of(outcomes(&mut batch)[0].as_ref().unwrap(), "_quality_status"),
        "uncertain"
    );
}

#[test]
fn a_required_number_that_is_not_finite_goes_to_quarantine() {
    for (field_type, value) in [
        ("f32", "nan"),
        ("f64", "-inf"),
        ("f64", r#""NaN""#),
        ("f64, max: 9", "nan"),
        ("json", "nan"),
    ] {
        let keys = format!("fields: [{{ name: temp, required: true, type: {field_type} }}]");
        let expected = format!("field `temp` is required, but `/temp` is {value}");
        assert_eq!(reason(&keys, format!(r#"{{"temp":{value}}}"#)), expected);
    }
    let nested = "fields: [{ name: l, type: list<record>, \
                  fields: [{ name: x, type: f64, required: true }] }]";
    assert_has(&reason(nested, r#"{"l":[{"x":1},{"x":nan}]}"#), "field `l[1].x` is required");
    let text = "fields: [{ name: s, type: json, required: true }]";
    assert_eq!(quality(text, r#"{"s":"null"}"#), "good");
}

#[test]
fn a_time_before_2001_or_over_a_year_ahead_is_uncertain() {
    let now = jiff::Timestamp::now().as_second();
    let in_days = |days: i64| (now + days * 86_400).to_string();
    for (unit, time, expected) in [
        ("rfc3339, timezone: UTC", r#""1970-01-01T00:00:09""#, "uncertain"),
        ("ms", &now.to_string(), "uncertain"),
        ("rfc3339", r#""2612-01-01T00:00:00Z""#, "uncertain"),
        ("rfc3339", r#""2000-12-31T23:59:59.999Z""#, "uncertain"),
        ("rfc3339", r#""2001-01-01T00:00:00Z""#, "good"),
        ("s", &in_days(365), "good"),
        ("s", &in_days(367), "uncertain"),
        ("s, max_skew: 3650d", &in_days(367), "uncertain"),
        ("s", "null", "good"),
    ] {
        let keys = format!("time: {{ field: /t, unit: {unit} }}");
        assert_eq!(quality(&keys, &format!(r#"{{"t":{time}}}"#)), expected, "{time} as {unit}");
    }
}

#[test]
fn a_ts_field_near_1970_or_before_1000_is_uncertain_and_any_other_date_is_good() {
    let keys = "fields: [{ name: t, type: list<ts>, unit: ms }]";
    assert_eq!(quality(keys, r#"{"t":[1791611999500,1791611999]}"#), "uncertain");
    assert_eq!(quality(keys, r#"{"t":[883612800000,4102444800000]}"#), "good");
    let keys = "fields: [{ name: t, type: ts, format: '%d.%m.%Y', timezone: UTC }]";
    assert_eq!(quality(keys, r#"{"t":"02.01.27"}"#), "uncertain");
    assert_eq!(quality(keys, r#"{"t":"02.01.1927"}"#), "good");
}

#[test]
fn a_message_that_holds_none_of_the_declared_fields_is_uncertain() {
    let keys = "fields: [{ name: temp, type: f32 }, { name: mode, type: str, default: auto }, \
                { name: gps, type: record, fields: [{ name: lat, type: f64 }] }]";
    let payloads = [r#"{"temp":1}"#, r#"{"Temp":1}"#, r#"{"temp":null}"#, r#"{"gps":{"Lat":1}}"#];
    assert_eq!(qualities(keys, &payloads), ["good", "uncertain", "good", "uncertain"]);
    assert_eq!(quality(keys, r#"{"gps":{"lat":1}}"#), "good");
    let exploded = format!("explode: {{ path: '' }}, {keys}");
    assert_eq!(qualities(&exploded, &[r#"[{"temp":1},{}]"#]), ["good", "uncertain"]);
    assert_eq!(quality("decode: text, fields: [{ name: temp, type: f32 }]", "21.5"), "uncertain");
    assert_eq!(quality("fields: []", "{}"), "good");
}

#[test]
fn an_event_names_the_fields_that_its_message_does_not_hold() {
    let mut batch = batch(
        "fields: [{ name: a, type: u8 }, { name: b, type: u8, from: /x/b, default: 1 }, \
         { name: gps, type: record, fields: [{ name: lat, type: f64 }, { name: lon, type: f64 }] }]",
    );
    batch.add("s", [Message::new(TOPIC, br#"{"a":null,"gps":{"lat":1}}"#)]);
    let missing = batch.events().read().unwrap().missing_fields();
    let missing: Vec<_> = missing.iter().map(|field| (&*field.name, &*field.from)).collect();
    assert_eq!(missing, [("b", "/x/b"), ("gps.lon", "/lon")]);
}

#[test]
fn an_envelope_is_no_better_than_its_own_quality() {
    let mut payloads =
        ["bad", "uncertain", "good", "stale", "bad"].map(|q| envelope(q, r#""v":1"#));
    payloads[4] = payloads[4].replace(',', " , ");
    for keys in ["", "fields: [{ name: v, type: u8 }]"] {
        assert_eq!(qualities(keys, &payloads), ["bad", "uncertain", "good", "uncertain", "bad"]);
        assert_eq!(qualities(keys, &[&payloads[0], r#"{"v":1}"#]), ["bad", "good"]);
    }
    assert_eq!(quality("fields: [{ name: v, type: u8, max: 0 }]", &payloads[2]), "bad");
}

#[test]
fn an_envelope_passes_its_quality_on_whether_it_holds_the_array_or_is_in_it() {
    let holder = envelope("bad", r#""s":[1,2]"#);
    let keys = "explode: { path: /s }";
    assert_eq!(qualities(keys, &[&holder, r#"{"s":[3]}"#]), ["bad", "bad", "good"]);
    let elements = format!(r#"{{"s":[{},{{"v":2}}]}}"#, envelope("bad", r#""v":1"#));
    assert_eq!(qualities(keys, &[elements]), ["bad", "good"]);
}

#[test]
fn a_stray_quality_status_changes_nothing() {
    let whole = envelope("bad", r#""v":1"#);
    for (from, to) in [
        ("_event_id", "id"),
        ("6f1c", "6f1"),
        ("6f1c", "6f1x"),
        ("_ingest_time", "time"),
        ("2026-10-10T", ""),
    ] {
        assert_eq!(quality("", &whole.replace(from, to)), "good", "{from}");
    }
}
