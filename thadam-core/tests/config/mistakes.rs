//! Every mistake is found at once, where it is, and only once.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use thadam_core::config::Strictness;

use crate::{GOOD, assert_errors, edited, errors, parse, setting, valid, with_sink_keys};

#[test]
fn an_error_names_the_file_the_position_and_the_key() {
    assert_eq!(
        errors(&with_sink_keys(&["window: wide", "retian: true"])).to_string(),
        "/tmp/plant/line.yaml:17:15: sinks.0.config.window: expected a whole number from 0 to 65535, \
         but found text\n\
         /tmp/plant/line.yaml:18:7: sinks.0.config: unknown key `retian`; did you mean `retain`?"
    );
}

#[test]
fn one_block_gives_all_its_unknown_keys_bad_values_and_the_plugins_own_errors() {
    let text = with_sink_keys(&[
        "window: 70000",
        "colour: red",
        "payload: jsno",
        "retain: yes",
        "time_out: 5",
        "ratio: [1]",
        "properties: { good: 1, bad.one: 2 }",
    ]);
    assert_errors(
        &text.replace("{robot}", "{robto}"),
        &[
            ("\"thadam", "unknown level `robto`; did you mean `robot`?"),
            ("70000", "from 0 to 65535"),
            ("colour", "unknown key `colour`; expected `broker`, `topic`"),
            ("jsno", "did you mean `json`?"),
            ("yes", "`true` or `false`"),
            ("time_out", "did you mean `timeout`?"),
            ("ratio", "expected a number, but found a list"),
            ("2 }", "not allowed"),
        ],
    );
}

#[test]
fn every_missing_key_is_named() {
    let text =
        edited(&[(r#"{ broker: near, topics: ["robots/+/imu"] }"#, "{}")]) + "      tls: {}\n";
    assert_errors(
        &text,
        &[("config", "`broker`"), ("config", "`topics`"), ("tls", "`cert`"), ("tls", "`key`")],
    );
}

#[test]
fn a_required_key_that_is_missing_or_bad_hides_none_of_the_plugins_own_errors() {
    let level = ("\"thadam", "unknown level `robto`");
    for (broker, error) in
        [("window: 1", ("config", "`broker` is missing")), ("broker: [far]", ("broker", "a list"))]
    {
        assert_errors(&edited(&[("broker: far", broker), ("{robot}", "{robto}")]), &[error, level]);
    }
}

#[test]
fn a_missing_config_block_names_the_keys_that_it_needs() {
    let text = edited(&[("    config: { broker: near, topics: [\"robots/+/imu\"] }\n", "")]);
    assert_errors(&text, &[("id: fleet", "`broker`"), ("id: fleet", "`topics`")]);
}

#[test]
fn every_bad_item_of_a_list_is_found() {
    let text = edited(&[(r#"["robots/+/imu"]"#, r#"["a/#/b", ok, "ü\u00fc+", [x], "c#"]"#)]);
    assert_errors(
        &text,
        &[
            ("\"a/#", "last level"),
            ("\"ü", "whole level"),
            ("x]", "a list"),
            ("\"c#", "whole level"),
        ],
    );
}

#[test]
fn a_misspelt_key_is_not_also_missing() {
    for (from, to) in [
        ("topic:", "tpoic:"),
        ("sources:", "source:"),
        ("datasets:", "dataset:"),
        ("kind: tap", "knid: tap"),
        ("identity:", "idenity:"),
        ("match:", "Match:"),
        ("data_dir:", "data-dir:"),
        ("config:\n", "conifg:\n"),
    ] {
        assert_errors(&edited(&[(from, to)]), &[(to.trim(), "did you mean")]);
    }
    let text = with_sink_keys(&["username: a", "pasword_file: /"]);
    assert_errors(&text, &[("pasword_file", "did you mean `password_file`?")]);
    assert_errors(
        &with_sink_keys(&["dataset: [imu]"]),
        &[("dataset:", "did you mean `datasets`?")],
    );
}

#[test]
fn a_bad_value_is_not_also_missing() {
    let text = with_sink_keys(&["username: a", "password_file: [b]"]);
    assert_errors(&text, &[("password_file", "expected text, but found a list")]);
    assert_errors(&edited(&[("broker: far", "broker:")]), &[("broker:", "found no value")]);
}

#[test]
fn a_bad_choice_in_a_dataset_causes_no_other_error() {
    for keys in
        ["type: ts, unit: sec", "type: ts, unit: sec, timezone: UTC", "type: bytes, encoding: sec"]
    {
        let fields = format!("    fields: [{{ name: a, {keys} }}]\nsinks:");
        assert_errors(&edited(&[("sinks:", &fields)]), &[("sec", "unknown value `sec`")]);
    }
}

#[test]
fn a_broken_source_or_dataset_hides_nothing_after_it_and_causes_nothing() {
    let text = edited(&[
        ("kind: tap", "kind: tpa"),
        ("    identity:", "    decode: jsno\n    time: { field: /t }\n    identity:"),
        ("{dataset}/{robot}", "{robot}/{site}"),
    ]);
    assert_errors(
        &text,
        &[
            ("tpa", "unknown kind of source `tpa`; did you mean `tap`?"),
            ("jsno", "did you mean `json`?"),
            ("time", "`unit`"),
            ("\"thadam", "unknown level `site`"),
        ],
    );
}

#[test]
fn a_datasets_own_checks_are_located() {
    let fields = "    fields:\n      - { name: a, type: f64 }\n      - { name: b, type: f65 }\n";
    assert_errors(&edited(&[("sinks:", &format!("{fields}sinks:"))]), &[("f65", "f64")]);
}

#[test]
fn an_unquoted_template_is_explained() {
    assert_errors(&edited(&[("\"{topic.1}\"", "{topic.1}")]), &[("robot", "quotes")]);
    assert_errors(&edited(&[("broker: near", "broker: ${hostname}")]), &[("{hostname}", "quotes")]);
    let text = edited(&[("\"thadam/{dataset}/{robot}\"", "{dataset}/{robot}")]);
    assert_errors(&text, &[("/{robot}", "quotes")]);
}

#[test]
fn a_key_beside_its_config_block_is_told_where_it_goes() {
    assert_errors(&format!("{GOOD}    datasets: [imu]"), &[("datasets", "go under `config`")]);
}

#[test]
fn a_duration_that_is_negative_or_ambiguous_is_refused() {
    for written in ["-5", "0.5", "5M", "1000y", "soon"] {
        let text = with_sink_keys(&[&format!("timeout: {written}")]);
        assert_errors(&text, &[(written, "a duration such as")]);
    }
}

#[test]
fn a_dash_in_a_kind_is_an_underscore() {
    assert_eq!(valid(&edited(&[("drain_pipe", "drain-pipe")])).storage.sinks[0].kind, "drain_pipe");
}

#[test]
fn a_kind_that_the_build_leaves_out_is_not_called_unknown() {
    let text = edited(&[("drain_pipe", "funnel")]);
    assert_errors(
        &text,
        &[("funnel", "built without `funnel`; build it with `--features funnels`")],
    );
}

#[test]
fn a_scalar_serves_as_text_as_it_is_spelt() {
    for written in ["1.10", "007", "0x1F", "1e3", "True", "123456789012345678901234567890"] {
        let pipeline = valid(&with_sink_keys(&[&format!("client_id: {written}")]));
        assert_eq!(setting(&pipeline, "client_id"), written);
    }
}

#[test]
fn of_thousands_of_errors_the_first_hundred_are_located() {
    let filters = "        - a#\n        - fine\n".repeat(10_000);
    let text = edited(&[(
        r#" { broker: near, topics: ["robots/+/imu"] }"#,
        &format!("\n      broker: near\n      topics:\n{filters}"),
    )]);
    let mut found = errors(&text).0;
    assert!(found.pop().unwrap().message.starts_with("stopped at 100 errors"));
    let lines: Vec<_> = found.iter().map(|error| error.position.unwrap().line).collect();
    assert_eq!(lines, (0..100).map(|index| 9 + 2 * index).collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_damage_gives_a_pipeline_or_located_errors(
        edits in prop::collection::vec((0..GOOD.len(), 0..12_usize, prop::sample::select(&[
            "", "\n", " ", "[]", "{}", "~", "0", "-1", "x", "${env:UNSET_IN_TESTS}", "${", "- ", ": ",
            "&a ", "*a", "<<: ", "!t ", "!!int ", "\t", "\r", "\"", "#", "---\n", "? ", "|",
        ][..])), 1..4),
        allow_unresolved: bool,
    ) {
        let mut text = GOOD.to_owned();
        for (at, length, insert) in edits {
            text.replace_range(at.min(text.len())..(at + length).min(text.len()), insert);
        }
        let strictness = if allow_unresolved { Strictness::AllowUnresolved } else { Strictness::Run };
        match parse(&text, strictness) {
            Ok(pipeline) => prop_assert_eq!(pipeline.sinks.len(), pipeline.storage.sinks.len()),
            Err(problems) => {
                prop_assert!(!problems.0.is_empty(), "{text}");
                prop_assert!(problems.0.iter().all(|problem| problem.position.is_some()));
            }
        }
    }
}
