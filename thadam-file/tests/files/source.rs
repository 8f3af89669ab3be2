use std::fs;
use std::process::Command;

use conformance::{InProcess, Scratch};
use thadam_core::config::{Pipeline, Strictness};

use crate::{append, config, delivered, expect, follow, registry, rename, run_to_end};

fn with_input(text: &str) -> Scratch {
    let folder = Scratch::default();
    folder.write("in", text);
    folder
}

#[test]
fn how_a_file_was_saved_changes_nothing() {
    for text in [
        "a\nb\n",
        "a\r\nb\r\n",
        "\u{feff}a\n\u{feff}b\n",
        "\n\r\na\n \t\n\nb\n\n",
        "a\nb",
        "a\r\nb\r",
    ] {
        let folder = with_input(text);
        assert!(run_to_end(&folder, "").quarantined().is_empty());
        assert_eq!(delivered(&folder), ["a", "b"], "{text:?}");
    }
}

#[test]
fn lines_of_every_size_arrive_in_order_with_their_topic_and_the_progress() {
    let length = |n: usize| if n % 5000 == 7 { n * 30 } else { n % 40 };
    let lines: Vec<_> = (0..20_000).map(|n| format!("{n}{}", "x".repeat(length(n)))).collect();
    let text = lines.join("\n");
    let folder = with_input(&text);
    let status = run_to_end(&folder, "topic: plant/press").status();
    assert!(delivered(&folder) == lines);
    assert_eq!(folder.json_lines("out")[0]["at"], "press");
    assert_eq!(
        status.sources[0].plugin.report.progress,
        Some((text.len() as u64, text.len() as u64))
    );
}

#[test]
fn a_line_that_is_too_long_goes_to_quarantine_and_the_rest_flow() {
    let text = format!("\u{feff}1234\r\n12345\na\n{}\nb\n{0}", "x".repeat(300_000));
    let folder = with_input(&text);
    let quarantined = run_to_end(&folder, "max_line_bytes: 4").quarantined();
    assert_eq!(delivered(&folder), ["1234", "a", "b"]);
    let kept: Vec<_> = quarantined.iter().map(|entry| &entry.payload).collect();
    assert_eq!(kept, [b"1234", b"xxxx", b"xxxx"]);
    assert!(quarantined[0].reason.contains("`max_line_bytes` (4)"));
}

#[test]
fn the_rest_of_a_long_line_is_skipped_after_a_restart_too() {
    let folder = with_input(&"x".repeat(100));
    let start =
        || InProcess::start(&folder, &config("follow: true, max_line_bytes: 9"), &registry());
    start().wait_status(|status| status.sinks[0].quarantined == 1);
    append(&folder, "in", "xx\na\n");
    let _pipeline = start();
    expect(&folder, &["a"]);
}

#[test]
fn a_second_run_reads_only_what_is_new_also_from_a_copy() {
    let folder = with_input("a\n");
    run_to_end(&folder, "");
    run_to_end(&folder, "");
    append(&folder, "in", "b\n");
    run_to_end(&folder, "");
    folder.write("copy", "a\nb\nc\n");
    rename(&folder, "copy", "in");
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "c"]);
}

#[test]
fn half_a_line_is_whole_after_a_restart_and_new_content_is_read_from_its_start() {
    let folder = with_input("one\ntw");
    let pipeline = follow(&folder);
    expect(&folder, &["one"]);
    drop(pipeline);

    append(&folder, "in", "o\n");
    let pipeline = follow(&folder);
    expect(&folder, &["one", "two"]);
    folder.write("in", "a longer first line\n");
    expect(&folder, &["one", "two", "a longer first line"]);
    folder.write("in", "short\n");
    expect(&folder, &["one", "two", "a longer first line", "short"]);
    drop(pipeline);

    folder.write("in", "equal\n");
    let _pipeline = follow(&folder);
    expect(&folder, &["one", "two", "a longer first line", "short", "equal"]);
}

#[test]
fn new_content_is_noticed_when_only_its_start_or_its_end_differs() {
    let filler = "x".repeat(10_000);
    let folder = Scratch::default();
    let mut expected = Vec::new();
    for lines in [["a", &filler, "a"], ["b", &filler, "a"], ["b", &filler, "b"]] {
        folder.write("in", lines.join("\n") + "\n");
        run_to_end(&folder, "");
        expected.extend(lines);
    }
    assert!(delivered(&folder) == expected);
}

#[test]
fn a_rotated_file_is_read_to_its_end_before_the_new_one() {
    let folder = with_input("a\n");
    let _pipeline = follow(&folder);
    expect(&folder, &["a"]);
    rename(&folder, "in", "in.1");
    folder.write("in", "");
    append(&folder, "in.1", "b\n");
    expect(&folder, &["a", "b"]);
    append(&folder, "in.1", "c");
    append(&folder, "in", "a\n");
    expect(&folder, &["a", "b", "c", "a"]);
}

#[test]
fn a_rotation_while_stopped_loses_nothing() {
    let folder = with_input("a\n");
    run_to_end(&folder, "");
    append(&folder, "in", "b\n");
    rename(&folder, "in", "in.1");
    folder.write("in", "a\nc\n");
    run_to_end(&folder, "");
    assert_eq!(delivered(&folder), ["a", "b", "a", "c"]);
}

#[test]
fn a_missing_file_is_named_and_waited_for() {
    let folder = Scratch::default();
    let pipeline = follow(&folder);
    let status = pipeline.wait_status(|status| status.sources[0].plugin.last_error.is_some());
    let error = status.sources[0].plugin.last_error.as_ref().unwrap();
    assert!(error.contains(folder.path("in").to_str().unwrap()), "{error}");
    folder.write("in", "a\n");
    expect(&folder, &["a"]);
}

#[test]
fn a_followed_pipe_outlives_its_writers() {
    let folder = Scratch::default();
    assert!(Command::new("mkfifo").arg(folder.path("in")).status().unwrap().success());
    let _pipeline = follow(&folder);
    fs::write(folder.path("in"), "a\n").unwrap();
    expect(&folder, &["a"]);
    fs::write(folder.path("in"), "b").unwrap();
    expect(&folder, &["a", "b"]);
    fs::write(folder.path("in"), "c\n").unwrap();
    expect(&folder, &["a", "b", "c"]);
}

#[test]
fn a_missing_file_is_warned_of_unless_it_is_followed() {
    let folder = Scratch::default();
    let warnings = |keys| {
        let (yaml, file) = (config(keys), folder.path("p.yaml"));
        let pipeline = Pipeline::parse(&yaml, &file, &registry(), Strictness::Validate).unwrap();
        pipeline.warnings.iter().map(ToString::to_string).collect::<String>()
    };
    assert!(warnings("").contains("/in does not exist"), "{}", warnings(""));
    assert_eq!(warnings("follow: true"), "");
    folder.write("in", "");
    assert_eq!(warnings(""), "");
}

#[test]
fn mistakes_in_the_config_are_named() {
    let feeds_itself = config("").replace("path: out", "path: ./in");
    for (yaml, expected) in [
        (config("topic: a/#"), "no `+` or `#`"),
        (config("max_line_bytes: 0"), "from 1 byte"),
        (config("max_line_bytes: 1GiB"), "from 1 byte"),
        (config("").replace("path: in", "path: ''"), "is empty"),
        (config("").replace("path: out", "path: ."), "is a folder"),
        (feeds_itself, "the file "),
    ] {
        let parsed = Pipeline::parse(&yaml, "p.yaml".as_ref(), &registry(), Strictness::Validate);
        let problems = parsed.err().unwrap().to_string();
        assert!(problems.contains(expected), "{problems}");
    }
}
