//! What a real VictoriaMetrics holds afterwards. It answers 204 to whatever it drops or alters.

use std::collections::BTreeMap;

use conformance::{TimeSeriesServer, json, wait_for};
use serde_json::{Value, json};

use crate::support::*;

/// The values of each series, as `name{robot}`, once there are that many in all.
fn series(server: &TimeSeriesServer, count: usize) -> BTreeMap<String, Vec<Value>> {
    wait_for("the samples can be found", || {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for line in server.export(r#"db="plant",__name__!="imu_quality_code""#).lines().map(json) {
            let [name, robot] = ["__name__", "robot"].map(|it| line["metric"][it].as_str());
            let key = format!("{}{{{}}}", name.unwrap(), robot.unwrap_or_default());
            all.entry(key).or_default().extend_from_slice(line["values"].as_array().unwrap());
        }
        (all.values().map(Vec::len).sum::<usize>() >= count).then_some(all)
    })
}

#[test]
#[ignore = "needs victoria-metrics and curl"]
fn text_is_counted_and_never_stored_as_zero_and_what_would_be_misread_is_rejected() {
    let server = TimeSeriesServer::victoria_metrics();
    let mut sink = Fixture::new(IMU, "influxdb", &keys_for(&server));
    let rejected = sink.send(&[
        r#"{"robot":"a\\ b,c=\"d\\","x y":1.5,"state":"run\nimu forged=1","on":true}"#,
        r#"{"robot":"r1","state":"idle"}"#,
        r#"{"robot":"r1","a\"b":1}"#,
        &format!(r#"{{"robot":"{}","n":1}}"#, "x".repeat(20_000)),
    ]);
    assert_rejected(&rejected, &[(1, "only text"), (2, "misread"), (3, "-maxLabelValueLen")]);
    let expected = json!({ "imu_on{a\\ b,c=\"d\\}": [1], "imu_x y{a\\ b,c=\"d\\}": [1.5] });
    assert_eq!(json!(series(&server, 2)), expected);
    let report = sink.pipeline.sinks[0].monitor.report();
    assert_eq!(
        (report.losses["texts_left_out"], &*report.details["server"]),
        (1, "VictoriaMetrics")
    );

    let typed = "{ id: imu, match: { source: in }, fields: [{ name: n, type: i64 }] }";
    let rejected =
        Fixture::new(typed, "influxdb", &keys_for(&server)).send(&[r#"{"n":9007199254740993}"#]);
    assert_rejected(&rejected, &[(0, "cannot store exactly")]);
}

#[test]
#[ignore = "needs victoria-metrics and curl"]
fn a_time_that_it_would_drop_is_rejected_and_can_be_retried_under_a_longer_retention() {
    let mut server = TimeSeriesServer::victoria_metrics();
    let dataset = "{ id: imu, match: { source: in }, time: { field: /t, unit: s }, \
                   fields: [{ name: days, type: i64 }] }";
    let mut sink = Fixture::new(dataset, "influxdb", &keys_for(&server));
    let now = jiff::Timestamp::now().as_second();
    let payloads = [-32, -30, 1, 3].map(|days| json!({ "days": days, "t": now + days * 86_400 }));
    let mut batch = sink.batch(&payloads.map(|payload| payload.to_string()));
    let rejections = sink.write(&mut batch).unwrap();
    let reasons = Vec::from_iter(rejections.iter().map(|it| (it.event.message, it.reason.clone())));
    assert_rejected(&reasons, &[(0, "retention period"), (3, "two days ahead")]);
    assert_eq!(json!(series(&server, 2)), json!({ "imu_days{}": [-30, 1] }));

    server.restart_with("-retentionPeriod=1y");
    assert_eq!(sink.write(&mut sink.retry_of(&batch, &rejections)).unwrap().len(), 1);
    wait_for("the old point shows", || {
        series(&server, 1)["imu_days{}"].contains(&json!(-32)).then_some(())
    });
}

#[test]
#[ignore = "needs victoria-metrics and curl"]
fn events_of_one_instant_are_a_sample_each() {
    let server = TimeSeriesServer::victoria_metrics();
    assert_eq!(Fixture::new(IMU, "influxdb", &keys_for(&server)).send(&readings(0..20_000)), []);
    let mut held = Vec::from_iter(series(&server, 20_000)["imu_n{r1}"].iter().map(Value::as_u64));
    held.sort_unstable();
    assert_eq!(held, Vec::from_iter((0..20_000).map(Some)));
}
