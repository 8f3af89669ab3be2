//! What an event's row holds, and that there is one.

use conformance::{Postgres, assert_has};

use crate::support::{NUMBERED, Writer, numbered};

const KEYED: &str =
    "event_id: { key: [n] }, fields: [{ name: n, type: i32 }, { name: v, type: str }]";

#[test]
#[ignore = "needs postgresql"]
fn a_field_of_each_type_has_a_column_that_holds_its_extremes() {
    // The type, a value, the column's type, and the value as `psql` shows it.
    let cases = [
        ("bool", "true", "boolean", "t"),
        ("i8", "-128", "smallint", "-128"),
        ("u8", "255", "smallint", "255"),
        ("i16", "-32768", "smallint", "-32768"),
        ("u16", "65535", "integer", "65535"),
        ("i32", "-2147483648", "integer", "-2147483648"),
        ("u32", "4294967295", "bigint", "4294967295"),
        ("i64", "-9223372036854775808", "bigint", "-9223372036854775808"),
        ("u64", "18446744073709551615", "numeric", "18446744073709551615"),
        ("f32", "16777217", "double precision", "16777217"),
        ("f32", "0.10000000149", "double precision", "0.1"),
        ("f64", "5e-324", "double precision", "5e-324"),
        (
            "str",
            r#""'); DROP TABLE imu; -- \\ \"தடம்\"""#,
            "text",
            r#"'); DROP TABLE imu; -- \ "தடம்""#,
        ),
        ("str", r#""null""#, "text", "null"),
        ("bytes", r#""AP8Q""#, "bytea", r"\x00ff10"),
        (
            "ts, unit: rfc3339",
            r#""1999-12-31T23:59:59.9999999Z""#,
            "timestamp with time zone",
            "1999-12-31 23:59:59.999999+00",
        ),
        (
            "ts, unit: rfc3339",
            r#""0000-06-01T00:00:00Z""#,
            "timestamp with time zone",
            "0001-06-01 00:00:00+00 BC",
        ),
        (
            "list<list<u64>>",
            "[[18446744073709551615],[],null]",
            "jsonb",
            "[[18446744073709551615], [], null]",
        ),
        ("record, fields: [{ name: a, type: f64 }]", r#"{"a":1.5}"#, "jsonb", r#"{"a": 1.5}"#),
        ("json", r#""text""#, "jsonb", r#""text""#),
    ];
    let join =
        |part: &dyn Fn(usize) -> String| (0..cases.len()).map(part).collect::<Vec<_>>().join(",");
    let fields = join(&|n| format!("{{ name: f{n}, type: {} }}", cases[n].0));
    let server = Postgres::start();
    let mut writer = Writer::new(&server, &format!("fields: [{fields}]"));
    writer.send(&[format!("{{{}}}", join(&|n| format!(r#""f{n}":{}"#, cases[n].1))), "{}".into()]);
    for (n, (_, _, column, shown)) in cases.iter().enumerate() {
        let sql = format!("SELECT pg_typeof(f{n}), f{n}, f{n} IS NULL FROM imu ORDER BY 3");
        assert_eq!(server.query(&sql), format!("{column}|{shown}|f\n{column}||t"));
    }
}

#[test]
#[ignore = "needs postgresql"]
fn a_row_has_the_events_id_times_quality_and_levels_and_else_its_record() {
    let server = Postgres::start();
    let dataset =
        "identity: { robot: '{/id}' }, time: { field: /t, unit: s }, quality: { field: /q }";
    let mut writer = Writer::new(&server, dataset);
    let mut batch = writer.batch(&[r#"{"id":"r1","t":1750000000,"q":"bad"}"#, r#"{"id":"r2"}"#]);
    writer.deliver(&mut batch);
    let id = batch.events().read().unwrap().id;
    let sql = format!(
        "SELECT _time, _event_time, _quality_status, robot, record FROM imu WHERE _event_id = '{id}'"
    );
    let time = "2025-06-15 15:06:40+00";
    let record = r#"{"q": "bad", "t": 1750000000, "id": "r1"}"#;
    assert_eq!(server.query(&sql), format!("{time}|{time}|bad|r1|{record}"));
    let sql = "SELECT robot FROM imu WHERE _event_time IS NULL AND _time = _ingest_time
               AND _time BETWEEN now() - interval '10 minutes' AND now()";
    assert_eq!(server.query(sql), "r2");
}

#[test]
#[ignore = "needs postgresql"]
fn names_stay_names_whatever_is_in_them() {
    let server = Postgres::start();
    server.query(r#"CREATE SCHEMA "My Plant""#);
    let dataset = r#"fields: [{ name: 'a"); DROP TABLE x; --', from: /n, type: i32 },
        { name: "it's $1", from: /n, type: i32 }, { name: order, from: /n, type: i32 },
        { name: stored, from: /n, type: i32 }]"#;
    let sink = format!(r#"url: '{}', table: "My Plant.{{dataset}}'; --""#, server.url());
    Writer::with(&sink, &[dataset]).send(&numbered(7..8));
    let sql =
        r#"SELECT "a""); DROP TABLE x; --", "it's $1", "order", stored FROM "My Plant"."imu'; --""#;
    assert_eq!(server.query(sql), "7|7|7|7");
}

#[test]
#[ignore = "needs postgresql"]
fn an_unchanged_repeat_rewrites_no_row_and_a_changed_one_replaces_it() {
    let server = Postgres::start();
    let mut writer = Writer::new(&server, KEYED);
    let readings = [r#"{"n":1,"v":"a"}"#, r#"{"n":2}"#];
    let rows = || server.query("SELECT ctid, xmin, * FROM imu ORDER BY n");
    let mut batch = writer.batch(&readings);
    writer.deliver(&mut batch);
    let first = rows();
    writer.deliver(&mut batch);
    // Captured anew, as when the device sends them again.
    writer.send(&readings);
    assert_eq!(rows(), first);

    writer.send(&[r#"{"n":1}"#, r#"{"n":2,"v":"b"}"#]);
    assert_eq!(server.query("SELECT n, v FROM imu ORDER BY n"), "1|\n2|b");
}

#[test]
#[ignore = "needs postgresql"]
fn ids_that_repeat_in_a_batch_take_one_statement_and_the_last_event_wins() {
    let server = Postgres::start();
    let readings: Vec<_> = (0..300).map(|v| format!(r#"{{"n":{},"v":"{v}"}}"#, v % 3)).collect();
    Writer::new(&server, KEYED).send(&readings);
    assert_eq!(server.query("SELECT n, v FROM imu ORDER BY n"), "0|297\n1|298\n2|299");
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
#[ignore = "needs postgresql"]
fn an_event_stays_if_the_repeat_that_would_replace_it_is_refused() {
    let server = Postgres::start();
    let readings = [r#"{"n":0}"#, r#"{"n":1,"v":"good"}"#, r#"{"n":1,"v":"\u0000"}"#];
    assert_eq!(Writer::new(&server, KEYED).rejections(&readings).len(), 1);
    assert_eq!(server.query("SELECT n, v FROM imu ORDER BY n"), "0|\n1|good");
}

#[test]
#[ignore = "needs postgresql"]
fn an_envelope_that_another_thadam_sent_twice_is_one_row_with_its_own_id_and_times() {
    let server = Postgres::start();
    let envelope = r#"{"_event_id":"000102030405060708090a0b0c0d0e0f","_ingest_time":"2026-01-02T03:04:05.000006007Z","_event_time":null,"_quality_status":"uncertain","n":5}"#;
    let mut writer = Writer::new(&server, &format!("decode: envelope, {NUMBERED}"));
    writer.send(&[format!("{envelope}\n{envelope}"), envelope.to_owned()]);
    assert_eq!(
        server.query("SELECT _event_id, _time, _quality_status, n FROM imu"),
        "00010203-0405-0607-0809-0a0b0c0d0e0f|2026-01-02 03:04:05.000006+00|uncertain|5"
    );
}

#[test]
#[ignore = "needs postgresql"]
fn a_value_that_the_server_cannot_store_is_rejected_with_its_reason_in_few_statements() {
    let server = Postgres::start();
    let dataset =
        "fields: [{ name: n, type: i32 }, { name: s, type: str }, { name: j, type: json }]";
    let mut readings = numbered(0..3000);
    readings[700] = r#"{"s":"a\u0000"}"#.to_owned();
    readings[2900] = r#"{"j":["\u0000"]}"#.to_owned();
    let [text, json] = Writer::new(&server, dataset).rejections(&readings).try_into().unwrap();
    assert_has(&text, "invalid byte sequence for encoding \"UTF8\": 0x00 (SQLSTATE 22021)");
    assert_has(&json, "unsupported Unicode escape sequence");
    assert_eq!(server.query("SELECT count(DISTINCT n), count(*) FROM imu"), "2998|2998");
    let accepted: usize =
        server.query("SELECT count(DISTINCT xmin::text) FROM imu").parse().unwrap();
    assert!(accepted + server.log().matches("ERROR").count() < 32);
}

#[test]
#[ignore = "needs postgresql"]
fn a_message_that_explodes_into_many_statements_arrives_whole() {
    let server = Postgres::start();
    let message = format!("[{}]", numbered(0..20_000).join(","));
    Writer::new(&server, &format!("explode: {{ path: '' }}, {NUMBERED}")).send(&[message]);
    assert_eq!(server.query("SELECT count(DISTINCT n), count(*) FROM imu"), "20000|20000");
}

#[test]
#[ignore = "needs postgresql"]
fn an_event_without_a_record_is_rejected_and_gets_no_table() {
    let server = Postgres::start();
    let mut writer = Writer::with(&format!("url: '{}'", server.url()), &["decode: raw", NUMBERED]);
    let [reason] = writer.rejections(&numbered(0..1)).try_into().unwrap();
    assert_has(&reason, "does not decode to records");
    assert_eq!(server.query("SELECT to_regclass('imu'), n FROM imu2"), "|0");
}
