//! `${...}` in values. Variables that are set are tested through the binary.

use std::fs;

use tempfile::TempDir;
use thadam_core::config::{StorageConfig, Strictness};
use thadam_core::plugin::Class;

use crate::{
    assert_errors, assert_problems, edited, errors, parse, setting, valid, with_sink_keys,
};

/// A reference to a new file that holds `value`.
fn reference(folder: &TempDir, value: &str) -> String {
    let file = folder.path().join(fs::read_dir(folder).unwrap().count().to_string());
    fs::write(&file, value).unwrap();
    format!("${{file:{}}}", file.display())
}

fn resolved(written: &str) -> String {
    setting(&valid(&with_sink_keys(&[&format!("client_id: '{written}'")])), "client_id")
}

#[test]
fn references_stand_among_text() {
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    assert_eq!(resolved("a-${hostname}-${env:UNSET_IN_TESTS:-b}"), format!("a-{host}-b"));
    assert_eq!(resolved("${env:UNSET_IN_TESTS:-${hostname}}/x"), format!("{host}/x"));
    assert_eq!(resolved("${env:UNSET_IN_TESTS:-out/{robot}}"), "out/{robot}");
    assert_eq!(resolved("a${env:UNSET_IN_TESTS:-}"), "a");
    assert_eq!(resolved("$share/$$/$${env:X} $${"), "$share/$$/${env:X} ${");
}

#[test]
fn a_file_loses_one_line_ending() {
    let folder = TempDir::new().unwrap();
    for (held, value) in [(" a \n", " a "), ("a\r\n", "a"), ("a\n\n", "a\n"), ("\u{feff}a", "a")] {
        assert_eq!(resolved(&reference(&folder, held)), value);
    }
}

#[test]
fn a_resolved_value_is_never_parsed_or_resolved_again() {
    let folder = TempDir::new().unwrap();
    for value in ["x\n      retain: true", "[a, b]", "null", "${hostname}", "a # b", "0012", "1.50"]
    {
        assert_eq!(resolved(&reference(&folder, value)), value);
    }
}

#[test]
fn references_give_numbers_booleans_durations_and_choices() {
    let pipeline = valid(&with_sink_keys(&[
        "window: ${env:UNSET_IN_TESTS:-20}",
        "ratio: '${env:UNSET_IN_TESTS:--0.5}'",
        "retain: ${env:UNSET_IN_TESTS:-true}",
        "timeout: ${env:UNSET_IN_TESTS:-30}",
        "payload: ${env:UNSET_IN_TESTS:-raw}",
    ]));
    assert_eq!(
        setting(&pipeline, "typed"),
        "(Some(20), Some(-0.5), Some(true), Some(30s), Some(Raw))"
    );
}

#[test]
fn a_bad_reference_is_one_error() {
    for (written, words) in [
        ("${env:UNSET_IN_TESTS}", "`${env:UNSET_IN_TESTS}` is not set"),
        ("${file:missing}", "cannot read /tmp/plant/missing"),
        ("${file:/dev/zero}", "limit of 1 MiB"),
        ("${PORT}", "did you mean `${env:PORT}`?"),
        ("${vault:x}", "unknown reference"),
        ("${env:PORT", "never closed"),
    ] {
        assert_errors(&with_sink_keys(&[&format!("window: {written}")]), &[(written, words)]);
    }
}

#[test]
fn no_error_shows_a_resolved_value() {
    let folder = TempDir::new().unwrap();
    for (key, value, secret) in [
        ("window: '@'", "hunter2", "hunter2"),
        ("window: '@'", "987654321", "987654321"),
        ("payload: '@'", "hunter2", "hunter2"),
        ("payload: '@'", "zq", "zq"),
        ("timeout: '@'", "hunter2", "hunter2"),
        ("password_file: '@'", "hunter2", "hunter2"),
        ("password_file: '@'", "hunter2//x/", "hunter2"),
        ("datasets: ['@']", "hunter2", "hunter2"),
        ("properties: { bad: '@' }", "hun\"ter2\n!", "ter2"),
        ("properties: { bad: '@' }", "zq", "zq"),
    ] {
        let key = key.replace('@', &reference(&folder, value));
        let message = errors(&with_sink_keys(&[&key])).to_string();
        let message = message.replace(folder.path().to_str().unwrap(), "");
        assert!(!message.contains(secret), "{message}");
    }
    let text = edited(&[("thadam/{dataset}/{robot}", &reference(&folder, "a/{hunter2}"))]);
    assert_errors(&text, &[("\"${file", "unknown level `${file:")]);
}

#[test]
fn a_resolved_value_is_hidden_only_in_errors_about_its_own_block() {
    let folder = TempDir::new().unwrap();
    let name = format!("name: '{}'", reference(&folder, "allowed"));
    let text = with_sink_keys(&["properties: { bad: x }"]).replace("name: line-3", &name);
    assert_errors(&text, &[("x }", "is not allowed")]);
}

#[test]
fn what_the_loader_says_of_a_resolved_value_has_its_reference() {
    let folder = TempDir::new().unwrap();
    for (edits, value) in [
        (&[("./data", "'@'")][..], "/dev/null/hunter2"),
        (&[("kind: tap", "kind: '@'")], "hunter2"),
        (&[("source: fleet", "source: '@'")], "hunter2"),
        (&[("robots/+/imu", "@"), ("far", "near"), ("thadam/{dataset}", "{robot}")], "hunter2/#"),
    ] {
        let written = reference(&folder, value);
        let message = errors(&edited(edits).replace('@', &written)).to_string();
        assert!(message.contains(&written) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn unresolved_references_can_be_allowed_and_the_rest_is_still_checked() {
    let keys = ["client_id: ${env:UNSET_IN_TESTS}", "window: ${file:missing}"];
    let text = with_sink_keys(&keys);
    let pipeline = parse(&text, Strictness::AllowUnresolved).unwrap();
    assert_problems(&text, &pipeline.warnings, &[("${env", "not set"), ("${file", "cannot read")]);
    assert_eq!(pipeline.sinks[0].sink.class(), Class::AtMostOnce, "the real plugin is built");

    let text = text.replace("{robot}", "{robto}");
    let problems = parse(&text, Strictness::AllowUnresolved).err().unwrap();
    assert_problems(&text, &problems.0, &[("\"thadam", "did you mean `robot`?")]);
}

#[test]
fn an_unresolved_value_does_not_excuse_its_key() {
    let text = with_sink_keys(&["usrname: ${env:UNSET_IN_TESTS}"]);
    let problems = parse(&text, Strictness::AllowUnresolved).err().unwrap();
    assert_problems(&text, &problems.0, &[("usrname", "did you mean `username`?")]);
}

#[test]
fn a_plugin_that_cannot_do_without_a_reference_says_so() {
    let text = edited(&[("kind: tap", "kind: ${env:UNSET_IN_TESTS}")]);
    let warnings = parse(&text, Strictness::AllowUnresolved).unwrap().warnings;
    assert_problems(&text, &warnings, &[("id: fleet", "not fully checked"), ("${", "not set")]);
}

#[test]
fn a_dataset_that_cannot_do_without_a_reference_is_left_out() {
    let time = "    time: { field: /t, unit: '${env:UNSET_IN_TESTS}' }\nsinks:";
    let text = edited(&[("sinks:", time)]);
    let pipeline = parse(&text, Strictness::AllowUnresolved).unwrap();
    assert_problems(&text, &pipeline.warnings, &[("id: imu", "left out"), ("'${", "not set")]);
    assert!(pipeline.datasets.is_empty() && pipeline.sinks[0].datasets.is_empty());
}

#[test]
fn the_storage_config_resolves_and_checks_only_what_it_needs() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("line.yaml");
    fs::write(folder.path().join("where"), "store\n").unwrap();
    let text = with_sink_keys(&["username: ${env:UNSET_IN_TESTS}", "odd: ${file:where}"]);
    fs::write(&file, text.replace("./data", "'${file:where}'")).unwrap();

    let storage = StorageConfig::load(&file).unwrap();
    assert_eq!(storage.data_dir, folder.path().join("store"));
    assert_eq!((&*storage.sources[0].id, &*storage.sinks[0].kind), ("fleet", "drain_pipe"));
    let paths = StorageConfig::sink_paths(&file, "drain_pipe", "odd").unwrap();
    assert_eq!(paths, [("out".to_owned(), storage.data_dir)]);

    fs::write(&file, text.replace("./data", "'${env:UNSET_IN_TESTS}'")).unwrap();
    assert_eq!(StorageConfig::load(&file).unwrap_err().0[0].key, "pipeline.data_dir");
}
