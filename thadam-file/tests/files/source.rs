//! The source on one regular file, and its config.

use std::fs;
use std::os::unix::fs::symlink;

use conformance::{InProcess, Scratch};
use thadam_core::config::{Pipeline, Strictness};

use crate::{
    append, config, delivered, expect, follow, losses, make_pipe, quarantined, registry, rename,
    run_to_end, with_input,
};

#[test]
fn how_a_file_was_saved_changes_nothing() {
    for text in [
        "a\nb\n",
        "a\r\nb\r\n",
        "\u{feff}a\n\u{feff}b\n",
        "\n\r\na\n \t\n\nb\n\n",
        "a\nb",
        "a\r\nb\r",
        "a\rb\r",
        "a\r\r\nb\n\r",
        "\0a\n\0\0\0\0\0\0\0b\n\0\0",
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
    let pipeline = run_to_end(&folder, "max_line_bytes: 4");
    assert_eq!(losses(&pipeline), ["cut_short=3"]);
    let quarantined = pipeline.quarantined();
    assert_eq!(delivered(&folder), ["1234", "a", "b"]);
    let kept: Vec<_> = quarantined.iter().map(|entry| &entry.payload).collect();
    assert_eq!(kept, [b"1234", b"xxxx", b"xxxx"]);
    assert!(quarantined[0].reason.contains("`max_line_bytes` (4)"));
}

#[test]
fn the_rest_of_a_long_line_is_skipped_after_a_restart_too() {
    let folder = with_input("x".repeat(100));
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
        (config("encoding: iso-2022-jp"), "not an encoding that can be read"),
        (config("csv: { header_row: 2 }"), "needs `format: csv`"),
        (config("format: csv, csv: { delimiter: x }"), "ASCII punctuation"),
        (feeds_itself, "the file "),
    ] {
        let parsed = Pipeline::parse(&yaml, "p.yaml".as_ref(), &registry(), Strictness::Validate);
        let problems = parsed.err().unwrap().to_string();
        assert!(problems.contains(expected), "{problems}");
    }
}

#[test]
fn a_followed_line_is_captured_as_soon_as_its_cr_comes() {
    let folder = with_input("a\rb\r");
    let _pipeline = follow(&folder);
    expect(&folder, &["a", "b"]);
    append(&folder, "in", "\nc\r");
    expect(&folder, &["a", "b", "c"]);
}

#[test]
fn a_hole_of_any_size_costs_only_the_line_that_it_cut() {
    for size in [4, 5000, 300_001] {
        let hole = "\0".repeat(size);
        let folder = with_input(format!("{hole}1\n10{hole}2\n{hole}3\n{hole}"));
        let pipeline = run_to_end(&folder, "max_line_bytes: 100");
        assert_eq!(delivered(&folder), ["1", "2", "3"], "{size}");
        assert_eq!(quarantined(&pipeline), ["10"]);
        assert_eq!(losses(&pipeline), ["cut_short=1"]);
    }
}

#[test]
fn utf16_with_no_bom_goes_to_quarantine_with_its_cause() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let folder = with_input(crate::utf16("1013.25\n7\n", to_bytes));
        let entries = run_to_end(&folder, "").quarantined();
        assert_eq!(delivered(&folder), [""; 0]);
        assert!(entries.len() >= 2 && entries.iter().all(|it| it.reason.contains("UTF-16")));
    }
}

#[test]
fn a_line_of_16_mib_is_whole_by_default() {
    let line = "x".repeat(16 << 20);
    let folder = with_input(format!("{line}\n{line}x\na\n"));
    let pipeline = run_to_end(&folder, "");
    assert!(delivered(&folder) == [line.as_str(), "a"]);
    assert_eq!(losses(&pipeline), ["cut_short=1"]);
}

#[test]
fn the_rest_of_a_line_that_an_earlier_run_took_for_the_last_is_not_delivered() {
    let folder = with_input("\u{feff}");
    run_to_end(&folder, "");
    append(&folder, "in", "1");
    run_to_end(&folder, "");
    append(&folder, "in", "\n10");
    run_to_end(&folder, "");
    append(&folder, "in", "13.25\n2\n");
    assert_eq!(quarantined(&run_to_end(&folder, "")), ["13.25"]);
    assert_eq!(delivered(&folder), ["1", "10", "2"]);
}

#[test]
fn a_sink_may_not_write_its_sources_file_under_any_name() {
    let folder = with_input("");
    folder.write("sub/deeper/other", "");
    folder.write("linked", "");
    make_pipe(&folder, "pipe");
    fs::hard_link(folder.path("linked"), folder.path("hard")).unwrap();
    for (target, link) in
        [("in", "soft"), ("new", "dangling"), ("sub/deeper", "down"), ("loop", "loop")]
    {
        symlink(target, folder.path(link)).unwrap();
    }
    let problems = |source: &str, sink: &str| {
        let yaml = config("").replace("path: in", &format!("path: {source}"));
        let yaml = yaml.replace("path: out", &format!("path: {sink}"));
        let parsed = Pipeline::parse(&yaml, &folder.path("p.yaml"), &registry(), Strictness::Run);
        parsed.err().map(|problems| problems.to_string())
    };
    for (source, sink) in [
        ("in", "sub/../in"),
        ("in", "soft"),
        ("in", "down/../../in"),
        ("linked", "hard"),
        ("new", "dangling"),
        ("dangling", "sub/../new"),
        ("pipe", "pipe"),
    ] {
        let problems = problems(source, sink).unwrap_or_default();
        assert!(problems.contains("is already used"), "{source}, {sink}: {problems}");
    }
    assert_eq!(problems("in", "down/../in"), None);
    assert_eq!(problems("in", "loop"), None);
}
