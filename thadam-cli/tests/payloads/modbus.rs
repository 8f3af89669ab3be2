//! Modbus through the real binary: `modbus read`, and mending points afterwards.

use conformance::modbus::Device;
use conformance::{Thadam, assert_has, json, wait_until};
use serde_json::{Value, json};

use crate::BINARY;

/// It has 123.456 in the order CDAB, and nothing after it.
fn meter() -> Device {
    let meter = Device::tcp().unwrap();
    meter.set(1, 40001, &[0xE979, 0x42F6]);
    meter.set(1, 1, &[0, 1]);
    meter
}

fn config(meter: &Device, order: &str, dataset: &str) -> String {
    let url = meter.url();
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources:
  - id: bus
    kind: modbus
    config:
      url: {url}
      every: 1h
      timeout: 30s
      units: [{{ unit: 1, points: [{{ name: kw, reference: 40001, type: f32, order: {order} }}] }}]
datasets: [{{ id: all, match: {{ source: bus }}, {dataset} }}]
sinks: [{{ id: out, kind: file, config: {{ path: out }} }}]
"
    )
}

/// Every unit answers a request for a hundred registers.
fn every_register() -> Device {
    let meter = Device::tcp().unwrap();
    meter.script(|request, reply| reply.body = [&[request.unit, 3, 200][..], &[0; 200]].concat());
    meter
}

fn with_units(meter: &Device, units: Value) -> String {
    let config = config(meter, "ABCD", "");
    let written = config.lines().find(|line| line.contains("units:")).unwrap();
    config.replace(written, &format!("      units: {units}"))
}

/// Runs until the sink has delivered so many events, and gives all that its file has.
fn run_until(thadam: &Thadam, delivered: u64) -> Vec<Value> {
    let mut running = thadam.start();
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == delivered);
    assert!(running.terminate().success());
    thadam.json_lines("out")
}

#[test]
fn a_wrong_word_order_is_mended_and_a_replay_gives_the_right_values() {
    let meter = meter();
    let thadam = Thadam::new(BINARY).with_config(config(&meter, "ABCD", ""));
    let wrong = run_until(&thadam, 1).remove(0);
    assert!(wrong["kw"].as_f64().unwrap() < -1e20, "{wrong}");

    meter.set(1, 40001, &[0, 0]);
    thadam.write(Thadam::CONFIG, config(&meter, "CDAB", ""));
    thadam.exec(&["replay", Thadam::CONFIG, "--sink", "out", "--since", "1h"]).expect_code(0);
    let events = run_until(&thadam, 2);
    assert_eq!([&events[1]["_event_id"], &events[1]["kw"]], [&wrong["_event_id"], &json!(123.456)]);
    assert_eq!(events[2]["kw"], 0.0);
}

#[test]
fn a_reload_gives_the_sinks_the_mended_points() {
    let meter = meter();
    let thadam = Thadam::new(BINARY).with_config(config(&meter, "ABCD", ""));
    let mut running = thadam.start();
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 1);

    thadam.write(Thadam::CONFIG, config(&meter, "CDAB", ""));
    thadam.exec(&["reload", Thadam::CONFIG]).expect_code(0);
    wait_until("a poll is read in the new order", || thadam.read("out").contains("123.456"));
    assert!(running.terminate().success());
}

#[test]
fn a_retry_from_quarantine_reads_the_points_of_today() {
    let (meter, fields) = (meter(), "fields: [{ name: kw, type: i32, scale: 1000 }]");
    let thadam = Thadam::new(BINARY).with_config(config(&meter, "ABCD", fields));
    let mut running = thadam.start();
    thadam.wait_status(|status| status["sinks"][0]["quarantined"] == 1);
    assert!(running.terminate().success());

    meter.set(1, 40001, &[0, 0]);
    thadam.write(Thadam::CONFIG, config(&meter, "CDAB", fields));
    thadam.exec(&["quarantine", "retry", Thadam::CONFIG, "--sink", "out"]).expect_code(0);
    let events = run_until(&thadam, 2);
    assert!(events.iter().any(|event| event["kw"] == 123_456), "{events:?}");
}

#[test]
fn preview_takes_a_stored_poll_whole_or_registers_as_json() {
    let thadam = Thadam::new(BINARY).with_config(config(&meter(), "DCBA", ""));
    // It ends in what text would call a newline.
    let stored = [1, 1, 3, 0, 0, 0, 2, 0, 0, 0, 10];
    for input in [&stored[..], br#"{"40001": [0, 10]}"#] {
        let output = thadam.exec_with_input(&["preview", Thadam::CONFIG, "--json"], input);
        let event = json(output.expect_code(0).json()["payload"].as_str().unwrap());
        assert_eq!(event["kw"].as_f64().unwrap() as f32, f32::from_bits(10 << 24));
    }
}

#[test]
fn a_sink_cannot_send_the_raw_bytes_of_a_poll() {
    let sink = "kind: mqtt_forward, config: { url: 'mqtt://far', client_id: a }";
    let config = config(&meter(), "CDAB", "").replace("kind: file, config: { path: out }", sink);
    let output = Thadam::new(BINARY).with_config(config).exec(&["validate", Thadam::CONFIG]);
    assert_has(&output.expect_code(2).stderr, "only its source can read; set `payload: json`");
}

#[test]
fn read_shows_an_address_in_each_type_and_order_that_the_unit_has_registers_for() {
    let (meter, thadam) = (meter(), Thadam::new(BINARY));
    let url = meter.url();
    let read = |more: &[&str]| {
        thadam.exec(&[&["modbus", "read", &url, "--timeout", "30s"], more].concat())
    };

    let shown = read(&["--reference", "40001"]).expect_code(0).stdout;
    let row = |start| {
        shown
            .lines()
            .find(|it| it.starts_with(start))
            .map(|it| Vec::from_iter(it.split_whitespace()))
    };
    assert_eq!(row("40002").unwrap(), ["40002", "1", "42F6", "0100001011110110"]);
    assert_eq!(row("TYPE").unwrap(), ["TYPE", "ABCD", "CDAB", "BADC", "DCBA"]);
    assert_eq!((row("f32").unwrap()[2], row("f64")), ("123.456", None));

    meter.set(1, 40003, &[0, 0]);
    let all = read(&["--table", "holding", "--address", "0", "--json"]).expect_code(0).json();
    assert_eq!(all["values"], json!([0xE979, 0x42F6, 0, 0]));
    assert_eq!([&all["f32"]["CDAB"], &all["u64"]["CDAB"]], [&json!(123.456), &json!(0x42F6_E979)]);

    let coils = read(&["--reference", "00001", "--count", "2", "--json"]).expect_code(0).json();
    assert_eq!(coils["values"], json!([0, 1]));

    assert_has(
        &read(&["--reference", "30001"]).expect_code(1).stderr,
        "illegal address; try the other table",
    );
    assert_has(&read(&["--address", "1"]).expect_code(2).stderr, "either a `reference`");
}

#[test]
fn read_says_what_to_check_when_a_unit_is_silent() {
    let (meter, thadam) = (meter(), Thadam::new(BINARY));
    let words = [
        "modbus",
        "read",
        &meter.url(),
        "--unit",
        "9",
        "--reference",
        "40001",
        "--timeout",
        "50ms",
    ];
    assert_has(&thadam.exec(&words).expect_code(1).stderr, "no reply in time; check --unit");
}

#[test]
#[cfg(target_env = "gnu")]
fn ten_thousand_points_keep_little_memory_after_a_start_and_a_reload() {
    let meter = every_register();
    let heap_with = |units: u64| {
        let point = |n| json!({ "name": format!("p{n}"), "reference": 40001 + n, "type": "i16" });
        let points = Vec::from_iter((0..100).map(point));
        let listed = (1..=units).map(|n| json!({ "unit": n, "points": points })).collect();
        let thadam = Thadam::new(BINARY).with_config(with_units(&meter, listed));
        let running = thadam.start();
        thadam.wait_status(|status| status["sinks"][0]["delivered"] == units);
        thadam.exec(&["reload", Thadam::CONFIG]).expect_code(0);
        running.heap_kibibytes()
    };
    let (few, many) = (heap_with(1), heap_with(100));
    assert!(many < few + 8192, "{many} KiB for 10,000 points, and {few} KiB for 100");
}

#[test]
fn polls_whose_topic_was_renamed_wait_for_room_in_quarantine() {
    let meter = every_register();
    let with_topics = |under: &str, delivery: &str| {
        let points = [json!({ "name": "text", "reference": 40001, "type": "str", "length": 100 })];
        let unit = |n| json!({ "unit": n, "topic": format!("{under}/{n}"), "points": points });
        let config = with_units(&meter, (1..=240).map(unit).collect());
        config.replace("kind: file,", &format!("kind: file, delivery: {{ {delivery} }},"))
            + "quarantine: { max_disk: 64KiB }"
    };
    let thadam = Thadam::new(BINARY).with_config(with_topics("old", "max_messages_per_second: 1"));
    let mut running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["captured"] == 240);
    assert!(running.terminate().success());

    thadam.write(Thadam::CONFIG, with_topics("new", ""));
    let _running = thadam.start();
    thadam.wait_status(|status| {
        assert_eq!(status["sinks"][0]["quarantine_dropped"], 0);
        status["sinks"][0]["state"] == "blocked"
    });
}
