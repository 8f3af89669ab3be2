//! How sources, datasets and sinks fit together.

use thadam_core::config::Strictness;

use crate::{assert_errors, assert_problems, edited, parse, valid, with_sink_keys};

const SECOND_DATASET: &str = "  - { id: gps, match: { source: fleet } }\nsinks:";

fn taken(text: &str) -> Vec<String> {
    valid(text).sinks[0].datasets.iter().map(|dataset| dataset.id().to_owned()).collect()
}

#[test]
fn a_sink_takes_every_dataset_unless_it_names_some() {
    let text = edited(&[("sinks:", SECOND_DATASET)]);
    assert_eq!(taken(&text), ["imu", "gps"]);
    assert_eq!(taken(&format!("{text}      datasets: [imu]")), ["imu"]);
}

#[test]
fn a_dataset_that_no_sink_takes_is_warned_of() {
    let text = edited(&[("sinks:", SECOND_DATASET)]) + "      datasets: [imu]";
    assert_problems(&text, &valid(&text).warnings, &[("id: gps", "no sink takes")]);
}

#[test]
fn a_source_that_no_dataset_matches_is_warned_of() {
    let spare = "  - { id: spare, kind: tap, config: { broker: b, topics: [t] } }\ndatasets:";
    let text = edited(&[("datasets:", spare)]);
    assert_problems(&text, &valid(&text).warnings, &[("id: spare", "no dataset matches")]);
}

#[test]
fn a_field_that_shares_a_name_with_a_level_is_warned_of() {
    let text = edited(&[("sinks:", "    fields: [{ name: robot, type: str }]\nsinks:")]);
    assert_problems(&text, &valid(&text).warnings, &[("robot, type", "`robot` is never sent")]);
}

#[test]
fn a_misspelt_id_gets_a_suggestion_and_causes_nothing() {
    let text = edited(&[("source: fleet", "source: flete")]);
    assert_errors(&text, &[("flete", "unknown source `flete`; did you mean `fleet`?")]);
    assert_errors(&with_sink_keys(&["datasets: [ium]"]), &[("ium", "did you mean `imu`?")]);
    assert_errors(&with_sink_keys(&["datasets: imu"]), &[("imu", "expected a list")]);
    assert_errors(&with_sink_keys(&["datasets: []"]), &[("datasets", "name a dataset")]);
    assert_errors(&with_sink_keys(&["datasets: [imu, imu]"]), &[("imu]", "twice")]);
    let text = edited(&[("- id: fleet\n    kind", "- kind")]);
    assert_errors(&text, &[("kind", "`id` is missing")]);
}

#[test]
fn two_plugins_cannot_claim_one_thing() {
    let text = edited(&[("broker: near", "broker: near, client_id: a")]) + "      client_id: a";
    valid(&text);
    let text = text.replace("far", "near");
    assert_errors(&text, &[("a", "client id `a` on near is already used on line 6")]);
}

#[test]
fn a_source_gives_defaults_to_the_datasets_that_leave_them_out() {
    let defaults = r#"broker: near, dataset_defaults: { identity: { unit: "{topic.0}" } }"#;
    let pipeline = valid(&edited(&[("broker: near", defaults), ("sinks:", SECOND_DATASET)]));
    let levels: Vec<Vec<_>> = pipeline.datasets.iter().map(|set| set.levels().collect()).collect();
    assert_eq!(levels, [["robot"], ["unit"]]);

    let raw = SECOND_DATASET.replace("gps,", "gps, decode: raw,");
    let pipeline = valid(&edited(&[("broker: near", defaults), ("sinks:", &raw)]));
    assert_eq!(pipeline.datasets[1].levels().count(), 0);
}

#[test]
fn a_sink_may_not_feed_its_own_source() {
    for (filter, template, feeds) in [
        ("#", "out", true),
        ("robots/+/imu", "robots/{robot}/{dataset}", true),
        ("robots/+/imu", "{robot}/x/imu", true),
        ("robots/+/imu", "ro{robot}/a-{_event_id}/i{robot}u", true),
        ("robots/+/imu", "{_topic}", true),
        ("robots/#", "{_topic}/copy", true),
        ("robots/#", "robots", true),
        ("+/+/#", "copy/{_topic}", true),
        ("robots/+/gps", "robots/{robot}/{dataset}", false),
        ("robots/+/imu", "robots/{robot}/imu/out", false),
        ("robots/+/imu", "robots/{robot}", false),
        ("robots/+/imu", "x{robot}/a/imu", false),
        ("robots/+", "{_topic}/copy", false),
        ("robots/#", "copy/{_topic}", false),
        ("robots/#", "robots2/{robot}", false),
        ("$SYS/#", "{robot}/load", false),
    ] {
        let apart = edited(&[("robots/+/imu", filter), ("thadam/{dataset}/{robot}", template)]);
        valid(&apart);
        let together = apart.replace("far", "near");
        assert_eq!(parse(&together, Strictness::Run).is_err(), feeds, "{template} into {filter}");
        if feeds {
            assert_errors(&together, &[("\"", "the source `fleet` would read this back")]);
        }
    }
}

#[test]
fn a_sink_may_feed_another_source_unless_that_closes_a_loop() {
    let chain = edited(&[
        (
            "datasets:",
            "  - { id: back, kind: tap, config: { broker: far, topics: ['#'] } }\ndatasets:",
        ),
        ("sinks:", "  - { id: echo, match: { source: back } }\nsinks:"),
    ]) + "      datasets: [imu]\n  - id: home\n    kind: drain_pipe\n    \
          config: { datasets: [echo], broker: near, topic: echoes }";
    valid(&chain);
    assert_errors(&chain.replace("echoes", "robots/r1/imu"), &[("robots/r1", "feed itself")]);
}

#[test]
fn a_path_level_may_close_a_loop_since_it_fills_any_number_of_levels() {
    let text = edited(&[("thadam/{dataset}/{robot}", "robots/{robot}"), ("far", "near")]);
    valid(&text);
    for path in ["'{topic.1..}'", "{ template: '{/id}', split: . }"] {
        assert_errors(&text.replace("\"{topic.1}\"", path), &[("\"robots/{", "feed itself")]);
    }
}

#[test]
fn a_captured_topic_is_known_to_fit_its_datasets_filter() {
    let text = edited(&[
        ("robots/+/imu", "+/raw/#"),
        ("thadam/{dataset}/{robot}", "copy/{_topic}"),
        ("far", "near"),
    ]);
    assert_errors(&text, &[("\"copy", "feed itself")]);
    valid(&text.replace("source: fleet", "source: fleet, topic: robots/#"));
}

#[test]
fn a_refused_claim_shows_no_part_of_a_resolved_value() {
    let shared = "client_id: 'a-${hostname}'";
    let text = edited(&[("broker: near", &format!("broker: far, {shared}"))]);
    assert_errors(&format!("{text}      {shared}"), &[("'a-", "this is already used on line 6")]);
}
