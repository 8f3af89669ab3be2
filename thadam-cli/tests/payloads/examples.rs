//! Each example turns its sample message into the events that it should.

use conformance::{Thadam, json};
use serde_json::{Value, json};

use crate::BINARY;

/// What `preview --json` says of one of an example's messages.
fn preview(example: &str, message: &str, topic: &str) -> Vec<Value> {
    let folder = format!("{}/../examples/{example}", env!("CARGO_MANIFEST_DIR"));
    let (config, message) = (format!("{folder}/pipeline.yaml"), format!("{folder}/{message}"));
    let thadam = Thadam::new(BINARY);
    thadam.exec(&["validate", &config]).expect_code(0);
    let output = thadam.exec(&["preview", &config, "--topic", topic, &message, "--json"]);
    output.expect_code(0).json_lines()
}

/// Less the id and the time of capture.
fn envelope(line: &Value) -> Value {
    let mut envelope = json(line["payload"].as_str().unwrap());
    envelope.as_object_mut().unwrap().retain(|key, _| key != "_event_id" && key != "_ingest_time");
    envelope
}

fn envelopes(example: &str, topic: &str) -> Value {
    envelopes_of(example, "message.json", topic)
}

fn envelopes_of(example: &str, sample: &str, topic: &str) -> Value {
    preview(example, sample, topic).iter().map(envelope).collect()
}

#[test]
fn robot_fleet() {
    let expected = json!([
        {
            "_event_time": "2026-10-10T05:59:59.500000000Z", "_quality_status": "good", "robot": "r7",
            "ts_us": 1_791_611_999_500_000_u64, "accel": [0.01, -0.02, 9.81], "temp": 43.25, "battery": 87,
        },
        {
            "_event_time": "2026-10-10T05:59:59.510000000Z", "_quality_status": "bad", "robot": "r7",
            "ts_us": 1_791_611_999_510_000_u64, "accel": [0.02, -0.01, 9.79], "temp": null, "battery": 87,
        },
    ]);
    assert_eq!(envelopes("robot-fleet", "robots/r7/imu"), expected);
}

#[test]
fn csv_bench() {
    let expected = json!([
        {
            "_event_time": "2026-07-15T10:00:00.000000000Z", "_quality_status": "good",
            "serial": "007", "volts": 12.5, "result": "pass",
        },
        {
            "_event_time": "2026-07-15T10:01:30.000000000Z", "_quality_status": "good",
            "serial": "008", "volts": 11.875, "result": "fail",
        },
    ]);
    assert_eq!(envelopes_of("csv-bench", "results-2026-07-15.csv", ""), expected);
}

#[test]
fn tasmota() {
    let expected = json!([{
        "_event_time": "2026-07-15T10:00:00.000000000Z", "_quality_status": "good",
        "device": "plug-1", "watts": 57, "volts": 231, "total_kwh": 128.417,
    }]);
    assert_eq!(envelopes("tasmota", "tele/plug-1/SENSOR"), expected);
}

#[test]
fn zigbee2mqtt() {
    let expected = json!([{
        "_event_time": "2026-03-02T07:45:10.412000000Z", "_quality_status": "good", "name": "kitchen",
        "battery": 91, "humidity": 48.52, "last_seen": "2026-03-02T07:45:10.412Z",
        "linkquality": 116, "temperature": 21.37, "update": { "state": "idle" },
    }]);
    assert_eq!(envelopes("zigbee2mqtt", "zigbee2mqtt/kitchen"), expected);
}

#[test]
fn lorawan() {
    let expected = json!([{
        "_event_time": "2026-05-04T06:30:01.204518733Z", "_quality_status": "good",
        "application": "farm", "dev_eui": "70B3D57ED0000012",
        "counter": 0, "port": 2, "frame": "016700d7026861",
        "decoded": { "temperature_1": 21.5, "relative_humidity_2": 48.5 },
        "gateways": [
            { "id": "barn", "rssi": -87, "snr": 7.25 },
            { "id": "mast", "rssi": -112, "snr": -3.5 },
        ],
    }]);
    assert_eq!(envelopes("lorawan", "v3/farm/devices/soil-12/up"), expected);
}

#[test]
fn a_kepware_tag_that_its_gateway_disowns_is_bad_and_has_a_topic_of_its_parts() {
    let [force, running] = preview("kepware", "message.json", "iotgateway").try_into().unwrap();
    let expected = json!({
        "_event_time": "2026-01-15T12:00:00.100000000Z", "_quality_status": "bad",
        "tag": "L2/Press/Force", "value": 812,
    });
    assert_eq!((&force["topic"], envelope(&force)), (&json!("plant/L2/Press/Force"), expected));
    assert_eq!(running["topic"], "plant/L2/Press/Running");
    assert_eq!(envelope(&running)["_quality_status"], "good");
}

#[test]
fn shelly() {
    let topic = "shellyplus1pm-a1/events/rpc";
    let [power, buttons] = preview("shelly", "message.json", topic).try_into().unwrap();
    let expected = json!({
        "_event_time": "2026-01-15T12:00:00.250000000Z", "_quality_status": "good",
        "device": "shellyplus1pm-a1", "watts": 41.7, "total_kwh": 12.841703, "in_use": true,
    });
    assert_eq!((envelope(&power), &buttons["filtered"]), (expected, &json!("match.where")));

    let [power, up, push] = preview("shelly", "event.json", topic).try_into().unwrap();
    assert_eq!([&power["filtered"], &up["filtered"]], ["match.where", "where"]);
    let expected = json!({
        "_event_time": "2026-01-15T12:00:01.500000000Z", "_quality_status": "good",
        "device": "shellyplus1pm-a1", "input": "input:0", "event": "single_push",
    });
    assert_eq!(envelope(&push), expected);
}

#[test]
fn packaging_line() {
    let [_, change, minute] =
        preview("packaging-line", "message.json", "line/sealer/state").try_into().unwrap();
    assert_eq!(
        [&change["topic"], &minute["topic"]],
        ["plant/sealer/changes", "plant/sealer/minutes"]
    );
    let expected = json!({
        "_event_time": "2026-01-15T12:00:00.000000000Z", "_quality_status": "good",
        "machine": "sealer", "count": 1, "temp_mean": 181.5, "temp_max": 181.5,
    });
    assert_eq!(envelope(&minute), expected);
}

#[test]
fn sparkplug() {
    let folder = format!("{}/../examples/sparkplug", env!("CARGO_MANIFEST_DIR"));
    let [config, birth, data] =
        ["pipeline.yaml", "birth.bin", "data.bin"].map(|name| format!("{folder}/{name}"));
    let topic = "spBv1.0/bakery/DDATA/line-1/oven";
    let words = ["preview", &config, "--topic", topic, "--birth", &birth, &data, "--json"];
    let lines = Thadam::new(BINARY).exec(&words).expect_code(0).json_lines();
    let [_, _, reading] = lines.try_into().unwrap();
    assert_eq!(reading["topic"], "plant/bakery/line-1/oven/Oven/Temperature");
    let expected = json!({
        "_event_time": "2026-01-15T12:00:01.500000000Z", "_quality_status": "good",
        "group": "bakery", "node": "line-1", "device": "oven", "metric": "Oven/Temperature",
        "value": 181.5,
    });
    assert_eq!(envelope(&reading), expected);
}

#[test]
#[cfg(feature = "modbus")]
fn modbus() {
    let [reading, minute] = preview("modbus", "message.json", "meters/main").try_into().unwrap();
    let expected = json!({
        "_event_time": null, "_quality_status": "good", "meter": "main",
        "kw": 12.5, "volts": 230.4, "alarm": true, "running": true,
    });
    assert_eq!((envelope(&reading), &envelope(&minute)["kw_mean"]), (expected, &json!(12.5)));
}

#[test]
fn influxdb() {
    let [point, minute] =
        preview("influxdb", "message.json", "cold/room-2/climate").try_into().unwrap();
    let line = "climate,room=room-2 temp=-18.4,humidity=61i,door_open=false,quality_code=0i 1768478405000000000";
    assert_eq!(point["payload"], line);
    let line = "minutes,room=room-2 count=1i,temp_mean=-18.4,temp_max=-18.4,quality_code=0i 1768478400000000000";
    assert_eq!(minute["payload"], line);
}

#[test]
fn webhook() {
    let [alarm, reading] =
        preview("webhook", "message.json", "line/sealer/state").try_into().unwrap();
    assert_eq!(alarm["url"], "https://maintenance.example/api/machines/sealer/alarms");
    assert_eq!(
        json(alarm["payload"].as_str().unwrap()),
        json!({ "machine": "sealer", "temp": 212.5 })
    );
    assert_eq!(reading["url"], "https://central.example:8443/north/readings");
    assert_eq!(envelope(&reading)["mode"], "sealing");
}
