//! Derived datasets in `preview`, `validate`, `status` and the log.

use conformance::{Thadam, assert_has, json};

use crate::{BINARY, RUN};

const TO_FILE: &str = "kind: file, config: { path: out, datasets: [total] }";

fn with_sink(sink: &str) -> Thadam {
    Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: input, kind: file, config: {{ path: '-' }} }}]
datasets:
  - {{ id: total, from: sums, aggregate: {{ every: 1h, by: [], fields: {{ v_sum: [sum] }} }} }}
  - {{ id: sums, from: all, max_keys: 1, aggregate: {{ every: 1m, fields: {{ v: [sum] }} }} }}
  - {{ id: all, match: {{ source: input }}, identity: {{ k: '{{/k}}' }}, time: {{ field: /t, unit: s }} }}
sinks: [{{ id: out, {sink} }}]
"
    ))
}

fn reading(key: &str, value: &str) -> String {
    format!("{{\"k\":\"{key}\",\"t\":1700000000,\"v\":{value}}}\n")
}

#[test]
fn preview_runs_a_message_through_a_chain_and_shows_what_a_stage_rejects() {
    let (thadam, preview) = (with_sink(TO_FILE), ["preview", Thadam::CONFIG, "--json"]);
    let line = thadam.exec_with_input(&preview, reading("a", "4")).expect_code(0).json();
    assert_eq!([&line["sink"], &line["dataset"]], ["out", "total"]);
    assert_eq!(json(line["payload"].as_str().unwrap())["v_sum_sum"], 4.0);

    let line = thadam.exec_with_input(&preview, reading("a", "\"x\"")).expect_code(1).json();
    assert_eq!(line["stage"], "sums");
    assert_has(line["reason"].as_str().unwrap(), "`v` is not a number");
}

#[test]
fn text_in_a_field_of_any_type_is_left_out_of_the_figures_that_need_a_number() {
    let thadam = with_sink("kind: file, config: { path: out, datasets: [sums] }");
    let config = thadam.read(Thadam::CONFIG).replace("v: [sum]", "v: [sum, mean, last]");
    thadam
        .write(Thadam::CONFIG, config.replace("time:", "fields: [{ name: v, type: json }], time:"));
    let input = ["\"off\"", "4", "2", "\"idle\""].map(|value| reading("a", value)).concat();
    thadam.exec_with_input(&RUN, input).expect_code(0);
    let window = &thadam.json_lines("out")[0];
    let figures = ["count", "v_sum", "v_mean", "v_last"].map(|name| window[name].to_string());
    assert_eq!(figures, ["4", "6.0", "3.0", "\"idle\""]);
}

#[test]
fn the_log_and_the_status_tell_stages_from_sinks() {
    let thadam = with_sink(TO_FILE);
    let input = ["a", "b", "c"].map(|key| reading(key, "1")).concat();
    let log = thadam.exec_with_input(&RUN, input).expect_code(0).stderr;
    assert_has(&log, "stage sums: there are more keys than `max_keys`");
    assert_has(&log, "delivered=1 ");

    let status = thadam.exec(&["status", Thadam::CONFIG]).stdout;
    let firsts = Vec::from_iter(status.lines().filter_map(|line| line.split(' ').next()));
    assert_has(&firsts.join(" "), "STAGE total sums  SINK out ");
}

#[test]
fn a_derived_dataset_has_no_raw_payload() {
    let sinks = [
        "kind: mqtt_forward, config: { url: 'mqtt://127.0.0.1:1', client_id: c, topic: t, datasets: [total] }",
        #[cfg(feature = "kafka")]
        "kind: kafka, config: { bootstrap: '127.0.0.1:1', topic: t, payload: raw, datasets: [total] }",
    ];
    sinks.into_iter().for_each(|sink: &str| {
        let output = with_sink(sink).exec(&["validate", Thadam::CONFIG]).expect_code(2);
        assert_has(&output.stderr, "dataset `total` is derived, so it has no raw bytes");
    });
}
