use std::process::Command;

use conformance::{Output, Thadam, assert_has, json};

use crate::{BINARY, pipeline};

const CONFIG: &str = r#"
version: 1
pipeline: { name: test, data_dir: data }
sources:
  - { id: fleet, kind: file, config: { path: fleet } }
  - { id: plant, kind: file, config: { path: plant } }
datasets:
  - id: imu
    match: { source: fleet, topic: "robots/#" }
    identity: { robot: "{topic.1}" }
    explode: { path: "" }
    fields: [{ name: v, type: u8 }]
  - { id: blobs, match: { source: plant, topic: "+/blob" }, decode: raw }
  - { id: spare, match: { source: plant, topic: spare } }
sinks:
  - id: up
    kind: mqtt_publish
    config:
      datasets: [imu]
      url: mqtt://127.0.0.1:1
      client_id: "${env:THADAM_TEST_NOT_SET}"
      topic: "site/{dataset}/{robot}"
  - { id: log, kind: file, config: { path: log, datasets: [imu, blobs] } }
"#;

fn preview(arguments: &str, payload: &str) -> Output {
    let thadam = Thadam::new(BINARY).with_config(CONFIG);
    let words: Vec<_> =
        ["preview", Thadam::CONFIG].into_iter().chain(arguments.split(' ')).collect();
    let output = thadam.exec_with_input(&words, payload);
    assert_eq!(std::fs::read_dir(thadam.root()).unwrap().count(), 1, "it wrote something");
    output
}

#[test]
fn it_shows_what_each_sink_would_send() {
    let text = preview("--topic robots/r7", "[{\"v\":\"1\"}]\n").expect_code(0).stdout;
    assert_has(&text, "sink up, dataset imu\n  topic: site/imu/r7\n");
    assert_has(&text, "sink log, dataset imu\n  {\"_event_id\":");
    assert_eq!(text.matches(r#""robot":"r7","v":1}"#).count(), 2);
}

#[test]
fn it_gives_the_reasons_in_the_order_of_the_events() {
    let lines =
        preview("--topic robots --json", r#"[{"v":300},{"v":2}]"#).expect_code(1).json_lines();
    let [decoding, rendering, _, sent] = lines.try_into().unwrap();
    assert_has(decoding["reason"].as_str().unwrap(), "element 0: field `v` is 300");
    assert_has(rendering["reason"].as_str().unwrap(), "lacks the level `robot`");
    assert_eq!((&sent["sink"], &sent["dataset"]), (&"log".into(), &"imu".into()));
    assert_eq!(json(sent["payload"].as_str().unwrap())["v"], 2);
    assert_has(&preview("--topic a/blob", "x").expect_code(1).stdout, "no JSON envelope");
}

#[test]
fn it_names_each_field_that_it_did_not_find() {
    let text = preview("--topic robots/r7", r#"[{"V":1}]"#).expect_code(0).stdout;
    assert_has(&text, "sink log, dataset imu\n  not found: field `v`, at `/v`\n");
    assert_has(&text, r#""_quality_status":"uncertain""#);
    let lines = preview("--topic robots/r7 --json", r#"[{"V":1},{"v":null}]"#).json_lines();
    assert_eq!(lines[0]["not_found"], json(r#"["v"]"#));
    assert!(lines[1].get("not_found").is_none());
}

#[test]
fn it_says_why_nothing_would_be_sent() {
    let unmatched = preview("--topic robot/r7 --source fleet", "[]").expect_code(1).stderr;
    assert_has(&unmatched, "no dataset matches the topic `robot/r7`");
    assert_has(&unmatched, "THADAM_TEST_NOT_SET");
    assert_has(&unmatched, "dataset `imu` takes `robots/#` of `fleet`");
    assert_has(&preview("--topic nowhere", "[]").expect_code(1).stderr, "no dataset matches");
    assert_has(&preview("--topic spare", "{}").expect_code(1).stderr, "no sink has it");
    assert_has(&preview("--topic robots/r7", "[]").expect_code(1).stderr, "array that is empty");
}

#[test]
fn bad_usage_is_explained() {
    assert_has(&preview("--topic robots/blob", "").expect_code(2).stderr, "--source: fleet, plant");
    assert_has(&preview("--source flet", "").expect_code(2).stderr, "no source `flet`");
    assert_has(&preview("--topic spare gone.json", "").expect_code(2).stderr, "gone.json");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    for arguments in ["--topic robots/\u{9b}\x1b", "--topic robots/\u{9b}\x1b --json"] {
        let text = preview(arguments, "[{\"v\":\"\u{9b}\"},{}]").stdout;
        assert!(text.contains("robot") && !text.contains(['\u{9b}', '\x1b']), "{text:?}");
    }
}

#[test]
#[ignore = "needs faketime"]
fn the_clock_at_capture_settles_quality_and_a_time_that_occurs_twice() {
    let thadam = pipeline("-", "time: { field: /t, unit: rfc3339, timezone: Europe/Berlin }", "-");
    for (clock, quality, hour) in [
        ("2019-12-31 23:00:00 UTC", "uncertain", "00"),
        ("2026-10-25 00:40:00 UTC", "good", "00"),
        ("2026-10-25 01:20:00 UTC", "good", "01"),
    ] {
        let mut command = Command::new("faketime");
        command.args([clock, BINARY, "preview", "--json"]).arg(thadam.path(Thadam::CONFIG));
        let line = Output::of(&mut command, r#"{"t":"2026-10-25T02:30:00"}"#).expect_code(0).json();
        let envelope = json(line["payload"].as_str().unwrap());
        assert_eq!(envelope["_quality_status"], quality);
        assert_eq!(envelope["_event_time"], format!("2026-10-25T{hour}:30:00.000000000Z"));
    }
}

#[test]
fn it_says_which_filter_drops_an_event() {
    let thadam = pipeline("-", "explode: { path: '' }, where: 'v > 1'", "-");
    let preview = |payload| thadam.exec_with_input(&["preview", Thadam::CONFIG], payload);
    let some = preview(r#"[{"v":1},{"v":2}]"#).expect_code(0).stdout;
    assert_has(&some, "sink out, dataset all\n  filtered by `where`: v > 1\nsink out");
    assert_has(&preview(r#"[{"v":1}]"#).expect_code(1).stderr, "all of it is filtered out");
}

#[test]
fn it_takes_attributes_for_levels() {
    let levels =
        "identity: { who: '{meta.username}@{meta.client_id}', site: '{meta.site}', rev: 1.10 }";
    let meta = ["--meta", "username=ann", "--meta", "client_id=plc", "--meta", "site=a=b"];
    let words = [&["preview", Thadam::CONFIG][..], &meta].concat();
    let text = pipeline("-", levels, "-").exec_with_input(&words, "{}").expect_code(0).stdout;
    assert_has(&text, r#""who":"ann@plc","site":"a=b","rev":"1.10"}"#);
    assert_has(&preview("--meta site", "").expect_code(2).stderr, "client_id=plc-1");
}

#[test]
fn the_parts_of_a_path_level_are_joined_by_dots_in_a_kafka_topic() {
    let thadam = pipeline("-", "identity: { place: '{topic.1..}' }", "out");
    let kafka = "kind: kafka, config: { bootstrap: ['127.0.0.1:1'], topic: 'home.{place}', key: '{place}' }";
    let config = thadam.read(Thadam::CONFIG).replace("kind: file, config: { path: 'out' }", kafka);
    thadam.write(Thadam::CONFIG, config);
    let words = ["preview", Thadam::CONFIG, "--topic", "z/cellar/north", "--json"];
    let line = thadam.exec_with_input(&words, "{}").expect_code(0).json();
    assert_eq!([&line["topic"], &line["key"]], ["home.cellar.north", "cellar/north"]);
}
