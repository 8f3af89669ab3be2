//! What a real InfluxDB 1 holds afterwards.

use std::time::{Duration, SystemTime};

use conformance::{InProcess, TimeSeriesServer};
use serde_json::{Value, json};
use thadam_core::plugin::Severity;

use crate::support::*;

fn influxdb(settings: &str) -> TimeSeriesServer {
    let server = TimeSeriesServer::influxdb(settings);
    server.query("", "CREATE DATABASE plant");
    server
}

/// Its points without their times, oldest first.
fn points(server: &TimeSeriesServer, measurement: &str) -> Vec<Value> {
    let mut rows = rows(&server.query("plant", &format!("SELECT * FROM {measurement}")));
    rows.iter_mut().for_each(|row| drop(row.as_object_mut().unwrap().remove("time")));
    rows
}

fn count(server: &TimeSeriesServer, measurement: &str) -> u64 {
    let rows = rows(&server.query("plant", &format!("SELECT count(n) FROM {measurement}")));
    rows.first().map_or(0, |row| row["count"].as_u64().unwrap())
}

const TIMED: &str = "{ id: imu, match: { source: in }, identity: { robot: '{/robot}' }, \
                     time: { field: /t, unit: s } }";

#[test]
#[ignore = "needs influxdb and curl"]
fn events_of_one_instant_are_a_point_each_and_a_repeat_overwrites_only_itself() {
    let server = influxdb("");
    let groups = |size: usize, separator: &str, [open, close]: [&str; 2]| -> Vec<String> {
        let all = readings(0..20_000);
        all.chunks(size).map(|group| format!("{open}{}{close}", group.join(separator))).collect()
    };
    for (id, keys, payloads) in [
        ("messages", "", readings(0..20_000)),
        ("one_array", "explode: { path: '' }", groups(20_000, ",", ["[", "]"])),
        ("many_arrays", "explode: { path: '' }", groups(5, ",", ["[", "]"])),
        ("lines", "decode: json_lines", groups(5000, &format!("{:200}\n", ""), ["", ""])),
    ] {
        let dataset = format!("{{ id: {id}, match: {{ source: in }}, {keys} }}");
        let mut sink = Fixture::new(&dataset, "influxdb", &keys_for(&server));
        let mut batch = sink.batch(&payloads);
        for _ in 0..2 {
            assert_eq!(sink.write(&mut batch), Ok(vec![]));
            assert_eq!(count(&server, id), 20_000, "{id}");
        }
        let span = format!("SELECT first(n) FROM {id}; SELECT last(n) FROM {id}");
        let span = conformance::json(server.query("plant", &span));
        let millisecond = |at: usize| span["results"][at]["series"][0]["values"][0][0].as_i64();
        let captured = batch.messages().next().unwrap().time_ns / 1_000_000;
        assert_eq!([0, 1].map(|at| millisecond(at).unwrap() / 1_000_000), [captured; 2]);
    }
}

#[test]
#[ignore = "needs influxdb and curl"]
fn a_replay_adds_no_point() {
    let (server, folder) = (influxdb(""), folder());
    folder.write("in", readings(0..20_000).join("\n") + "\n");
    let config = pipeline(IMU, "influxdb", &keys_for(&server))
        .replace("path: in,", "path: in, follow: true,");
    let running = InProcess::start(&folder, &config, &registry());
    running.wait_status(|status| status.sinks[0].delivered == 20_000);
    assert_eq!(count(&server, "imu"), 20_000);
    let since = SystemTime::now() - Duration::from_secs(3600);
    assert_eq!(running.operator().replay("out", since).unwrap(), 20_000);
    running.wait_status(|status| status.sinks[0].delivered == 40_000);
    assert_eq!(count(&server, "imu"), 20_000);
}

#[test]
#[ignore = "needs influxdb and curl"]
fn an_element_that_is_retried_alone_overwrites_no_other() {
    let server = influxdb("");
    let dataset = "{ id: imu, match: { source: in }, decode: json_lines }";
    let mut sink = Fixture::new(dataset, "influxdb", &keys_for(&server));
    let mut batch = sink.batch(&["{\"n\":0}\n{\"n\":1}\n{\"n\":2}"]);
    let last = {
        let mut events = batch.events();
        std::iter::from_fn(|| events.read().map(|event| event.key)).last().unwrap()
    };
    assert_eq!(sink.write(&mut batch), Ok(vec![]));
    let mut retry = sink.retry_of(&batch, &[thadam_plugin::Rejection::new(last, "")]);
    assert_eq!(sink.write(&mut retry), Ok(vec![]));
    let mut held = Vec::from_iter(points(&server, "imu").iter().map(|it| it["n"].as_u64()));
    held.sort_unstable();
    assert_eq!(held, [0, 1, 2].map(Some));
}

#[test]
#[ignore = "needs influxdb and curl"]
fn a_late_window_stands_beside_the_one_that_closed_in_time() {
    let (server, folder) = (influxdb(""), folder());
    let times =
        [1, 2, 100, 3].map(|t| format!("{{\"robot\":\"r1\",\"t\":{}}}\n", 1_700_000_040 + t));
    folder.write("in", times.concat());
    let datasets = format!("{TIMED}, {{ id: minutes, from: imu, aggregate: {{ every: 1m }} }}");
    let config = pipeline(&datasets, "influxdb", &(keys_for(&server) + ", datasets: [minutes]"));
    InProcess::start(&folder, &config, &registry()).wait_for_end().unwrap();
    let windows = rows(&server.query("plant", "SELECT * FROM minutes"));
    let start = 1_700_000_040_000_000_000_i64;
    assert_eq!(windows[0], json!({ "time": start, "count": 2, "quality_code": 0, "robot": "r1" }));
    assert_eq!((&windows[1]["count"], &windows[1]["quality_code"]), (&json!(1), &json!(1)));
    assert!((1..1_000_000).contains(&(windows[1]["time"].as_i64().unwrap() - start)));
    assert_eq!(windows.len(), 3);
}

#[test]
#[ignore = "needs influxdb and curl"]
fn any_text_arrives_as_it_was_or_its_event_is_rejected() {
    let server = influxdb("");
    let mut sink = Fixture::new(TIMED, "influxdb", &keys_for(&server));
    let mut random = fastrand::Rng::with_seed(17);
    let mut text = || -> String {
        let signs = [',', ' ', '=', '"', '\\', '\n', '\t', '#', '\'', 'a', 'b', 'é', 'i', '1'];
        (0..random.usize(1..5)).map(|_| signs[random.usize(..signs.len())]).collect()
    };
    let events = (0..400).map(|n| {
        let (name, t) = (format!("{}{}", text(), ["", "x"][n % 2]), 1_700_000_000 + n);
        json!({ "robot": text(), "t": t, name: text() + "\\\"\nimu forged=1" })
    });
    let events = Vec::from_iter(events);
    let rejected = sink.send(&Vec::from_iter(events.iter().map(Value::to_string)));
    assert!(rejected.iter().all(|(_, why)| why.contains("line break") || why.contains("escape")));
    let kept = (0..).zip(events).filter(|(n, _)| rejected.iter().all(|(other, _)| other != n));
    let kept = kept.map(|(_, mut event)| {
        event["quality_code"] = 0.into();
        event
    });
    let kept = Vec::from_iter(kept);
    assert!(kept.len() > 150, "{}", kept.len());
    let held = points(&server, "imu");
    assert_eq!(held.len(), kept.len());
    held.iter().zip(&kept).for_each(|(held, sent)| assert_eq!(held, sent));
}

#[test]
#[ignore = "needs influxdb and curl"]
fn fields_keep_their_types_and_none_is_dropped_for_its_name() {
    let server = influxdb("");
    let mut sink = Fixture::new(IMU, "influxdb", &keys_for(&server));
    let rejected = sink.send(&[
        r#"{"time":"noon","quality_code":7,"x":1,"in":{"a":[true,null,2.5]},"id":9007199254740993}"#,
        r#"{"a.b":1,"a":{"b":2}}"#,
        r#"{"x":1e999}"#,
    ]);
    assert_rejected(&rejected, &[(1, "two of its values"), (2, "range of a float")]);
    let point = json!({
        "time_": "noon", "quality_code_": 7, "x": 1, "in.a.0": true, "in.a.2": 2.5,
        "id": 9_007_199_254_740_992_u64, "id.digits": "9007199254740993", "quality_code": 0,
    });
    assert_eq!(points(&server, "imu"), [point]);
    assert_eq!(sink.send(&[r#"{"x":1.5}"#]), []);

    let typed = "{ id: typed, match: { source: in }, fields: [{ name: count, type: u64 }, \
                 { name: level, type: f64, max: 10 }, { name: at, type: ts, unit: rfc3339 }] }";
    let mut sink = Fixture::new(typed, "influxdb", &keys_for(&server));
    let rejected = sink.send(&[
        r#"{"count":9223372036854775807,"level":11,"at":"2026-01-01T00:00:00Z"}"#,
        r#"{"count":9223372036854775808}"#,
    ]);
    assert_rejected(&rejected, &[(1, "cannot store exactly")]);
    let [point] = points(&server, "typed").try_into().unwrap();
    assert_eq!(point["count"], i64::MAX);
    assert_eq!(point["at"], "2026-01-01T00:00:00.000000000Z");
    assert_ne!(point["quality_code"], 0);
}

#[test]
#[ignore = "needs influxdb and curl"]
fn an_event_that_the_server_cannot_store_is_rejected_with_its_reason_and_the_rest_arrive() {
    let server = influxdb("max-body-size = 20000");
    server.query("", "ALTER RETENTION POLICY autogen ON plant DURATION 7d");
    let mut payloads = readings(0..2000);
    payloads[700] = r#"{"robot":"r1","n":"text"}"#.to_owned();
    payloads[900] = r#"{"robot":"r1","n":900,"t":1500000000}"#.to_owned();
    payloads[1100] = r#"{"robot":"r1","n":1100,"t":99999999999}"#.to_owned();
    payloads[1300] = format!(r#"{{"robot":"r1","text":"{}"}}"#, "x".repeat(30_000));
    let rejected = Fixture::new(TIMED, "influxdb", &keys_for(&server)).send(&payloads);
    let reasons =
        [(700, "field type conflict"), (900, "beyond retention"), (1100, "2261"), (1300, "413")];
    assert_rejected(&rejected, &reasons);
    assert_eq!(count(&server, "imu"), 1996);
}

#[test]
#[ignore = "needs influxdb and curl"]
fn a_dropped_database_or_policy_a_revoked_grant_or_a_changed_type_loses_nothing() {
    let server = influxdb("");
    let administer = |query: &str| server.query("plant", query);
    administer("CREATE USER edge WITH PASSWORD 'correct-horse'; GRANT WRITE ON plant TO edge");
    let keys = keys_for(&server).replace(TimeSeriesServer::USERNAME, "edge");
    let mut sink = Fixture::new(IMU, "influxdb", &keys);
    for (fault, words, mend) in [
        ("DROP DATABASE plant", "404", "CREATE DATABASE plant; GRANT WRITE ON plant TO edge"),
        ("REVOKE WRITE ON plant FROM edge", "403", "GRANT WRITE ON plant TO edge"),
        (
            "DROP RETENTION POLICY autogen ON plant",
            "retention policy not found",
            "CREATE RETENTION POLICY autogen ON plant DURATION INF REPLICATION 1 DEFAULT",
        ),
    ] {
        assert_eq!(sink.send(&readings(0..1)), []);
        administer(&format!("DELETE FROM imu; {fault}"));
        let mut batch = sink.batch(&readings(0..50));
        let failure = sink.write(&mut batch).unwrap_err();
        assert!(failure.is_fatal() && failure.message.contains(words), "{failure}");
        administer(mend);
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
        assert_eq!(count(&server, "imu"), 50);
    }
    let texts = vec![r#"{"n":"text"}"#; 100];
    assert_eq!(sink.fail(&texts).severity, Severity::Refused);
}

#[test]
#[ignore = "needs influxdb and curl"]
fn gzipped_values_of_every_kind_are_stored_from_one_json_field() {
    let server = influxdb("");
    let dataset = "{ id: imu, match: { source: in }, fields: [{ name: v, type: json }] }";
    let mut sink = Fixture::new(dataset, "influxdb", &(keys_for(&server) + ", gzip: true"));
    let values = ["1.5", "true", r#""on""#, "[1]", r#"["a"]"#].repeat(20);
    assert_eq!(sink.send(&Vec::from_iter(values.iter().map(|v| format!(r#"{{"v":{v}}}"#)))), []);
    let points = points(&server, "imu");
    assert_eq!(points.len(), 100);
    assert!(points.contains(&json!({ "v_text": "on", "quality_code": 0 })), "{points:?}");
}
