use conformance::assert_has;
use conformance::sparkplug::{birth, data};
use serde_json::{Value, json};

use crate::fixture::{CONFIG, Fixture, HOSTILE, assert_harmless, tail, wait_for_lines};

/// Drafts a dataset, and delivers the messages through it with none in quarantine. Gives its text,
/// and the envelopes less their ids and times of capture.
#[track_caller]
fn drafted<P: AsRef<[u8]>>(filter: &str, messages: &[(&str, P)]) -> (String, Vec<Value>) {
    let mut fixture = Fixture::new();
    fixture.capture(0, messages.iter().map(|(topic, payload)| (topic, payload)));
    let item = fixture.ask("draft", &["--topic", filter], 0).stdout;
    assert_eq!(fixture.deliver(&item).1, 0, "{item}");
    let mut events = fixture.json_lines("out.jsonl");
    for event in &mut events {
        event.as_object_mut().unwrap().retain(|key, _| key != "_event_id" && key != "_ingest_time");
    }
    (item, events)
}

#[track_caller]
fn of_payloads<P: AsRef<[u8]>>(payloads: &[P]) -> (String, Vec<Value>) {
    drafted("t", &Vec::from_iter(payloads.iter().map(|payload| ("t", payload))))
}

fn parsed(item: &str) -> Value {
    serde_yaml::from_str::<Value>(item).unwrap()[0].take()
}

fn types(item: &str) -> Value {
    let fields = parsed(item)["fields"].as_array().unwrap().clone().into_iter();
    fields.map(|it| (it["name"].as_str().unwrap().to_owned(), it["type"].clone())).collect()
}

#[test]
fn types_fit_every_value_and_each_guess_is_marked() {
    let (item, events) = of_payloads(&[
        r#"{"count":1,"temp":21,"on":true,"mode":"a","gps":{"lat":1.5},"xyz":[1,2],"any":1,"id":"007","none":null,"flow":2.5,"big":1,"raw":1}"#,
        r#"{"count":2,"temp":21.5,"on":null,"gps":null,"xyz":[0.5],"any":{},"id":"12","flow":"unknown","big":18446744073709551615,"raw":nan}"#,
    ]);
    let expected = json!({
        "count": "i64", "temp": "f64", "on": "bool", "mode": "str", "lat": "f64", "xyz": "list<f64>",
        "any": "json", "id": "str", "none": "json", "flow": "f64", "big": "u64", "raw": "f64",
    });
    assert_eq!(types(&item), expected);
    assert!(events[0]["lat"] == 1.5 && events[1]["flow"].is_null() && events[1]["temp"] == 21.5);
    let line = |name: &str| item.lines().find(|it| it.contains(name)).unwrap();
    for guessed in ["count,", "any,", "none,", "raw,"] {
        assert_has(line(guessed), "# guess");
    }
    assert_has(line("mode,"), "absent in 1 of 2");
    assert_has(line("\"on\","), "null in 1 of 2");
}

#[test]
fn a_time_is_read_in_the_unit_or_the_layout_that_it_has() {
    for time in [
        "1768478400",
        "1768478400.0",
        "1768478400000",
        "\"1768478400000\"",
        "1768478400000000",
        "1768478400000000000",
        "\"2026-01-15T13:00:00+01:00\"",
        "\"2026-01-15 12:00:00\"",
        "\"15.01.2026 12:00:00\"",
        "\"01/15/2026 12:00:00.000\"",
        "\"20260115120000\"",
    ] {
        let payload = format!(r#"{{"boot_time":1668478400,"serial":1568478400,"ts":{time}}}"#);
        let (item, events) = of_payloads(&[payload]);
        assert_eq!(events[0]["_event_time"], "2026-01-15T12:00:00.000000000Z", "{item}");
        assert_eq!(types(&item), json!({ "boot_time": "ts", "serial": "i64" }));
    }
}

#[test]
fn a_gateways_counter_is_not_taken_for_the_time_if_there_is_another() {
    let uplink = json!({ "received_at": jiff::Timestamp::now(), "settings": { "timestamp": 4_063_457_000_u32 } });
    let (item, _) = of_payloads(&[uplink.to_string()]);
    assert_eq!(parsed(&item)["time"]["field"], "/received_at");
}

#[test]
fn a_local_time_gets_the_offset_by_which_it_leads_the_capture() {
    let local = jiff::tz::Offset::constant(-5).to_datetime(jiff::Timestamp::now());
    let (item, _) = of_payloads(&[json!({ "Time": local, "n": 1 }).to_string()]);
    assert_eq!(parsed(&item)["time"]["timezone"], "-05:00");
}

#[test]
fn seconds_from_one_device_and_milliseconds_from_another_are_no_time() {
    let (item, events) = of_payloads(&[r#"{"ts":1768478400}"#, r#"{"ts":1768478400000}"#]);
    assert_has(&item, "its unit differs");
    assert!(events.iter().all(|event| event["_event_time"].is_null()));
}

#[test]
fn levels_are_the_parts_of_the_topic_that_vary() {
    for (filter, topics, identity) in [
        ("robots/+/imu", &["robots/r7/imu"][..], json!({ "robot": "{topic.1}" })),
        (
            "#",
            &["a/line1/x/m1", "a/line2/x/m2"],
            json!({ "line": "{topic.1}", "level_3": "{topic.3}" }),
        ),
        ("z/#", &["z/home/door", "z/home/cellar/wall"], json!({ "path": "{topic.2..}" })),
        ("temps/+", &["temps/1"], json!({ "temp_2": "{topic.1}" })),
        ("one", &["one"], Value::Null),
    ] {
        let messages = Vec::from_iter(topics.iter().map(|topic| (*topic, r#"{"temp":1}"#)));
        assert_eq!(parsed(&drafted(filter, &messages).0)["identity"], identity);
    }
}

#[test]
fn arrays_of_readings_are_exploded_unless_that_would_lose_a_value() {
    for (payloads, path, count) in [
        (&[r#"[{"n":1},{"n":2}]"#][..], json!(""), 2),
        (
            &[r#"{"site":"a","records":[{"ts":1768478400,"vals":[{"n":1},{"n":2}]}]}"#],
            json!("/records/*/vals"),
            2,
        ),
        (&[r#"{"obs":{"2026-01-15T12:00:00Z":[1],"2026-01-15T12:01:00Z":[2]}}"#], json!("/obs"), 2),
        (
            &[r#"{"temp":1,"alarms":[]}"#, r#"{"temp":2,"alarms":[{"a":1},{"a":2}]}"#],
            Value::Null,
            2,
        ),
        (&[r#"{"temp":1}"#, r#"{"samples":[{"n":1},{"n":2}]}"#], Value::Null, 2),
    ] {
        let (item, events) = of_payloads(payloads);
        assert_eq!((&parsed(&item)["explode"]["path"], events.len()), (&path, count), "{item}");
        assert_eq!(
            events[0]["_event_time"].is_string(),
            payloads[0].contains("ts\"") || path == "/obs"
        );
    }
}

#[test]
fn the_format_is_the_one_that_reads_the_payloads() {
    let gzip = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xab\x56\xca\x53\xb2\x32\xac\x05\0\x7e\x3b\x4b\xd4\x07\0\0\0";
    let envelope = br#"{"_event_id":"6f1c0b9e54d2a7e38c40f5a1d97b2e06","_ingest_time":"2026-10-10T06:00:00Z","_event_time":null,"_quality_status":"good","n":1}"#;
    type Payloads<'a> = &'a [&'a [u8]];
    let cases: [(Payloads, Option<&str>, Value); 13] = [
        (&[b"21", b"21.5"], None, json!({ "value": "f64" })),
        (&[b"[1,2]"], None, json!({ "value": "list<i64>" })),
        (&[b"", br#"{"n":1}"#], None, json!({ "n": "i64" })),
        (&[br#"{"inner":"{\"n\":1}"}"#], None, json!({ "n": "i64" })),
        (&[gzip], None, json!({ "n": "i64" })),
        (&[b"ON", b"OFF"], Some("text"), json!({ "value": "bool" })),
        (&[b"hello, world"], Some("text"), json!({ "value": "str" })),
        (&[b"{\"n\":1}\n{\"n\":2}\n"], Some("json_lines"), json!({ "n": "i64" })),
        (&[b"name,temp\na,1.5\n"], Some("csv"), json!({ "name": "str", "temp": "f64" })),
        (&[b"a;21,5"], Some("csv"), json!({ "column_1": "str", "column_2": "f64" })),
        (&[b"\xa1\x61n\x01"], Some("cbor"), json!({ "n": "i64" })),
        (&[b"\x81\xa1n\x01"], Some("msgpack"), json!({ "n": "i64" })),
        (&[envelope], Some("envelope"), json!({ "n": "i64" })),
    ];
    for (payloads, decode, fields) in cases {
        let (item, events) = of_payloads(payloads);
        assert_eq!((parsed(&item)["decode"].as_str(), types(&item)), (decode, fields), "{item}");
        assert!(!events.is_empty());
    }
    let fixture = Fixture::new();
    fixture.capture(0, [("t", b"\xff\xfe\0\x01")]);
    assert_eq!(parsed(&fixture.ask("draft", &[], 0).stdout)["decode"], "raw");
}

#[test]
fn a_stray_broken_message_is_left_out_and_named() {
    let mut fixture = Fixture::new();
    fixture.capture(0, [r#"{"n":1}"#; 20].into_iter().chain([r#"{"n":"#]).map(|it| ("t", it)));
    let item = fixture.ask("draft", &[], 0).stdout;
    assert_has(&item, "Drawn from 20 messages");
    assert_has(&item, "bound for quarantine: 1 message");
    assert_eq!((types(&item), fixture.deliver(&item)), (json!({ "n": "i64" }), (20, 1)));
}

#[test]
fn hostile_keys_and_topics_stay_text_and_keep_their_values() {
    let keys = [
        HOSTILE,
        "",
        "a/b~",
        "${env:HOME}",
        "$${",
        "x\n- id: y",
        "\u{2028}#",
        "_event_id",
        "null",
        "1",
        "}",
    ];
    let payload: Value = keys.iter().zip(0..).map(|(key, n)| (*key, n)).collect();
    let topic = format!("${{hostname}} \"#\"/{HOSTILE}").replace('#', "'");
    let filter = format!("{}/+", topic.split('/').next().unwrap());
    let (item, events) = drafted(&filter, &[(&topic, payload.to_string())]);
    assert_harmless(&item);
    let values = events[0].as_object().unwrap().values().filter_map(Value::as_u64);
    assert_eq!(Vec::from_iter(values), Vec::from_iter(0..keys.len() as u64), "{item}");
    assert_eq!(events[0]["device"], HOSTILE);
}

#[test]
fn each_example_gets_its_time_and_its_events() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    for (example, time, qualities) in [
        ("kepware", "2026-01-15T12:00:00.100", &["bad", "good"][..]),
        ("lorawan", "2026-05-04T06:30:01.204", &["good"]),
        ("packaging-line", "2026-01-15T12:00:25.000", &["good"]),
        ("robot-fleet", "2026-10-10T05:59:59.500", &["good", "good"]),
        ("shelly", "2026-01-15T12:00:00.250", &["good"]),
        ("tasmota", "2026-07-15T12:00:00.000", &["good"]),
        ("zigbee2mqtt", "2026-03-02T07:45:10.412", &["good"]),
    ] {
        let message = std::fs::read(folder.join(example).join("message.json")).unwrap();
        let (item, events) = of_payloads(&[message]);
        assert!(events[0]["_event_time"].as_str().unwrap().starts_with(time), "{item}");
        assert_eq!(
            Vec::from_iter(events.iter().map(|it| it["_quality_status"].clone())),
            qualities
        );
    }
}

#[test]
fn it_takes_no_id_that_is_in_use_and_says_when_there_is_nothing_to_draw_from() {
    let fixture = Fixture::new();
    fixture
        .write(CONFIG, fixture.read(CONFIG) + "datasets: [{ id: imu, match: { source: fleet } }]");
    fixture.capture(0, [("imu", "1")]);
    assert_eq!(parsed(&fixture.ask("draft", &["--topic", "imu"], 0).stdout)["id"], "imu_2");
    let nothing = fixture.ask("draft", &["--topic", "gps"], 1);
    assert_has(&nothing.stderr, "thadam topics thadam.yaml");
    assert_eq!(nothing.stdout, "");
    assert_has(&fixture.ask("draft", &["--source", "flet"], 2).stderr, "`fleet`");
}

#[test]
fn sparkplug_is_drafted_with_its_births_and_tail_shows_its_metrics() {
    let mut fixture = Fixture::new();
    let unborn = ("spBv1.0/g/NDATA/other", data(1, &[(0, 5)]));
    let born =
        [("spBv1.0/g/NBIRTH/n", birth(0, ["temp"])), ("spBv1.0/g/NDATA/n", data(1, &[(0, 7)]))];
    fixture.capture(0, born.into_iter().chain([unborn]));
    let item = fixture.ask("draft", &["--topic", "spBv1.0/g/NDATA/+"], 0).stdout;
    assert_eq!(parsed(&item)["decode"], "sparkplug");
    assert_has(&item, "Drawn from 2 messages");
    assert_has(&item, "bound for quarantine: 1 message");

    fixture.write(CONFIG, format!("{}datasets:\n{item}", fixture.read(CONFIG)));
    let tail = tail(&fixture, &["--dataset", "metrics", "--json"]);
    let (events, _) = fixture.deliver(&item);
    assert_has(&fixture.read("out.jsonl"), r#""metric":"temp","value":7"#);
    assert_eq!(wait_for_lines(&tail, events), Vec::from_iter(fixture.read("out.jsonl").lines()));
    let topics = fixture.ask("topics", &["--json"], 0).json_lines();
    assert!(topics.len() == 3 && topics.iter().all(|it| it["datasets"] == json!(["metrics"])));
}

#[test]
#[cfg(feature = "modbus")]
fn a_source_that_has_its_own_fields_gets_only_levels_and_tail_shows_its_points() {
    let device = conformance::modbus::Device::tcp().unwrap();
    device.set_f32(1, 40001, 12.5);
    let thadam = conformance::Thadam::new(crate::fixture::BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: bus, data_dir: data }}
sources:
  - id: bus
    kind: modbus
    config:
      url: '{}'
      every: 50ms
      timeout: 30s
      units: [{{ unit: 1, topic: meters/main, points: [{{ name: kw, reference: 40001, type: f32 }}] }}]
datasets:
",
        device.url()
    ));
    let _running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["captured"].as_u64() > Some(0));
    let item = thadam.exec(&["draft", CONFIG, "--topic", "meters/+"]).expect_code(0).stdout;
    assert!(parsed(&item).get("fields").is_none(), "{item}");

    thadam.write(CONFIG, thadam.read(CONFIG) + &item);
    let tail = tail(&thadam, &["--dataset", "meters"]);
    assert_has(&wait_for_lines(&tail, 1)[0], r#""meter":"main","kw":12.5}"#);
}
