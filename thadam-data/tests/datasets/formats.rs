//! CSV, CBOR and MessagePack.

use serde::Deserialize;
use serde_json::Value;

use crate::strict::check_envelope;
use crate::{assert_has, compile, decode_all, member, reason, record, rest};

/// A payload that `vectors/make.py` had another encoder write, and the records that it holds.
#[derive(Deserialize)]
struct Vector {
    keys: String,
    hex: String,
    values: Vec<Value>,
}

fn vectors() -> impl Iterator<Item = (Vector, Vec<u8>)> {
    include_str!("vectors/formats.jsonl").lines().map(|line| {
        let vector: Vector = serde_json::from_str(line).unwrap();
        let payload = bytes(&vector.hex);
        (vector, payload)
    })
}

fn bytes(hex: &str) -> Vec<u8> {
    const_hex::decode(hex.replace(' ', "")).unwrap()
}

pub fn records(keys: &str, payloads: &[impl AsRef<[u8]>]) -> Vec<String> {
    let show = |outcome: Result<String, String>| outcome.map_or_else(|e| e, |it| rest(&it).into());
    decode_all(keys, payloads).into_iter().map(show).collect()
}

#[test]
fn what_other_encoders_wrote_is_read_as_the_same_values() {
    for (Vector { keys, values, .. }, payload) in vectors() {
        // Twice, since a header is remembered.
        let records = records(&keys, &[&payload, &payload]);
        let parse = |members| serde_json::from_str(&format!("{{{members}}}")).expect(members);
        let found: Vec<Value> = records.iter().map(String::as_str).map(parse).collect();
        assert_eq!(found, [&values[..], &values].concat(), "{keys}");
    }
}

#[test]
fn a_binary_payload_that_is_cut_short_anywhere_gives_no_event() {
    for (vector, payload) in vectors().filter(|(vector, _)| !vector.keys.contains("csv")) {
        let cuts: Vec<_> = (1..payload.len()).map(|length| &payload[..length]).collect();
        for outcome in decode_all(&vector.keys, &cuts) {
            assert_has(&outcome.unwrap_err(), "cut short");
        }
    }
}

#[test]
fn mutated_payloads_give_sound_envelopes_or_reasons() {
    let mut random = fastrand::Rng::with_seed(3);
    for (vector, payload) in vectors() {
        let mutate = |_| {
            let mut mutant = payload.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..=mutant.len());
                let end = mutant.len().min(at + random.usize(..3));
                let byte =
                    random.choice(b"\",\n\xff\x9f\xc2\xdd").copied().filter(|_| random.bool());
                mutant.splice(at..end, [byte.unwrap_or(random.u8(..))]);
            }
            mutant
        };
        let mutants: Vec<_> = (0..200).map(mutate).collect();
        for outcome in decode_all(&vector.keys, &mutants) {
            match outcome {
                Ok(envelope) => check_envelope(envelope.as_bytes()),
                Err(reason) => assert!(!reason.contains("is not JSON"), "{reason}"),
            }
        }
    }
}

#[test]
fn a_false_length_deep_nesting_or_a_second_value_is_refused() {
    for (format, hex, problem) in [
        ("cbor", "9b ffffffffffffffff 01", "cut short"),
        ("cbor", "5b 7fffffffffffffff 01", "cut short"),
        ("msgpack", "df ffffffff 0101", "cut short"),
        ("msgpack", "db ffffffff 61", "cut short"),
        ("cbor", &"81".repeat(100_000), "deeper than"),
        ("msgpack", &"91".repeat(100_000), "deeper than"),
        ("cbor", &"c6".repeat(100_000), "cut short"),
        ("cbor", "a1 80 01", "key"),
        ("cbor", "81 d819 00", "shared values"),
        ("msgpack", "7b 7d", "more follows"),
    ] {
        assert_has(&reason(&format!("decode: {format}"), bytes(hex)), problem);
    }
}

#[test]
fn cbor_strings_may_come_in_chunks() {
    assert_eq!(
        record("decode: cbor", bytes("82 7f 6161 6162 ff 5f 4101 4102 ff")),
        r#""value":["ab","AQI="]"#
    );
}

#[test]
fn the_other_keys_work_on_a_binary_format() {
    let keys = "decode: cbor, explode: { path: /1 }, fields: [{ name: b, type: bytes, from: '' }]";
    assert_eq!(records(keys, &[bytes("a1 01 82 41ab 41cd")]), [r#""b":"ab""#, r#""b":"cd""#]);
    let keys = "decode: msgpack, fields: [{ name: v, type: f32, from: '', max: 9 }]";
    assert_eq!(member(keys, bytes("ca 7fc00000"), "_quality_status"), "bad");
}

#[test]
fn a_bad_row_goes_to_quarantine_alone() {
    let found = records("decode: csv", &[b"a, b\n1, 2\n3\n,\n\xff,4\n5,6\n7,\"8"]);
    assert_eq!([&found[0], &found[3]], [r#""a":1,"b":2"#, r#""a":5,"b":6"#]);
    assert_has(&found[1], "record 2 (at byte 10): the row has 1 cells, for 2 columns");
    assert_has(&found[2], "not UTF-8");
    assert_has(&found[4], "never closed");
}

#[test]
fn each_message_has_its_own_header_unless_the_columns_are_given() {
    let found =
        records("decode: csv", &["a\n1", "a,b\n2,3", "a,\n4,5", "a,b\n", "a,a\n1,2", "1,2"]);
    assert_eq!(found[..3], [r#""a":1"#, r#""a":2,"b":3"#, r#""a":4,"column_2":5"#]);
    assert_has(&found[3], "`a` twice");
    assert_has(&found[4], "no header; set `csv.columns`");
    let keys = "decode: csv, csv: { columns: [a, b] }";
    assert_eq!(records(keys, &["1,x", "a,b\r\n1,x\0"]), [r#""a":1,"b":"x""#; 2]);
}

#[test]
fn beside_decimal_commas_a_point_makes_no_fraction() {
    let keys = "decode: csv, csv: { columns: [a, b], delimiter: ';', decimal: ',' }";
    assert_eq!(record(keys, "21,5;1.234"), r#""a":21.5,"b":1234"#);
    assert_eq!(record(keys, "-1.234,5;0.125"), r#""a":-1234.5,"b":0.125"#);
    assert_eq!(record(keys, "10.100.100.200;a,b"), r#""a":"10.100.100.200","b":"a,b""#);
    let typed = format!("{keys}, fields: [{{ name: b, type: f64 }}]");
    assert_eq!(record(&typed, "0;1.234"), r#""b":1234"#);
}

#[test]
fn a_first_row_that_cannot_be_the_header_names_the_key_that_settles_it() {
    let found = records("decode: csv", &["1,2\n3,4", "a;b\n1;2", "nm,400\n1,2"]);
    assert_has(&found[0], "only numbers, so it is no header; set `csv.columns`");
    assert_has(&found[1], "one name with ';' in it; set `csv.delimiter`");
    assert_eq!(found[2], r#""nm":1,"400":2"#);
}

#[test]
fn keys_that_cannot_apply_are_mistakes() {
    for (keys, key) in [
        ("csv: {}", "csv"),
        ("decode: csv, csv: { delimiter: é }", "csv.delimiter"),
        ("decode: csv, csv: { decimal: x }", "csv.decimal"),
        ("decode: csv, csv: { columns: [a, a] }", "csv.columns"),
        ("decode: raw, decompress: gzip", "decompress"),
    ] {
        assert_eq!(compile(keys).unwrap_err()[0].key, key);
    }
}
