//! Payloads that are compressed or hold several records, and the packs of another Thadam.

use std::collections::HashSet;
use std::io::Write;

use thadam_data::message::Message;
use thadam_plugin::host::Treatment;
use thadam_plugin::pack::Payload;

use crate::formats::records;
use crate::packs::{config, every_layout, packs};
use crate::{
    TOPIC, assert_has, batch, decode, decode_all, member_of, outcomes, reason, record, rest,
};

pub fn compress(name: &str, plain: &[u8]) -> Vec<u8> {
    if name == "zstd" {
        return zstd::encode_all(plain, 1).unwrap();
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_second_thadam_restores_the_very_same_events() {
    let mut first = batch("identity: { robot: '{topic.1}' }, time: { field: /t, unit: ms }");
    let payloads = [r#"{"t":1791611999500,"x":1.50}"#, r#"{"t":5}"#, r#"{"a":["]",{}]}"#];
    first.add("s", payloads.map(|payload| Message::new(TOPIC, payload.as_bytes())));
    let sent = outcomes(&mut first);
    for config in every_layout().map(|layout| config(&layout)) {
        let [pack] = packs(&mut first, &config, Payload::Json).try_into().unwrap();
        for identity in ["", "identity: { robot: '{/robot}' }"] {
            let name = config.compression.name();
            let keys = format!("decode: envelope, decompress: {name}, {identity}");
            assert_eq!(decode_all(&keys, &[pack.bytes()]), sent);
        }
    }
    let alone = sent[1].clone().unwrap();
    assert_eq!(decode("decode: envelope", &alone), sent[1]);
    assert_eq!(decode("decode: envelope", alone.replacen('{', "{\n", 1)), sent[1]);
    let typed = decode("decode: envelope, fields: [{ name: u, type: u8, from: /t }]", &alone);
    assert_eq!(typed.unwrap(), alone.replace(r#""robot":"r7","t""#, r#""u""#));
}

#[test]
fn the_elements_of_an_envelope_have_ids_that_no_capture_changes() {
    let (sent, keys) =
        (decode("", "[1,2]").unwrap(), "decode: envelope, explode: { path: /value }");
    let events = decode_all(keys, &[&sent, &sent]);
    assert_eq!(events[..2], events[2..]);
    let ids = [0, 1].map(|n| member_of(events[n].as_ref().unwrap(), "_event_id"));
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn what_is_not_an_envelope_is_refused() {
    assert_has(&reason("decode: envelope", r#"{"x":1}"#), "no `_event_id`");
    let sent = decode("", "1").unwrap();
    assert_has(&reason("decode: envelope", sent.replace("good", "fine")), "`_quality_status` is");
    assert!(decode_all("decode: envelope", &["[ ]"]).is_empty());
}

#[test]
fn a_pack_that_is_cut_short_is_one_entry_in_quarantine() {
    let sent = decode("", "[1]").unwrap();
    let (lines, array) = (format!("{sent}\n{sent}"), format!("[{sent},{sent}]"));
    let packs = [
        ("none", lines.as_bytes().to_vec(), sent.len() + 2),
        ("none", array.into_bytes(), 1),
        ("gzip", compress("gzip", lines.as_bytes()), 1),
        ("zstd", compress("zstd", lines.as_bytes()), 1),
    ];
    for (name, pack, shortest) in packs {
        for length in shortest..pack.len() {
            let found =
                decode_all(&format!("decode: envelope, decompress: {name}"), &[&pack[..length]]);
            assert_eq!(found.iter().filter(|it| it.is_err()).count(), 1, "{name} {length}");
            assert!(found.iter().flatten().all(|event| name == "none" && *event == sent));
        }
    }
}

#[test]
fn a_payload_inflates_to_16_mib_and_no_further() {
    for name in ["gzip", "zstd"] {
        let keys = format!("decompress: {name}");
        // Streams that follow each other are one payload.
        let mut full = compress(name, &vec![b' '; 1 << 20]).repeat(15);
        full.extend(compress(name, &[&vec![b' '; (1 << 20) - 1][..], b"7"].concat()));
        let over = [full.clone(), compress(name, b" ")].concat();
        let found = records(&keys, &[over, b"{ is not compressed }".to_vec(), full]);
        assert_has(&found[0], "inflates to over 16 MiB");
        assert_has(&found[1], &format!("not valid {name}"));
        assert_eq!(found[2], r#""value":7"#);
    }
}

#[test]
fn a_compressed_payload_is_told_apart() {
    for format in ["json", "json_lines", "envelope", "csv", "cbor", "msgpack"] {
        for name in ["gzip", "zstd"] {
            let found = reason(&format!("decode: {format}"), compress(name, b"1\n2\n"));
            assert_has(&found, &format!("set `decompress: {name}`"));
        }
    }
    assert_eq!(
        record("decode: text, decompress: gzip", compress("gzip", b"on")),
        r#""value":"on""#
    );
}

#[test]
fn each_line_is_an_event_with_its_own_id_or_goes_to_quarantine_alone() {
    let found = decode_all("decode: json_lines", &["\u{feff}{\"a\":1}\r\n\n{\"a\":\n{\"a\":1}"]);
    let [Ok(first), Err(reason), Ok(last)] = &found[..] else { panic!("{found:?}") };
    assert_eq!([rest(first), rest(last)], [r#""a":1"#; 2]);
    assert_ne!(member_of(first, "_event_id"), member_of(last, "_event_id"));
    assert_has(reason, "record 2 (at byte 13)");

    let found = decode_all("decode: json_lines, explode: { path: '' }", &["[1,2]\n[]\n[3]\n[4,5]"]);
    let ids: HashSet<_> = found.iter().flatten().map(|it| member_of(it, "_event_id")).collect();
    assert_eq!((found.len(), ids.len()), (5, 5));
}

/// What a retry gives, once the dataset is mended, of all that failed before.
fn retried(before: &str, mended: &str, payload: &str) -> Vec<String> {
    let mut first = batch(&format!("decode: json_lines, {before}"));
    first.add("s", [Message::new(TOPIC, payload.as_bytes())]);
    let failed = first.undecodable().iter().map(|it| it.event.part).collect();
    let mut retry = batch(&format!("decode: json_lines, {mended}"));
    retry.push(&first.messages().next().unwrap(), Some(Treatment::Only(failed)));
    let show =
        |outcome: Result<String, String>| outcome.map_or("failed".into(), |it| rest(&it).into());
    outcomes(&mut retry).into_iter().map(show).collect()
}

#[test]
fn a_retry_makes_just_what_failed_however_explode_was_mended() {
    let typed = |name| format!("fields: [{{ name: v, type: {name}, from: '' }}]");
    let exploded = |name| format!("explode: {{ path: '' }}, {}", typed(name));
    assert_eq!(retried(&typed("u8"), &typed("i8"), "1\n-2\n3"), [r#""v":-2"#]);
    assert_eq!(retried(&exploded("u8"), &exploded("i8"), "[1]\n[-2,3]\n[4]"), [r#""v":-2"#]);
    let whole_record = retried(&typed("list<u8>"), &exploded("i8"), "[1,1]\n[2,-3]\n[4]");
    assert_eq!(whole_record, [r#""v":2"#, r#""v":-3"#]);
    assert_eq!(retried(&exploded("u8"), "explode: { path: /x }", "[1]\n[2,-3]\n[4]"), ["failed"]);
}
