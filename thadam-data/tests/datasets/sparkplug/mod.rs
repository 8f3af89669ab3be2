//! `decode: sparkplug`, from a node's messages to what a sink reads.

mod bad_input;
mod births;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../../../../conformance/src/sparkplug.rs"]
mod encode;
mod lost_births;
pub mod stage;

use encode::{DOUBLE, Fields, INT16, TIME, aliased, bd_seq, birth, data, named, payload};
use serde_json::{Value, json};
use stage::{Given, Stage};

use crate::{assert_has, compile, member_of, rest};

fn stage(keys: &str) -> Stage {
    Stage::new(compile(&format!("decode: sparkplug, {keys}")).unwrap())
}

impl Given {
    /// Those members of each event.
    fn members(&self, names: &[&str]) -> Value {
        let row = |it: &String| Value::from_iter(names.iter().map(|name| member_of(it, name)));
        self.envelopes.iter().map(row).collect()
    }

    #[track_caller]
    fn values(&self) -> Value {
        assert_eq!(self.reasons, [""; 0]);
        self.members(&["metric", "value"])
    }

    #[track_caller]
    fn reason(&self) -> &str {
        assert_eq!((self.reasons.len(), &self.envelopes[..]), (1, &[][..]), "{self:?}");
        &self.reasons[0]
    }
}

/// Each is a topic, a payload, and the metric, value and quality of each of its events.
fn vectors(lines: &str) -> Vec<(String, Vec<u8>, Value)> {
    let vector = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        let payload = const_hex::decode(line["hex"].as_str().unwrap()).unwrap();
        (line["topic"].as_str().unwrap().to_owned(), payload, line["events"].take())
    };
    lines.lines().map(vector).collect()
}

const PYSPARKPLUG: &str = include_str!("../vectors/pysparkplug.jsonl");
const TAHU: &str = include_str!("../vectors/tahu.jsonl");

#[test]
fn every_type_is_read_as_pysparkplug_and_tahu_meant_it() {
    for (lines, count) in [(PYSPARKPLUG, 7), (TAHU, 5)] {
        let (mut stage, vectors) = (stage(""), vectors(lines));
        assert_eq!(vectors.len(), count);
        for (topic, payload, expected) in vectors {
            let given = stage.send_on(&topic, payload);
            assert_eq!(given.reasons, [""; 0], "{topic}");
            assert_eq!(given.members(&["metric", "value", "_quality_status"]), expected, "{topic}");
            assert_eq!(stage.stepper.take_findings().unwrap().sequence_gaps, 0);
            stage.restart(false);
        }
    }
}

#[test]
fn a_metric_has_four_levels_its_own_time_and_an_id_of_its_own() {
    let mut stage = stage("");
    let metrics = [named("a/b").number(3, TIME + 250).double(13, 1.5), named("c").number(14, 1)];
    let given = stage.send("DDATA/n/d", payload(0, metrics));
    let [first, second] = [&given.envelopes[0], &given.envelopes[1]];
    assert_eq!(rest(first), r#""group":"g","node":"n","device":"d","metric":"a/b","value":1.5"#);
    let times = json!([["2023-11-14T22:13:20.250000000Z"], ["2023-11-14T22:13:20.000000000Z"]]);
    assert_eq!(given.members(&["_event_time"]), times);
    assert_ne!(member_of(first, "_event_id"), member_of(second, "_event_id"));
    assert_eq!(stage.again(0, true), given);
    assert!(stage.derived.dataset.is_path_level("metric"));

    let of_node = stage.send("NDATA/n", payload(1, [named("c").number(14, 0)]));
    assert_eq!(rest(&of_node.envelopes[0]), r#""group":"g","node":"n","metric":"c","value":false"#);
}

#[test]
fn commands_and_states_are_filtered_and_other_topics_do_not_match() {
    let mut stage = stage("");
    for topic in ["spBv1.0/STATE/host", "spBv1.0/g/NCMD/n", "spBv1.0/g/DCMD/n/d"] {
        assert_eq!(stage.send_on(topic, "{}"), Given { filtered: 1, ..Given::default() });
    }
    assert_eq!(stage.send_on("plant/pump", "{}"), Given::default());
    let given = stage.send_on("spBv1.0/STATE/NBIRTH/NCMD", birth(0, ["a"]));
    assert_eq!(given.values(), json!([["a", 0]]));
}

#[test]
fn the_other_keys_apply_to_each_metric() {
    let mut stage = stage(
        "identity: { line: 'L-{/node}' }, where: \"metric != 'b'\", \
         fields: [{ name: celsius, type: f64, from: /value, scale: 0.1, max: 50 }, \
                  { name: datatype, type: str }]",
    );
    stage.send("NBIRTH/n", birth(0, ["a", "b"]));
    let given = stage.send("NDATA/n", data(1, &[(0, -215), (1, 7), (0, 501)]));
    let expected =
        json!([["L-n", "a", -21.5, "Int16", "good"], ["L-n", "a", 50.1, "Int16", "bad"]]);
    let names = ["line", "metric", "celsius", "datatype", "_quality_status"];
    assert_eq!((given.members(&names), given.filtered), (expected, 1));
}

#[test]
fn a_datasets_own_quality_cannot_make_a_death_good() {
    let mut stage = stage("quality: { field: /metric, map: { a: good, b: uncertain } }");
    let born = stage.send("NBIRTH/n", birth(0, ["a", "b"]));
    assert_eq!(born.members(&["_quality_status"]), json!([["good"], ["uncertain"]]));
    assert_eq!(stage.send("NDEATH/n", []).members(&["_quality_status"]), json!([["bad"], ["bad"]]));
}

#[test]
fn values_of_different_types_can_go_to_a_field_for_each() {
    let mut stage = stage(
        "fields: [{ name: number, type: f64 }, { name: boolean, type: bool }, { name: text, type: str }]",
    );
    let metrics = [named("a").double(13, 1.5), named("b").number(14, 1), named("c").bytes(15, "x")];
    let given = stage.send("NDATA/n", payload(0, metrics));
    let expected =
        json!([[1.5, null, null, "good"], [null, true, null, "good"], [null, null, "x", "good"]]);
    assert_eq!(given.members(&["number", "boolean", "text", "_quality_status"]), expected);
}

#[test]
fn properties_parameters_and_flags_can_be_read() {
    let mut stage = stage(
        "fields: [{ name: unit, type: str, from: /properties/engUnit }, { name: template, type: str }, \
         { name: poles, type: u8, from: /parameters/poles }, { name: historical, type: bool }]",
    );
    let unit = Fields::default().number(1, 12).bytes(8, "kW");
    let properties = Fields::default().bytes(1, "engUnit").bytes(2, unit);
    let metric = named("a").number(5, 1).bytes(9, properties).double(13, 1.0);
    let given = stage.send("NDATA/n", payload(0, [metric]));
    assert_eq!(given.members(&["unit", "historical"]), json!([["kW", true]]));

    let (topic, birth, _) = &vectors(TAHU)[0];
    let motor = json!(["Motor", 4]);
    let all = stage.send_on(topic, birth).members(&["template", "poles"]);
    assert_eq!(all.as_array().unwrap().iter().filter(|it| **it == motor).count(), 1);
}

#[test]
fn an_array_can_be_exploded_under_its_metrics_levels_and_time() {
    let mut stage = stage("explode: { path: /value }, identity: { index: '{#}' }");
    let given = stage.send("NDATA/n", payload(0, [named("a").number(4, 22).bytes(16, [1, 0xff])]));
    let time = "2023-11-14T22:13:20.000000000Z";
    let expected = json!([["a", "0", 1, time], ["a", "1", -1, time]]);
    assert_eq!(given.members(&["metric", "index", "value", "_event_time"]), expected);
}

#[test]
fn a_value_that_is_lacking_or_not_finite_is_a_null_that_is_not_good() {
    let metrics = [named("a").number(4, DOUBLE), named("b").double(13, f64::NAN)];
    let given = stage("").send("NDATA/n", payload(0, metrics));
    assert_eq!(given.values(), json!([["a", null], ["b", null]]));
    assert!(
        given.envelopes.iter().all(|it| member_of(it, "_quality_status") != "good"),
        "{given:?}"
    );
}

#[test]
fn a_filter_that_would_miss_births_is_warned_of() {
    let warnings = |topic: &str| {
        let yaml =
            format!("{{ id: d, match: {{ source: s, topic: '{topic}' }}, decode: sparkplug }}");
        let config = serde_yaml::from_str(&yaml).unwrap();
        thadam_data::dataset::Dataset::compile(config).unwrap().warnings().len()
    };
    assert_eq!(["#", "spBv1.0/g/#", "spBv1.0/+/+/n/#"].map(warnings), [0; 3]);
    assert_eq!(["spBv1.0/+/DDATA/#", "spBv1.0/g/+/n"].map(warnings), [1; 2]);
}
